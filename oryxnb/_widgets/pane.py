"""The pieces that views are made of."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from oryxnb._engine.failures import explain
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import sendable
from oryxnb._render.style import ROOT_CLASSES, css

_STATUS = '<div data-part="status"></div>'


class Pane(anywidget.AnyWidget):
    """Escaped HTML in which a control with `data-action="name:argument"` calls `on_action(name, argument)`.

    An error in that handler is shown in the pane, never only in a log.
    """

    _esm = (files("oryxnb._widgets") / "pane.js").read_text("utf-8")
    html = traitlets.Unicode().tag(sync=True)
    parts = traitlets.Dict().tag(sync=True)

    def __init__(self, html: str = "", on_action: Callable[[str, str], None] | None = None) -> None:
        super().__init__(html=_STATUS + sendable(html))

        def received(_: Any, content: dict[str, str], __: Any) -> None:
            name, _, argument = content["action"].partition(":")
            if on_action:
                self.attempt(lambda: on_action(name, argument))

        self.on_msg(received)

    def attempt(self, work: Callable[[], object]) -> None:
        self.fill(status="")
        try:
            work()
        except Exception as error:
            self.fill(status=note_html(explain(error), "bad"))

    def show(self, html: str) -> None:
        self.html = _STATUS + sendable(html)

    def fill(self, **parts: str) -> None:
        """Replace what is inside the elements with these `data-part` names."""
        self.parts = self.parts | {name: sendable(html) for name, html in parts.items()}


def box(*classes: str, kind: Any = ipywidgets.VBox) -> ipywidgets.Box:
    made = kind()
    for name in classes:
        made.add_class(name)
    return made


def card(name: str, children: list[ipywidgets.Widget], sheet: str | None = None) -> ipywidgets.Box:
    """A bordered box that brings its style sheet with it."""
    made = box(*ROOT_CLASSES, "oryx-card", f"oryx-{name}")
    made.children = [ipywidgets.HTML(f"<style>{css(sheet or name)}</style>", layout={"display": "none"}), *children]
    return made
