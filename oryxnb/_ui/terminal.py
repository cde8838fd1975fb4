"""Terminal input and output. Text goes to standard error by default, which leaves standard output for the result."""

import sys
from typing import TextIO

from oryxnb._core.printable import escape_unprintable


def stdin_is_terminal() -> bool:
    """Return whether standard input is a terminal, so that the user can be asked."""
    return sys.stdin is not None and sys.stdin.isatty()


def say(text: str, *, end: str = "\n", to: TextIO | None = None) -> None:
    """Print text, escaping control characters and anything that the stream cannot encode."""
    stream = to or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(
        escape_unprintable(text).encode(encoding, "backslashreplace").decode(encoding), end=end, file=stream, flush=True
    )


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
