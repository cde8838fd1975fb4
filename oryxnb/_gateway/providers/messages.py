"""Parse chat messages, for transcripts, the viewer and checks.

`split` separates a message's fields without changing them, for the viewer. `parse_request` and `parse_reply` also
interpret each part, for transcripts. `tool_calls_in` finds only the tool calls, for checks.
"""

import json
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oryxnb._core.steps import Message, ToolCall
from oryxnb._gateway.providers.base import Attachment, Json, ToolCallPart, ToolResultPart, as_text, first_value
from oryxnb._gateway.providers.protocols import PROTOCOLS, PROVIDERS

_ROLES = {"developer": "system", "model": "assistant", "function": "tool"}
# Stored scores of checks depend on these two, so supporting another format needs a new key for those checks.
_CALL_FIELDS = ("tool_calls", "function", "function_call", "parts", "choices", "message", "content", "output")
_ARGUMENT_FIELDS = ("args", "arguments", "input")


class MessageFields(NamedTuple):
    """A message as it was written: its role, the parts of its content, and its other fields that are not None."""

    role: Any
    parts: list[Any]
    rest: Json


def split(message: Json) -> MessageFields:
    rest = {name: value for name, value in message.items() if value is not None}
    role = rest.pop("role", None)
    content = rest.pop("content") if "content" in rest else rest.pop("parts", [])
    return MessageFields(role, content if isinstance(content, list) else [content], rest)


def is_conversation(value: Any) -> bool:
    """Whether a value is a list of chat messages."""
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _is_message(value: Any) -> bool:
    has_role = isinstance(value, dict) and isinstance(value.get("role"), str)
    return has_role and bool(value.keys() & {"content", "parts", "tool_calls"})


def tool_calls_in(value: Any, fields_of: Callable[[Any], Mapping[Any, Any] | None]) -> Iterator[tuple[str, Any]]:
    """Yield the name and raw arguments of each tool call in a call, a message, a reply or a list of those.

    Args:
        fields_of: Returns the fields of an object, such as an SDK's model, or None if it has none.
    """
    if (fields := fields_of(value)) is None:
        for item in value if isinstance(value, list | tuple) else ():
            yield from tool_calls_in(item, fields_of)
        return
    name, arguments = _name_and_arguments(fields)
    is_result = fields.get("role") or not str(fields.get("part_kind", "tool-call")).endswith("tool-call")
    if isinstance(name, str) and not is_result:
        yield name, arguments
    else:
        for key in _CALL_FIELDS:
            yield from tool_calls_in(fields.get(key), fields_of)


def _name_and_arguments(call: Mapping[Any, Any]) -> tuple[Any, Any]:
    return call.get("tool_name", call.get("name")), next((call[key] for key in _ARGUMENT_FIELDS if key in call), None)


def parse_request(api: str, body: Json) -> tuple[Message, ...]:
    """Return the conversation in a request, with its instructions first."""
    protocol = PROTOCOLS[api]
    turns = protocol.turns(body)
    turns = turns if isinstance(turns, list) else [turns]
    if instructions := first_value(body, *protocol.instruction_fields):
        turns = [{"role": "system", "content": instructions}, *turns]
    return tuple(message for turn in turns if turn is not None for message in _messages(turn))


def parse_reply(api: str, reply: Json) -> Message | None:
    """Return the model's reply as one message. Several answers are numbered."""
    protocol = PROTOCOLS[api].reply_format_of(reply)
    answers = [[message for turn in turns for message in _messages(turn)] for turns in protocol.answers(reply)]
    messages = [message for answer in answers for message in answer]
    if not messages:
        return None
    texts = ["\n\n".join(message.text for message in answer if message.text) for answer in answers]
    if len(texts) > 1:
        texts = [f"[answer {number}]\n{text}" for number, text in enumerate(texts, 1)]
    return Message(
        role="assistant",
        text="\n\n".join(texts),
        images=tuple(image for message in messages for image in message.images),
        tool_calls=tuple(call for message in messages for call in message.tool_calls),
    )


def _messages(turn: Any) -> list[Message]:
    """Convert a turn to messages. A tool result is a separate message, even if it came inside a user's turn."""
    if not isinstance(turn, dict):
        return [Message(role="user", text=as_text(turn))]
    # OpenAI's responses protocol lists calls and results beside the turns.
    is_part = "role" not in turn and turn.get("type") not in (None, "message")
    texts, images, calls, results = list[str](), list[bytes](), list[ToolCall](), list[Message]()
    for part in map(_read_part, [turn] if is_part else _parts_of(turn)):
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, bytes):
            images.append(part)
        elif isinstance(part, ToolCallPart):
            calls.append(_tool_call(part))
        else:
            results += _messages({"role": "tool", "content": part.content, "tool_call_id": part.call_id})
    if results and not (texts or images or calls):
        return results
    role = turn.get("role") or ("assistant" if is_part else "user")
    message = Message(
        role=_ROLES.get(role, role),
        text="\n\n".join(texts),
        images=tuple(images),
        tool_calls=tuple(calls),
        answers=turn.get("name" if role == "function" else "tool_call_id"),
    )
    return [*results, message]


def _parts_of(turn: Json) -> list[Any]:
    _, parts, rest = split(turn)
    # Gemini's instructions and embedding requests have a whole turn as their content.
    if isinstance(content := turn.get("content"), dict) and content.keys() & {"content", "parts"}:
        parts = _parts_of(content)
    calls = [{"function": rest["function_call"]}] if "function_call" in rest else []
    return [*parts, *calls, *rest.get("tool_calls", ()), *filter(None, [rest.get("refusal")])]


def _read_part(part: Any) -> str | bytes | ToolCallPart | ToolResultPart:
    """Convert one part of a message to text, the bytes of an image, a tool call or a tool result."""
    if not isinstance(part, dict):
        return as_text(part)
    for provider in PROVIDERS:
        if (parsed := provider.read_part(part)) is not None:
            return _read_file(parsed, part) if isinstance(parsed, Attachment) else parsed
    text = part.get("text")
    return text if isinstance(text, str) else _read_file(Attachment(), part)


def _read_file(file: Attachment, part: Json) -> str | bytes:
    """Return the bytes of an inline image, or a short description of any other file."""
    media_type, data, url = file.media_type or "", file.data, str(file.url or "")
    if url.startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        url = ""
    if media_type.startswith("image/") and data:
        # Gemini's SDK writes the URL-safe alphabet.
        return b64decode(data.replace("-", "+").replace("_", "/") + "==")
    kind = media_type or part.get("type") or ", ".join(part)
    return f"[{kind}: {url}]" if url else f"[{kind}]"


def _tool_call(call: ToolCallPart) -> ToolCall:
    name, raw_arguments = _name_and_arguments(call.fields)
    arguments: Any = raw_arguments or {}
    # The arguments may already be parsed, or be JSON that the model left unfinished.
    with suppress(TypeError, ValueError):
        arguments = json.loads(arguments)
    return ToolCall(name=str(name), arguments=arguments, id=call.id)
