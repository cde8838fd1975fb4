"""What one judgement of a pair comes to."""

from typing import NamedTuple

from oryxnb._core.run_info import Choice, PairJudgement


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
