"""Starts calls in order, within the spending limit and the provider's rate limits, and retries them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from oryxnb._core.column_names import COST
from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run.lanes import Lanes
from oryxnb._engine.run.progress import ActiveCall, Delay, DelayCause, cause_of, current_delays
from oryxnb._engine.run.spending_cap import Account, SpendingCap
from oryxnb._engine.spec.spec import Spec
from oryxnb._gateway import usage
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.ceiling import Ceiling
from oryxnb._gateway.rate_limits import Pacer
from oryxnb._gateway.request_log import Recording, RequestLog
from oryxnb._ui.numbers import money

_FIRST_CALL_ALONE_S = 0.1
_SLOW_START_S = 5.0  # A client's first call can spend seconds on imports and connecting before it is refused.
_SLOW_START_CALLS = 8

POLL_S = 0.03
_MAX_EXCUSED_RETRIES = 8
_LOOP_REQUESTS = 5
# Timed-out calls may fill every slot for this many seconds or time-outs, whichever is longer, before the run stops.
_STUCK_S, _STUCK_TIMEOUTS = 10.0, 10


class SlowStart:
    """Lets the first call run alone for a moment, and only a few follow until one succeeds.

    A wrong key, or an output that cannot be stored, then costs a handful of calls whatever the concurrency.
    """

    def __init__(self) -> None:
        self.in_flight = 0
        self._first_call_at: float | None = None
        self._has_succeeded = self._has_failed = False

    def has_room(self) -> bool:
        if self._has_succeeded or self._first_call_at is None:
            return True
        waited = monotonic() - self._first_call_at
        if waited < _FIRST_CALL_ALONE_S and not self._has_failed:
            return not self.in_flight
        return self.in_flight < _SLOW_START_CALLS or not (self._has_failed or waited < _SLOW_START_S)

    def enter(self) -> float:
        """Count a call as in flight, and return its start time."""
        self.in_flight += 1
        now = monotonic()
        self._first_call_at = self._first_call_at or now
        return now

    def exit(self, *, succeeded: bool) -> None:
        self.in_flight -= 1
        self._has_succeeded |= succeeded
        self._has_failed |= not succeeded


class Dispatcher:
    """Admits and retries the calls of one run.

    `stop` and `status` may be called from any thread. Everything else runs on the run's event loop.

    Attributes:
        stopped: Why no more calls may start, as a cause and a message.
    """

    def __init__(self, spec: Spec, approval: Approval) -> None:
        if ceiling := Ceiling.current:
            self.budget = ceiling.budget_for_run(approval.limit, spec.max_cost, spec.prices, approved=approval.billed)
        else:
            limit = approval.limit if spec.max_cost is None else spec.max_cost
            self.budget = Budget(limit, spec.prices, approved=approval.billed)
        strict = spec.max_cost is not None or ceiling is not None
        self.budget.pacer = Pacer(spec.rate_limits, lambda: self.stopped is not None)
        self._slow_start, self.cap = SlowStart(), SpendingCap(self.budget, strict=strict)
        self.stopped: tuple[StopCause, str] | None = None
        self._spec, self._grant = spec, ceiling.grant if ceiling else None
        # Sync code cannot be killed, so an attempt that timed out keeps its slot until its thread ends.
        self._running, self._timed_out = 0, list[RequestLog]()
        self._admission_lock, self._call_ended = asyncio.Lock(), asyncio.Event()
        self._active_calls: set[ActiveCall] = set()
        self.lanes = Lanes(spec.concurrency, self.budget, self._active_calls)
        self._auth_errors: dict[Account, str] = {}
        self._delay_at_stop: DelayCause | None = None
        self._last_failure_cause: DelayCause | None = None
        self._success_count, self._success_seconds, self._replayed = 0, 0.0, 0

    def stop(self, cause: StopCause, detail: str) -> None:
        self.stopped = self.stopped or (cause, detail)
        self._delay_at_stop = next((delay.cause for delay in self._delays()), self._delay_at_stop)

    def end_retry_waits(self) -> None:
        """Cut short the calls whose SDK is waiting to resend after a rate limit, since it would not notice a stop."""
        for call in self._active_calls:
            if (log := call.recording.current_log) and call.rejected_request():
                log.cut_short("stop")

    def _delays(self) -> tuple[Delay, ...]:
        spec, typical_s = self._spec, self._success_seconds / max(self._success_count, 1)
        if spec.executor and spec.rate_limits:  # A wait for a turn in another process cannot be seen from here.
            typical_s = max(typical_s, spec.concurrency * 60 / min(spec.rate_limits.values()))
        return current_delays(list(self._active_calls), typical_s)

    def status(self) -> dict[str, Any]:
        """Return the fields of `Progress` that describe spending and delays."""
        return {
            "in_flight": self._slow_start.in_flight,
            "slowed_to": self.lanes.slowed_to,
            "paced": self.lanes.unstarted + sum(call.is_paced for call in list(self._active_calls)),
            "spent": self.budget.spent,
            "unpriced": self.cap.unpriced,
            "estimated": self.cap.estimated,
            "replayed": self._replayed,
            "active_calls": len(self._active_calls),
            "delays": self._delays(),
            "delay_cause": self._delay_at_stop or self._last_failure_cause,
            "refusal": next(iter(list(self._auth_errors.values())), None),
        }

    async def call(
        self,
        attempt: Callable[[], Awaitable[Attempt]],
        account: Account,
        can_start: Callable[[], bool],
        recording: Recording,
    ) -> Attempt | None:
        """Make a call, with retries.

        Args:
            attempt: Makes one attempt.
            can_start: Checked just before each attempt.

        Returns:
            The last attempt, with the requests of all attempts, or None if the run stopped before the first.
        """
        last: Attempt | None = None
        call = ActiveCall(recording=recording, account=account)
        failures = excused_failures = 0
        try:
            while not account.held_back and await self._admit(call) and can_start():
                latest, was_concurrent = await self._attempt(attempt, account, call)
                failure, tries = latest.failure, _times_sent(latest)
                recording.add(latest.requests)
                last = _merge_attempts(last, latest) if last else latest
                last.requests = recording.requests
                if latest.cut_reason == "share":
                    # The worker's share of the budget was too small, so retry with all that remains.
                    recording.gets_whole_budget = True
                    recording.resume()
                    continue
                if latest.cut_reason == "limit":
                    self.stop_at_limit("request", self._advice(account, latest))
                account.held_back |= latest.cut_reason == "approval" and not recording.replay_only
                # A request that failed in a batch has had its retries, in later rounds.
                if failure is None or latest.cut_reason or any(sent.batch and sent.error for sent in latest.requests):
                    break
                if failure.kind == "executor":
                    self.stop("stopped", failure.message)
                # A rate limit under concurrency is not this call's fault, and a stale connection fails only once.
                is_excused = (failure.kind == "rate_limit" and was_concurrent) or failure.kind == "other_loop"
                if is_excused and self._spec.retries and excused_failures < _MAX_EXCUSED_RETRIES:
                    excused_failures += tries
                else:
                    failures += tries
                # The SDK's retries count towards `retries`, and it would make as many again in the next attempt.
                is_exhausted = failures and failures + tries > self._spec.retries + 1
                if is_exhausted or (wait := failure.retry_delay(max(failures, 1))) is None:
                    break
                call.failure, call.retry_at = failure, monotonic() + wait
                if not await self.pause(wait):
                    break
                recording.resume()
            if last and last.failure and not last.cut_reason and last.failure.kind in ("rate_limit", "transient"):
                problem = last.failure.problem
                self._last_failure_cause = cause_of(problem if last.failure.is_error_response else None)
            for request in recording.requests:
                self._replayed += request.replayed and not request.batch
            grant = self._grant
            if grant and last and (rest := grant.shortfall_after(account.name, last.sent.get(COST) or 0.0)):
                self.stop("max_cost", f"At the prices seen, the rest costs about {money(rest)}, more than is left.")
            return last
        finally:
            self._active_calls.discard(call)

    async def pause(self, seconds: float) -> bool:
        """Sleep until the time is up or the run stops. Return whether the run is still going."""
        end = monotonic() + seconds
        while not self.stopped and (remaining := end - monotonic()) > 0:
            await asyncio.sleep(min(remaining, POLL_S))
        return not self.stopped

    def _advice(self, account: Account, cut: Attempt) -> str:
        """Under a `Ceiling`, whose limit cannot be raised, say what to change after it has cut an attempt short."""
        if (floor := self.budget.floor) is None:
            return ""
        if (sent := len(cut.requests)) >= _LOOP_REQUESTS:
            return f" One call of {account.name} had made {sent:,} requests and not ended, so it may be in a loop."
        if (reserve := self.budget.refused_reserve) in floor.last_cost.values():
            return (
                f" An earlier request to this model cost {money(reserve)}, and so could the next. "
                "If its reply was too long, give the request a max_tokens, and check one call."
            )
        return ""

    def stop_at_limit(self, unit: str, advice: str = "") -> None:
        budget, note = self.budget, ""
        if (possibly_spent := budget.possibly_spent) > 1e-9:
            note = (
                f" ${possibly_spent:.2f} of that is set aside for requests that got no answer or have no known price."
            )
        if budget.uncountable:
            self.stop("max_cost", f"A model request that is sent {budget.uncountable} cannot be held to the limit.")
        elif budget.floor and budget.limit != self._spec.max_cost:
            self.stop(
                "max_cost", f"One more {unit} could pass this run's limit of {money(budget.limit)}.{note}{advice}"
            )
        elif self.cap.strict:
            self.stop("max_cost", f"One more {unit} could pass max_cost=${budget.limit:g}.{note}{advice}")
        else:
            self.stop("limit", f"One more {unit} could pass the approved limit of ${budget.limit:,.2f}.{note}")

    def _has_slot(self) -> bool:
        if self._timed_out:
            self._timed_out = [log for log in self._timed_out if log.has_thread]
        return self._running + len(self._timed_out) < self._spec.concurrency

    async def _wait_for_slot(self) -> bool:
        stuck_since = monotonic()
        while not self._has_slot():
            if self._running:
                stuck_since = monotonic()
            if monotonic() - stuck_since > max(_STUCK_S, _STUCK_TIMEOUTS * (self._spec.timeout or 0)):
                self.stop(
                    "stopped",
                    "Calls that timed out are still running, and fill every slot. Sync code cannot be killed: "
                    "give its client a time-out of its own, or make the target async.",
                )
            await self._wait_for_a_call()
            if self.stopped:
                return False
        return True

    async def _admit(self, call: ActiveCall) -> bool:
        """Wait until an attempt may start. Return False if the run stops first."""
        account, recording = call.account, call.recording
        if not account.billed:
            return await self._wait_for_slot()
        # The lock is first come, first served, which keeps the arms paired when calls have to wait.
        async with self.lanes.queue(account, is_retry=call.failure is not None), self._admission_lock:
            while not self.stopped and await self._wait_for_slot():
                has_room = self._slow_start.has_room()
                decision = self.cap.allows(account, has_replies=recording.may_be_free) if has_room else "wait"
                if decision == "yes":
                    return True
                if decision == "over":
                    self.stop_at_limit("call")
                elif decision == "unpriced":
                    culprit = self.budget.unpriced_without_call or f"a call of {account.name}"
                    self.stop(
                        "max_cost",
                        f"max_cost cannot be held, because {culprit} had no price. Give its model's prices= or a "
                        "cost_per_call (0 if it is free), or remove max_cost. The bill says what is missing.",
                    )
                else:
                    await self._wait_for_a_call()
        return False

    async def _wait_for_a_call(self) -> None:
        self._call_ended.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_S):
                await self._call_ended.wait()

    async def _attempt(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account, call: ActiveCall
    ) -> tuple[Attempt, bool]:
        """Make one attempt. Return it, and whether other billed attempts were in flight at the same time."""
        recording = call.recording
        recording.call_price = account.declared if account.declared is not None else account.estimate or None
        self._running += 1
        try:
            if account.billed:
                recording.gets_whole_budget |= self.cap.strict and account.estimate is None
                return await self._billed_attempt(attempt, account, call)
            outcome = await attempt()
        finally:
            self._running -= 1
            self._call_ended.set()
            if recording.current_log and recording.current_log.has_thread:
                self._timed_out.append(recording.current_log)
            recording.current_log = None
        # The work was assumed to be free, but called a model.
        if not recording.replay_only and (outcome.requests or outcome.unread):
            account.billed = True
            self.cap.settle(account, outcome)
        return outcome, False

    async def _billed_attempt(
        self, attempt: Callable[[], Awaitable[Attempt]], account: Account, call: ActiveCall
    ) -> tuple[Attempt, bool]:
        was_concurrent = self._slow_start.in_flight > 0
        call.sent_at = entered_at = self._slow_start.enter()
        self._active_calls.add(call)
        self.cap.open(account)
        outcome = await attempt()
        call.sent_at, failure = None, None if outcome.cut_reason == "batch" else outcome.failure
        self._slow_start.exit(succeeded=failure is None)
        self.lanes.adapt(account, entered_at, outcome)
        self.cap.close(account)
        self.cap.settle(account, outcome)
        if failure is None:
            self._success_count += 1
            self._success_seconds += outcome.duration
        if failure and failure.kind == "auth":
            self._auth_errors[account] = f"{account.name}: {failure.message}" if account.is_judge else failure.message
        elif failure is None or failure.is_error_response:  # The key was accepted.
            self._auth_errors.pop(account, None)
        return outcome, was_concurrent or self._slow_start.in_flight > 0


def _times_sent(attempt: Attempt) -> int:
    """Return how many times an attempt sent the request that it failed on."""
    if not (attempt.failure and attempt.requests):
        return 1
    fingerprint = attempt.requests[-1].fingerprint
    return max(1, sum(request.fingerprint == fingerprint and not request.answered for request in attempt.requests))


def _merge_attempts(earlier: Attempt, latest: Attempt) -> Attempt:
    """Add what the earlier attempts sent to the latest attempt, and return it.

    Their usage counts towards the run's spending, but not towards the arm's cost.
    """
    latest.retried = earlier.retried if earlier.cut_reason else [*earlier.retried, earlier.duration]
    latest.notes, latest.connected = [*earlier.notes, *latest.notes], earlier.connected or latest.connected
    # If the successful attempt's cost is unknown, the cost of the failed ones must not be reported as the total.
    unknown = () if latest.failure or COST in latest.sent else (COST,)
    names = [name for name in usage.SUMMED_METRICS if earlier.sent.get(name) and name not in unknown]
    latest.sent = latest.sent | {name: latest.sent.get(name, 0) + earlier.sent[name] for name in names}
    return latest
