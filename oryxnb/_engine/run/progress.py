"""A snapshot of a run's progress, which the panel, the terminal and tests poll for."""

from dataclasses import dataclass
from typing import Literal

DelayCause = Literal["rate_limit", "outage", "no_answer"]
FIX_BY_CAUSE: dict[DelayCause, str] = {
    "rate_limit": "run again later or with a lower concurrency=",
    "outage": "run again once the provider is back",
    "no_answer": "check the provider's address, and set timeout=",
}
_DELAY_DESCRIPTIONS: dict[DelayCause, str] = {
    "rate_limit": "The provider is limiting the rate",
    "outage": "The provider is failing",
    "no_answer": "Calls got no answer",
}


@dataclass(kw_only=True)
class ArmProgress:
    """How many of one arm's rows this run has to finish, and how many it has finished."""

    name: str
    total: int = 0
    done: int = 0
    errors: int = 0


@dataclass(frozen=True, kw_only=True)
class Delay:
    """The calls delayed by one cause: being retried (by oryxnb or inside an SDK), or unanswered for a long time.

    Attributes:
        seconds: The longest time that any of the calls has taken so far, from its first attempt.
        detail: The provider's message, if it sent one.
        resumes_in: Seconds until the first of the calls is sent again, if known.
    """

    cause: DelayCause
    calls: int
    seconds: float
    detail: str = ""
    resumes_in: float | None = None


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A run's progress at one moment.

    Attributes:
        spent: Dollars spent, or None until a call has had a price. Excludes `unpriced` calls, and failed attempts that
            showed no price.
        waiting: The number of calls that another process is making.
        slowed_to: The current concurrency, if rate limits have lowered it.
        active_calls: The number of billed calls that have started and not ended, including those in `delays`.
        estimated: Whether part of `spent` was estimated from `cost_per_call` or from other calls.
        replayed: The number of requests that were answered from the store.
        refusal: One sentence with the fix, while the provider is refusing the key or the quota is exhausted.
        delay_cause: What was delaying calls when the run was stopped, or else why the provider last failed a call.
    """

    arms: tuple[ArmProgress, ...]
    elapsed: float
    in_flight: int
    spent: float | None
    unpriced: int
    waiting: int
    slowed_to: int | None
    stopping: bool
    last_error: str | None
    delays: tuple[Delay, ...] = ()
    active_calls: int = 0
    estimated: bool = False
    replayed: int = 0
    refusal: str | None = None
    delay_cause: DelayCause | None = None

    @property
    def advice(self) -> str:
        """What to do about `delay_cause` once the run is over."""
        return f"{_DELAY_DESCRIPTIONS[self.delay_cause]}: {FIX_BY_CAUSE[self.delay_cause]}." if self.delay_cause else ""

    @property
    def done(self) -> int:
        return sum(arm.done for arm in self.arms)

    @property
    def total(self) -> int:
        return sum(arm.total for arm in self.arms)

    @property
    def errors(self) -> int:
        return sum(arm.errors for arm in self.arms)

    @property
    def seconds_left(self) -> float | None:
        """The time remaining at the pace so far. None at the start, and while every call is delayed."""
        delayed = sum(delay.calls for delay in self.delays)
        stalled = delayed > 0 and delayed >= self.active_calls
        if self.done < 3 or stalled:
            return None
        return self.elapsed / self.done * (self.total - self.done)
