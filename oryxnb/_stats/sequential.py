"""A test that stays valid however often it is looked at: betting on paired differences in [-1, 1]."""

from collections.abc import Iterator

import numpy as np

from oryxnb._stats.intervals import Floats

EVIDENCE = 100.0  # Reached by chance at most 1 time in 100; the test at the end has the other 4.
FINAL_ALPHA = 0.04

BETS = np.array([0.1, 0.2, 0.4, 0.6, 0.8])  # Each is the share of its wealth that one gambler stakes on every case.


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
