"""The result of checking one call: its output and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from oryxnb._core.codec import decode
from oryxnb._core.steps import Step
from oryxnb._core.stored_classes import Classes
from oryxnb._engine.plan.estimate import measured_costs
from oryxnb._engine.run.run import Run
from oryxnb._engine.state import replay
from oryxnb._engine.state.frame import results_of
from oryxnb._engine.state.rows import Row
from oryxnb._gateway.transcripts import StoredTranscripts
from oryxnb._store.work import CallRecord


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckedCall:
    """The data of an `oryxnb.CallCheck`, which documents the fields."""

    arm: str
    case_name: str
    inputs: Any
    expected: Any
    answered: bool
    output: Any
    error: str | None
    traceback: str
    scores: dict[str, Any]
    reasons: dict[str, str]
    unscored: tuple[str, ...]
    duration: float
    cost: float | None
    stored: bool
    steps: Sequence[Step] = ()

    @property
    def ok(self) -> bool:
        """Whether the target and its evaluators ran without an error. A low score is still ok."""
        return self.error is None


def checked_call_of(run: Run, row: Row) -> CheckedCall:
    """Build the result of a run that had a single row."""
    arm, case = run.state.arms[row.arm], run.state.spec.cases[row.case]
    call = row.call or CallRecord(key="", error="The check was stopped.")
    failures = [(call.error, call.frames)] if call.error else []
    scores, reasons, unscored = {}, dict[str, str](), []
    for index, (evaluator, record) in enumerate(zip(row.evaluators, row.scores, strict=True) if row.answered else ()):
        if record and record.error:
            failures.append((f"{evaluator.name}: {record.error}", record.frames))
        elif record and row.score_state(index) == "done" and record.results:
            for name, value, reason in results_of(evaluator.name, record):
                scores[name] = value
                if reason:
                    reasons[name] = reason
        else:
            unscored.append(evaluator.name)
    if run.stopped and run.stopped[1]:
        # Only the first failure is shown, and the reason for stopping takes priority if the run stored nothing.
        failures.insert(len(failures) if run.recorder.new_keys and row.call else 0, (run.stopped[1], ""))
    error, frames = failures[0] if failures else (None, "")
    transcripts = StoredTranscripts(
        run.state.spec.store, lambda: [*replay.table_listing(replace(run.state.table, rows=[row]))]
    )
    return CheckedCall(
        steps=transcripts.steps(arm.name, str(case.name), row.rep),
        arm=arm.name,
        case_name=str(case.name),
        inputs=case.inputs,
        expected=case.expected_output,
        answered=row.answered,
        output=decode(call.output, Classes(arm.identity.code.classes)),
        error=error,
        traceback=frames,
        scores=scores,
        reasons=reasons,
        unscored=tuple(unscored),
        duration=call.duration,
        cost=next(iter(measured_costs([row.call])), None) if row.call else run.paid,
        stored=row.is_final and not run.recorder.checker.call_metrics,
    )
