"""What a label belongs to, and the order in which people are shown outputs."""

from functools import cache, cached_property

import numpy as np

from oryxnb import _columns
from oryxnb._analysis.parts import Parts, canonical
from oryxnb._analysis.study import Study
from oryxnb._stats.intervals import Mask
from oryxnb._store import keys

Item = tuple[str, str]

# Cases by which an output may fall behind its turn. The arms keep level, yet the next one cannot be guessed.
_SHUFFLE = 3


class Items:
    """The digests of each row's input and output. They are part of the label format."""

    def __init__(self, study: Study) -> None:
        self._study, self.of = study, cache(self._of)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self._study)

    def _of(self, row: int) -> Item:
        known = self.parts.has(_columns.INPUT)
        inputs = self.parts.value(_columns.INPUT, row) if known else self._study.cases[self._study.case_codes[row]]
        return keys.digest(canonical(inputs))[:16], keys.digest(canonical(self.parts.value(_columns.OUTPUT, row)))[:16]

    @cached_property
    def rows(self) -> dict[Item, list[int]]:
        """The rows that have each output."""
        found: dict[Item, list[int]] = {}
        for row in np.flatnonzero(~self._study.errored).tolist() if self.parts.has(_columns.OUTPUT) else ():
            found.setdefault(self.of(row), []).append(row)
        return found

    def firsts(self, among: Mask) -> Mask:
        """For each case and arm, its earliest repeat among these rows."""
        study, order = self._study, self.parts.order[among[self.parts.order]]
        _, places = np.unique((study.case_codes * len(study.arms) + study.arm_codes)[order], return_index=True)
        return np.bincount(order[places], minlength=len(among)) > 0

    @cached_property
    def sampled(self) -> Mask:
        """The one output of each case and arm that the queue can offer."""
        return self.firsts(~self._study.errored & self._study.counted)

    def queue(self, eligible: Mask) -> list[int]:
        """Rows in a random order that their content seeds, so it is the same in any kernel and for any arm."""
        rows = np.flatnonzero(self.sampled & eligible).tolist()
        turns = {digest: turn for turn, digest in enumerate(sorted({self.of(row)[0] for row in rows}))}

        def position(row: int) -> float:
            inputs, output = self.of(row)
            return turns[inputs] + _SHUFFLE * int(keys.digest(inputs, output)[:8], 16) / 16**8

        return sorted(rows, key=position)
