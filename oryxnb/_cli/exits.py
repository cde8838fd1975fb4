"""Exit codes, and the errors that lead to each."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from oryxnb._core.errors import ConfirmationNeeded, OryxError, explain
from oryxnb._ui.terminal import say

DONE, FAILED, BAD_INPUT, UNDECIDED = range(4)


def exit_with(code: int, message: str) -> NoReturn:
    say(message)
    raise typer.Exit(code)


@contextmanager
def exit_codes() -> Iterator[None]:
    """Print oryxnb's errors and any warnings as one line each, and exit with the error's code."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            yield
        except ConfirmationNeeded as error:
            flags = "those are --yes and --max-cost" if "confirm=False" in str(error) else "verify=True is --verify"
            exit_with(UNDECIDED, f"{error} On the command line, {flags}.")
        except OryxError as error:
            exit_with(BAD_INPUT, f"Error: {explain(error)}")
        except KeyboardInterrupt:
            exit_with(UNDECIDED, "Interrupted. What was paid for is stored: run the same command to resume.")
