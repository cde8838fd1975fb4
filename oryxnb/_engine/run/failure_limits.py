"""When so much has failed that going on would only waste money."""

from collections import Counter

from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture.failures import CallFailure
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState

ENOUGH_TO_JUDGE = 10
_ENOUGH_UNSTORABLE = 3


class FailureLimits:
    """Counts one run's failures.

    Attributes:
        failures: Those of the target, in order.
        notes: Warnings for the result.
    """

    def __init__(self, state: SweepState, *, mind_the_rate: bool) -> None:
        self.failures: list[CallFailure] = []
        self.notes: list[str] = []
        self._state, self._mind_the_rate = state, mind_the_rate
        self._answered = sum(row.settled for row in state.rows)
        self._refused = 0  # In a row.
        self._unstorable = Counter[int]()
        self._refusals = Counter[str]()

    def after_call(self, row: Row, failure: CallFailure | None) -> tuple[StopCause, str] | None:
        """Count a call, and say why the run must stop, if it must."""
        # A request that moderation refused is the case's doing, and no sign that the rest will fail.
        if failure is None or (failure.problem and failure.problem.cause == "refused"):
            self._answered += 1
            self._refused = 0
        else:
            self._refused = self._refused + 1 if failure.kind == "auth" else 0
            self.failures.append(failure)
            if failure.kind == "unstorable" and self._nothing_can_be_stored(row.arm):
                return "store", f"Case {self._state.spec.cases[row.case].name!r}: {failure.message}"
        return self._past_the_rate() if self.failures and self._mind_the_rate else None

    def _nothing_can_be_stored(self, arm: int) -> bool:
        """One odd output fails its own row. A few in a row, and no other, are what the target returns."""
        self._unstorable[arm] += 1
        rows = self._state.rows_of(arm)
        return self._unstorable[arm] == min(_ENOUGH_UNSTORABLE, len(rows)) and not any(row.answered for row in rows)

    def _past_the_rate(self) -> tuple[StopCause, str] | None:
        failed, limit = len(self.failures), self._state.spec.max_failure_rate
        tried = failed + self._answered
        # Calls made while the key was good, or the quota lasted, must not excuse going on now that all are refused.
        if self._refused >= ENOUGH_TO_JUDGE and limit < 1:
            return "failure_rate", self.failures[-1].message
        if tried < ENOUGH_TO_JUDGE or failed <= limit * tried + 1e-9:
            return None
        message = Counter(each.message for each in self.failures).most_common(1)[0][0]
        detail = f"{failed} of {tried} calls failed, more than max_failure_rate={limit:g}. Most often: {message}"
        return "failure_rate", detail

    def hopeless(self, judge: str) -> bool:
        """Whether a judge has been refused so often in a row that it is not tried further."""
        return self._refusals[judge] >= ENOUGH_TO_JUDGE and self._state.spec.max_failure_rate < 1

    def after_judge(self, judge: str, failure: CallFailure | None) -> None:
        if failure is None and not self.hopeless(judge):
            self._refusals[judge] = 0
        elif failure and failure.kind == "auth":
            self._refusals[judge] += 1
            if self._refusals[judge] == ENOUGH_TO_JUDGE and self.hopeless(judge):
                self.notes.append(
                    f"{judge} was refused on {ENOUGH_TO_JUDGE} calls in a row, so it was not tried further. "
                    + failure.message
                )
