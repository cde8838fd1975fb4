"""The pieces that views are made of."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from oryxnb._render.jinja import sendable
from oryxnb._render.style import ROOT_CLASSES, css


class Pane(anywidget.AnyWidget):
    """Escaped HTML in which `<button data-action="name:argument">` calls `on_action(name, argument)`."""

    _esm = (files("oryxnb._widgets") / "pane.js").read_text("utf-8")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, html: str = "", on_action: Callable[[str, str], None] | None = None) -> None:
        super().__init__(html=sendable(html))

        def received(_: Any, content: dict[str, str], __: Any) -> None:
            name, _, argument = content["action"].partition(":")
            if on_action:
                on_action(name, argument)

        self.on_msg(received)

    def show(self, html: str) -> None:
        self.html = sendable(html)


def box(*classes: str, kind: Any = ipywidgets.VBox) -> ipywidgets.Box:
    made = kind()
    for name in classes:
        made.add_class(name)
    return made


def card(name: str, children: list[ipywidgets.Widget]) -> ipywidgets.Box:
    """A bordered box that brings the style sheet `name` with it."""
    made = box(*ROOT_CLASSES, "oryx-card", f"oryx-{name}")
    made.children = [ipywidgets.HTML(f"<style>{css(name)}</style>", layout={"display": "none"}), *children]
    return made
