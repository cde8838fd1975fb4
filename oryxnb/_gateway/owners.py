"""Which call a request belongs to.

Work that a call hands to a thread pool is its own, and so is a thread or a task that it starts, if that ends with the
call. One that lives on is a shared worker, and its requests belong to no call. Those count in the running sweep's
spend, and leave the calls in flight with no known cost. The main thread's own requests are no sweep's.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic, time
from typing import Any, NamedTuple, NoReturn

from oryxnb._fingerprint.files import opens
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.log import Cut, Recording, RequestLog, Sender

_LOOK_AGAIN_S, _LONGEST_WAIT_S = 0.005, 30.0
# How long a call that has returned waits, while no reply is on its way: for a thread or a task, and for a pool's job.
_EXIT_S, _JOB_S = 0.3, 2.0
_WHY: dict[Cut | None, str] = {"approval": "it was not approved", None: "its call had ended"}


class NotSent(BaseException):
    """Ends a call whose request must not reach a model. It is no `Exception`, which an SDK would catch and retry."""


class RequestRefused(RuntimeError):
    """The same in a thread or a task that may serve others too, and must survive it."""


class _Tie(NamedTuple):
    """With no `log`, requests pass untouched. A `loose` tie is that of a thread which the call started."""

    log: RequestLog | None
    loose: bool = False


_UNTOUCHED = _Tie(None)
_current: ContextVar[_Tie | None] = ContextVar("oryxnb_requests", default=None)
# Process-wide, as the hooks are: the budget of each run that is under way, with its attempts in flight.
_runs: dict[Budget, dict[RequestLog, None]] = {}


@contextmanager
def running(budget: Budget) -> Iterator[None]:
    """While this block runs, requests that belong to no call count in `budget`."""
    if budget in _runs:  # An executor's thread is doing the work of a run in this process.
        yield
        return
    _runs[budget] = {}
    try:
        yield
    finally:
        del _runs[budget]


class Tied:
    """While its `with` block runs, requests belong to `log`. With None they pass untouched."""

    def __init__(self, log: RequestLog | None = None) -> None:
        self._log = log

    def __enter__(self) -> None:
        self._token = _current.set(_Tie(log := self._log))
        if log:
            log.task = asyncio.current_task()
            _runs.get(log.recording.budget, {})[log] = None

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if log := self._log:
            _runs.get(log.recording.budget, {}).pop(log, None)
            log.close()


def _in_flight_with(log: RequestLog) -> list[RequestLog]:
    """The attempts of the same run that have not ended, this one included."""
    return list(_runs.get(log.recording.budget, ()))


def _running_task() -> asyncio.Task[Any] | None:
    with suppress(RuntimeError):
        return asyncio.current_task()
    return None


class Owner(NamedTuple):
    """Whom a request is sent for.

    Attributes:
        sender: The thread or task that the call started and that is sending it, if it is not the call's own code.
        affected: For a request that belongs to no call, the attempts in flight. `log` is then its own.
    """

    log: RequestLog
    sender: Sender | None = None
    affected: list[RequestLog] | None = None

    def refuse(self, cause: Cut | None, request: Exchange | None = None) -> NoReturn:
        """End the work that wanted a request sent. With no `cause`, that has ended already."""
        if cause:
            self.log.cut_short(cause, request)
            for log in self.affected or ():
                log.cut_short(cause)
        if self.sender:
            for log in _in_flight_with(self.log):
                log.doubts[self.sender] = self.log
                # It may be waiting for this sender. At the limit the run is ending, and a call keeps its replies.
                if cause == "limit":
                    log.cut_short(cause)
        why = _WHY.get(self.log.cut, "it could pass the run's spending limit")
        kind = NotSent if self.affected is None and self.sender is None else RequestRefused
        raise kind(f"oryxnb did not send this model request, because {why}.")

    def announce(self) -> None:
        """Tell the other calls in flight of a request that may be for one of them."""
        for log in self.affected or ():
            log.shared = True
        if len(budgets := {log.recording.budget for log in self.affected or ()}) > 1:
            for budget in budgets:  # It is not known which of these runs paid.
                budget.add(unpriced=1)
        # Most agents ask from tasks of their own, so a task is suspect only once its call has returned.
        if self.sender and (self.log.returned or isinstance(self.sender, threading.Thread)):
            for log in _in_flight_with(self.log):
                log.doubts[self.sender] = self.log

    def keep(self, request: Exchange) -> None:
        self.log.exchanges.append(request)
        if self.sender:
            self.log.senders.setdefault(self.sender, []).append(request)


def find() -> Owner | None:
    """The owner of a request that is being sent here and now, or None if no sweep has to do with it."""
    tie = _current.get()
    if tie is None:
        return None if threading.current_thread() is threading.main_thread() else _no_call()
    if (log := tie.log) is None:
        return None
    sender: Sender | None = None
    if tie.loose:
        sender = threading.current_thread()
    elif log.task and not log.has_thread and (task := _running_task()) and task is not log.task:
        sender = task if task.get_loop() is log.task.get_loop() else None
    is_over = log.closed or (log.barred and tie.loose and not log.cut)
    if not is_over or (log.barred and sender is None):
        return Owner(log, sender)
    if owner := _no_call():
        return owner
    # The run has ended. What an abandoned call still has under way must stop, and a worker goes free.
    if log.barred and (log.has_thread or not tie.loose):
        return Owner(log, sender)
    if tie.loose or sender in log.senders:
        return None
    # Work that the call handed on and did not wait for stays under the run's approval and limit.
    return Owner(RequestLog(Recording(budget=log.recording.budget, may_ask=log.recording.may_ask)), affected=[])


def _no_call() -> Owner | None:
    runs = {budget: list(logs) for budget, logs in list(_runs.items())}
    if not runs:
        return None
    budgets = [budget for budget, logs in runs.items() if logs] or list(runs)
    approved = all(budget.approved for budget in budgets)
    log = RequestLog(Recording(budget=budgets[0], keep_text=False, may_ask=approved))
    return Owner(log, affected=[log for logs in runs.values() for log in logs])


def _is_alive(work: Sender | Future[Any]) -> bool:
    return work.is_alive() if isinstance(work, threading.Thread) else not work.done()


async def wait_until(done: Callable[[], bool], seconds: float) -> None:
    end = monotonic() + seconds
    while not done() and monotonic() < end:
        await asyncio.sleep(_LOOK_AGAIN_S)


async def wait_for_the_rest(log: RequestLog) -> None:
    """Once a call's code has ended, let what it started finish, and find out whether shared workers sent requests."""
    ended, log.returned = time(), True
    for sender in filter(_is_alive, list(log.senders)):
        Owner(log, sender).announce()

    def is_settled() -> bool:
        busy = [each for each in (*log.handed, *log.senders) if _is_alive(each)]
        patience = _JOB_S if any(isinstance(each, Future) for each in busy) else _EXIT_S
        return not busy or not (log.is_being_answered() or time() < max(ended, log.heard) + patience)

    # A call that failed or timed out sends no more, so only its threads' ending is waited for.
    await wait_until(is_settled, _EXIT_S * bool(log.senders) if log.barred else _LONGEST_WAIT_S)
    if not log.barred and any(isinstance(each, Future) and not each.done() for each in log.handed):
        log.shared = True
        log.recording.budget.add(unpriced=1)
    # The tasks of a call that failed may outlive it, and yet be its own.
    senders = [each for each in list(log.senders) if isinstance(each, threading.Thread) or not log.barred]
    if workers := list(filter(_is_alive, senders)):
        theirs = {request for worker in workers for request in log.senders[worker]}
        log.exchanges = [request for request in log.exchanges if request not in theirs]
        for other in _in_flight_with(log):
            other.shared = True
    # Code that starts threads of its own is taken to use those.
    if log.recording.self_contained or log in log.doubts.values():
        return
    doubts = dict(log.doubts)
    await wait_until(lambda: all(by.closed or not _is_alive(each) for each, by in doubts.items()), _LONGEST_WAIT_S)
    for sender, starter in doubts.items():
        if _is_alive(sender):
            log.shared = True
            if starter.cut:
                log.cut_short(starter.cut)


def _tied(tie: _Tie | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token, files = _current.set(tie), opens.current.set(tie.log.files if tie and tie.log else None)
    try:
        return function(*args, **kwargs)
    finally:
        _current.reset(token)
        opens.current.reset(files)


def submit_hook(submit: Any) -> Any:
    """For `ThreadPoolExecutor.submit`."""

    def hook(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        tie = _current.get()
        if tie is None and _runs and threading.current_thread() is threading.main_thread():
            tie = _UNTOUCHED
        if tie is None:
            return submit(pool, function, *args, **kwargs)
        # A thread that the pool starts now will go on to work for other calls.
        future = _tied(None, submit, pool, _tied, tie, function, *args, **kwargs)
        if tie.log and not (tie.log.closed or tie.loose):
            tie.log.handed.append(future)
        return future

    return hook


def start_hook(start: Any) -> Any:
    """For `Thread.start`."""

    def hook(thread: Any) -> Any:
        tie = _current.get()
        if tie and (log := tie.log) and not thread.name.startswith("oryxnb"):
            run = thread.run

            def followed() -> None:
                try:
                    _tied(_Tie(log, loose=True), run)
                except (Exception, NotSent):
                    if not log.barred:  # Otherwise it is our refusal, in whatever the client made of it.
                        raise

            thread.run = followed
            if not log.closed:
                log.handed.append(thread)
        return start(thread)

    return hook
