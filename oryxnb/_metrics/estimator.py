"""The interface between a metric and its statistics: the inputs and outputs of every estimator."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import RunInfo
from oryxnb._core.shared_text import Cluster
from oryxnb._metrics import cells
from oryxnb._stats import intervals, ratios
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Intervals, Mask
from oryxnb._stats.sampling import Sampling


class Estimate(NamedTuple):
    """A metric's value with its interval, from `n` measured rows of `n_clusters` cases. Unmeasured if `n` is 0."""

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


class Spread(NamedTuple):
    """How much a difference varies from case to case, which determines how many cases would settle it.

    Attributes:
        variance: The variance of one case's difference, as if cases were independent. NaN if unknown.
        within: The part of the variance that more repeats would reduce.
    """

    cases: int
    variance: float
    within: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The arm, case and cluster of each row of a frame.

    Attributes:
        arms: The arm of each row, and `cases` its case.
        counted: The rows to use.
    """

    arms: Codes
    cases: Codes
    n_arms: int
    counted: Mask
    sampling: Sampling

    @classmethod
    def of(cls, df: pd.DataFrame, arms: Codes | None = None, cluster: Cluster = False) -> "Layout":
        """Lay out every row of a frame, as a single arm unless `arms` has a code for each row."""
        arms = np.zeros(len(df), dtype=np.intp) if arms is None else arms
        cases = cells.encode_names(df, column_names.CASE)[0]
        shared = cells.shared_input(df, RunInfo(), cases) if cluster is None else None
        by = shared if shared and shared.makes_clusters else cluster or None
        return cls(
            arms=arms,
            cases=cases,
            n_arms=int(arms.max(initial=0)) + 1,
            counted=np.ones(len(df), dtype=bool),
            sampling=Sampling.whole(int(cases.max(initial=-1)) + 1, cells.clusters(df, cases, by)),
        )

    def totals(self, rows: Mask, values: Floats | None = None) -> Floats:
        """Sum `values` over the counted rows among `rows`, as an arms-by-cases array. With no values, count rows."""
        rows, size = rows & self.counted, len(self.sampling.groups)
        weights = None if values is None else values[rows]
        sums = intervals.totals(self.arms[rows] * size + self.cases[rows], self.n_arms * size, weights)
        return sums.reshape(self.n_arms, size)

    def rows_of(self, arm: int, cases: Mask) -> Mask:
        """One arm's counted rows of these cases."""
        rows: Mask = self.counted & (self.arms == arm) & cases[self.cases]
        return rows


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """Estimates a metric's values and differences for each group of cases in its layout. Arms are given by index.

    A subclass implements `statistic`, from which estimates, differences, slices and clusters are derived.
    It overrides `differences` if it has a better method.

    Attributes:
        repeats: Arms by cases: the rows that have a value.
        known: Arms by cases: whether the case has a value, or the metric is known not to apply to it.
        limits: The metric's minimum and maximum. Intervals are clipped to them.
    """

    layout: Layout
    repeats: Floats
    known: Mask
    limits: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def statistic(self, arm: int, cases: Mask) -> ratios.GroupStatistic:
        """One arm's statistic over these cases."""

    def measured(self, arm: int) -> Mask:
        """The cases used in an arm's estimate."""
        cases: Mask = self.repeats[arm] > 0
        return cases

    def compared(self, arm: int, versus: int) -> Mask:
        """The cases used in a difference. A case that either arm failed to answer is left out of both."""
        cases: Mask = self.known[arm] & self.known[versus] & (self.measured(arm) | self.measured(versus))
        return cases

    def grouped(self, groups: Codes, n_groups: int) -> Self:
        """This estimator by slice, given the group of each case."""
        return replace(self, layout=replace(self.layout, sampling=self.layout.sampling.grouped(groups, n_groups)))

    def estimates(self, arm: int, confidence: float = CONFIDENCE) -> list[Estimate]:
        """One arm's estimate in each group."""
        statistic, sampling = self.statistic(arm, self.measured(arm)), self.layout.sampling
        rows, cases = (sampling.totals(counts).astype(int) for counts in (statistic.rows, statistic.rows > 0))
        columns = (statistic.value, *np.clip(statistic.bounds(intervals.z_for(confidence)), *self.limits), rows, cases)
        return [Estimate(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def differences(self, arm: int, versus: int, confidence: float = CONFIDENCE) -> list[Difference]:
        """The difference of the two arms' values, `arm - versus`, in each group."""
        cases, sampling = self.compared(arm, versus), self.layout.sampling
        first, second = self.statistic(arm, cases), self.statistic(versus, cases)
        gap = np.where(np.isclose(first.value, second.value, rtol=1e-12, atol=0), 0.0, first.value - second.value)
        bounds = ratios.difference(first, second, sampling, confidence)
        return self.as_differences(gap, bounds, sampling.totals(cases) * ~np.isnan(gap))

    def spread(self, arm: int, versus: int) -> Spread:
        """The spread that would give the whole set's difference the interval that it has."""
        cases, difference = int((self.known[arm] & self.known[versus]).sum()), self.differences(arm, versus)[0]
        error = (difference.high - difference.low) / 2 / intervals.z_for(CONFIDENCE)
        return Spread(cases, error**2 * cases if math.isfinite(error) else math.nan)

    def as_differences(self, values: Floats, bounds: Intervals, cases: Floats) -> list[Difference]:
        """Build a `Difference` for each group, with its interval clipped to the possible range."""
        widest = self.limits[1] - self.limits[0]
        low, high = np.clip([bounds.low, bounds.high], -widest, widest)
        columns = (values, low, high, bounds.p, cases.astype(int), ~((low > 0) | (high < 0)))
        return [Difference(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
