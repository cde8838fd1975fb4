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
    BillingDetails,
    Json,
    Part,
    Protocol,
    Provider,
    Reply,
    ToolCallPart,
    ToolResultPart,
    append_text,
    as_text,
    first_value,
    format_thinking,
    summarize_embeddings,
)
from oryxnb._gateway.providers.openai import Chat

_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*/?$")
_METRICS_FIELD = "amazon-bedrock-invocationMetrics"
_FRAME_START, _CHECKSUM = 12, 4
# Matches the header that gives a frame's kind. The value follows its type (7, a string) and its two-byte length.
_FRAME_KIND = re.compile(rb":(event|exception)-type\x07\x00(.)", re.DOTALL)


class _Bedrock(Protocol):
    vendor = "aws"
    priced_by_served_model = False  # A reply uses the vendor's model name, which has another price.

    def model_of(self, path: str, body: Json) -> str | None:
        in_path = _MODEL_IN_PATH.search(path)
        return in_path[1] if in_path else None

    def is_model_request(self, path: str, body: Any) -> bool:
        return True

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [first_value(reply, "stop_reason", "stopReason")]


class Converse(_Bedrock):
    name = "converse"
    path = "/model/.+/converse(?:-stream)?"
    prompt_fields = ("messages", "promptVariables")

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
                append_text(block, delta, "text")
                for name in ("toolUse", "reasoningContent"):
                    if name in delta:
                        append_text(block.setdefault(name, {}), delta[name], "input", "text")
        return reply | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}

    def answers(self, reply: Json) -> list[list[Any]]:
        return [[reply["output"]["message"]]]


class Invoke(_Bedrock):
    """InvokeModel. Its bodies and events are in the format of the model's vendor, which is detected from the fields."""

    name = "invoke"
    path = "/model/.+/invoke(?:-with-response-stream)?"
    prompt_fields = ("messages", "prompt", "inputText", "texts", "message")

    def reply_format_of(self, reply: Json) -> Protocol:
        by_field = {"content": Messages(), "output": Converse(), "choices": Chat()}
        return next((protocol for field, protocol in by_field.items() if field in reply), self)

    def assemble(self, events: list[Json]) -> Json:
        first, last = (events[0], events[-1]) if events else ({}, {})
        for field, protocol in (("message", Messages()), ("messageStart", Converse()), ("choices", Chat())):
            if field in first:
                return protocol.assemble(events) | {_METRICS_FIELD: last.get(_METRICS_FIELD)}
        text: Json = {}
        for event in events:
            append_text(text, event, "generation", "outputText", "completion")
        return last | text

    def answers(self, reply: Json) -> list[list[Any]]:
        choices = first_value(reply, "results", "outputs") or [reply]
        fields = ("message", "content", "text", "generation", "outputText", "completion")
        return summarize_embeddings(reply) or [[first_value(choice, *fields) or ""] for choice in choices]


def frames(stream: str) -> Iterator[Json]:
    """Yield the events of a binary stream. A frame has its length, its headers' length, the headers, then JSON."""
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
    return any("metadata" in event or _METRICS_FIELD in event for event in frames(stream))


def _read_part(part: Json) -> Part | None:
    if call := part.get("toolUse"):
        return ToolCallPart(call, call.get("toolUseId"))
    if result := part.get("toolResult"):
        return ToolResultPart(result["content"], result["toolUseId"])
    if thought := part.get("reasoningContent"):
        return format_thinking(thought.get("reasoningText", thought).get("text"))
    if "json" in part:
        return as_text(part["json"])
    if isinstance(image := part.get("image"), dict):
        return Attachment(f"image/{image.get('format')}", image.get("source", {}).get("bytes"))
    return None


def _read_billing_details(reply: Reply, details: BillingDetails) -> None:
    tier = reply.body.get("serviceTier")
    details.tiers.append(tier.get("type") if isinstance(tier, dict) else tier)
    details.total_tokens = details.total_tokens or (reply.body.get("usage") or {}).get("totalTokens")
    # InvokeModel reports token counts for every model: in a stream's last chunk, or else in headers.
    counts = reply.body.get(_METRICS_FIELD) or {}
    input_tokens, output_tokens = (
        counts.get(f"{side}TokenCount", reply.headers.get(f"x-amzn-bedrock-{side}-token-count"))
        for side in ("input", "output")
    )
    if input_tokens is not None:
        details.tokens = int(input_tokens), int(output_tokens or 0)


PROVIDER = Provider(
    protocols=(Converse(), Invoke()),
    read_part=_read_part,
    read_billing_details=_read_billing_details,
    output_limits=("maxTokens", "inferenceConfig.maxTokens", "inferenceConfig.max_tokens"),
    tool_fields=("toolConfig",),
    limit_reasons=("max_tokens", "model_context_window_exceeded"),
    refusal_reasons=("content_filtered", "guardrail_intervened"),
    error_codes={
        "rate_limit": ("throttling",),
        "outage": ("internalserver", "serviceunavailable", "modelstreamerror", "modeltimeout"),
    },
)
