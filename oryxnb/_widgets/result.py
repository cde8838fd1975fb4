"""The result view: the conclusion, then tabs that are built when first opened."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from oryxnb._errors import SetupError
from oryxnb._render import pages
from oryxnb._render.style import ROOT_CLASSES, css
from oryxnb._result import EvalResult
from oryxnb._verdict import Verdict
from oryxnb._widgets.export import Export
from oryxnb._widgets.registry import view

TABS: list[tuple[str, Callable[[EvalResult], ipywidgets.Widget]]] = [
    ("Verdict", lambda result: html(result.verdict()._body)),
    ("Slices", lambda result: html(pages.slices(result.verdict()._judgement))),
    ("Errors", lambda result: html(pages.errors(result._study))),
    ("Export", Export),
]


def html(markup: str) -> ipywidgets.HTML:
    return ipywidgets.HTML(str(markup))


def card(*children: ipywidgets.Widget) -> ipywidgets.VBox:
    """The frame and styles around a result or a metric."""
    styles = ipywidgets.HTML(f"<style>{css('result')}</style>", layout={"display": "none"})
    return ipywidgets.VBox([styles, *children], _dom_classes=(*ROOT_CLASSES, "oryx-card"))


@view.register
def _result_view(result: EvalResult) -> ipywidgets.Widget:
    panes = [ipywidgets.VBox() for _ in TABS]
    tabs = ipywidgets.Tab(panes, titles=[title for title, _ in TABS], _dom_classes=("oryx-tabs",))

    def fill(_: Any = None) -> None:
        if (index := tabs.selected_index) is not None and not panes[index].children:
            try:
                panes[index].children = [TABS[index][1](result)]
            except Exception as error:
                panes[index].children = [html(pages.problem(error))]

    tabs.observe(fill, "selected_index")
    fill()
    try:
        return card(html(result.verdict()._head), tabs)
    except SetupError:
        return card(tabs)  # The Verdict tab shows the message, and the outputs can still be exported.


@view.register
def _verdict_view(verdict: Verdict) -> ipywidgets.Widget:
    return card(html(verdict._head + verdict._body))
