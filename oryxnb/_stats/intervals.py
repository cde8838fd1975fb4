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

# A placeholder for an infinite critical value, which gives a rate its whole range without producing a NaN.
_HUGE_CRITICAL_VALUE = 1e9


@dataclass(frozen=True, kw_only=True)
class Moments:
    """Summary statistics for each group of cases. An empty group has a NaN mean.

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
    """The effect of clustering on each group's estimate.

    Attributes:
        effect: The factor by which its variance exceeds that of independent cases.
        dof: The degrees of freedom: the equivalent number of equal-sized clusters, minus one.
    """

    effect: Floats
    dof: Floats


class Intervals(NamedTuple):
    """Bounds for each group, and the two-sided p of a true value of zero where that is tested."""

    low: Floats
    high: Floats
    p: Floats


def totals(groups: Codes, size: int, weights: Floats | Mask | None = None) -> Floats:
    """Return the sum of `weights` in each of `size` groups, or the count if there are no weights."""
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
    """Return the normal quantile of a two-sided interval."""
    if not 0 < confidence < 1:
        raise SetupError(f"confidence={confidence!r} must lie between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + confidence) / 2)


def t_for(z: Floats | float, dof: Floats) -> Floats:
    """Return Student's quantile with the same tail as the normal quantile `z`."""
    from scipy.special import ndtr, stdtrit  # Slow to import, and a plain rate never needs it.

    return np.where(dof > 0, -stdtrit(np.maximum(dof, 1), ndtr(-z)), _HUGE_CRITICAL_VALUE)


def critical(z: Floats | float, design: Design | None) -> Floats | float:
    """Return the critical value: `z` for independent cases, and Student's quantile for clusters."""
    return z if design is None else t_for(z, design.dof)


def two_sided_p(scores: Floats, dof: Floats | None = None) -> Floats:
    """Return the two-sided p-value of each score: normal, or Student's with these degrees of freedom."""
    if dof is None:
        return np.array([math.erfc(abs(score) / math.sqrt(2)) for score in scores], dtype=np.float64)
    from scipy.special import stdtr

    p: Floats = 2 * stdtr(np.maximum(dof, 1), -np.abs(scores) * (dof > 0))
    return p


@np.errstate(invalid="ignore", divide="ignore")
def agresti_coull(share: Floats, size: Floats, z: Floats | float, design: Design | None = None) -> Bounds:
    """Return the Agresti-Coull interval for a proportion of `size` cases."""
    if design is not None:
        size, z = size / design.effect, critical(z, design)
    padded = size + z**2
    centre = (share * size + z**2 / 2) / padded
    half_width = z * np.sqrt(centre * (1 - centre) / padded)
    return np.clip(centre - half_width, 0, 1), np.clip(centre + half_width, 0, 1)


@np.errstate(invalid="ignore", divide="ignore")
def effective_size(cases: Moments) -> Floats:
    """Return a rate's effective sample size, which lies between the case count and the row count."""
    n, p = cases.n, cases.mean
    return np.clip(n * (n * p * (1 - p) + 0.5) / (cases.squares + 0.5), n, n**2 / cases.inverse_repeats)


def proportion_bounds(share: float, size: float) -> tuple[float, float]:
    """Return the 95% Agresti-Coull interval for one proportion of `size` independent cases."""
    low, high = agresti_coull(np.array([share]), np.array([size]), z_for(CONFIDENCE))
    return low.item(), high.item()


@np.errstate(invalid="ignore", divide="ignore")
def paired_rate_intervals(
    differences: Moments, confidence: float = CONFIDENCE, design: Design | None = None
) -> Intervals:
    """Bonett-Price on the differences of case means."""
    effect = 1.0 if design is None else design.effect
    n, squares, mean = differences.n / effect, differences.squares / effect, differences.mean
    centre = n * mean / (n + 2)
    error = np.sqrt(((squares + n * mean**2 + 2) / (n + 2) - centre**2) / (n + 2))
    half_width = critical(z_for(confidence), design) * error
    p = two_sided_p(centre / error, design.dof if design else None)
    return Intervals(np.clip(centre - half_width, -1, 1), np.clip(centre + half_width, -1, 1), p)


@np.errstate(invalid="ignore", divide="ignore")
def _standard_error(cases: Moments, scale: float, design: Design | None) -> tuple[Floats, Floats]:
    """Return a mean's standard error, which is infinite for one case or cluster, and its degrees of freedom.

    Equal values do not prove that there is no spread, so such a group is given the spread of two more
    cases, each as far from the mean as the mean is from zero, or `scale` away where the mean is zero.
    """
    n, rounding = cases.n, scale * 1e-12
    effect, dof = (1.0, n - 1) if design is None else (design.effect, design.dof)
    observed = cases.squares / (n - 1)
    distance = np.where(np.abs(cases.mean) > rounding, np.abs(cases.mean), scale)
    variance = np.where(observed > rounding**2, observed, 2 * distance**2 * effect / n)
    return np.where(dof > 0, np.sqrt(variance * effect / n), np.inf), dof


@np.errstate(invalid="ignore", divide="ignore")
def mean_bounds(cases: Moments, scale: float, z: Floats | float, design: Design | None = None) -> Bounds:
    """Return Student's t interval, or its union with Hall's transformed t interval if `cases.cubes` is known.

    A sample of skewed values usually lacks the rare large ones, so its mean and its spread run low together.
    Hall's interval reaches further on the side of the tail, and the union is never narrower than Student's.
    """
    error, dof = _standard_error(cases, scale, design)
    below = above = t = t_for(z, dof)
    if cases.cubes is not None:
        varies = cases.squares > cases.n * (scale * 1e-12) ** 2
        skewness = np.where(varies, np.sqrt(cases.n) * cases.cubes / cases.squares**1.5, 0.0)
        a = skewness / (3 * np.sqrt(cases.n))
        below, above = np.maximum(t, _hall(t, a)), np.maximum(t, -_hall(-t, a))
    return cases.mean - error * below, cases.mean + error * above


def _hall(y: Floats, a: Floats) -> Floats:
    """(cbrt(1 + 3 a (y - a / 2)) - 1) / a, in a form that is valid at a = 0."""
    root = np.cbrt(1 + 3 * a * (y - a / 2))
    transformed: Floats = 3 * (y - a / 2) / (root**2 + root + 1)
    return transformed


def mean_intervals(
    cases: Moments, scale: float, confidence: float = CONFIDENCE, design: Design | None = None
) -> Intervals:
    """Return `mean_bounds` for case means or their differences, with the p-value of Student's t."""
    error, dof = _standard_error(cases, scale, design)
    return Intervals(*mean_bounds(cases, scale, z_for(confidence), design), two_sided_p(cases.mean / error, dof))


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment. A NaN is a test that was not made, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
