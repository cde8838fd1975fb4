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

_UNMEASURED = Estimate(math.nan, math.nan, math.nan, 0, 0)


class OrderedAnswer(NamedTuple):
    """The judge's answer for one order of a pair. `winner` is an arm, or None for a tie."""

    first: str
    choice: Choice
    winner: str | None
    reason: str | None


def ordered_answers(pair: PairJudgement) -> list[OrderedAnswer]:
    """The judge's answer for each order. There are none for equal outputs, or for an unmeasured pair."""
    first, second = (pair.arm, pair.versus) if pair.arm_first else (pair.versus, pair.arm)
    answers = []
    for index, choice in enumerate(pair.choices):
        winner = {"first": first, "second": second, "tie": None}[choice]
        reason = pair.reasons[index] if index < len(pair.reasons) else None
        answers.append(OrderedAnswer(first, choice, winner, reason))
        first, second = second, first
    return answers


def score_of(pair: PairJudgement) -> float | None:
    """1 where `arm` wins, 0 where `versus` wins and 0.5 for a tie, averaged over the orders. None if unmeasured."""
    if pair.equal:
        return 0.5
    if pair.unmeasured or not pair.choices:
        return None
    points = {pair.arm: 1.0, None: 0.5, pair.versus: 0.0}
    return sum(points[answer.winner] for answer in ordered_answers(pair)) / len(pair.choices)


def is_consistent(pair: PairJudgement) -> bool | None:
    """Whether both orders gave the same winner, or both a tie. None unless the pair was judged in both."""
    if pair.unmeasured or len(pair.choices) < 2:
        return None
    forward, backward = ordered_answers(pair)
    return forward.winner == backward.winner


def reason_of(pair: PairJudgement) -> str | None:
    """The judge's reasons, each with the arm that was shown first, since they refer to "the first output"."""
    if pair.unmeasured:
        return pair.error
    reasons = [f"With {answer.first} first: {answer.reason}" for answer in ordered_answers(pair) if answer.reason]
    return "\n".join(reasons) or None


@dataclass(frozen=True, kw_only=True)
class JudgeHabits:
    """A judge's consistency and biases, regardless of arm. A rate is NaN if there is nothing to count.

    Attributes:
        consistency: The share of pairs judged in both orders on which the two answers agree.
        first_rate: The share of answers, ties excluded, that chose the output shown first.
        longer_rate: The share of those answers that chose the longer output, where the lengths differ.
    """

    consistency: Estimate
    first_rate: Estimate
    longer_rate: Estimate


@dataclass(frozen=True, kw_only=True)
class Judgements:
    """Judged pairs as arrays, with an entry for each pair. NaN marks a value that a pair does not have.

    Attributes:
        cases: The index of each pair's case in the result.
        lengths: Two columns: the length in characters of `arm`'s output, and of `versus`'s.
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
            for order, answer in enumerate(() if pair.unmeasured else ordered_answers(pair)):
                if answer.winner is not None:
                    for_first[index, order] = answer.choice == "first"
                    if pair.lengths[0] != pair.lengths[1]:
                        for_longer[index, order] = answer.winner == longer
        return cls(
            data=data,
            pairs=pairs,
            cases=np.array([data.case_indices[pair.case_name] for pair in pairs], dtype=np.intp),
            scores=np.array([score_of(pair) for pair in pairs], dtype=float),
            consistent=np.array([is_consistent(pair) for pair in pairs], dtype=float),
            lengths=np.array([pair.lengths for pair in pairs], dtype=float),
            for_first=for_first,
            for_longer=for_longer,
        )

    def case_names_of(self, pairs: Mask) -> tuple[str, ...]:
        """The names of the cases that have one of these pairs."""
        return self.data.case_names_of(totals(self.cases, len(self.data.cases), pairs) > 0)

    @np.errstate(invalid="ignore")
    def by_case(self, scores: Floats) -> Floats:
        """The mean score of each case's measured pairs, given a score for each pair."""
        measured, size = ~np.isnan(scores), len(self.data.cases)
        return totals(self.cases[measured], size, scores[measured]) / totals(self.cases[measured], size)


def habits_of(parts: list[Judgements]) -> JudgeHabits:
    """Compute the judge's consistency and biases over all of these pairs."""

    def share(arrays: list[Floats]) -> Estimate:
        if not parts:
            return _UNMEASURED
        cases, answers = np.concatenate([part.cases for part in parts]), np.concatenate(arrays)
        return _pooled_rate(parts[0].data, answers.ravel(), np.repeat(cases, answers.shape[1]))

    return JudgeHabits(
        consistency=share([part.consistent[:, np.newaxis] for part in parts]),
        first_rate=share([part.for_first for part in parts]),
        longer_rate=share([part.for_longer for part in parts]),
    )


def _pooled_rate(data: ResultData, answers: Floats, cases: Codes) -> Estimate:
    """The mean of the answers. Each weighs the same, and those of one case or cluster are treated as correlated."""
    present, size = ~np.isnan(answers), len(data.cases)
    if not present.any():
        return _UNMEASURED
    counts = totals(cases[present], size)
    means = totals(cases[present], size, answers[present]) / np.maximum(counts, 1)
    share = ratios.rate(means, counts, counts, data.layout.sampling)
    low, high = share.bounds(z_for(CONFIDENCE))
    return Estimate(share.value.item(), low.item(), high.item(), int(present.sum()), int(np.count_nonzero(counts)))
