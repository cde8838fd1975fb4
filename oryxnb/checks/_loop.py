"""Waits for an async check from sync code, whether or not the caller's thread has a running loop."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
_thread = threading.local()


def _serve(loop: asyncio.AbstractEventLoop, level: int) -> None:
    _thread.level = level
    loop.run_forever()


def _loop() -> asyncio.AbstractEventLoop:
    """A loop that lasts, since an async HTTP client works only on the loop that first used it.

    A check that itself calls `evaluate` blocks its own loop, so it gets the next one down.
    """
    level = getattr(_thread, "level", 0) + 1
    with _lock:
        if (key := (os.getpid(), level)) not in _loops:
            _loops[key] = asyncio.new_event_loop()
            threading.Thread(
                target=_serve, args=(_loops[key], level), name="oryxnb-checks", daemon=True
            ).start()
        return _loops[key]


def wait_for(awaitable: Awaitable[T]) -> T:
    async def awaited() -> T:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(awaited(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # An interrupt must not leave a judge running.
