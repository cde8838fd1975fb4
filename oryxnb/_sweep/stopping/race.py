"""`race=True`: tests the finished cases, in their seeded order, and drops each arm that is shown to be worse."""

from collections.abc import Callable, Collection
from functools import cache, partial

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.estimator import Estimator
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.settings import Settings
from oryxnb._stats.sequential import Standings
from oryxnb._sweep.stopping.finished_cases import FinishedCases

# Wider than a verdict's intervals, since a guardrail is tested many times and dropping an arm is final.
_GUARDRAIL_CONFIDENCE = 0.99


class Race:
    """One pass of the sequential test that drops one arm at a time. Arms are identified by index."""

    def __init__(self, settings: Settings, state: SweepState, due: Collection[Row] = ()) -> None:
        self._cases = FinishedCases(state, settings, due)
        self._state = state
        self._guardrails = [
            metric for metric in settings.deciding if metric.budget is not None and metric != settings.metric
        ]
        names = self._cases.arms
        baseline = "baseline" if settings.baseline is None else settings.baseline
        self._standings = Standings(len(names), kept=names.index(baseline) if baseline in names else None)

    def assess(self) -> list[str]:
        """Test the finished rows, update the state, and return any warnings for the result."""
        self._advance()
        self._state.set_dropped(self._dropped())
        obstacle = self._cases.obstacle
        return [f"race=True could not tell the arms apart during this run, since {obstacle}."] if obstacle else []

    def after_row(self, row: Row) -> bool:
        """Take in a row that the run has finished. Return False, since a race never stops the whole run."""
        self._cases.mark_finished(row)
        if self._advance():
            self._state.set_dropped(self._state.dropped | self._dropped())
        return False

    def _advance(self) -> bool:
        """Take each look that the finished cases allow, and return whether any of them dropped an arm."""
        running = self._standings.running
        count_before = len(running)
        while len(running) > 1 and self._cases.take_look(running):
            for arm in running:
                self._standings.add(arm, self._cases.gains(arm))
            self._standings.drop_beaten(partial(_may_replace, cache(self._budget_sides)))
        return len(running) < count_before

    def _budget_sides(self) -> list[list[int]]:
        """Return `_budget_side` for each guardrail and arm."""
        if not self._guardrails:
            return []
        data = self._cases.data()
        try:
            measures = [Measure(data, guardrail) for guardrail in self._guardrails]
        except ColumnError:
            return [[0] * len(data.arms)]
        return [[_budget_side(measure, arm) for arm in range(len(data.arms))] for measure in measures]

    def _dropped(self) -> dict[str, int]:
        """Return each dropped arm's case count. An arm that had already run every case is left out."""
        case_counts = {}
        for arm, name in enumerate(self._cases.arms):
            rows = self._state.rows_of(arm)
            if arm not in self._standings.running and any(row.call is None for row in rows):
                case_counts[name] = len({row.case for row in rows if row.call is not None})
        return case_counts


def _budget_side(measure: Measure, arm: int) -> int:
    """Return 1 if the arm is shown to be within the budget, -1 if it is shown to break it, and otherwise 0.

    Unscored rows count against either conclusion.
    """
    metric, budget = measure.metric, measure.metric.budget
    missing = measure.missing & measure.is_rate
    assert budget is not None

    def margins(estimator: Estimator) -> list[float]:
        estimate = estimator.estimates(arm, _GUARDRAIL_CONFIDENCE)[0]
        return [metric.direction * (end - budget) for end in (estimate.low, estimate.high)]

    if all(margin >= 0 for margin in margins(measure.estimator_assuming(missing))):
        return 1
    if all(margin < 0 for margin in margins(measure.estimator_assuming(np.zeros_like(missing), missing))):
        return -1
    return 0


def _may_replace(budget_sides: Callable[[], list[list[int]]], rival: int, arm: int) -> bool:
    """Return whether `arm` may be dropped in favour of `rival`.

    Unless `arm` is shown to break a guardrail, it might be the best arm that meets them all, so `rival` must be shown
    to meet them all.
    """
    sides = budget_sides()
    return any(by_arm[arm] < 0 for by_arm in sides) or all(by_arm[rival] > 0 for by_arm in sides)
