"""The diff viewer. The data stays here, and the browser is sent one page and one case."""

import ipywidgets

from oryxnb._render import viewer
from oryxnb._render.jinja import render_html
from oryxnb._side_by_side import SideBySide
from oryxnb._widgets.pane import Pane, card
from oryxnb._widgets.registry import view


class Viewer:
    def __init__(self, shown: SideBySide) -> None:
        self._shown, self._index, self._position, self._title = shown, shown._index, viewer.Position(), ""
        self._labelled = shown._book.offered()
        self._pane = Pane(render_html("viewer", search=shown._query.search), self._act)
        self.widget = card("viewer", [self._pane])
        self._draw()

    def lead_to(self, title: str, cases: list[str]) -> None:
        """List exactly these cases."""
        self._title, self._position.place = title, 0
        self._shown.select("all", search="", slice=None, cases=cases)
        self._pane.show("")  # The search box is emptied only by drawing it anew.
        self._pane.show(render_html("viewer", search=""))
        self._draw()

    def _act(self, action: str, argument: str) -> None:
        position, arms, (first, _, second) = self._position, self._index.study.arms, argument.partition(":")
        if action == "highlight":
            position.highlight = argument == "1"
        elif action == "unfold":
            position.whole = True
        elif action == "repeat":
            position.reps[arms[int(first)]] = int(second)
        elif action == "label" and self._labelled:
            self._shown._book.toggle(self._labelled, int(first), passed=second == "1")
        else:
            place = {"open": 0, "step": position.place}.get(action)
            place = self._narrow(action, argument) if place is None else place + int(argument)
            self._position = viewer.Position(place=place, highlight=position.highlight)
        self._draw()

    def _narrow(self, action: str, argument: str) -> int:
        """Change the query. Returns the place of the open case, if other arms are all that changed."""
        shown, arms, (first, _, second) = self._shown, self._index.study.arms, argument.partition(":")
        was = shown._listed[self._position.place :][:1]
        if action == "filter":
            shown.select(argument)
        elif action == "search":
            shown.select(search=argument)
        elif action == "slice":
            shown.select(slice=viewer.slice_choices(self._index)[int(argument)] if argument else None)
        elif action == "widen":
            shown.select(cases=None)
        elif action == "baseline":
            shown.select(baseline=arms[int(argument)])
        elif action == "arm":
            others = [arm for arm in shown._query.arms if arm != arms[int(first)]]
            shown.select(arms=others + [arms[int(first)]] * int(second))
        listed = shown._listed
        return listed.index(was[0]) if action in ("baseline", "arm") and was and was[0] in listed else 0

    def _draw(self) -> None:
        index, query, position = self._index, self._shown._query, self._position
        position.place = max(min(position.place, len(index.listing(query).cases) - 1), 0)
        labels = self._shown._book.given(self._labelled) if self._labelled else None
        self._pane.fill(
            controls=viewer.controls_html(index, query, position, self._title),
            list=viewer.list_html(index, query, position),
            case=viewer.case_html(index, query, position, live=True, labels=labels),
        )


@view.register
def _viewer(shown: SideBySide) -> ipywidgets.Widget:
    return Viewer(shown).widget
