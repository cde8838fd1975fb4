"""The only widget, which renders a tree of panes. marimo can show an anywidget, but not an ipywidgets container."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import anywidget
import traitlets

from oryxnb._core.errors import explain
from oryxnb._core.printable import escape_unprintable
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import note_html
from oryxnb._ui.pane import Pane
from oryxnb._ui.template_files import source_of

_HIDE_SAVED_FORM = '<style>[data-saved="{0}"], .jp-OutputArea-child:has([data-saved="{0}"]) {{ display: none }}</style>'
_CHART_PLACEHOLDER = '<div class="oryx-chart oryx-muted" data-pending>Drawing the chart...</div>'
# Rendering a chart holds the GIL, so the rest of a view is given this long to reach the browser first.
_HEAD_START_S = 0.2
# In pixels. The last two must match the style sheets: a card's maximum width, and its border plus padding.
_INITIAL_WIDTH = 860
_MIN_WIDTH = 300
_MAX_WIDTH = 1300
_CARD_EDGES = 34


class Root(anywidget.AnyWidget):
    """Keeps the browser's copy of a pane, and of those nested in it, up to date, and passes actions back.

    Attributes:
        rendered: The HTML of each pane by its id, and of each part by "id/name". The outermost pane's slot is under "".
        saved: The static output for the notebook file, so that a reloaded page can write it there.
        width: The width available to charts in pixels, as the browser last reported it.
        on_change: Callbacks for when the rendered HTML changes.
        handling: Held while an action is handled, so that other threads can wait to read what it changes.
    """

    _esm = source_of("pane.js")
    rendered = traitlets.Dict().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)

    def __init__(self, pane: Pane) -> None:
        self.pane, self.key = pane, uuid4().hex[:12]
        self.on_change: list[Callable[[], None]] = []
        self.handling = threading.RLock()
        self._render_lock = threading.RLock()
        self._action_thread: int | None = None
        self._focus: dict[str, Any] | None = None
        self.width = _INITIAL_WIDTH
        self._charts = WeakKeyDictionary[Chart, tuple[int, str]]()
        self._charts_scheduled = threading.Lock()
        super().__init__(rendered=self._flatten())
        self.on_msg(self._on_message)
        self.redraw()  # A thread may have filled a part meanwhile.

    @property
    def html(self) -> str:
        """All the rendered HTML, concatenated."""
        return "".join(self.rendered.values())

    def redraw(self) -> None:
        """Send the HTML if it has changed. All the changes from one action go in one message."""
        with self._render_lock:
            rendered = self._flatten()
            if self._action_thread != threading.get_ident() and self.comm is not None and rendered != self.rendered:
                self.rendered = rendered
                for listener in self.on_change:
                    listener()

    def focus_on(self, pane: Pane, selector: str, *, scroll: bool) -> None:
        """Move the browser's focus once the current action has been rendered."""
        self._focus = {"pane": pane.id, "selector": selector, "scroll": scroll}

    def act(self, pane_id: str, action: str) -> None:
        """Pass an action to its pane. The action is dropped if the pane has been removed meanwhile."""
        pane = next((pane for pane in self.pane.tree() if pane.id == pane_id), None)
        self._action_thread, self._focus = threading.get_ident(), None
        try:
            if pane is not None:
                with self.handling:
                    pane.act(action)
        finally:
            self._action_thread = None
            self._render_charts()
        if self._focus:
            self.send({"focus": self._focus})

    def _on_message(self, _: Any, content: dict[str, Any], __: Any) -> None:
        if "width" in content:
            self.width = max(min(content["width"], _MAX_WIDTH), _MIN_WIDTH) - _CARD_EDGES
            self.redraw()
            return
        self.send({"heard": True})  # Silence is how the browser tells a dead kernel from a slow handler.
        if "resend" in content:
            with self._render_lock:
                self.send_state(["rendered", "saved"])
        else:
            self.act(content["pane"], content["action"])

    def _flatten(self) -> dict[str, str]:
        # The live widget hides its saved form.
        rendered = {"": _slot(self.pane) + _HIDE_SAVED_FORM.format(self.key)}
        for pane in self.pane.tree():
            pane.watchers.add(self)
            rendered[pane.id] = str(pane.html)
            for name, part in pane.parts.items():
                if isinstance(part, Chart):
                    rendered[f"{pane.id}/{name}"] = self._cached_chart(part)
                else:
                    rendered[f"{pane.id}/{name}"] = str(part) if isinstance(part, str) else "".join(map(_slot, part))
        return rendered

    def _cached_chart(self, chart: Chart) -> str:
        """Return the chart's last rendering. If that was at another width, schedule a thread to render it again."""
        width, html = self._charts.get(chart, (0, _CHART_PLACEHOLDER))
        if width != self.width and self._action_thread is None and self._charts_scheduled.acquire(blocking=False):

            def render_later() -> None:
                self._charts_scheduled.release()
                self._render_charts()

            timer = threading.Timer(_HEAD_START_S, copy_context().run, args=[render_later])
            timer.daemon = True
            timer.start()
        return html

    def _render_charts(self) -> None:
        parts = [part for pane in self.pane.tree() for part in pane.parts.values()]
        for chart in (part for part in parts if isinstance(part, Chart)):
            if self._charts.get(chart, (0, ""))[0] != (width := self.width):
                try:
                    html = chart_html(chart, width)
                except Exception as error:
                    html = note_html(explain(error), "bad")
                self._charts[chart] = width, escape_unprintable(str(html))
        self.redraw()


def _slot(pane: Pane) -> str:
    return f'<div data-pane="{pane.id}" tabindex="-1"></div>'


def reference(widget: Root) -> dict[str, Any]:
    """Return the part of a mime bundle that points a front end at a live widget."""
    pointer = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": pointer}
