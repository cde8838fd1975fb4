"""One arm's statistic in each group of cases, and the difference between two arms by the MOVER method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oryxnb._stats import intervals
from oryxnb._stats.intervals import Bounds, Design, Floats, Intervals, Moments
from oryxnb._stats.sampling import Sampling

# A correlation from m cases is shrunk by m / (m + _SHRINK). Without that, coverage in small samples is 0.84.
_SHRINK = 10
_MAX_Z = 12.0
_BISECTION_STEPS = 24


@dataclass(frozen=True, kw_only=True)
class GroupStatistic:
    """A statistic of one arm. It is NaN in a group with nothing measured.

    Attributes:
        value: The statistic in each group.
        bounds: Returns each group's interval at a given normal quantile.
        rows: For each case, the number of rows that the statistic uses.
        influence: For each case, how far it moves the value. Only its correlation is used.
    """

    value: Floats
    bounds: Callable[[Floats | float], Bounds]
    rows: Floats
    influence: Floats


@np.errstate(invalid="ignore", divide="ignore")
def _weighted_moments(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling) -> tuple[Moments, Floats]:
    """Return the moments of weighted case means, scaled to an equal-weight sample, and each case's residual."""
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


def _leave_one_out(residuals: Floats, weights: Floats, sampling: Sampling) -> Floats:
    """Return, for each case, the weighted mean minus what it would be without that case."""
    other_weight = sampling.totals(weights)[sampling.groups] - weights
    shifts: Floats = np.divide(residuals, other_weight, out=np.zeros_like(residuals), where=other_weight > 0)
    return shifts


def size_of_rate(means: Floats, repeats: Floats, sampling: Sampling) -> tuple[Floats, Design | None, Floats]:
    """Return the effective size, the cluster design and each case's residual, for a proportion of all rows."""
    cases, residuals = _weighted_moments(means, repeats, repeats, sampling)
    return intervals.effective_size(cases), sampling.design(residuals, repeats), residuals


def rate(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling) -> GroupStatistic:
    """Compute a weighted mean of the cases' pass rates. An excluded case has zero weight."""
    cases, residuals = _weighted_moments(means, repeats, weights, sampling)
    size, design = intervals.effective_size(cases), sampling.design(residuals, weights)
    return GroupStatistic(
        value=cases.mean,
        bounds=lambda z: intervals.agresti_coull(cases.mean, size, z, design),
        rows=repeats * (weights > 0),
        influence=_leave_one_out(residuals, weights, sampling),
    )


def mean(means: Floats, repeats: Floats, weights: Floats, sampling: Sampling, scale: float) -> GroupStatistic:
    """Compute the mean of the case means, over the cases with a weight of 1."""
    cases, residuals = _weighted_moments(means, repeats, weights, sampling)
    cases, design = replace(cases, cubes=sampling.totals(residuals**3)), sampling.design(residuals, weights)
    return GroupStatistic(
        value=cases.mean,
        bounds=lambda z: intervals.mean_bounds(cases, scale, z, design),
        rows=repeats * (weights > 0),
        influence=_leave_one_out(residuals, weights, sampling),
    )


@np.errstate(invalid="ignore", divide="ignore")
def _correlation(first: GroupStatistic, second: GroupStatistic, sampling: Sampling) -> Floats:
    present = (first.rows > 0) | (second.rows > 0)

    def centred(influence: Floats) -> Floats:
        centre = sampling.totals(influence) / sampling.totals(present)
        return np.where(present, influence - centre[sampling.groups], 0.0)

    a, b = centred(first.influence), centred(second.influence)
    spread = np.sqrt(sampling.products(a, a) * sampling.products(b, b))
    size = np.minimum(sampling.units(first.rows > 0), sampling.units(second.rows > 0))
    shrunk: Floats = np.where(spread > 0, sampling.products(a, b) / spread, 0.0) * size / (size + _SHRINK)
    return shrunk


@np.errstate(invalid="ignore", over="ignore")
def difference(first: GroupStatistic, second: GroupStatistic, sampling: Sampling, confidence: float) -> Intervals:
    """Compute `first - second` from each arm's interval and their correlation, with the p at which it reaches 0."""
    r, gap = _correlation(first, second, sampling), first.value - second.value

    def margin(x: Floats, y: Floats) -> Floats:
        return np.where(np.isinf(x + y), np.inf, np.sqrt(x**2 + y**2 - 2 * r * x * y))

    def bounds(z: Floats | float) -> Bounds:
        (low, high), (second_low, second_high) = first.bounds(z), second.bounds(z)
        return (
            gap - margin(first.value - low, second_high - second.value),
            gap + margin(high - first.value, second.value - second_low),
        )

    def excludes_zero(z: Floats | float) -> intervals.Mask:
        low, high = bounds(z)
        return (low > 0) | (high < 0)

    # The search starts from the 95% interval, so that p and that interval never disagree.
    default_z = intervals.z_for(intervals.CONFIDENCE)
    significant = excludes_zero(default_z)
    inside, outside = np.where(significant, default_z, 0.0), np.where(significant, _MAX_Z, default_z)
    for _ in range(_BISECTION_STEPS):
        middle = (inside + outside) / 2
        excluded = excludes_zero(middle)
        inside, outside = np.where(excluded, middle, inside), np.where(excluded, outside, middle)
    p = np.where(np.isnan(gap), np.nan, intervals.two_sided_p((inside + outside) / 2))
    return Intervals(*bounds(intervals.z_for(confidence)), p)
