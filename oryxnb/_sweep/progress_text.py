"""The words of a run in progress: for the terminal and the panel alike."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from markupsafe import Markup

from oryxnb._engine.run.progress import FIXES, Delay, Progress
from oryxnb._sweep.bill_text import duration
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, total
from oryxnb._ui.style import arm_colours

# How a run is stopped from where it is shown.
BUTTON, INTERRUPT = "press Stop", "interrupt the kernel"

_CAUSES = {"rate_limit": "rate limits", "outage": "provider errors"}


def _spent(progress: Progress) -> str:
    if progress.spent is None:
        return "spend unknown"
    spent = total(progress.spent, "an estimated " * progress.estimated) + " spent"
    return spent + f" plus {count(progress.unpriced, 'call')} with no price" * bool(progress.unpriced)


def _held(delay: Delay) -> str:
    calls = count(delay.calls, "call")
    if delay.cause == "no_answer":
        return f"{calls} waiting for an answer for {duration(delay.seconds)}"
    return f"{calls} being retried for {duration(delay.seconds)} after {_CAUSES[delay.cause]}"


def _advice(delay: Delay, stop_by: str) -> str:
    """What is holding some calls up, and what to do about it."""
    said = f" The provider said: {delay.detail[:200].rstrip('.')}." * bool(delay.detail)
    again = f" The next try is in {duration(max(delay.resumes_in, 1))}." if delay.resumes_in else ""
    stop = f"If that is too long, {stop_by} twice," if delay.cause == "no_answer" else f"Wait, or {stop_by} and"
    return f"{_held(delay)}.{said}{again} {stop} {FIXES[delay.cause]}. What has finished is stored."


def status(progress: Progress, *, delays: bool = True) -> str:
    """One line on a run in progress. Without `delays`, for where they have notes of their own."""
    left = None if progress.stopping else progress.seconds_left
    parts = [
        f"Stopping: {count(progress.in_flight, 'call')} in flight" if progress.stopping else None,
        *map(_held, progress.delays if delays else ()),
        # "0 errors" would read as all being well.
        count(progress.errors, "error") if progress.errors or not progress.delays else None,
        _spent(progress),
        f"{count(progress.replayed, 'request')} replayed" if progress.replayed else None,
        None if left is None else f"about {duration(max(left, 1))} left",
        f"slowed to {progress.slowed_to} at once by rate limits" if progress.slowed_to else None,
        f"another run is making {count(progress.waiting, 'call')}" if progress.waiting else None,
    ]
    return ", ".join(filter(None, parts))


def progress_html(
    name: str, progress: Progress, *, stop_by: str, dropped: Mapping[str, int], rates: Mapping[str, str] | None = None
) -> Markup:
    """`rates` are each arm's provisional figure, and `dropped` the cases after which a race stopped calling it."""
    hint = ""
    if stop_by == INTERRUPT:
        hint = f"Interrupt the kernel {'again to abandon them' if progress.stopping else 'to stop'}."
    return render_html(
        "bill_progress",
        name=name,
        progress=progress,
        colours=arm_colours([arm.name for arm in progress.arms]),
        rates=rates or {},
        dropped={arm: count(cases, "case") for arm, cases in dropped.items()},
        status=status(progress, delays=False),
        delays=[_advice(delay, stop_by) for delay in progress.delays],
        hint=hint,
    )


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """A bar that is redrawn at each call, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(24), bars.MofNCompleteColumn(), bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task("")
        yield lambda now: bar.update(task, total=now.total, completed=now.done, description=status(now), refresh=True)
