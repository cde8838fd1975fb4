"""A metric's value on each row of a frame, and why a row has none."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.run_info import RunInfo
from oryxnb._metrics import cells
from oryxnb._stats.intervals import Floats, Mask

if TYPE_CHECKING:
    from oryxnb._metrics.definition import MetricSpec

Source = str | Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A metric on each row of a frame.

    Attributes:
        values: NaN where the row is not eligible or was not measured.
        unscored: Rows that should have a value and lack one.
        undecided: Rows whose call succeeded and whose `where` is missing.
        is_rate: Whether the values lie between 0 and 1, and read as percentages.
        absent: A column that the metric reads, and that the run has failed to produce.
        limits: The minimum and maximum possible value, as far as they are known.
        is_field_share: Whether each value is the share of an output's fields that are right.
    """

    values: Floats
    eligible: Mask
    unscored: Mask
    undecided: Mask
    is_rate: bool
    absent: str | None
    limits: tuple[float, float]
    is_field_share: bool = False

    @property
    def excluded(self) -> Mask:
        """The rows to which the metric is known not to apply."""
        return ~(self.eligible | self.unscored | self.undecided)

    def with_value(self, rows: Mask, value: Floats | float) -> Self:
        """Return a copy with an assumed value on those of `rows` to which the metric may apply."""
        rows = rows & (self.eligible | self.unscored)
        return replace(
            self,
            values=np.where(rows, value, self.values),
            eligible=self.eligible | rows,
            unscored=self.unscored & ~rows,
        )


class ColumnReader:
    """Reads one metric's columns from a frame.

    Attributes:
        unanswered: The rows with no output: the call failed, or its reply was counted as wrong.
    """

    def __init__(self, metric: "MetricSpec", df: pd.DataFrame, facts: RunInfo) -> None:
        self.metric, self.df, self.facts = metric, df, facts
        self.bad_replies = cells.bad_replies(df, facts)
        self.unanswered = cells.errored(df) | self.bad_replies
        self._absent: str | None = None

    def column(self, source: Source, *, about_the_case: bool = False) -> "pd.Series[Any]":
        """Read a column, or a function's values. A column that the run failed to produce is all NaN."""
        try:
            return evaluate(source, self.df, self.metric.label, self.facts, about_the_case=about_the_case)
        except cells.MissingColumn as error:
            if not _run_explains_absence(error.column, self.df, self.facts):
                raise
            self._absent = self._absent or error.column
            return pd.Series(np.full(len(self.df), np.nan))

    def no_answer(self) -> Mask:
        """The rows on which the model refused, or the output is empty."""
        refused = cells.added_flag(self.df, self.facts, column_names.REFUSED) & ~self.unanswered
        return refused | cells.empty_answers(self.df, self.facts)

    def _selected(self) -> Floats:
        """1 where `where` selects the row, 0 where it does not, and NaN where that is unknown."""
        if (where := self.metric.where) is None:
            return np.ones(len(self.df))
        negated = isinstance(where, str) and where.startswith("~")
        subject = f"The `where` of the metric {self.metric.label!r}"
        source = where.removeprefix("~") if isinstance(where, str) else where
        selected = cells.to_floats(self.column(source, about_the_case=True), subject)
        if not cells.all_binary(selected):
            raise SetupError(f"{subject} must be true or false. Try a function: lambda df: df['size'] > 2.")
        return 1 - selected if negated else selected

    def reading(self, values: Floats, *, is_rate: bool) -> Reading:
        """Build a reading of `values` on the rows that `where` selects. A row with no output never has a value."""
        selected = self._selected()
        eligible, unknown = selected == 1, np.isnan(selected)
        values = np.where(eligible & ~self.unanswered, values, np.nan)
        failed = unknown & (self.unanswered | cells.crashed(self.df)) if unknown.any() else unknown
        return Reading(
            values=values,
            eligible=eligible,
            unscored=(eligible & np.isnan(values)) | failed,
            undecided=unknown & ~failed,
            is_rate=is_rate,
            absent=self._absent,
            limits=(-math.inf, math.inf) if is_rate else _limits(self.metric, values),
            is_field_share=not self.metric.statistic and cells.is_field_share(self.df, self.facts, self.metric.column),
        )

    def numbers(self) -> Reading:
        """Read the metric's column, as a rate or as amounts."""
        metric, df = self.metric, self.df
        series = self.column(metric.column)
        if metric.is_human_rated and (mark := metric.criterion + column_names.SAMPLED_SUFFIX) in df:
            series = series.where(cells.flag(df, mark))
        values = np.where(
            self.unanswered, np.nan, cells.to_floats(series, f"The column of the metric {metric.label!r}")
        )
        boolean = series.dtype.kind == "b"
        # A unit or a scale says that these are amounts, even if each of them happens to be 0 or 1.
        is_rate = boolean or (metric.unit is None and metric.scale is None and cells.all_binary(values))
        if boolean:
            metric.check_rate_budget()
        if metric.is_human_rated:  # A tie between annotators counts as 0.5.
            values = np.where(cells.flag(df, metric.criterion + "_tied"), 0.5, values)
        return self.reading(values, is_rate=is_rate)


def _limits(metric: "MetricSpec", values: Floats) -> tuple[float, float]:
    """The first range that contains every value: the metric's scale; 0 to 1 for a score; 0 and up for an amount."""
    observed = np.append(values[~np.isnan(values)], [] if metric.budget is None else [metric.budget])
    is_amount = metric.column in column_names.AMOUNTS or metric.unit in ("$", "s", "ms", "tokens")
    score_range = (0, 1) if metric.unit is None else None
    for low, high in filter(None, [metric.scale, (0, math.inf) if is_amount else score_range]):
        if ((low <= observed) & (observed <= high)).all():
            return low, high
    return -math.inf, math.inf


def read(metric: "MetricSpec", df: pd.DataFrame, facts: RunInfo | None = None, *, guardrail: bool = False) -> Reading:
    """Evaluate a metric on every row.

    A reply that `count_as_wrong` names is the bad outcome of a rate, and has no field right. It is unscored for
    another mean, which has no such value, and for a guardrail, since an unreadable reply does not show a violation.
    Nor does it show what was retrieved.

    A refusal or an empty answer that the metric's code could not handle also fails, or gets the lowest score.
    """
    reader = ColumnReader(metric, df, facts or RunInfo())
    reading = reader.numbers() if metric.statistic is None else metric.statistic.read(reader)
    is_score = metric.statistic is None and math.isfinite(reading.limits[1])
    if guardrail or not (reading.is_rate or is_score) or cells.is_retrieval_score(reader.facts, metric.column):
        return reading
    missed = reader.bad_replies & (reading.is_rate or reading.is_field_share)
    if metric.higher_is_better and not metric.is_human_rated and reading.unscored.any():
        missed |= reading.unscored & reader.no_answer() & (cells.crashed(df) | metric.is_computed)
    # If the column is absent although some outputs should have filled it, bad replies alone would read as 0%.
    if not missed.any() or (reading.absent and not (reader.unanswered | missed).all()):
        return reading
    return reading.with_value(missed, float(not metric.higher_is_better) if reading.is_rate else reading.limits[0])


def evaluate(
    source: Source, df: pd.DataFrame, label: str, facts: RunInfo | None = None, *, about_the_case: bool = False
) -> "pd.Series[Any]":
    """Return a named column, or a function's values on the rows that have an output, aligned by position.

    With `about_the_case`, as for a `where`, a function is first tried on rows with a bad reply too.
    """
    subject = f"The metric {label!r}"
    if isinstance(source, str):
        if source not in df:
            raise cells.missing_column(df, source, subject)
        return df[source]
    replied, bad = ~cells.errored(df), cells.bad_replies(df, facts or RunInfo())
    if about_the_case and bad.any():
        with suppress(SetupError):  # It needs the output after all.
            return _apply_to_rows(source, df, replied, subject)
    return _apply_to_rows(source, df, replied & ~bad, subject)


def _apply_to_rows(
    source: Callable[[pd.DataFrame], Any], df: pd.DataFrame, rows: Mask, subject: str
) -> "pd.Series[Any]":
    all_rows = df.reset_index(drop=True)
    answered = all_rows[rows]
    if answered.empty:
        return pd.Series(np.full(len(df), np.nan))
    try:
        result = _call(source, answered)
    except Exception as error:
        name = error.args[0] if isinstance(error, KeyError) and error.args else None
        if isinstance(error, AttributeError) and "'DataFrame'" in str(error):
            name = error.name
        if isinstance(name, str) and name not in df:
            raise cells.missing_column(df, name, subject) from error
        raise SetupError(f"{subject} has a function that raised {type(error).__name__}: {error}") from error
    if isinstance(result, pd.Series) and result.index.is_unique and result.index.isin(answered.index).all():
        series = result
    elif np.ndim(result) == 1 and len(result) == len(answered):
        series = pd.Series(result).set_axis(answered.index)
    else:
        raise SetupError(f"{subject} has a function that gave {result!r:.60}. Return one value for each row.")
    return (series.astype("boolean") if series.dtype.kind == "b" else series).reindex(all_rows.index)


def _call(function: Callable[[pd.DataFrame], Any], df: pd.DataFrame) -> Any:
    # `NaN > 0.5` is False, which would score a missing value as a failure. Nullable floats keep it missing.
    nullable = {name: "Float64" for name, series in df.items() if series.dtype == float and series.hasnans}
    if nullable:
        with suppress(TypeError, ValueError):  # Code that cannot take pd.NA gets the frame as it is.
            return function(df.astype(nullable))
    return function(df.copy(deep=False))


def _run_explains_absence(name: str, df: pd.DataFrame, facts: RunInfo) -> bool:
    """Whether the run, rather than a typo, accounts for a column that the frame lacks."""
    answered = ~cells.errored(df) & ~cells.bad_replies(df, facts)
    if not answered.any() or any(name in (evaluator.name, *evaluator.columns) for evaluator in facts.scorers):
        return True
    crashed = cells.crashed(df)[answered]
    if not facts.scorers and crashed.all():
        return True
    if get_close_matches(name, [str(column) for column in df.columns], cutoff=0.8):
        return False
    # The column names of an evaluator that has never returned a score are unknown.
    silent = any(not any(column in df for column in evaluator.columns) for evaluator in facts.scorers)
    return silent or not facts.complete or (not facts.scorers and bool(crashed.any()))
