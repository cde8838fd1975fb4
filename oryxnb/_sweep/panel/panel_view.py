"""Renders the Sweep panel: the bill and its buttons, then progress, then the result in the same output."""

import dataclasses
import threading
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

from markupsafe import Markup

from oryxnb._result.result import EvalResult
from oryxnb._result.result_state import result_state
from oryxnb._result.result_view import ResultView
from oryxnb._sweep.batch_text import CANCEL_QUESTION, batch_button_label, rounds_note
from oryxnb._sweep.bill_text import bill_html, check_html, check_side_effects, describe_work, run_button_label
from oryxnb._sweep.job_board import Activity
from oryxnb._sweep.panel.panel_history import version_name
from oryxnb._sweep.panel.panel_state import PREVIEW_CASES, PanelState
from oryxnb._sweep.plan import CallCheck, Plan
from oryxnb._sweep.progress_text import STOP_BY_BUTTON, STOP_BY_INTERRUPT, progress_html
from oryxnb._sweep.verification import Verification
from oryxnb._ui.jinja import note_html, render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._values.value_html import RenderOptions
from oryxnb._verdict.conclusion import unchecked_notice

_DOUBLE_CLICK_S = 0.5
_UNCHECKED = Markup('<div class="oryx-note oryx-note-warn oryx-unchecked"><b>{}</b>{}</div>')


class Button(NamedTuple):
    action: str
    label: str
    primary: bool = False
    disabled: bool = False
    title: str = ""
    hint: str = ""


_CANCEL = Button("ask", "Cancel the batch")
_CANCEL_ANSWERS = [Button("keep", "No, keep it", primary=True), Button("cancel", "Yes, cancel it")]


def _run_buttons(plan: Plan, label: str) -> list[Button]:
    """Return the buttons that approve a bill, the primary one first. `label` is that of a live run."""
    if plan.can_collect:
        hint = f"Collect waits for the round and finishes the sweep: {describe_work(plan)}, this round included."
        go_live = [Button("run", "Collect, and run the rest live")] if plan.batch else []
        return [Button("batch", "Collect", hint=hint), *go_live, _CANCEL]
    live, batch = Button("run", label), Button("batch", batch_button_label(plan), hint=rounds_note(plan))
    if plan.batch and plan.can_batch:
        return [batch, live]
    return [live, batch] if plan.batch_saves else [live]


class Panel:
    """Renders a `PanelState`, and forwards clicks to it."""

    def __init__(self, state: PanelState) -> None:
        self._state = state
        self._render_lock = threading.RLock()
        self._ignore_clicks_until = 0.0
        self._asked_about: object = None  # The job or the bill whose batch the user is being asked to cancel.
        self._pane = Pane(render_html("panel"), self._on_action)
        self._render_options = RenderOptions(live=True)
        self._rendered_result: object = None
        self.card = card("panel", self._pane, ("result", "panel"))
        state.on_change.append(self._render)
        self._render()

    def _on_action(self, name: str, argument: str) -> None:
        state = self._state
        handlers: dict[str, Callable[[], None]] = {
            "check": state.check,
            "first": state.run_preview,
            "run": state.run,
            "batch": partial(state.run, batch=True),
            "probe": state.offer_probe,
            "holdout": state.offer_holdout,
            "verify": state.check_for_changes,
        }
        if name == "stop":
            # A double click on Stop must neither abandon the calls nor start the run again.
            if monotonic() > self._ignore_clicks_until:
                state.stop()
                self._ignore_clicks_until = monotonic() + _DOUBLE_CLICK_S
        elif name in ("ask", "keep", "cancel"):
            is_confirmed = name == "cancel" and self._is_asking
            with self._render_lock:
                self._asked_about = (state.activity or state.plan) if name == "ask" else None
            if is_confirmed:
                state.cancel_batch()
            self._render()
        elif name == "compare":
            state.compare(int(argument) if argument else None)
        elif name in ("unfold", "rendered"):
            change = {"whole": True} if name == "unfold" else {"rendered": argument == "1"}
            self._render_options = dataclasses.replace(self._render_options, **change)
            self._render()
        elif monotonic() > self._ignore_clicks_until:
            handlers[name]()

    @property
    def _is_asking(self) -> bool:
        return self._asked_about is not None and self._asked_about is (self._state.activity or self._state.plan)

    def _actions_html(self, buttons: list[Button], versions: dict[int, str], chosen: int | None = None) -> Markup:
        """Render the buttons, or in their place the question whether to cancel the batch."""
        if self._is_asking and _CANCEL in buttons:
            return render_html("panel_actions", buttons=_CANCEL_ANSWERS, question=CANCEL_QUESTION, versions={})
        self._asked_about = None
        return render_html("panel_actions", buttons=buttons, versions=versions, chosen=chosen)

    def _render(self) -> None:
        with self._render_lock:
            if activity := self._state.activity:
                self._render_progress(activity)
            else:
                self._render_bill()

    def _render_progress(self, activity: Activity) -> None:
        session, run = self._state.session, activity.job.run
        progress, rates = run.progress(), activity.rates(session.settings)
        stop_by = STOP_BY_INTERRUPT if activity.blocking else STOP_BY_BUTTON
        name = f"{session.spec.name}: checking for changes" if run.purpose == "verify" else session.spec.name
        head = progress_html(name, progress, rates=rates, dropped=run.state.dropped, stop_by=stop_by)
        buttons = [Button("stop", "Stop now, abandoning calls in flight" if progress.stopping else "Stop")]
        if progress.batch and progress.batch.stage != "submitting" and not progress.stopping:
            buttons = [Button("stop", "Stop waiting", title="The next run collects the batch.")]
            buttons += [_CANCEL] if progress.batch.stage == "out" else []
        # The kernel handles no clicks while a cell is waiting for the run.
        actions = self._actions_html([] if activity.blocking else buttons, versions={})
        self._rendered_result = None
        # Nothing is sent while a round stands still, so silence is no sign of a stopped kernel.
        head = Markup("<div data-{}>{}</div>").format("pending" if progress.batch else "ticking", head)
        self._pane.fill(head=head, actions=actions, notes="", aside="", unchecked="", result="", trend="")

    def _render_bill(self) -> None:
        state = self._state
        plan, history = state.plan, state.history
        chosen = history.chosen if history else None
        notes = [note_html(state.blocked_reason, "warn")] if state.blocked_reason else []
        notes += [note_html(state.message[1], state.message[0])] if state.message else []
        notes += [history.caption_html()] if history and chosen else []
        others = history.others if history and chosen else []
        buttons, warning = self._bill_buttons(), ""
        if state.result is not None and (stale := unchecked_notice(result_state(state.result).unlabelled)):
            verify_buttons = [button for button in buttons if button.action == "verify"]
            buttons = [button for button in buttons if button not in verify_buttons]
            warning = _UNCHECKED.format(stale, render_html("panel_actions", buttons=verify_buttons, versions={}))
        self._pane.fill(
            head=bill_html(plan, folded=state.finished and not run_button_label(plan)) if plan else "",
            actions=self._actions_html(
                [*buttons, *self._result_buttons()],
                versions={version.number: f"{version_name(version)}: {version.changed:.40}" for version in others},
                chosen=chosen.number if chosen else None,
            ),
            notes="".join(notes) + self._side_result_html(),
            aside=[view(panel) for panel in (state.probe, state.holdout) if panel] or "",
            unchecked=warning,
            trend=history.trend if history and history.trend else "",
        )
        self._render_result(state.displayed_result)

    def _side_result_html(self) -> str:
        side_result = self._state.side_result
        if isinstance(side_result, CallCheck):
            return check_html(side_result, self._render_options)
        if isinstance(side_result, Verification):
            tone = "warn" if side_result.changed or side_result.unverifiable else "good"
            return (
                f'<div class="oryx-note oryx-note-{tone} oryx-verified" role="status">{side_result._repr_html_()}</div>'
            )
        return side_result._repr_html_() if side_result is not None else ""

    def _bill_buttons(self) -> list[Button]:
        state = self._state
        plan, disabled = state.plan, state.blocked_reason is not None
        if plan is None:
            return []
        buttons = []
        if label := run_button_label(plan.as_batch(False), retry=state.failed):
            primary, *others = _run_buttons(plan, label)
            buttons = [button._replace(disabled=disabled) for button in (primary._replace(primary=True), *others)]
        if plan.can_collect:  # Any call that the other buttons would make may be in the round.
            return buttons
        if label and state.can_preview and not state.failed:
            title = f"The first {PREVIEW_CASES} cases, live, in every arm. The full run keeps their calls."
            buttons.append(Button("first", f"Run {PREVIEW_CASES} first", disabled=disabled, title=title))
        if plan.has_calls_due:
            buttons.append(Button("check", "Check one call", disabled=disabled))
        if state.can_verify:
            is_primary = bool(plan.to_check and not label)
            buttons.append(
                Button(
                    "verify", "Check for changes", primary=is_primary, disabled=disabled, hint=check_side_effects(plan)
                )
            )
        return buttons

    def _result_buttons(self) -> list[Button]:
        state, buttons = self._state, []
        if state.history and state.history.chosen:
            buttons.append(Button("compare", "Show this run alone"))
        elif state.history and state.history.others:
            previous = state.history.others[0]
            title = f"With {version_name(previous)}, which was current before this edit."
            buttons.append(Button(f"compare:{previous.number}", "Compare with previous run", title=title))
        if state.can_confirm:
            title = "Shows the bill for the best arm and the baseline on the held-out cases."
            buttons.append(
                Button("holdout", "Confirm on the holdout", disabled=state.blocked_reason is not None, title=title)
            )
        if state.can_probe:
            buttons.append(Button("probe", "Probe the judge's noise"))
        return buttons

    def _render_result(self, result: EvalResult | None) -> None:
        if result is not self._rendered_result:
            self._rendered_result = result
            self._pane.fill(result="" if result is None else ResultView(result, warns=False).widget)


@view.register
def _panel_view(state: PanelState) -> Pane:
    # Every display shares one pane, so that two views of a sweep cannot disagree or bill twice.
    if state.view is None:
        state.view = Panel(state).card
    pane: Pane = state.view
    return pane
