"""One attempt at a target or an evaluator. It runs the same way here and on an executor's worker."""

import asyncio
import copy
import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from pydantic_evals.evaluators import EvaluationReason

from oryxnb._engine import capture, opens
from oryxnb._engine.failures import Failure, describe
from oryxnb._engine.threads import in_thread
from oryxnb._fingerprint.secrets import redact
from oryxnb._store.codec import Unstorable, encode
from oryxnb._table import plain

_INSTANT_S, _PROOF = 0.0005, 100
_NO_LIMIT = nullcontext()


@dataclass(kw_only=True, slots=True)
class Attempt:
    """What came of it, in stored form: a value or a failure, and whatever was recorded either way.

    `retried` has the duration of each failed attempt before this one.
    """

    value: Any = None
    failure: Failure | None = None
    duration: float = 0.0
    retried: list[float] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    spans: list[dict[str, Any]] = field(default_factory=list)


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine, so that it needs no thread."""
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def own_copy(value: Any) -> Any:
    """A copy for one call, so that code which changes its inputs cannot change the case."""
    return value if type(value) in (str, int) else copy.deepcopy(value)


class Job:
    """A target with one arm's arguments, or an evaluator.

    Sync code runs on a thread. A `free` evaluator that has always answered at once is spared the handover,
    which costs more than it does.
    """

    def __init__(
        self, function: Callable[..., Any], params: Mapping[str, Any], *, scores: bool, free: bool = False
    ) -> None:
        self._function, self._params, self._scores = function, params, scores
        self._async, self._free, self._instant = is_async(function), free, 0

    async def __call__(self, argument: Any, files: opens.Opens, timeout: float | None) -> Attempt:
        """Call it on a case's inputs, or on the fields of an evaluator's context. Only cancelling raises."""
        attempt, limit = Attempt(), asyncio.timeout(timeout) if timeout else None
        with capture.Capture() as captured, opens.watching(files):
            start = perf_counter()
            try:
                async with limit or _NO_LIMIT:
                    value, attempt.duration = await self._call(argument, may_block=limit is None)
                attempt.value = _results(value) if self._scores else encode(value)
            except BaseException as error:
                task = asyncio.current_task()
                if isinstance(error, GeneratorExit) or (task and task.cancelling()):
                    raise
                attempt.duration = perf_counter() - start
                if self._scores and isinstance(error, capture.NoSpans):
                    attempt.value = []
                else:
                    attempt.failure = _failure(error, timeout if limit and limit.expired() else None)
        metrics, attributes, attempt.spans = captured.collected()
        if not (metrics or attributes):
            return attempt
        attempt.metrics = {str(k): v if isinstance(v, int | float) else float(v) for k, v in plain(metrics).items()}
        try:
            attempt.attributes = encode(attributes)
        except Unstorable as error:
            attempt.failure = attempt.failure or _unstorable("attributes", error)
        return attempt

    async def _call(self, argument: Any, *, may_block: bool) -> tuple[Any, float]:
        given = capture.context(**argument) if self._scores else own_copy(argument)

        def timed() -> tuple[Any, float]:
            start = perf_counter()
            return self._function(given, **self._params), perf_counter() - start

        here = self._async or (self._free and may_block and self._instant >= _PROOF)
        value, duration = timed() if here else await in_thread(timed)
        self._instant = self._instant + 1 if duration < _INSTANT_S else 0
        if type(value) not in (bool, str) and inspect.isawaitable(value):
            start = perf_counter()
            value = await value
            duration += perf_counter() - start
        return value, duration


def _unstorable(part: str, error: Unstorable) -> Failure:
    return Failure(
        kind="unstorable",
        message=f"{part}{error.path} is {error}, which cannot be stored. Return text, numbers, dates, bytes, "
        "numpy values, or lists, dicts, dataclasses and pydantic models of those.",
    )


def _failure(error: BaseException, timed_out_after: float | None) -> Failure:
    if timed_out_after is not None:
        return Failure(kind="transient", message=f"TimeoutError: no answer within timeout={timed_out_after:g} s")
    return _unstorable("output", error) if isinstance(error, Unstorable) else describe(error)


def _results(returned: Any) -> list[list[Any]]:
    """An evaluator's answer as [name, value, reason] lists. None and {} are no verdict."""
    results = []
    for name, answer in (
        returned.items() if type(returned) is not bool and isinstance(returned, Mapping) else [(None, returned)]
    ):
        value, reason = (answer.value, answer.reason) if isinstance(answer, EvaluationReason) else (answer, None)
        if value is None or reason in capture.NO_SPAN_REASONS:
            continue
        value = plain(value)
        if not isinstance(value, (int, float, str)) or (isinstance(value, float) and not math.isfinite(value)):
            raise TypeError(
                f"the evaluator returned {repr(value)[:80]}. Return a bool, a finite number, text, an "
                "EvaluationReason or a dict of those; or None to give no verdict."
            )
        results.append([name and str(name), value, reason and redact(str(reason))])
    return results
