"""Confusion matrices: each arm's predicted classes against the actual classes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError
from oryxnb._core.typed_columns import typed_series
from oryxnb._metrics.class_codes import NO_CLASS, ClassCodes
from oryxnb._metrics.classes import names_no_class
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.reading import ColumnReader, Source, evaluate
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Codes, Mask

MAX_CLASSES = 50


class Cell(NamedTuple):
    """The rows that share an arm, an actual class and a predicted class, each given as an integer code."""

    arm: int
    actual: int
    predicted: int
    rows: Codes


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """The class codes of every row, as precision, recall and F1 compute them.

    Attributes:
        predicted: NO_CLASS for a reply that names no class, or was counted as wrong.
        names: The name of each code.
        values: The first value in the frame that has each code.
        scored: The rows in the matrix.
        unscored: The rows left out because they have no output or no actual class.
    """

    data: ResultData
    predicted: Codes
    actual: Codes
    names: list[str]
    values: list[Any]
    are_sets: bool
    scored: Mask
    unscored: Mask

    @classmethod
    def of(cls, data: ResultData, predicted: Source, actual: Source, metric: MetricSpec | None = None) -> "Confusion":
        """Encode the classes. A `metric` decides which rows count and how booleans are interpreted."""
        outputs = evaluate(predicted, data.df, "confusion", data.facts)
        expected = evaluate(actual, data.df, "confusion", data.facts, about_the_case=True)
        outputs = outputs.where(~(data.errored | data.bad_replies))
        flags = metric is not None and metric.statistic is not None and metric.statistic.classes_are_flags
        encoded = ClassCodes.of(outputs, expected, flags=flags)
        predictions, actuals, names = encoded.predicted, encoded.actual, encoded.names
        values: list[Any] = [None] * len(names)
        for series, codes in ((outputs, predictions), (expected, actuals)):
            present, firsts = np.unique(codes, return_index=True)
            for code, value in zip(present.tolist(), series.iloc[firsts].tolist(), strict=True):
                if code != NO_CLASS:
                    values[code] = value
        reader = ColumnReader(metric or MetricSpec("confusion", predicted), data.df, data.facts)
        rows = data.counted & ~reader.reading(np.zeros(len(outputs)), is_rate=True).excluded
        scored = rows & (actuals != NO_CLASS) & ((predictions != NO_CLASS) | data.bad_replies | names_no_class(reader))
        return cls(
            data=data,
            predicted=predictions,
            actual=actuals,
            names=names,
            values=values,
            are_sets=encoded.are_sets,
            scored=scored,
            unscored=rows & ~scored,
        )

    @cached_property
    def actual_classes(self) -> list[int]:
        """The codes of the actual classes, sorted by name, with integers in numeric order."""
        return sorted(np.unique(self.actual[self.scored]).tolist(), key=self._sort_key)

    def _sort_key(self, code: int) -> tuple[bool, int, str]:
        name = "" if code == NO_CLASS else self.names[code]
        return code == NO_CLASS, len(name) if name.isdigit() else 0, name

    def cells(self) -> list[Cell]:
        """Return the non-empty cells, sorted by arm, actual class and predicted class."""
        rows = np.flatnonzero(self.scored)
        size = len(self.names) + 1
        keys = (self.data.arm_codes * size + self.actual)[rows] * size + self.predicted[rows] + 1
        order = np.argsort(keys, kind="stable")
        groups = np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []
        cells = [
            Cell(int(self.data.arm_codes[group[0]]), int(self.actual[group[0]]), int(self.predicted[group[0]]), group)
            for group in groups
        ]
        return sorted(cells, key=lambda c: (c.arm, self._sort_key(c.actual), self._sort_key(c.predicted)))

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each cell, with the classes' original values."""
        cells = self.cells()
        return pd.DataFrame(
            {
                "arm": typed_series([self.data.arms[cell.arm] for cell in cells]),
                "actual": typed_series([self.values[cell.actual] for cell in cells]),
                "predicted": typed_series(
                    [None if c.predicted == NO_CLASS else self.values[c.predicted] for c in cells]
                ),
                "count": pd.Series([len(cell.rows) for cell in cells], dtype="int64"),
            }
        )


def confusion_matrices(data: ResultData) -> dict[str, Confusion]:
    """Return the matrices that are consistent with the result's metrics, by display name.

    Precision, recall and F1 each have one, as does any output or output field whose expected values repeat.
    """
    matrices: dict[str, Confusion] = {}
    for metric in data.settings.metrics:
        name = metric.column if isinstance(metric.column, str) else metric.label
        actual = metric.statistic.actual_classes if metric.statistic else None
        if actual is not None and name not in matrices:
            with suppress(ColumnError):  # The verdict already reports the missing column.
                matrices[name] = Confusion.of(data, metric.column, actual, metric)
    for expected in column_names.fields_of(column_names.EXPECTED, map(str, data.df.columns)):
        output = column_names.OUTPUT + expected.removeprefix(column_names.EXPECTED)
        if output in data.df and output not in matrices and _looks_categorical(data, output, expected):
            confusion = Confusion.of(data, output, expected)
            if _agrees_with_metric(confusion, is_field=output != column_names.OUTPUT):
                matrices[output] = confusion
    return {name: confusion for name, confusion in matrices.items() if not confusion.are_sets}


def _agrees_with_metric(confusion: Confusion, *, is_field: bool) -> bool:
    """Whether a metric passes exactly the rows on the diagonal. For a single field, it may fail some of them."""
    data, right = confusion.data, confusion.predicted == confusion.actual
    rates = [m for m in data.deciding or data.measures if m.is_pass_rate and m.metric.higher_is_better]
    for measure in rates[:1] if data.deciding else rates:
        passed, rows = measure.reading.values == 1, confusion.scored & ~np.isnan(measure.reading.values)
        if not (passed & ~right if is_field else passed != right)[rows].any():
            return True
    return not data.measures


def _looks_categorical(data: ResultData, output: str, expected: str) -> bool:
    """Whether the expected column has a few repeated values, and some output is one of them."""
    try:
        classes = data.df[expected].dropna().unique()
        few = 2 <= len(classes) <= min(MAX_CLASSES, len(data.cases) / 2)
        return few and bool(data.df[output].astype(str).isin([str(value) for value in classes]).any())
    except TypeError:  # Lists and dicts.
        return False
