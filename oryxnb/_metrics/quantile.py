"""A quantile of a column, such as the p95 of latency."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from oryxnb._core.errors import ArgumentError
from oryxnb._metrics.definition import MetricSpec, PlannerRows, Statistic, is_number
from oryxnb._metrics.estimator import Estimator, Layout
from oryxnb._metrics.reading import ColumnReader, Reading
from oryxnb._stats import quantiles
from oryxnb._stats.intervals import Floats, Mask
from oryxnb._stats.ratios import GroupStatistic
from oryxnb._ui.numbers import count


@dataclass(frozen=True, kw_only=True)
class OrderStatistics(Estimator):
    """A quantile over calls, not per-case means, so that one slow repeat is not averaged away."""

    values: Floats
    q: float

    def statistic(self, arm: int, cases: Mask) -> GroupStatistic:
        rows = self.layout.rows_of(arm, cases) & ~np.isnan(self.values)
        return quantiles.quantile(self.values[rows], self.layout.cases[rows], self.q, self.layout.sampling)


@dataclass(frozen=True, kw_only=True)
class Quantile(Statistic):
    kind: ClassVar[str] = "quantile"

    q: float

    def __post_init__(self) -> None:
        if not is_number(self.q) or not 0 < self.q < 1:
            raise ArgumentError(
                f"A quantile's q must lie between 0 and 1, such as 0.95 for the p95, not {self.q!r:.80}."
            )
        object.__setattr__(self, "q", float(self.q))

    def read(self, reader: ColumnReader) -> Reading:
        return replace(reader.numbers(), is_rate=False)

    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        measured = ~np.isnan(reading.values)
        return OrderStatistics(
            layout=layout,
            known=layout.totals(measured | reading.excluded) > 0,
            values=reading.values,
            repeats=layout.totals(measured),
            q=self.q,
        )

    def describe(self, column: str) -> str:
        return f"{'median' if self.q == 0.5 else f'p{self.q * 100:g}'} of {column}"

    @property
    def cases_to_bound(self) -> int:
        return quantiles.cases_to_bound(self.q)

    def planner_rows(self, metric: MetricSpec, cases: int) -> PlannerRows:
        if cases < self.cases_to_bound:
            return [("95% interval", f"open at one end: it takes {count(self.cases_to_bound, 'case')} to have both")]
        low, high = quantiles.interval_ranks(cases, self.q)
        return [("95% interval", f"from value {low:,} to value {high:,} of the {cases:,}, in order")]
