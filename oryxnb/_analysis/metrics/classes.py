"""Precision, recall and F1: the statistics of a predicted class against an actual one."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from oryxnb._analysis.metrics import cells
from oryxnb._analysis.metrics.estimator import Estimate, Estimator, Layout
from oryxnb._analysis.metrics.grid import Grid
from oryxnb._analysis.metrics.metric import Statistic, is_source
from oryxnb._analysis.metrics.reading import Reader, Reading, Source
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.typed_columns import plain
from oryxnb._stats import f1
from oryxnb._stats.figures import Figure
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, Mask

Class = str | bool | int | float
NO_CLASS = -1


def class_name(value: Any, *, flags: bool = False) -> str:
    """A class as text, so that 1, 1.0 and a case file's "1" are one. With `flags`, so are True, 1 and "yes"."""
    value = plain(value)
    if flags and (truth := cells.as_flag(value)) is not None:
        return str(truth)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _distinct(series: "pd.Series[Any]") -> tuple[Codes, list[Any]]:
    """A code for each row, NO_CLASS where it is missing, and the value of each code."""
    present = series.notna().to_numpy()
    values = series[present].tolist()
    try:
        found, distinct = cells.encode(values)
    except TypeError:  # A list or a dict, which is one class as a whole.
        found, distinct = cells.encode(map(class_name, values))
    codes = np.full(len(series), NO_CLASS)
    codes[present] = found
    return codes, distinct


def classes_of(
    predicted: "pd.Series[Any]", actual: "pd.Series[Any]", *, flags: bool = False
) -> tuple[Codes, Codes, list[str]]:
    """Each row's predicted and actual class as codes, NO_CLASS where missing, and the name of each code.

    The actual classes come first. Where a column is true or false, the other's words for that are read as such.
    """
    columns = [_distinct(actual), _distinct(predicted)]
    flags = flags or any(values and all(isinstance(each, bool) for each in values) for _, values in columns)
    names: list[str] = []
    coded = []
    for codes, values in columns:
        places, names = cells.encode((class_name(value, flags=flags) for value in values), names)
        coded.append(np.append(places, NO_CLASS)[codes])
    return coded[1], coded[0], names


@dataclass(frozen=True, kw_only=True)
class Predictions(Reading):
    """A reading whose value is 1 where the prediction is right.

    Attributes:
        predicted: The class of each row, and `actual` its true one. With a positive class, that is 1 and the rest 0.
        scored: The rows that have both, and that `where` selects.
    """

    predicted: Codes
    actual: Codes
    scored: Mask
    statistic: "OfClasses"

    def settled(self) -> Self:
        """With the values that follow from the classes."""
        counts = self.scored & self.statistic.counts(self.predicted, self.actual)
        values = np.where(counts, self.predicted == self.actual, np.nan)
        return replace(self, values=values, eligible=counts | (self.eligible & self.unscored))

    def failing(self, rows: Mask, worst: float) -> Self:
        rows = rows & (self.scored | self.unscored) & (self.actual != NO_CLASS)
        if self.statistic.positive is None:
            wrong = np.full_like(self.actual, max(self.actual.max(initial=0), self.predicted.max(initial=0)) + 1)
        else:
            wrong = 1 - self.actual
        predicted = np.where(rows, wrong, self.predicted)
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
class MacroF1(Estimator):
    """The mean F1 of the actual classes."""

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
            self._figures[key] = f1.macro(*classes, layout.cases[rows], layout.sampling)
        return self._figures[key]


@dataclass(frozen=True, kw_only=True)
class OfClasses(Statistic):
    """A statistic of the metric's column, as the predicted class, against `actual`."""

    sources: ClassVar[tuple[str, ...]] = ("actual",)
    is_rate: ClassVar[bool] = True

    actual: Source
    positive: Class | None

    def __post_init__(self) -> None:
        if not is_source(self.actual):
            raise ArgumentError(f"actual must be a column name, or a function of the frame, not {self.actual!r:.80}.")
        object.__setattr__(self, "positive", plain(self.positive))  # An enum's member stands for its value.
        if not isinstance(self.positive, Class) and not (self.positive is None and self.kind == "f1"):
            raise ArgumentError(f"positive must be one class, such as 'spam' or True, not {self.positive!r:.80}.")

    @abstractmethod
    def counts(self, predicted: Codes, actual: Codes) -> Mask:
        """The rows in the denominator."""

    def read(self, reader: Reader) -> Predictions:
        columns = reader.column(reader.metric.column), reader.column(self.actual, about_the_case=True)
        flags = isinstance(self.positive, bool)
        predicted, actual, names = classes_of(*columns, flags=flags)
        both = (predicted != NO_CLASS) & (actual != NO_CLASS)
        rows = reader.reading(np.where(both, 0.0, np.nan), is_rate=True)
        if self.positive is not None:
            positive = self._positive_among(names, reader)
            predicted, actual = (np.where(each == NO_CLASS, NO_CLASS, each == positive) for each in (predicted, actual))
        # A row with no prediction is owed one only if some prediction would have made it count.
        may_count = self.counts(np.ones_like(actual), actual) | (actual == NO_CLASS)
        rows = replace(rows, unscored=rows.unscored & may_count)
        scored = ~np.isnan(rows.values)
        return Predictions(**vars(rows), predicted=predicted, actual=actual, scored=scored, statistic=self).settled()

    def _positive_among(self, names: list[str], reader: Reader) -> int:
        """The positive class's code. A run that has yet to meet the class is not a mistake."""
        flags = bool(names) and set(names) <= {"True", "False"}
        wanted = class_name(self.positive, flags=flags)
        if wanted in names:
            return names.index(wanted)
        partial = not reader.facts.complete or reader.facts.subset is not None
        if len(names) < 2 or partial:
            return len(names)
        hint = did_you_mean(wanted, names) or f" Give positive= one of: {', '.join(names[:10])}."
        raise SetupError(f"The metric {reader.metric.label!r} has positive={self.positive!r}, which no row has.{hint}")

    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        return PooledRate.of(reading.values, layout, is_rate=True, excluded=reading.excluded)

    def described(self, column: str) -> str:
        actual = self.actual if isinstance(self.actual, str) else "the actual class"
        name = "F1" if self.kind == "f1" else self.kind
        if self.positive is None:
            return f"mean {name} of the classes, for {column} against {actual}"
        return f"{name} of the class {self.positive}, for {column} against {actual}"


@dataclass(frozen=True, kw_only=True)
class Precision(OfClasses):
    kind: ClassVar[str] = "precision"

    def counts(self, predicted: Codes, actual: Codes) -> Mask:
        return np.equal(predicted, 1)

    def why_empty(self) -> str:
        return f"no output is {self.positive}"


@dataclass(frozen=True, kw_only=True)
class Recall(OfClasses):
    kind: ClassVar[str] = "recall"

    def counts(self, predicted: Codes, actual: Codes) -> Mask:
        return np.equal(actual, 1)

    def why_empty(self) -> str:
        return f"no case is {self.positive}"


@dataclass(frozen=True, kw_only=True)
class F1(OfClasses):
    kind: ClassVar[str] = "f1"

    def counts(self, predicted: Codes, actual: Codes) -> Mask:
        rows: Mask = (predicted == 1) | (actual == 1) | (self.positive is None)
        return rows

    def estimator(self, reading: Reading, layout: Layout) -> Estimator:
        if self.positive is not None:
            return BinaryF1.of(reading.values, layout, is_rate=True, excluded=reading.excluded)
        assert isinstance(reading, Predictions)
        known = layout.totals(reading.scored | reading.excluded) > 0
        return MacroF1(layout=layout, repeats=layout.totals(reading.scored), known=known, reading=reading)

    def why_empty(self) -> str | None:
        return None if self.positive is None else f"no case or output is {self.positive}"
