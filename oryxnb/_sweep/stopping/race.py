"""`race=True`: reads the finished cases, in their seeded order, and drops each arm that is shown to be worse."""

from collections import deque
from collections.abc import Callable, Collection
from functools import cache, partial

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.estimator import Estimator
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.settings import Settings
from oryxnb._stats import sequential
from oryxnb._stats.sequential import Standings
from oryxnb._sweep.stopping.finished_cases import FinishedCases, check_comparison

# Wider than a verdict's intervals, since a guardrail is looked at many times and a dropped arm does not come back.
_GUARDRAIL_CONFIDENCE = 0.99


class Race:
    """A `StoppingRule` that ends one arm at a time."""

    def __init__(self, spec: Spec, settings: Settings) -> None:
        check_comparison("race=True", spec, settings)
        self._settings = settings

    def assess(self, state: SweepState) -> list[str]:
        test = _RacePass(state, self._settings, due=())
        test.advance()
        state.set_dropped(test.dropped())
        obstacle = test.cases.obstacle
        return [f"race=True could not tell the arms apart during this run, since {obstacle}."] if obstacle else []

    def watcher(self, state: SweepState, due: Collection[Row]) -> Callable[[Row], bool]:
        test = _RacePass(state, self._settings, due)

        def after_row(row: Row) -> bool:
            test.cases.reported(row)
            if test.advance():
                state.set_dropped(state.dropped | test.dropped())
            return False

        return after_row


class _RacePass:
    """One pass over the looks. An arm is its place among the sweep's."""

    def __init__(self, state: SweepState, settings: Settings, due: Collection[Row]) -> None:
        self.cases = FinishedCases(state, settings, due)
        self._state = state
        self._guardrails = [g for g in settings.deciding if g.budget is not None and g != settings.metric]
        names = self.cases.arms
        baseline = "baseline" if settings.baseline is None else settings.baseline
        self._standings = Standings(len(names), kept=names.index(baseline) if baseline in names else None)
        self._looks, self._at = deque(sequential.looks(self.cases.planned)), 0

    def advance(self) -> bool:
        """Take each look that the finished cases allow, and return whether any of them dropped an arm."""
        running = self._standings.running
        before = len(running)
        while len(running) > 1 and self._looks and self._looks[0] <= self.cases.finished(running):
            start, self._at = self._at, self._looks.popleft()
            if not self.cases.usable(running, start, self._at):
                self._looks.clear()
                break
            for arm in running:
                self._standings.add(arm, self.cases.gains(arm, start, self._at))
            self._standings.drop_beaten(partial(_may_replace, cache(self._budget_sides)))
        return len(running) < before

    def _budget_sides(self) -> list[list[int]]:
        """For each guardrail and arm: 1 if it is shown to be kept, -1 if shown to be broken, and otherwise 0."""
        if not self._guardrails:
            return []
        so_far = self.cases.data(self._at)
        try:
            measures = [Measure(so_far, guardrail) for guardrail in self._guardrails]
        except ColumnError:
            return [[0] * len(so_far.arms)]
        return [[_budget_side(measure, arm) for arm in range(len(so_far.arms))] for measure in measures]

    def dropped(self) -> dict[str, int]:
        """The cases that each beaten arm has run. One that had run them all lost nothing, so it is left out."""
        found = {}
        for arm, name in enumerate(self.cases.arms):
            rows = self._state.rows_of(arm)
            if arm not in self._standings.running and any(row.call is None for row in rows):
                found[name] = len({row.case for row in rows if row.call is not None})
        return found


def _budget_side(measure: Measure, arm: int) -> int:
    """Unscored rows count against either finding."""
    metric, budget, missing = measure.metric, measure.metric.budget, measure.missing & measure.is_rate
    assert budget is not None

    def room(estimator: Estimator) -> list[float]:
        estimate = estimator.estimates(arm, _GUARDRAIL_CONFIDENCE)[0]
        return [metric.direction * (end - budget) for end in (estimate.low, estimate.high)]

    if all(each >= 0 for each in room(measure.assuming(missing))):
        return 1
    return -1 if all(each < 0 for each in room(measure.assuming(np.zeros_like(missing), missing))) else 0


def _may_replace(budget_sides: Callable[[], list[list[int]]], rival: int, arm: int) -> bool:
    """An arm that might be the best to keep its guardrails gives way only to one that is shown to keep them all."""
    sides = budget_sides()
    return any(each[arm] < 0 for each in sides) or all(each[rival] > 0 for each in sides)
