"""Runs a job while the caller waits, with progress wherever the caller is."""

import asyncio
import concurrent.futures
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from time import monotonic
from typing import Any

from oryxnb._core.loop import submit
from oryxnb._sweep.activity import Activity
from oryxnb._sweep.progress_text import INTERRUPT, progress_bar, progress_html, status
from oryxnb._sweep.session import Job
from oryxnb._ui.display import front_end
from oryxnb._ui.jinja import styled

REDRAW_S = 0.25
GRACE_S = 10.0
_ABANDON_S = 2.0

Draw = Callable[[], None]


@contextmanager
def _in_jupyter(job: Job) -> Iterator[Draw]:
    from IPython.display import DisplayHandle

    handle, drawn, state = DisplayHandle(), False, job.run.state

    def draw() -> None:
        nonlocal drawn
        html = progress_html(state.spec.name, job.run.progress(), dropped=state.dropped, stop_by=INTERRUPT)
        (handle.update if drawn else handle.display)({"text/html": styled(html, "panel")}, raw=True)
        drawn = True

    try:
        yield draw
    finally:
        if drawn:
            handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _in_marimo(job: Job) -> Iterator[Draw]:
    with sys.modules["marimo"].status.spinner() as spinner:

        def draw() -> None:
            now = job.run.progress()
            spinner.update(title=f"{now.done:,} of {now.total:,} done", subtitle=status(now))

        yield draw


@contextmanager
def _in_terminal(job: Job) -> Iterator[Draw]:
    with progress_bar() as draw:
        yield lambda: draw(job.run.progress())
        with suppress(KeyboardInterrupt):
            draw(job.run.progress())  # The bar stays on the screen.


def _shown(job: Job) -> AbstractContextManager[Draw]:
    return {None: _in_terminal, "marimo": _in_marimo}.get(front_end(), _in_jupyter)(job)


def wait_for(job: Job) -> Any:
    """Block until the job ends. An interrupt gives calls in flight a while to finish; a second does not."""
    run, deadline, abandoned = job.run, math.inf, False
    with Activity(job, blocking=True) as activity:
        future = submit(job.work())
        with _shown(job) as draw:
            while not future.done() and not (abandoned and monotonic() > deadline):
                try:
                    if not abandoned and monotonic() > deadline:
                        run.abandon()
                        deadline, abandoned = monotonic() + _ABANDON_S, True
                    if concurrent.futures.wait([future], REDRAW_S).not_done:
                        draw()
                        activity.tick()
                except KeyboardInterrupt:
                    run.stop("interrupted")
                    deadline = monotonic() + GRACE_S if deadline == math.inf else 0.0
        run.close()
        if future.done():
            future.result()
        activity.outcome = job.outcome()
    return activity.outcome


async def await_job(job: Job) -> Any:
    """The same on the caller's loop. Cancelling abandons the calls in flight and keeps the rest."""

    async def keep_drawing(draw: Draw) -> None:
        while True:
            await asyncio.sleep(REDRAW_S)
            draw()
            activity.tick()

    with Activity(job) as activity:
        with _shown(job) as draw:
            drawing = asyncio.ensure_future(keep_drawing(draw))
            try:
                await job.work()
            finally:
                drawing.cancel()
        activity.outcome = job.outcome()
    return activity.outcome


def in_background(job: Job) -> Activity:
    """Start a job that nobody waits for. The sweep's panels show it, and what comes of it."""
    activity, future = Activity(job), submit(job.work())

    def watch() -> None:
        with suppress(Exception), activity:
            while concurrent.futures.wait([future], REDRAW_S).not_done:
                activity.tick()
            future.result()
            activity.outcome = job.outcome()

    threading.Thread(target=copy_context().run, args=[watch], daemon=True).start()
    return activity
