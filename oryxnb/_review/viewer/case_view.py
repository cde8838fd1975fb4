"""One case across arms, as plain values. The viewer and its markdown both read this."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._core import column_names
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.row_values import canonical
from oryxnb._review.viewer.browse import Index
from oryxnb._review.wrong_rows import TagsByRow

State = Literal["pass", "fail", "mixed", "value", "unscored", "error", "none"]


@dataclass(frozen=True, kw_only=True)
class ScoreCell:
    """`good` is None where the value is neither a pass nor a failure."""

    name: str
    value: Any
    reason: str | None
    good: bool | None
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How some repeats fare on the metric: `passed` of `scored` for a rate, and otherwise their `mean`."""

    state: State
    passed: int = 0
    scored: int = 0
    errors: int = 0
    mean: float | None = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """One call. `inputs` and `expected` are set only where they are not the case's, as in combined results.

    Attributes:
        bad_reply: The exception for which the call counts as a wrong answer, with no output.
    """

    row: int
    rep: int
    output: Any
    error: str | None
    evaluator_error: str | None
    bad_reply: str | None
    tags: tuple[str, ...]
    scores: list[ScoreCell]
    tool_calls: list[dict[str, Any]]
    standing: Standing
    inputs: Any = None
    expected: Any = None


@dataclass(frozen=True, kw_only=True)
class ArmView:
    name: str
    standing: Standing
    outputs: list[Output]


@dataclass(frozen=True, kw_only=True)
class CaseView:
    name: str
    inputs: Any
    expected: Any
    arms: list[ArmView]


def _leading(index: Index) -> Measure | None:
    return index.data.main or next(iter(index.outcomes.measures), None)


def standing(index: Index, rows: list[int]) -> Standing:
    errors, measure = int(index.data.errored[rows].sum()), _leading(index)
    values = [v for v in measure.reading.values[rows].tolist() if not math.isnan(v)] if measure else []
    if measure is None or not values:
        owed = measure is not None and (measure.reading.unscored | measure.reading.undecided)[rows].any()
        if errors:
            return Standing(state="error", errors=errors)
        return Standing(state="unscored" if owed else "none")
    if not measure.is_rate:
        return Standing(state="value", scored=len(values), errors=errors, mean=sum(values) / len(values))
    passed = len(values) - int(measure.failed[rows].sum())
    state: State = "mixed" if passed else "fail"
    return Standing(state="pass" if passed == len(values) else state, passed=passed, scored=len(values), errors=errors)


def _score_name(measure: Measure) -> str:
    """The column that a metric reads, or its label where its value for a row is not simply that cell."""
    metric = measure.metric
    is_cell = metric.statistic is None or not measure.is_rate
    return metric.column if is_cell and isinstance(metric.column, str) else metric.label


def _scores(index: Index, row: int) -> list[ScoreCell]:
    """Every evaluator's result, and each metric that is computed from them. A metric says which way is good."""
    data, cell, suffix = index.data, index.parts.cell, column_names.REASON_SUFFIX
    read = {_score_name(measure): measure for measure in data.measures}
    scores = []
    for name in dict.fromkeys([*read, *index.scores]):
        value, good, unit = cell(name, row), None, None
        if measure := read.get(name):
            unit = measure.metric.unit
            figure = float(measure.reading.values[row])
            if not math.isnan(figure):
                value = bool(figure) if measure.is_rate else figure
                good = not measure.failed[row] if measure.is_rate else None
        elif isinstance(value, bool):
            good = value
        if value is not None:
            scores.append(ScoreCell(name=name, value=value, reason=cell(name + suffix, row), good=good, unit=unit))
    return scores


def _added_cell(index: Index, name: str, row: int) -> Any:
    column = index.data.facts.added.get(name)
    return None if column is None else index.parts.cell(column, row)


def _output_value(index: Index, row: int) -> Any:
    """The output, with the fields that were None. The frame's own cells cannot tell those from missing ones."""
    value, nones = index.parts.value(column_names.OUTPUT, row), _added_cell(index, column_names.NONE_FIELDS, row)
    return (value or {}) | dict.fromkeys(nones) if nones else value


def case_view(index: Index, case: int, arms: tuple[str, ...], tags: TagsByRow) -> CaseView:
    parts = index.parts
    rows = {arm: parts.rows(case, index.data.arms.index(arm)) for arm in arms}
    first = next((found[0] for found in rows.values() if found), parts.first_row(case))
    given = {part: parts.value(part, first) for part in (column_names.INPUT, column_names.EXPECTED)}

    def other(part: str, row: int) -> Any:
        value = parts.value(part, row)
        return None if row == first or canonical(value) == canonical(given[part]) else value

    def output(row: int, place: int) -> Output:
        return Output(
            row=row,
            rep=place,
            output=_output_value(index, row),
            error=parts.cell(column_names.ERROR, row) or None,
            evaluator_error=parts.cell(column_names.EVALUATOR_ERROR, row) or None,
            bad_reply=_added_cell(index, column_names.BAD_REPLY, row) or None,
            tags=tags.get(row, ()),
            scores=[] if index.data.errored[row] else _scores(index, row),
            tool_calls=parts.cell(column_names.TOOL_CALLS, row) or [],
            standing=standing(index, [row]),
            inputs=other(column_names.INPUT, row),
            expected=other(column_names.EXPECTED, row),
        )

    return CaseView(
        name=index.data.cases[case],
        inputs=given[column_names.INPUT],
        expected=given[column_names.EXPECTED],
        arms=[
            ArmView(name=arm, standing=standing(index, found), outputs=[output(r, p) for p, r in enumerate(found)])
            for arm, found in rows.items()
        ],
    )
