"""Tests that stay valid however often they are looked at: betting on paired differences, and a race among arms."""

from collections.abc import Callable, Iterator

import numpy as np

from oryxnb._stats.intervals import Floats

EVIDENCE_THRESHOLD = 100.0  # Reached by chance at most 1% of the time, which leaves 4% for the final test.
FINAL_ALPHA = 0.04

BETS = np.array([0.1, 0.2, 0.4, 0.6, 0.8])  # Each is the share of its wealth that one gambler stakes on every case.

RACE_ALPHA = 0.01  # The chance of dropping the best arm, however often the race is looked at.


def evidence(log_wealth: Floats) -> Floats:
    """Return the gamblers' mean wealth, given each gambler's log wealth along the last axis."""
    mean: Floats = np.exp(np.minimum(log_wealth, 700)).mean(axis=-1)
    return mean


def e_value(gains: Floats, rival_gains: Floats) -> float:
    """Return the evidence of a difference either way: the mean of `prod(1 + bet * gain)` over both arms and all bets.

    Each arm's gains are the other's losses, except on unscored rows.
    """
    log_wealth = [np.log1p(np.outer(arm_gains, BETS)).sum(axis=0) for arm_gains in (gains, rival_gains)]
    return float(evidence(np.concatenate(log_wealth)))


def look_schedule(cases: int) -> Iterator[int]:
    """Yield the case counts at which to test. They are fixed, so that a stored run stops at the same point again."""
    finished = 10
    while finished < cases:
        yield finished
        finished += max(2, finished // 25)


class Standings:
    """The evidence that each arm is better than each other arm.

    Args:
        kept: An arm that is never dropped.

    Attributes:
        running: The arms that have not been dropped, in order.
    """

    def __init__(self, arms: int, kept: int | None = None) -> None:
        self.running = list(range(arms))
        self._protected = kept
        self._threshold = (arms - 1) / RACE_ALPHA
        self._log_wealth = np.zeros((arms, arms, len(BETS)))

    def add(self, arm: int, gains: Floats) -> None:
        """Bet on `arm`. `gains` has a row for every arm, with what `arm` gained on it in each new case, -1 to 1."""
        self._log_wealth[arm] += np.log1p(gains[..., np.newaxis] * BETS).sum(axis=1)

    def drop_beaten(self, may_replace: Callable[[int, int], bool]) -> None:
        """Drop each arm that a running rival is shown to beat, if `may_replace(rival, arm)`."""
        beats = evidence(self._log_wealth) >= self._threshold
        # The most beaten arms go first, so that an arm can eliminate others in the round in which it is dropped.
        for arm in sorted(self.running, key=lambda candidate: -int(beats[:, candidate].sum())):
            if arm != self._protected and any(beats[rival, arm] and may_replace(rival, arm) for rival in self.running):
                self.running.remove(arm)
