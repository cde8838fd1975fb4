"""Lets calls start, in order, within the cap and the provider's limits; and retries them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from oryxnb._core import column_names
from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.requests import usage
from oryxnb._engine.requests.log import Recording
from oryxnb._engine.run.delays import UnderWay, delays
from oryxnb._engine.run.spending_cap import Account, SpendingCap
from oryxnb._engine.run.throttle import Throttle

POLL_S = 0.03
_CROWDED_RETRIES = 8


class Dispatcher:
    """`stop` and `status` may be called from any thread; everything else runs on the run's loop.

    Attributes:
        stopped: Why no more calls may start, and a sentence about it.
    """

    def __init__(self, *, concurrency: int, max_cost: float | None, retries: int) -> None:
        self.throttle, self.budget = Throttle(concurrency), SpendingCap(max_cost)
        self.stopped: tuple[StopCause, str] | None = None
        self._retries = retries
        self._door, self._freed = asyncio.Lock(), asyncio.Event()
        self._under_way: set[UnderWay] = set()
        self._refusals: dict[Account, str] = {}
        self._answers, self._answering_s, self._replayed = 0, 0.0, 0

    def stop(self, cause: StopCause, detail: str) -> None:
        self.stopped = self.stopped or (cause, detail)

    def status(self) -> dict[str, Any]:
        """The fields of `Progress` that tell of money and of trouble."""
        calls = list(self._under_way)
        return {
            "spent": self.budget.spent,
            "unpriced": self.budget.unpriced,
            "estimated": self.budget.estimated,
            "replayed": self._replayed,
            "under_way": len(calls),
            "delays": delays(calls, self._answering_s / max(self._answers, 1)),
            "refusal": next(iter(list(self._refusals.values())), None),
        }

    async def call(
        self,
        attempt: Callable[[], Awaitable[Attempt]],
        account: Account | None,
        ready: Callable[[], bool],
        recording: Recording | None = None,
    ) -> Attempt | None:
        """The last attempt, with the usage and requests of them all; None if the run stopped before the first.

        Args:
            account: None for work that costs nothing, which needs no leave to start.
            ready: Asked just before each attempt.
            recording: That of the attempts, through which their SDK's own retries can be seen.
        """
        last: Attempt | None = None
        call: UnderWay | None = None
        failures = spared = 0
        try:
            while (account is None or await self._admit(account)) and ready():
                if account is None:
                    latest, crowded = await attempt(), False
                else:
                    call = call or UnderWay(recording=recording)
                    latest, crowded = await self._billed(attempt, account, call)
                failure, tries = latest.failure, _tries(latest)
                last = _after(last, latest) if last else latest
                if failure is None:
                    break
                if failure.kind == "executor":
                    self.stop("stopped", failure.message)
                # A limit hit in a crowd is the crowd's doing, and a stale connection fails just once.
                excused = (failure.kind == "rate_limit" and crowded) or failure.kind == "other_loop"
                if excused and self._retries and spared < _CROWDED_RETRIES:
                    spared += tries
                else:
                    failures += tries
                # The SDK's own retries count as ours, and it would make as many in the next attempt.
                spent = failures and failures + tries > self._retries + 1
                if spent or (wait := failure.wait(max(failures, 1))) is None:
                    break
                if call:
                    call.failure, call.again = failure, monotonic() + wait
                if not await self.pause(wait):
                    break
            return last
        finally:
            if call:
                self._under_way.discard(call)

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
                        "Give its model's prices=, or a cost_per_call, or remove max_cost.",
                    )
                else:
                    self._freed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_S):
                            await self._freed.wait()
        return False

    async def _billed(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account, call: UnderWay
    ) -> tuple[Attempt, bool]:
        """One attempt, and whether others were in flight with it."""
        crowded = self.throttle.in_flight > 0
        call.sent = entered = self.throttle.enter()
        self._under_way.add(call)
        self.budget.open(account)
        outcome = await attempt()
        call.sent, failure = None, outcome.failure
        limited = failure is not None and failure.kind == "rate_limit"
        for request in outcome.requests:
            self._replayed += request.replayed
            limited |= request.problem is not None and request.problem.cause == "rate_limit"
        self.throttle.leave(entered, succeeded=failure is None, rate_limited=limited)
        self.budget.settle(account, outcome)
        if failure is None:
            self._answers, self._answering_s = self._answers + 1, self._answering_s + outcome.duration
            self._refusals.pop(account, None)
        elif failure.kind == "auth":
            self._refusals[account] = failure.message
        self._freed.set()
        return outcome, crowded or self.throttle.in_flight > 0


def _tries(attempt: Attempt) -> int:
    """How often an attempt sent the request that it failed on."""
    if not (attempt.failure and attempt.requests):
        return 1
    last = attempt.requests[-1].fingerprint
    return max(1, sum(request.fingerprint == last and not request.answered for request in attempt.requests))


def _after(failed: Attempt, latest: Attempt) -> Attempt:
    """An attempt, with what the failed ones before it sent. What they replayed it has replayed again."""
    latest.retried = [*failed.retried, failed.duration]
    earlier = [request for request in failed.requests if not request.replayed]
    for request in earlier:
        request.earlier = True
    latest.requests, latest.notes = [*earlier, *latest.requests], [*failed.notes, *latest.notes]
    latest.models = usage.joined(usage.by_model(usage.answers_in(earlier)), latest.models)

    def with_earlier(figures: dict[str, Any]) -> dict[str, Any]:
        # A call that succeeded at an unknown price does not get that of its failures.
        unknown = () if latest.failure or column_names.COST in figures else (column_names.COST,)
        names = [name for name in usage.SUMMED if failed.sent.get(name) and name not in unknown]
        return figures | {name: figures.get(name, 0) + failed.sent[name] for name in names}

    latest.metrics, latest.sent = with_earlier(latest.metrics), with_earlier(latest.sent)
    return latest
