"""A quantile over calls, with an interval from their order statistics."""

import math

import numpy as np

from oryxnb._stats import intervals, ratios
from oryxnb._stats.intervals import ALPHA, Bounds, Codes, Floats, totals
from oryxnb._stats.ratios import GroupStatistic
from oryxnb._stats.sampling import Sampling


def cases_to_bound(q: float) -> int:
    """Return the fewest independent values that bound a quantile's interval at both ends: 72 for a p95."""
    return math.ceil(math.log(ALPHA / 2) / math.log(max(q, 1 - q)))


def _lower_rank(tail: Floats | float, size: Floats, q: float) -> Floats:
    """Return the binomial quantile: the least k with P(X <= k) >= tail. Zero means that there is no lower bound."""
    from scipy.special import bdtrik

    return np.where((1 - q) ** size >= tail, 0.0, np.ceil(bdtrik(tail, size, q) - 1e-9))


def interval_ranks(size: int, q: float) -> tuple[int, int]:
    """Return the ranks, from 1, of the ends of a quantile's 95% interval among `size` independent values."""
    below, above = (int(_lower_rank(ALPHA / 2, np.array([float(size)]), side)[0]) for side in (q, 1 - q))
    return below, size + 1 - above


@np.errstate(invalid="ignore", divide="ignore")
def quantile(values: Floats, cases: Codes, q: float, sampling: Sampling) -> GroupStatistic:
    """Compute numpy's default quantile of each group's rows, given each row's value and case."""
    from scipy.special import ndtr

    groups, size = sampling.groups[cases], len(sampling.groups)
    ordered = np.append(values[np.lexsort((values, groups))], np.nan)
    n = totals(groups, sampling.n_groups)
    starts = np.cumsum(n) - n

    def value_at(rank: Floats) -> Floats:
        """Return each group's value at this rank, counted from 1. It is infinite beyond the sample."""
        inside = (rank >= 1) & (rank <= n)
        at_rank = ordered[np.where(inside, starts + rank - 1, -1).astype(np.intp)]
        return np.where(inside | (n == 0), at_rank, np.where(rank < 1, -np.inf, np.inf))

    position = 1 + q * (n - 1)
    under, over = value_at(np.floor(position)), value_at(np.ceil(position))
    value = under + (over - under) * (position - np.floor(position))

    # Whether a row lies at or under the quantile is a rate, whose effective size allows for repeats and clusters.
    rows = totals(cases, size)
    effective, design, residuals = ratios.size_of_rate(
        totals(cases, size, values <= value[groups]) / rows, rows, sampling
    )
    effective = np.maximum(np.round(effective / (design.effect if design else 1.0)), 1)

    def bounds(z: Floats | float) -> Bounds:
        tail = ndtr(-intervals.critical(z, design))
        from_below, from_above = (np.floor(_lower_rank(tail, effective, side) * n / effective) for side in (q, 1 - q))
        return np.minimum(value_at(from_below), value), np.maximum(value_at(n + 1 - from_above), value)

    return GroupStatistic(value=value, bounds=bounds, rows=rows, influence=-residuals)
