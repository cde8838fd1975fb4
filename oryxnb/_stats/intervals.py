"""Closed-form intervals. The case is the unit of sampling, and every function works on many groups at once."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oryxnb._core.errors import SetupError

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Bounds = tuple[Floats, Floats]

ALPHA = 0.05
CONFIDENCE = 1 - ALPHA

# Stands for an infinite critical value, and gives a rate the whole of its range without a NaN.
_BOUNDLESS = 1e9


@dataclass(frozen=True, kw_only=True)
class Moments:
    """What the intervals need to know about each group of cases. An empty group has a NaN mean.

    Attributes:
        squares: The sum of squared distances from the mean.
        inverse_repeats: The sum over cases of 1 / measured repeats.
        cubes: The sum of cubed distances from the mean, where a mean's interval is to allow for skew.
    """

    n: Floats
    mean: Floats
    squares: Floats
    inverse_repeats: Floats
    cubes: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    """What clustering does to each group's estimate.

    Attributes:
        effect: The factor by which its variance exceeds that of independent cases.
        freedom: The clusters, as so many of equal size, less one.
    """

    effect: Floats
    freedom: Floats


class Intervals(NamedTuple):
    """Bounds for each group, and the two-sided p of a true value of zero where that is tested."""

    low: Floats
    high: Floats
    p: Floats


def totals(groups: Codes, size: int, weights: Floats | Mask | None = None) -> Floats:
    """The sum of `weights` in each of `size` groups, or the count without them."""
    return np.bincount(groups, weights, size).astype(np.float64)


@np.errstate(invalid="ignore")
def moments(values: Floats, groups: Codes, size: int) -> Moments:
    """Summarise one value per case, by group."""
    n = totals(groups, size)
    mean = totals(groups, size, values) / n
    return Moments(
        n=n,
        mean=mean,
        squares=totals(groups, size, (values - mean[groups]) ** 2),
        inverse_repeats=n,
    )


def z_for(confidence: float) -> float:
    """The normal quantile of a two-sided interval."""
    if not 0 < confidence < 1:
        raise SetupError(f"confidence={confidence!r} must lie between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + confidence) / 2)


def t_for(z: Floats | float, freedom: Floats) -> Floats:
    """Student's quantile with the same tail as the normal quantile `z`."""
    from scipy.special import ndtr, stdtrit  # Slow to import, and a plain rate never needs it.

    return np.where(freedom > 0, -stdtrit(np.maximum(freedom, 1), ndtr(-z)), _BOUNDLESS)


def critical(z: Floats | float, design: Design | None) -> Floats | float:
    """`z` for independent cases, and Student's quantile for clusters."""
    return z if design is None else t_for(z, design.freedom)


def two_sided_p(scores: Floats, freedom: Floats | None = None) -> Floats:
    """The chance of a score this far from zero: normal, or Student's with these degrees of freedom."""
    if freedom is None:
        return np.array([math.erfc(abs(score) / math.sqrt(2)) for score in scores], dtype=np.float64)
    from scipy.special import stdtr

    p: Floats = 2 * stdtr(np.maximum(freedom, 1), -np.abs(scores) * (freedom > 0))
    return p


@np.errstate(invalid="ignore", divide="ignore")
def agresti_coull(share: Floats, size: Floats, z: Floats | float, design: Design | None = None) -> Bounds:
    """The interval for a share of `size` cases."""
    if design is not None:
        size, z = size / design.effect, critical(z, design)
    padded = size + z**2
    centre = (share * size + z**2 / 2) / padded
    half = z * np.sqrt(centre * (1 - centre) / padded)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


@np.errstate(invalid="ignore", divide="ignore")
def effective_size(cases: Moments) -> Floats:
    """How many single calls a rate's repeats are worth: between the cases and the rows."""
    n, p = cases.n, cases.mean
    return np.clip(n * (n * p * (1 - p) + 0.5) / (cases.squares + 0.5), n, n**2 / cases.inverse_repeats)


def rate_intervals(cases: Moments) -> Intervals:
    """Agresti-Coull on the effective sample size."""
    low, high = agresti_coull(cases.mean, effective_size(cases), z_for(CONFIDENCE))
    return Intervals(low, high, np.full_like(low, np.nan))


@np.errstate(invalid="ignore", divide="ignore")
def paired_rate_intervals(
    differences: Moments, confidence: float = CONFIDENCE, design: Design | None = None
) -> Intervals:
    """Bonett-Price on the differences of case means."""
    effect = 1.0 if design is None else design.effect
    n, squares, mean = differences.n / effect, differences.squares / effect, differences.mean
    centre = n * mean / (n + 2)
    error = np.sqrt(((squares + n * mean**2 + 2) / (n + 2) - centre**2) / (n + 2))
    half = critical(z_for(confidence), design) * error
    p = two_sided_p(centre / error, design.freedom if design else None)
    return Intervals(np.clip(centre - half, -1, 1), np.clip(centre + half, -1, 1), p)


@np.errstate(invalid="ignore", divide="ignore")
def _standard_error(cases: Moments, scale: float, design: Design | None) -> tuple[Floats, Floats]:
    """A mean's standard error, which is infinite for one case or cluster, and its degrees of freedom.

    Equal values do not prove that there is no spread, so such a group is given the spread of two more
    cases, each as far from the mean as the mean is from zero, or `scale` away where the mean is zero.
    """
    n, rounding = cases.n, scale * 1e-12
    effect, freedom = (1.0, n - 1) if design is None else (design.effect, design.freedom)
    observed = cases.squares / (n - 1)
    reach = np.where(np.abs(cases.mean) > rounding, np.abs(cases.mean), scale)
    variance = np.where(observed > rounding**2, observed, 2 * reach**2 * effect / n)
    return np.where(freedom > 0, np.sqrt(variance * effect / n), np.inf), freedom


@np.errstate(invalid="ignore", divide="ignore")
def mean_bounds(cases: Moments, scale: float, z: Floats | float, design: Design | None = None) -> Bounds:
    """Student's t, joined with Hall's transformed t where the cubes are known.

    A sample of skewed values usually lacks the rare large ones, so its mean and its spread run low together.
    Hall's interval reaches further on the side of the tail, and the union never makes t's narrower.
    """
    error, freedom = _standard_error(cases, scale, design)
    below = above = t = t_for(z, freedom)
    if cases.cubes is not None:
        varies = cases.squares > cases.n * (scale * 1e-12) ** 2
        skewness = np.where(varies, np.sqrt(cases.n) * cases.cubes / cases.squares**1.5, 0.0)
        a = skewness / (3 * np.sqrt(cases.n))
        below, above = np.maximum(t, _hall(t, a)), np.maximum(t, -_hall(-t, a))
    return cases.mean - error * below, cases.mean + error * above


def _hall(y: Floats, a: Floats) -> Floats:
    """(cbrt(1 + 3 a (y - a / 2)) - 1) / a, in a form that holds at a = 0."""
    root = np.cbrt(1 + 3 * a * (y - a / 2))
    found: Floats = 3 * (y - a / 2) / (root**2 + root + 1)
    return found


def mean_intervals(
    cases: Moments, scale: float, confidence: float = CONFIDENCE, design: Design | None = None
) -> Intervals:
    """`mean_bounds`, on case means or their differences, with the p of Student's t."""
    error, freedom = _standard_error(cases, scale, design)
    return Intervals(*mean_bounds(cases, scale, z_for(confidence), design), two_sided_p(cases.mean / error, freedom))


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment. A NaN is a test that was not made, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
