"""One arm's figure in each group of cases, and the difference of two arms' figures by MOVER."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oryxnb._stats import intervals
from oryxnb._stats.intervals import Bounds, Design, Floats, Intervals, Moments
from oryxnb._stats.sampling import Sampling

# A correlation from m cases is trusted by m / (m + this). Without it, small samples cover 0.84.
_SHRINK = 10
_LARGEST_Z, _HALVINGS = 12.0, 24


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A statistic of one arm. It is NaN in a group with nothing measured.

    Attributes:
        value: By group.
        bounds: The interval by group, at a normal quantile.
        rows: By case, the rows that it rests on.
        influence: By case, how far the value moves with that case. Only its correlation is used.
    """

    value: Floats
    bounds: Callable[[Floats | float], Bounds]
    rows: Floats
    influence: Floats


@np.errstate(invalid="ignore", divide="ignore")
def _weighted(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling) -> tuple[Moments, Floats]:
    """The moments of weighted case means, as those of fewer cases of equal weight; and each case's residual."""
    present, total = weights > 0, sampling.totals(weights)
    value = sampling.totals(np.where(present, weights * means, 0.0)) / total
    distances = np.where(present, means - value[sampling.groups], 0.0)
    # Thirds that cancel leave 1e-17 behind, which would read as a spread.
    residuals = weights * np.where(np.abs(distances) > np.abs(value[sampling.groups]) * 1e-12, distances, 0.0)
    n = total**2 / sampling.totals(weights**2)
    per_weight = (n / total) ** 2
    cases = Moments(
        n=n,
        mean=value,
        squares=sampling.totals(residuals**2) * per_weight,
        inverse_repeats=sampling.totals(weights**2 / np.maximum(repeats, 1)) * per_weight,
    )
    return cases, residuals


def _left_out(residuals: Floats, weights: Floats, sampling: Sampling) -> Floats:
    """A weighted mean, less what it would be without each case."""
    rest = sampling.totals(weights)[sampling.groups] - weights
    moved: Floats = np.divide(residuals, rest, out=np.zeros_like(residuals), where=rest > 0)
    return moved


def size_of_rate(means: Floats, repeats: Floats, sampling: Sampling) -> tuple[Floats, Design | None, Floats]:
    """For a share of all rows: its effective size, what clusters cost it, and each case's residual."""
    cases, residuals = _weighted(means, repeats, repeats, sampling)
    return intervals.effective_size(cases), sampling.design(residuals, repeats), residuals


def rate(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling) -> Figure:
    """A weighted mean of the cases' pass rates. A case that is left out has no weight."""
    cases, residuals = _weighted(means, repeats, weights, sampling)
    size, design = intervals.effective_size(cases), sampling.design(residuals, weights)
    return Figure(
        value=cases.mean,
        bounds=lambda z: intervals.agresti_coull(cases.mean, size, z, design),
        rows=repeats * (weights > 0),
        influence=_left_out(residuals, weights, sampling),
    )


def mean(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling, scale: float) -> Figure:
    """The mean of the cases' means, over those with a weight of 1."""
    cases, residuals = _weighted(means, repeats, weights, sampling)
    cases, design = replace(cases, cubes=sampling.totals(residuals**3)), sampling.design(residuals, weights)
    return Figure(
        value=cases.mean,
        bounds=lambda z: intervals.mean_bounds(cases, scale, z, design),
        rows=repeats * (weights > 0),
        influence=_left_out(residuals, weights, sampling),
    )


@np.errstate(invalid="ignore", divide="ignore")
def _correlation(one: Figure, other: Figure, sampling: Sampling) -> Floats:
    present = (one.rows > 0) | (other.rows > 0)

    def centred(influence: Floats) -> Floats:
        centre = sampling.totals(influence) / sampling.totals(present)
        return np.where(present, influence - centre[sampling.groups], 0.0)

    a, b = centred(one.influence), centred(other.influence)
    spread = np.sqrt(sampling.products(a, a) * sampling.products(b, b))
    size = np.minimum(sampling.units(one.rows > 0), sampling.units(other.rows > 0))
    shrunk: Floats = np.where(spread > 0, sampling.products(a, b) / spread, 0.0) * size / (size + _SHRINK)
    return shrunk


@np.errstate(invalid="ignore", over="ignore")
def difference(one: Figure, other: Figure, sampling: Sampling, confidence: float) -> Intervals:
    """`one - other`, from each arm's own interval and their correlation. p is the level at which it reaches zero."""
    r, gap = _correlation(one, other, sampling), one.value - other.value

    def reach(x: Floats, y: Floats) -> Floats:
        return np.where(np.isinf(x + y), np.inf, np.sqrt(x**2 + y**2 - 2 * r * x * y))

    def bounds(z: Floats | float) -> Bounds:
        (low, high), (other_low, other_high) = one.bounds(z), other.bounds(z)
        return (
            gap - reach(one.value - low, other_high - other.value),
            gap + reach(high - one.value, other.value - other_low),
        )

    def excludes_zero(z: Floats | float) -> intervals.Mask:
        low, high = bounds(z)
        return (low > 0) | (high < 0)

    # The search starts from the 95% interval, so that p and that interval never disagree.
    usual = intervals.z_for(intervals.CONFIDENCE)
    significant = excludes_zero(usual)
    inside, outside = np.where(significant, usual, 0.0), np.where(significant, _LARGEST_Z, usual)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        excluded = excludes_zero(middle)
        inside, outside = np.where(excluded, middle, inside), np.where(excluded, outside, middle)
    p = np.where(np.isnan(gap), np.nan, intervals.two_sided_p((inside + outside) / 2))
    return Intervals(*bounds(intervals.z_for(confidence)), p)
