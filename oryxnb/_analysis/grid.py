"""Rows to per-case means, and those to estimates and paired differences."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.metric import MetricSpec, read
from oryxnb._errors import ArgumentError, SetupError, did_you_mean
from oryxnb._stats import intervals
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats


class Estimate(NamedTuple):
    """A rate or mean with its interval, from `n` measured rows of `n_clusters` cases. NaN if none."""

    value: float
    low: float
    high: float
    n: int
    n_clusters: int


class Difference(NamedTuple):
    """One arm minus another, over the `n_clusters` cases that were measured in both. NaN if none."""

    value: float
    low: float
    high: float
    p: float
    n_clusters: int
    spans_zero: bool


@dataclass(frozen=True, kw_only=True)
class Grid:
    """A metric as arms by cases. Each case is in one group: a slice, or the whole.

    Attributes:
        means: NaN where the arm has no measured repeat of the case.
        squares: The squared distances of a case's repeats from their mean, summed.
        scale: The size of a typical value, for an interval around values that are all equal.
    """

    means: Floats
    repeats: Floats
    squares: Floats
    groups: Codes
    n_groups: int
    is_rate: bool
    scale: float

    @classmethod
    def of(
        cls,
        values: Floats,
        arms: Codes,
        cases: Codes,
        shape: tuple[int, int],
        *,
        is_rate: bool,
        groups: Codes | None = None,
    ) -> "Grid":
        """Gather rows, given the arm and case of each, and optionally the group of each case."""
        measured = ~np.isnan(values)
        values = values[measured]
        cell = intervals.moments(values, (arms * shape[1] + cases)[measured], shape[0] * shape[1])
        return cls(
            means=cell.mean.reshape(shape),
            repeats=cell.n.reshape(shape),
            squares=cell.squares.reshape(shape),
            groups=np.zeros(shape[1], dtype=np.intp) if groups is None else groups,
            n_groups=1 if groups is None else int(groups.max(initial=-1)) + 1,
            is_rate=is_rate,
            scale=float(np.abs(values).mean()) if values.any() else 1.0,
        )

    def estimates(self, arm: int, confidence: float = CONFIDENCE) -> list[Estimate]:
        """One arm's estimate in each group."""
        kept = self.repeats[arm] > 0
        groups, repeats = self.groups[kept], self.repeats[arm, kept]
        cases = intervals.moments(self.means[arm, kept], groups, self.n_groups, repeats)
        low, high, _ = (
            intervals.rate_intervals(cases, confidence)
            if self.is_rate
            else intervals.mean_intervals(cases, self.scale, confidence)
        )
        rows = intervals.totals(groups, self.n_groups, repeats)
        columns = (cases.mean, low, high, rows.astype(int), cases.n.astype(int))
        return [Estimate(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def differences(self, arm: int, versus: int, confidence: float = CONFIDENCE) -> list[Difference]:
        """The paired difference `arm - versus` in each group."""
        gaps = self.means[arm] - self.means[versus]
        kept = ~np.isnan(gaps)
        pairs = intervals.moments(gaps[kept], self.groups[kept], self.n_groups)
        low, high, p = (
            intervals.paired_rate_intervals(pairs, confidence)
            if self.is_rate
            else intervals.mean_intervals(pairs, self.scale, confidence)
        )
        # Thirds that cancel leave 1e-17 behind, which would read as a lead.
        value = np.where(np.abs(pairs.mean) < self.scale * 1e-12, 0.0, pairs.mean)
        columns = (value, low, high, p, pairs.n.astype(int), ~((low > 0) | (high < 0)))
        return [Difference(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def variances(self, arm: int, versus: int) -> tuple[float, float]:
        """The variance of the per-case differences, and the part of it that repeats would shrink."""
        gaps = self.means[arm] - self.means[versus]
        kept = ~np.isnan(gaps)
        if kept.sum() < 2:
            return math.nan, 0.0
        repeats, squares = self.repeats[[arm, versus]][:, kept], self.squares[[arm, versus]][:, kept]
        within = (squares / np.maximum(repeats - 1, 1) / repeats).sum(axis=0).mean()
        return float(gaps[kept].var(ddof=1)), float(within)


def _grid(df: pd.DataFrame, metric: MetricSpec, arms: Codes, n_arms: int) -> Grid:
    if not isinstance(metric, MetricSpec):
        raise ArgumentError(f"metric must be a Metric, such as Metric('accuracy', 'correct'), not {metric!r}.")
    reading = read(metric, df)
    cases, names = cells.names(df, _columns.CASE)
    return Grid.of(reading.values, arms, cases, (n_arms, len(names)), is_rate=reading.is_rate)


def rate_ci(df: pd.DataFrame, metric: MetricSpec, confidence: float = CONFIDENCE) -> Estimate:
    """A metric's value over the rows of `df`, with an interval that treats a case's repeats as one sample.

    Returns:
        `value, low, high, n, n_clusters`. The figures are NaN if nothing was measured.
    """
    return _grid(df, metric, np.zeros(len(df), dtype=np.intp), 1).estimates(0, confidence)[0]


def delta_ci(
    df: pd.DataFrame, metric: MetricSpec, arm_a: str, arm_b: str, confidence: float = CONFIDENCE
) -> Difference:
    """The paired difference `arm_a - arm_b`, over the cases that were measured in both.

    Returns:
        `value, low, high, p, n_clusters, spans_zero`. p is not adjusted for other comparisons.
    """
    codes, arms = cells.names(df, _columns.ARM)
    pair = str(arm_a), str(arm_b)
    for arm in pair:
        if arm not in arms:
            raise SetupError(f"{arm!r} is not an arm; the frame has {arms}.{did_you_mean(arm, arms)}")
    grid = _grid(df, metric, codes, len(arms))
    return grid.differences(arms.index(pair[0]), arms.index(pair[1]), confidence)[0]
