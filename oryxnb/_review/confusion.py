"""Each arm's predicted classes against the actual ones."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError
from oryxnb._core.typed_columns import column
from oryxnb._metrics.class_codes import NO_CLASS, ClassCodes
from oryxnb._metrics.classes import names_no_class
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.reading import ColumnReader, Source, evaluate
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Codes, Mask

MOST_CLASSES = 50


class Cell(NamedTuple):
    """The rows of one arm that have one actual and one predicted class. Each of the three is a code."""

    arm: int
    actual: int
    predicted: int
    rows: Codes


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """The classes of every row, read as precision, recall and F1 read them.

    Attributes:
        predicted: NO_CLASS for a reply that names no class, or was counted as wrong.
        names: Of each code, and `values` its first value as the frame has it.
        scored: The rows in the matrix. `unscored` are those left out for lack of an output or an actual class.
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
        """With a `metric`, it has that metric's rows, and reads true and false as that does."""
        said = evaluate(predicted, data.df, "confusion", data.facts)
        true = evaluate(actual, data.df, "confusion", data.facts, about_the_case=True)
        said = said.where(~(data.errored | data.bad_replies))
        flags = metric is not None and metric.statistic is not None and metric.statistic.classes_are_flags
        found = ClassCodes.of(said, true, flags=flags)
        predictions, actuals, names = found.predicted, found.actual, found.names
        values: list[Any] = [None] * len(names)
        for series, codes in ((said, predictions), (true, actuals)):
            present, firsts = np.unique(codes, return_index=True)
            for code, value in zip(present.tolist(), series.iloc[firsts].tolist(), strict=True):
                if code != NO_CLASS:
                    values[code] = value
        reader = ColumnReader(metric or MetricSpec("confusion", predicted), data.df, data.facts)
        rows = data.counted & ~reader.reading(np.zeros(len(said)), is_rate=True).excluded
        scored = rows & (actuals != NO_CLASS) & ((predictions != NO_CLASS) | data.bad_replies | names_no_class(reader))
        return cls(
            data=data,
            predicted=predictions,
            actual=actuals,
            names=names,
            values=values,
            are_sets=found.are_sets,
            scored=scored,
            unscored=rows & ~scored,
        )

    @cached_property
    def actual_classes(self) -> list[int]:
        """In the order of their names, and numbers by their size."""
        return sorted(np.unique(self.actual[self.scored]).tolist(), key=self._place)

    def _place(self, code: int) -> tuple[bool, int, str]:
        name = "" if code == NO_CLASS else self.names[code]
        return code == NO_CLASS, len(name) if name.isdigit() else 0, name

    def cells(self) -> Iterator[Cell]:
        """Every cell that has a row, by arm, actual class and predicted class."""
        rows = np.flatnonzero(self.scored)
        size = len(self.names) + 1
        keys = (self.data.arm_codes * size + self.actual)[rows] * size + self.predicted[rows] + 1
        order = np.argsort(keys, kind="stable")
        groups = np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []
        found = [
            Cell(int(self.data.arm_codes[each[0]]), int(self.actual[each[0]]), int(self.predicted[each[0]]), each)
            for each in groups
        ]
        yield from sorted(found, key=lambda cell: (cell.arm, self._place(cell.actual), self._place(cell.predicted)))

    def to_frame(self) -> pd.DataFrame:
        """A row for each cell, with the classes as the result's frame has them."""
        cells = list(self.cells())
        return pd.DataFrame(
            {
                "arm": column([self.data.arms[cell.arm] for cell in cells]),
                "actual": column([self.values[cell.actual] for cell in cells]),
                "predicted": column([None if c.predicted == NO_CLASS else self.values[c.predicted] for c in cells]),
                "count": pd.Series([len(cell.rows) for cell in cells], dtype="int64"),
            }
        )


def matrices(data: ResultData) -> dict[str, Confusion]:
    """The matrices that say what the result's metrics say, each under a name for people.

    They are those of its precision, recall and F1; and of any output, or field of one, whose expected values repeat.
    """
    found: dict[str, Confusion] = {}
    for metric in data.settings.metrics:
        name = metric.column if isinstance(metric.column, str) else metric.label
        actual = metric.statistic.actual_classes if metric.statistic else None
        if actual is not None and name not in found:
            with suppress(ColumnError):  # The verdict says that the run has not filled it.
                found[name] = Confusion.of(data, metric.column, actual, metric)
    for expected in column_names.fields_of(column_names.EXPECTED, map(str, data.df.columns)):
        output = column_names.OUTPUT + expected.removeprefix(column_names.EXPECTED)
        if output in data.df and output not in found and _are_classes(data, output, expected):
            confusion = Confusion.of(data, output, expected)
            if _agrees(confusion, is_field=output != column_names.OUTPUT):
                found[output] = confusion
    return {name: confusion for name, confusion in found.items() if not confusion.are_sets}


def _agrees(confusion: Confusion, *, is_field: bool) -> bool:
    """Whether the metric passes the rows that the matrix calls right. It may also ask more than one field can tell."""
    data, right = confusion.data, confusion.predicted == confusion.actual
    rates = [each for each in data.deciding or data.measures if each.is_pass_rate and each.metric.higher_is_better]
    for measure in rates[:1] if data.deciding else rates:
        passed, rows = measure.reading.values == 1, confusion.scored & ~np.isnan(measure.reading.values)
        if not (passed & ~right if is_field else passed != right)[rows].any():
            return True
    return not data.measures


def _are_classes(data: ResultData, output: str, expected: str) -> bool:
    """Whether a few values keep coming back as the expected one, and the outputs are sometimes among them."""
    try:
        classes = data.df[expected].dropna().unique()
        few = 2 <= len(classes) <= min(MOST_CLASSES, len(data.cases) / 2)
        return few and bool(data.df[output].astype(str).isin([str(each) for each in classes]).any())
    except TypeError:  # Lists and dicts.
        return False
