"""Cancels an attempt at `timeout=`, or soon after one of its requests was held back."""

import asyncio
from contextlib import suppress
from typing import Any

from oryxnb._engine.capture.failures import MAX_RETRY_WAIT_S
from oryxnb._gateway.log import RequestLog

_POLL_S = 0.05
# Longer than an SDK takes to exhaust its retries of a request that is refused every time.
_GRACE_AFTER_CUT_S = 3.0


class TimeLimit:
    """Like `asyncio.timeout`, but the clock pauses while the code waits for a rate limit or for room in the budget.

    Cancelling and retrying the call during such a wait would resend the request sooner than the provider asked.
    """

    def __init__(self, seconds: float | None, log: RequestLog) -> None:
        self._seconds, self._log = seconds, log
        self._limit, self._loop = asyncio.timeout(None), asyncio.get_running_loop()
        self._timers: list[asyncio.TimerHandle] = []
        self._exited = False

    async def __aenter__(self) -> None:
        await self._limit.__aenter__()
        self._log.on_cut = self._on_cut
        if self._seconds:
            self._schedule(self._seconds, self._check_deadline, self._loop.time() + self._seconds)

    async def __aexit__(self, *exc_info: Any) -> None:
        self._exited, self._log.on_cut = True, None
        for timer in self._timers:
            timer.cancel()
        await self._limit.__aexit__(*exc_info)

    def expired(self) -> bool:
        return self._limit.expired()

    def _schedule(self, seconds: float, *call: Any) -> None:
        if not self._exited:
            self._timers.append(self._loop.call_later(seconds, *call))

    def _expire(self) -> None:
        if not self._limit.expired():
            self._limit.reschedule(self._loop.time())

    def _check_deadline(self, deadline: float) -> None:
        waited = min(self._log.rate_limit_wait_seconds(), 2 * MAX_RETRY_WAIT_S) + self._log.budget_wait_seconds()
        if (remaining := deadline + waited - self._loop.time()) > 0:
            self._schedule(max(remaining, _POLL_S), self._check_deadline, deadline)
        else:
            self._expire()

    def _on_cut(self) -> None:
        """Schedule cancellation, since the code may be waiting for a thread that the held-back request has ended."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._schedule, _GRACE_AFTER_CUT_S, self._expire_when_idle)

    def _expire_when_idle(self) -> None:
        if self._log.is_receiving_reply():
            self._schedule(_POLL_S, self._expire_when_idle)
        else:
            self._expire()
