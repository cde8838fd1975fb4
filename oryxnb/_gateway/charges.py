"""What a provider charges for one request: estimated from its body, and then read from its reply."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from oryxnb._gateway import prices
from oryxnb._gateway.prices import Listed, Prices, Tokens
from oryxnb._gateway.providers import protocols
from oryxnb._gateway.providers.base import Extras, Json, Protocol, Reply
from oryxnb._store.requests import INLINE_FILE, Request

CHARACTERS_A_TOKEN = 4
_TOKENS_A_FILE = 1500


class Charge(NamedTuple):
    """Input tokens include the cached ones, and output tokens the model's reasoning. None is not known."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None


def _listed(model: str | None, request: Request) -> Listed | None:
    return prices.listed(model or "", request.host, protocols.PROTOCOLS[request.api].maker)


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
    listed = _listed(request.model, request)
    return listed.price({"input_tokens": read, "output_tokens": written}) if listed else None


def of_reply(request: Request, reply: Json, headers: Mapping[str, str], own: Prices) -> Charge:
    """The cost is by `prices=`, else as the provider states it, else at the list price."""
    protocol, served_by = protocols.PROTOCOLS[request.api], protocols.served_by(reply)
    # The reply's name for the model is the surer: the request's may be an alias, or a deployment's.
    listed = _listed(served_by, request) if protocol.priced_as_served else None
    listed = listed or _listed(request.model, request)
    written_in = protocol.format_of(reply)
    extras = protocols.extras_of(Reply(written_in, reply, headers, listed.model.id if listed else ""))
    if tokens := _tokens(written_in, reply, listed):
        tokens = _squared_with_total(tokens, extras)
    elif extras.tokens:
        tokens = {"input_tokens": extras.tokens[0], "output_tokens": extras.tokens[1]}
    else:
        return Charge(cost=extras.cost)
    parts = [(listed, tokens | +extras.tools)]
    for counted_in, model, usage in extras.passes:
        seller = _listed(model, request) if model else listed
        counted = _tokens(counted_in, {"model": "", "usage": usage}, None)
        parts.append((seller, counted) if counted else (None, {}))
    read, written, cached = (
        sum(counts.get(name, 0) for _, counts in parts)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens")
    )
    if named := next((name for name in (request.model, served_by) if name in own), None):
        cost = prices.own_price(own, named, read, written)
    elif extras.cost is not None:
        cost = extras.cost
    elif extras.has_unlisted_fee:
        cost = None
    else:
        costs = [seller.price(counts, _terms(extras)) if seller else None for seller, counts in parts]
        cost = None if None in costs else sum(filter(None, costs), 0.0)
    return Charge(read, written, cached, cost)


def _tokens(protocol: Protocol, reply: Json, listed: Listed | None) -> Tokens | None:
    """The counts that a reply reports, by genai-prices' names."""
    extractors = [(listed.provider, flavor) for flavor in protocol.seller_flavors] if listed else []
    for provider, flavor in (*extractors, (prices.provider_called(protocol.maker), protocol.flavor)):
        with suppress(ValueError):
            _, usage = provider.extract_usage(reply, api_flavor=flavor)
            return {"input_tokens": 0, "output_tokens": 0} | {name: n for name, n in vars(usage).items() if n}
    return None


def _squared_with_total(tokens: Tokens, extras: Extras) -> Tokens:
    """Some providers count reasoning in the total alone."""
    if not isinstance(extras.total_tokens, int):
        return tokens
    written = extras.output_tokens or tokens["output_tokens"]
    return tokens | {"output_tokens": max(written, extras.total_tokens - tokens["input_tokens"])}


def _terms(extras: Extras) -> dict[str, str]:
    """The service tier and the speed at which a request was served, where they are not the standard ones."""
    tiers = (str(each).lower().rpartition("_")[2] for each in extras.tiers)  # Such as ON_DEMAND_PRIORITY.
    tier = next((tier for tier in tiers if tier == "flex" or tier in prices.PREMIUM), None)
    terms = {"service_tier": tier} if tier else {}
    return terms | ({"speed": "fast"} if extras.is_fast else {})
