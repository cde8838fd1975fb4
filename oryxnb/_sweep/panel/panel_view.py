"""The Sweep panel: the bill and its buttons, then progress, then the result in place."""

import dataclasses
import threading
from time import monotonic
from typing import NamedTuple

from markupsafe import Markup

from oryxnb._result.basis import basis_of
from oryxnb._result.result import EvalResult
from oryxnb._result.result_view import ResultView
from oryxnb._sweep.activity import Activity
from oryxnb._sweep.bill_text import action, bill_html, checking, trial_html
from oryxnb._sweep.history.history_chart import version_name
from oryxnb._sweep.panel.panel_state import FIRST_LOOK, PanelState
from oryxnb._sweep.plan import CallCheck
from oryxnb._sweep.progress_text import BUTTON, INTERRUPT, progress_html
from oryxnb._sweep.verification import Verification
from oryxnb._ui.jinja import note_html, render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._values.drawing import Look
from oryxnb._verdict.conclusion import unchecked

_DOUBLE_PRESS_S = 0.5
_UNCHECKED = Markup('<div class="oryx-note oryx-note-warn oryx-unchecked"><b>{}</b>{}</div>')


class Button(NamedTuple):
    action: str
    label: str
    primary: bool = False
    disabled: bool = False
    title: str = ""
    hint: str = ""


class Panel:
    """Draws a panel's state, and passes clicks to it."""

    def __init__(self, state: PanelState) -> None:
        self._state, self._drawing, self._quiet_until = state, threading.RLock(), 0.0
        self._pane = Pane(render_html("panel"), self._act)
        self._look = Look(live=True)
        self._shown: object = None
        self.card = card("panel", self._pane, ("result", "panel"))
        state.on_change.append(self._draw)
        self._draw()

    def _act(self, name: str, argument: str) -> None:
        state = self._state
        presses = {"check": state.check, "first": state.look_first, "run": state.run, "probe": state.offer_probe}
        presses["verify"] = state.check_for_changes
        if name == "stop":
            # A second press that was meant for Stop must not abandon the calls, nor start the run again.
            if monotonic() > self._quiet_until:
                state.stop()
                self._quiet_until = monotonic() + _DOUBLE_PRESS_S
        elif name == "compare":
            state.compare(int(argument) if argument else None)
        elif name in ("unfold", "rendered"):
            change = {"whole": True} if name == "unfold" else {"rendered": argument == "1"}
            self._look = dataclasses.replace(self._look, **change)
            self._draw()
        elif monotonic() > self._quiet_until:
            presses[name]()

    def _draw(self) -> None:
        with self._drawing:
            if activity := self._state.activity:
                self._draw_progress(activity)
            else:
                self._draw_bill()

    def _draw_progress(self, activity: Activity) -> None:
        session, run = self._state.session, activity.job.run
        progress, rates = run.progress(), activity.rates(session.settings)
        stop_by = INTERRUPT if activity.blocking else BUTTON
        name = session.spec.name + ": checking for changes" * (run.purpose == "verify")
        head = progress_html(name, progress, rates=rates, dropped=run.state.dropped, stop_by=stop_by)
        stop = Button("stop", "Stop now, abandoning calls in flight" if progress.stopping else "Stop")
        # A cell that waits for a run takes no clicks.
        actions = render_html("panel_actions", buttons=[] if activity.blocking else [stop], versions={})
        self._shown = None
        ticking = Markup("<div data-ticking>{}</div>").format(head)
        self._pane.fill(head=ticking, actions=actions, notes="", aside="", unchecked="", result="", trend="")

    def _draw_bill(self) -> None:
        state = self._state
        plan, past = state.plan, state.past
        chosen = past.chosen if past else None
        notes = [note_html(state.blocked, "warn")] if state.blocked else []
        notes += [note_html(state.message[1], state.message[0])] if state.message else []
        notes += [past.caption_html()] if past and chosen else []
        others = past.others if past and chosen else []
        offers, warning = self._offers(), ""
        if state.result is not None and (stale := unchecked(basis_of(state.result).bare)):
            checks = [button for button in offers if button.action == "verify"]
            offers = [button for button in offers if button not in checks]
            warning = _UNCHECKED.format(stale, render_html("panel_actions", buttons=checks, versions={}))
        self._pane.fill(
            head=bill_html(plan, folded=state.finished and not action(plan)) if plan else "",
            actions=render_html(
                "panel_actions",
                buttons=[*offers, *self._follow_ups()],
                versions={each.number: f"{version_name(each)}: {each.changed:.40}" for each in others},
                chosen=chosen and chosen.number,
            ),
            notes="".join(notes) + self._extra_html(),
            aside=view(state.probe) if state.probe else "",
            unchecked=warning,
            trend=(past and past.trend) or "",
        )
        self._draw_result(state.shown)

    def _extra_html(self) -> str:
        extra = self._state.extra
        if isinstance(extra, CallCheck):
            return trial_html(extra, self._look)
        if isinstance(extra, Verification):
            tone = "warn" if extra.changed or extra.unverifiable else "good"
            return f'<div class="oryx-note oryx-note-{tone} oryx-verified" role="status">{extra._repr_html_()}</div>'
        return extra._repr_html_() if extra is not None else ""

    def _offers(self) -> list[Button]:
        state = self._state
        plan, disabled = state.plan, state.blocked is not None
        if plan is None:
            return []
        offers = (
            [Button("run", label, primary=True, disabled=disabled)]
            if (label := action(plan, retry=state.failed))
            else []
        )
        if label and state.can_look_first and not state.failed:
            title = f"The first {FIRST_LOOK} cases, in every arm. The full run keeps their calls."
            offers.append(Button("first", f"Run {FIRST_LOOK} first", disabled=disabled, title=title))
        if plan.has_calls_due:
            offers.append(Button("check", "Check one call", disabled=disabled))
        if state.can_verify:
            is_main = bool(plan.to_check and not label)
            offers.append(
                Button("verify", "Check for changes", primary=is_main, disabled=disabled, hint=checking(plan))
            )
        return offers

    def _follow_ups(self) -> list[Button]:
        state, buttons = self._state, []
        if state.past and state.past.chosen:
            buttons.append(Button("compare", "Show this run alone"))
        elif state.past and state.past.others:
            previous = state.past.others[0]
            title = f"With {version_name(previous)}, which was current before this edit."
            buttons.append(Button(f"compare:{previous.number}", "Compare with previous run", title=title))
        if state.can_probe:
            buttons.append(Button("probe", "Probe the judge's noise"))
        return buttons

    def _draw_result(self, result: EvalResult | None) -> None:
        if result is not self._shown:
            self._shown = result
            self._pane.fill(result="" if result is None else ResultView(result, warns=False).widget)


@view.register
def _panel_view(state: PanelState) -> Pane:
    # One pane however often it is shown: two views of a sweep cannot disagree, or bill twice.
    if state.view is None:
        state.view = Panel(state).card
    pane: Pane = state.view
    return pane
