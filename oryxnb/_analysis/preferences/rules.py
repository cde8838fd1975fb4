"""A verdict's rules for preferences, and their findings. Each finding's `metric` is the preference's name."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from oryxnb._analysis.metrics.estimator import Estimate
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences.figures import (
    EVEN,
    Matchup,
    Preference,
    Score,
    deciding_preference,
    gating_preferences,
    preferences,
    scores_of,
)
from oryxnb._analysis.verdict.findings import Finding, NotMeasured, UnknownSlice
from oryxnb._analysis.verdict.slices import column_of
from oryxnb._core.errors import ColumnError
from oryxnb._stats import power
from oryxnb._stats.intervals import ALPHA, holm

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
class PreferenceNotMeasured(NotMeasured):
    pass


@dataclass(frozen=True, kw_only=True)
class OnMatchup(Finding):
    """A finding about `arm` against `versus`. `score` is `arm`'s."""

    score: Score


@dataclass(frozen=True, kw_only=True)
class PreferenceLoss(OnMatchup):
    """An arm loses to the baseline or, though it leads, to another arm."""


@dataclass(frozen=True, kw_only=True)
class PreferenceUndecided(OnMatchup):
    more_cases: int | None


@dataclass(frozen=True, kw_only=True)
class FragilePreference(OnMatchup):
    """A win that is gone once its unmeasured pairs count as losses."""

    pairs: int


@dataclass(frozen=True, kw_only=True)
class CorrectedPreference(OnMatchup):
    corrected: Score


@dataclass(frozen=True, kw_only=True)
class PreferenceLabelsDisagree(CorrectedPreference):
    """`loses` says whether, by people's answers, `arm` is shown to lose."""

    loses: bool


@dataclass(frozen=True, kw_only=True)
class PreferenceSliceLoss(OnMatchup):
    by_outcome = False

    key: str
    value: str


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
    when_not_longer: Score


def preference_findings(data: ResultData) -> Iterator[Finding]:
    """Only the preference that the verdict reads can block a win. The others are reported beside it."""
    for preference in preferences(data):
        decides = preference is deciding_preference(data)
        yield from _unmeasured(preference)
        yield from _losses(preference, decides=decides)
        yield from _corrected(preference, decides=decides)
        if decides:
            yield from _never_measured(preference)
            yield from _undecided(preference)
        if decides and preference.has_judge:
            yield from _fragile(preference)
            yield from _slices(preference)
        yield from _order_habits(preference)
        yield from _length_habit(preference)


def _unmeasured(preference: Preference) -> Iterator[Finding]:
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


def _never_measured(preference: Preference) -> Iterator[Finding]:
    """An arm that no pair speaks of could be the best, so it stands in the way of every other."""
    lacking = [each.arm for each in preference.ranking if each.rank is None]
    lacking += [each.arm for each in preference.deciding if not each.score.cases]
    for arm in dict.fromkeys(lacking) if preference.contenders else [None]:
        yield PreferenceNotMeasured(
            level="serious", blocks=True, arm=arm, metric=preference.name, absent=None, why=None
        )


def _lost_cases(preference: Preference, matchup: Matchup) -> tuple[str, ...]:
    return preference.judged(matchup)[0].named(preference.pair_scores(matchup) < EVEN) if preference.has_judge else ()


def _level(preference: Preference) -> Literal["serious", "warning"]:
    return "serious" if preference in gating_preferences(preference.data) else "warning"


def _losses(preference: Preference, *, decides: bool) -> Iterator[Finding]:
    data = preference.data
    if data.baseline is not None:
        matchups = preference.deciding
    else:
        leader = preference.leader if decides else data.leader
        rivals = [arm for arm in data.arms if not data.breaks(arm)]
        matchups = [found for rival in rivals if leader and (found := preference.between(leader, rival))]
    for matchup in matchups:
        if matchup.loser == matchup.arm:
            yield PreferenceLoss(
                level=_level(preference),
                blocks=decides and data.baseline is None,
                arm=matchup.arm,
                versus=matchup.versus,
                metric=preference.name,
                cases=_lost_cases(preference, matchup),
                score=matchup.score,
            )


def _corrected(preference: Preference, *, decides: bool) -> Iterator[Finding]:
    """A claim stands only if the judge and people's answers both support it."""
    for judged in preference.deciding if preference.has_judge else ():
        if (corrected := preference.labelled_for(judged)) is None or preference.data.picked:
            continue
        arm, versus, name = judged.arm, judged.versus, preference.name
        if corrected.winner == judged.winner:
            yield CorrectedPreference(
                arm=arm, versus=versus, metric=name, score=judged.score, corrected=corrected.score
            )
        else:
            yield PreferenceLabelsDisagree(
                level=_level(preference),
                blocks=decides,
                arm=arm,
                versus=versus,
                metric=name,
                score=judged.score,
                corrected=corrected.score,
                loses=corrected.loser == arm,
            )


def _fragile(preference: Preference) -> Iterator[Finding]:
    for matchup in preference.deciding:
        if matchup.winner != matchup.arm:
            continue
        worst, lost = preference.pessimistic(matchup)
        if worst.winner != matchup.arm:
            yield FragilePreference(
                level="serious",
                blocks=True,
                arm=matchup.arm,
                versus=matchup.versus,
                metric=preference.name,
                cases=preference.judged(matchup)[0].named(lost),
                score=matchup.score,
                pairs=int(lost.sum()),
            )


def _undecided(preference: Preference) -> Iterator[Finding]:
    for matchup in preference.deciding:
        if matchup.significant or math.isnan(matchup.score.p) or not matchup.score.cases:
            continue
        if preference.has_judge and preference.labelled_for(matchup):  # The judge's own figures give no advice then.
            continue
        more, gap = None, 2 * matchup.score.value - 1
        if preference.has_judge and gap:
            spread = preference.grid.spread_of(2 * preference.by_case(matchup) - 1)
            if not math.isnan(spread.variance):
                more = max(power.cases_needed(gap, spread.variance) - spread.cases, 1)
        yield PreferenceUndecided(
            arm=matchup.arm, versus=matchup.versus, metric=preference.name, score=matchup.score, more_cases=more
        )


def _slices(preference: Preference) -> Iterator[Finding]:
    """The slices in which an arm loses, beyond what this many slices would show by chance."""
    keys = []
    for key in preference.data.settings.slices:
        try:
            column_of(preference.data, key)
            keys.append(key)
        except ColumnError as error:
            yield UnknownSlice(level="warning", key=key, problem=str(error))
    for matchup in [] if preference.data.picked else preference.deciding:
        found = [
            (key, value, score, cases)
            for key in keys
            for value, (score, cases) in preference.sliced(matchup, key).items()
        ]
        adjusted = holm(np.array([score.p for _, _, score, _ in found], dtype=np.float64)).tolist()
        for (key, value, score, cases), p in zip(found, adjusted, strict=True):
            if p < ALPHA and score.value < EVEN:
                yield PreferenceSliceLoss(
                    level="warning",
                    arm=matchup.arm,
                    versus=matchup.versus,
                    metric=preference.name,
                    cases=cases,
                    score=score,
                    key=key,
                    value=value,
                )


def _order_habits(preference: Preference) -> Iterator[Finding]:
    consistency, first_rate = preference.habits.consistency, preference.habits.first_rate
    changed = preference.inconsistent_cases
    if first_rate.low > EVEN or first_rate.high < EVEN:
        yield PositionBias(
            level="warning", metric=preference.name, cases=changed, first_rate=first_rate, swapped=bool(consistency.n)
        )
    if consistency.n:
        level: Literal["warning", "note"] = "warning" if consistency.value < _LOW_CONSISTENCY else "note"
        yield OrderConsistency(level=level, metric=preference.name, cases=changed, consistency=consistency)


def _length_habit(preference: Preference) -> Iterator[Finding]:
    longer_rate = preference.habits.longer_rate
    if not (longer_rate.value >= _HIGH_LONGER_RATE and longer_rate.low > EVEN):
        return
    for matchup in preference.deciding:
        if matchup.winner is None:
            continue
        won = matchup.seen_by(matchup.winner)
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
            when_not_longer=scores_of(preference.grid, judged.by_case(np.where(not_longer, scores, np.nan)))[0],
        )
