"""Talking to a terminal: everything goes to standard error, which leaves standard output to the result."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from oryxnb._engine.run.progress import Progress
from oryxnb._render.jinja import sendable
from oryxnb._render.progress import status


def attended() -> bool:
    """Whether a person can be asked."""
    return sys.stdin is not None and sys.stdin.isatty()


def say(text: str, *, end: str = "\n", to: TextIO | None = None) -> None:
    """Print text, with control characters and whatever the stream cannot encode spelled out."""
    stream = to or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(sendable(text).encode(encoding, "backslashreplace").decode(encoding), end=end, file=stream, flush=True)


def ask(question: str, answers: str) -> str:
    """Ask until the reply starts with one of `answers`. No reply, and Ctrl-C, mean "n"."""
    while True:
        say(f"{question} ", end="")
        try:
            reply = input().strip().lower()[:1] or "n"
        except (EOFError, KeyboardInterrupt):
            say("")
            return "n"
        if reply in answers:
            return reply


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
