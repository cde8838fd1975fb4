"""Lets calls start, in order, within the cap and the provider's limits; and retries them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from oryxnb import _columns
from oryxnb._engine.attempt import Attempt
from oryxnb._engine.budget import Account, Budget
from oryxnb._engine.throttle import Throttle
from oryxnb._facts import StopCause

POLL_S = 0.03
_CROWDED_RETRIES = 8
_SUMMED = (*_columns.USAGE, "requests")


class Dispatcher:
    """`stop` may be called from any thread; everything else runs on the run's loop.

    Attributes:
        stopped: Why no more calls may start, and a sentence about it.
    """

    def __init__(self, *, concurrency: int, max_cost: float | None, retries: int) -> None:
        self.throttle, self.budget = Throttle(concurrency), Budget(max_cost)
        self.stopped: tuple[StopCause, str] | None = None
        self._retries = retries
        self._door, self._freed = asyncio.Lock(), asyncio.Event()

    def stop(self, cause: StopCause, detail: str) -> None:
        self.stopped = self.stopped or (cause, detail)

    async def call(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account | None, ready: Callable[[], bool]
    ) -> Attempt | None:
        """The last attempt, with the usage of them all; None if the run stopped before the first.

        Args:
            account: None for work that costs nothing, which needs no leave to start.
            ready: Asked just before each attempt.
        """
        last: Attempt | None = None
        used: dict[str, float] = {}
        failures = spared = 0
        while True:
            retried = [*last.retried, last.duration] if last else []
            if account is None:
                if not ready():
                    return last
                last, crowded = await attempt(), False
            elif await self._admit(account) and ready():
                crowded = self.throttle.in_flight > 0
                last = await self._billed(attempt, account)
                crowded |= self.throttle.in_flight > 0
            else:
                return last
            last.retried = retried
            if used or last.failure:
                used |= {name: used.get(name, 0) + last.metrics[name] for name in _SUMMED if name in last.metrics}
                last.metrics |= used
            if last.failure is None:
                return last
            # A limit hit in a crowd is the crowd's doing, and a stale connection fails just once.
            excused = (last.failure.kind == "rate_limit" and crowded) or last.failure.kind == "other_loop"
            if excused and self._retries and spared < _CROWDED_RETRIES:
                spared += 1
            else:
                failures += 1
            wait = last.failure.wait(max(failures, 1))
            if wait is None or failures > self._retries or not await self.pause(wait):
                return last

    async def pause(self, seconds: float) -> bool:
        """Wait, and return whether the run is still going."""
        end = monotonic() + seconds
        while not self.stopped and (left := end - monotonic()) > 0:
            await asyncio.sleep(min(left, POLL_S))
        return not self.stopped

    async def _admit(self, account: Account) -> bool:
        if not self._door.locked() and self.throttle.has_room() and self.budget.cap is None:
            return not self.stopped
        # The lock is first come, first served, which keeps the arms paired when calls have to wait.
        async with self._door:
            while not self.stopped:
                answer = self.budget.allows(account) if self.throttle.has_room() else "wait"
                if answer == "yes":
                    return True
                if answer == "over":
                    self.stop("max_cost", f"One more call could pass max_cost=${self.budget.cap:g}.")
                elif answer == "priceless":
                    self.stop(
                        "max_cost",
                        f"max_cost cannot be held, because the first call of {account.name} had no price. "
                        "Give it a cost_per_call, or remove max_cost.",
                    )
                else:
                    self._freed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_S):
                            await self._freed.wait()
        return False

    async def _billed(self, attempt: Callable[[], Awaitable[Attempt]], account: Account) -> Attempt:
        entered = self.throttle.enter()
        self.budget.open(account)
        outcome = await attempt()
        kind = outcome.failure and outcome.failure.kind
        self.throttle.leave(entered, succeeded=kind is None, rate_limited=kind == "rate_limit")
        measured = outcome.metrics.get(_columns.COST)
        self.budget.settle(account, measured, succeeded=kind is None, refused=kind in ("rate_limit", "auth"))
        self._freed.set()
        return outcome
