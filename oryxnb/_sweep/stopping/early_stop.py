"""`stop_early=True`: tests the finished cases, in their seeded order, and stops once the comparison is settled."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._core.run_info import SequentialTest
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.settings import Settings
from oryxnb._stats import sequential
from oryxnb._sweep.stopping.finished_cases import FinishedCases


class EarlyStop:
    """One pass of the sequential test that ends the whole run. A pair is two arm indices."""

    def __init__(self, settings: Settings, state: SweepState, due: Collection[Row] = ()) -> None:
        self._cases = FinishedCases(state, settings, due)
        self._state, self._settings = state, settings
        self._arms = range(len(state.arms))
        self._pairs = list(combinations(self._arms, 2))
        if settings.baseline is not None:
            baseline = self._cases.arms.index(settings.baseline)
            self._pairs = [(arm, baseline) for arm in self._arms if arm != baseline]
        self._threshold = sequential.EVIDENCE_THRESHOLD * len(self._pairs)
        self._gains = {pair: np.empty((2, 0)) for pair in self._pairs}
        self._evidence: dict[tuple[int, int], float] = {}
        self._stopped = False

    def assess(self) -> list[str]:
        """Test the finished rows, update the state, and return any warnings for the result."""
        self._advance()
        self._state.set_sequential(self._outcome())
        obstacle = self._cases.obstacle
        return [f"stop_early=True could not stop this run, since {obstacle}."] if obstacle else []

    def after_row(self, row: Row) -> bool:
        """Take in a row that the run has finished, and return whether the run may stop."""
        self._cases.mark_finished(row)
        if self._advance():
            self._state.set_sequential(self._outcome())
        return self._state.stopped_early

    def _advance(self) -> bool:
        """Take each look that the finished cases allow, and return whether one has stopped the run."""
        while not self._stopped and self._cases.take_look(self._arms):
            gains = [self._cases.gains(arm) for arm in self._arms]
            for arm, versus in self._pairs:
                pair_gains = self._gains[arm, versus] = np.hstack(
                    [self._gains[arm, versus], [gains[arm][versus], gains[versus][arm]]]
                )
                self._evidence[arm, versus] = sequential.e_value(*pair_gains)
            self._stopped = self._comparison_settled() and self._guardrails_decided()
        return self._stopped

    def _comparison_settled(self) -> bool:
        """Return whether every pair is decided or, with no baseline, one arm has beaten all the others."""
        settled = [pair for pair in self._pairs if self._evidence[pair] >= self._threshold]
        ahead = [pair[int(self._gains[pair].sum(axis=1).argmax())] for pair in settled]
        has_leader = any(ahead.count(arm) == len(self._arms) - 1 for arm in ahead)
        return len(settled) == len(self._pairs) or (self._settings.baseline is None and has_leader)

    def _guardrails_decided(self) -> bool:
        main = self._settings.metric
        guardrails = [metric for metric in self._settings.deciding if metric.budget is not None or metric is not main]
        if not guardrails:
            return True
        data = self._cases.data()
        try:
            return all(_is_decided(Measure(data, guardrail)) for guardrail in guardrails)
        except ColumnError:
            return False

    def _outcome(self) -> SequentialTest:
        names, cases = self._cases.arms, self._cases
        evidence = tuple((names[arm], names[versus], value) for (arm, versus), value in self._evidence.items())
        saved = sum(row.call is None for row in self._state.rows) if self._stopped else 0
        # If every call is stored anyway, use them all for more precise estimates.
        used = cases.seen if saved else cases.finished_blocks(self._arms)
        return SequentialTest(
            stopped=self._stopped,
            cases=cases.cases_in(used),
            planned_cases=cases.cases_in(cases.planned),
            calls_saved=saved,
            evidence=evidence if self._stopped else (),
            threshold=self._threshold,
            final_alpha=sequential.FINAL_ALPHA,
            unused_cases=cases.tried_after(used) if saved else (),
        )


def _is_decided(guardrail: Measure) -> bool:
    """Return whether each arm's interval lies entirely on one side of the budget.

    With no budget, every arm must be measured, and none may be behind by a difference that is not yet significant.
    """
    budget = guardrail.metric.budget
    if budget is None and guardrail.is_rate and any(c.gain < 0 and not c.significant for c in guardrail.comparisons):
        return False
    for arm, estimate in guardrail.estimates.items():
        spans_budget = budget is not None and estimate.low < budget < estimate.high
        if spans_budget or guardrail.budget_state(arm) in ("unmeasured", "not demonstrated"):
            return False
    return True
