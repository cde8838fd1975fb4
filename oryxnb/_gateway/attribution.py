"""Decide which call a request belongs to.

A call owns the work that it submits to a thread pool, and any thread or task that it starts and that ends with it.
A thread or task that outlives the call is a shared worker, and its requests belong to no call. They count towards the
running sweep's spending, and make the cost of the calls in flight unknown. Requests that the main thread makes itself
belong to no sweep. Only a `Ceiling` restricts the requests that belong to no sweep.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from time import monotonic, time
from typing import Any, NamedTuple, NoReturn

from oryxnb._core.errors import ArgumentError
from oryxnb._fingerprint.files import opened_files
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.ceiling import Ceiling
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.request_log import CutReason, Recording, RequestLog, Sender

_POLL_INTERVAL_S, _MAX_WAIT_S = 0.005, 30.0
# How long a call that has returned waits while no reply is on its way: for a thread or task, and for a pool's job.
_EXIT_GRACE_S, _JOB_GRACE_S = 0.3, 2.0
NOT_SENT = "oryxnb did not send this model request"
_REFUSAL_REASONS: dict[CutReason | None, str] = {
    "approval": "it was not approved",
    "batch": "its call is waiting for a batch",
    "stop": "the run stopped while it waited for a rate limit",
    None: "its call had ended",
}


class NotSent(BaseException):
    """Ends a call whose request must not be sent. It is not an `Exception`, which an SDK would catch and retry."""


class RequestRefused(RuntimeError):
    """Raised instead of `NotSent` in a thread or task that may also serve other calls, and so must survive."""


class _Binding(NamedTuple):
    """Which attempt the current context's requests belong to.

    Attributes:
        log: The attempt's log, or None if requests pass through untouched.
        in_started_thread: Whether this is a thread that the call started, which may outlive it.
        role, turn: What the requests are marked with.
    """

    log: RequestLog | None
    in_started_thread: bool = False
    role: str | None = None
    turn: int | None = None


_PASS_THROUGH = _Binding(None)
_current: ContextVar[_Binding | None] = ContextVar("oryxnb_requests", default=None)
# The budget of each active run, with its attempts in flight. It is process-wide because the hooks are.
_runs: dict[Budget, dict[RequestLog, None]] = {}


@contextmanager
def track_run(budget: Budget) -> Iterator[None]:
    """Count requests that belong to no call in `budget` while the block runs."""
    if budget in _runs:  # An executor's thread is doing the work of a run in this process.
        yield
        return
    _runs[budget] = {}
    try:
        yield
    finally:
        del _runs[budget]


class RequestScope:
    """A context manager within which requests belong to `log`. With None, they pass through untouched."""

    def __init__(self, log: RequestLog | None = None) -> None:
        self._log = log

    def __enter__(self) -> None:
        self._token = _current.set(_Binding(log := self._log))
        if log:
            log.task = asyncio.current_task()
            _runs.get(log.recording.budget, {})[log] = None

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if log := self._log:
            _runs.get(log.recording.budget, {}).pop(log, None)
            log.close()


@contextmanager
def _rebound(**changes: Any) -> Iterator[RequestLog | None]:
    binding = _current.get()
    token = _current.set(binding and binding._replace(**changes))
    try:
        yield binding.log if binding else None
    finally:
        _current.reset(token)


class role:
    """Set the model requests in a block apart from the arm's, as a simulated user's or a simulated tool's.

    They count in `spent`, against the limit and in the column `cost_<name>`, but not in the arm's cost, tokens, time
    or tool calls. Outside a sweep, this does nothing.

    Example:
        >>> with ev.role("customer"):
        ...     question = "Where is my order?"
    """

    # This is a class because `contextmanager` would make it a decorator too, which does nothing to an async function.
    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ArgumentError(f"role takes a name such as 'user', which could be a variable's, not {name!r:.60}.")
        self._name = name

    def __enter__(self) -> None:
        self._start, self._scope = time(), _rebound(role=self._name)
        self._log = self._scope.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__(None, None, None)
        if self._log:
            self._log.role_times.append((self._start, time()))


def in_turn(turn: int) -> AbstractContextManager[object]:
    """Mark the requests in a block with a turn of a conversation."""
    return _rebound(turn=turn)


def current_role() -> str | None:
    return binding.role if (binding := _current.get()) else None


def _attempts_in_flight(log: RequestLog) -> list[RequestLog]:
    """Return the attempts of the same run that have not ended, including this one."""
    return list(_runs.get(log.recording.budget, ()))


def _running_task() -> asyncio.Task[Any] | None:
    with suppress(RuntimeError):
        return asyncio.current_task()
    return None


class Owner(NamedTuple):
    """The attempt that a request is sent for.

    Attributes:
        log: The attempt's log. A request that belongs to no call gets a log to itself.
        sender: The thread or task that is sending the request, if it is one that the call started.
        affected: For a request that belongs to no call, the attempts in flight.
    """

    log: RequestLog
    sender: Sender | None = None
    affected: list[RequestLog] | None = None

    def refuse(self, cause: CutReason | None, request: Exchange | None = None) -> NoReturn:
        """Raise instead of sending a request, and cut its attempt short. No `cause` means it has already ended."""
        if cause:
            self.log.cut_short(cause, request)
            for log in self.affected or ():
                log.cut_short(cause)
        if self.log.batch:
            self.log.batch.refusals[id(self.sender)] += 1
        if self.sender:
            for log in _attempts_in_flight(self.log):
                log.possible_workers[self.sender] = self.log
                # That attempt may be waiting for this sender. The run is ending anyway, and a call keeps its replies.
                if cause == "limit":
                    log.cut_short(cause)
        reason = _REFUSAL_REASONS.get(self.log.cut_reason, "it could pass the run's spending limit")
        error_type = NotSent if self.affected is None and self.sender is None else RequestRefused
        raise error_type(f"{NOT_SENT}, because {reason}.")

    def notify_other_calls(self) -> None:
        """Tell the other calls in flight about a request that may have been made on their behalf."""
        for log in self.affected or ():
            log.shared = True
        if len(budgets := {log.recording.budget for log in self.affected or ()}) > 1:
            for budget in budgets:  # It is not known which of these runs paid.
                budget.add(unpriced=1)
        # Most agents send from tasks that they start, so a task may be a shared worker only once its call has returned.
        if self.sender and (self.log.returned or isinstance(self.sender, threading.Thread)):
            for log in _attempts_in_flight(self.log):
                log.possible_workers[self.sender] = self.log

    def waiting_logs(self, *, blocks_loop: bool) -> list[RequestLog]:
        """Return the attempts that wait while this request does. An idle one may be waiting for a shared worker."""
        if blocks_loop and (task := _running_task()):
            others = _attempts_in_flight(self.log)
            return [self.log, *(log for log in others if log.task and log.task.get_loop() is task.get_loop())]
        others = [] if self.affected is None else _attempts_in_flight(self.log)
        return [self.log, *(log for log in others if not log.in_flight)]

    def record(self, request: Exchange) -> None:
        if binding := _current.get():
            request.role, request.turn = binding.role, binding.turn
        self.log.exchanges.append(request)
        if self.sender:
            self.log.senders.setdefault(self.sender, []).append(request)


def find() -> Owner | None:
    """Return the owner of a request sent from the current context, or None if no sweep is involved."""
    binding = _current.get()
    if binding is None:
        return _owner_without_run() if threading.current_thread() is threading.main_thread() else _owner_without_call()
    if (log := binding.log) is None:
        return None
    sender: Sender | None = None
    if binding.in_started_thread:
        sender = threading.current_thread()
    elif log.task and not log.has_thread and (task := _running_task()) and task is not log.task:
        sender = task if task.get_loop() is log.task.get_loop() else None
    is_over = log.closed or (log.blocked and binding.in_started_thread and not log.cut_reason)
    if not is_over or (log.blocked and sender is None):
        return Owner(log, sender)
    # The call will run again in the next round, so whatever its other branches bought now would be bought twice.
    if log.cut_reason == "batch" and log.batch and log.batch.is_branch(sender):
        return Owner(log, sender)
    if owner := _owner_without_call():
        return owner
    # The run has ended. An abandoned call's remaining work must stop, but a shared worker is no longer restricted.
    if log.blocked and (log.has_thread or not binding.in_started_thread):
        return Owner(log, sender)
    if binding.in_started_thread or sender in log.senders:
        return None
    # Work that the call started and did not wait for stays under the run's approval and limit.
    return Owner(
        RequestLog(Recording(budget=log.recording.budget, may_call_model=log.recording.may_call_model)), affected=[]
    )


def _owner_without_run() -> Owner | None:
    return Owner(Ceiling.current.outside) if Ceiling.current else None


def _owner_without_call() -> Owner | None:
    """Return the owner for a request that belongs to no call, or None if nothing restricts it."""
    runs = {budget: list(logs) for budget, logs in list(_runs.items())}
    if not runs:
        return _owner_without_run()
    budgets = [budget for budget, logs in runs.items() if logs] or list(runs)
    approved = all(budget.approved for budget in budgets)
    log = RequestLog(Recording(budget=budgets[0], keep_text=False, may_call_model=approved))
    return Owner(log, affected=[log for logs in runs.values() for log in logs])


def _is_alive(work: Sender | Future[Any]) -> bool:
    return work.is_alive() if isinstance(work, threading.Thread) else not work.done()


async def wait_until(done: Callable[[], bool], seconds: float) -> None:
    end = monotonic() + seconds
    while not done() and monotonic() < end:
        await asyncio.sleep(_POLL_INTERVAL_S)


async def wait_for_spawned_work(log: RequestLog) -> None:
    """After a call's code ends, wait for the work that it started, and detect requests from shared workers."""
    returned_at, log.returned = time(), True
    for sender in filter(_is_alive, list(log.senders)):
        Owner(log, sender).notify_other_calls()

    def is_settled() -> bool:
        busy = [work for work in (*log.spawned, *log.senders) if _is_alive(work)]
        grace = _JOB_GRACE_S if any(isinstance(work, Future) for work in busy) else _EXIT_GRACE_S
        return not busy or not (log.is_receiving_reply() or time() < max(returned_at, log.last_reply_at) + grace)

    max_wait = _MAX_WAIT_S
    if log.blocked:  # A call that failed or timed out sends nothing more, so only wait for its threads to exit.
        max_wait = _EXIT_GRACE_S if log.senders else 0.0
    await wait_until(is_settled, max_wait)
    if not log.blocked and any(isinstance(work, Future) and not work.done() for work in log.spawned):
        log.shared = True
        log.recording.budget.add(unpriced=1)
    # The tasks of a failed call may outlive it without being shared workers.
    senders = [sender for sender in list(log.senders) if isinstance(sender, threading.Thread) or not log.blocked]
    if workers := list(filter(_is_alive, senders)):
        worker_requests = {request for worker in workers for request in log.senders[worker]}
        log.exchanges = [request for request in log.exchanges if request not in worker_requests]
        if log.batch:
            log.batch.new = [held for held in log.batch.new if held.request not in worker_requests]
        for attempt_log in _attempts_in_flight(log):
            attempt_log.shared = True
    # A call that starts threads itself is assumed to use those, and not another call's workers.
    if log.recording.self_contained or log in log.possible_workers.values():
        return
    candidates = dict(log.possible_workers)
    await wait_until(
        lambda: all(starter.closed or not _is_alive(sender) for sender, starter in candidates.items()), _MAX_WAIT_S
    )
    for sender, starter in candidates.items():
        if _is_alive(sender):
            log.shared = True
            if starter.cut_reason:
                log.cut_short(starter.cut_reason)


def _call_bound(binding: _Binding | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _current.set(binding)
    files_token = opened_files.current.set(binding.log.files if binding and binding.log else None)
    try:
        return function(*args, **kwargs)
    finally:
        _current.reset(token)
        opened_files.current.reset(files_token)


def submit_hook(submit: Any) -> Any:
    """Wrap `ThreadPoolExecutor.submit`, so that a job belongs to the call that submitted it."""

    def hook(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        binding = _current.get()
        if binding is None and _runs and threading.current_thread() is threading.main_thread():
            binding = _PASS_THROUGH
        if binding is None:
            return submit(pool, function, *args, **kwargs)
        # Submit outside the call's context, because a thread that the pool starts now will also serve other calls.
        future = _call_bound(None, submit, pool, _call_bound, binding, function, *args, **kwargs)
        if binding.log and not (binding.log.closed or binding.in_started_thread):
            binding.log.spawned.append(future)
        return future

    return hook


def start_hook(start: Any) -> Any:
    """Wrap `Thread.start`, so that a thread belongs to the call that started it."""

    def hook(thread: Any) -> Any:
        binding = _current.get()
        if binding and (log := binding.log) and not thread.name.startswith("oryxnb"):
            run = thread.run

            def run_bound() -> None:
                try:
                    _call_bound(binding._replace(in_started_thread=True), run)
                except (Exception, NotSent):
                    if not log.blocked:  # Otherwise the error is our refusal, perhaps wrapped by the client.
                        raise

            thread.run = run_bound
            if not log.closed:
                log.spawned.append(thread)
        return start(thread)

    return hook
