"""Anthropic's messages protocol, which Vertex AI serves too."""

from typing import Any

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
    drop_empty,
    first_value,
    format_thinking,
)

# These errors come as an ordinary bad request, and can be recognised only by their message.
_NO_CREDIT = ("credit balance is too low", "reached your specified api usage limits", "specified workspace api usage")


class Messages(Protocol):
    name = "messages"
    path = "/messages|/anthropic/models/.*:(?:rawPredict|streamRawPredict)"
    generic_path = "/messages"
    prompt_fields = ("messages",)
    vendor = "anthropic"

    def assemble(self, events: list[Json]) -> Json:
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
                    append_text(
                        blocks.setdefault(event["index"], {}), event["delta"], "text", "thinking", "partial_json"
                    )
                case "message_delta":
                    # Only this event has the final count of output tokens.
                    reply |= drop_empty(event.get("delta")) | {"usage": usage | drop_empty(event.get("usage"))}
        return reply | {"content": list(blocks.values())}

    def answers(self, reply: Json) -> list[list[Any]]:
        return [[reply]] if "content" in reply else []

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [reply.get("stop_reason")]


def _read_part(part: Json) -> Part | None:
    match part.get("type"):
        case "thinking":
            return format_thinking(first_value(part, "thinking", "text"))
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            return ToolCallPart(part | {"input": first_value(part, "partial_json", "input")}, part.get("id"))
        case "tool_result":
            return ToolResultPart(part.get("content") or None, part.get("tool_use_id"))
    if (source := part.get("source")) and "text" not in part:
        source = source if isinstance(source, dict) else {"url": source}
        return Attachment(source.get("media_type"), source.get("data"), source.get("url"))
    return None


def _read_billing_details(reply: Reply, details: BillingDetails) -> None:
    usage = reply.body.get("usage") or {}
    details.is_fast |= usage.get("speed") == "fast"
    for iteration in usage.get("iterations") or ():
        if iteration.get("type") in ("compaction", "advisor_message"):
            details.extra_passes.append((Messages(), iteration.get("model"), iteration))


PROVIDER = Provider(
    protocols=(Messages(),),
    read_part=_read_part,
    read_billing_details=_read_billing_details,
    last_event=r'"type": ?"message_stop"',
    output_limits=("max_tokens",),
    state_fields=("container", "mcp_servers"),
    nested_state_fields=("file_id",),
    limit_reasons=("max_tokens", "model_context_window_exceeded"),
    refusal_reasons=("refusal",),
    error_codes={
        "quota": ("billing_error",),
        "key": ("authentication_error",),
        "rate_limit": ("rate_limit_error",),
        "outage": ("overloaded_error", "api_error", "timeout_error"),
    },
    is_out_of_quota=lambda error, message: any(phrase in message for phrase in _NO_CREDIT),
)
