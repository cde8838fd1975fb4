"""Amazon Bedrock's two protocols, and the binary frames in which it streams."""

import json
import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from oryxnb._gateway.providers.anthropic import Messages
from oryxnb._gateway.providers.base import (
    Attachment,
    Call,
    Extras,
    Json,
    Part,
    Protocol,
    Provider,
    Reply,
    Result,
    as_text,
    either,
    embeddings,
    extend,
    thinking,
)
from oryxnb._gateway.providers.openai import Chat

_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*/?$")
_COUNTS = "amazon-bedrock-invocationMetrics"
_FRAME_START, _CHECKSUM = 12, 4
# Of a frame's headers, those that say what it is. Each value is a text, after its type and its length.
_FRAME_KIND = re.compile(rb":(event|exception)-type\x07\x00(.)", re.DOTALL)


class _Bedrock(Protocol):
    maker = "aws"
    priced_as_served = False  # A reply has the maker's name for the model, which is priced differently.

    def model_of(self, path: str, body: Json) -> str | None:
        in_path = _MODEL_IN_PATH.search(path)
        return in_path[1] if in_path else None

    def asks_a_model(self, path: str, body: Any) -> bool:
        return True

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [either(reply, "stop_reason", "stopReason")]


class Converse(_Bedrock):
    name = "converse"
    path = "/model/.+/converse(?:-stream)?"
    prompts = ("messages", "promptVariables")

    def turns(self, body: Json) -> Any:
        return body.get("messages")

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            reply |= event.get("messageStop", {}) | event.get("metadata", {})
            if piece := event.get("contentBlockStart") or event.get("contentBlockDelta"):
                block = blocks.setdefault(piece.get("contentBlockIndex", 0), {})
                block |= piece.get("start") or {}
                delta = piece.get("delta") or {}
                extend(block, delta, "text")
                for name in ("toolUse", "reasoningContent"):
                    if name in delta:
                        extend(block.setdefault(name, {}), delta[name], "input", "text")
        return reply | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}

    def answers(self, reply: Json) -> list[list[Any]]:
        return [[reply["output"]["message"]]]


class Invoke(_Bedrock):
    """InvokeModel. Its bodies and events are in the format of the model's own maker, which only their fields tell."""

    name = "invoke"
    path = "/model/.+/invoke(?:-with-response-stream)?"
    prompts = ("messages", "prompt", "inputText", "texts", "message")

    def format_of(self, reply: Json) -> Protocol:
        by_field = {"content": Messages(), "output": Converse(), "choices": Chat()}
        return next((protocol for field, protocol in by_field.items() if field in reply), self)

    def assemble(self, events: list[Json]) -> Json:
        first, last = (events[0], events[-1]) if events else ({}, {})
        for field, protocol in (("message", Messages()), ("messageStart", Converse()), ("choices", Chat())):
            if field in first:
                return protocol.assemble(events) | {_COUNTS: last.get(_COUNTS)}
        text: Json = {}
        for event in events:
            extend(text, event, "generation", "outputText", "completion")
        return last | text

    def answers(self, reply: Json) -> list[list[Any]]:
        choices = either(reply, "results", "outputs") or [reply]
        fields = ("message", "content", "text", "generation", "outputText", "completion")
        return embeddings(reply) or [[either(choice, *fields) or ""] for choice in choices]


def frames(stream: str) -> Iterator[Json]:
    """The events of a binary stream. A frame has its length, that of its headers, those, and then JSON."""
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


def has_last_frame(stream: str) -> bool:
    return any("metadata" in event or _COUNTS in event for event in frames(stream))


def _read_part(part: Json) -> Part | None:
    if call := part.get("toolUse"):
        return Call(call, call.get("toolUseId"))
    if result := part.get("toolResult"):
        return Result(result["content"], result["toolUseId"])
    if thought := part.get("reasoningContent"):
        return thinking(thought.get("reasoningText", thought).get("text"))
    if "json" in part:
        return as_text(part["json"])
    if isinstance(image := part.get("image"), dict):
        return Attachment(f"image/{image.get('format')}", image.get("source", {}).get("bytes"))
    return None


def _read_extras(reply: Reply, extras: Extras) -> None:
    tier = reply.body.get("serviceTier")
    extras.tiers.append(tier.get("type") if isinstance(tier, dict) else tier)
    extras.total_tokens = extras.total_tokens or (reply.body.get("usage") or {}).get("totalTokens")
    # InvokeModel counts for every model: in a stream's last chunk, or else in headers.
    counts = reply.body.get(_COUNTS) or {}
    read, written = (
        counts.get(f"{side}TokenCount", reply.headers.get(f"x-amzn-bedrock-{side}-token-count"))
        for side in ("input", "output")
    )
    if read is not None:
        extras.tokens = int(read), int(written or 0)


PROVIDER = Provider(
    protocols=(Converse(), Invoke()),
    read_part=_read_part,
    read_extras=_read_extras,
    output_limits=("maxTokens", "inferenceConfig.maxTokens", "inferenceConfig.max_tokens"),
    limit_reasons=("max_tokens", "model_context_window_exceeded"),
    refusal_reasons=("content_filtered", "guardrail_intervened"),
    error_codes={
        "rate_limit": ("throttling",),
        "outage": ("internalserver", "serviceunavailable", "modelstreamerror", "modeltimeout"),
    },
)
