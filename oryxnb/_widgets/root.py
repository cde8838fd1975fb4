"""The one widget, which draws a tree of panes. marimo shows an anywidget, but no ipywidgets container."""

import threading
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from uuid import uuid4

import anywidget
import traitlets

from oryxnb._widgets.pane import Pane

_HIDING = '<style>[data-saved="{0}"], .jp-OutputArea-child:has([data-saved="{0}"]) {{ display: none }}</style>'


class Root(anywidget.AnyWidget):
    """Keeps the browser's copy of a pane, and of those nested in it, up to date, and passes actions back.

    Attributes:
        drawn: The HTML of each pane by its id, and of each part by "id/name". The outermost pane's place is under "".
        on_change: Called when something new has been drawn.
        handling: Held while an action is handled, so that other threads can wait to read what it changes.
    """

    _esm = (files("oryxnb._widgets") / "pane.js").read_text("utf-8")
    drawn = traitlets.Dict().tag(sync=True)

    def __init__(self, pane: Pane) -> None:
        self.pane, self.key = pane, uuid4().hex[:12]
        self.on_change: list[Callable[[], None]] = []
        self.handling = threading.RLock()
        self._drawing = threading.RLock()
        self._acting: int | None = None
        self._focus: dict[str, Any] | None = None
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
            self.redraw()
        if self._focus:
            self.send({"focus": self._focus})

    def _received(self, _: Any, content: dict[str, str], __: Any) -> None:
        self.send({"heard": True})  # Silence is how the browser tells a dead kernel from a slow handler.
        self.act(content["pane"], content["action"])

    def _flattened(self) -> dict[str, str]:
        # While this is on the page, the form that the notebook's file keeps of it is not.
        drawn = {"": _place(self.pane) + _HIDING.format(self.key)}
        for pane in self.pane.tree():
            pane.watchers.add(self)
            drawn[pane.id] = str(pane.html)
            for name, part in pane.parts.items():
                drawn[f"{pane.id}/{name}"] = str(part) if isinstance(part, str) else "".join(map(_place, part))
        return drawn


def _place(pane: Pane) -> str:
    return f'<div data-pane="{pane.id}" tabindex="-1"></div>'
