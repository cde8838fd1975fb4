"""Rules on slices: those that regress, and each arm's weakest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._metrics.estimator import Difference, Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import difference_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import Slice, column_of, compute_slices
from oryxnb._stats.intervals import ALPHA, CONFIDENCE, Mask, holm, z_for
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import shorten_message
from oryxnb._verdict.contests import Contest, contest_fields, main_contest
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.preference_measure import MeanScore, PreferenceMeasure
from oryxnb._verdict.preferences.preference_text import score_text

_MAX_WEAKEST = 3


@dataclass(frozen=True, kw_only=True)
class SliceRegression(Finding):
    """`adjusted` is whether the regression is still significant after adjusting for the number of slices."""

    by_outcome: ClassVar[bool] = False
    preference_kind: ClassVar[str] = "preference_slice_loss"

    key: str
    value: str
    difference: Difference
    adjusted: bool

    def sentence(self, data: ResultData) -> str:
        arm, versus = data.title(self.arm), data.title(self.versus)
        where = f"{self.key} = {shorten_message(self.value)} ({count(self.difference.n_clusters, 'case')})"
        if self.of_preference:
            return f"{arm} loses to {versus} on {where}, scoring {score_text(MeanScore.of(self.difference))}."
        gap = difference_text(scale_of(self.measure(data)), self.difference)
        chance = "" if self.adjusted else " With this many slices, it could be chance."
        return f"{arm} regresses against {versus} on {where}: {gap}.{chance}"

    def scores(self, data: ResultData) -> dict[str, Any]:
        return {"score": MeanScore.of(self.difference)}


class _SliceComparison(NamedTuple):
    """A comparison within one slice."""

    key: str
    value: str
    difference: Difference
    cases: tuple[str, ...]


def _cases_of(data: ResultData, cases: Mask, slices: Sequence[Slice]) -> tuple[str, ...]:
    """Return the distinct cases of these slices that `cases`, a mask over the result's cases, selects."""
    names = dict.fromkeys(name for part in slices for name in part.cases)
    return tuple(name for name in names if cases[data.case_indices[name]])


def _regressions(contest: Contest, comparison: Comparison, parts: list[_SliceComparison]) -> Iterator[SliceRegression]:
    direction = contest.metric.direction if isinstance(contest, Measure) else 1
    adjusted = holm(np.array([part.difference.p for part in parts], dtype=np.float64)).tolist()
    for part, p in zip(parts, adjusted, strict=True):
        if not comparison.untested and not part.difference.spans_zero and direction * part.difference.value < 0:
            yield SliceRegression(
                level="warning", **contest_fields(contest, comparison), **part._asdict(), adjusted=p < ALPHA
            )


@dataclass(frozen=True, kw_only=True)
class WeakestSlices(Finding):
    """`adjusted` is whether any slice is still significantly weak after adjusting for the number of slices."""

    by_outcome: ClassVar[bool] = False

    slices: tuple[tuple[str, str, Estimate], ...]
    adjusted: bool

    def sentence(self, data: ResultData) -> str:
        scale = scale_of(self.measure(data))
        parts = [
            f"{key} = {shorten_message(value)}, {estimate_text(scale, e)} of {count(e.n_clusters, 'case')}"
            for key, value, e in self.slices
        ]
        return f"Weakest slices of {data.title(self.arm)}: {'; '.join(parts)}."


def _weakest(measure: Measure, slices: list[Slice]) -> Iterator[Finding]:
    sign = measure.metric.direction
    widening = z_for(1 - ALPHA / max(len(slices), 1)) / z_for(CONFIDENCE)

    def beyond_chance(estimate: Estimate, overall: Estimate) -> bool:
        """Return whether the interval, widened for the number of slices, excludes the arm's overall value."""
        half_width = max(sign * estimate.low, sign * estimate.high) - sign * estimate.value
        return half_width * widening < sign * (overall.value - estimate.value)

    for index, (arm, overall) in enumerate(measure.estimates.items()):
        measured = [part for part in slices if part.estimates[arm].n]
        below = [part for part in measured if sign * (part.estimates[arm].value - overall.value) < -1e-9]
        if weakest := sorted(below, key=lambda part: sign * part.estimates[arm].value)[:_MAX_WEAKEST]:
            yield WeakestSlices(
                arm=arm,
                metric=measure.name,
                cases=_cases_of(measure.data, measure.estimator.measured(index), weakest),
                slices=tuple((part.key, part.value, part.estimates[arm]) for part in weakest),
                adjusted=any(beyond_chance(part.estimates[arm], overall) for part in weakest),
            )


def _metric_findings(measure: Measure, keys: list[str]) -> Iterator[Finding]:
    data, slices = measure.data, [part for key in keys for part in compute_slices(measure, key)]
    for comparison in measure.comparisons:
        pair = comparison.arm, comparison.versus
        compared = measure.estimator.compared(*map(data.arms.index, pair))
        parts = [
            _SliceComparison(part.key, part.value, part.differences[pair], _cases_of(data, compared, [part]))
            for part in slices
        ]
        yield from _regressions(measure, comparison, parts)
    yield from _weakest(measure, slices)


def _preference_findings(preference: PreferenceMeasure, keys: list[str]) -> Iterator[Finding]:
    """Yield only the slice losses that are significant after adjusting for the number of slices."""
    for matchup in preference.comparisons if preference.has_judge else ():
        parts = [
            _SliceComparison(key, value, *part)
            for key in keys
            for value, part in preference.sliced(matchup, key).items()
        ]
        yield from (finding for finding in _regressions(preference, matchup, parts) if finding.adjusted)


@dataclass(frozen=True, kw_only=True)
class UnknownSlice(Finding):
    """A slice key that matches no column. `problem` is the error message, with the closest name."""

    key: str
    problem: str

    def sentence(self, data: ResultData) -> str:
        return self.problem


def slice_findings(data: ResultData) -> Iterator[Finding]:
    """Check each slice key. An unknown key is reported and skipped."""
    if (contest := main_contest(data)) is None or data.df.empty:
        return
    keys = []
    for key in data.settings.slices:
        try:
            column_of(data, key)
            keys.append(key)
        except ColumnError as error:
            yield UnknownSlice(level="warning", key=key, problem=str(error))
    yield from _metric_findings(contest, keys) if isinstance(contest, Measure) else _preference_findings(contest, keys)
