"""The pieces that views are made of: panes of escaped HTML, which nest. `root.py` takes them to the browser."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from typing import Any, Protocol
from uuid import uuid4
from weakref import WeakSet

from markupsafe import Markup

from oryxnb._engine.capture.failures import explain
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import sendable
from oryxnb._render.style import ROOT_CLASSES, css

_STATUS = '<div data-part="status"></div>'
# Drawing a chart holds the GIL, so the rest of a view is given this long to reach the browser first.
_HEAD_START_S = 0.2


class Watcher(Protocol):
    """What a pane tells of its changes."""

    def redraw(self) -> None: ...

    def focus_on(self, pane: "Pane", selector: str, *, scroll: bool) -> None: ...


class Pane:
    """Escaped HTML in which a control with `data-action="name:argument"` calls `on_action(name, argument)`.

    An error in that handler is shown in the pane, never only in a log. Any thread may change a pane.
    `pane.js` lists the attributes that controls can have.
    """

    def __init__(self, html: str = "", on_action: Callable[[str, str], None] | None = None) -> None:
        self.id = uuid4().hex[:12]
        self.html = _STATUS + sendable(html)
        self.parts: dict[str, str | tuple[Pane, ...]] = {}
        self.watchers: WeakSet[Watcher] = WeakSet()
        self._on_action, self._filling = on_action, threading.Lock()

    def show(self, html: str) -> None:
        """Replace the pane's HTML. Its parts keep what they were filled with."""
        self.html = _STATUS + sendable(html)
        self._changed()

    def fill(self, **parts: "str | Pane | Sequence[Pane]") -> None:
        """Replace what is inside the elements with these `data-part` names, by HTML or by other panes."""
        with self._filling:
            self.parts = self.parts | {name: _content(part) for name, part in parts.items()}
        self._changed()

    def act(self, action: str) -> None:
        """Handle the use of a control."""
        name, _, argument = action.partition(":")
        if handler := self._on_action:
            self.attempt(lambda: handler(name, argument))

    def attempt(self, work: Callable[[], object]) -> None:
        """Do some work, and show its error if it has one."""
        self.fill(status="")
        self._report(work)

    def attempt_later(self, work: Callable[[], object]) -> None:
        """The same in a thread, for what the rest of the view should not wait for."""
        later = threading.Timer(_HEAD_START_S, copy_context().run, args=(self._report, work))
        later.daemon = True
        later.start()

    def focus(self, selector: str = "", *, scroll: bool = True) -> None:
        """Send the keys to this pane, or to what a CSS selector finds in it. The pane must be on show already."""
        for watcher in list(self.watchers):
            watcher.focus_on(self, selector, scroll=scroll)

    def tree(self) -> Iterator["Pane"]:
        """This pane and all that are nested in it."""
        yield self
        for part in self.parts.values():
            if not isinstance(part, str):
                for pane in part:
                    yield from pane.tree()

    def _report(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.fill(status=note_html(explain(error), "bad"))

    def _changed(self) -> None:
        for watcher in list(self.watchers):
            watcher.redraw()


def _content(part: str | Pane | Sequence[Pane]) -> str | tuple[Pane, ...]:
    if isinstance(part, str):
        return sendable(part)
    return (part,) if isinstance(part, Pane) else tuple(part)


class _Box(Pane):
    children = property(lambda self: self.parts["children"], lambda self, panes: self.fill(children=panes))


def box(*classes: str, kind: Any = None) -> Any:
    """A pane that holds the panes assigned to its `children`."""
    if kind is not None:
        return kind(_dom_classes=classes)
    return _Box(Markup('<div class="{}" data-part="children"></div>').format(" ".join(classes)))


def card(name: str, children: Sequence[Any], table: str | tuple[str, ...] | None = None) -> Pane:
    """A bordered box around some panes. It brings the style sheet of its name, or those that `table` names."""
    sheets = (table,) if isinstance(table, str) else table or (name,)
    classes = (*ROOT_CLASSES, "oryx-card", f"oryx-{name}")
    if not all(isinstance(child, Pane) for child in children):
        import ipywidgets

        from oryxnb._widgets.root import Root

        style = ipywidgets.HTML(f"<style>{css(*sheets)}</style>", layout={"display": "none"})
        widgets = [Root(child) if isinstance(child, Pane) else child for child in children]
        held: Pane = ipywidgets.VBox([style, *widgets], _dom_classes=classes)
        return held
    made = Pane(f'<style>{css(*sheets)}</style><div class="{" ".join(classes)}" data-part="children"></div>')
    made.fill(children=children)
    return made
