"""The items that labels are attached to, and the order in which they are shown to annotators."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from oryxnb._core import column_names
from oryxnb._labels.label_file import Item
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical
from oryxnb._stats.intervals import Mask
from oryxnb._store import keys

# How many cases an output may be delayed by in the queue, so that arms advance evenly in an unpredictable order.
_MAX_DELAY = 3


def _digest(value: object) -> str:
    return keys.digest(canonical(value))[:16]


def queue_order(items: Sequence[Item]) -> list[int]:
    """Return the indices of `items` in a random order seeded by their content, so the same in any kernel or arm."""
    input_ranks = {digest: rank for rank, digest in enumerate(sorted({item[0] for item in items}))}
    positions = [input_ranks[item[0]] + _MAX_DELAY * int(keys.digest(*item)[:8], 16) / 16**8 for item in items]
    return sorted(range(len(items)), key=positions.__getitem__)


class LabelItems:
    """Maps each row to its item: the digests of its input and output, which are part of the label format."""

    def __init__(self, data: ResultData) -> None:
        self._data = data
        self.item_at = cache(self._compute_item)

    @cached_property
    def row_values(self) -> RowValues:
        return RowValues(self._data)

    def _compute_item(self, row: int) -> Item:
        if self.row_values.has(column_names.INPUT):
            inputs = self.row_values.value(column_names.INPUT, row)
        else:
            inputs = self._data.cases[self._data.case_codes[row]]
        return _digest(inputs), _digest(self.row_values.value(column_names.OUTPUT, row))

    @property
    def has_outputs(self) -> bool:
        return self.row_values.has(column_names.OUTPUT)

    @cached_property
    def rows(self) -> dict[Item, list[int]]:
        """The rows that have each item."""
        rows: dict[Item, list[int]] = {}
        if self.has_outputs:
            for row in np.flatnonzero(~self._data.errored).tolist():
                rows.setdefault(self.item_at(row), []).append(row)
        return rows

    def first_repeats(self, among: Mask) -> Mask:
        """Select the earliest repeat of each case and arm from the rows in `among`."""
        data = self._data
        order = self.row_values.order[among[self.row_values.order]]
        _, indices = np.unique((data.case_codes * len(data.arms) + data.arm_codes)[order], return_index=True)
        return np.bincount(order[indices], minlength=len(among)) > 0

    @cached_property
    def sampled(self) -> Mask:
        """The rows that the queue can offer: one for each case and arm."""
        return self.first_repeats(~self._data.errored & self._data.counted)
