"""What a provider's error means, from its status, headers and the fields of its body."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from oryxnb._core.redaction import redact_error
from oryxnb._gateway.providers.base import Cause, details_of
from oryxnb._gateway.providers.protocols import PROVIDERS

_LONGEST_MESSAGE = 500
# Gateways copy every provider's codes. Where an error has several, the first cause here counts.
_CAUSES: tuple[Cause, ...] = ("quota", "key", "refused", "rate_limit", "outage")
_CODES = {cause: {code for each in PROVIDERS for code in each.error_codes.get(cause, ())} for cause in _CAUSES}


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a request got no reply.

    Attributes:
        status: The HTTP status of the error, or None where the connection failed or the error came inside a reply.
        message: The provider's own words, free of keys.
        retry_after: The seconds that it asked to be left alone for.
    """

    cause: Cause
    status: int | None = None
    message: str = ""
    retry_after: float | None = None

    @property
    def advice(self) -> str | None:
        """One plain sentence with the fix, where nothing will work until the user acts."""
        said = ": ".join(str(part) for part in (self.status, self.message.rstrip(". ")) if part)
        said = f" ({said})" if said else ""
        if self.cause == "key":
            return f"The provider refused the API key{said}: check the key and its access to the model, then retry."
        if self.cause == "quota":
            return f"The account's quota or credit is used up{said}: add credit or raise its limit, then retry."
        return None


def error_in(body: Any) -> dict[str, Any]:
    """The error object of a body, which SDKs hand over with or without what stands around it."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"] if isinstance(body["error"], dict) else body | {"message": body["error"]}
    if isinstance(body, str):
        return {"message": body}
    return body if isinstance(body, dict) else {}


def problem_of(status: int | None, body: Any, headers: Any = None) -> Problem:
    """Read an error. Without a status, as inside a stream or a reply of 200, its code stands in for one."""
    error = error_in(body)
    code = str(error.get("code"))
    if status is None and code.isdecimal() and 400 <= int(code) < 600:
        status = int(code)
    message = " ".join(str(error.get("message") or error.get("Message") or error.get("detail") or "").split())
    waits = (wait for wait in _waits(error, headers) if math.isfinite(wait))
    return Problem(
        cause=_cause(status, error, message.lower()),
        status=status,
        message=redact_error(message[: 4 * _LONGEST_MESSAGE])[:_LONGEST_MESSAGE],
        retry_after=next((max(0.0, wait) for wait in waits), None),
    )


def _cause(status: int | None, error: dict[str, Any], message: str) -> Cause:
    codes = {str(error.get(name)).lower().removesuffix("exception") for name in ("code", "type", "status")}
    codes |= {str(detail.get(name)).lower() for detail in details_of(error) for name in ("error_code", "reason")}
    named = next((cause for cause, known in _CODES.items() if not codes.isdisjoint(known)), None)
    is_out_of_quota = any(provider.is_out_of_quota(error, message) for provider in PROVIDERS)
    if named == "quota" or status == 402 or is_out_of_quota or any("spend_limit" in code for code in codes):
        return "quota"
    # OpenRouter's moderation has the status of a key that lacks access.
    if named == "refused" or (isinstance(about := error.get("metadata"), dict) and "flagged_input" in about):
        return "refused"
    # This one request is over the limit for a whole minute, so no wait will let it through.
    if message.startswith("request too large"):
        return "rejected"
    if named == "key" or status in (401, 403):
        return "key"
    if status == 429:
        return "rate_limit"
    if status is not None:
        return "outage" if status == 408 or status >= 500 else "rejected"
    if named is None and ("rate limit" in message or "too many requests" in message):
        return "rate_limit"  # Some gateways send words and no code at all.
    return named or "rejected"


def _waits(error: dict[str, Any], headers: Any) -> Iterator[float]:
    given: dict[str, Any] = {}
    with suppress(AttributeError, TypeError):
        given = {name.lower(): value for name, value in headers.items()}
    with suppress(KeyError, TypeError, ValueError):
        yield float(given["retry-after-ms"]) / 1000
    with suppress(KeyError, TypeError, ValueError):
        value = given["retry-after"]
        is_date = str(value)[:1].isalpha()
        yield parsedate_to_datetime(value).timestamp() - time.time() if is_date else float(value)
    for detail in details_of(error):
        with suppress(KeyError, ValueError):
            yield float(str(detail["retryDelay"]).removesuffix("s"))
