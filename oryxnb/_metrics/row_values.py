"""A row's input, expected value, output and transcript, put back together from the frame's columns."""

import json
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.steps import Step
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._metrics import cells
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Codes


def part_columns(data: ResultData, part: str) -> list[str]:
    """The columns that hold the inputs, the expected values or the outputs."""
    return cells.part_columns(data.df, data.facts, part)


def _plain_or_none(cell: Any) -> Any:
    missing = cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell))
    return None if missing else to_plain_data(cell)


def canonical(value: Any) -> str:
    """Text that is equal for equal values, whichever type their column was given by its other rows."""

    def normalise(item: Any) -> Any:
        if isinstance(item, dict):
            return sorted(([str(key), normalise(child)] for key, child in item.items()), key=lambda pair: pair[0])
        if isinstance(item, list | set | frozenset):
            items = list(map(normalise, item))
            return {"list": items if isinstance(item, list) else sorted(map(str, items))}
        return int(item) if isinstance(item, float) and item.is_integer() else item

    return json.dumps(normalise(value), default=str)


class RowValues:
    """Reads single cells at a cost that does not grow with the frame.

    Attributes:
        order: The rows by case, then arm, then repeat.
    """

    def __init__(self, data: ResultData) -> None:
        self._data, df = data, data.df
        self._array = cache(lambda name: df[name].array)
        self._columns = cache(lambda part: part_columns(data, part))
        reps = pd.factorize(df[column_names.REP], sort=True)[0] if column_names.REP in df else np.zeros(len(df))
        self.order: Codes = np.lexsort((reps, data.arm_codes, data.case_codes))
        slots = (data.case_codes * len(data.arms) + data.arm_codes)[self.order]
        self._starts = np.searchsorted(slots, np.arange(len(data.cases) * len(data.arms) + 1))
        self.repeat: Codes = np.empty(len(df), dtype=np.intp)
        self.repeat[self.order] = np.arange(len(df)) - self._starts[slots]

    def rows(self, case: int, arm: int) -> list[int]:
        """The repeats of one case in one arm."""
        cell = case * len(self._data.arms) + arm
        return list(self.order[self._starts[cell] : self._starts[cell + 1]].tolist())

    def first_row(self, case: int) -> int:
        return int(self.order[self._starts[case * len(self._data.arms)]])

    def cell(self, column: str, row: int) -> Any:
        """None where the column or the value is missing."""
        return _plain_or_none(self._array(column)[row]) if column in self._data.df else None

    def has(self, part: str) -> bool:
        return bool(self._columns(part))

    def value(self, part: str, row: int) -> Any:
        """A scalar, or a dict of the fields that this row has."""
        fields = {name: cell for name in self._columns(part) if (cell := self.cell(name, row)) is not None}
        if not fields or fields.keys() == {part}:
            return fields.get(part)
        return {name.removeprefix(f"{part}_"): cell for name, cell in fields.items()}


def _row_key(data: ResultData, table: RowValues, row: int) -> tuple[str, str, int]:
    return data.arms[data.arm_codes[row]], data.cases[data.case_codes[row]], int(table.cell(column_names.REP, row) or 0)


def step_count(data: ResultData, table: RowValues, row: int) -> int:
    """Count a row's model requests without reading them."""
    transcripts = data.settings.transcripts
    return 0 if transcripts is None else transcripts.count(*_row_key(data, table, row))


def steps_of(data: ResultData, table: RowValues, row: int) -> Sequence[Step]:
    """A row's model requests, read from the store."""
    transcripts = data.settings.transcripts
    return () if transcripts is None else transcripts.steps(*_row_key(data, table, row))
