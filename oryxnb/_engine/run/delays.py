"""The calls that are under way, and what is holding any of them up."""

from dataclasses import dataclass, field
from time import monotonic, time

from oryxnb._engine.capture.failures import CallFailure
from oryxnb._engine.run.progress import Delay, DelayCause
from oryxnb._gateway.log import Recording, unresolved
from oryxnb._gateway.providers.problems import Problem

PATIENCE_S = 10.0
_TIMES_THE_USUAL = 5


@dataclass(kw_only=True, slots=True, eq=False)
class UnderWay:
    """One billed call, from its first attempt to the end of its last.

    Attributes:
        sent: When the attempt in flight began, or None between attempts.
        failure: What ended the attempt before, and `again` when the next may start.
    """

    recording: Recording
    began: float = field(default_factory=monotonic)
    sent: float | None = None
    failure: CallFailure | None = None
    again: float | None = None


def delays(calls: list[UnderWay], usual_s: float) -> tuple[Delay, ...]:
    """The calls that are held up, by cause. `usual_s` is how long a call that succeeds has been taking."""
    patience, by_cause = max(PATIENCE_S, _TIMES_THE_USUAL * usual_s), dict[DelayCause, list[Delay]]()
    for call in calls:
        if delay := _delay(call, patience):
            by_cause.setdefault(delay.cause, []).append(delay)
    return tuple(
        Delay(
            cause=cause,
            calls=len(held),
            seconds=max(each.seconds for each in held),
            detail=next((each.detail for each in held if each.detail), ""),
            resumes_in=min((each.resumes_in for each in held if each.resumes_in is not None), default=None),
        )
        for cause, held in by_cause.items()
    )


def cause_of(problem: Problem | None) -> DelayCause:
    if problem is None:
        return "no_answer"
    return "rate_limit" if problem.cause == "rate_limit" else "outage"


def _delay(call: UnderWay, patience: float) -> Delay | None:
    now, sent, failure, again = monotonic(), call.sent, call.failure, call.again
    log = call.recording.live
    exchanges = list(log.exchanges) if log else []

    def held(problem: Problem | None, detail: str, resumes_in: float | None) -> Delay:
        due = resumes_in if resumes_in is not None and resumes_in > 0 else None
        return Delay(cause=cause_of(problem), calls=1, seconds=now - call.began, detail=detail, resumes_in=due)

    # The SDK is waiting to send a request again, or has just done so.
    for request in reversed(unresolved(exchanges)):
        problem = request.problem
        if problem and problem.cause in ("rate_limit", "outage") and request.prompt == exchanges[-1].prompt:
            waited = time() - request.started - request.duration
            return held(problem, problem.message, problem.retry_after and problem.retry_after - waited)
    if sent is not None:
        # A call of many steps, or a stream that flows, is slow and yet being answered.
        silent = min(now - sent, time() - log.heard) if log else now - sent
        if silent > patience:
            return held(None, "", None)
    if failure is None:
        return None
    detail = failure.problem.message if failure.problem else failure.message
    return held(failure.problem, detail, again and again - now)
