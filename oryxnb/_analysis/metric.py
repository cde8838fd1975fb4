"""What a metric is, and how it reads a frame. The public `Metric` adds display to this."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._facts import RunFacts
from oryxnb._stats.intervals import Floats, Mask, totals

Source = str | Callable[[pd.DataFrame], Any]


class Computed(NamedTuple):
    """A metric over a frame: its value (NaN if nothing was measured), the rows measured, and their sum."""

    value: float
    n: int
    numerator: float


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A metric on each row of a frame.

    Attributes:
        values: NaN where the row is not eligible or was not measured.
        unscored: Rows that should have a value and lack one.
        undecided: Rows whose call succeeded and whose `where` is missing.
        absent: A column that the metric reads, and that the run has failed to produce.
    """

    values: Floats
    eligible: Mask
    unscored: Mask
    undecided: Mask
    is_rate: bool
    absent: str | None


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

    def __post_init__(self) -> None:
        source = "a column name, or a function from frame to series"
        for name, valid, wanted in (
            ("label", isinstance(self.label, str) and self.label.strip(), "a name for people to read"),
            ("column", _is_source(self.column), source),
            ("where", self.where is None or _is_source(self.where), source),
            ("higher_is_better", isinstance(self.higher_is_better, bool | np.bool_), "True or False"),
            ("budget", self.budget is None or _is_number(self.budget), "a number, such as 0.05 for 5%"),
            ("coverage", isinstance(self.coverage, MetricSpec | None), "another Metric"),
            ("human", isinstance(self.human, str | None), "a column name"),
            ("unit", isinstance(self.unit, str | None), "text, such as 's'"),
        ):
            if not valid:
                raise ArgumentError(f"A Metric's {name} must be {wanted}, not {getattr(self, name)!r:.80}.")
        object.__setattr__(self, "higher_is_better", bool(self.higher_is_better))
        if self.budget is not None:
            object.__setattr__(self, "budget", float(self.budget))

    @property
    def direction(self) -> int:
        """1 where higher is better, else -1: a difference times this is a gain."""
        return 1 if self.higher_is_better else -1

    @property
    def criterion(self) -> str:
        """The column of people's labels, which also names their file."""
        name = self.column if isinstance(self.column, str) else self.label
        return self.human or name.removesuffix(_columns.HUMAN_SUFFIX) + _columns.HUMAN_SUFFIX

    @property
    def by_people(self) -> bool:
        """Whether the labels are the metric itself, with no judge."""
        return self.column == self.criterion

    def columns_named(self) -> tuple[str, ...]:
        """The columns that this metric and its coverage read by name."""
        where = self.where.removeprefix("~") if isinstance(self.where, str) else None
        own = [name for name in (self.column, where) if isinstance(name, str)]
        return tuple(dict.fromkeys([*own, *(self.coverage.columns_named() if self.coverage else ())]))

    def eligible(self, df: pd.DataFrame) -> pd.DataFrame:
        """The rows that `where` selects, measured or not."""
        return df[read(self, df).eligible]

    def unmeasured(self, df: pd.DataFrame) -> int:
        """The number of rows that should have a value and lack one. They are never counted as failures."""
        return int(read(self, df).unscored.sum())

    def compute(self, df: pd.DataFrame) -> Computed:
        """Return `(value, n, numerator)`. Each case weighs the same in the value, whatever its repeats."""
        values = read(self, df).values
        measured = ~np.isnan(values)
        if not measured.any():
            return Computed(math.nan, 0, 0)
        cases = cells.names(df, _columns.CASE)[0] if _columns.CASE in df else np.arange(len(df))
        cases, values = cases[measured], values[measured]
        repeats = totals(cases, 0)[cases]
        total = float(values.sum())
        value = float(np.average(values, weights=1 / repeats))
        return Computed(value, len(values), int(total) if total.is_integer() else total)


def _is_source(value: object) -> bool:
    return bool(value) if isinstance(value, str) else callable(value)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def read(metric: MetricSpec, df: pd.DataFrame, facts: RunFacts | None = None) -> Reading:
    """Evaluate a metric on every row. A row whose call failed never has a value."""
    failed, absent = cells.errored(df), None

    def column(source: Source) -> "pd.Series[Any]":
        nonlocal absent
        try:
            return evaluate(source, df, metric.label)
        except cells.MissingColumn as error:
            if not absence_explained(error.column, df, facts or RunFacts()):
                raise
            absent = absent or error.column
            return pd.Series(np.full(len(df), np.nan))

    series = column(metric.column)
    if metric.by_people and (mark := metric.criterion + _columns.SAMPLED_SUFFIX) in df:
        series = series.where(cells.flag(df, mark))
    values = np.where(failed, np.nan, cells.numbers(series, f"The column of the metric {metric.label!r}"))
    # A unit says that these are amounts, even if each of them happens to be 0 or 1.
    is_rate = cells.all_binary(values) and (metric.unit is None or series.dtype.kind == "b")
    if is_rate and series.dtype.kind == "b" and not 0 <= (metric.budget or 0) <= 1:
        raise SetupError(
            f"The metric {metric.label!r} is a rate, so budget={metric.budget:g} must lie between 0 and 1."
            " Write 5% as 0.05."
        )
    chosen = np.ones(len(df))
    if (where := metric.where) is not None:
        what = f"The `where` of the metric {metric.label!r}"
        chosen = cells.numbers(column(where.removeprefix("~") if isinstance(where, str) else where), what)
        if not cells.all_binary(chosen):
            raise SetupError(f"{what} must be true or false. Try a function: lambda df: df['size'] > 2.")
        if isinstance(where, str) and where.startswith("~"):
            chosen = 1 - chosen
    eligible, unknown = chosen == 1, np.isnan(chosen)
    lost = unknown & (failed | cells.crashed(df)) if unknown.any() else unknown
    return Reading(
        values=np.where(eligible, values, np.nan),
        eligible=eligible,
        unscored=(eligible & np.isnan(values)) | lost,
        undecided=unknown & ~lost,
        is_rate=is_rate,
        absent=absent,
    )


def evaluate(source: Source, df: pd.DataFrame, label: str) -> "pd.Series[Any]":
    """A named column, or what a function makes of the frame: one value per row, by position."""
    reader = f"The metric {label!r}"
    if isinstance(source, str):
        if source not in df:
            raise cells.missing_column(df, source, reader)
        return df[source]
    whole = df.reset_index(drop=True)
    answered = whole[~cells.errored(df)]
    if answered.empty:
        return pd.Series(np.full(len(df), np.nan))
    try:
        result = _call(source, answered)
    except Exception as error:
        name = error.args[0] if isinstance(error, KeyError) and error.args else None
        if isinstance(error, AttributeError) and "'DataFrame'" in str(error):
            name = error.name
        if isinstance(name, str) and name not in df:
            raise cells.missing_column(df, name, reader) from error
        raise SetupError(f"{reader} has a function that raised {type(error).__name__}: {error}") from error
    if isinstance(result, pd.Series) and result.index.is_unique and result.index.isin(answered.index).all():
        series = result
    elif np.ndim(result) == 1 and len(result) == len(answered):
        series = pd.Series(result).set_axis(answered.index)
    else:
        raise SetupError(f"{reader} has a function that gave {result!r:.60}. Return one value for each row.")
    return (series.astype("boolean") if series.dtype.kind == "b" else series).reindex(whole.index)


def _call(function: Callable[[pd.DataFrame], Any], df: pd.DataFrame) -> Any:
    # `NaN > 0.5` is False, which would score a gap as a failure. Nullable floats keep it a gap.
    gappy = {name: "Float64" for name, series in df.items() if series.dtype == float and series.hasnans}
    if gappy:
        with suppress(TypeError, ValueError):  # Code that cannot take pd.NA gets the frame as it is.
            return function(df.astype(gappy))
    return function(df.copy(deep=False))


def absence_explained(name: str, df: pd.DataFrame, facts: RunFacts) -> bool:
    """Whether the run, rather than a typo, accounts for a column that the frame lacks."""
    answered = ~cells.errored(df)
    if not answered.any() or any(name in (scorer.name, *scorer.columns) for scorer in facts.scorers):
        return True
    crashed = cells.crashed(df)[answered]
    if not facts.scorers and crashed.all():
        return True
    if get_close_matches(name, [str(column) for column in df.columns], cutoff=0.8):
        return False
    # An evaluator that has never answered has not yet said what its columns are called.
    silent = any(not any(column in df for column in scorer.columns) for scorer in facts.scorers)
    return silent or not facts.complete or (not facts.scorers and bool(crashed.any()))
