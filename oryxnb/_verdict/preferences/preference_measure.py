"""Each pair of arms' wins, ties and losses, with their intervals, and the ranking that follows.

A matchup is a `Comparison` whose difference is `arm`'s share of the wins minus that of `versus`: 2s - 1 for a score s.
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
from oryxnb._metrics.judgements import JudgeHabits, Judgements, habits_of
from oryxnb._metrics.measure import Comparison, comparisons_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import groups_of
from oryxnb._stats.intervals import Floats, Mask

EVEN = 0.5


class MeanScore(NamedTuple):
    """An arm's mean score from 0 to 1 over `cases` cases (NaN if none), with the p-value against an even score."""

    value: float
    low: float
    high: float
    p: float
    cases: int

    @classmethod
    def of(cls, gap: Difference) -> "MeanScore":
        return cls((gap.value + 1) / 2, (gap.low + 1) / 2, (gap.high + 1) / 2, gap.p, gap.n_clusters)


def matchup_score(matchup: Comparison) -> MeanScore:
    """Return the score of a matchup's `arm`, with the adjusted p-value."""
    return MeanScore.of(matchup.difference)._replace(p=matchup.p)


class Rank(NamedTuple):
    """An arm's mean score over its opponents. Equal scores share a `rank`, and an unmeasured arm has none."""

    arm: str
    score: MeanScore
    rank: int | None


class PreferenceMeasure:
    """The statistics of one preference, from a `prefer` evaluator or from human labels alone.

    Attributes:
        grid: The result's cases and clusters, for the intervals.
        judgements: The judged pairs by (arm, versus), for the counted cases. Empty if there is no judge.
        labelled: The label-corrected comparison for each matchup that has enough labels.
        matchups: The judge's comparisons, or `labelled` if there is no judge.
    """

    is_rate = True

    def __init__(self, data: ResultData, name: str, labels: list[CorrectedPair]) -> None:
        self.data, self.name = data, name
        self.has_judge = name in _judge_names(data)
        self.grid = data.grid(np.zeros(len(data.df)), data.counted, is_rate=True)
        self.judgements = _group_judgements(data, name)
        labelled_gaps = {(pair.arm, pair.versus): _labelled_gap(pair) for pair in labels}
        self.labelled = comparisons_of(data, labelled_gaps, symmetric=True)
        self.matchups = self.labelled
        if self.has_judge:
            self.matchups = self._compare({arms: judged.scores for arms, judged in self.judgements.items()})

    def _compare(self, scores: dict[tuple[str, str], Floats]) -> list[Comparison]:
        """Return the matchups that the judged pairs would give with these scores."""
        gaps = {arms: self.gap(self.judgements[arms].by_case(values)) for arms, values in scores.items()}
        return comparisons_of(self.data, gaps, symmetric=True)

    def gap(self, by_case: Floats) -> Difference:
        """Return the difference between two arms' win shares, given the first arm's score in each case."""
        return self.grid.paired(2 * by_case - 1)[0]

    @cached_property
    def habits(self) -> JudgeHabits:
        return habits_of(list(self.judgements.values()))

    @cached_property
    def inconsistent_cases(self) -> tuple[str, ...]:
        """The cases on which the judge changed its answer with the order."""
        named = (judged.case_names_of(judged.consistent == 0) for judged in self.judgements.values())
        return tuple(dict.fromkeys(chain.from_iterable(named)))

    def between(self, arm: str, versus: str) -> Comparison | None:
        """Return the matchup of two arms from the side of `arm`, or None if they were not compared."""
        return _between(self.matchups, arm, versus)

    def beats(self, leader: str, rival: str) -> bool:
        matchup = self.between(leader, rival)
        return matchup is not None and matchup.better

    def labelled_for(self, matchup: Comparison) -> Comparison | None:
        """Return the judge's matchup corrected by human labels, or None if there are too few labels."""
        return _between(self.labelled, matchup.arm, matchup.versus) if self.has_judge else None

    @cached_property
    def ranking(self) -> list[Rank]:
        """Every arm, best first. Arms that a race dropped come last."""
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
        matchups = [m.from_side_of(arm) for m in self.matchups if arm in (m.arm, m.versus) and m.difference.n_clusters]
        if not matchups:
            return MeanScore(math.nan, math.nan, math.nan, math.nan, 0)
        if len(matchups) == 1:
            return matchup_score(matchups[0])
        if arm == self.data.baseline and all(arm in (m.arm, m.versus) for m in self.matchups):
            # The other arms were compared only with the baseline, so it scores 50% on their scale.
            return MeanScore(EVEN, EVEN, EVEN, math.nan, max(m.difference.n_clusters for m in matchups))
        if not self.has_judge:
            return _mean_of_bounds([matchup_score(m) for m in matchups])
        scores = [self.by_case(m) for m in matchups]
        return MeanScore.of(self.gap(_mean_over_opponents(np.array(scores))))

    @cached_property
    def contenders(self) -> list[str]:
        """The measured arms, best first. Arms that break a budget come last, since they cannot be chosen."""
        ranked = [rank.arm for rank in self.ranking if rank.rank]
        return sorted(ranked, key=lambda arm: bool(self.data.broken_budgets(arm)))

    @property
    def leader(self) -> str | None:
        return next(iter(self.contenders), None)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The matchups behind the conclusion: each arm against the baseline, or the leader against the runner-up."""
        if (baseline := self.data.baseline) is not None:
            matchups = [self.between(arm, baseline) for arm in self.data.arms if arm != baseline]
        else:
            matchups = [self.between(*self.contenders[:2])] if len(self.contenders) > 1 else []
        return [matchup for matchup in matchups if matchup]

    @property
    def is_compared(self) -> bool:
        """Whether any of `comparisons` has a measured case."""
        return any(matchup.difference.n_clusters for matchup in self.comparisons)

    @property
    def decides(self) -> bool:
        """Whether this preference decides the verdict."""
        return self is deciding_preference(self.data)

    @property
    def gates(self) -> bool:
        """Whether this preference can fail the gate: it decides the verdict, or `metric=` lists it."""
        return self.decides or self.name in self.data.settings.listed_preferences

    def judged(self, matchup: Comparison) -> tuple[Judgements, int]:
        """Return a matchup's pairs, with 1 if they have the same `arm` and -1 if the arms are swapped."""
        if judgements := self.judgements.get((matchup.arm, matchup.versus)):
            return judgements, 1
        return self.judgements[matchup.versus, matchup.arm], -1

    def pair_scores(self, matchup: Comparison) -> Floats:
        """Return the score of a matchup's `arm` in each pair."""
        judged, side = self.judged(matchup)
        return EVEN + side * (judged.scores - EVEN)

    def by_case(self, matchup: Comparison) -> Floats:
        """Return the score of a matchup's `arm` in each of the result's cases."""
        return self.judged(matchup)[0].by_case(self.pair_scores(matchup))

    def lost_cases(self, matchup: Comparison) -> tuple[str, ...]:
        return self.judged(matchup)[0].case_names_of(self.pair_scores(matchup) < EVEN) if self.has_judge else ()

    def spread(self, matchup: Comparison) -> Spread:
        if not self.has_judge:
            return Spread(matchup.difference.n_clusters, math.nan)
        return self.grid.spread_of(2 * self.by_case(matchup) - 1)

    def pessimistic(self, matchup: Comparison) -> tuple[Comparison, Mask]:
        """Return the matchup with its unmeasured pairs counted as losses for `arm`, and a mask of those pairs.

        Cases that neither arm answered are exempt, as are cases where the other arm's reply was unusable.
        """
        if not self.has_judge:
            return matchup, np.zeros(0, dtype=bool)
        judged, side = self.judged(matchup)
        data = self.data
        arm_rows, versus_rows = data.rows_of(matchup.arm), data.rows_of(matchup.versus)
        answered = set(data.cases_in((arm_rows | versus_rows) & ~data.errored & ~data.bad_replies))
        exempt = set(data.cases_in(versus_rows & data.bad_replies)) - set(data.cases_in(arm_rows & data.errored))
        eligible = [pair.case_name in answered and pair.case_name not in exempt for pair in judged.pairs]
        lost = np.isnan(judged.scores) & np.array(eligible)
        if not lost.any():
            return matchup, lost
        scores = {arms: judgements.scores for arms, judgements in self.judgements.items()}
        arms = judged.pairs[0].arm, judged.pairs[0].versus
        scores[arms] = np.where(lost, float(side < 0), judged.scores)
        worst = self._compare(scores)[list(scores).index(arms)]
        return worst.from_side_of(matchup.arm), lost

    def sliced(self, matchup: Comparison, key: str) -> dict[str, tuple[Difference, tuple[str, ...]]]:
        """Return a matchup's difference and cases for each value of a metadata key or input field."""
        groups, values = groups_of(self.data, key)
        gaps = self.grid.grouped(groups, len(values)).paired(2 * self.by_case(matchup) - 1)
        members: list[list[str]] = [[] for _ in values]
        for name, group in zip(self.data.cases, groups.tolist(), strict=True):
            members[group].append(name)
        return {value: (gap, tuple(cases)) for value, gap, cases in zip(values, gaps, members, strict=True)}


def _between(matchups: list[Comparison], arm: str, versus: str) -> Comparison | None:
    return next((m.from_side_of(arm) for m in matchups if {m.arm, m.versus} == {arm, versus}), None)


def _labelled_gap(pair: CorrectedPair) -> Difference:
    value, low, high = (2 * score - 1 for score in (pair.value, pair.low, pair.high))
    return Difference(value, low, high, pair.p, pair.n_cases, low <= 0 <= high)


def _mean_over_opponents(scores: Floats) -> Floats:
    """Reduce an opponents-by-cases array to one value per case, whose mean weights every opponent equally.

    If every pair was judged on every case, the value is the case's mean score.
    """
    measured = ~np.isnan(scores)
    means = np.nanmean(scores, axis=1, keepdims=True)
    has_score = measured.any(axis=0)
    weights = has_score.sum() / measured.sum(axis=1, keepdims=True)
    return np.where(has_score, (means + np.nan_to_num(scores - means) * weights).mean(axis=0), np.nan)


def _mean_of_bounds(scores: list[MeanScore]) -> MeanScore:
    """Return the mean score with its widest possible interval, for scores without per-case data."""
    value, low, high = np.mean([score[:3] for score in scores], axis=0).tolist()
    return MeanScore(value, low, high, math.nan, max(score.cases for score in scores))


def _judge_names(data: ResultData) -> list[str]:
    names = [judge.name for judge in data.facts.preferences] + [pair.name for pair in data.facts.pairs]
    return list(dict.fromkeys(names))


def _group_judgements(data: ResultData, name: str) -> dict[tuple[str, str], Judgements]:
    counted = set(data.cases_in(data.counted))
    by_arms = defaultdict[tuple[str, str], list[PairJudgement]](list)
    for pair in data.facts.pairs:
        if pair.name == name and pair.case_name in counted:
            by_arms[pair.arm, pair.versus].append(pair)
    return {arms: Judgements.of(data, pairs) for arms, pairs in by_arms.items()}


def _preferences(data: ResultData) -> list[PreferenceMeasure]:
    labels = corrected_preferences(data)
    names = dict.fromkeys([*_judge_names(data), *(pair.name for pair in labels)])
    return [PreferenceMeasure(data, name, [pair for pair in labels if pair.name == name]) for name in names]


def preferences(data: ResultData) -> list[PreferenceMeasure]:
    """Return every preference of a result, those with a judge first."""
    return data.once(_preferences)


def deciding_preference(data: ResultData) -> PreferenceMeasure | None:
    """Return the preference that decides the verdict, or None if a metric does."""
    if data.settings.metric is not None:
        return None
    name = data.settings.preference
    return next((preference for preference in preferences(data) if name in (None, preference.name)), None)
