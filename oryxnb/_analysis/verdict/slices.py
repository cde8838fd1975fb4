"""The metric, broken down by a metadata key or an input field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oryxnb._analysis.metrics import cells
from oryxnb._analysis.metrics.grid import Difference, Estimate
from oryxnb._analysis.metrics.measure import Measure
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.verdict.findings import Finding, SliceRegression, UnknownSlice, WeakestSlices
from oryxnb._core.errors import ColumnError
from oryxnb._stats.intervals import ALPHA, CONFIDENCE, Codes, Mask, holm, z_for

NO_VALUE = "(none)"
_WEAKEST = 3


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The cases that share one value.

    Attributes:
        cases: Those that some arm's figure counts: not synthetic, held out or unscored throughout.
        differences: One for each of the result's pairs.
    """

    key: str
    value: str
    cases: tuple[str, ...]
    estimates: dict[str, Estimate]
    differences: dict[tuple[str, str], Difference]


def column_of(data: ResultData, key: str) -> str:
    """The column that a slice names. Raises ColumnError if there is none."""
    return cells.case_column(data.df, key, "A slice")


def groups_of(data: ResultData, key: str) -> tuple[Codes, list[str]]:
    """Each case's group, and each group's value, in order of appearance. A case goes by its first row."""
    if data.df.empty:
        return cells.encode([])
    values = cells.by_case(data.df, data.case_codes, column_of(data, key))
    return cells.encode(NO_VALUE if value is None else value for value in values)


def sliced(measure: Measure, key: str) -> list[Slice]:
    """A slice for each value that has a measured case."""
    data = measure.data
    groups, values = groups_of(data, key)
    if not values:
        return []
    estimator = measure.estimator.grouped(groups, len(values))
    estimates = {arm: estimator.estimates(index) for index, arm in enumerate(data.arms)}
    differences = {pair: estimator.differences(*map(data.arms.index, pair)) for pair in data.pairs}
    members: list[list[str]] = [[] for _ in values]
    for case in np.flatnonzero((estimator.repeats > 0).any(axis=0)).tolist():
        members[groups[case]].append(data.cases[case])
    return [
        Slice(
            key=key,
            value=value,
            cases=tuple(members[group]),
            estimates={arm: found[group] for arm, found in estimates.items()},
            differences={pair: found[group] for pair, found in differences.items()},
        )
        for group, value in enumerate(values)
        if members[group]
    ]


def _among(data: ResultData, cases: Mask, slices: Sequence[Slice]) -> tuple[str, ...]:
    """The cases of these slices that a mask over the result's cases selects, each once."""
    names = dict.fromkeys(name for each in slices for name in each.cases)
    return tuple(name for name in names if cases[data.case_places[name]])


def _regressions(measure: Measure, slices: list[Slice]) -> Iterator[Finding]:
    data = measure.data
    for pair in [(each.arm, each.versus) for each in measure.comparisons if not each.untested]:
        compared = measure.estimator.compared(*map(data.arms.index, pair))
        adjusted = holm(np.array([each.differences[pair].p for each in slices], dtype=np.float64))
        for each, p in zip(slices, adjusted.tolist(), strict=True):
            difference = each.differences[pair]
            if not difference.spans_zero and measure.metric.direction * difference.value < 0:
                yield SliceRegression(
                    level="warning",
                    arm=pair[0],
                    metric=measure.metric.label,
                    cases=_among(data, compared, [each]),
                    key=each.key,
                    value=each.value,
                    versus=pair[1],
                    difference=difference,
                    adjusted=p < ALPHA,
                )


def _weakest(measure: Measure, slices: list[Slice]) -> Iterator[Finding]:
    sign = measure.metric.direction
    widening = z_for(1 - ALPHA / max(len(slices), 1)) / z_for(CONFIDENCE)

    def beyond_chance(found: Estimate, overall: Estimate) -> bool:
        """Whether its interval, widened for the number of slices, stops short of the arm's own value."""
        reach = max(sign * found.low, sign * found.high) - sign * found.value
        return reach * widening < sign * (overall.value - found.value)

    for place, (arm, overall) in enumerate(measure.estimates.items()):
        measured = [each for each in slices if each.estimates[arm].n]
        below = [each for each in measured if sign * (each.estimates[arm].value - overall.value) < -1e-9]
        if weakest := sorted(below, key=lambda each: sign * each.estimates[arm].value)[:_WEAKEST]:
            yield WeakestSlices(
                arm=arm,
                metric=measure.metric.label,
                cases=_among(measure.data, measure.estimator.measured(place), weakest),
                slices=tuple((each.key, each.value, each.estimates[arm]) for each in weakest),
                adjusted=any(beyond_chance(each.estimates[arm], overall) for each in weakest),
            )


def slice_findings(data: ResultData) -> Iterator[Finding]:
    """Slices that regress, and each arm's weakest. One that names no column costs only itself."""
    if (measure := data.main) is None:
        return
    slices = []
    for key in data.settings.slices:
        try:
            slices += sliced(measure, key)
        except ColumnError as error:
            yield UnknownSlice(level="warning", key=key, problem=str(error))
    yield from _regressions(measure, slices)
    yield from _weakest(measure, slices)
