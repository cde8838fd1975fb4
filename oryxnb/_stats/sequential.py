"""Tests that stay valid however often they are looked at: betting on paired differences, and a race among arms."""

from collections.abc import Callable, Iterator

import numpy as np

from oryxnb._stats.intervals import Floats

EVIDENCE = 100.0  # Reached by chance at most 1 time in 100; the test at the end has the other 4.
FINAL_ALPHA = 0.04

BETS = np.array([0.1, 0.2, 0.4, 0.6, 0.8])  # Each is the share of its wealth that one gambler stakes on every case.

RISK = 0.01  # The chance of dropping the best arm, however often the race is looked at.


def evidence(log_wealth: Floats) -> Floats:
    """The gamblers' mean wealth, given the logarithm of each one's along the last axis."""
    mean: Floats = np.exp(np.minimum(log_wealth, 700)).mean(axis=-1)
    return mean


def e_value(gains: Floats, rival_gains: Floats) -> float:
    """The evidence of a difference either way: the mean over both arms and all bets of `prod(1 + bet * gain)`.

    Each arm's gains are the other's losses, but for what went unscored.
    """
    log_wealth = [np.log1p(np.outer(each, BETS)).sum(axis=0) for each in (gains, rival_gains)]
    return float(evidence(np.concatenate(log_wealth)))


def looks(cases: int) -> Iterator[int]:
    """The numbers of finished cases at which to look. They are fixed, so a stored run stops where it did."""
    at = 10
    while at < cases:
        yield at
        at += max(2, at // 25)


class Standings:
    """The evidence that each arm is better than each other.

    Args:
        kept: An arm that is never dropped.

    Attributes:
        running: The arms that have not been dropped, in order.
    """

    def __init__(self, arms: int, kept: int | None = None) -> None:
        self.running = list(range(arms))
        self._kept = kept
        self._threshold = (arms - 1) / RISK
        self._log_wealth = np.zeros((arms, arms, len(BETS)))

    def add(self, arm: int, gains: Floats) -> None:
        """Bet on `arm`. `gains` has a row for every arm, with what `arm` gained on it in each new case, -1 to 1."""
        self._log_wealth[arm] += np.log1p(gains[..., np.newaxis] * BETS).sum(axis=1)

    def drop_beaten(self, may_replace: Callable[[int, int], bool]) -> None:
        """Drop each arm that a running one is shown to beat, if `may_replace(that one, the arm)`."""
        beats = evidence(self._log_wealth) >= self._threshold
        # The most beaten go first, so that an arm can knock others out at the look that ends it.
        for arm in sorted(self.running, key=lambda each: -int(beats[:, each].sum())):
            if arm != self._kept and any(beats[rival, arm] and may_replace(rival, arm) for rival in self.running):
                self.running.remove(arm)
