"""On which cases some arms differ, do worse or do better."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oryxnb._core import column_names
from oryxnb._metrics import cells
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical
from oryxnb._review.wrong_rows import cases_with
from oryxnb._stats.intervals import Codes, Floats, Mask

Versus = dict[str, str]


def versus_among(data: ResultData, arms: Sequence[str]) -> Versus:
    """What each of the arms shown is compared with: the first of them, or in combined results its earlier self."""
    own = {arm: versus for arm, versus in data.settings.pairs if arm in arms and versus in arms}
    if own and arms[0] not in own and set(arms) == {*own, *own.values()}:
        return own
    return dict.fromkeys(arms[1:], arms[0]) if arms else {}


def _regresses(measure: Measure, arm: str, versus: str) -> bool:
    return any(
        each.worse if each.arm == arm else each.better
        for each in measure.comparisons
        if {each.arm, each.versus} == {arm, versus}
    )


class Outcomes:
    """The cases, or rows, that set some arms apart.

    Attributes:
        measures: Those that decide the verdict and tell one answer from another, unlike time and usage.
    """

    def __init__(self, data: ResultData, parts: RowValues) -> None:
        self._data, self._parts = data, parts
        # These differ on every call, so they would make every case a disagreement.
        self._usage = [m for m in data.deciding if m.metric.column in column_names.AMOUNTS and m is not data.main]
        coverages = [measure.metric.coverage for measure in data.measures]
        read = [measure for measure in data.measures if measure in data.deciding or measure.metric in coverages]
        self.measures = [measure for measure in read if measure not in self._usage]

    @cached_property
    def _compared(self) -> list[Floats]:
        """A value for each row, of each column that the verdict reads; with no metric, of the output itself."""
        data = self._data
        if self.measures:
            return [measure.reading.values for measure in self.measures]
        outputs = (canonical(self._parts.value(column_names.OUTPUT, row)) for row in range(len(data.df)))
        return [np.where(data.errored, np.nan, cells.encode(outputs)[0])]

    def _nothing(self) -> Mask:
        return np.zeros(len(self._data.cases), dtype=bool)

    @cached_property
    def _slots(self) -> Codes:
        """For each row, a number that it shares with the other arms' rows of its case and repeat."""
        repeat = self._parts.repeat
        slots: Codes = self._data.case_codes * (int(repeat.max(initial=0)) + 1) + repeat
        return slots

    def same_repeat(self, rows: Mask) -> Mask:
        """These rows, and those of the same cases and repeats in every other arm."""
        return np.isin(self._slots, self._slots[rows])

    def differing_rows(self, versus: Versus) -> Mask:
        """At least one row of each repeat in which two arms differ that are compared with one arm, or each other."""
        data, slots, found = self._data, self._slots, np.zeros(len(self._data.df), dtype=bool)
        for baseline in set(versus.values()):
            group = [baseline, *(arm for arm in versus if versus[arm] == baseline)]
            shown = np.isin(data.arm_codes, [data.arms.index(arm) for arm in group])
            for values in self._compared:
                rows = shown & ~np.isnan(values)
                # Whichever arm's value lands in a slot, the arms differ there if another's is not that value.
                some = np.empty(int(slots.max(initial=0)) + 1)
                some[slots[rows]] = values[rows]
                found |= rows & (values != some[slots])
        return found

    def _gains(self, measure: Measure, versus: Versus) -> dict[str, Floats]:
        """How much better each arm does on each case than what it is compared with."""
        data = self._data
        grid = data.grid(measure.reading.values, ~data.holdout, is_rate=measure.is_rate)
        gains = {}
        for arm, baseline in versus.items():
            gain = measure.metric.direction * (grid.means[data.arms.index(arm)] - grid.means[data.arms.index(baseline)])
            gains[arm] = np.where(np.abs(gain) > grid.scale * 1e-12, gain, 0.0)
        return gains

    def moved(self, measures: Sequence[Measure], versus: Versus, sign: int) -> Mask:
        """Some arm does better, for a `sign` of 1, or worse, for -1, on one of these."""
        found = self._nothing()
        for measure in measures:
            for arm, gain in self._gains(measure, versus).items():
                found |= sign * gain > 0
                # As for precision, a case may count in one arm alone.
                loser, winner = (arm, versus[arm]) if sign < 0 else (versus[arm], arm)
                found |= measure.worse_cases(loser, winner)
        return found

    def dearer(self, versus: Versus) -> Mask:
        """Some arm does worse on a guardrail of time or usage.

        Half of all cases do by chance, so one counts if it is past the budget, or if the arm regresses as a whole.
        """
        data, found = self._data, self._nothing()
        for measure in self._usage:
            metric = measure.metric
            for arm, gain in self._gains(measure, versus).items():
                if _regresses(measure, arm, versus[arm]):
                    found |= gain < 0
                elif metric.budget is not None:
                    past = metric.direction * (measure.reading.values - metric.budget) < 0
                    found |= (gain < 0) & cases_with(data, past & data.rows_of(arm))
        return found
