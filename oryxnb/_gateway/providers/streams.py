"""Parse a reply's body into one JSON object, whether or not it was streamed."""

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


class ReplyFormat(typing.Protocol):
    """The attributes of a request that say how to parse its reply."""

    api: str

    @property
    def streamed(self) -> bool: ...

    @property
    def binary(self) -> bool: ...


def has_ended(request: ReplyFormat, stream: str) -> bool:
    """Whether a stream contains its protocol's last event, after which some clients stop reading."""
    return bedrock.has_last_frame(stream) if request.binary else bool(_LAST_EVENT.search(stream))


def parse_reply(request: ReplyFormat, text: str) -> Json:
    """Return the reply as it would have come without streaming.

    Raises:
        ValueError: If a body that was not streamed is not JSON.
    """
    parsed: Any
    if request.binary:
        parsed = bedrock.frames(text)
    elif request.streamed:
        parsed = _events(text)
    else:
        parsed = json.loads(text)
    if isinstance(parsed, dict):
        return parsed
    # Gemini streams a JSON list, unless it is asked for events.
    events = [event for event in parsed if isinstance(event, dict)]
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
