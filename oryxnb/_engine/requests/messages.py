"""What was sent to a model and what it replied, as `Message`s, from the bodies of any protocol."""

import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from oryxnb._core.steps import Message, ToolCall
from oryxnb._engine.requests.protocols import format_of

Json = dict[str, Any]

_ROLES = {"developer": "system", "model": "assistant", "function": "tool"}


def sent(api: str, body: Json) -> tuple[Message, ...]:
    """The conversation in a request, with its instructions first."""
    instructions = _either(body, "system", "instructions", "systemInstruction", "system_instruction")
    turns = _either(body, "messages", "input", "contents", "content", "requests", "prompt", "inputText", "texts")
    opening = _turn({"role": "system", "content": _content(instructions)}) if instructions else []
    is_tokens = api in ("embeddings", "completions") and isinstance(turns, list) and isinstance(turns[0], int)
    listed = turns if isinstance(turns, list) and not is_tokens else [turns]
    return (*opening, *(message for turn in listed if turn is not None for message in _turn(turn)))


def replied(api: str, reply: Json) -> Message | None:
    """What the model said. Where it was asked for several answers, they are numbered."""
    api = format_of(api, reply)
    if api == "embeddings" or "embedding" in reply or "embeddings" in reply:
        vectors = _either(reply, "data", "embeddings", "embedding")
        count = 1 if "embedding" in reply else len(vectors or ())
        return Message(role="assistant", text=f"[{count} embedding{'s' * (count != 1)}]") if vectors else None
    if api == "responses":
        answers = [[message for item in reply.get("output") or () for message in _turn(item)]]
    elif api == "messages":
        answers = [_turn(reply)] if "content" in reply else []
    elif api == "converse":
        answers = [_turn(reply["output"]["message"])]
    else:
        choices = _either(reply, "choices", "candidates", "results", "outputs") or [reply] * (api == "invoke")
        fields = ("message", "content", "text", "generation", "outputText", "completion")
        answers = [_turn(_either(choice, *fields) or "") for choice in choices]
    messages = [message for answer in answers for message in answer]
    texts = ["\n\n".join(message.text for message in answer if message.text) for answer in answers]
    if len(texts) > 1:
        texts = [f"[answer {number}]\n{text}" for number, text in enumerate(texts, 1)]
    if not messages:
        return None
    return Message(
        role="assistant",
        text="\n\n".join(texts),
        images=tuple(image for message in messages for image in message.images),
        tool_calls=tuple(call for message in messages for call in message.tool_calls),
    )


def _either(holder: Json, *names: str) -> Any:
    return next((holder[name] for name in names if holder.get(name)), None)


def _content(value: Any) -> Any:
    """The content of what may be a turn, or only its content."""
    while isinstance(value, dict) and ("parts" in value or "content" in value):
        value = _either(value, "parts", "content")
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _call(name: Any, arguments: Any, call_id: Any) -> ToolCall:
    # They may be a value already, or text that the model left unfinished.
    with suppress(TypeError, ValueError):
        arguments = json.loads(arguments)
    return ToolCall(name=str(name), arguments=arguments, id=call_id)


@dataclass
class _Parts:
    """One turn's parts by kind. Anthropic and Gemini put tools' results inside a user's turn."""

    texts: list[str] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    def add(self, part: Any) -> None:
        if not isinstance(part, dict):
            self.texts.append(_as_text(part))
        elif part.get("thought") or part.get("type") in ("thinking", "reasoning"):
            summary = " ".join(piece.get("text", "") for piece in part.get("summary") or ())
            self.texts.append(f"[thinking] {_either(part, 'thinking', 'text') or summary}".strip())
        elif isinstance(text := part.get("text", part.get("refusal")), str):
            self.texts.append(text)
        elif part.get("type") in ("tool_use", "server_tool_use", "function_call", "custom_tool_call"):
            arguments = _either(part, "partial_json", "arguments", "input") or {}
            self.calls.append(_call(part.get("name"), arguments, _either(part, "call_id", "id")))
        elif call := _either(part, "function", "functionCall", "function_call"):
            arguments = _either(call, "arguments", "args") or {}
            self.calls.append(_call(call.get("name"), arguments, part.get("id") or call.get("id")))
        elif part.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output"):
            answers = _either(part, "tool_use_id", "call_id")
            content = _either(part, "content", "output")
            self.results += _turn({"role": "tool", "content": content, "tool_call_id": answers})
        elif result := _either(part, "functionResponse", "function_response"):
            text = _as_text(result.get("response"))
            self.results.append(Message(role="tool", text=text, answers=_either(result, "id", "name")))
        elif call := part.get("toolUse"):
            self.calls.append(_call(call.get("name"), call.get("input") or {}, call.get("toolUseId")))
        elif result := part.get("toolResult"):
            self.results += _turn({"role": "tool", "content": result["content"], "tool_call_id": result["toolUseId"]})
        elif thought := part.get("reasoningContent"):
            self.texts.append(f"[thinking] {thought.get('reasoningText', thought).get('text', '')}".strip())
        elif "json" in part:
            self.texts.append(_as_text(part["json"]))
        else:
            self._add_file(part)

    def _add_file(self, part: Json) -> None:
        source = _either(part, "image_url", "source", "inlineData", "inline_data", "fileData", "file_data") or {}
        source = source if isinstance(source, dict) else {"url": source}
        url = str(_either(source, "url", "fileUri", "file_uri") or "")
        kind, data = _either(source, "media_type", "mimeType", "mime_type") or "", source.get("data")
        if isinstance(image := part.get("image"), dict):
            kind, data = f"image/{image.get('format')}", image.get("source", {}).get("bytes")
        if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            url = ""
        if kind.startswith("image/") and data:
            # Gemini's SDK writes the URL-safe alphabet.
            self.images.append(b64decode(data.replace("-", "+").replace("_", "/") + "=="))
        else:
            what = kind or part.get("type") or ", ".join(part)
            self.texts.append(f"[{what}: {url}]" if url else f"[{what}]")


def _parts_of(turn: Json) -> Iterator[Any]:
    if "role" not in turn and turn.get("type") not in (None, "message"):
        yield turn  # The responses API lists calls and results beside the turns.
        return
    content = _content(turn) if "parts" in turn or "content" in turn else None
    if content is not None:
        yield from content if isinstance(content, list) else [content]
    yield from turn.get("tool_calls") or ()
    if turn.get("refusal"):
        yield turn["refusal"]


def _turn(turn: Any) -> list[Message]:
    if not isinstance(turn, dict):
        return [Message(role="user", text=_as_text(turn))]
    parts = _Parts()
    for part in _parts_of(turn):
        parts.add(part)
    if parts.results and not (parts.texts or parts.images or parts.calls):
        return parts.results
    role = turn.get("role") or ("assistant" if turn.get("type") not in (None, "message") else "user")
    message = Message(
        role=_ROLES.get(role, role),
        text="\n\n".join(parts.texts),
        images=tuple(parts.images),
        tool_calls=tuple(parts.calls),
        answers=turn.get("tool_call_id"),
    )
    return [*parts.results, message]
