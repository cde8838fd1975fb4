"""The Confusion tab: a matrix for each arm, whose cells open their cases."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from oryxnb._metrics.class_codes import NO_CLASS
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._review.confusion import MOST_CLASSES, Confusion, matrices
from oryxnb._stats.intervals import Codes
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.tabs import Links, Tab

_OTHER = -2  # The column for the rarer outputs that are no actual class.
_MOST_STRAYS = 3
_MOST_MISTAKES = 3


@dataclass(frozen=True, kw_only=True)
class Square:
    """One cell. `share` is of its row, and sets its shade."""

    rows: int
    share: float
    right: bool
    title: str
    action: str | None


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """One arm's. `rows` has each actual class with its squares, and `mistakes` the commonest as links."""

    arm: str
    colour: str
    summary: str
    rows: list[tuple[str, list[Square]]]
    mistakes: list[str]
    unscored: str | None


class _Drawing:
    def __init__(self, confusion: Confusion, links: Links) -> None:
        self._confusion, self._links, self._data = confusion, links, confusion.data
        sizes = np.bincount(confusion.actual[confusion.scored], minlength=len(confusion.names))
        commonest = set(np.argsort(-sizes, kind="stable")[:MOST_CLASSES].tolist())
        self.classes = [code for code in confusion.actual_classes if code in commonest]
        self.left_out = len(confusion.actual_classes) - len(self.classes)

        said, times = np.unique(confusion.predicted[confusion.scored], return_counts=True)
        by_count = said[np.argsort(-times, kind="stable")].tolist()
        strays = [code for code in by_count if code not in self.classes and code != NO_CLASS]
        self.columns = [*self.classes, *strays[:_MOST_STRAYS]]
        self.columns += [_OTHER] * (len(strays) > _MOST_STRAYS) + [NO_CLASS] * (NO_CLASS in by_count)

        self._rows = defaultdict[tuple[int, int, int], list[Codes]](list)
        for cell in confusion.cells():
            column = cell.predicted if cell.predicted in self.columns else _OTHER
            self._rows[cell.arm, cell.actual, column].append(cell.rows)

    def name(self, code: int) -> str:
        if code < 0:
            return "(anything else)" if code == _OTHER else "(no answer)"
        name = self._confusion.names[code]
        # In quotes, or it would look like the class that it fails to match.
        return repr(name) if name != name.strip() or not name else name

    def _selection(self, arm: int, rows: list[Codes]) -> Selection:
        data, indices = self._data, np.concatenate(rows).tolist() if rows else []
        cases = tuple(data.cases[case] for case in np.unique(data.case_codes[indices]).tolist())
        return Selection(cases=cases, rows=tuple(indices), arms=(data.arms[arm],))

    def _count(self, *place: int) -> int:
        arm, actual, column = place
        return sum(map(len, self._rows.get((arm, actual, column), ())))

    def _lead(self, arm: int, actual: int, column: int) -> tuple[str, Selection]:
        title = f"{self._data.title(self._data.arms[arm])}: {self.name(actual)} read as {self.name(column)}"
        return title, self._selection(arm, self._rows.get((arm, actual, column), []))

    def _row(self, arm: int, actual: int) -> list[Square]:
        counts = [self._count(arm, actual, column) for column in self.columns]
        squares = []
        for column, rows in zip(self.columns, counts, strict=True):
            title, selection = self._lead(arm, actual, column)
            share, action = rows / max(sum(counts), 1), self._links.action(title, selection)
            squares.append(Square(rows=rows, share=share, right=column == actual, title=title, action=action))
        return squares

    def _mistakes(self, arm: int) -> list[str]:
        wrong = [place for place in self._rows if place[0] == arm and place[1] != place[2]]
        commonest = sorted(wrong, key=lambda place: -self._count(*place))[:_MOST_MISTAKES]
        return [
            self._links.link(
                f"{self.name(place[1])} as {self.name(place[2])} ({self._count(*place):,})", *self._lead(*place)
            )
            for place in commonest
        ]

    def matrix(self, arm: int) -> Matrix:
        confusion, data = self._confusion, self._data
        name, own = data.arms[arm], data.arm_codes == arm
        scored = own & confusion.scored
        right = int((scored & (confusion.predicted == confusion.actual)).sum())
        lacking, unscored = np.flatnonzero(own & confusion.unscored), None
        if len(lacking):
            text, title = count(len(lacking), "call"), f"{data.title(name)}: not in the matrix"
            unscored = self._links.link(text, title, self._selection(arm, [lacking]))
        return Matrix(
            arm=data.title(name),
            colour=arm_colours(data.arms)[name],
            summary=f"{right:,} of {scored.sum():,} right",
            rows=[(self.name(actual), self._row(arm, actual)) for actual in self.classes],
            mistakes=self._mistakes(arm),
            unscored=unscored,
        )


def _draw(data: ResultData, links: Links, chosen: str) -> Markup:
    columns = data.once(matrices)
    chosen = chosen or next(iter(columns))
    drawing = _Drawing(columns[chosen], links)
    buttons = [(name, name, name == chosen) for name in columns]
    return render_html(
        "confusion",
        controls={"Classes of": buttons} if links.live and len(columns) > 1 else {},
        chosen=chosen,
        columns=[drawing.name(code) for code in drawing.columns],
        matrices=[drawing.matrix(arm) for arm in range(len(data.arms))],
        left_out=drawing.left_out,
    )


CONFUSION = Tab(name="Confusion", offered=lambda data: bool(data.once(matrices)), draw=_draw)
