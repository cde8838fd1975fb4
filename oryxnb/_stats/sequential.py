"""A test that stays valid however often it is looked at: betting on paired differences in [-1, 1]."""

from collections.abc import Iterator

import numpy as np

from oryxnb._stats.intervals import Floats

EVIDENCE = 100.0  # Reached by chance at most 1 time in 100; the test at the end has the other 4.
FINAL_ALPHA = 0.04

_BETS = np.array([0.1, 0.2, 0.4, 0.6, 0.8, -0.1, -0.2, -0.4, -0.6, -0.8])


def e_values(differences: Floats) -> Floats:
    """The evidence after each case: the mean over bets of `prod(1 + bet * d)`. NaN is a case with no bet."""
    wealth = np.log1p(np.outer(np.nan_to_num(differences), _BETS)).cumsum(axis=0)
    values: Floats = np.exp(np.minimum(wealth, 700)).mean(axis=1)
    return values


def looks(cases: int) -> Iterator[int]:
    """The numbers of finished cases at which to look. They are fixed, so a stored run stops where it did."""
    at = 10
    while at < cases:
        yield at
        at += max(2, at // 25)
