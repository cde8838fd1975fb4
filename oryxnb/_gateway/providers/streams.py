"""A reply's body as one JSON object, whether it came whole or as a stream of events."""

import json
import re
import typing
from contextlib import suppress
from typing import Any

from oryxnb._gateway.providers import bedrock
from oryxnb._gateway.providers.base import Json
from oryxnb._gateway.providers.protocols import PROTOCOLS, PROVIDERS

_EVENT_END = re.compile(r"\r?\n\r?\n")
_LAST_EVENT = re.compile("|".join(provider.last_event for provider in PROVIDERS if provider.last_event))


class Answered(typing.Protocol):
    """A request, with the name of its protocol and the form in which its reply came."""

    api: str

    @property
    def streamed(self) -> bool: ...

    @property
    def binary(self) -> bool: ...


def has_ended(request: Answered, stream: str) -> bool:
    """Whether a stream holds its protocol's last event, after which some clients read no further."""
    return bedrock.has_last_frame(stream) if request.binary else bool(_LAST_EVENT.search(stream))


def whole_reply(request: Answered, text: str) -> Json:
    """The reply as the same request would have had it without streaming.

    Raises:
        ValueError: If a body that is no stream is not JSON.
    """
    found: Any
    if request.binary:
        found = bedrock.frames(text)
    elif request.streamed:
        found = _events(text)
    else:
        found = json.loads(text)
    if isinstance(found, dict):
        return found
    # Gemini streams a JSON list, unless it is asked for events.
    events = [event for event in found if isinstance(event, dict)]
    reply = PROTOCOLS[request.api].assemble(events)
    for event in events:
        if event.get("error") or event.get("type") == "error":
            reply["error"] = event.get("error") or event
    return reply


def _events(stream: str) -> list[Any]:
    events = []
    for event in _EVENT_END.split(stream):
        lines = [line.removeprefix("data:") for line in event.split("\n") if line.startswith("data:")]
        # `[DONE]`, a comment, or the last event of a stream that broke off. Gemini sends an error as bare JSON.
        with suppress(ValueError):
            events.append(json.loads("\n".join(lines) or event))
    return events
