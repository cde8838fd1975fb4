"""Tracks the active calls, and what is delaying any of them."""

from dataclasses import dataclass, field
from time import monotonic, time

from oryxnb._engine.capture.failures import CallFailure
from oryxnb._engine.run.progress import Delay, DelayCause
from oryxnb._gateway.log import Recording, unresolved_failures
from oryxnb._gateway.providers.problems import Problem

MIN_SILENCE_S = 10.0
_SLOW_CALL_FACTOR = 5


@dataclass(kw_only=True, slots=True, eq=False)
class ActiveCall:
    """One billed call, from the start of its first attempt to the end of its last.

    Attributes:
        sent_at: When the attempt in flight began, or None between attempts.
        failure: What ended the previous attempt.
        retry_at: When the next attempt may start.
    """

    recording: Recording
    started_at: float = field(default_factory=monotonic)
    sent_at: float | None = None
    failure: CallFailure | None = None
    retry_at: float | None = None


def current_delays(calls: list[ActiveCall], typical_s: float) -> tuple[Delay, ...]:
    """Return the delayed calls, grouped by cause. `typical_s` is the mean duration of a successful call so far."""
    max_silence_s = max(MIN_SILENCE_S, _SLOW_CALL_FACTOR * typical_s)
    by_cause: dict[DelayCause, list[Delay]] = {}
    for call in calls:
        if delay := _delay_of(call, max_silence_s):
            by_cause.setdefault(delay.cause, []).append(delay)
    return tuple(
        Delay(
            cause=cause,
            calls=len(group),
            seconds=max(delay.seconds for delay in group),
            detail=next((delay.detail for delay in group if delay.detail), ""),
            resumes_in=min((delay.resumes_in for delay in group if delay.resumes_in is not None), default=None),
        )
        for cause, group in by_cause.items()
    )


def cause_of(problem: Problem | None) -> DelayCause:
    if problem is None:
        return "no_answer"
    return "rate_limit" if problem.cause == "rate_limit" else "outage"


def _delay_of(call: ActiveCall, max_silence_s: float) -> Delay | None:
    now, sent_at, failure, retry_at = monotonic(), call.sent_at, call.failure, call.retry_at
    log = call.recording.current_log
    exchanges = list(log.exchanges) if log else []

    def build_delay(problem: Problem | None, detail: str, resumes_in: float | None) -> Delay:
        wait = resumes_in if resumes_in is not None and resumes_in > 0 else None
        return Delay(cause=cause_of(problem), calls=1, seconds=now - call.started_at, detail=detail, resumes_in=wait)

    # The SDK is waiting to resend a request, or has just done so.
    for request in reversed(unresolved_failures(exchanges)):
        problem = request.problem
        if problem and problem.cause in ("rate_limit", "outage") and request.prompt == exchanges[-1].prompt:
            waited = time() - request.started - request.duration
            return build_delay(problem, problem.message, problem.retry_after and problem.retry_after - waited)
    if sent_at is not None:
        # A multi-step call or an active stream can be slow while still receiving replies.
        silence_s = min(now - sent_at, time() - log.last_reply_at) if log else now - sent_at
        if silence_s > max_silence_s:
            return build_delay(None, "", None)
    if failure is None:
        return None
    detail = failure.problem.message if failure.problem else failure.message
    return build_delay(failure.problem, detail, retry_at and retry_at - now)
