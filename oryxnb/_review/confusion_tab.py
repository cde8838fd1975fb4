"""The Confusion tab: a matrix for each arm, whose cells open their cases."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from oryxnb._metrics.class_codes import NO_CLASS
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._review.confusion import MAX_CLASSES, Confusion, confusion_matrices
from oryxnb._stats.intervals import Codes
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.tabs import Links, Tab

_OTHER = -2  # The column for rare predictions that match no actual class.
_MAX_EXTRA_COLUMNS = 3
_MAX_MISTAKES = 3


@dataclass(frozen=True, kw_only=True)
class Square:
    """A rendered cell. `share` is its fraction of the matrix row, and sets its shade."""

    rows: int
    share: float
    right: bool
    title: str
    action: str | None


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """An arm's matrix. `rows` pairs each actual class with its cells, and `mistakes` links to the commonest errors."""

    arm: str
    colour: str
    summary: str
    rows: list[tuple[str, list[Square]]]
    mistakes: list[str]
    unscored: str | None


class _MatrixBuilder:
    def __init__(self, confusion: Confusion, links: Links) -> None:
        self._confusion, self._links, self._data = confusion, links, confusion.data
        sizes = np.bincount(confusion.actual[confusion.scored], minlength=len(confusion.names))
        commonest = set(np.argsort(-sizes, kind="stable")[:MAX_CLASSES].tolist())
        self.classes = [code for code in confusion.actual_classes if code in commonest]
        self.omitted = len(confusion.actual_classes) - len(self.classes)

        predicted, counts = np.unique(confusion.predicted[confusion.scored], return_counts=True)
        by_count = predicted[np.argsort(-counts, kind="stable")].tolist()
        extra = [code for code in by_count if code not in self.classes and code != NO_CLASS]
        self.columns = [*self.classes, *extra[:_MAX_EXTRA_COLUMNS]]
        if len(extra) > _MAX_EXTRA_COLUMNS:
            self.columns.append(_OTHER)
        if NO_CLASS in by_count:
            self.columns.append(NO_CLASS)

        self._rows = defaultdict[tuple[int, int, int], list[Codes]](list)
        for cell in confusion.cells():
            column = cell.predicted if cell.predicted in self.columns else _OTHER
            self._rows[cell.arm, cell.actual, column].append(cell.rows)

    def name(self, code: int) -> str:
        if code < 0:
            return "(anything else)" if code == _OTHER else "(no answer)"
        name = self._confusion.names[code]
        # Quotes reveal an empty name, or white space that keeps the name from matching a class.
        return repr(name) if name != name.strip() or not name else name

    def _selection(self, arm: int, rows: list[Codes]) -> Selection:
        data, indices = self._data, np.concatenate(rows).tolist() if rows else []
        cases = tuple(data.cases[case] for case in np.unique(data.case_codes[indices]).tolist())
        return Selection(cases=cases, rows=tuple(indices), arms=(data.arms[arm],))

    def _count(self, arm: int, actual: int, column: int) -> int:
        return sum(map(len, self._rows.get((arm, actual, column), ())))

    def _link_target(self, arm: int, actual: int, column: int) -> tuple[str, Selection]:
        title = f"{self._data.title(self._data.arms[arm])}: {self.name(actual)} read as {self.name(column)}"
        return title, self._selection(arm, self._rows.get((arm, actual, column), []))

    def _row(self, arm: int, actual: int) -> list[Square]:
        counts = [self._count(arm, actual, column) for column in self.columns]
        squares = []
        for column, rows in zip(self.columns, counts, strict=True):
            title, selection = self._link_target(arm, actual, column)
            share, action = rows / max(sum(counts), 1), self._links.action(title, selection)
            squares.append(Square(rows=rows, share=share, right=column == actual, title=title, action=action))
        return squares

    def _mistakes(self, arm: int) -> list[str]:
        wrong = [key for key in self._rows if key[0] == arm and key[1] != key[2]]
        commonest = sorted(wrong, key=lambda key: -self._count(*key))[:_MAX_MISTAKES]
        links = []
        for _, actual, column in commonest:
            text = f"{self.name(actual)} as {self.name(column)} ({self._count(arm, actual, column):,})"
            links.append(self._links.link(text, *self._link_target(arm, actual, column)))
        return links

    def matrix(self, arm: int) -> Matrix:
        confusion, data = self._confusion, self._data
        name, in_arm = data.arms[arm], data.arm_codes == arm
        scored = in_arm & confusion.scored
        right = int((scored & (confusion.predicted == confusion.actual)).sum())
        unscored_rows, unscored = np.flatnonzero(in_arm & confusion.unscored), None
        if len(unscored_rows):
            text, title = count(len(unscored_rows), "call"), f"{data.title(name)}: not in the matrix"
            unscored = self._links.link(text, title, self._selection(arm, [unscored_rows]))
        return Matrix(
            arm=data.title(name),
            colour=arm_colours(data.arms)[name],
            summary=f"{right:,} of {scored.sum():,} right",
            rows=[(self.name(actual), self._row(arm, actual)) for actual in self.classes],
            mistakes=self._mistakes(arm),
            unscored=unscored,
        )


def _render(data: ResultData, links: Links, chosen: str) -> Markup:
    matrices = data.once(confusion_matrices)
    chosen = chosen or next(iter(matrices))
    builder = _MatrixBuilder(matrices[chosen], links)
    buttons = [(name, name, name == chosen) for name in matrices]
    return render_html(
        "confusion",
        controls={"Classes of": buttons} if links.live and len(matrices) > 1 else {},
        chosen=chosen,
        columns=[builder.name(code) for code in builder.columns],
        matrices=[builder.matrix(arm) for arm in range(len(data.arms))],
        omitted=builder.omitted,
    )


CONFUSION = Tab(name="Confusion", is_available=lambda data: bool(data.once(confusion_matrices)), render=_render)
