"""Decides when failures should stop a run, or stop it from trying a judge."""

from collections import Counter

from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture.failures import CallFailure
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState

MIN_CALLS_TO_STOP = 10
_MAX_UNSTORABLE = 3


class FailureLimits:
    """Counts one run's failures.

    Attributes:
        failures: The target's failures, in order.
        notes: Warnings for the result.
        deferred: The rows whose call is waiting for a batch. They count as tried, since those that fail end first.
    """

    def __init__(self, state: SweepState, *, check_rate: bool) -> None:
        self.failures: list[CallFailure] = []
        self.notes: list[str] = []
        self.deferred: set[Row] = set()
        self._state, self._check_rate = state, check_rate
        self._answered = sum(row.is_final and not (row.call and row.call.given) for row in state.rows)
        self._consecutive_auth_failures = 0
        self._unstorable = Counter[int]()
        self._judge_auth_failures = Counter[str]()

    def after_call(self, row: Row, failure: CallFailure | None) -> tuple[StopCause, str] | None:
        """Count a call. Return the cause and message if the run must stop."""
        self.deferred.discard(row)
        # A refusal by moderation is specific to the case, and no sign that other calls will fail.
        if failure is None or (failure.problem and failure.problem.cause == "refused"):
            self._answered += 1
            self._consecutive_auth_failures = 0
        else:
            self._consecutive_auth_failures = self._consecutive_auth_failures + 1 if failure.kind == "auth" else 0
            self.failures.append(failure)
            if failure.kind == "unstorable" and self._nothing_can_be_stored(row.arm):
                return "store", f"Case {self._state.spec.cases[row.case].name!r}: {failure.message}"
        return self._check_failure_rate() if self.failures and self._check_rate else None

    def _nothing_can_be_stored(self, arm: int) -> bool:
        """Count an unstorable output, and return whether the arm seems to return nothing else.

        A single unstorable output fails only its row. Several, with no stored answer at all, stop the run.
        """
        self._unstorable[arm] += 1
        rows = self._state.rows_of(arm)
        return self._unstorable[arm] == min(_MAX_UNSTORABLE, len(rows)) and not any(row.answered for row in rows)

    def _check_failure_rate(self) -> tuple[StopCause, str] | None:
        failed, limit = len(self.failures), self._state.spec.max_failure_rate
        tried = failed + self._answered + len(self.deferred)
        # Earlier successes must not keep the run going once the key is refused or the quota is exhausted.
        if self._consecutive_auth_failures >= MIN_CALLS_TO_STOP and limit < 1:
            return "failure_rate", self.failures[-1].message
        if tried < MIN_CALLS_TO_STOP or failed <= limit * tried + 1e-9:
            return None
        message = Counter(failure.message for failure in self.failures).most_common(1)[0][0]
        detail = f"{failed} of {tried} calls failed, more than max_failure_rate={limit:g}. Most often: {message}"
        if any(failure.message == message and "ValueError" in failure.raised for failure in self.failures):
            detail += "\nIf that means a bad answer, such as invalid JSON, name the exception in count_as_wrong=."
        return "failure_rate", detail

    def has_given_up_on(self, judge: str) -> bool:
        """Return whether a judge has been refused so many times in a row that it is no longer tried."""
        return self._judge_auth_failures[judge] >= MIN_CALLS_TO_STOP and self._state.spec.max_failure_rate < 1

    def after_judge(self, judge: str, failure: CallFailure | None) -> None:
        if failure is None and not self.has_given_up_on(judge):
            self._judge_auth_failures[judge] = 0
        elif failure and failure.kind == "auth":
            self._judge_auth_failures[judge] += 1
            if self._judge_auth_failures[judge] == MIN_CALLS_TO_STOP and self.has_given_up_on(judge):
                self.notes.append(
                    f"{judge} was refused on {MIN_CALLS_TO_STOP} calls in a row, so it was not tried further. "
                    + failure.message
                )
