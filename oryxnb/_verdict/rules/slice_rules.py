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
from oryxnb._metrics.slices import Slice, column_of, sliced
from oryxnb._stats.intervals import ALPHA, CONFIDENCE, Mask, holm, z_for
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import brief
from oryxnb._verdict.contests import Contest, about, main_contest
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import MeanScore, PreferenceMeasure
from oryxnb._verdict.preferences.preference_text import score_text

_WEAKEST = 3


@dataclass(frozen=True, kw_only=True)
class SliceRegression(Finding):
    """`adjusted` says whether it stands once the number of slices is allowed for."""

    by_outcome: ClassVar[bool] = False
    preference_kind: ClassVar[str] = "preference_slice_loss"

    key: str
    value: str
    difference: Difference
    adjusted: bool

    def sentence(self, data: ResultData) -> str:
        arm, versus = data.title(self.arm), data.title(self.versus)
        where = f"{self.key} = {brief(self.value)} ({count(self.difference.n_clusters, 'case')})"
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


def _among(data: ResultData, cases: Mask, slices: Sequence[Slice]) -> tuple[str, ...]:
    """The cases of these slices that a mask over the result's cases selects, each once."""
    names = dict.fromkeys(name for each in slices for name in each.cases)
    return tuple(name for name in names if cases[data.case_places[name]])


def _regressions(contest: Contest, comparison: Comparison, parts: list[_SliceComparison]) -> Iterator[SliceRegression]:
    direction = contest.metric.direction if isinstance(contest, Measure) else 1
    adjusted = holm(np.array([each.difference.p for each in parts], dtype=np.float64)).tolist()
    for part, p in zip(parts, adjusted, strict=True):
        if not comparison.untested and not part.difference.spans_zero and direction * part.difference.value < 0:
            yield SliceRegression(level="warning", **about(contest, comparison), **part._asdict(), adjusted=p < ALPHA)


@dataclass(frozen=True, kw_only=True)
class WeakestSlices(Finding):
    """`adjusted` says whether the weakness of any stands once the number of slices is allowed for."""

    by_outcome: ClassVar[bool] = False

    slices: tuple[tuple[str, str, Estimate], ...]
    adjusted: bool

    def sentence(self, data: ResultData) -> str:
        scale = scale_of(self.measure(data))
        each = [
            f"{key} = {brief(value)}, {estimate_text(scale, e)} of {count(e.n_clusters, 'case')}"
            for key, value, e in self.slices
        ]
        return f"Weakest slices of {data.title(self.arm)}: {'; '.join(each)}."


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


def _of_metric(measure: Measure, keys: list[str]) -> Iterator[Finding]:
    data, slices = measure.data, [each for key in keys for each in sliced(measure, key)]
    for comparison in measure.comparisons:
        pair = comparison.arm, comparison.versus
        compared = measure.estimator.compared(*map(data.arms.index, pair))
        parts = [
            _SliceComparison(each.key, each.value, each.differences[pair], _among(data, compared, [each]))
            for each in slices
        ]
        yield from _regressions(measure, comparison, parts)
    yield from _weakest(measure, slices)


def _of_preference(preference: PreferenceMeasure, keys: list[str]) -> Iterator[Finding]:
    """Only the slices that lose beyond what this many slices would show by chance."""
    for matchup in preference.comparisons if preference.has_judge else ():
        parts = [
            _SliceComparison(key, value, *part)
            for key in keys
            for value, part in preference.sliced(matchup, key).items()
        ]
        yield from (found for found in _regressions(preference, matchup, parts) if found.adjusted)


@dataclass(frozen=True, kw_only=True)
class UnknownSlice(Finding):
    """A slice that names no column. `problem` says so, with the nearest name."""

    key: str
    problem: str

    def sentence(self, data: ResultData) -> str:
        return self.problem


def slice_findings(data: ResultData) -> Iterator[Finding]:
    """A slice that names no column costs only itself."""
    if (contest := main_contest(data)) is None or data.df.empty:
        return
    keys = []
    for key in data.settings.slices:
        try:
            column_of(data, key)
            keys.append(key)
        except ColumnError as error:
            yield UnknownSlice(level="warning", key=key, problem=str(error))
    yield from _of_metric(contest, keys) if isinstance(contest, Measure) else _of_preference(contest, keys)
