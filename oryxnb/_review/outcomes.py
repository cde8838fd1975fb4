"""Finds the cases on which arms differ, regress or improve."""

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
    """Map each arm to its baseline: the first arm or, in combined results, the arm's earlier version."""
    pairs = {arm: versus for arm, versus in data.settings.pairs if arm in arms and versus in arms}
    if pairs and arms[0] not in pairs and set(arms) == {*pairs, *pairs.values()}:
        return pairs
    return dict.fromkeys(arms[1:], arms[0]) if arms else {}


def _regresses(measure: Measure, arm: str, versus: str) -> bool:
    return any(
        comparison.worse if comparison.arm == arm else comparison.better
        for comparison in measure.comparisons
        if {comparison.arm, comparison.versus} == {arm, versus}
    )


class Outcomes:
    """Computes masks of the cases or rows on which arms differ.

    Attributes:
        measures: The measures that decide the verdict, fields included, except guardrails on time and usage.
    """

    def __init__(self, data: ResultData, row_values: RowValues) -> None:
        self._data, self._row_values = data, row_values
        # These differ on every call, so they would make every case a disagreement.
        self._usage = [m for m in data.deciding if m.metric.column in column_names.AMOUNTS and m is not data.main]
        coverages = [measure.metric.coverage for measure in data.measures]
        relevant = [measure for measure in data.measures if measure in data.deciding or measure.metric in coverages]
        self.measures = [measure for measure in relevant if measure not in self._usage] + data.deciding_fields

    @cached_property
    def _compared_values(self) -> list[Floats]:
        """Each measure's values by row or, if there is no metric, a code for each row's output."""
        data = self._data
        if self.measures:
            return [measure.reading.values for measure in self.measures]
        outputs = (canonical(self._row_values.value(column_names.OUTPUT, row)) for row in range(len(data.df)))
        return [np.where(data.errored, np.nan, cells.encode(outputs)[0])]

    @cached_property
    def _slots(self) -> Codes:
        """An id for each row's case and repeat, which is the same in every arm."""
        repeat = self._row_values.repeat
        slots: Codes = self._data.case_codes * (int(repeat.max(initial=0)) + 1) + repeat
        return slots

    def same_repeat(self, rows: Mask) -> Mask:
        """Extend `rows` to the same cases and repeats in every arm."""
        return np.isin(self._slots, self._slots[rows])

    def differing_rows(self, versus: Versus) -> Mask:
        """Mark at least one row of each repeat that differs among a baseline and the arms compared with it."""
        data, slots, differing = self._data, self._slots, np.zeros(len(self._data.df), dtype=bool)
        for baseline in set(versus.values()):
            group = [baseline, *(arm for arm in versus if versus[arm] == baseline)]
            in_group = np.isin(data.arm_codes, [data.arms.index(arm) for arm in group])
            for values in self._compared_values:
                rows = in_group & ~np.isnan(values)
                # Each slot keeps the value of an arbitrary arm, and the arms differ if any value is unequal to it.
                reference = np.empty(int(slots.max(initial=0)) + 1)
                reference[slots[rows]] = values[rows]
                differing |= rows & (values != reference[slots])
        return differing

    def _gains(self, measure: Measure, versus: Versus) -> dict[str, Floats]:
        """Return each arm's improvement over its baseline, by case."""
        data = self._data
        grid = data.grid(measure.reading.values, ~data.holdout, is_rate=measure.is_rate)
        gains = {}
        for arm, baseline in versus.items():
            gain = measure.metric.direction * (grid.means[data.arms.index(arm)] - grid.means[data.arms.index(baseline)])
            gains[arm] = np.where(np.abs(gain) > grid.scale * 1e-12, gain, 0.0)
        return gains

    def changed_cases(self, measures: Sequence[Measure], versus: Versus, sign: int) -> Mask:
        """Mark the cases on which some arm does better (`sign` 1) or worse (`sign` -1) on one of the measures."""
        changed = np.zeros(len(self._data.cases), dtype=bool)
        for measure in measures:
            for arm, gain in self._gains(measure, versus).items():
                changed |= sign * gain > 0
                # With a metric such as precision, a case may count in only one arm.
                loser, winner = (arm, versus[arm]) if sign < 0 else (versus[arm], arm)
                changed |= measure.worse_cases(loser, winner)
        return changed

    def usage_regressions(self, versus: Versus) -> Mask:
        """Mark the cases on which some arm does worse on a time or usage guardrail.

        Half do so by chance, so a case counts only if it is over budget or the arm regresses as a whole.
        """
        data, worse = self._data, np.zeros(len(self._data.cases), dtype=bool)
        for measure in self._usage:
            metric = measure.metric
            for arm, gain in self._gains(measure, versus).items():
                if _regresses(measure, arm, versus[arm]):
                    worse |= gain < 0
                elif metric.budget is not None:
                    over_budget = metric.direction * (measure.reading.values - metric.budget) < 0
                    worse |= (gain < 0) & cases_with(data, over_budget & data.rows_of(arm))
        return worse
