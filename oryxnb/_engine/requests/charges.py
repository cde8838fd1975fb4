"""What a provider charges for one request: estimated from its body, and then read from its reply."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oryxnb._engine.requests import prices, protocols
from oryxnb._engine.requests.prices import Listed, Prices, Tokens
from oryxnb._engine.requests.streams import BEDROCK_COUNTS, Json
from oryxnb._store.requests import INLINE_FILE, Request

CHARACTERS_A_TOKEN = 4
_TOKENS_A_FILE = 1500
_HOSTED_TOOLS = {"file_search_call": "storage_searches", "code_interpreter_call": "code_executions"}
_XAI_TICKS_A_DOLLAR = 1e10


class Charge(NamedTuple):
    """Input tokens include the cached ones, and output tokens the model's reasoning. None is not known."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None


def _maker(request: Request) -> str:
    return protocols.PROTOCOLS[request.api].maker


def input_tokens_in(request: Request) -> int:
    """About how many tokens a request's body has."""
    tokens = 0
    for text in request.body.values():
        rest, files = INLINE_FILE.subn("", text)
        tokens += len(rest) // CHARACTERS_A_TOKEN + files * _TOKENS_A_FILE
    return tokens


def estimate(request: Request, read: int, written: int, own: Prices) -> float | None:
    """The cost of so many tokens of a request's model, or None if that has no known price."""
    if request.model in own:
        return prices.own_price(own, request.model, read, written)
    listed = prices.listed(request.model or "", request.host, _maker(request))
    return listed.price({"input_tokens": read, "output_tokens": written}) if listed else None


def of_reply(request: Request, reply: Json, headers: Mapping[str, str], own: Prices) -> Charge:
    """The cost is by `prices=`, else as the provider states it, else at the list price."""
    # The reply's name for the model is the surer: the request's may be an alias, or a deployment's.
    served_by = protocols.served_by(reply)
    names = [request.model or ""] if _maker(request) == "aws" else [served_by, request.model or ""]
    listed = next(filter(None, (prices.listed(name, request.host, _maker(request)) for name in names)), None)
    api = protocols.format_of(request.api, reply)
    if not reply.get("usage") and "x_groq" in reply:
        reply = reply | {"usage": reply["x_groq"].get("usage")}
    tokens, stated = _tokens(api, reply, listed) or _bedrock_tokens(reply, headers), _stated_cost(reply)
    if tokens is None:
        return Charge(cost=stated)
    parts = [(listed, tokens | _hosted_tools(api, reply, listed)), *_further_passes(request, reply, listed)]
    read, written, cached = (
        sum(counts.get(name, 0) for _, counts in parts)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens")
    )
    if named := next((name for name in (request.model, served_by) if name in own), None):
        cost = prices.own_price(own, named, read, written)
    elif stated is not None:
        cost = stated
    elif _has_unlisted_fee(api, reply, served_by):
        cost = None
    else:
        costs = [seller.price(counts, _terms(reply, headers)) if seller else None for seller, counts in parts]
        cost = None if None in costs else sum(filter(None, costs), 0.0)
    return Charge(read, written, cached, cost)


def _stated_cost(reply: Json) -> float | None:
    usage = reply.get("usage") or {}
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


def _tokens(api: str, reply: Json, listed: Listed | None) -> Tokens | None:
    """The counts that a reply reports, by genai-prices' names."""
    protocol = protocols.PROTOCOLS[api]
    # Many providers speak OpenAI's chat protocol, each with fields of its own.
    extractors = [(listed.provider, flavor) for flavor in ("chat", "default")] if listed and api == "chat" else []
    for provider, flavor in (*extractors, (prices.provider_called(protocol.maker), protocol.flavor)):
        with suppress(ValueError):
            _, usage = provider.extract_usage(reply, api_flavor=flavor)
            found = {"input_tokens": 0, "output_tokens": 0} | {name: n for name, n in vars(usage).items() if n}
            return _squared_with_total(found, reply.get("usage") or reply.get("usageMetadata") or {})
    return None


def _squared_with_total(tokens: Tokens, usage: Json) -> Tokens:
    """Some providers count reasoning in the total alone. A gateway may have added it to the output already."""
    total = usage.get("total_tokens") or usage.get("totalTokenCount") or usage.get("totalTokens")
    if not isinstance(total, int):
        return tokens
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    written = (
        usage["completion_tokens"] if 0 < reasoning <= usage.get("completion_tokens", 0) else tokens["output_tokens"]
    )
    return tokens | {"output_tokens": max(written, total - tokens["input_tokens"])}


def _bedrock_tokens(reply: Json, headers: Mapping[str, str]) -> Tokens | None:
    """InvokeModel counts for every model: in a stream's last chunk, or else in headers."""
    counts = reply.get(BEDROCK_COUNTS) or {}
    read, written = (
        counts.get(f"{side}TokenCount", headers.get(f"x-amzn-bedrock-{side}-token-count"))
        for side in ("input", "output")
    )
    return None if read is None else {"input_tokens": int(read), "output_tokens": int(written or 0)}


def _hosted_tools(api: str, reply: Json, listed: Listed | None) -> Counter[str]:
    """The uses that are charged for, and that a reply's usage leaves out."""
    used = Counter[str]()
    for item in (reply.get("output") or ()) if api == "responses" else ():
        if item.get("type") == "web_search_call":
            used["web_searches"] += (item.get("action") or {}).get("type", "search") == "search"
        elif item.get("type") in _HOSTED_TOOLS:
            used[_HOSTED_TOOLS[item["type"]]] += 1
    for candidate in reply.get("candidates") or ():
        queries = set(filter(None, (candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ()))
        # Up to Gemini 2.5 a grounded prompt is charged once, and after it each query is.
        once = listed is not None and re.match(r"gemini-[12]\b", listed.model.id)
        used["web_searches"] += bool(queries) if once else len(queries)
    return +used


def _has_unlisted_fee(api: str, reply: Json, model: str) -> bool:
    """OpenAI charges for a generated image, and for each request to a search model, beyond the tokens."""
    if (reply.get("usage") or {}).get("is_byok"):  # Two parties charge, and the reply did not state both amounts.
        return True
    items = (reply.get("output") or ()) if api == "responses" else ()
    searches = model.startswith("gpt-") and "-search" in model
    return searches or any(item.get("type") == "image_generation_call" for item in items)


def _further_passes(request: Request, reply: Json, listed: Listed | None) -> Iterator[tuple[Listed | None, Tokens]]:
    """Anthropic's usage leaves out compaction, and the work of an advisor model."""
    for each in (reply.get("usage") or {}).get("iterations") or ():
        if each.get("type") in ("compaction", "advisor_message"):
            tokens = _tokens("messages", {"model": "", "usage": each}, None)
            seller = prices.listed(each["model"], request.host, _maker(request)) if each.get("model") else listed
            yield (seller, tokens) if tokens else (None, {})


def _terms(reply: Json, headers: Mapping[str, str]) -> dict[str, str]:
    """The service tier and the speed at which a request was served, where they are not the standard ones."""
    gemini, bedrock = reply.get("usageMetadata") or {}, reply.get("serviceTier") or {}
    said: list[Any] = [reply.get("service_tier"), gemini.get("serviceTier"), gemini.get("trafficType")]
    said += [headers.get("x-gemini-service-tier"), bedrock.get("type") if isinstance(bedrock, dict) else bedrock]
    tiers = (str(each).lower().rpartition("_")[2] for each in said)  # Such as ON_DEMAND_PRIORITY.
    tier = next((tier for tier in tiers if tier == "flex" or tier in prices.PREMIUM), None)
    terms = {"service_tier": tier} if tier else {}
    return terms | ({"speed": "fast"} if (reply.get("usage") or {}).get("speed") == "fast" else {})
