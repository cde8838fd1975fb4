"""The one widget, which draws a tree of panes. marimo shows an anywidget, but no ipywidgets container."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import anywidget
import ipywidgets
import traitlets

from oryxnb._core.tracebacks import explain
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import note_html, sendable
from oryxnb._ui.pane import Pane
from oryxnb._ui.template_files import source_of

_HIDING = '<style>[data-saved="{0}"], .jp-OutputArea-child:has([data-saved="{0}"]) {{ display: none }}</style>'
_NOT_YET = '<div class="oryx-chart oryx-muted">Drawing the chart...</div>'
# Drawing a chart holds the GIL, so the rest of a view is given this long to reach the browser first.
_HEAD_START_S = 0.2
# In pixels. The style sheets have a card's greatest width, and its border and padding.
_FIRST_WIDTH, _NARROWEST, _WIDEST, _CARD_EDGES = 860, 300, 1300, 34


class Root(anywidget.AnyWidget):
    """Keeps the browser's copy of a pane, and of those nested in it, up to date, and passes actions back.

    Attributes:
        drawn: The HTML of each pane by its id, and of each part by "id/name". The outermost pane's place is under "".
        saved: The form that the notebook's file keeps, for a page that has been reloaded to write there.
        width: The pixels that its charts have, as the browser last said.
        on_change: Called when something new has been drawn.
        handling: Held while an action is handled, so that other threads can wait to read what it changes.
    """

    _esm = source_of("pane.js")
    drawn = traitlets.Dict().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)

    def __init__(self, pane: Pane) -> None:
        self.pane, self.key = pane, uuid4().hex[:12]
        self.on_change: list[Callable[[], None]] = []
        self.handling = threading.RLock()
        self._drawing = threading.RLock()
        self._acting: int | None = None
        self._focus: dict[str, Any] | None = None
        self.width = _FIRST_WIDTH
        self._charts = WeakKeyDictionary[Chart, tuple[int, str]]()
        self._charts_due = threading.Lock()
        super().__init__(drawn=self._flattened())
        self.on_msg(self._received)
        self.redraw()  # A thread may have filled a part meanwhile.

    @property
    def html(self) -> str:
        """All the HTML that is drawn, piece by piece."""
        return "".join(self.drawn.values())

    def redraw(self) -> None:
        """Send what has changed. All that one action changes goes in one message."""
        with self._drawing:
            drawn = self._flattened()
            if self._acting != threading.get_ident() and self.comm is not None and drawn != self.drawn:
                self.drawn = drawn
                for listener in self.on_change:
                    listener()

    def focus_on(self, pane: Pane, selector: str, *, scroll: bool) -> None:
        """Move the browser's focus, after the action under way has been drawn."""
        self._focus = {"pane": pane.id, "selector": selector, "scroll": scroll}

    def act(self, pane_id: str, action: str) -> None:
        """Pass an action to its pane. One from a pane that has gone meanwhile is dropped."""
        pane = next((pane for pane in self.pane.tree() if pane.id == pane_id), None)
        self._acting, self._focus = threading.get_ident(), None
        try:
            if pane is not None:
                with self.handling:
                    pane.act(action)
        finally:
            self._acting = None
            self._draw_charts()
        if self._focus:
            self.send({"focus": self._focus})

    def _received(self, _: Any, content: dict[str, Any], __: Any) -> None:
        if "width" in content:
            self.width = max(min(content["width"], _WIDEST), _NARROWEST) - _CARD_EDGES
            self.redraw()
            return
        self.send({"heard": True})  # Silence is how the browser tells a dead kernel from a slow handler.
        self.act(content["pane"], content["action"])

    def _flattened(self) -> dict[str, str]:
        # While this is on the page, the form that the notebook's file keeps of it is not.
        drawn = {"": _place(self.pane) + _HIDING.format(self.key)}
        for pane in self.pane.tree():
            pane.watchers.add(self)
            drawn[pane.id] = str(pane.html)
            for name, part in pane.parts.items():
                if isinstance(part, Chart):
                    drawn[f"{pane.id}/{name}"] = self._chart(part)
                else:
                    drawn[f"{pane.id}/{name}"] = str(part) if isinstance(part, str) else "".join(map(_place, part))
        return drawn

    def _chart(self, picture: Chart) -> str:
        """The chart as it was last drawn. If that was not at this width, a thread draws it again."""
        width, html = self._charts.get(picture, (0, _NOT_YET))
        if width != self.width and self._acting is None and self._charts_due.acquire(blocking=False):

            def later() -> None:
                self._charts_due.release()
                self._draw_charts()

            timer = threading.Timer(_HEAD_START_S, copy_context().run, args=[later])
            timer.daemon = True
            timer.start()
        return html

    def _draw_charts(self) -> None:
        parts = [part for pane in self.pane.tree() for part in pane.parts.values()]
        for picture in (part for part in parts if isinstance(part, Chart)):
            if self._charts.get(picture, (0, ""))[0] != (width := self.width):
                try:
                    html = chart_html(picture, width)
                except Exception as error:
                    html = note_html(explain(error), "bad")
                self._charts[picture] = width, sendable(str(html))
        self.redraw()


def _place(pane: Pane) -> str:
    return f'<div data-pane="{pane.id}" tabindex="-1"></div>'


def reference(widget: ipywidgets.Widget) -> dict[str, Any]:
    """The part of a mime bundle that points a front end at a live widget."""
    pointer = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": pointer}
