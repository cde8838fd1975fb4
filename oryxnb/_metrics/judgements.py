"""A pairwise judge's answers: the score of each pair, the scores as arrays, and the judge's biases."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oryxnb._core.run_info import Choice, PairJudgement
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import ratios
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Mask, totals, z_for

_NOTHING = Estimate(math.nan, math.nan, math.nan, 0, 0)


class Showing(NamedTuple):
    """One order in which the judge saw a pair. `winner` is an arm, or None for a tie."""

    first: str
    choice: Choice
    winner: str | None
    reason: str | None


def showings(pair: PairJudgement) -> list[Showing]:
    """The judge's answer for each order. There are none for equal outputs, or for an unmeasured pair."""
    first, second = (pair.arm, pair.versus) if pair.arm_first else (pair.versus, pair.arm)
    found = []
    for place, choice in enumerate(pair.choices):
        winner = {"first": first, "second": second, "tie": None}[choice]
        reason = pair.reasons[place] if place < len(pair.reasons) else None
        found.append(Showing(first, choice, winner, reason))
        first, second = second, first
    return found


def score_of(pair: PairJudgement) -> float | None:
    """1 where `arm` wins, 0 where `versus` wins and 0.5 for a tie, averaged over the orders. None if unmeasured."""
    if pair.equal:
        return 0.5
    if pair.unmeasured or not pair.choices:
        return None
    points = {pair.arm: 1.0, None: 0.5, pair.versus: 0.0}
    return sum(points[shown.winner] for shown in showings(pair)) / len(pair.choices)


def is_consistent(pair: PairJudgement) -> bool | None:
    """Whether both orders gave the same winner, or both a tie. None unless the pair was judged in both."""
    if pair.unmeasured or len(pair.choices) < 2:
        return None
    one, other = showings(pair)
    return one.winner == other.winner


def reason_of(pair: PairJudgement) -> str | None:
    """The judge's reasons, each with the arm that it saw first, since they speak of "the first output"."""
    if pair.unmeasured:
        return pair.error
    given = [f"With {shown.first} first: {shown.reason}" for shown in showings(pair) if shown.reason]
    return "\n".join(given) or None


@dataclass(frozen=True, kw_only=True)
class Habits:
    """How a judge answers, whichever arm that favours. Each share is NaN with nothing to count.

    Attributes:
        consistency: Of the pairs judged in both orders, those on which both agree.
        first_rate: Of the answers that are not ties, those for the output shown first.
        longer_rate: Of those between outputs of unequal length, those for the longer.
    """

    consistency: Estimate
    first_rate: Estimate
    longer_rate: Estimate


@dataclass(frozen=True, kw_only=True)
class Judgements:
    """Some pairs, with an entry for each in every array. NaN is a figure that a pair does not have.

    Attributes:
        cases: Each pair's case, as its place in the result.
        lengths: A column for the characters of `arm`'s output, and one for `versus`'s.
        for_first: A column for each order: 1 where the answer was the first output, and 0 where it was the second.
        for_longer: The same, for the longer output and the shorter.
    """

    data: ResultData
    pairs: list[PairJudgement]
    cases: Codes
    scores: Floats
    consistent: Floats
    lengths: Floats
    for_first: Floats
    for_longer: Floats

    @classmethod
    def of(cls, data: ResultData, pairs: list[PairJudgement]) -> Self:
        for_first, for_longer = np.full((2, len(pairs), 2), np.nan)
        for index, pair in enumerate(pairs):
            longer = pair.arm if pair.lengths[0] > pair.lengths[1] else pair.versus
            for order, shown in enumerate(() if pair.unmeasured else showings(pair)):
                if shown.winner is not None:
                    for_first[index, order] = shown.choice == "first"
                    if pair.lengths[0] != pair.lengths[1]:
                        for_longer[index, order] = shown.winner == longer
        return cls(
            data=data,
            pairs=pairs,
            cases=np.array([data.case_places[pair.case_name] for pair in pairs], dtype=np.intp),
            scores=np.array([score_of(pair) for pair in pairs], dtype=float),
            consistent=np.array([is_consistent(pair) for pair in pairs], dtype=float),
            lengths=np.array([pair.lengths for pair in pairs], dtype=float),
            for_first=for_first,
            for_longer=for_longer,
        )

    def named(self, pairs: Mask) -> tuple[str, ...]:
        """The names of the cases that have one of these pairs."""
        return self.data.named(totals(self.cases, len(self.data.cases), pairs) > 0)

    @np.errstate(invalid="ignore")
    def by_case(self, scores: Floats) -> Floats:
        """Each of the result's cases' mean over its measured pairs, given a score for each pair."""
        measured, size = ~np.isnan(scores), len(self.data.cases)
        return totals(self.cases[measured], size, scores[measured]) / totals(self.cases[measured], size)


def habits_of(parts: list[Judgements]) -> Habits:
    """The habits over all of these pairs."""

    def share(answers: list[Floats]) -> Estimate:
        if not parts:
            return _NOTHING
        cases = np.concatenate([part.cases for part in parts])
        joined = np.concatenate(answers)
        return _share(parts[0].data, joined.ravel(), np.repeat(cases, joined.shape[1]))

    return Habits(
        consistency=share([part.consistent[:, np.newaxis] for part in parts]),
        first_rate=share([part.for_first for part in parts]),
        longer_rate=share([part.for_longer for part in parts]),
    )


def _share(data: ResultData, answers: Floats, cases: Codes) -> Estimate:
    """Every answer weighs the same, and those about one case, or one cluster, rise and fall together."""
    given, size = ~np.isnan(answers), len(data.cases)
    if not given.any():
        return _NOTHING
    counts = totals(cases[given], size)
    means = totals(cases[given], size, answers[given]) / np.maximum(counts, 1)
    share = ratios.rate(means, counts, counts, data.layout.sampling)
    low, high = share.bounds(z_for(CONFIDENCE))
    return Estimate(share.value.item(), low.item(), high.item(), int(given.sum()), int(np.count_nonzero(counts)))
