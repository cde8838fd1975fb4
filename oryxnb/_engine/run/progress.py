"""A run's state at one moment. The panel, the terminal and tests all poll for this."""

from dataclasses import dataclass
from typing import Literal

DelayCause = Literal["rate_limit", "outage", "no_answer"]
FIXES: dict[DelayCause, str] = {
    "rate_limit": "run again later or with a lower concurrency=",
    "outage": "run again once the provider is back",
    "no_answer": "check the provider's address, and set timeout=",
}
_TROUBLES: dict[DelayCause, str] = {
    "rate_limit": "The provider is limiting the rate",
    "outage": "The provider is failing",
    "no_answer": "Calls got no answer",
}


@dataclass(kw_only=True)
class ArmProgress:
    """Rows of one arm that this run has to finish, and has."""

    name: str
    total: int = 0
    done: int = 0
    errors: int = 0


@dataclass(frozen=True, kw_only=True)
class Delay:
    """Calls that one cause is holding up: those being retried, here or inside an SDK, or long unanswered.

    Attributes:
        seconds: The longest that any has taken so far, from its first attempt.
        detail: The provider's own words, if it sent any.
        resumes_in: Seconds until the first of them is sent again, where that is known.
    """

    cause: DelayCause
    calls: int
    seconds: float
    detail: str = ""
    resumes_in: float | None = None


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A snapshot.

    Attributes:
        spent: Dollars, or None while no call has had a price. `unpriced` calls are not in it, nor are failed
            attempts that showed no price.
        estimated: Whether some of `spent` is from `cost_per_call` or from other calls, and was not measured.
        replayed: Requests that were answered from the store.
        under_way: Billed calls that have started and not ended, those in `delays` included.
        refusal: One sentence with the fix, while the provider is refusing the key or the quota is spent.
        trouble: What held calls up when the run was stopped, or else what the provider last failed one for.
        waiting: Calls that another process is making.
        slowed_to: The concurrency, where rate limits have lowered it.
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
    under_way: int = 0
    estimated: bool = False
    replayed: int = 0
    refusal: str | None = None
    trouble: DelayCause | None = None

    @property
    def advice(self) -> str:
        """What to do about the `trouble`, once the run is over."""
        return f"{_TROUBLES[self.trouble]}: {FIXES[self.trouble]}." if self.trouble else ""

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
        """At the pace so far. None at first, and while every call is held up, when that pace says nothing."""
        stalled = 0 < sum(delay.calls for delay in self.delays) >= self.under_way
        if self.done < 3 or stalled:
            return None
        return self.elapsed / self.done * (self.total - self.done)
