"""Each pair of arms' wins, ties and losses, with their intervals, and the ranking that follows.

A matchup is a `Comparison` whose difference is `arm`'s share of the wins less that of `versus`: 2s - 1 for a score s.
"""

import math
from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from oryxnb._core.run_info import PairJudgement
from oryxnb._labels.correction.corrected_pairs import CorrectedPair, corrected_preferences
from oryxnb._metrics.estimator import Difference, Spread
from oryxnb._metrics.judgements import Habits, Judgements, habits_of
from oryxnb._metrics.measure import Comparison, comparisons_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import groups_of
from oryxnb._stats.intervals import Floats, Mask

EVEN = 0.5


class MeanScore(NamedTuple):
    """An arm's mean score from 0 to 1, over `cases` cases, and the p of its being even. NaN if there are none."""

    value: float
    low: float
    high: float
    p: float
    cases: int

    @classmethod
    def of(cls, gap: Difference) -> "MeanScore":
        return cls((gap.value + 1) / 2, (gap.low + 1) / 2, (gap.high + 1) / 2, gap.p, gap.n_clusters)


def matchup_score(matchup: Comparison) -> MeanScore:
    """The score of a matchup's `arm`, with the adjusted p."""
    return MeanScore.of(matchup.difference)._replace(p=matchup.p)


class Rank(NamedTuple):
    """An arm's mean score over its opponents. Equal scores share a `rank`, and an unmeasured arm has none."""

    arm: str
    score: MeanScore
    rank: int | None


class PreferenceMeasure:
    """One preference's figures in a result: those of a `prefer` evaluator, or of people's answers alone.

    Attributes:
        grid: The result's cases and clusters, for the intervals.
        judgements: By (arm, versus), for the cases that count in the headline. Empty where there is no judge.
        labelled: What people's answers make of each matchup that has enough of them.
        matchups: The judge's figures, or with no judge people's.
    """

    is_rate = True

    def __init__(self, data: ResultData, name: str, labels: list[CorrectedPair]) -> None:
        self.data, self.name = data, name
        self.has_judge = name in _judge_names(data)
        self.grid = data.grid(np.zeros(len(data.df)), data.counted, is_rate=True)
        self.judgements = _gathered(data, name)
        self.labelled = comparisons_of(data, {(each.arm, each.versus): _gap_by_people(each) for each in labels})
        self.matchups = self.labelled
        if self.has_judge:
            self.matchups = self.tested({arms: judged.scores for arms, judged in self.judgements.items()})

    def tested(self, scores: dict[tuple[str, str], Floats]) -> list[Comparison]:
        """The matchups that the judged pairs would give with these scores."""
        gaps = {arms: self.gap(self.judgements[arms].by_case(each)) for arms, each in scores.items()}
        return comparisons_of(self.data, gaps)

    def gap(self, by_case: Floats) -> Difference:
        """The difference of two arms' shares, from one's score in each case."""
        return self.grid.paired(2 * by_case - 1)[0]

    @cached_property
    def habits(self) -> Habits:
        return habits_of(list(self.judgements.values()))

    @cached_property
    def inconsistent_cases(self) -> tuple[str, ...]:
        """The cases on which the judge changed its answer with the order."""
        named = (judged.named(judged.consistent == 0) for judged in self.judgements.values())
        return tuple(dict.fromkeys(chain.from_iterable(named)))

    def between(self, arm: str, versus: str) -> Comparison | None:
        """The matchup of two arms as the first sees it, if they have met."""
        return _between(self.matchups, arm, versus)

    def beats(self, leader: str, rival: str) -> bool:
        matchup = self.between(leader, rival)
        return matchup is not None and matchup.better

    def labelled_for(self, matchup: Comparison) -> Comparison | None:
        """What people's answers make of the judge's matchup, if it has enough of them."""
        return _between(self.labelled, matchup.arm, matchup.versus) if self.has_judge else None

    @cached_property
    def ranking(self) -> list[Rank]:
        """Every arm, best first. As everywhere, those that a race has dropped come after those that it has not."""
        scores = {arm: self._overall(arm) for arm in self.data.arms}
        keys = {
            arm: (arm in self.data.facts.dropped, -round(score.value, 12))
            for arm, score in scores.items()
            if score.cases
        }
        order = sorted(keys.values())
        ranks = [Rank(arm, scores[arm], order.index(keys[arm]) + 1) for arm in sorted(keys, key=keys.__getitem__)]
        return ranks + [Rank(arm, score, None) for arm, score in scores.items() if arm not in keys]

    def _overall(self, arm: str) -> MeanScore:
        met = [m.seen_by(arm) for m in self.matchups if arm in (m.arm, m.versus) and m.difference.n_clusters]
        if not met:
            return MeanScore(math.nan, math.nan, math.nan, math.nan, 0)
        if len(met) == 1:
            return matchup_score(met[0])
        if arm == self.data.baseline and all(arm in (m.arm, m.versus) for m in self.matchups):
            # The others have met only this arm, so it is their yardstick. Its mean over them is on another scale.
            return MeanScore(EVEN, EVEN, EVEN, math.nan, max(m.difference.n_clusters for m in met))
        if not self.has_judge:
            return _mean_of_bounds([matchup_score(m) for m in met])
        own = [self.by_case(m) for m in met]
        return MeanScore.of(self.gap(_over_opponents(np.array(own))))

    @cached_property
    def contenders(self) -> list[str]:
        """The measured arms, best first. Those that break a budget come last, since they cannot be chosen."""
        ranked = [each.arm for each in self.ranking if each.rank]
        return sorted(ranked, key=lambda arm: bool(self.data.breaks(arm)))

    @property
    def leader(self) -> str | None:
        return next(iter(self.contenders), None)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """What the conclusion rests on: each arm against the baseline, or else the leader against the runner-up."""
        if (baseline := self.data.baseline) is not None:
            found = [self.between(arm, baseline) for arm in self.data.arms if arm != baseline]
        else:
            found = [self.between(*self.contenders[:2])] if len(self.contenders) > 1 else []
        return [matchup for matchup in found if matchup]

    @property
    def is_compared(self) -> bool:
        """Whether any of those comparisons has a measured case."""
        return any(each.difference.n_clusters for each in self.comparisons)

    @property
    def decides(self) -> bool:
        """Whether it is the preference that the verdict reads."""
        return self is deciding_preference(self.data)

    @property
    def gates(self) -> bool:
        """Whether it can fail the gate: the verdict reads it, or `metric=` lists it."""
        return self.decides or self.name in self.data.settings.listed_preferences

    def judged(self, matchup: Comparison) -> tuple[Judgements, int]:
        """A matchup's pairs, with 1 if its `arm` is theirs too and -1 if it is their `versus`."""
        if found := self.judgements.get((matchup.arm, matchup.versus)):
            return found, 1
        return self.judgements[matchup.versus, matchup.arm], -1

    def pair_scores(self, matchup: Comparison) -> Floats:
        """The score of a matchup's `arm` in each of its pairs."""
        judged, side = self.judged(matchup)
        return EVEN + side * (judged.scores - EVEN)

    def by_case(self, matchup: Comparison) -> Floats:
        """The score of a matchup's `arm` in each of the result's cases."""
        return self.judged(matchup)[0].by_case(self.pair_scores(matchup))

    def lost_cases(self, matchup: Comparison) -> tuple[str, ...]:
        return self.judged(matchup)[0].named(self.pair_scores(matchup) < EVEN) if self.has_judge else ()

    def spread(self, matchup: Comparison) -> Spread:
        if not self.has_judge:
            return Spread(matchup.difference.n_clusters, math.nan)
        return self.grid.spread_of(2 * self.by_case(matchup) - 1)

    def pessimistic(self, matchup: Comparison) -> tuple[Comparison, Mask]:
        """A matchup once its unmeasured pairs count as losses of its `arm`; and those pairs.

        A case that neither arm answered favours neither, and an unusable reply of the other arm hides nothing.
        """
        if not self.has_judge:
            return matchup, np.zeros(0, dtype=bool)
        judged, side = self.judged(matchup)
        data = self.data
        own, other = data.rows_of(matchup.arm), data.rows_of(matchup.versus)
        answered = set(data.cases_in((own | other) & ~data.errored & ~data.bad_replies))
        excused = set(data.cases_in(other & data.bad_replies)) - set(data.cases_in(own & data.errored))
        counts = [pair.case_name in answered and pair.case_name not in excused for pair in judged.pairs]
        lost = np.isnan(judged.scores) & np.array(counts)
        if not lost.any():
            return matchup, lost
        scores = {arms: each.scores for arms, each in self.judgements.items()}
        arms = judged.pairs[0].arm, judged.pairs[0].versus
        scores[arms] = np.where(lost, float(side < 0), judged.scores)
        worst = self.tested(scores)[list(scores).index(arms)]
        return worst.seen_by(matchup.arm), lost

    def sliced(self, matchup: Comparison, key: str) -> dict[str, tuple[Difference, tuple[str, ...]]]:
        """A matchup's difference and its cases, for each value of a metadata key or input field."""
        groups, values = groups_of(self.data, key)
        gaps = self.grid.grouped(groups, len(values)).paired(2 * self.by_case(matchup) - 1)
        members: list[list[str]] = [[] for _ in values]
        for name, group in zip(self.data.cases, groups.tolist(), strict=True):
            members[group].append(name)
        return {value: (gap, tuple(cases)) for value, gap, cases in zip(values, gaps, members, strict=True)}


def _between(matchups: list[Comparison], arm: str, versus: str) -> Comparison | None:
    return next((each.seen_by(arm) for each in matchups if {each.arm, each.versus} == {arm, versus}), None)


def _gap_by_people(found: CorrectedPair) -> Difference:
    value, low, high = (2 * score - 1 for score in (found.value, found.low, found.high))
    return Difference(value, low, high, found.p, found.n_cases, low <= 0 <= high)


def _over_opponents(scores: Floats) -> Floats:
    """A value for each case, from opponents by cases, whose mean weighs the opponents alike however many each has.

    Where every pair was judged on every case, it is the case's mean score.
    """
    measured = ~np.isnan(scores)
    means = np.nanmean(scores, axis=1, keepdims=True)
    some = measured.any(axis=0)
    weights = some.sum() / measured.sum(axis=1, keepdims=True)
    return np.where(some, (means + np.nan_to_num(scores - means) * weights).mean(axis=0), np.nan)


def _mean_of_bounds(scores: list[MeanScore]) -> MeanScore:
    """The widest that a mean's interval can be, for scores whose cases are not at hand."""
    value, low, high = np.mean([score[:3] for score in scores], axis=0).tolist()
    return MeanScore(value, low, high, math.nan, max(score.cases for score in scores))


def _judge_names(data: ResultData) -> list[str]:
    names = [judge.name for judge in data.facts.preferences] + [pair.name for pair in data.facts.pairs]
    return list(dict.fromkeys(names))


def _gathered(data: ResultData, name: str) -> dict[tuple[str, str], Judgements]:
    counted = set(data.cases_in(data.counted))
    by_arms = defaultdict[tuple[str, str], list[PairJudgement]](list)
    for pair in data.facts.pairs:
        if pair.name == name and pair.case_name in counted:
            by_arms[pair.arm, pair.versus].append(pair)
    return {arms: Judgements.of(data, pairs) for arms, pairs in by_arms.items()}


def _preferences(data: ResultData) -> list[PreferenceMeasure]:
    labels = corrected_preferences(data)
    names = dict.fromkeys([*_judge_names(data), *(each.name for each in labels)])
    return [PreferenceMeasure(data, name, [each for each in labels if each.name == name]) for name in names]


def preferences(data: ResultData) -> list[PreferenceMeasure]:
    """Every preference of a result, those with a judge first."""
    return data.once(_preferences)


def deciding_preference(data: ResultData) -> PreferenceMeasure | None:
    """The preference that the verdict reads. With a metric there is none."""
    if data.settings.metric is not None:
        return None
    wanted = data.settings.preference
    return next((each for each in preferences(data) if wanted in (None, each.name)), None)
