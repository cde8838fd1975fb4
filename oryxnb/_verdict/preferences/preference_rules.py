"""Rules on a pairwise judge's own answers: the pairs that it left unjudged, and its habits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import EVEN, MeanScore, PreferenceMeasure, preferences

Cause = Literal["call", "judge", "due"]

_LOW_CONSISTENCY = 0.7
_HIGH_LONGER_RATE = 0.65


@dataclass(frozen=True, kw_only=True)
class PairsUnmeasured(Finding):
    """Pairs with no answer for one cause. `first` is the first error."""

    cause: Cause
    pairs: int
    of: int
    first: str | None


@dataclass(frozen=True, kw_only=True)
class OrderConsistency(Finding):
    """Its cases are those on which the judge changed its answer with the order."""

    consistency: Estimate


@dataclass(frozen=True, kw_only=True)
class PositionBias(Finding):
    first_rate: Estimate
    swapped: bool


@dataclass(frozen=True, kw_only=True)
class LengthBias(Finding):
    """The winner writes at greater length, and the judge likes that.

    Attributes:
        lengths: The mean characters of the winner's outputs, and of the loser's.
        when_not_longer: The winner's score in its `cases`, where its output is not the longer one.
    """

    longer_rate: Estimate
    lengths: tuple[float, float]
    when_not_longer: MeanScore


def preference_findings(data: ResultData) -> Iterator[Finding]:
    for preference in preferences(data):
        yield from _unmeasured(preference)
        yield from _order_habits(preference)
        yield from _length_habit(preference)


def _unmeasured(preference: PreferenceMeasure) -> Iterator[Finding]:
    pairs = [pair for judged in preference.judgements.values() for pair in judged.pairs]
    for cause in get_args(Cause):
        if lacking := [pair for pair in pairs if pair.unmeasured == cause]:
            yield PairsUnmeasured(
                level="count",
                metric=preference.name,
                cases=tuple(dict.fromkeys(pair.case_name for pair in lacking)),
                cause=cause,
                pairs=len(lacking),
                of=len(pairs),
                first=lacking[0].error,
            )


def _order_habits(preference: PreferenceMeasure) -> Iterator[Finding]:
    consistency, first_rate = preference.habits.consistency, preference.habits.first_rate
    changed = preference.inconsistent_cases
    if first_rate.low > EVEN or first_rate.high < EVEN:
        yield PositionBias(
            level="warning", metric=preference.name, cases=changed, first_rate=first_rate, swapped=bool(consistency.n)
        )
    if consistency.n:
        level: Literal["warning", "note"] = "warning" if consistency.value < _LOW_CONSISTENCY else "note"
        yield OrderConsistency(level=level, metric=preference.name, cases=changed, consistency=consistency)


def _length_habit(preference: PreferenceMeasure) -> Iterator[Finding]:
    longer_rate = preference.habits.longer_rate
    if not (longer_rate.value >= _HIGH_LONGER_RATE and longer_rate.low > EVEN):
        return
    for matchup in (each for each in preference.comparisons if each.significant):
        won = matchup.seen_by(matchup.arm if matchup.better else matchup.versus)
        judged, side = preference.judged(won)
        scores = preference.pair_scores(won)
        measured = ~np.isnan(scores)
        own, other = judged.lengths[measured].mean(axis=0)[::side].tolist()
        if own <= other:
            continue
        equal = np.array([pair.equal for pair in judged.pairs])
        not_longer = measured & ~equal & (side * (judged.lengths[:, 0] - judged.lengths[:, 1]) <= 0)
        yield LengthBias(
            level="warning",
            arm=won.arm,
            versus=won.versus,
            metric=preference.name,
            cases=judged.named(not_longer),
            longer_rate=longer_rate,
            lengths=(own, other),
            when_not_longer=MeanScore.of(preference.gap(judged.by_case(np.where(not_longer, scores, np.nan)))),
        )
