"""Precision, recall and F1: the statistics of a predicted class against an actual one."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.typed_columns import plain
from oryxnb._metrics import cells
from oryxnb._metrics.class_codes import NO_CLASS, ClassCodes, class_name
from oryxnb._metrics.definition import MetricSpec, PlannerRows, Statistic, is_source
from oryxnb._metrics.estimator import Estimate, Estimator, Layout
from oryxnb._metrics.grid import Grid
from oryxnb._metrics.planner import rate_rows
from oryxnb._metrics.reading import ColumnReader, Reading, Source
from oryxnb._stats import f1
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Mask
from oryxnb._stats.ratios import Figure

Class = str | bool | int | float


@dataclass(frozen=True, kw_only=True)
class Predictions(Reading):
    """A reading whose value is 1 where the prediction is right.

    Attributes:
        predicted: The class of each row, and `actual` its true one. With a positive class, that is 1 and the rest 0.
        members: The labels that each class stands for. The last class has none: it is an answer that names nothing.
        scored: The rows that have both, and that `where` selects.
    """

    predicted: Codes
    actual: Codes
    members: list[tuple[int, ...]]
    scored: Mask
    statistic: "OfClasses"

    def settled(self) -> Self:
        """With the values that follow from the classes."""
        counts = self.scored & self.statistic.counts(self.predicted, self.actual)
        values = np.where(counts, self.predicted == self.actual, np.nan)
        return replace(self, values=values, eligible=counts | (self.eligible & self.unscored))

    def with_value(self, rows: Mask, value: Floats | float) -> Self:
        rows = rows & (self.scored | self.unscored) & (self.actual != NO_CLASS)
        wrong = len(self.members) - 1 if self.statistic.positive is None else 1 - self.actual
        predicted = np.where(rows, np.where(value, self.actual, wrong), self.predicted)
        return replace(self, predicted=predicted, scored=self.scored | rows, unscored=self.unscored & ~rows).settled()


@dataclass(frozen=True, kw_only=True)
class PooledRate(Grid):
    """A share of rows. A case that is flagged in one repeat of five counts a fifth as much as one flagged in all."""

    def weights(self, arm: int) -> Floats:
        weights: Floats = self.repeats[arm]
        return weights

    def estimates(self, arm: int, confidence: float = CONFIDENCE) -> list[Estimate]:
        found = super().estimates(arm, confidence)
        if len(found) == 1 and not found[0].n and self.known[arm].any():
            # 0 of 0 is 0 by scikit-learn's convention. With n at 0, a verdict still takes it as not measured.
            return [Estimate(0.0, 0.0, 1.0, 0, 0)]
        return found


@dataclass(frozen=True, kw_only=True)
class BinaryF1(PooledRate):
    """F1 of one class, from the share of hits among the rows that have it or are given it."""

    def figure(self, arm: int, cases: Mask) -> Figure:
        return f1.from_jaccard(super().figure(arm, cases))

    def unpaired(self, arm: int, versus: int) -> Mask:
        return np.ones(self.layout.sampling.n_groups, dtype=bool)


@dataclass(frozen=True, kw_only=True)
class MacroAverage(Estimator):
    """The mean, over the actual classes, of their precision, recall or F1."""

    reading: Predictions

    @cached_property
    def _figures(self) -> dict[tuple[int, bytes], Figure]:
        """An arm's estimate and each of its differences usually rest on the same cases."""
        return {}

    def figure(self, arm: int, cases: Mask) -> Figure:
        reading, layout, key = self.reading, self.layout, (arm, cases.tobytes())
        if key not in self._figures:
            rows = np.flatnonzero(layout.rows_of(arm, cases) & reading.scored)
            classes = reading.predicted[rows], reading.actual[rows]
            score = reading.statistic.of_counts
            self._figures[key] = f1.macro(*classes, reading.members, layout.cases[rows], layout.sampling, score)
        return self._figures[key]


def names_no_class(reader: ColumnReader) -> Mask:
    """The rows on which a missing prediction is the model's own answer, and not one that an evaluator still owes."""
    df, facts, source = reader.df, reader.facts, reader.metric.column
    if reader.metric.is_computed:
        from_output = ~cells.crashed(df) & (not any(s.pending or s.declined or s.skipped for s in facts.scorers))
    else:
        from_output = np.full(len(df), source in cells.part_columns(df, facts, column_names.OUTPUT))
    rows: Mask = (from_output & cells.answered(df, facts)) | reader.no_answer()
    return rows


@dataclass(frozen=True, kw_only=True)
class OfClasses(Statistic):
    """A statistic of the metric's column, as the predicted class, against `actual`."""

    sources: ClassVar[tuple[str, ...]] = ("actual",)
    is_rate: ClassVar[bool] = True
    of_one_class: ClassVar[type[PooledRate]] = PooledRate

    actual: Source
    positive: Class | None

    def __post_init__(self) -> None:
        if not is_source(self.actual):
            raise ArgumentError(f"actual must be a column name, or a function of the frame, not {self.actual!r:.80}.")
        object.__setattr__(self, "positive", plain(self.positive))  # An enum's member stands for its value.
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
        """The rows that count, given whether each is predicted to be, and is, of the positive class."""

    @staticmethod
    @abstractmethod
    def of_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        """The statistic of each class, from its counts."""

    def counts(self, predicted: Codes, actual: Codes) -> Mask:
        """The rows in the denominator. With no positive class, that is all of them."""
        if self.positive is None:
            return np.ones(len(actual), dtype=bool)
        return self.in_denominator(np.equal(predicted, 1), np.equal(actual, 1))

    def read(self, reader: ColumnReader) -> Predictions:
        columns = reader.column(reader.metric.column), reader.column(self.actual, about_the_case=True)
        found = ClassCodes.of(*columns, flags=self.classes_are_flags)
        predicted, actual, members = found.predicted, found.actual, [*found.members, ()]
        if (predicted == NO_CLASS).any():
            predicted = np.where((predicted == NO_CLASS) & names_no_class(reader), len(members) - 1, predicted)
        both = (predicted != NO_CLASS) & (actual != NO_CLASS)
        rows = reader.reading(np.where(both, 0.0, np.nan), is_rate=True)
        # `positive` is True by default, which no set of labels is asked about.
        statistic = replace(self, positive=None) if found.are_sets and self.positive is True else self
        if statistic.positive is not None:
            positive = self._positive_among(found.labels, reader)
            is_positive = np.array([*(positive in labels for labels in members), NO_CLASS])
            predicted, actual = is_positive[predicted], is_positive[actual]
        # A row with no prediction is owed one only if some prediction would have made it count.
        may_count = statistic.counts(np.ones_like(actual), actual) | (actual == NO_CLASS)
        rows = replace(rows, unscored=rows.unscored & may_count)
        return Predictions(
            **vars(rows),
            predicted=predicted,
            actual=actual,
            members=members,
            scored=~np.isnan(rows.values),
            statistic=statistic,
        ).settled()

    def _positive_among(self, names: list[str], reader: ColumnReader) -> int:
        """The positive class's code. A run that has yet to meet the class is not a mistake."""
        wanted = class_name(self.positive, flags=bool({"True", "False"} & set(names)))
        if wanted in names:
            return names.index(wanted)
        partial = not reader.facts.complete or reader.facts.subset is not None
        if len(names) < 2 or partial:
            return len(names)
        hint = did_you_mean(wanted, names) or f" Give positive= one of: {', '.join(names[:10])}."
        raise SetupError(f"The metric {reader.metric.label!r} has positive={self.positive!r}, which no row has.{hint}")

    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        assert isinstance(reading, Predictions)
        if reading.statistic.positive is not None:
            return self.of_one_class.of(reading.values, layout, is_rate=True, excluded=reading.excluded)
        known = layout.totals(reading.scored | reading.excluded) > 0
        return MacroAverage(layout=layout, repeats=layout.totals(reading.scored), known=known, reading=reading)

    def described(self, column: str) -> str:
        actual = self.actual if isinstance(self.actual, str) else "the actual class"
        name = "F1" if self.kind == "f1" else self.kind
        if self.positive is None:
            return f"mean {name} of the classes, for {column} against {actual}"
        return f"{name} of the class {self.positive}, for {column} against {actual}"

    def planner_rows(self, metric: MetricSpec, cases: int) -> PlannerRows:
        return rate_rows(metric, cases)


@dataclass(frozen=True, kw_only=True)
class Precision(OfClasses):
    kind: ClassVar[str] = "precision"

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return predicted

    @staticmethod
    def of_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return hits / predicted

    def why_empty(self) -> str | None:
        return None if self.positive is None else f"no output is {self.positive}"

    def planner_qualifier(self) -> str:
        return f" whose output is {self.positive}"


@dataclass(frozen=True, kw_only=True)
class Recall(OfClasses):
    kind: ClassVar[str] = "recall"

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return actual

    @staticmethod
    def of_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return hits / actual

    def why_empty(self) -> str | None:
        return None if self.positive is None else f"no case is {self.positive}"

    def planner_qualifier(self) -> str:
        return f" that are {self.positive}"


@dataclass(frozen=True, kw_only=True)
class F1(OfClasses):
    kind: ClassVar[str] = "f1"
    of_one_class: ClassVar[type[PooledRate]] = BinaryF1

    def in_denominator(self, predicted: Mask, actual: Mask) -> Mask:
        return predicted | actual

    @staticmethod
    def of_counts(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return 2 * hits / (actual + predicted)

    def why_empty(self) -> str | None:
        return None if self.positive is None else f"no case or output is {self.positive}"

    def planner_qualifier(self) -> str:
        return ", roughly, as for a pass rate"
