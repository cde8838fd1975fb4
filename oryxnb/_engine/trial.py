"""One call with its scores, as a check shows it."""

from dataclasses import dataclass
from typing import Any

from oryxnb._engine.bill import costs
from oryxnb._engine.frame import results_of
from oryxnb._engine.run import Run
from oryxnb._engine.sheet import Row
from oryxnb._store.classes import Classes
from oryxnb._store.codec import decode


@dataclass(frozen=True, kw_only=True, repr=False)
class Trial:
    """`oryxnb.CallCheck` documents this."""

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

    @property
    def ok(self) -> bool:
        """Whether the target and its evaluators ran without an error. A low score is still ok."""
        return self.error is None


def trial_of(run: Run, row: Row) -> Trial:
    """What a one-row run came to."""
    arm, case = run.ledger.arms[row.arm], run.ledger.spec.cases[row.case]
    body: dict[str, Any] = row.call.body if row.call else {"error": "The check was stopped."}
    failures = [(body["error"], body.get("frames", ""))] if "error" in body else []
    scores, reasons, unscored = {}, dict[str, str](), []
    for place, (use, record) in enumerate(zip(row.uses, row.scores, strict=True) if row.answered else ()):
        if record and record.error:
            failures.append((f"{use.name}: {record.error}", record.body["frames"]))
        elif record and row.state(place) == "done" and record.body["results"]:
            for name, value, reason in results_of(use.name, record):
                scores[name] = value
                reasons |= {name: reason} if reason else {}
        else:
            unscored.append(use.name)
    if run.stopped and run.stopped[1]:
        failures.insert(len(failures) if run.clerk.made and row.call else 0, (run.stopped[1], ""))
    error, frames = failures[0] if failures else (None, "")
    return Trial(
        arm=arm.name,
        case_name=str(case.name),
        inputs=case.inputs,
        expected=case.expected_output,
        answered=row.answered,
        output=decode(body.get("output"), Classes(arm.identity.code.classes)),
        error=error,
        traceback=frames,
        scores=scores,
        reasons=reasons,
        unscored=tuple(unscored),
        duration=body.get("duration", 0.0),
        cost=next(iter(costs([row.call])), None),
        stored=row.answered and not run.clerk.call_metrics,
    )
