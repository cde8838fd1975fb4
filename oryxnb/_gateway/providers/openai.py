"""OpenAI's protocols, and the fields that other providers add to them."""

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
    summarize_embeddings,
)

_HOSTED_TOOLS = {"file_search_call": "storage_searches", "code_interpreter_call": "code_executions"}
_XAI_TICKS_PER_DOLLAR = 1e10


class Completions(Protocol):
    name = "completions"
    path = "/completions"
    prompt_fields: tuple[str, ...] = ("prompt",)
    vendor = "openai"
    flavor = "chat"

    def turns(self, body: Json) -> Any:
        turns = super().turns(body)
        is_tokens = isinstance(turns, list) and isinstance(turns[0], int)
        return [turns] if is_tokens else turns

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for event in events:
            reply |= drop_empty(event)
            for piece in event.get("choices") or ():
                empty = {"message": {"role": "assistant", "tool_calls": []}}
                _add_to_choice(choices.setdefault(piece.get("index") or 0, empty), piece)
        if not reply.get("usage") and "x_groq" in reply:
            reply["usage"] = reply["x_groq"].get("usage")
        return reply | {"choices": list(choices.values())}

    def answers(self, reply: Json) -> list[list[Any]]:
        return [[first_value(choice, "message", "text") or ""] for choice in reply.get("choices") or ()]

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [choice.get("finish_reason") for choice in reply.get("choices") or ()]

    def is_refusal(self, reply: Json) -> bool:
        return any((choice.get("message") or {}).get("refusal") for choice in reply.get("choices") or ())


def _add_to_choice(choice: Json, piece: Json) -> None:
    choice |= drop_empty({name: piece.get(name) for name in ("finish_reason", "error")})
    delta, calls = piece.get("delta") or {}, choice["message"]["tool_calls"]
    append_text(choice, piece, "text")
    append_text(choice["message"], delta, "content", "refusal")
    if function := delta.get("function_call"):
        append_text(choice["message"].setdefault("function_call", {}), function, "name", "arguments")
    for part in delta.get("tool_calls") or ():
        # Some servers give every call the same index, or none, so a new id starts a new call too.
        index, call_id, function = part.get("index"), part.get("id"), part.get("function") or {}
        same = (call for call in reversed(calls) if call["index"] == index and (call_id or call["id"]) == call["id"])
        if (call := next(same, None)) is None or (index is None and not call_id and function.get("name")):
            calls.append(call := {"index": index, "id": call_id, "function": {}})
        append_text(call["function"], function, "name", "arguments")


class Chat(Completions):
    name = "chat"
    path = "/chat/completions"
    prompt_fields = ("messages",)
    reseller_flavors = ("chat", "default")

    def model_of(self, path: str, body: Json) -> str:
        # No other kind of service has this path, so a request that names no model is for the server's default.
        return super().model_of(path, body) or ""


class Embeddings(Completions):
    name = "embeddings"
    path = "/embeddings"
    prompt_fields = ("input",)
    flavor = "embeddings"

    def answers(self, reply: Json) -> list[list[Any]]:
        return summarize_embeddings(reply, "data") or summarize_embeddings(reply)


class Responses(Protocol):
    name = "responses"
    path = "/responses"
    generic_path = "/responses"
    prompt_fields = ("input", "prompt")
    instruction_fields = ("instructions",)
    vendor = "openai"
    flavor = "responses"

    def server_state(self, body: Json) -> str | None:
        items = body["input"] if isinstance(body.get("input"), list) else ()
        if any(isinstance(item, dict) and item.get("type") == "item_reference" for item in items):
            return "item_reference"
        return "prompt" if body.get("prompt") else None

    def assemble(self, events: list[Json]) -> Json:
        states = [event["response"] for event in events if isinstance(event.get("response"), dict)]
        reply: Json = states[-1] if states else {}
        if not reply.get("output"):
            text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
            items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
            calls = [item for item in items if item.get("type") != "message"]
            reply["output"] = [{"role": "assistant", "content": text}, *calls]
        return reply

    def answers(self, reply: Json) -> list[list[Any]]:
        return [reply.get("output") or []]

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [(reply.get("incomplete_details") or {}).get("reason") or reply.get("status")]

    def is_refusal(self, reply: Json) -> bool:
        contents = (item.get("content") for item in reply.get("output") or ())
        return any(part.get("type") == "refusal" for parts in contents if isinstance(parts, list) for part in parts)


def _read_part(part: Json) -> Part | None:
    match part.get("type"):
        case "reasoning":
            summary = " ".join(piece.get("text", "") for piece in part.get("summary") or ())
            return format_thinking(part.get("text") or summary)
        case str(kind) if kind.endswith("_call"):
            # A built-in tool, such as web search, has its name in the type and its arguments in a field of its own.
            arguments = first_value(part, "arguments", "input", "action", "operation", "queries", "code")
            call = {"name": part.get("name") or kind.removesuffix("_call"), "arguments": arguments}
            return ToolCallPart(call, first_value(part, "call_id", "id"))
        case str(kind) if kind.endswith("_call_output"):
            return ToolResultPart(part.get("output") or None, part.get("call_id"))
    if isinstance(refusal := part.get("refusal"), str):
        return refusal
    if function := first_value(part, "function", "custom"):
        return ToolCallPart(function, part.get("id"))
    if url := first_value(part, "image_url", "file_data"):
        url = url.get("url") if isinstance(url, dict) else url
        return Attachment(url=url) if url else None
    return None


def _stated_cost(usage: Json) -> float | None:
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity's.
        cost = cost.get("total_cost")
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        cost = ticks / _XAI_TICKS_PER_DOLLAR
    if not isinstance(cost, int | float) or cost < 0:
        return None
    if usage.get("is_byok"):  # OpenRouter's own fee, on top of what the user's provider charges.
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        return None if upstream is None else float(cost + upstream)
    return float(cost)


def _read_billing_details(reply: Reply, details: BillingDetails) -> None:
    usage = reply.body.get("usage") or {}
    details.tiers.append(reply.body.get("service_tier"))
    details.total_tokens = details.total_tokens or usage.get("total_tokens")
    if (cost := _stated_cost(usage)) is not None:
        details.cost = cost
    # A gateway may have added the reasoning to the output already.
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if 0 < reasoning <= (usage.get("completion_tokens") or 0):
        details.output_tokens = usage["completion_tokens"]
    # With the user's own key, two parties charge. A search model has a per-request fee.
    model = str(reply.body.get("model"))
    if usage.get("is_byok") or (model.startswith("gpt-") and "-search" in model):
        details.has_unlisted_fee = True
    items = reply.body.get("output") if isinstance(reply.protocol, Responses) else None
    for item in items or ():
        if item.get("type") == "web_search_call":
            details.tools["web_searches"] += (item.get("action") or {}).get("type", "search") == "search"
        elif item.get("type") == "image_generation_call":
            details.has_unlisted_fee = True
        elif item.get("type") in _HOSTED_TOOLS:
            details.tools[_HOSTED_TOOLS[item["type"]]] += 1


PROVIDER = Provider(
    # Chat comes first, because its path also ends in "/completions".
    protocols=(Chat(), Completions(), Responses(), Embeddings()),
    read_part=_read_part,
    read_billing_details=_read_billing_details,
    last_event=r'data: ?\[DONE\]|"type": ?"response\.(?:completed|incomplete)"',
    output_limits=("max_tokens", "max_completion_tokens", "max_output_tokens"),
    tool_fields=("tools", "functions"),
    state_fields=("previous_response_id", "conversation", "background"),
    nested_state_fields=("file_id", "vector_store_ids", "server_url"),
    limit_reasons=("length", "model_length", "max_output_tokens"),
    refusal_reasons=("content_filter",),
    error_codes={
        "quota": (
            "insufficient_quota",
            "billing_hard_limit_reached",
            "billing_not_active",
            "credit_balance_exhausted",
            "organization_usage_limit_exceeded",
            "usage_limit_reached",
            "budget_exceeded",
        ),
        "key": ("invalid_api_key",),
        "refused": ("content_filter", "content_policy_violation", "moderation_blocked"),
        "rate_limit": ("rate_limit_exceeded", "too_many_requests"),
        "outage": (
            "overloaded",
            "server_is_overloaded",
            "server_error",
            "service_unavailable",
            "service_unavailable_error",
        ),
    },
)
