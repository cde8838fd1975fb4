"""The exceptions that oryxnb raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from oryxnb._core.printable import escape_unprintable
from oryxnb._core.redaction import redact
from oryxnb._core.tracebacks import causes, message_of, user_frames


class OryxError(Exception):
    """Base of every error raised by oryxnb.

    Example:
        `except ev.OryxError as error: print(error)` shows the cause and the fix.
    """

    def _render_traceback_(self) -> list[str]:
        """Return what IPython shows in place of a traceback: the message, and then only the user's own lines."""
        public_name = next(cls.__name__ for cls in type(self).__mro__ if cls.__module__ == __name__)
        frames = "".join(map(user_frames, causes(self)))
        return escape_unprintable(f"{public_name}: {explain(self)}\n\n{frames}").strip().splitlines()


class SetupError(OryxError, ValueError):
    """A value given to oryxnb cannot work. Raised before any spending.

    Example:
        `ev.Sweep(target, cases=cases, prompt=[])`, whose axis has no values.
    """


class ArgumentError(SetupError, TypeError):
    """An argument has the wrong type, or the target cannot take it.

    Example:
        `ev.Sweep(target, cases=cases, repeats="3")`
    """


class ColumnError(SetupError, KeyError):
    """A column that a metric or slice names does not exist.

    Example:
        `ev.Sweep(target, cases=cases, evaluators=[correct], metric="corect")`
    """

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


class CaseFileError(SetupError):
    """Cases could not be read, or cannot be told apart.

    Example:
        `ev.load_cases([{"name": "a", "n": 1}, {"name": "a", "n": 2}])`
    """


class BaselineError(SetupError):
    """The baseline is not an arm, or its git ref cannot be checked out.

    Example:
        `ev.Sweep(target, cases=cases, prompt=["a", "b"], baseline="c")`
    """


class VariantError(SetupError):
    """The text that a `Variant` replaces is not in the prompt.

    Example:
        `ev.Variant("brief", "kind").apply("Be thorough.")`
    """


class StoreError(OryxError, OSError):
    """The store or a label file cannot be opened or written.

    Attributes:
        result: What was in memory when a run stopped on this error, else None.

    Example:
        `except ev.StoreError as error: partial = error.result`
    """

    result: Any = None


class ConfirmationNeeded(OryxError, RuntimeError):
    """Billed calls are due and nobody has approved them.

    Example:
        `sweep.run()` in a script with no terminal. `sweep.run(confirm=False)` goes ahead.
    """

    def _render_traceback_(self) -> list[str]:
        return [escape_unprintable(str(self))]  # A question, under the panel that answers it.


class Declined(OryxError, RuntimeError):
    """The bill was shown and the answer was no.

    Example:
        `sweep.run()` at a terminal, answered with `n`.
    """


class EvalFailureRateError(OryxError, RuntimeError):
    """Too many calls failed, so the run stopped.

    Attributes:
        result: The partial `EvalResult`; the calls that succeeded are stored.

    Example:
        `except ev.EvalFailureRateError as error: print(error.result.df["error"])`
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class GateError(OryxError, AssertionError):
    """A verdict did not pass `assert_ok`.

    Example:
        `result.verdict().assert_ok()` in a test, where an arm regresses.
    """


def explain(error: Exception) -> str:
    """Format an error for a view: only the message for an oryxnb error, and the user's frames too for others."""
    if isinstance(error, OryxError):
        return redact(str(error))
    return user_frames(error) + message_of(error)


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the closest candidate, or "" if none is close."""
    matches = get_close_matches(name, list(candidates), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
