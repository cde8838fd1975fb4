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

_waiting_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("oryxnb_waiting_loop", default=None)


class _Task:
    """A function to run on a thread, in a copy of the current context, and its outcome."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.loop, self._context, self._function = asyncio.get_running_loop(), copy_context(), function
        self._context.run(_waiting_loop.set, self.loop)
        self.done: asyncio.Future[None] = self.loop.create_future()
        self.value: Any = None
        self.raised: BaseException | None = None

    def run(self) -> None:
        try:
            if not (self.done.cancelled() or self.loop.is_closed()):
                self.value = self._context.run(self._function)
        except BaseException as error:
            self.raised = error


class _Pool:
    """Runs each task on an idle thread, or on a new one if none is idle.

    Unlike ThreadPoolExecutor's, the threads are daemons and unlimited, so a call that hangs neither delays the others
    nor blocks exit.
    """

    def __init__(self) -> None:
        self._queue = SimpleQueue[_Task]()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._finished: dict[asyncio.AbstractEventLoop, list[_Task]] = {}

    def submit(self, task: _Task) -> None:
        with self._lock:
            self._unfinished += 1
            if self._unfinished > self._threads:
                with suppress(RuntimeError):  # The system allows no more threads, so the task waits for one.
                    threading.Thread(target=self._work, name="oryxnb-call", daemon=True).start()
                    self._threads += 1
        self._queue.put(task)

    def _work(self) -> None:
        while True:
            self._finish(self._queue.get())

    def _finish(self, task: _Task) -> None:
        task.run()
        with self._lock:
            self._unfinished -= 1
            finished = self._finished.setdefault(task.loop, [])
            finished.append(task)
            if len(finished) > 1:  # The loop has been woken already.
                return
        try:
            task.loop.call_soon_threadsafe(self._resume, task.loop)
        except RuntimeError:  # The loop closed while an abandoned call went on.
            with self._lock:
                del self._finished[task.loop]

    def _resume(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            finished = self._finished.pop(loop)
        for task in finished:
            if not task.done.cancelled():
                task.done.set_result(None)


@cache
def _pool(_pid: int) -> _Pool:
    """One pool for each process, since a fork has none of its parent's threads."""
    return _Pool()


def waiting_loop() -> asyncio.AbstractEventLoop | None:
    """The loop that is waiting for this thread, if this is sync code that `in_thread` started."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _waiting_loop.get()
    return None


async def in_thread(function: Callable[[], T]) -> T:
    """Run `function` on a thread, in a copy of this context. Cancelling abandons the thread."""
    task = _Task(function)
    _pool(os.getpid()).submit(task)
    await task.done
    if task.raised is not None:
        raise task.raised
    result: T = task.value
    return result
