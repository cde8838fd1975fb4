"""Panes of escaped HTML, which nest to form views. `root.py` sends them to the browser."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from typing import Protocol
from uuid import uuid4
from weakref import WeakSet

from markupsafe import Markup

from oryxnb._core.errors import ArgumentError, explain
from oryxnb._core.printable import escape_unprintable
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.jinja import note_html
from oryxnb._ui.style import ROOT_CLASSES, css

_STATUS = '<div data-part="status"></div>'
_CHART_PREFIX = "chart-"


class Watcher(Protocol):
    """An observer of a pane's changes."""

    def redraw(self) -> None: ...

    def focus_on(self, pane: "Pane", selector: str, *, scroll: bool) -> None: ...


class Pane:
    """Escaped HTML in which a control with `data-action="name:argument"` calls `on_action(name, argument)`.

    An error in that handler is shown in the pane, never only in a log. Any thread may change a pane.
    `pane.js` lists the attributes that controls can have.
    """

    def __init__(self, html: str = "", on_action: Callable[[str, str], None] | None = None) -> None:
        self.id = uuid4().hex[:12]
        self.html = _STATUS + escape_unprintable(html)
        self.parts: dict[str, str | Chart | tuple[Pane, ...]] = {}
        self.watchers: WeakSet[Watcher] = WeakSet()
        self._on_action, self._parts_lock = on_action, threading.Lock()

    def show(self, html: str) -> None:
        """Replace the pane's HTML. Its parts keep what they were filled with."""
        self.html = _STATUS + escape_unprintable(html)
        with self._parts_lock:
            unused = [name for name in self.parts if name.startswith(_CHART_PREFIX) and f'"{name}"' not in html]
            self.parts = {name: part for name, part in self.parts.items() if name not in unused}
        self._changed()

    def chart(self, chart: Chart) -> Markup:
        """Register a chart and return its placeholder HTML, for `show`. The widget renders it to fit its width."""
        name = f"{_CHART_PREFIX}{uuid4().hex[:8]}"
        with self._parts_lock:
            self.parts = self.parts | {name: chart}
        return Markup('<div data-part="{}"></div>').format(name)

    def fill(self, **parts: "str | Chart | Pane | Sequence[Pane]") -> None:
        """Replace what is inside the elements with these `data-part` names, by HTML, a chart or other panes."""
        with self._parts_lock:
            self.parts = self.parts | {name: _content(part) for name, part in parts.items()}
        self._changed()

    def act(self, action: str) -> None:
        """Handle the use of a control."""
        name, _, argument = action.partition(":")
        if handler := self._on_action:
            self.attempt(lambda: handler(name, argument))

    def attempt(self, work: Callable[[], object]) -> None:
        """Call `work`, and show any error in the pane."""
        self.fill(status="")
        try:
            work()
        except Exception as error:
            self.fill(status=note_html(explain(error), "bad"))

    def focus(self, selector: str = "", *, scroll: bool = True) -> None:
        """Focus this pane, or the element in it that a CSS selector matches. The pane must already be displayed."""
        for watcher in list(self.watchers):
            watcher.focus_on(self, selector, scroll=scroll)

    def tree(self) -> Iterator["Pane"]:
        """Yield this pane and every pane nested in it."""
        yield self
        for part in self.parts.values():
            if isinstance(part, tuple):
                for pane in part:
                    yield from pane.tree()

    def _changed(self) -> None:
        for watcher in list(self.watchers):
            watcher.redraw()


def _content(part: str | Chart | Pane | Sequence[Pane]) -> str | Chart | tuple[Pane, ...]:
    if isinstance(part, str):
        return escape_unprintable(part)
    if isinstance(part, Chart):
        return part
    return (part,) if isinstance(part, Pane) else tuple(part)


def card(name: str, pane: Pane, sheets: Sequence[str] = ()) -> Pane:
    """Wrap a pane in a bordered box that includes `sheets`, or by default the style sheet called `name`."""
    classes = " ".join((*ROOT_CLASSES, "oryx-card", f"oryx-{name}"))
    box = Pane(f'<style>{css(*sheets or [name])}</style><div class="{classes}" data-part="content"></div>')
    box.fill(content=pane)
    return box


@singledispatch
def view(obj: object) -> Pane:
    """Build the pane that shows `obj`. Each view registers itself with `@view.register`."""
    raise ArgumentError(f"widget() takes a Sweep, result, Metric, viewer or annotator, not {type(obj).__name__}.")
