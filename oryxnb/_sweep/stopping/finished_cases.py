"""The finished prefix of a run, in its seeded order, which both early stopping and a race read."""

import dataclasses
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._core.run_info import RunInfo
from oryxnb._engine.plan.order import blocks
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._stats.intervals import Floats, Mask
from oryxnb._stats.sequential import look_schedule


class FinishedCases:
    """The metric's outcomes so far, in blocks.

    A block is one case, or a whole cluster if the cases are clustered. The sequential test places one bet per block,
    and tests the blocks at scheduled looks (interim analyses).

    Args:
        due: The rows that a run is about to work on. Each counts as unfinished until it is passed to `mark_finished`,
            even if it has an old error.

    Attributes:
        planned: The number of blocks in a whole run.
        seen: The number of blocks up to the end of the latest look.
        obstacle: Why the outcomes cannot be tested, if a look has found that they cannot.
    """

    def __init__(self, state: SweepState, settings: Settings, due: Collection[Row]) -> None:
        self.arms = [arm.name for arm in state.arms]
        self._state, self._settings, self._due = state, settings, set(due)
        case_blocks = blocks(state)
        self.planned = len(case_blocks)
        self.seen = self._look_start = 0
        self.obstacle: str | None = None
        self._looks = deque(look_schedule(self.planned))
        self._block_starts = [0, *accumulate(map(len, case_blocks))]
        self._max_block_size = max(map(len, case_blocks), default=1)
        self._rows: dict[int, list[Row]] = {case: [] for block in case_blocks for case in block}
        self._order = list(self._rows)
        for row in state.rows:
            self._rows[row.case].append(row)
        self._cases_finished = self._cases_read = 0
        self._cached_data: ResultData | None = None

        shape = len(self.arms), len(self._order)
        self._passes, self._at_worst, self._at_best = (np.full(shape, np.nan) for _ in range(3))
        self._eligible, self._excluded, self._not_binary = (np.zeros(shape, dtype=bool) for _ in range(3))

    def mark_finished(self, row: Row) -> None:
        self._due.discard(row)

    def cases_in(self, count: int) -> int:
        """Return the number of cases in the first `count` blocks."""
        return self._block_starts[count]

    def tried_after(self, count: int) -> tuple[str, ...]:
        """Return the names of the cases after the first `count` blocks that have a call."""
        later = (case for case in self._order[self._block_starts[count] :] if any(row.call for row in self._rows[case]))
        return tuple(str(self._state.spec.cases[case].name) for case in later)

    def finished_blocks(self, arms: Collection[int]) -> int:
        """Count the leading blocks that these arms have finished. Later calls may drop arms, but not add any."""
        while self._cases_finished < len(self._order):
            rows = self._rows[self._order[self._cases_finished]]
            if not all(self._is_finished(row) for row in rows if row.arm in arms):
                break
            self._cases_finished += 1
        return bisect_right(self._block_starts, self._cases_finished) - 1

    def _is_finished(self, row: Row) -> bool:
        if row.call is None or row in self._due:
            return False
        return not row.answered or all(row.score_state(position) != "due" for position in range(len(row.evaluators)))

    def take_look(self, arms: Sequence[int]) -> bool:
        """Move to the next look, and return True if the arms have finished its blocks and can be tested on them."""
        if self.obstacle or not self._looks or self._looks[0] > self.finished_blocks(arms):
            return False
        self._look_start, self.seen = self.seen, self._looks.popleft()
        if self._cases_read < self._block_starts[self.seen]:
            self._read_new_cases()
        cases = self._look_cases
        if self._not_binary[arms, cases].any():
            self.obstacle = "its metric is not a pass rate"
        elif (self._eligible[arms, cases].any(axis=0) & self._excluded[arms, cases].any(axis=0)).any():
            self.obstacle = "its metric's `where` takes different rows in different arms"
        return self.obstacle is None

    @property
    def _look_cases(self) -> slice:
        return slice(self._block_starts[self._look_start], self._block_starts[self.seen])

    def gains(self, arm: int) -> Floats:
        """Return the gain of `arm` over each arm in each block of the latest look, from -1 to 1.

        Unscored rows count as failures for `arm` and as passes for the other arm. A case that both lack adds nothing.
        """
        cases = self._look_cases
        either_scored = ~(np.isnan(self._passes[arm, cases]) & np.isnan(self._passes[:, cases]))
        by_case = np.nan_to_num(self._at_worst[arm, cases] - self._at_best[:, cases]) * either_scored
        by_block = np.add.reduceat(
            by_case, np.array(self._block_starts[self._look_start : self.seen]) - cases.start, axis=1
        )
        # Every block has the same divisor, so that all cases have equal weight, as they do in the metric.
        return by_block / self._max_block_size

    def data(self) -> ResultData:
        """Return the blocks seen so far as result data."""
        cases = self._block_starts[self.seen]
        if self._cached_data is None or len(self._cached_data.cases) < cases:
            self._cached_data = self._build_data(self._order[: self._cases_finished])
        return ResultData(self._cached_data.df[self._cached_data.case_codes < cases], self._cached_data.settings)

    def _build_data(self, cases: Sequence[int]) -> ResultData:
        rows = [
            dataclasses.replace(row, case=position) for position, case in enumerate(cases) for row in self._rows[case]
        ]
        table = dataclasses.replace(self._state.table, cases=[self._state.spec.cases[c] for c in cases], rows=rows)
        framed = to_frame(table)
        facts = RunInfo(
            arms=tuple(self.arms), complete=False, added=framed.added, parts=framed.parts, scorers=framed.scorers
        )
        return ResultData(framed.df, dataclasses.replace(self._settings, slices=(), facts=facts))

    def _read_new_cases(self) -> None:
        new_cases = slice(self._cases_read, self._cases_finished)
        self._cases_read = self._cases_finished
        with suppress(ColumnError):  # A misspelt column name is reported by the run itself.
            if measure := self._build_data(self._order[new_cases]).main:
                self._store_outcomes(measure, new_cases)

    def _store_outcomes(self, measure: Measure, cases: slice) -> None:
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
