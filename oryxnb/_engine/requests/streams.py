"""A reply's body as one JSON object, whether it came whole or as a stream of events."""

import json
import re
import struct
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from oryxnb._store.requests import Request

Json = dict[str, Any]

_EVENT_END = re.compile(r"\r?\n\r?\n")
_LAST_EVENT = re.compile(r'data: ?\[DONE\]|"type": ?"(?:message_stop|response\.(?:completed|incomplete))"')
_FRAME_START, _CHECKSUM = 12, 4
# Of a frame's headers, those that say what it is. Each value is a text, after its type and its length.
_FRAME_KIND = re.compile(rb":(event|exception)-type\x07\x00(.)", re.DOTALL)
BEDROCK_COUNTS = "amazon-bedrock-invocationMetrics"


def has_ended(request: Request, stream: str) -> bool:
    """Whether a stream holds its protocol's last event, after which some clients read no further."""
    if request.binary:
        return any("metadata" in event or BEDROCK_COUNTS in event for event in _frames(stream))
    return bool(_LAST_EVENT.search(stream))


def whole_reply(request: Request, text: str) -> Json:
    """The reply as the same request would have had it without streaming.

    Raises:
        ValueError: If a body that is no stream is not JSON.
    """
    found = list(_frames(text)) if request.binary else _events(text) if request.streamed else json.loads(text)
    if isinstance(found, dict):
        return found
    # Gemini streams a JSON list, unless it is asked for events.
    events = [event for event in found if isinstance(event, dict)]
    reply = _JOINS.get(request.api, _chat)(events)
    for event in events:
        if event.get("error") or event.get("type") == "error":
            reply["error"] = event.get("error") or event
    return reply


def _frames(stream: str) -> Iterator[Json]:
    """The events of Bedrock's binary stream. A frame has its length, that of its headers, those, and then JSON."""
    data, start = stream.encode("latin-1"), 0
    while start + _FRAME_START <= len(data):
        length, headers_length = struct.unpack_from(">II", data, start)
        if length < _FRAME_START + _CHECKSUM or start + length > len(data):
            return
        frame, start = data[start + _FRAME_START : start + length - _CHECKSUM], start + length
        headers, payload = frame[:headers_length], json.loads(frame[headers_length:] or b"{}")
        if kind := _FRAME_KIND.search(headers):
            name = headers[kind.end() : kind.end() + kind[2][0]].decode()
            if kind[1] == b"exception":
                yield {"error": {"type": name, **payload}}
            else:
                yield json.loads(b64decode(payload["bytes"])) if name == "chunk" else {name: payload}


def _events(stream: str) -> list[Any]:
    events = []
    for event in _EVENT_END.split(stream):
        lines = [line.removeprefix("data:") for line in event.split("\n") if line.startswith("data:")]
        # `[DONE]`, a comment, or the last event of a stream that broke off. Gemini sends an error as bare JSON.
        with suppress(ValueError):
            events.append(json.loads("\n".join(lines) or event))
    return events


def _extend(whole: Json, more: Json, *names: str) -> None:
    for name in names:
        if isinstance(more.get(name), str):
            whole[name] = (whole.get(name) or "") + more[name]


def _given(fields: Json | None) -> Json:
    return {name: value for name, value in (fields or {}).items() if value is not None and value != ""}


def _chat(events: list[Json]) -> Json:
    reply: Json = {}
    choices: dict[int, Json] = {}
    for event in events:
        reply |= _given(event)
        for piece in event.get("choices") or ():
            choice = choices.setdefault(piece.get("index") or 0, {"message": {"role": "assistant", "tool_calls": []}})
            choice |= _given({name: piece.get(name) for name in ("finish_reason", "error")})
            delta, calls = piece.get("delta") or {}, choice["message"]["tool_calls"]
            _extend(choice, piece, "text")
            _extend(choice["message"], delta, "content", "refusal")
            for call in delta.get("tool_calls") or ():
                index = call.get("index", len(calls))
                if not any(other["index"] == index for other in calls):
                    calls.append({"index": index, "id": call.get("id"), "function": {}})
                function = next(other["function"] for other in calls if other["index"] == index)
                _extend(function, call.get("function") or {}, "name", "arguments")
    return reply | {"choices": list(choices.values())}


def _responses(events: list[Json]) -> Json:
    states = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    reply: Json = states[-1] if states else {}
    if not reply.get("output"):
        text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
        reply["output"] = [{"role": "assistant", "content": text}]
    return reply


def _messages(events: list[Json]) -> Json:
    reply: Json = {}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply = event["message"]
                usage = reply.pop("usage", None) or {}
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _extend(blocks.setdefault(event["index"], {}), event["delta"], "text", "thinking", "partial_json")
            case "message_delta":
                # Only now is the count of output tokens the true one.
                reply |= _given(event.get("delta")) | {"usage": usage | _given(event.get("usage"))}
    return reply | {"content": list(blocks.values())}


def _gemini(events: list[Json]) -> Json:
    reply: Json = {}
    candidates: dict[int, Json] = {}
    for event in events:
        reply |= event
        for piece in event.get("candidates") or ():
            candidate = candidates.setdefault(piece.get("index") or 0, {"content": {"role": "model", "parts": []}})
            candidate |= {name: piece[name] for name in ("finishReason", "groundingMetadata") if piece.get(name)}
            parts = candidate["content"]["parts"]
            for part in (piece.get("content") or {}).get("parts") or ():
                if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                    _extend(parts[-1], part, "text")
                else:
                    parts.append(part)
    return reply | {"candidates": list(candidates.values())}


def _converse(events: list[Json]) -> Json:
    reply: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        reply |= event.get("messageStop", {}) | event.get("metadata", {})
        if piece := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            block = blocks.setdefault(piece.get("contentBlockIndex", 0), {})
            block |= piece.get("start") or {}
            delta = piece.get("delta") or {}
            _extend(block, delta, "text")
            for name in ("toolUse", "reasoningContent"):
                if name in delta:
                    _extend(block.setdefault(name, {}), delta[name], "input", "text")
    return reply | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def _invoke(events: list[Json]) -> Json:
    """Each chunk is an event in the format of the model's maker, and the last has Bedrock's own counts."""
    first, last = (events[0], events[-1]) if events else ({}, {})
    for field, join in (("message", _messages), ("messageStart", _converse), ("choices", _chat)):
        if field in first:
            return join(events) | {BEDROCK_COUNTS: last.get(BEDROCK_COUNTS)}
    text: Json = {}
    for event in events:
        _extend(text, event, "generation", "outputText", "completion")
    return last | text


_JOINS: dict[str, Callable[[list[Json]], Json]] = {
    "responses": _responses,
    "messages": _messages,
    "gemini": _gemini,
    "converse": _converse,
    "invoke": _invoke,
}
