"""The Sweep panel: the bill and its buttons, then progress, then the result in place."""

import threading
from collections.abc import Callable
from time import monotonic

import ipywidgets
from markupsafe import Markup

from oryxnb._desk import Desk
from oryxnb._render.bill import action, bill_html, note_html, progress_html
from oryxnb._render.charts import Picture, inline_svg
from oryxnb._render.jinja import sendable
from oryxnb._sweep import Sweep
from oryxnb._widgets.pane import Pane, box, card
from oryxnb._widgets.registry import view

_DOUBLE_CLICK_S = 0.5


class Panel:
    """Draws a desk, and passes clicks to it."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._drawing, self._quiet_until = desk, threading.RLock(), 0.0
        self._head, self._notes = ipywidgets.HTML(), ipywidgets.HTML()
        self._check = self._button("Check one call", desk.check)
        self._run = self._button("Run", desk.run, style="primary")
        self._stop = self._button("Stop", desk.stop)
        self._compare = self._button("Compare", desk.compare)
        self._probe = self._button("Probe the judge's noise", desk.offer_probe)
        self._trend, self._aside = Pane(), box("oryx-panel-aside")
        self._actions = box("oryx-actions", kind=ipywidgets.HBox)
        self._below = box("oryx-panel-result")
        self._shown: object = None
        self._charted: Picture | None = None
        self.widget = card("panel", [self._head, self._actions, self._notes, self._aside, self._below, self._trend])
        desk.on_change.append(self._draw)
        self._draw()

    def _button(self, text: str, press: Callable[[], None], style: str = "") -> ipywidgets.Button:
        button = ipywidgets.Button(description=text, button_style=style)

        def clicked(_: object) -> None:
            # The second half of a double click must not land on whatever the first half brought up.
            if button in self._actions.children and not button.disabled and monotonic() > self._quiet_until:
                press()
                self._quiet_until = monotonic() + _DOUBLE_CLICK_S if button is self._stop else 0.0

        button.on_click(clicked)
        return button

    def _draw(self) -> None:
        with self._drawing:
            desk = self._desk
            if (job := desk.job) is not None:
                progress = job.run.progress()
                self._head.value = progress_html(desk.session.spec.name, progress, desk.rates)
                self._stop.description = "Stop now, abandoning calls in flight" if progress.stopping else "Stop"
                self._actions.children = (self._stop,)
            else:
                self._head.value = (
                    bill_html(desk.plan, folded=desk.finished and not action(desk.plan)) if desk.plan else ""
                )
                self._actions.children = (*self._offer(), *self._follow_ups())
            notes = [("warn", desk.blocked)] if desk.blocked and job is None else []
            notes += [desk.message] if desk.message else []
            extra = desk.extra._repr_html_() if desk.extra is not None else ""
            self._notes.value = sendable(Markup().join(note_html(text, tone) for tone, text in notes)) + extra
            self._aside.children = (view(desk.probe),) if desk.probe and job is None else ()
            self._draw_result((desk.result if desk.comparison is None else desk.comparison) if job is None else None)
            self._draw_trend(desk.trend if job is None and desk.result is not None else None)

    def _offer(self) -> tuple[ipywidgets.Button, ...]:
        plan = self._desk.plan
        if plan is None or (label := action(plan)) is None:
            return ()
        self._run.description = label
        self._run.disabled = self._check.disabled = self._desk.blocked is not None
        return (self._check, self._run) if plan.new_calls or plan.new_judge_calls else (self._run,)

    def _follow_ups(self) -> list[ipywidgets.Button]:
        desk = self._desk
        self._compare.description = "Compare with previous run" if desk.comparison is None else "Show this run alone"
        return [self._compare] * bool(desk.previous and desk.finished) + [self._probe] * desk.can_probe

    def _draw_trend(self, picture: Picture | None) -> None:
        def draw() -> None:
            chart = Markup('<div class="oryx-chart">{}</div>').format(inline_svg(picture.spec)) if picture else ""
            if picture is self._charted:
                self._trend.show(chart)

        if picture != self._charted:
            self._charted = picture
            threading.Thread(target=self._trend.attempt, args=[draw], daemon=True).start()

    def _draw_result(self, result: object) -> None:
        if result is not self._shown:
            self._shown = result
            self._below.children = () if result is None else (view(result),)


@view.register
def _desk_view(desk: Desk) -> ipywidgets.Widget:
    # One widget however often it is shown: two views of a sweep cannot disagree, or bill twice.
    if desk.view is None or desk.view.comm is None:
        desk.view = Panel(desk).widget
    return desk.view


@view.register
def _sweep_view(sweep: Sweep) -> ipywidgets.Widget:
    sweep._desk.refresh()
    return view(sweep._desk)
