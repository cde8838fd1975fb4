"""A race among arms: each is dropped once betting on paired differences shows another to be better."""

from collections.abc import Callable

import numpy as np

from oryxnb._stats.intervals import Floats
from oryxnb._stats.sequential import BETS, evidence

RISK = 0.01  # The chance of dropping the best arm, however often the race is looked at.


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
