"""A reply's body as one JSON object, whether it came whole or as a stream of events."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

_EVENT_END = re.compile(r"\r?\n\r?\n")
_LAST_EVENT = re.compile(r'data: ?\[DONE\]|"type": ?"(?:message_stop|response\.(?:completed|incomplete))"')


def has_ended(stream: str) -> bool:
    """Whether a stream holds its protocol's last event, after which some clients read no further."""
    return bool(_LAST_EVENT.search(stream))


def whole_reply(api: str, text: str, *, streamed: bool) -> Json:
    """The reply as the same request would have had it without streaming.

    Raises:
        ValueError: If a body that is no stream is not JSON.
    """
    found = _events(text) if streamed else json.loads(text)
    if isinstance(found, dict):
        return found
    # Gemini streams a JSON list, unless it is asked for events.
    events = [event for event in found if isinstance(event, dict)]
    reply = _JOINS.get(api, _chat)(events)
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
            choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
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
            candidate["finishReason"] = piece.get("finishReason") or candidate.get("finishReason")
            parts = candidate["content"]["parts"]
            for part in (piece.get("content") or {}).get("parts") or ():
                if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                    _extend(parts[-1], part, "text")
                else:
                    parts.append(part)
    return reply | {"candidates": list(candidates.values())}


_JOINS: dict[str, Callable[[list[Json]], Json]] = {"responses": _responses, "messages": _messages, "gemini": _gemini}
