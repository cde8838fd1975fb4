"""Runs a job while the caller waits, with progress wherever the caller is."""

import asyncio
import concurrent.futures
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from oryxnb._display import front_end_attached
from oryxnb._engine.progress import Progress
from oryxnb._loop import submit
from oryxnb._render import terminal
from oryxnb._render.bill import progress_html
from oryxnb._render.jinja import styled
from oryxnb._session import Job

REDRAW_S = 0.25
GRACE_S = 10.0
_ABANDON_S = 2.0


@contextmanager
def _shown(name: str) -> Iterator[Callable[[Progress], None]]:
    if not front_end_attached():
        with terminal.progress_bar() as draw:
            yield draw
        return
    from IPython.display import DisplayHandle

    handle, drawn = DisplayHandle(), False

    def redraw(progress: Progress) -> None:
        nonlocal drawn
        # No Stop button: clicks are not delivered while a cell is running.
        hint = f"Interrupt the kernel {'again to abandon them' if progress.stopping else 'to stop'}."
        html = styled(progress_html(name, progress, {}, hint), "panel")
        (handle.update if drawn else handle.display)({"text/html": html}, raw=True)
        drawn = True

    try:
        yield redraw
    finally:
        if drawn:
            handle.update({"text/plain": ""}, raw=True)


def wait_for(job: Job) -> Any:
    """Block until the job ends. An interrupt gives calls in flight a while to finish; a second does not."""
    run, deadline, abandoned = job.run, math.inf, False
    future = submit(job.work())
    with _shown(run.ledger.spec.name) as draw:
        while not future.done() and not (abandoned and monotonic() > deadline):
            try:
                if not abandoned and monotonic() > deadline:
                    run.abandon()
                    deadline, abandoned = monotonic() + _ABANDON_S, True
                if concurrent.futures.wait([future], REDRAW_S).not_done:
                    draw(run.progress())
            except KeyboardInterrupt:
                run.stop("interrupted")
                deadline = monotonic() + GRACE_S if deadline == math.inf else 0.0
        if not front_end_attached():
            with suppress(KeyboardInterrupt):
                draw(run.progress())
    run.close()
    if future.done():
        future.result()
    return job.outcome()


async def await_job(job: Job) -> Any:
    """The same on the caller's loop. Cancelling abandons the calls in flight and keeps the rest."""

    async def keep_drawing(draw: Callable[[Progress], None]) -> None:
        while True:
            await asyncio.sleep(REDRAW_S)
            draw(job.run.progress())

    with _shown(job.run.ledger.spec.name) as draw:
        drawing = asyncio.ensure_future(keep_drawing(draw))
        try:
            await job.work()
        finally:
            drawing.cancel()
    return job.outcome()
