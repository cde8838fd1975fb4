"""Lets calls start, in order, within the spending limit and the provider's limits; and retries them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from oryxnb._core.column_names import COST
from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run.delays import UnderWay, cause_of, delays
from oryxnb._engine.run.progress import Delay, DelayCause
from oryxnb._engine.run.spending_cap import Account, SpendingCap
from oryxnb._engine.spec.spec import Spec
from oryxnb._gateway import usage
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.log import Recording, RequestLog

_ALONE_S = 0.1
_CAUTIOUS_S = 5.0  # A client's first call can spend seconds on imports and connecting before it is refused.
_CAUTIOUS_CALLS = 8

POLL_S = 0.03
_CROWDED_RETRIES = 8
# How long calls that timed out may fill every slot before the run stops: the greater of these.
_STUCK_S, _STUCK_TIMEOUTS = 10.0, 10


class Throttle:
    """Starts with care, halves when the provider objects, and creeps back up.

    The first call goes alone for a moment, and few follow until one succeeds: a wrong key, or an
    output that cannot be stored, then costs a handful of calls whatever the concurrency.
    """

    def __init__(self, concurrency: int) -> None:
        self.limit = self._ceiling = concurrency
        self.in_flight = 0
        self._started: float | None = None
        self._lowered = 0.0
        self._successes = 0
        self._proven = self._failed = False

    def has_room(self) -> bool:
        if self._proven or self._started is None:
            return self.in_flight < self.limit
        waited = monotonic() - self._started
        if waited < _ALONE_S and not self._failed:
            return not self.in_flight
        cautious = self._failed or waited < _CAUTIOUS_S
        return self.in_flight < (min(self.limit, _CAUTIOUS_CALLS) if cautious else self.limit)

    def enter(self) -> float:
        """Count a call as in flight, and return when that was."""
        self.in_flight += 1
        now = monotonic()
        self._started = self._started or now
        return now

    def leave(self, entered: float, *, succeeded: bool, rate_limited: bool) -> None:
        # Calls that set out before the limit last fell say nothing about the new one.
        if rate_limited and entered >= self._lowered:
            self.limit = max(1, min(self.limit, self.in_flight) // 2)
            self._lowered, self._successes = monotonic(), 0
        self.in_flight -= 1
        self._proven |= succeeded
        self._failed |= not succeeded
        self._successes += succeeded
        if self.limit < self._ceiling and self._successes >= 4 * self.limit:
            self.limit, self._successes = self.limit + 1, 0


class Dispatcher:
    """`stop` and `status` may be called from any thread; everything else runs on the run's loop.

    Attributes:
        stopped: Why no more calls may start, and a sentence about it.
    """

    def __init__(self, spec: Spec, approval: Approval) -> None:
        strict = spec.max_cost is not None
        self.budget = Budget(spec.max_cost if strict else approval.limit, spec.prices, approved=approval.billed)
        self.throttle, self.cap = Throttle(spec.concurrency), SpendingCap(self.budget, strict=strict)
        self.stopped: tuple[StopCause, str] | None = None
        self._spec = spec
        # Sync code cannot be killed, so an attempt that timed out keeps its slot until its thread ends.
        self._running, self._timed_out = 0, list[RequestLog]()
        self._door, self._freed = asyncio.Lock(), asyncio.Event()
        self._under_way: set[UnderWay] = set()
        self._refusals: dict[Account, str] = {}
        self._held_up_by: DelayCause | None = None
        self._failed_for: DelayCause | None = None
        self._answers, self._answering_s, self._replayed = 0, 0.0, 0

    def stop(self, cause: StopCause, detail: str) -> None:
        self.stopped = self.stopped or (cause, detail)
        self._held_up_by = next((delay.cause for delay in self._delays()), self._held_up_by)

    def _delays(self) -> tuple[Delay, ...]:
        return delays(list(self._under_way), self._answering_s / max(self._answers, 1))

    def status(self) -> dict[str, Any]:
        """The fields of `Progress` that tell of money and of trouble."""
        return {
            "spent": self.budget.spent,
            "unpriced": self.cap.unpriced,
            "estimated": self.cap.estimated,
            "replayed": self._replayed,
            "under_way": len(self._under_way),
            "delays": self._delays(),
            "trouble": self._held_up_by or self._failed_for,
            "refusal": next(iter(list(self._refusals.values())), None),
        }

    async def call(
        self,
        attempt: Callable[[], Awaitable[Attempt]],
        account: Account,
        ready: Callable[[], bool],
        recording: Recording,
    ) -> Attempt | None:
        """The last attempt, with the requests of them all; None if the run stopped before the first.

        Args:
            ready: Asked just before each attempt.
        """
        last: Attempt | None = None
        call = UnderWay(recording=recording)
        failures = spared = 0
        try:
            while not account.held_back and await self._admit(account, recording) and ready():
                latest, crowded = await self._attempt(attempt, account, call)
                failure, tries = latest.failure, _tries(latest)
                recording.add(latest.requests)
                last = _after(last, latest) if last else latest
                last.requests = recording.requests
                if latest.cut == "share":
                    recording.alone = True
                    recording.resume()
                    continue
                if latest.cut == "limit":
                    self._stop_at_limit("request")
                account.held_back |= latest.cut == "approval" and not recording.free
                if failure is None or latest.cut:
                    break
                if failure.kind == "executor":
                    self.stop("stopped", failure.message)
                # A limit hit in a crowd is the crowd's doing, and a stale connection fails just once.
                excused = (failure.kind == "rate_limit" and crowded) or failure.kind == "other_loop"
                if excused and self._spec.retries and spared < _CROWDED_RETRIES:
                    spared += tries
                else:
                    failures += tries
                # The SDK's own retries count as ours, and it would make as many in the next attempt.
                spent = failures and failures + tries > self._spec.retries + 1
                if spent or (wait := failure.wait(max(failures, 1))) is None:
                    break
                call.failure, call.again = failure, monotonic() + wait
                if not await self.pause(wait):
                    break
                recording.resume()
            if last and last.failure and not last.cut and last.failure.kind in ("rate_limit", "transient"):
                problem = last.failure.problem
                self._failed_for = cause_of(problem if last.failure.turned_away else None)
            self._replayed += sum(request.replayed for request in recording.requests)
            return last
        finally:
            self._under_way.discard(call)

    async def pause(self, seconds: float) -> bool:
        """Wait, and return whether the run is still going."""
        end = monotonic() + seconds
        while not self.stopped and (left := end - monotonic()) > 0:
            await asyncio.sleep(min(left, POLL_S))
        return not self.stopped

    def _stop_at_limit(self, what: str) -> None:
        budget, aside = self.budget, ""
        if (doubtful := budget.doubtful) > 1e-9:
            aside = f" ${doubtful:.2f} of that is set aside for requests that got no answer or have no known price."
        if self.cap.strict:
            self.stop("max_cost", f"One more {what} could pass max_cost=${budget.limit:g}.{aside}")
        else:
            self.stop("limit", f"One more {what} could pass the approved limit of ${budget.limit:,.2f}.{aside}")

    def _has_slot(self) -> bool:
        if self._timed_out:
            self._timed_out = [log for log in self._timed_out if log.has_thread]
        return self._running + len(self._timed_out) < self._spec.concurrency

    async def _wait_for_slot(self) -> bool:
        patience = max(_STUCK_S, _STUCK_TIMEOUTS * (self._spec.timeout or 0))
        since = monotonic()
        while not self._has_slot():
            since = monotonic() if self._running else since
            if monotonic() - since > patience:
                self.stop(
                    "stopped",
                    "Calls that timed out are still running, and fill every slot. Sync code cannot be killed: "
                    "give its client a time-out of its own, or make the target async.",
                )
            if not await self.pause(POLL_S):
                return False
        return True

    async def _admit(self, account: Account, recording: Recording) -> bool:
        if not account.billed:
            return await self._wait_for_slot()
        # The lock is first come, first served, which keeps the arms paired when calls have to wait.
        async with self._door:
            while not self.stopped and await self._wait_for_slot():
                has_room = self.throttle.has_room()
                answer = self.cap.allows(account, has_replies=bool(recording.replies)) if has_room else "wait"
                if answer == "yes":
                    return True
                if answer == "over":
                    self._stop_at_limit("call")
                elif answer == "priceless":
                    what = self.budget.unpriced_outside or f"a call of {account.name}"
                    self.stop(
                        "max_cost",
                        f"max_cost cannot be held, because {what} had no price. Give its model's prices= or a "
                        "cost_per_call (0 if it is free), or remove max_cost. The bill says what is missing.",
                    )
                else:
                    self._freed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_S):
                            await self._freed.wait()
        return False

    async def _attempt(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account, call: UnderWay
    ) -> tuple[Attempt, bool]:
        """One attempt, and whether other billed ones were in flight with it."""
        recording = call.recording
        recording.call_price = account.declared if account.declared is not None else account.estimate or None
        self._running += 1
        try:
            if account.billed:
                recording.alone |= self.cap.strict and account.estimate is None
                return await self._billed(attempt, account, call)
            outcome = await attempt()
        finally:
            self._running -= 1
            if recording.live and recording.live.has_thread:
                self._timed_out.append(recording.live)
            recording.live = None
        if not recording.free and (outcome.requests or outcome.unread):  # It was taken to be free, and is not.
            account.billed = True
            self.cap.settle(account, outcome)
        return outcome, False

    async def _billed(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account, call: UnderWay
    ) -> tuple[Attempt, bool]:
        crowded = self.throttle.in_flight > 0
        call.sent = entered = self.throttle.enter()
        self._under_way.add(call)
        self.cap.open(account)
        outcome = await attempt()
        call.sent, failure = None, outcome.failure
        limited = failure is not None and failure.kind == "rate_limit"
        limited |= any(request.problem and request.problem.cause == "rate_limit" for request in outcome.requests)
        self.throttle.leave(entered, succeeded=failure is None, rate_limited=limited)
        self.cap.close(account)
        self.cap.settle(account, outcome)
        if failure is None:
            self._answers, self._answering_s = self._answers + 1, self._answering_s + outcome.duration
        if failure and failure.kind == "auth":
            self._refusals[account] = f"{account.name}: " * account.is_judge + failure.message
        elif failure is None or failure.turned_away:  # The key was accepted.
            self._refusals.pop(account, None)
        self._freed.set()
        return outcome, crowded or self.throttle.in_flight > 0


def _tries(attempt: Attempt) -> int:
    """How often an attempt sent the request that it failed on."""
    if not (attempt.failure and attempt.requests):
        return 1
    last = attempt.requests[-1].fingerprint
    return max(1, sum(request.fingerprint == last and not request.answered for request in attempt.requests))


def _after(failed: Attempt, latest: Attempt) -> Attempt:
    """An attempt, with what the ones before it sent. That is in the run's spending, and no part of the arm's cost."""
    latest.retried = failed.retried if failed.cut else [*failed.retried, failed.duration]
    latest.notes, latest.connected = [*failed.notes, *latest.notes], failed.connected or latest.connected
    # A call that succeeded at an unknown price does not get that of its failures.
    unknown = () if latest.failure or COST in latest.sent else (COST,)
    names = [name for name in usage.SUMMED if failed.sent.get(name) and name not in unknown]
    latest.sent = latest.sent | {name: latest.sent.get(name, 0) + failed.sent[name] for name in names}
    return latest
