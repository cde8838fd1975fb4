"""OpenAI's protocols, and the fields that other sellers add to them."""

from typing import Any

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
    either,
    embeddings,
    extend,
    given,
    thinking,
)

_HOSTED_TOOLS = {"file_search_call": "storage_searches", "code_interpreter_call": "code_executions"}
_XAI_TICKS_A_DOLLAR = 1e10


class Completions(Protocol):
    name = "completions"
    path = "/completions"
    prompts: tuple[str, ...] = ("prompt",)
    maker = "openai"
    flavor = "chat"

    def turns(self, body: Json) -> Any:
        turns = super().turns(body)
        is_tokens = isinstance(turns, list) and isinstance(turns[0], int)
        return [turns] if is_tokens else turns

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for event in events:
            reply |= given(event)
            for piece in event.get("choices") or ():
                empty = {"message": {"role": "assistant", "tool_calls": []}}
                _add_to_choice(choices.setdefault(piece.get("index") or 0, empty), piece)
        if not reply.get("usage") and "x_groq" in reply:
            reply["usage"] = reply["x_groq"].get("usage")
        return reply | {"choices": list(choices.values())}

    def answers(self, reply: Json) -> list[list[Any]]:
        return [[either(choice, "message", "text") or ""] for choice in reply.get("choices") or ()]

    def finish_reasons(self, reply: Json) -> list[Any]:
        return [choice.get("finish_reason") for choice in reply.get("choices") or ()]

    def is_refusal(self, reply: Json) -> bool:
        return any((choice.get("message") or {}).get("refusal") for choice in reply.get("choices") or ())


def _add_to_choice(choice: Json, piece: Json) -> None:
    choice |= given({name: piece.get(name) for name in ("finish_reason", "error")})
    delta, calls = piece.get("delta") or {}, choice["message"]["tool_calls"]
    extend(choice, piece, "text")
    extend(choice["message"], delta, "content", "refusal")
    for call in delta.get("tool_calls") or ():
        index = call.get("index", len(calls))
        if not any(other["index"] == index for other in calls):
            calls.append({"index": index, "id": call.get("id"), "function": {}})
        function = next(other["function"] for other in calls if other["index"] == index)
        extend(function, call.get("function") or {}, "name", "arguments")


class Chat(Completions):
    name = "chat"
    path = "/chat/completions"
    prompts = ("messages",)
    seller_flavors = ("chat", "default")

    def model_of(self, path: str, body: Json) -> str:
        # No other kind of service has this path, so a request that names no model is for the server's own.
        return super().model_of(path, body) or ""


class Embeddings(Completions):
    name = "embeddings"
    path = "/embeddings"
    prompts = ("input",)
    flavor = "embeddings"

    def answers(self, reply: Json) -> list[list[Any]]:
        return embeddings(reply, "data") or embeddings(reply)


class Responses(Protocol):
    name = "responses"
    path = "/responses"
    prompts = ("input", "prompt")
    instructions = ("instructions",)
    maker = "openai"
    flavor = "responses"

    def asks_a_model(self, path: str, body: Any) -> bool:
        # Other services have such a path too.
        if body is None and path.endswith("/responses"):
            return path.endswith("/v1/responses")
        return super().asks_a_model(path, body)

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
            reply["output"] = [{"role": "assistant", "content": text}]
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
            return thinking(part.get("text") or summary)
        case "function_call" | "custom_tool_call":
            return Call(part, either(part, "call_id", "id"))
        case "function_call_output" | "custom_tool_call_output":
            return Result(part.get("output") or None, part.get("call_id"))
    if isinstance(refusal := part.get("refusal"), str):
        return refusal
    if function := part.get("function"):
        return Call(function, part.get("id"))
    if url := either(part, "image_url", "file_data"):
        url = url.get("url") if isinstance(url, dict) else url
        return Attachment(url=url) if url else None
    return None


def _stated_cost(usage: Json) -> float | None:
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity's.
        cost = cost.get("total_cost")
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        cost = ticks / _XAI_TICKS_A_DOLLAR
    if not isinstance(cost, int | float) or cost < 0:
        return None
    if usage.get("is_byok"):  # OpenRouter's own fee, on top of what the user's provider charges.
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        return None if upstream is None else float(cost + upstream)
    return float(cost)


def _read_extras(reply: Reply, extras: Extras) -> None:
    usage = reply.body.get("usage") or {}
    extras.tiers.append(reply.body.get("service_tier"))
    extras.total_tokens = extras.total_tokens or usage.get("total_tokens")
    if (cost := _stated_cost(usage)) is not None:
        extras.cost = cost
    # A gateway may have added the reasoning to the output already.
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if 0 < reasoning <= (usage.get("completion_tokens") or 0):
        extras.output_tokens = usage["completion_tokens"]
    # With the user's own key, two parties charge. A search model has a fee for each request.
    model = str(reply.body.get("model"))
    if usage.get("is_byok") or (model.startswith("gpt-") and "-search" in model):
        extras.has_unlisted_fee = True
    items = reply.body.get("output") if isinstance(reply.protocol, Responses) else None
    for item in items or ():
        if item.get("type") == "web_search_call":
            extras.tools["web_searches"] += (item.get("action") or {}).get("type", "search") == "search"
        elif item.get("type") == "image_generation_call":
            extras.has_unlisted_fee = True
        elif item.get("type") in _HOSTED_TOOLS:
            extras.tools[_HOSTED_TOOLS[item["type"]]] += 1


PROVIDER = Provider(
    # A path of the first ends like one of the second.
    protocols=(Chat(), Completions(), Responses(), Embeddings()),
    read_part=_read_part,
    read_extras=_read_extras,
    last_event=r'data: ?\[DONE\]|"type": ?"response\.(?:completed|incomplete)"',
    output_limits=("max_tokens", "max_completion_tokens", "max_output_tokens"),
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
