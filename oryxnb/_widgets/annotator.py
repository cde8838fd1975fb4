"""The labelling widget."""

from collections.abc import Callable

import ipywidgets
from markupsafe import escape

from oryxnb._annotator import Annotator
from oryxnb._render.annotator import item_html, revealed
from oryxnb._render.jinja import render_html
from oryxnb._widgets.pane import Pane, card
from oryxnb._widgets.registry import view

_ANSWERS = {"true": True, "false": False, "skip": None}


class Labeller:
    """`on_label` is called after each change to the labels."""

    def __init__(self, annotator: Annotator, on_label: Callable[[], None] = lambda: None) -> None:
        self._annotator, self._on_label, self._turn = annotator, on_label, 0
        self._row: int | None = None
        rubrics = (scorer.rubric for scorer in annotator._book.bare.scorers_of(annotator.metric))
        rubric = next(filter(None, rubrics), None)
        html = render_html("annotator", metric=annotator.metric, annotator=annotator.annotator, rubric=rubric)
        self._pane = Pane(html, self._act)
        self.widget = card("annotator", [self._pane], sheet="viewer")
        self._advance("Click here, then use the keys. The judge's answer shows once you have answered.")

    def _act(self, action: str, argument: str) -> None:
        annotator, (turn, _, note) = self._annotator, argument.partition(":")
        if action == "unfold":
            self._draw(whole=True)
        elif action == "undo":
            annotator.undo()
            self._advance("Undone.")
        # A key pressed twice must not label an output that has not been seen yet.
        elif turn == str(self._turn) and self._row is not None:
            annotator._answer(self._row, _ANSWERS[action], note)
            self._advance(revealed(annotator._measure, annotator._items.parts, self._row, _ANSWERS[action]))

    def _advance(self, last: str) -> None:
        self._row, self._turn = self._annotator._next(), self._turn + 1
        self._draw(whole=False, last=escape(last), standing=self._annotator._standing_html())
        if self._turn > 1:
            self._on_label()

    def _draw(self, *, whole: bool, **more: str) -> None:
        annotator = self._annotator
        current, can_undo = annotator._candidate(self._row), bool(annotator._done())
        self._pane.fill(
            **item_html(annotator.metric, current, token=str(self._turn), whole=whole, can_undo=can_undo), **more
        )


@view.register
def _annotator_view(annotator: Annotator) -> ipywidgets.Widget:
    return Labeller(annotator).widget
