"""One case across arms, as plain values for the viewer and for markdown templates."""

import math
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Literal

from oryxnb._core import column_names
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.row_values import canonical
from oryxnb._review.viewer.case_listing import CaseIndex
from oryxnb._review.wrong_rows import TagsByRow

State = Literal["pass", "fail", "mixed", "value", "unscored", "error", "none"]


@dataclass(frozen=True, kw_only=True)
class ScoreCell:
    """One score of an output. `good` is None if the value is neither a pass nor a failure."""

    name: str
    value: Any
    reason: str | None
    good: bool | None
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class MetricStatus:
    """The metric over some repeats: `passed` out of `scored` for a rate, and otherwise their `mean`."""

    state: State
    passed: int = 0
    scored: int = 0
    errors: int = 0
    mean: float | None = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """One call. `inputs` and `expected` are set only if they differ from the case's, as in combined results.

    Attributes:
        bad_reply: The exception that the call raised, if it counts as a wrong answer.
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
    status: MetricStatus
    inputs: Any = None
    expected: Any = None


@dataclass(frozen=True, kw_only=True)
class ArmView:
    name: str
    status: MetricStatus
    outputs: list[Output]


@dataclass(frozen=True, kw_only=True)
class CaseView:
    name: str
    inputs: Any
    expected: Any
    arms: list[ArmView]


def metric_status(index: CaseIndex, rows: list[int]) -> MetricStatus:
    errors = int(index.data.errored[rows].sum())
    measure = index.data.main or next(iter(index.outcomes.measures), None)
    values = [v for v in measure.reading.values[rows].tolist() if not math.isnan(v)] if measure else []
    if measure is None or not values:
        is_unscored = measure is not None and (measure.reading.unscored | measure.reading.undecided)[rows].any()
        if errors:
            return MetricStatus(state="error", errors=errors)
        return MetricStatus(state="unscored" if is_unscored else "none")
    if not measure.is_rate:
        return MetricStatus(state="value", scored=len(values), errors=errors, mean=sum(values) / len(values))
    passed = len(values) - int(measure.failed[rows].sum())
    state: State = "mixed" if passed else "fail"
    if passed == len(values):
        state = "pass"
    return MetricStatus(state=state, passed=passed, scored=len(values), errors=errors)


def _score_name(measure: Measure, score_columns: list[str]) -> str:
    """Return the metric's column, or its label if a row's value is computed and not simply read from that column."""
    metric = measure.metric
    is_cell = metric.statistic is None or not measure.is_rate
    if is_cell and isinstance(metric.column, str):
        return metric.column
    # A classifier's recall may be labelled like a retrieval scorer's column.
    return f"{metric.label} (metric)" if metric.label in score_columns else metric.label


def _scores(index: CaseIndex, row: int) -> list[ScoreCell]:
    """Return a row's evaluator results and metric values. A metric's direction decides whether a value is good."""
    data, cell, suffix = index.data, index.row_values.cell, column_names.REASON_SUFFIX
    measures = {_score_name(measure, index.scores): measure for measure in data.measures}
    scores = []
    for name in dict.fromkeys([*measures, *index.scores]):
        value, good, unit = cell(name, row), None, None
        if measure := measures.get(name):
            unit = measure.metric.unit
            figure = float(measure.reading.values[row])
            if not math.isnan(figure):
                value = bool(figure) if measure.is_rate else figure
                good = not measure.failed[row] if measure.is_rate else None
        elif isinstance(value, bool):
            good = value
        if value is not None:
            # Beside a score such as `fields.refund_reason`, the reasons of `fields.refund` are in a numbered column.
            reason = cell(name + suffix + ("_2" if name + suffix in index.scores else ""), row)
            scores.append(ScoreCell(name=name, value=value, reason=reason, good=good, unit=unit))
    return scores


def _output_value(index: CaseIndex, row: int) -> Any:
    """Return the output with its None fields restored, since the frame stores them like missing fields."""
    value, nones = index.row_values.value(column_names.OUTPUT, row), index.added_cell(column_names.NONE_FIELDS, row)
    return (value or {}) | dict.fromkeys(nones) if nones else value


def case_view(index: CaseIndex, case: int, arms: tuple[str, ...], tags: TagsByRow) -> CaseView:
    row_values = index.row_values
    rows = {arm: index.case_rows(case, arm) for arm in arms}
    first = next((repeats[0] for repeats in rows.values() if repeats), row_values.first_row(case))
    case_values = {part: row_values.value(part, first) for part in (column_names.INPUT, column_names.EXPECTED)}

    def if_different(part: str, row: int) -> Any:
        value = row_values.value(part, row)
        return None if row == first or canonical(value) == canonical(case_values[part]) else value

    def output(rep: int, row: int) -> Output:
        return Output(
            row=row,
            rep=rep,
            output=_output_value(index, row),
            error=row_values.cell(column_names.ERROR, row) or None,
            evaluator_error=row_values.cell(column_names.EVALUATOR_ERROR, row) or None,
            bad_reply=index.added_cell(column_names.BAD_REPLY, row) or None,
            tags=tags.get(row, ()),
            scores=[] if index.data.errored[row] else _scores(index, row),
            tool_calls=row_values.cell(column_names.TOOL_CALLS, row) or [],
            status=metric_status(index, [row]),
            inputs=if_different(column_names.INPUT, row),
            expected=if_different(column_names.EXPECTED, row),
        )

    return CaseView(
        name=index.data.cases[case],
        inputs=case_values[column_names.INPUT],
        expected=case_values[column_names.EXPECTED],
        arms=[
            ArmView(name=arm, status=metric_status(index, repeats), outputs=list(starmap(output, enumerate(repeats))))
            for arm, repeats in rows.items()
        ],
    )
