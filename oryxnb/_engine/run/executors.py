"""Runs attempts on a Dask client or a `concurrent.futures` executor. Workers never touch the store."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from oryxnb._core import redaction
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.loop import wait_for
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.attempt import Attempt, Invocation
from oryxnb._engine.capture.failures import CallFailure, describe
from oryxnb._engine.spec.spec import Spec
from oryxnb._gateway.budget import Budget, Totals
from oryxnb._gateway.log import Recording
from oryxnb._store import keys

Runner = Callable[[Any, float | None, Recording], Awaitable[Attempt]]
_LOOK_AGAIN_S = 0.02


class _WorkerReply(NamedTuple):
    """What a worker sends back. `credentials` are those that it has sent to models, which an output may repeat."""

    attempt: Attempt
    used: Totals
    credentials: tuple[str, ...]


def as_executor(given: Any) -> Executor | None:
    """The `concurrent.futures` face of `executor=`."""
    if given is None or isinstance(given, Executor):
        return given
    if hasattr(given, "get_executor"):
        # Dask would otherwise take repeats of one case for the same task, and run it once.
        executor: Executor = given.get_executor(pure=False)
        return executor
    raise ArgumentError(f"executor= takes a Dask Client or a concurrent.futures executor, not {type(given).__name__}.")


def placed(job: Invocation, name: str, spec: Spec) -> Runner:
    """`job` itself, or a stand-in that runs it on the sweep's executor."""
    if (executor := spec.executor) is None:
        return job
    import cloudpickle

    shared_memory = isinstance(executor, ThreadPoolExecutor)
    try:
        # By value, so that functions from cells travel. This is transport: nothing stored is a pickle.
        # The id has a worker receive it anew in each run.
        sent = job if shared_memory else cloudpickle.dumps((job, keys.new_id()))
    except Exception as error:
        raise SetupError(
            f"{name} cannot be sent to the executor's workers ({describe(error).message}). "
            "Create clients, agents and locks inside the function, or import them from a module."
        ) from None

    async def remote(argument: Any, timeout: float | None, recording: Recording) -> Attempt:
        if shared_memory:
            return (await submitted(argument, timeout, recording))[0]
        # Another process cannot reserve in the run's budget, so it is given a share of that.
        budget, used = recording.budget, None
        share = await _share_of(budget, 1 if recording.alone else spec.concurrency, recording.call_price or 0.0)
        is_all = (share.limit or 0.0) >= budget.left
        try:
            attempt, used = await submitted(argument, timeout, replace(recording, budget=share, requests=()))
        finally:
            budget.take_back(share, used)
        if attempt.cut == "limit" and not (is_all or recording.alone):
            attempt.cut = "share"
        return attempt

    async def submitted(argument: Any, timeout: float | None, recording: Recording) -> tuple[Attempt, Totals | None]:
        """The attempt, and what it spent unless that is not known."""
        future, nothing = None, Budget().totals()
        try:
            given = argument if shared_memory else cloudpickle.dumps(argument)
        except Exception as error:
            return Attempt(failure=CallFailure(message=f"The executor failed. {describe(error).message}")), nothing
        try:
            future = executor.submit(_work, sent, given, timeout, recording)
            answer: _WorkerReply = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return _gone("It cancelled the calls in flight, as Dask does when its cluster restarts or closes."), None
        except Exception as error:
            if future is None or isinstance(error, BrokenExecutor):
                return _gone(f"It takes no more work ({describe(error).message})."), None if future else nothing
            return Attempt(failure=CallFailure(message=f"The executor failed. {describe(error).message}")), None
        redaction.learn_sent(answer.credentials)
        return answer.attempt, answer.used

    return remote


async def _share_of(budget: Budget, parts: int, at_least: float) -> Budget:
    while (share := budget.lend(parts, at_least)) is None:
        await asyncio.sleep(_LOOK_AGAIN_S)
    return share


def _gone(cause: str) -> Attempt:
    message = f"The executor failed. {cause} Run again once it is back: the calls that ended are stored."
    return Attempt(failure=CallFailure(kind="executor", message=message))


@lru_cache(maxsize=32)
def _received(sent: bytes) -> Invocation:
    import cloudpickle

    job: Invocation = cloudpickle.loads(sent)[0]
    job.clear_caches()
    return job


def _work(job: Any, argument: Any, timeout: float | None, recording: Recording) -> _WorkerReply:
    if not isinstance(job, Invocation):
        import cloudpickle

        job, argument = _received(job), cloudpickle.loads(argument)
    with tracing.instrumented(recording.budget):
        attempt = wait_for(job(argument, timeout, recording))
    return _WorkerReply(attempt, recording.budget.totals(), redaction.sent())
