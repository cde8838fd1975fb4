"""The threads on which sync targets and evaluators run."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_HAND_OVER_S = 0.002

_host: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("oryxnb_host", default=None)


class _Task:
    """One function on its way to a thread and back to its loop."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.loop, self._context, self._function = asyncio.get_running_loop(), copy_context(), function
        self._context.run(_host.set, self.loop)
        self.done: asyncio.Future[None] = self.loop.create_future()
        self.value: Any = None
        self.raised: BaseException | None = None

    def run(self) -> None:
        try:
            if not (self.done.cancelled() or self.loop.is_closed()):
                self.value = self._context.run(self._function)
        except BaseException as error:
            self.raised = error


def _resume(tasks: list[_Task]) -> None:
    for task in tasks:
        if not task.done.cancelled():
            task.done.set_result(None)


class _Threads:
    """Has a thread for every task that blocks, while one thread does all the quick ones in a row.

    Waking a thread costs more than most evaluators do. So a thread that takes a task first calls a relief, which
    gets its turn only if that task blocks or is long. The relief reports what has finished, and takes the next.

    Unlike ThreadPoolExecutor's, these are daemons: a call that hangs neither uses up a slot nor blocks exit.
    """

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._arrived = threading.Condition(self._guard)
        self._due, self._finished = deque[_Task](), list[_Task]()
        self._idle: list[SimpleQueue[None]] = []
        self._relief_called = False

    def start(self, task: _Task) -> None:
        self._due.append(task)
        task.loop.call_soon(self._hand_over)  # By then, the loop has added the others that were ready.

    def _hand_over(self) -> None:
        """A busy loop has to stand aside for a moment, or it would keep the GIL until it had nothing left to do."""
        if self._due:
            self._call_relief()
            with self._arrived:
                if self._relief_called:
                    self._arrived.wait(_HAND_OVER_S)

    def _call_relief(self) -> None:
        with self._guard:
            if self._relief_called or not (self._due or self._finished):
                return
            with suppress(RuntimeError):  # The system allows no more threads, so tasks wait for one to be free.
                if self._idle:
                    self._idle.pop().put(None)
                else:
                    threading.Thread(target=self._work, name="oryxnb-call", daemon=True).start()
                self._relief_called = True

    def _work(self) -> None:
        bell = SimpleQueue[None]()
        while True:
            with self._guard:
                self._relief_called = False
                self._arrived.notify_all()
            self._report()
            while task := self._take():
                self._call_relief()
                task.run()
                with self._guard:
                    self._finished.append(task)
            self._idle.append(bell)
            self._report()
            bell.get()

    def _take(self) -> _Task | None:
        with self._guard:
            return self._due.popleft() if self._due else None

    def _report(self) -> None:
        with self._guard:
            finished, self._finished = self._finished, []
        for loop in {task.loop for task in finished}:
            with suppress(RuntimeError):  # The loop closed while an abandoned call went on.
                loop.call_soon_threadsafe(_resume, [task for task in finished if task.loop is loop])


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
    task = _Task(function)
    _threads(os.getpid()).start(task)
    await task.done
    if task.raised is not None:
        raise task.raised
    result: T = task.value
    return result
