"""One attempt at a target or an evaluator. It runs the same way here and on an executor's worker."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from oryxnb._core import column_names
from oryxnb._core.callables import is_async
from oryxnb._core.codec import Unstorable, encode
from oryxnb._core.typed_columns import plain
from oryxnb._engine.capture import call_values, tracing
from oryxnb._engine.capture.failures import CallFailure, describe
from oryxnb._engine.capture.threads import in_thread
from oryxnb._engine.capture.time_limit import TimeLimit
from oryxnb._fingerprint import Fingerprint
from oryxnb._fingerprint.files import caches, opens
from oryxnb._fingerprint.files.caches import UserCache
from oryxnb._gateway import gateway, owners, usage
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.log import Cut, Recording, RequestLog, covered, unresolved
from oryxnb._gateway.prices import Prices

_LONGEST_REPLY_S = 120


@dataclass(kw_only=True, slots=True)
class Attempt:
    """What came of it, in stored form: a value or a failure, and whatever was recorded either way.

    Attributes:
        retried: The duration of each failed attempt before this one.
        unmeasured: Why an evaluator gave no verdict, where it lacked something that it reads.
        metrics: What describes the call, replayed requests included. `sent` has only what was really asked for.
        requests: Its model requests, and `models` their tokens and cost by model.
        partial: Whether it may also have asked a model in some way that left no request to keep.
        cut: Why it was cut short, so that its value counts for nothing. `RequestLog` documents the next four too.
        files: What it used besides its code. `CallRecord` documents this and the next two.
        cache_is_old: Whether that cache was filled before the run.
        notes: What went wrong in recording, a sentence each.
    """

    value: Any = None
    failure: CallFailure | None = None
    unmeasured: str | None = None
    duration: float = 0.0
    retried: Sequence[float] = ()
    metrics: dict[str, Any] = field(default_factory=dict)
    sent: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    spans: list[dict[str, Any]] = field(default_factory=list)
    requests: Sequence[Exchange] = ()
    models: usage.Models = field(default_factory=dict)
    partial: bool = False
    cut: Cut | None = None
    held_back: Exchange | None = None
    unread: Sequence[str] = ()
    connected: bool = False
    shared: bool = False
    files: dict[str, str] = field(default_factory=dict)
    untimed: bool = False
    cached: str = ""
    cache_is_old: bool = False
    notes: Sequence[str] = ()


class Invocation:
    """A target with one arm's arguments, or an evaluator, which `scores`.

    Sync code always runs on a thread, where it may block or start a loop of its own.

    Args:
        fingerprint: Finds the caches that the code reaches, if it has any, in whichever process it runs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        params: Mapping[str, Any],
        root: Path,
        fingerprint: Callable[[], Fingerprint] | None,
        *,
        scores: bool,
    ) -> None:
        self._function, self._params, self._scores = function, params, scores
        self._async = is_async(function)
        self._mutable = not call_values.CONTAINERS.isdisjoint(map(type, params.values()))
        self._root, self._fingerprint, self._caches, self._written = root, fingerprint, list[UserCache](), set[str]()

    def clear_caches(self, *, only_replies: bool = False) -> str | None:
        """Before a run: what is in them may have come from other code, other files, or another run's requests."""
        self._caches = self._fingerprint().caches if self._fingerprint else []
        return caches.clear(self._caches, self._root, only_replies=only_replies)

    async def __call__(self, argument: Any, timeout: float | None, recording: Recording) -> Attempt:
        """Call it on a case's inputs, or on the fields of an evaluator's context. Only cancelling raises."""
        log = RequestLog(recording, argument, timeout)
        files = log.files = opens.Opens(self._root, caches.CacheUse(self._caches))
        with tracing.Capture() as captured, opens.Watching(files), owners.Tied(log):
            try:
                attempt = await self._attempt(argument, timeout, log)
                if log.senders or log.handed or log.doubts:
                    await owners.wait_for_the_rest(log)
            except BaseException:
                log.barred = True
                raise
        if log.sockets and not log.unread and any(map(log.is_models, log.sockets.values())):
            log.unread.append(gateway.UNSEEN)
        if files.read or files.written or self._caches:
            attempt.files = files.inputs(self._written)
        if self._caches and (cache := files.caches.served_by()):
            attempt.cached, attempt.cache_is_old = cache.label, not (cache.clear or cache.is_empty)
        attempt.cut, attempt.connected, attempt.unread = log.cut, log.connected, log.unread
        attempt.shared = log.shared and not recording.self_contained
        if log.exchanges or log.notes or log.cut:
            _add_requests(attempt, log)
        if attempt.requests or attempt.unread or attempt.shared or not captured.empty:
            _add_usage(attempt, captured, recording.budget.prices)
        return attempt

    async def _attempt(self, argument: Any, timeout: float | None, log: RequestLog) -> Attempt:
        attempt, start, limit = Attempt(), perf_counter(), TimeLimit(timeout, log)
        try:
            async with limit:
                value, attempt.duration = await self._call(argument, log)
            if self._scores:
                attempt.value, attempt.unmeasured = call_values.results_of(value)
            else:
                attempt.value, attempt.failure = call_values.output_of(value)
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, GeneratorExit) or (task and task.cancelling()):
                raise
            # Nobody would read what its threads and tasks went on to buy.
            attempt.duration, log.barred = perf_counter() - start, True
            if limit.expired():
                message = f"TimeoutError: no answer within timeout={timeout or 0:g} s"
                attempt.failure = CallFailure(kind="transient", message=message)
            elif self._scores and tracing.lacked_spans(error):
                attempt.value, attempt.unmeasured = [], tracing.NO_SPANS
            else:
                attempt.failure = describe(error)
        if log.barred and not limit.expired():
            # Requests that were sent beside the one that failed are paid for, and the next attempt can use them.
            await owners.wait_until(lambda: not log.is_being_answered(), timeout or _LONGEST_REPLY_S)
        return attempt

    async def _call(self, argument: Any, log: RequestLog) -> tuple[Any, float]:
        given = tracing.context(**argument) if self._scores else call_values.own_copy(argument)
        params = call_values.as_declared(dict(self._params), {}) if self._mutable else self._params

        def timed() -> tuple[Any, float]:
            start, log.has_thread = perf_counter(), not self._async
            try:
                return self._function(given, **params), perf_counter() - start
            finally:
                log.has_thread = False

        value, duration = timed() if self._async else await in_thread(timed)
        if type(value) not in (bool, str) and inspect.isawaitable(value):
            start = perf_counter()
            value = await value
            duration += perf_counter() - start
        return value, duration


def _add_requests(attempt: Attempt, log: RequestLog) -> None:
    attempt.requests, attempt.notes, attempt.held_back = log.finished(), log.notes, log.held_back
    if not log.paced and (replayed := [each for each in log.exchanges if each.replayed]):
        attempt.duration += covered((each.started, each.started + each.duration) for each in replayed)
        attempt.untimed = len(log.exchanges) > 1  # It is not known which of them would have overlapped.
    if waited := log.not_latency():
        # Requests that were sent side by side may have been answered during the wait.
        longest = max((each.duration for each in log.exchanges if each.answered), default=0.0)
        attempt.duration = max(longest, attempt.duration - waited)
    if failed := unresolved(attempt.requests):
        attempt.failure = _blame(attempt.failure, failed, attempt.requests[-1])
        attempt.value = None if attempt.failure else attempt.value


def _blame(failure: CallFailure | None, failed: Sequence[Exchange], last: Exchange) -> CallFailure | None:
    """The failure of a call with unanswered requests, whose errors tell more than an SDK's exception may."""
    if failure and failure.kind in ("interrupt", "other_loop"):
        return failure
    disguised = next((each for each in failed if each.disguised), None)
    if disguised and disguised.problem:
        # The SDK may have handed this on as a reply, so whatever the code made of it is no answer.
        said = f"The provider sent an error with status {disguised.status}: {disguised.error}"
        return replace(failure or CallFailure(message=said), message=said).caused_by(disguised.problem)
    if last.problem is None:
        return failure
    if failure is None:
        # What the code returns once the provider has failed it says nothing of the arm. A deadline of its own does.
        said = f"The code returned without a reply, after the provider failed: {last.error}"
        failure = CallFailure(message=said).caused_by(last.problem)
        return failure if failure.providers and (last.status is not None or last.cost == 0) else None
    # Code that caught a rejection and then failed has failed on its own account.
    if last.problem.cause in ("rejected", "refused") and failure.problem is None:
        return failure
    return failure.caused_by(last.problem)


def _add_usage(attempt: Attempt, captured: tracing.Capture, prices: Prices) -> None:
    own = captured.metrics
    if own:
        own = {str(k): v if isinstance(v, int | float) else float(v) for k, v in plain(own).items()}
    details, unseen, attempt.spans = captured.traced(attempt.requests, prices)
    if attempt.cut:  # The request that was held back has a span too.
        unseen = [answer for answer in unseen if answer.input_tokens is not None]
    attempt.partial = bool(unseen or attempt.unread or attempt.shared)
    # A span may tell of a request that could not be read. Of any others, nothing is known.
    unknown = max(0, len(attempt.unread) - len(unseen)) + attempt.shared
    answers = [*usage.answers_in(attempt.requests), *unseen, *[usage.UNKNOWN] * unknown]
    if answers:
        used = usage.tally(own, answers)
        attempt.metrics, attempt.sent, attempt.models = details | used.metrics, used.sent, used.models
    else:
        attempt.metrics = attempt.sent = details | own
        if attempt.failure and attempt.requests and all(each.cost == 0 for each in attempt.requests):
            attempt.sent = {column_names.COST: 0.0} | own
    try:
        attempt.attributes = encode(attributes) if (attributes := captured.attributes) else {}
    except Unstorable as error:
        attempt.failure = attempt.failure or call_values.unstorable("attributes", error)
