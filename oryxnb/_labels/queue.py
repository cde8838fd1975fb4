"""What a label belongs to, and the order in which people are shown outputs."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from oryxnb._core import column_names
from oryxnb._labels.label_file import Item
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical
from oryxnb._stats.intervals import Mask
from oryxnb._store import keys

# Cases by which an output may fall behind its turn. The arms keep level, yet the next one cannot be guessed.
_SHUFFLE = 3


def _digest(value: object) -> str:
    return keys.digest(canonical(value))[:16]


def shuffled(items: Sequence[Item]) -> list[int]:
    """The places of these items, in a random order that their content seeds: the same in any kernel, for any arm."""
    turns = {digest: turn for turn, digest in enumerate(sorted({item[0] for item in items}))}
    positions = [turns[item[0]] + _SHUFFLE * int(keys.digest(*item)[:8], 16) / 16**8 for item in items]
    return sorted(range(len(items)), key=positions.__getitem__)


class LabelQueue:
    """The digests of each row's input and output. They are part of the label format."""

    def __init__(self, data: ResultData) -> None:
        self._data, self.of = data, cache(self._of)

    @cached_property
    def parts(self) -> RowValues:
        return RowValues(self._data)

    def _of(self, row: int) -> Item:
        known = self.parts.has(column_names.INPUT)
        inputs = self.parts.value(column_names.INPUT, row) if known else self._data.cases[self._data.case_codes[row]]
        return _digest(inputs), _digest(self.parts.value(column_names.OUTPUT, row))

    @cached_property
    def rows(self) -> dict[Item, list[int]]:
        """The rows that have each output."""
        found: dict[Item, list[int]] = {}
        for row in np.flatnonzero(~self._data.errored).tolist() if self.parts.has(column_names.OUTPUT) else ():
            found.setdefault(self.of(row), []).append(row)
        return found

    def firsts(self, among: Mask) -> Mask:
        """For each case and arm, its earliest repeat among these rows."""
        data, order = self._data, self.parts.order[among[self.parts.order]]
        _, places = np.unique((data.case_codes * len(data.arms) + data.arm_codes)[order], return_index=True)
        return np.bincount(order[places], minlength=len(among)) > 0

    @cached_property
    def sampled(self) -> Mask:
        """The one output of each case and arm that the queue can offer."""
        return self.firsts(~self._data.errored & self._data.counted)
