"""What went wrong in a call, and whether trying again could help."""

import random
import sysconfig
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Literal

from oryxnb._errors import OryxError
from oryxnb._fingerprint.secrets import redact

Kind = Literal["rate_limit", "transient", "other_loop", "auth", "interrupt", "unstorable", "other"]

LONGEST_WAIT_S = 120
_MESSAGE_LENGTH = 2_000
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))
_TRANSIENT = (
    "Timeout",
    "Connect",
    "RemoteProtocolError",
    "ReadError",
    "ServiceUnavailable",
    "InternalServer",
)


@dataclass(frozen=True, kw_only=True)
class Failure:
    """An exception as text, free of API keys. `frames` has only the user's own code."""

    message: str
    kind: Kind = "other"
    frames: str = ""
    retry_after: float | None = None

    def wait(self, attempt: int) -> float | None:
        """Seconds to wait after this, the `attempt`th failure in a row, or None if waiting will not help."""
        if self.kind == "other_loop":
            return 0.0
        if self.kind not in ("rate_limit", "transient") or (self.retry_after or 0) > LONGEST_WAIT_S:
            return None
        backoff = min(0.5 * 2.0 ** (attempt - 1), 30.0)
        # Not the module's generator: users seed that one for their own draws.
        jitter = random.SystemRandom().random()
        return backoff * (0.5 + jitter / 2) if self.retry_after is None else self.retry_after + jitter / 4


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def _found(error: BaseException, *names: str) -> Iterator[Any]:
    for holder in (error, getattr(error, "response", None)):
        for name in names:
            with suppress(Exception):
                yield getattr(holder, name)


def _kind(error: BaseException) -> Kind:
    statuses = _found(error, "status_code", "status", "code")
    status = next((s for s in statuses if isinstance(s, int) and 400 <= s < 600), None)
    names = " ".join(cls.__name__ for cls in type(error).__mro__)
    if isinstance(error, KeyboardInterrupt):
        return "interrupt"
    if status == 429 or (status is None and "RateLimit" in names):
        return "auth" if "insufficient_quota" in _text(error) else "rate_limit"
    if status is not None:
        return "auth" if status in (401, 402, 403) else "transient" if status == 408 or status >= 500 else "other"
    if "bound to a different event loop" in _text(error):
        return "other_loop"
    causes = f"{names} {type(getattr(error, 'reason', None)).__name__}"
    return "transient" if any(name in causes for name in _TRANSIENT) else "other"


def _retry_after(error: BaseException) -> Iterator[float]:
    yield from (float(s) for s in _found(error, "retry_after") if isinstance(s, int | float))
    for headers in _found(error, "headers"):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            value = {name.lower(): text for name, text in headers.items()}["retry-after"]
            is_date = str(value)[:1].isalpha()
            yield max(0.0, parsedate_to_datetime(value).timestamp() - time.time() if is_date else float(value))


def _text(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""


def describe(error: BaseException) -> Failure:
    """Read an exception from any provider's client, by its status code or else its class's name."""
    kinds = [_kind(link) for link in _chain(error)]
    kind: Kind = "other_loop" if "other_loop" in kinds else next((k for k in kinds if k != "other"), "other")
    message = redact(f"{type(error).__name__}: {_text(error)}".removesuffix(": "))[:_MESSAGE_LENGTH]
    if kind == "other_loop":
        message += " (The client was used on another event loop. Use `await sweep.run_async()`.)"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_LIBRARIES) and "-packages" not in frame.filename
    ]
    return Failure(
        message=message,
        kind=kind,
        frames=redact("".join(traceback.format_list(frames[-12:]))),
        retry_after=next((s for link in _chain(error) for s in _retry_after(link)), None),
    )


def explain(error: Exception) -> str:
    """An error for a panel: our own message as it is, and anyone else's with the user's frames."""
    failure = describe(error)
    return redact(str(error)) if isinstance(error, OryxError) else failure.frames + failure.message
