"""Precision, recall and F1: the statistics of a predicted class against an actual one."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._metrics import cells
from oryxnb._metrics.class_codes import NO_CLASS, ClassCodes, class_name
from oryxnb._metrics.definition import MetricSpec, PlannerRows, Statistic, is_source
from oryxnb._metrics.estimator import Estimate, Estimator, Layout
from oryxnb._metrics.grid import Grid
from oryxnb._metrics.metric_card import rate_rows
from oryxnb._metrics.reading import ColumnReader, Reading, Source
from oryxnb._stats import f1
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Mask
from oryxnb._stats.ratios import GroupStatistic

Class = str | bool | int | float


@dataclass(frozen=True, kw_only=True)
class Predictions(Reading):
    """A reading whose value is 1 where the prediction is right.

    Attributes:
        predicted: Each row's predicted class, and `actual` its true class. With a positive class, these are 1 or 0.
        members: The labels of each class. The last class has none, and represents an answer that names no class.
        scored: The rows that have both classes, and that `where` selects.
    """

    predicted: Codes
    actual: Codes
    members: list[tuple[int, ...]]
    scored: Mask
    statistic: "ClassStatistic"

    def recompute_values(self) -> Self:
        """Return a copy whose `values` and `eligible` are derived from the classes."""
        counted = self.scored & self.statistic.counted_rows(self.predicted, self.actual)
        values = np.where(counted, self.predicted == self.actual, np.nan)
        return replace(self, values=values, eligible=counted | (self.eligible & self.unscored))

    def with_value(self, rows: Mask, value: Floats | float) -> Self:
        rows = rows & (self.scored | self.unscored) & (self.actual != NO_CLASS)
        wrong = len(self.members) - 1 if self.statistic.positive is None else 1 - self.actual
        predicted = np.where(rows, np.where(value, self.actual, wrong), self.predicted)
        return replace(
            self, predicted=predicted, scored=self.scored | rows, unscored=self.unscored & ~rows
        ).recompute_values()


class PooledRate(Grid):
    """A rate over rows, not cases: a case weighs as much as the number of its repeats that count."""

    def weights(self, arm: int) -> Floats:
        weights: Floats = self.repeats[arm]
        return weights

    def estimates(self, arm: int, confidence: float = CONFIDENCE) -> list[Estimate]:
        estimates = super().estimates(arm, confidence)
        if len(estimates) == 1 and not estimates[0].n and self.known[arm].any():
            # 0 of 0 is 0 by scikit-learn's convention. With n at 0, a verdict still takes it as not measured.
            return [Estimate(0.0, 0.0, 1.0, 0, 0)]
        return estimates


class BinaryF1(PooledRate):
    """F1 of one class, from the share of hits among the rows where it is the actual or the predicted class."""

    def statistic(self, arm: int, cases: Mask) -> GroupStatistic:
        return f1.from_jaccard(super().statistic(arm, cases))

    def unpaired_groups(self, arm: int, versus: int) -> Mask:
        return np.ones(self.layout.sampling.n_groups, dtype=bool)


@dataclass(frozen=True, kw_only=True)
class MacroAverage(Estimator):
    """The mean, over the actual classes, of their precision, recall or F1."""

    reading: Predictions

    @cached_property
    def _cache(self) -> dict[tuple[int, bytes], GroupStatistic]:
        """Statistics by arm and cases, since an arm's estimate and its differences usually use the same cases."""
        return {}

    def statistic(self, arm: int, cases: Mask) -> GroupStatistic:
        reading, layout, key = self.reading, self.layout, (arm, cases.tobytes())
        if key not in self._cache:
            rows = np.flatnonzero(layout.rows_of(arm, cases) & reading.scored)
            classes = reading.predicted[rows], reading.actual[rows]
            score = reading.statistic.from_counts
            self._cache[key] = f1.macro(*classes, reading.members, layout.cases[rows], layout.sampling, score)
        return self._cache[key]


def names_no_class(reader: ColumnReader) -> Mask:
    """The rows on which a missing prediction is the model's answer, and not a score that has yet to be computed."""
    df, facts, source = reader.df, reader.facts, reader.metric.column
    if reader.metric.is_computed:
        from_output = ~cells.crashed(df) & (not any(s.pending or s.declined or s.skipped for s in facts.scorers))
    else:
        from_output = np.full(len(df), source in cells.part_columns(df, facts, column_names.OUTPUT))
    rows: Mask = (from_output & cells.answered(df, facts)) | reader.no_answer()
    return rows


@dataclass(frozen=True, kw_only=True)
class ClassStatistic(Statistic):
    """A statistic that compares the predicted class, in the metric's column, with `actual`."""

    sources: ClassVar[tuple[str, ...]] = ("actual",)
    is_rate: ClassVar[bool] = True
    binary_estimator: ClassVar[type[PooledRate]] = PooledRate
    # Templates for `why_empty` and `planner_qualifier`.
    empty_reason: ClassVar[str]
    qualifier: ClassVar[str]

    actual: Source
    positive: Class | None

    def __post_init__(self) -> None:
        if not is_source(self.actual):
            raise ArgumentError(f"actual must be a column name, or a function of the frame, not {self.actual!r:.80}.")
        object.__setattr__(self, "positive", to_plain_data(self.positive))  # Use an enum member's value.
        if not isinstance(self.positive, Class | None):
            raise ArgumentError(f"positive must be one class, such as 'spam' or True, not {self.positive!r:.80}.")

    @property
    def actual_classes(self) -> Source:
        return self.actual

    @property
    def classes_are_flags(self) -> bool:
        return isinstance(self.positive, bool)

    @abstractmethod
    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        """The rows that count, given whether each row's predicted and actual class is the positive one."""

    @staticmethod
    @abstractmethod
    def from_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        """The statistic of each class, from its counts."""

    def counted_rows(self, predicted: Codes, actual: Codes) -> Mask:
        """The rows in the denominator. With no positive class, that is all of them."""
        if self.positive is None:
            return np.ones(len(actual), dtype=bool)
        return self.in_denominator(np.equal(predicted, 1), np.equal(actual, 1))

    def read(self, reader: ColumnReader) -> Predictions:
        columns = reader.column(reader.metric.column), reader.column(self.actual, about_the_case=True)
        codes = ClassCodes.of(*columns, flags=self.classes_are_flags)
        predicted, actual, members = codes.predicted, codes.actual, [*codes.members, ()]
        if (predicted == NO_CLASS).any():
            predicted = np.where((predicted == NO_CLASS) & names_no_class(reader), len(members) - 1, predicted)
        both = (predicted != NO_CLASS) & (actual != NO_CLASS)
        rows = reader.reading(np.where(both, 0.0, np.nan), is_rate=True)
        # `positive` defaults to True, which for sets of labels means the mean over the labels.
        statistic = replace(self, positive=None) if codes.are_sets and self.positive is True else self
        if statistic.positive is not None:
            positive = self._positive_code(codes.labels, reader)
            is_positive = np.array([*(positive in labels for labels in members), NO_CLASS])
            predicted, actual = is_positive[predicted], is_positive[actual]
        # A row with no prediction is unscored only if some prediction would have made it count.
        may_count = statistic.counted_rows(np.ones_like(actual), actual) | (actual == NO_CLASS)
        rows = replace(rows, unscored=rows.unscored & may_count)
        return Predictions(
            **vars(rows),
            predicted=predicted,
            actual=actual,
            members=members,
            scored=~np.isnan(rows.values),
            statistic=statistic,
        ).recompute_values()

    def _positive_code(self, names: list[str], reader: ColumnReader) -> int:
        """The positive class's code. It is not an error if a partial run has not yet seen that class."""
        name = class_name(self.positive, flags=bool({"True", "False"} & set(names)))
        if name in names:
            return names.index(name)
        partial = not reader.facts.complete or reader.facts.subset is not None
        if len(names) < 2 or partial:
            return len(names)
        hint = did_you_mean(name, names) or f" Give positive= one of: {', '.join(names[:10])}."
        raise SetupError(f"The metric {reader.metric.label!r} has positive={self.positive!r}, which no row has.{hint}")

    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        assert isinstance(reading, Predictions)
        if reading.statistic.positive is not None:
            return self.binary_estimator.of(reading.values, layout, is_rate=True, excluded=reading.excluded)
        known = layout.totals(reading.scored | reading.excluded) > 0
        return MacroAverage(layout=layout, repeats=layout.totals(reading.scored), known=known, reading=reading)

    def describe(self, column: str) -> str:
        actual = self.actual if isinstance(self.actual, str) else "the actual class"
        name = "F1" if self.kind == "f1" else self.kind
        if self.positive is None:
            return f"mean {name} of the classes, for {column} against {actual}"
        return f"{name} of the class {self.positive}, for {column} against {actual}"

    def planner_rows(self, metric: MetricSpec, cases: int) -> PlannerRows:
        return rate_rows(metric, cases)

    def planner_qualifier(self) -> str:
        return self.qualifier.format(positive=self.positive)

    def why_empty(self) -> str | None:
        return None if self.positive is None else self.empty_reason.format(positive=self.positive)


class Precision(ClassStatistic):
    kind = "precision"
    empty_reason = "no output is {positive}"
    qualifier = " whose output is {positive}"

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return predicted

    @staticmethod
    def from_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return hits / predicted


class Recall(ClassStatistic):
    kind = "recall"
    empty_reason = "no case is {positive}"
    qualifier = " that are {positive}"

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return actual

    @staticmethod
    def from_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return hits / actual


class F1(ClassStatistic):
    kind = "f1"
    empty_reason = "no case or output is {positive}"
    qualifier = ", roughly, as for a pass rate"
    binary_estimator = BinaryF1

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return predicted | actual

    @staticmethod
    def from_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return 2 * hits / (actual + predicted)
