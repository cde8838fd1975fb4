"""Closed-form intervals. The case is the unit of sampling, and every function works on many groups at once."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oryxnb._errors import SetupError

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

ALPHA = 0.05
CONFIDENCE = 1 - ALPHA


@dataclass(frozen=True, kw_only=True)
class Moments:
    """What the intervals need to know about each group of cases. An empty group has a NaN mean.

    Attributes:
        squares: The sum of squared distances from the mean.
        inverse_repeats: The sum over cases of 1 / measured repeats.
    """

    n: Floats
    mean: Floats
    squares: Floats
    inverse_repeats: Floats


class Intervals(NamedTuple):
    """Bounds for each group, and the two-sided p of a true value of zero where that is tested."""

    low: Floats
    high: Floats
    p: Floats


def totals(groups: Codes, size: int, weights: Floats | Mask | None = None) -> Floats:
    """The sum of `weights` in each of `size` groups, or the count without them."""
    return np.bincount(groups, weights, size).astype(np.float64)


@np.errstate(invalid="ignore")
def moments(values: Floats, groups: Codes, size: int, repeats: Floats | None = None) -> Moments:
    """Summarise one value per case, by group."""
    n = totals(groups, size)
    mean = totals(groups, size, values) / n
    return Moments(
        n=n,
        mean=mean,
        squares=totals(groups, size, (values - mean[groups]) ** 2),
        inverse_repeats=n if repeats is None else totals(groups, size, 1 / repeats),
    )


def z_for(confidence: float) -> float:
    """The normal quantile of a two-sided interval."""
    if not 0 < confidence < 1:
        raise SetupError(f"confidence={confidence!r} must lie between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + confidence) / 2)


@np.errstate(invalid="ignore", divide="ignore")
def rate_intervals(cases: Moments, confidence: float = CONFIDENCE) -> Intervals:
    """Agresti-Coull on an effective sample size, which lies between the cases and the rows."""
    z, n, p = z_for(confidence), cases.n, cases.mean
    effective = np.clip(n * (n * p * (1 - p) + 0.5) / (cases.squares + 0.5), n, n**2 / cases.inverse_repeats)
    padded = effective + z**2
    centre = (p * effective + z**2 / 2) / padded
    half = z * np.sqrt(centre * (1 - centre) / padded)
    return Intervals(np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1), np.full_like(p, np.nan))


def paired_rate_intervals(differences: Moments, confidence: float = CONFIDENCE) -> Intervals:
    """Bonett-Price on the differences of case means."""
    z, n, mean = z_for(confidence), differences.n, differences.mean
    centre = n * mean / (n + 2)
    error = np.sqrt(((differences.squares + n * mean**2 + 2) / (n + 2) - centre**2) / (n + 2))
    p = np.array([math.erfc(score / math.sqrt(2)) for score in np.abs(centre) / error], dtype=np.float64)
    return Intervals(np.clip(centre - z * error, -1, 1), np.clip(centre + z * error, -1, 1), p)


@np.errstate(invalid="ignore", divide="ignore")
def mean_intervals(cases: Moments, scale: float, confidence: float = CONFIDENCE) -> Intervals:
    """Student's t, on case means or their differences. One case gives an unbounded interval.

    Equal values do not prove that there is no spread, so such a group is given the spread of two more
    cases, each as far from the mean as the mean is from zero, or `scale` away where the mean is zero.
    """
    from scipy.special import stdtr, stdtrit

    z_for(confidence)
    n, mean = cases.n, cases.mean
    rounding = scale * 1e-12
    variance = cases.squares / (n - 1)
    reach = np.where(np.abs(mean) > rounding, np.abs(mean), scale)
    error = np.sqrt(np.where(variance > rounding**2, variance, 2 * reach**2 / n) / n)
    freedom = np.maximum(n - 1, 1)
    error = np.where(n > 1, error, np.inf)
    half = stdtrit(freedom, (1 + confidence) / 2) * error
    return Intervals(mean - half, mean + half, 2 * stdtr(freedom, -np.abs(mean) / error))


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment. A NaN is a test that was not made, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
