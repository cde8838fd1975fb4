"""What went wrong in a call, and whether trying again could help."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from oryxnb._core.redaction import redact_error
from oryxnb._core.tracebacks import MAX_MESSAGE_LENGTH, causes, is_from_other_loop, message_of, text_of, user_frames
from oryxnb._gateway.providers.base import Cause
from oryxnb._gateway.providers.problems import Problem, error_in, problem_of

Kind = Literal["rate_limit", "transient", "other_loop", "auth", "executor", "interrupt", "unstorable", "other"]

LONGEST_WAIT_S = 120
_KINDS: dict[Cause, Kind] = {
    "rate_limit": "rate_limit",
    "outage": "transient",
    "key": "auth",
    "quota": "auth",
    "rejected": "other",
    "refused": "other",
}
# Classes that say more than their status does.
_CERTAIN: dict[str, Cause] = {
    "ModelQuotaExceededError": "quota",
    "BudgetExceededError": "quota",
    "ModelAuthenticationError": "key",
}
# Parts of the names of classes, for an error that has no status.
_LIKELY: dict[Cause, tuple[str, ...]] = {
    "rate_limit": ("RateLimit",),
    "outage": (
        "Timeout",
        "Connect",
        "RemoteProtocolError",
        "ReadError",
        "ServiceUnavailable",
        "InternalServer",
        "ModelUnavailableError",
        "ModelServerError",
    ),
}


@dataclass(frozen=True, kw_only=True)
class CallFailure:
    """An exception as text, free of API keys.

    Attributes:
        kind: "auth" is a refused key or a spent quota, and "executor" an executor that takes no more work.
        frames: Only the user's own code.
        raised: The names of the exception's class and of its bases.
        problem: What the provider said, where it was the provider that failed or refused.
    """

    message: str
    kind: Kind = "other"
    frames: str = ""
    raised: tuple[str, ...] = ()
    problem: Problem | None = None

    @property
    def providers(self) -> bool:
        """Whether it says nothing of the arm: a rate limit, an outage, a time-out, a refused key or a spent quota."""
        return self.kind in ("rate_limit", "transient", "other_loop", "auth", "executor")

    @property
    def turned_away(self) -> bool:
        """Whether the provider answered with an error, for which it bills nothing."""
        return self.problem is not None and (self.problem.status is not None or self.kind != "transient")

    def caused_by(self, problem: Problem) -> "CallFailure":
        """This failure as the result of a provider's problem. Where the user must act, its advice is the message."""
        return replace(self, kind=_KINDS[problem.cause], problem=problem, message=problem.advice or self.message)

    def wait(self, attempt: int) -> float | None:
        """Seconds to wait after this, the `attempt`th failure in a row, or None if waiting will not help."""
        if self.kind == "other_loop":
            return 0.0
        asked = self.problem.retry_after if self.problem else None
        if self.kind not in ("rate_limit", "transient") or (asked or 0) > LONGEST_WAIT_S:
            return None
        # Not the module's generator: users seed that one for their own draws.
        jitter = random.SystemRandom().random()
        if asked is not None:
            return asked + jitter / 4
        return min(0.5 * 2.0 ** (attempt - 1), 30.0) * (0.5 + jitter / 2)


def _found(error: BaseException, *names: str) -> Iterator[Any]:
    for holder in (error, getattr(error, "response", None)):
        for name in names:
            with suppress(Exception):
                yield getattr(holder, name)


def _problem(error: BaseException) -> Problem | None:
    """Read an exception of any provider's client: its status and body, or failing those, the name of its class."""
    statuses = _found(error, "status_code", "status", "code")
    status = next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), None)
    body = next((each for each in _found(error, "body", "details") if each and isinstance(each, dict | list)), None)
    problem = problem_of(status, body, next(filter(None, _found(error, "headers")), None))
    asked = next((float(each) for each in _found(error, "retry_after") if isinstance(each, int | float)), None)
    problem = replace(
        problem,
        message=problem.message or redact_error(text_of(error)[:MAX_MESSAGE_LENGTH]),
        retry_after=problem.retry_after if asked is None else asked,
    )
    names = [cls.__name__ for cls in (*type(error).__mro__, type(getattr(error, "reason", None)))]
    if cause := next((_CERTAIN[name] for name in names if name in _CERTAIN), None):
        return replace(problem, cause=cause)
    if problem.status is not None or (error_in(body) and problem.cause != "rejected"):
        return problem
    cause = next((cause for cause, parts in _LIKELY.items() if any(part in " ".join(names) for part in parts)), None)
    return replace(problem, cause=cause) if cause else None


def describe(error: BaseException) -> CallFailure:
    """What an exception means for the run, and its text."""
    links = list(causes(error))
    failure = CallFailure(
        message=message_of(error),
        frames=user_frames(error),
        raised=tuple(cls.__name__ for cls in type(error).__mro__ if cls not in (BaseException, object)),
    )
    if any(isinstance(link, KeyboardInterrupt) for link in links):
        return replace(failure, kind="interrupt")
    if is_from_other_loop(error):
        return replace(failure, kind="other_loop")
    # A wrapper may know only the status, where the error within it has the code that tells a quota from a limit.
    problems = sorted(filter(None, map(_problem, links)), key=lambda each: (not each.advice, each.cause == "rejected"))
    if not problems:
        return failure
    asked = next((each.retry_after for each in problems if each.retry_after is not None), None)
    return failure.caused_by(replace(problems[0], retry_after=asked))
