"""What early stopping and a race both read: the finished start of a run, in its seeded order."""

import dataclasses
from bisect import bisect_right
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from oryxnb._core.errors import ColumnError, SetupError
from oryxnb._core.run_info import RunInfo
from oryxnb._engine.plan.order import blocks
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._stats.intervals import Floats, Mask


def check_comparison(option: str, spec: Spec, settings: Settings) -> None:
    """Refuse a sweep that betting on each case's pass or failure cannot settle."""
    metric = settings.metric
    if metric is None or len(spec.targets) < 2:
        raise SetupError(f"{option} settles a comparison, so it needs a metric and two or more arms.")
    if metric.statistic is not None:
        raise SetupError(
            f"{option} bets on each case's pass or failure, and {metric.label!r} is computed from all the cases at "
            "once. Remove the option, or make a pass rate the metric and this a guardrail."
        )
    if metric.unit is not None or metric.scale is not None:
        raise SetupError(f"{option} needs a pass rate, and {metric.label!r} is a mean. Remove one.")
    if metric.by_people:
        raise SetupError(f"{option} decides during the run, and people label {metric.label!r} after it. Remove one.")


class FinishedCases:
    """The metric's outcomes so far. They come in blocks, each a case or else a whole cluster, and a bet is on a block.

    Args:
        due: The rows that a run is about to work on. Each is unfinished until `reported`, even if it has an old error.

    Attributes:
        planned: The number of blocks in a whole run.
        obstacle: Why the outcomes cannot be bet on, once `usable` has found that.
    """

    def __init__(self, state: SweepState, settings: Settings, due: Collection[Row] = ()) -> None:
        self.arms = [arm.name for arm in state.arms]
        self._state, self._settings, self._due = state, settings, set(due)
        in_blocks = blocks(state)
        self.planned = len(in_blocks)
        self.obstacle: str | None = None
        self._starts = [0, *accumulate(map(len, in_blocks))]
        self._largest = max(map(len, in_blocks), default=1)
        self._rows: dict[int, list[Row]] = {case: [] for block in in_blocks for case in block}
        self._order = list(self._rows)
        for row in state.rows:
            self._rows[row.case].append(row)
        self._finished = self._read = 0
        self._so_far: ResultData | None = None

        shape = len(self.arms), len(self._order)
        self._passes, self._at_worst, self._at_best = (np.full(shape, np.nan) for _ in range(3))
        self._eligible, self._excluded, self._not_binary = (np.zeros(shape, dtype=bool) for _ in range(3))

    def reported(self, row: Row) -> None:
        self._due.discard(row)

    def cases_in(self, count: int) -> int:
        """The number of cases in the first `count` blocks."""
        return self._starts[count]

    def tried_after(self, count: int) -> tuple[str, ...]:
        """The names of the cases past the first `count` blocks that have a call."""
        later = (case for case in self._order[self._starts[count] :] if any(row.call for row in self._rows[case]))
        return tuple(str(self._state.spec.cases[case].name) for case in later)

    def finished(self, arms: Collection[int]) -> int:
        """How many blocks these arms have finished, with no gap. Later calls may name fewer arms, but no others."""
        while self._finished < len(self._order):
            rows = self._rows[self._order[self._finished]]
            if not all(self._is_finished(row) for row in rows if row.arm in arms):
                break
            self._finished += 1
        return bisect_right(self._starts, self._finished) - 1

    def _is_finished(self, row: Row) -> bool:
        if row.call is None or row in self._due:
            return False
        return not row.answered or all(row.state(place) != "due" for place in range(len(row.uses)))

    def usable(self, arms: Sequence[int], start: int, stop: int) -> bool:
        """Read these finished blocks, and say whether the arms' outcomes in them can be paired and bet on."""
        if self._read < self._starts[stop]:
            self._read_new_cases()
        cases = slice(self._starts[start], self._starts[stop])
        if self._not_binary[arms, cases].any():
            self.obstacle = "its metric is not a pass rate"
        elif (self._eligible[arms, cases].any(axis=0) & self._excluded[arms, cases].any(axis=0)).any():
            self.obstacle = "its metric's `where` takes different rows in different arms"
        return self.obstacle is None

    def gains(self, arm: int, start: int, stop: int) -> Floats:
        """What `arm` gained on each arm in each of these blocks, from -1 to 1.

        Its own unscored rows count as failures, and the others' as passes. A case that both lack adds nothing.
        """
        cases = slice(self._starts[start], self._starts[stop])
        either = ~(np.isnan(self._passes[arm, cases]) & np.isnan(self._passes[:, cases]))
        by_case = np.nan_to_num(self._at_worst[arm, cases] - self._at_best[:, cases]) * either
        by_block = np.add.reduceat(by_case, np.array(self._starts[start:stop]) - cases.start, axis=1)
        # One divisor for all, so that every case weighs the same, as it does in the metric.
        return by_block / self._largest

    def data(self, stop: int) -> ResultData:
        """The first `stop` blocks, as a result."""
        cases = self._starts[stop]
        if self._so_far is None or len(self._so_far.cases) < cases:
            self._so_far = self._data(self._order[: self._finished])
        return ResultData(self._so_far.df[self._so_far.case_codes < cases], self._so_far.settings)

    def _data(self, cases: Sequence[int]) -> ResultData:
        rows = [dataclasses.replace(row, case=place) for place, case in enumerate(cases) for row in self._rows[case]]
        table = dataclasses.replace(self._state.table, cases=[self._state.spec.cases[c] for c in cases], rows=rows)
        framed = to_frame(table)
        facts = RunInfo(
            arms=tuple(self.arms), complete=False, added=framed.added, parts=framed.parts, scorers=framed.scorers
        )
        return ResultData(framed.df, dataclasses.replace(self._settings, slices=(), facts=facts))

    def _read_new_cases(self) -> None:
        new = slice(self._read, self._finished)
        self._read = self._finished
        with suppress(ColumnError):  # A slip in a column's name is reported by the run itself.
            if measure := self._data(self._order[new]).main:
                self._take(measure, new)

    def _take(self, measure: Measure, cases: slice) -> None:
        data, reading = measure.data, measure.reading
        passes = reading.values if measure.metric.higher_is_better else 1 - reading.values

        def by_case(values: Floats) -> Floats:
            return data.grid(values, data.counted, is_rate=True).means

        def has(rows: Mask) -> Mask:
            return by_case(rows.astype(float)) > 0

        self._passes[:, cases] = by_case(passes)
        self._at_worst[:, cases] = by_case(np.where(reading.unscored, 0, passes))
        self._at_best[:, cases] = by_case(np.where(measure.missing, 1, passes))
        self._eligible[:, cases] = has(reading.eligible)
        self._excluded[:, cases] = has(reading.excluded)
        self._not_binary[:, cases] = has((passes != 0) & (passes != 1) & ~np.isnan(passes))
