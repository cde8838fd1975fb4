"""The threads on which sync targets and evaluators run."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_host: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("oryxnb_host", default=None)


class _Threads:
    """Starts a thread whenever none is idle; callers bound how many are busy.

    Unlike ThreadPoolExecutor's, these are daemons: a call that hangs neither uses up a slot nor blocks exit.
    """

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Callable[[], Callable[[], None]]]] = []

    def start(self, job: Callable[[], Callable[[], None]]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="oryxnb-call", daemon=True).start()
        inbox.put(job)

    def _work(self, inbox: SimpleQueue[Callable[[], Callable[[], None]]]) -> None:
        while True:
            announce = inbox.get()()
            self._idle.append(inbox)
            announce()


@cache
def _threads(_pid: int) -> _Threads:
    return _Threads()


def host_loop() -> asyncio.AbstractEventLoop | None:
    """The loop that is waiting for this thread, if this is sync code that `in_thread` started."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _host.get()
    return None


async def in_thread(function: Callable[[], T]) -> T:
    """Run `function` on a thread, in a copy of this context. Cancelling abandons the thread."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(_host.set, loop)
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def job() -> Callable[[], None]:
        try:
            outcome: tuple[Any, BaseException | None] = (context.run(function), None)
        except BaseException as error:
            outcome = (None, error)

        def announce() -> None:
            with suppress(RuntimeError):  # The loop closed while an abandoned call went on.
                loop.call_soon_threadsafe(lambda: None if done.cancelled() else done.set_result(outcome))

        return announce

    _threads(os.getpid()).start(job)
    value, raised = await done
    if raised is not None:
        raise raised
    result: T = value
    return result
