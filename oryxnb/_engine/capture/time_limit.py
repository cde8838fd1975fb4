"""`timeout=` for one attempt."""

import asyncio
from typing import Any

from oryxnb._engine.capture.failures import LONGEST_WAIT_S
from oryxnb._engine.requests.log import RequestLog

_LOOK_AGAIN_S = 0.05


class TimeLimit:
    """Like `asyncio.timeout`, but its clock stops while the code waits out a rate limit.

    To end the call then, and make it again, would send the request sooner than the provider asked.
    """

    def __init__(self, seconds: float, log: RequestLog) -> None:
        self.seconds, self._log = seconds, log
        self._limit, self._loop = asyncio.timeout(None), asyncio.get_running_loop()
        self._end = self._loop.time() + seconds

    async def __aenter__(self) -> None:
        await self._limit.__aenter__()
        self._timer = self._loop.call_later(self.seconds, self._look)

    async def __aexit__(self, *raised: Any) -> None:
        self._timer.cancel()
        await self._limit.__aexit__(*raised)

    def expired(self) -> bool:
        return self._limit.expired()

    def _look(self) -> None:
        now = self._loop.time()
        left = self._end + min(self._log.waited(), 2 * LONGEST_WAIT_S) - now
        if left > 0:
            self._timer = self._loop.call_later(max(left, _LOOK_AGAIN_S), self._look)
        else:
            self._limit.reschedule(now)
