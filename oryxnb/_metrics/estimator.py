"""The seam between a metric and its statistics: what every estimator takes, and what it gives."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import RunInfo
from oryxnb._metrics import cells
from oryxnb._stats import intervals, ratios
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Intervals, Mask
from oryxnb._stats.sampling import Sampling

# The option `cluster=`: a column, None for any long text that cases share, or False for independent cases.
Cluster = str | Literal[False] | None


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
    """How much a difference varies from case to case, which says how many cases would settle it.

    Attributes:
        variance: Of one case's difference, as if cases were independent. NaN if unknown.
        within: The part of it that more repeats would shrink.
    """

    cases: int
    variance: float
    within: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a frame's rows belong.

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
        """Every row of a frame, as one arm unless `arms` has a code for each."""
        arms = np.zeros(len(df), dtype=np.intp) if arms is None else arms
        cases = cells.names(df, column_names.CASE)[0]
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
        """Arms by cases: the sum of `values` over the counted ones of these rows, or else their number."""
        rows, size = rows & self.counted, len(self.sampling.groups)
        weights = None if values is None else values[rows]
        found = intervals.totals(self.arms[rows] * size + self.cases[rows], self.n_arms * size, weights)
        return found.reshape(self.n_arms, size)

    def rows_of(self, arm: int, cases: Mask) -> Mask:
        """One arm's counted rows of these cases."""
        rows: Mask = self.counted & (self.arms == arm) & cases[self.cases]
        return rows


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """A metric's values and differences, for each group of cases in its layout. Arms go by their place.

    A subclass says how to get one arm's figure from some cases. Estimates, differences, slices and clusters
    follow from that; it overrides `differences` where it has a better method.

    Attributes:
        repeats: Arms by cases: the rows that have a value.
        known: Arms by cases: whether the outcome is known, be it a value or that the metric does not apply.
        limits: The least and the most that the metric can be. No interval leaves them.
    """

    layout: Layout
    repeats: Floats
    known: Mask
    limits: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def figure(self, arm: int, cases: Mask) -> ratios.Figure:
        """One arm's statistic over these cases."""

    def measured(self, arm: int) -> Mask:
        """The cases behind an arm's estimate."""
        cases: Mask = self.repeats[arm] > 0
        return cases

    def compared(self, arm: int, versus: int) -> Mask:
        """The cases behind a difference. One that an arm failed to answer is left out of both."""
        cases: Mask = self.known[arm] & self.known[versus] & (self.measured(arm) | self.measured(versus))
        return cases

    def grouped(self, groups: Codes, n_groups: int) -> Self:
        """This estimator by slice, given the group of each case."""
        return replace(self, layout=replace(self.layout, sampling=self.layout.sampling.grouped(groups, n_groups)))

    def estimates(self, arm: int, confidence: float = CONFIDENCE) -> list[Estimate]:
        """One arm's estimate in each group."""
        figure, sampling = self.figure(arm, self.measured(arm)), self.layout.sampling
        rows, cases = (sampling.totals(each).astype(int) for each in (figure.rows, figure.rows > 0))
        columns = (figure.value, *np.clip(figure.bounds(intervals.z_for(confidence)), *self.limits), rows, cases)
        return [Estimate(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def differences(self, arm: int, versus: int, confidence: float = CONFIDENCE) -> list[Difference]:
        """The difference of the two arms' values, `arm - versus`, in each group."""
        cases, sampling = self.compared(arm, versus), self.layout.sampling
        one, other = self.figure(arm, cases), self.figure(versus, cases)
        gap = np.where(np.isclose(one.value, other.value, rtol=1e-12, atol=0), 0.0, one.value - other.value)
        found = ratios.difference(one, other, sampling, confidence)
        return self.as_differences(gap, found, sampling.totals(cases) * ~np.isnan(gap))

    def spread(self, arm: int, versus: int) -> Spread:
        """The spread that would give the whole set's difference the interval that it has."""
        cases, difference = int((self.known[arm] & self.known[versus]).sum()), self.differences(arm, versus)[0]
        error = (difference.high - difference.low) / 2 / intervals.z_for(CONFIDENCE)
        return Spread(cases, error**2 * cases if math.isfinite(error) else math.nan)

    def as_differences(self, values: Floats, found: Intervals, cases: Floats) -> list[Difference]:
        """A `Difference` for each group."""
        widest = self.limits[1] - self.limits[0]
        low, high = np.clip([found.low, found.high], -widest, widest)
        columns = (values, low, high, found.p, cases.astype(int), ~((low > 0) | (high < 0)))
        return [Difference(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
