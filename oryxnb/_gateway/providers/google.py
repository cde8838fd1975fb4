"""Gemini's protocol, on Google's own API and on Vertex AI."""

import re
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
    as_text,
    details_of,
    first_value,
    format_thinking,
    summarize_embeddings,
)


class Gemini(Protocol):
    name = "gemini"
    path = ":(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents)"
    prompt_fields = ("contents", "content", "requests")
    instruction_fields = ("systemInstruction", "system_instruction")
    vendor = "google"

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        candidates: dict[int, Json] = {}
        for event in events:
            reply |= event
            for piece in event.get("candidates") or ():
                empty = {"content": {"role": "model", "parts": []}}
                _add_to_candidate(candidates.setdefault(piece.get("index") or 0, empty), piece)
        return reply | {"candidates": list(candidates.values())}

    def answers(self, reply: Json) -> list[list[Any]]:
        return summarize_embeddings(reply) or [
            [candidate.get("content") or ""] for candidate in reply.get("candidates") or ()
        ]

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [*(candidate.get("finishReason") for candidate in reply.get("candidates") or ()), _block_reason(reply)]

    def is_refusal(self, reply: Json) -> bool:
        return bool(_block_reason(reply))


def _block_reason(reply: Json) -> Any:
    return (reply.get("promptFeedback") or {}).get("blockReason")


def _add_to_candidate(candidate: Json, piece: Json) -> None:
    candidate |= {name: piece[name] for name in ("finishReason", "groundingMetadata") if piece.get(name)}
    parts = candidate["content"]["parts"]
    for part in (piece.get("content") or {}).get("parts") or ():
        if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
            append_text(parts[-1], part, "text")
        else:
            parts.append(part)


def _read_part(part: Json) -> Part | None:
    if part.get("thought"):
        return format_thinking(part.get("text"))
    if call := first_value(part, "functionCall", "function_call"):
        return ToolCallPart(call, part.get("id") or call.get("id"))
    if result := first_value(part, "functionResponse", "function_response"):
        return ToolResultPart(as_text(result.get("response")), first_value(result, "id", "name"))
    if isinstance(file := first_value(part, "inlineData", "inline_data", "fileData", "file_data"), dict):
        return Attachment(
            first_value(file, "mimeType", "mime_type"), file.get("data"), first_value(file, "fileUri", "file_uri")
        )
    return None


def _read_billing_details(reply: Reply, details: BillingDetails) -> None:
    usage = reply.body.get("usageMetadata") or {}
    details.total_tokens = details.total_tokens or usage.get("totalTokenCount")
    details.tiers += [usage.get("serviceTier"), usage.get("trafficType"), reply.headers.get("x-gemini-service-tier")]
    # Up to Gemini 2.5 a grounded prompt is charged once. Later models are charged for each query.
    is_charged_once = re.match(r"gemini-[12]\b", reply.model)
    for candidate in reply.body.get("candidates") or ():
        queries = set(filter(None, (candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ()))
        details.tools["web_searches"] += bool(queries) if is_charged_once else len(queries)


def _is_out_of_quota(error: Json, message: str) -> bool:
    """Detect a daily limit, which has the same status and message as a per-minute limit."""
    return any("PerDay" in str(detail.get("violations")) for detail in details_of(error))


PROVIDER = Provider(
    protocols=(Gemini(),),
    read_part=_read_part,
    read_billing_details=_read_billing_details,
    output_limits=("generationConfig.maxOutputTokens", "generationConfig.max_output_tokens"),
    state_fields=("cachedContent",),
    nested_state_fields=("fileUri", "file_uri", "fileSearchStoreNames"),
    limit_reasons=("max_tokens",),
    refusal_reasons=(
        "safety",
        "image_safety",
        "prohibited_content",
        "image_prohibited_content",
        "blocklist",
        "spii",
        "recitation",
        "model_armor",
    ),
    error_codes={
        "key": ("api_key_invalid", "unauthenticated"),
        "rate_limit": ("resource_exhausted",),
        "outage": ("unavailable", "internal", "deadline_exceeded"),
    },
    is_out_of_quota=_is_out_of_quota,
)
