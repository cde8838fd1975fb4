"""Formats an exception with only the user's frames, and with credentials redacted."""

import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oryxnb._core.redaction import redact_error

MAX_MESSAGE_LENGTH = 2_000
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
# A kernel names each cell after a temporary file, which means nothing to its user.
_CELL_FILE = re.compile(r'File "[^"]*ipykernel_\d+[/\\]\d+\.py"')


def causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def text_of(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""


def user_frames(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_LIBRARIES) and "-packages" not in frame.filename
    ]
    return redact_error(_CELL_FILE.sub("Cell", "".join(traceback.format_list(frames[-12:]))))


def is_from_other_loop(error: BaseException) -> bool:
    """Return whether an async client failed because it belongs to another event loop."""
    return any("bound to a different event loop" in text_of(cause) for cause in causes(error))


def message_of(error: BaseException) -> str:
    """Return the exception's class and text, with a suggested fix if an event loop is the cause."""
    text = f"{type(error).__name__}: {text_of(error)[: 10 * MAX_MESSAGE_LENGTH]}".removesuffix(": ")
    message = redact_error(text)[:MAX_MESSAGE_LENGTH]
    if is_from_other_loop(error):
        return message + " (The client was used on another event loop. Use `await sweep.run_async()`.)"
    if any(isinstance(cause, RuntimeError) and text_of(cause) == "Event loop is closed" for cause in causes(error)):
        return message + (
            " (An async client was shared between calls of `asyncio.run`, each of which closes its loop. "
            "Make the target async, and `await` the client.)"
        )
    return message
