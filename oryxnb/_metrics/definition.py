"""The definition of a metric. The public `Metric` adds constructors and display."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._metrics import cells
from oryxnb._metrics.estimator import Estimator, Layout
from oryxnb._metrics.reading import ColumnReader, Reading, Source, read
from oryxnb._stats.intervals import totals

# Each row is a caption and its text.
PlannerRows = list[tuple[str, str]]

_MAX_SCALE_WIDTH = 100
_UNITS = {
    column_names.COST: "$",
    column_names.TASK_DURATION: "s",
    column_names.TOTAL_DURATION: "s",
    column_names.INPUT_TOKENS: "tokens",
    column_names.OUTPUT_TOKENS: "tokens",
    column_names.TOTAL_TOKENS: "tokens",
}


class Computed(NamedTuple):
    """A metric over a frame: its value (NaN if nothing was measured), the rows measured, and their sum."""

    value: float
    n: int
    numerator: float


@dataclass(frozen=True, kw_only=True)
class Statistic(ABC):
    """Computes a value from rows, for a metric that is neither a rate nor a mean.

    A subclass is a frozen dataclass, whose fields are saved with a result under its `kind`. Users reach it
    through a constructor on `Metric`.
    """

    kind: ClassVar[str]
    # Fields that name a column, or hold a function of the frame.
    sources: ClassVar[tuple[str, ...]] = ()
    is_rate: ClassVar[bool] = False

    @abstractmethod
    def read(self, reader: ColumnReader) -> Reading:
        """Read a value for each row, which the viewer uses to distinguish good outputs from bad."""

    @abstractmethod
    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        """Build the estimator from the result of `read`."""

    @abstractmethod
    def describe(self, column: str) -> str:
        """Return a phrase such as "p95 of latency", given a description of the metric's column."""

    @abstractmethod
    def planner_rows(self, metric: "MetricSpec", cases: int) -> PlannerRows:
        """Return the Metric card's rows on the precision that this many cases give."""

    def planner_qualifier(self) -> str:
        """Return the words that follow "With 100 cases" in the title of the planner's rows."""
        return ""

    @property
    def cases_to_bound(self) -> int | None:
        """The number of independent cases needed to bound the interval at both ends, if it can be unbounded."""
        return None

    @property
    def actual_classes(self) -> Source | None:
        """The source of the true classes, if the metric's column holds predicted classes."""
        return None

    @property
    def classes_are_flags(self) -> bool:
        """Whether the classes are read as true and false."""
        return False

    def why_empty(self) -> str | None:
        """Why an arm whose rows were all scored can still have no value."""
        return None

    @classmethod
    def from_saved(cls, kind: str, fields: dict[str, Any]) -> "Statistic":
        """Rebuild a statistic from its saved kind and fields."""
        subclasses = cls.__subclasses__()
        for subclass in subclasses:
            if getattr(subclass, "kind", None) == kind:
                return subclass(**fields)
            subclasses += subclass.__subclasses__()
        raise LookupError(kind)


@dataclass(frozen=True)
class MetricSpec:
    """The definition of a metric. `oryxnb.Metric` documents the fields."""

    label: str
    column: Source
    where: Source | None = None
    higher_is_better: bool = True
    budget: float | None = None
    coverage: "MetricSpec | None" = None
    human: str | None = None
    unit: str | None = None
    scale: tuple[int, int] | None = None
    statistic: Statistic | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        source = "a column name, or a function from frame to series"
        for name, valid, expected in (
            ("label", isinstance(self.label, str) and self.label.strip(), "a name for people to read"),
            ("column", is_source(self.column), source),
            ("where", self.where is None or is_source(self.where), source),
            ("higher_is_better", isinstance(self.higher_is_better, bool | np.bool_), "True or False"),
            ("budget", self.budget is None or is_number(self.budget), "a number, such as 0.05 for 5%"),
            ("coverage", isinstance(self.coverage, MetricSpec | None), "another Metric"),
            ("human", isinstance(self.human, str | None), "a column name"),
            ("unit", isinstance(self.unit, str | None), "text, such as 's'"),
            (
                "scale",
                self.scale is None or _is_scale(self.scale),
                f"two whole numbers up to {_MAX_SCALE_WIDTH} apart, such as (1, 5)",
            ),
        ):
            if not valid:
                raise ArgumentError(f"A Metric's {name} must be {expected}, not {getattr(self, name)!r:.80}.")
        object.__setattr__(self, "higher_is_better", bool(self.higher_is_better))
        if self.budget is not None:
            object.__setattr__(self, "budget", float(self.budget))
        if self.scale is not None:
            object.__setattr__(self, "scale", tuple(map(int, self.scale)))
        if self.statistic is not None and (self.human or self.scale):
            raise ArgumentError(
                f"People's labels correct a pass rate or a mean grade, and {self.label!r} is neither."
                " Remove human= and scale=."
            )
        if self.statistic is not None and self.statistic.is_rate:
            self.check_rate_budget()

    def check_rate_budget(self) -> None:
        """Raise SetupError unless the budget suits a rate."""
        if not 0 <= (self.budget or 0) <= 1:
            raise SetupError(
                f"The metric {self.label!r} is a rate, so budget={self.budget:g} must lie between 0 and 1."
                " Write 5% as 0.05."
            )

    @property
    def direction(self) -> int:
        """1 where higher is better, else -1: a difference times this is a gain."""
        return 1 if self.higher_is_better else -1

    @property
    def criterion(self) -> str:
        """The column of human labels, which also names their file."""
        name = self.column if isinstance(self.column, str) else self.label
        return self.human or name.removesuffix(column_names.HUMAN_SUFFIX) + column_names.HUMAN_SUFFIX

    @property
    def is_human_rated(self) -> bool:
        """Whether the metric reads human labels directly, with no judge."""
        return self.column == self.criterion

    def placeholder_column(self, role: str) -> str:
        """The column in which a saved result stores the values of the function in the field `role`."""
        return f"{self.label} ({role})"

    @property
    def is_computed(self) -> bool:
        """Whether the values come from a function of the frame, or did before they were saved."""
        return callable(self.column) or self.column == self.placeholder_column("column")

    def columns_named(self) -> tuple[str, ...]:
        """The columns that this metric and its coverage read by name."""
        where = self.where.removeprefix("~") if isinstance(self.where, str) else None
        others = [getattr(self.statistic, role) for role in self.statistic.sources] if self.statistic else []
        names = [name for name in (self.column, where, *others) if isinstance(name, str)]
        return tuple(dict.fromkeys([*names, *(self.coverage.columns_named() if self.coverage else ())]))

    def eligible(self, df: pd.DataFrame) -> pd.DataFrame:
        """The rows of `df` that `where` selects, measured or not.

        Example:
            >>> from oryxnb import Metric
            >>> df = pd.DataFrame({"ok": [True, False, None], "urgent": [True, False, True]})
            >>> Metric("accuracy", "ok", where="urgent").eligible(df).index.tolist()
            [0, 2]
        """
        return df[read(self, df).eligible]

    def unmeasured(self, df: pd.DataFrame) -> int:
        """The number of rows of `df` that should have a value and lack one. They are never counted as failures.

        Example:
            >>> from oryxnb import Metric
            >>> Metric("accuracy", "ok").unmeasured(pd.DataFrame({"ok": [True, False, None]}))
            1
        """
        return int(read(self, df).unscored.sum())

    def compute(self, df: pd.DataFrame) -> Computed:
        """`(value, n, numerator)` over the rows of `df`. In a rate or mean, each case weighs the same.

        Example:
            >>> from oryxnb import Metric
            >>> Metric("accuracy", "ok").compute(pd.DataFrame({"ok": [True, False, None]}))
            Computed(value=0.5, n=2, numerator=1)
        """
        reading = read(self, df)
        measured = ~np.isnan(reading.values)
        with_cases = df if column_names.CASE in df else df.assign(**{column_names.CASE: np.arange(len(df))})
        if self.statistic is not None:
            value = self.statistic.estimator(reading, Layout.of(with_cases)).estimates(0)[0].value
        elif measured.any():
            cases = cells.encode_names(with_cases, column_names.CASE)[0][measured]
            value = float(np.average(reading.values[measured], weights=1 / totals(cases, 0)[cases]))
        else:
            value = math.nan
        total = float(reading.values[measured].sum())
        return Computed(value, int(measured.sum()), int(total) if total.is_integer() else total)


def builtin_unit(column: Source) -> str | None:
    """The unit of a built-in column of time, tokens or cost. None for any other column."""
    return _UNITS.get(column) if isinstance(column, str) else None


def is_source(value: object) -> bool:
    return bool(value) if isinstance(value, str) else callable(value)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_scale(value: object) -> bool:
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    return all(is_number(end) and end == int(end) for end in value) and 0 < value[1] - value[0] <= _MAX_SCALE_WIDTH
