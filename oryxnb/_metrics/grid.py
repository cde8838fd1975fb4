"""The estimator of rates and means: rows to per-case means, and those to estimates and paired differences."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.shared_text import Cluster
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Difference, Estimate, Estimator, Layout, Spread
from oryxnb._metrics.reading import Reading, read
from oryxnb._stats import intervals, ratios
from oryxnb._stats.intervals import CONFIDENCE, Design, Floats, Mask, Moments


@dataclass(frozen=True, kw_only=True)
class Grid(Estimator):
    """The estimator of a rate or a mean, which holds arms-by-cases arrays.

    Attributes:
        means: NaN where the arm has no measured repeat of the case.
        squares: The squared distances of a case's repeats from their mean, summed.
        scale: The size of a typical value, for an interval around values that are all equal.
    """

    means: Floats
    squares: Floats
    is_rate: bool
    scale: float

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, values: Floats, layout: Layout, *, is_rate: bool, excluded: Mask | None = None) -> Self:
        """Aggregate a value for each row. `excluded` rows have none because the metric does not apply to them."""
        measured = ~np.isnan(values) & layout.counted
        repeats = layout.totals(measured)
        means = layout.totals(measured, values) / repeats
        sizes = np.abs(values[measured])
        return cls(
            layout=layout,
            known=(repeats if excluded is None else layout.totals(measured | excluded)) > 0,
            means=means,
            repeats=repeats,
            squares=layout.totals(measured, (values - means[layout.arms, layout.cases]) ** 2),
            is_rate=is_rate,
            scale=float(sizes.mean()) if sizes.any() else 1.0,
        )

    def weights(self, arm: int) -> Floats:
        """Each case's weight in an arm's value: equal, however many repeats it has."""
        return self.measured(arm).astype(np.float64)

    def statistic(self, arm: int, cases: Mask) -> ratios.GroupStatistic:
        arguments = self.means[arm], self.repeats[arm], self.weights(arm) * cases, self.layout.sampling
        return ratios.rate(*arguments) if self.is_rate else ratios.mean(*arguments, self.scale)

    def unpaired_groups(self, arm: int, versus: int) -> Mask:
        """The groups in which the mean of the per-case differences is not the difference of the arms' values.

        This happens when the rows that count depend on the output, as they do for precision.
        """
        cases = self.compared(arm, versus)
        weights = np.array([self.weights(arm), self.weights(versus)])
        uneven = (weights != weights[:, cases].max(initial=0)).any(axis=0)
        return self.layout.sampling.totals(cases & uneven) > 0

    def differences(self, arm: int, versus: int, confidence: float = CONFIDENCE) -> list[Difference]:
        paired = self.paired(self.means[arm] - self.means[versus], confidence)
        if not (is_unpaired := self.unpaired_groups(arm, versus)).any():
            return paired
        unpaired = super().differences(arm, versus, confidence)
        return [unpaired[group] if is_unpaired[group] else paired[group] for group in range(len(paired))]

    def _moments(self, gaps: Floats) -> tuple[Moments, Design | None]:
        present, sampling = ~np.isnan(gaps), self.layout.sampling
        pairs = intervals.moments(gaps[present], sampling.groups[present], sampling.n_groups)
        residuals = gaps - pairs.mean[sampling.groups]
        return pairs, sampling.design(np.where(np.abs(residuals) > self.scale * 1e-12, residuals, 0.0), present * 1.0)

    def paired(self, gaps: Floats, confidence: float = CONFIDENCE) -> list[Difference]:
        """The mean of the per-case differences in each group. NaN marks a case with no difference."""
        pairs, design = self._moments(gaps)
        if self.is_rate:
            bounds = intervals.paired_rate_intervals(pairs, confidence, design)
        else:
            bounds = intervals.mean_intervals(pairs, self.scale, confidence, design)
        # Thirds that cancel leave 1e-17 behind, which would read as a lead.
        return self.as_differences(np.where(np.abs(pairs.mean) < self.scale * 1e-12, 0.0, pairs.mean), bounds, pairs.n)

    def spread(self, arm: int, versus: int) -> Spread:
        if self.unpaired_groups(arm, versus).any():
            return super().spread(arm, versus)
        gaps = self.means[arm] - self.means[versus]
        present = ~np.isnan(gaps)
        repeats, squares = self.repeats[[arm, versus]][:, present], self.squares[[arm, versus]][:, present]
        within = (squares / np.maximum(repeats - 1, 1) / repeats).sum() / max(present.sum(), 1)
        return self.spread_of(gaps)._replace(within=float(within))

    def spread_of(self, gaps: Floats) -> Spread:
        """The spread of the per-case differences, including the effect of clusters."""
        pairs, design = self._moments(gaps)
        if (cases := int(pairs.n[0])) < 2:
            return Spread(cases, math.nan)
        return Spread(cases, float(pairs.squares[0] / (cases - 1) * (design.effect[0] if design else 1.0)))


def estimator_of(metric: MetricSpec, reading: Reading, layout: Layout) -> Estimator:
    """Build the estimator of the metric's statistic, or else of a rate or mean."""
    if metric.statistic is not None:
        estimator = metric.statistic.estimator(reading, layout)
    else:
        estimator = Grid.of(reading.values, layout, is_rate=reading.is_rate, excluded=reading.excluded)
    return replace(estimator, limits=reading.limits)


def _estimator(df: pd.DataFrame, metric: MetricSpec, layout: Layout) -> Estimator:
    if not isinstance(metric, MetricSpec):
        raise ArgumentError(f"metric must be a Metric, such as Metric('accuracy', 'correct'), not {metric!r}.")
    return estimator_of(metric, read(metric, df), layout)


def rate_ci(
    df: pd.DataFrame, metric: MetricSpec, confidence: float = CONFIDENCE, *, cluster: Cluster = None
) -> Estimate:
    """A metric's value over the rows of `df`, with an interval that treats a case's repeats as one sample.

    Args:
        df: Rows with `case_name` and the metric's columns, usually those of one arm.
        metric: Any `Metric`.
        confidence: The share of such intervals that hold the true value.
        cluster: A column that groups correlated cases. By default, any long text that they share; False for none.

    Returns:
        `value, low, high, n, n_clusters`, where `n` counts rows and `n_clusters` cases. NaN if nothing was measured.

    Example:
        >>> from oryxnb import Metric
        >>> df = pd.DataFrame({"case_name": range(10), "ok": [True] * 8 + [False] * 2})
        >>> [round(figure, 2) for figure in rate_ci(df, Metric("accuracy", "ok"))]
        [0.8, 0.48, 0.95, 10, 10]
    """
    return _estimator(df, metric, Layout.of(df, cluster=cluster)).estimates(0, confidence)[0]


def delta_ci(
    df: pd.DataFrame,
    metric: MetricSpec,
    arm_a: str,
    arm_b: str,
    confidence: float = CONFIDENCE,
    *,
    cluster: Cluster = None,
) -> Difference:
    """The paired difference `arm_a - arm_b`, over the cases that were measured in both.

    Args:
        df: Rows with `arm`, `case_name` and the metric's columns.
        metric: Any `Metric`.
        arm_a: The arm to judge.
        arm_b: The arm to compare it with.
        confidence: The share of such intervals that hold the true difference.
        cluster: A column that groups correlated cases, as for `rate_ci`.

    Returns:
        `value, low, high, p, n_clusters, spans_zero`. p is not adjusted for other comparisons.

    Example:
        >>> from oryxnb import Metric
        >>> df = pd.DataFrame({"arm": list("aabb"), "case_name": list("xyxy"), "ok": [True, True, True, False]})
        >>> gap = delta_ci(df, Metric("accuracy", "ok"), "a", "b")
        >>> gap.value, gap.spans_zero
        (0.5, True)
    """
    codes, arms = cells.encode_names(df, column_names.ARM)
    pair = str(arm_a), str(arm_b)
    for arm in pair:
        if arm not in arms:
            raise SetupError(f"{arm!r} is not an arm; the frame has {arms}.{did_you_mean(arm, arms)}")
    estimator = _estimator(df, metric, Layout.of(df, codes, cluster))
    return estimator.differences(arms.index(pair[0]), arms.index(pair[1]), confidence)[0]
