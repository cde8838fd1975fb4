"""When an attempt is given up: at `timeout=`, or soon after one of its requests was held back."""

import asyncio
from contextlib import suppress
from typing import Any

from oryxnb._engine.capture.failures import LONGEST_WAIT_S
from oryxnb._gateway.log import RequestLog

_LOOK_AGAIN_S = 0.05
# Longer than an SDK takes to retry a request that is refused each time.
_AFTER_A_CUT_S = 3.0


class TimeLimit:
    """Like `asyncio.timeout`, but its clock stops while the code waits out a rate limit, or for room under the limit.

    To end the call then, and make it again, would send the request sooner than the provider asked.
    """

    def __init__(self, seconds: float | None, log: RequestLog) -> None:
        self._seconds, self._log = seconds, log
        self._limit, self._loop = asyncio.timeout(None), asyncio.get_running_loop()
        self._timers: list[asyncio.TimerHandle] = []
        self._over = False

    async def __aenter__(self) -> None:
        await self._limit.__aenter__()
        self._log.on_cut = self._on_cut
        if self._seconds:
            self._later(self._seconds, self._look, self._loop.time() + self._seconds)

    async def __aexit__(self, *raised: Any) -> None:
        self._over, self._log.on_cut = True, None
        for timer in self._timers:
            timer.cancel()
        await self._limit.__aexit__(*raised)

    def expired(self) -> bool:
        return self._limit.expired()

    def _later(self, seconds: float, *call: Any) -> None:
        if not self._over:
            self._timers.append(self._loop.call_later(seconds, *call))

    def _expire(self) -> None:
        if not self._limit.expired():
            self._limit.reschedule(self._loop.time())

    def _look(self, end: float) -> None:
        waited = min(self._log.waited(), 2 * LONGEST_WAIT_S) + self._log.waited_for_room()
        if (left := end + waited - self._loop.time()) > 0:
            self._later(max(left, _LOOK_AGAIN_S), self._look, end)
        else:
            self._expire()

    def _on_cut(self) -> None:
        """The code may be waiting for a thread that the refusal has ended."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._later, _AFTER_A_CUT_S, self._give_up)

    def _give_up(self) -> None:
        if self._log.is_being_answered():
            self._later(_LOOK_AGAIN_S, self._give_up)
        else:
            self._expire()
