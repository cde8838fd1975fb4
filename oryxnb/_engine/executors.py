"""Runs attempts on a Dask client or a `concurrent.futures` executor. Workers never touch the store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from oryxnb._engine import capture
from oryxnb._engine.attempt import Attempt, Job
from oryxnb._engine.failures import Failure, describe
from oryxnb._engine.opens import Opens
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._loop import wait_for

Runner = Callable[[Any, Opens, float | None], Awaitable[Attempt]]
_Answer = tuple[Attempt, dict[str, str], set[str], dict[str, set[str]]]


def as_executor(given: Any) -> Executor | None:
    """The `concurrent.futures` face of `executor=`."""
    if given is None or isinstance(given, Executor):
        return given
    if hasattr(given, "get_executor"):
        # Dask would otherwise take repeats of one case for the same task, and run it once.
        executor: Executor = given.get_executor(pure=False)
        return executor
    raise ArgumentError(f"executor= takes a Dask Client or a concurrent.futures executor, not {type(given).__name__}.")


def placed(job: Job, name: str, executor: Executor | None) -> Runner:
    """`job` itself, or a stand-in that runs it on the executor."""
    if executor is None:
        return job
    import cloudpickle

    shared_memory = isinstance(executor, ThreadPoolExecutor)
    try:
        # By value, so that functions from cells travel. This is transport: nothing stored is a pickle.
        sent = job if shared_memory else cloudpickle.dumps(job)
    except Exception as error:
        raise SetupError(
            f"{name} cannot be sent to the executor's workers ({describe(error).message}). "
            "Create clients, agents and locks inside the function, or import them from a module."
        ) from None

    async def remote(argument: Any, files: Opens, timeout: float | None) -> Attempt:
        try:
            given = argument if shared_memory else cloudpickle.dumps(argument)
            future = executor.submit(_work, sent, given, files.root, files.holders, timeout)
            attempt, files.read, files.written, files.kept_by = await asyncio.wrap_future(future)
        except Exception as error:
            return Attempt(failure=Failure(message=f"The executor failed. {describe(error).message}"))
        for path, digest in files.read.items():
            if files.on_read and not Path(path).is_absolute():
                files.on_read(path, digest)
        return attempt

    return remote


@lru_cache(maxsize=32)
def _received(sent: bytes) -> Any:
    import cloudpickle

    return cloudpickle.loads(sent)


def _work(job: Any, argument: Any, root: Path, holders: Mapping[str, str], timeout: float | None) -> _Answer:
    if not isinstance(job, Job):
        job, argument = _received(job), _received.__wrapped__(argument)
    files = Opens(root, holders=holders)
    with capture.instrumented():
        attempt = wait_for(job(argument, files, timeout))
    return attempt, files.read, files.written, files.kept_by
