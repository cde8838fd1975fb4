"""A row's input, expected value and output, put back together from the frame's columns."""

import json
import math
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis.study import Study
from oryxnb._stats.intervals import Codes
from oryxnb._table import plain


def part_columns(study: Study, part: str) -> list[str]:
    """The columns that hold the inputs, the expected values or the outputs."""
    known = study.facts.parts.get(part)
    return list(known) if known is not None else _columns.fields_of(part, map(str, study.df.columns))


def _present(cell: Any) -> Any:
    missing = cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell))
    return None if missing else plain(cell)


def canonical(value: Any) -> str:
    """Text that is equal for equal values, whichever type their column was given by its other rows."""

    def settled(item: Any) -> Any:
        if isinstance(item, dict):
            return sorted(([str(key), settled(each)] for key, each in item.items()), key=lambda pair: pair[0])
        if isinstance(item, list | set | frozenset):
            items = list(map(settled, item))
            return {"list": items if isinstance(item, list) else sorted(map(str, items))}
        return int(item) if isinstance(item, float) and item.is_integer() else item

    return json.dumps(settled(value), default=str)


class Parts:
    """Reads single cells at a cost that does not grow with the frame.

    Attributes:
        order: The rows by case, then arm, then repeat.
    """

    def __init__(self, study: Study) -> None:
        self._study, df = study, study.df
        self._array = cache(lambda name: df[name].array)
        self._columns = cache(lambda part: part_columns(study, part))
        reps = pd.factorize(df[_columns.REP], sort=True)[0] if _columns.REP in df else np.zeros(len(df))
        self.order: Codes = np.lexsort((reps, study.arm_codes, study.case_codes))
        cells = (study.case_codes * len(study.arms) + study.arm_codes)[self.order]
        self._starts = np.searchsorted(cells, np.arange(len(study.cases) * len(study.arms) + 1))
        self.repeat: Codes = np.empty(len(df), dtype=np.intp)
        self.repeat[self.order] = np.arange(len(df)) - self._starts[cells]

    def rows(self, case: int, arm: int) -> list[int]:
        """The repeats of one case in one arm."""
        cell = case * len(self._study.arms) + arm
        return list(self.order[self._starts[cell] : self._starts[cell + 1]].tolist())

    def first_row(self, case: int) -> int:
        return int(self.order[self._starts[case * len(self._study.arms)]])

    def cell(self, column: str, row: int) -> Any:
        """None where the column or the value is missing."""
        return _present(self._array(column)[row]) if column in self._study.df else None

    def has(self, part: str) -> bool:
        return bool(self._columns(part))

    def value(self, part: str, row: int) -> Any:
        """A scalar, or a dict of the fields that this row has."""
        found = {name: cell for name in self._columns(part) if (cell := self.cell(name, row)) is not None}
        if not found or found.keys() == {part}:
            return found.get(part)
        return {name.removeprefix(f"{part}_"): cell for name, cell in found.items()}
