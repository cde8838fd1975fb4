"""Reads the messages of a trace's requests: its inputs, its reply and its tool calls."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from oryxnb._cases.cell_values import from_json
from oryxnb._traces.requests import EXECUTE_TOOL, INPUT_MESSAGES, OPERATION, OUTPUT_MESSAGES, Request, in_order
from oryxnb._traces.spans import Span

Part = dict[str, Any]

NO_CONTENT = "no message content was recorded"
_UNREADABLE = "the messages are not valid JSON in the GenAI format, as when a limit on an attribute's length cuts them"
_SYSTEM_ROLES = ("system", "developer")
_CALL, _RESPONSE = "tool_call", "tool_call_response"


class Unusable(Exception):
    """The messages cannot be used. The argument is the cause."""


class Message(NamedTuple):
    role: str
    parts: list[Part]
    finish_reason: str = ""

    def of_type(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part["type"] == kind]

    def text(self, separator: str = "\n\n") -> str:
        return separator.join(part["content"] for part in self.of_type("text"))


def _parse(value: Any) -> list[Message]:
    """Parse an attribute that has messages, as JSON text or as a structure."""
    if not value:
        raise Unusable(NO_CONTENT)
    match from_json(value):
        case list(items):
            return [_message(item) for item in items]
    raise Unusable(_UNREADABLE)


def _message(item: Any) -> Message:
    match item:
        case {"role": str(role), "parts": list(parts)} if all(isinstance(p, dict) and "type" in p for p in parts):
            said = [part for part in parts if part["type"] not in ("reasoning", "thinking")]
            message = Message(role, said, str(item.get("finish_reason") or ""))
            # With content turned off, pydantic-ai still records each part's type.
            if not all(isinstance(part.get("content"), str) for part in message.of_type("text")):
                raise Unusable(NO_CONTENT)
            return message
    raise Unusable(_UNREADABLE)


def _readable(layers: Iterable[Mapping[str, Any]], attribute: str) -> list[Message]:
    """Return the messages of the first layer that has them, or none."""
    for layer in layers:
        with suppress(Unusable):
            return _parse(layer.get(attribute))
    return []


def reply_of(request: Request) -> Message | None:
    """Return a request's reply, or the first of them if it asked for several choices."""
    return next(iter(_readable(request.output_layers(), OUTPUT_MESSAGES)), None)


def finish_reasons(request: Request) -> list[str]:
    """Return why a request's reply ended, from its message and from its span."""
    reasons = [reply.finish_reason] if (reply := reply_of(request)) else []
    for layer in request.output_layers():
        listed = from_json(layer.get("gen_ai.response.finish_reasons"))
        reasons += map(str, listed) if isinstance(listed, list | tuple) else ()
    return reasons


def final_text(reply: Message | None) -> str:
    """Return the text of a trace's last reply."""
    if reply is None:
        raise Unusable("its last reply was not recorded whole")
    # A tool that the provider runs has its result in the same reply.
    if len(reply.of_type(_CALL)) > len(reply.of_type(_RESPONSE)):
        raise Unusable("it ends with a tool call")
    if not (text := reply.text("")):
        raise Unusable("its last reply has no text")
    return text


def user_turns(request: Request) -> int:
    messages = _readable(request.input_layers(), INPUT_MESSAGES)
    return sum(message.role == "user" and bool(message.of_type("text")) for message in messages)


def inputs_of(request: Request) -> tuple[list[dict[str, Any]], str | None]:
    """Return a request's messages in the form of OpenAI's chat API, and apart from them its system message."""
    causes = []
    for layer in request.input_layers():
        try:
            return _inputs(layer, reply_of(request))
        except Unusable as error:
            causes.append(str(error))
    raise Unusable(next((cause for cause in causes if cause != NO_CONTENT), NO_CONTENT))


def _inputs(attributes: Mapping[str, Any], reply: Message | None) -> tuple[list[dict[str, Any]], str | None]:
    messages = _parse(attributes.get(INPUT_MESSAGES))
    # A history that is recorded as the span ends may have had the reply appended to it by then.
    if reply and messages and messages[-1].role == "assistant" and _gist(messages[-1]) == _gist(reply):
        messages.pop()
    system = [message.text() for message in messages if message.role in _SYSTEM_ROLES]
    instructions = from_json(attributes.get("gen_ai.system_instructions"))
    with suppress(Unusable):
        text = instructions if isinstance(instructions, str) else _message({"role": "", "parts": instructions}).text()
        system += [] if text in system else [text]
    inputs = [item for message in messages if message.role not in _SYSTEM_ROLES for item in _as_chat(message)]
    if not inputs:
        raise Unusable("the first request has no message but a system one" if messages else NO_CONTENT)
    return inputs, "\n\n".join(filter(None, system)) or None


def _gist(message: Message) -> tuple[str, list[Any]]:
    return message.text(""), [(call.get("id"), call.get("name")) for call in message.of_type(_CALL)]


def _as_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _result(part: Part) -> Any:
    """The schema calls it `response`. The specification's examples, and pydantic-ai, call it `result`."""
    return part.get("response", part.get("result"))


def _content_part(part: Part) -> dict[str, Any]:
    match part:
        case {"type": "text", "content": text}:
            return {"type": "text", "text": text}
        case {"type": "uri", "modality": "image", "uri": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "blob", "modality": "image", "mime_type": str(kind), "content": str(data)}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    raise Unusable("the first request has a part that is not text, a recorded image or a tool's")


def _as_chat(message: Message) -> Iterator[dict[str, Any]]:
    if not message.parts:
        raise Unusable(NO_CONTENT)
    content = [_content_part(part) for part in message.parts if part["type"] not in (_CALL, _RESPONSE)]
    chat: dict[str, Any] = {"role": message.role, "content": content}
    if len(content) == len(message.of_type("text")):
        chat["content"] = message.text() if content else None
    for call in message.of_type(_CALL):
        function = {"name": call.get("name"), "arguments": _as_json(call.get("arguments") or {})}
        chat.setdefault("tool_calls", []).append({"id": call.get("id"), "type": "function", "function": function})
    results = [
        {"role": "tool", "tool_call_id": part.get("id"), "content": _as_json(_result(part))}
        for part in message.of_type(_RESPONSE)
    ]
    # A tool's result has to come straight after the message that called it.
    if "tool_calls" in chat:
        yield from (chat, *results)
    else:
        yield from (*results, chat) if content else results


def tool_calls(requests: Sequence[Request], spans: Iterable[Span]) -> list[dict[str, Any]]:
    """Return the name, arguments and result of each tool call that the replies asked for, in order."""
    calls: list[dict[str, Any]] = []
    # Ids may be missing or used again, so a result goes to the oldest call of its id that has none.
    unanswered = defaultdict[str, deque[dict[str, Any]]](deque)

    def answer(call_id: Any, result: Any) -> None:
        if waiting := unanswered.get(str(call_id)):
            waiting.popleft()["result"] = from_json(result)

    for request in requests:
        history = _readable(request.input_layers(), INPUT_MESSAGES) if calls else []
        since_last_reply = list(takewhile(lambda message: message.role != "assistant", reversed(history)))[::-1]
        for part in (part for message in since_last_reply for part in message.of_type(_RESPONSE)):
            answer(part.get("id"), _result(part))
        for part in reply.parts if (reply := reply_of(request)) else ():
            if part["type"] == _CALL:
                arguments = from_json(part.get("arguments") or {})
                calls.append({"name": str(part.get("name")), "args": arguments, "result": None})
                unanswered[str(part.get("id"))].append(calls[-1])
            elif part["type"] == _RESPONSE:
                answer(part.get("id"), _result(part))
    # A result that no model was sent is only on the tool's own span.
    executions = [span for span in spans if span.attributes.get(OPERATION) == EXECUTE_TOOL] if calls else []
    latest = {str(span.attributes.get("gen_ai.tool.call.id")): span for span in sorted(executions, key=in_order)}
    for call_id, span in latest.items():
        if call_id != "None":
            answer(call_id, span.attributes.get("gen_ai.tool.call.result"))
    return calls


def tool_data(inputs: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Return the parsed arguments and results of the tool calls in a case's inputs."""
    arguments = [call["function"]["arguments"] for message in inputs for call in message.get("tool_calls", ())]
    return list(map(from_json, [*arguments, *(message["content"] for message in inputs if message["role"] == "tool")]))
