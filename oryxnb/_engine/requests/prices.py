"""A reply's tokens and their price: the user's own, else the list price that genai-prices has for the model."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from operator import mul
from time import time
from typing import Any

from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, Usage

from oryxnb._core.errors import ArgumentError
from oryxnb._engine.requests.protocols import PROTOCOLS

# Dollars for a million input tokens and a million output tokens, by model.
Prices = Mapping[str, tuple[float, float]]
Tokens = dict[str, Any]

# The counts that most replies consist of, and what each adds to. Totals add to nothing.
# genai-prices reads and prices these too, but takes a tenth as long as a whole request on loopback to do so.
_USUAL_COUNTS = {
    "prompt_tokens": "input_tokens",
    "input_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cache_read_tokens",
    "total_tokens": None,
}


def checked(given: Any) -> Prices:
    """`prices=` as the engine takes it."""
    example = 'such as prices={"my-model": (0.5, 1.5)}'
    if not isinstance(given, Mapping):
        raise ArgumentError(f"prices= takes two amounts for each model's name, {example}, not {given!r:.60}.")
    for model, pair in given.items():
        is_pair = isinstance(model, str) and isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and all(map(_is_amount, pair))):
            raise ArgumentError(
                "prices= takes the dollars for a million input tokens and for a million output tokens, "
                f"{example}. For {model!r:.60} it has {pair!r:.60}."
            )
    return {model: (float(pair[0]), float(pair[1])) for model, pair in given.items()}


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool) and 0 <= float(value) < math.inf


class _Lists:
    """Look-ups in one edition of the price lists, each made once."""

    def __init__(self, snapshot: DataSnapshot) -> None:
        self.snapshot = snapshot
        self.provider, self.model = lru_cache(256)(self._provider), lru_cache(1024)(self._model)
        self.flat_rates = lru_cache(256)(self._flat_rates)

    def _flat_rates(self, name: str, host: str, maker: str | None, _minute: int) -> tuple[float, ...] | None:
        """Some prices go by the time of day."""
        found = self.model(name, host, maker)
        return flat_rates(found[1].get_prices(datetime.now(UTC))) if found else None

    def _provider(self, host: str) -> Provider | None:
        return next((each for each in self.snapshot.providers if re.match(each.api_pattern, f"https://{host}/")), None)

    def _model(self, name: str, host: str, maker: str | None) -> tuple[Provider, ModelInfo] | None:
        if provider := self.provider(host):
            tries: list[tuple[str, str | None]] = [(name, provider.id), (name.removeprefix("models/"), provider.id)]
        elif ":" in name and not name.startswith("ft:"):
            return None  # A tag such as `deepseek-r1:7b` is a model on the user's own machine.
        else:
            # Behind a gateway, only the name tells. It may start with its provider's, as `openai/gpt-4o` does.
            prefix, _, bare = name.rpartition("/")
            tries = [(bare, prefix.partition("/")[0] or None), (bare, None), (bare, maker)]
        for model, provider_id in tries:
            with suppress(LookupError):
                return self.snapshot.find_provider_model(model, None, provider_id, None)
        return None


@lru_cache(maxsize=1)
def _edition(_identity: int) -> _Lists:
    return _Lists(get_snapshot())


def _lists() -> _Lists:
    """The lists as they are now: `genai_prices.UpdatePrices` replaces them."""
    return _edition(id(get_snapshot()))


def provider_name(host: str) -> str:
    """The provider at a host, or the host itself where it is not a known one."""
    provider = _lists().provider(host)
    return provider.id if provider else host


def tokens_in(api: str, reply: dict[str, Any]) -> Tokens | None:
    """The counts that a reply reports, by genai-prices' names. Input tokens include the cached ones."""
    protocol = PROTOCOLS[api]
    if protocol.maker == "openai" and (tokens := _usual_tokens(reply.get("usage"))):
        return tokens
    try:
        maker = _lists().snapshot.find_provider(None, protocol.maker, None)
        _, usage = maker.extract_usage(reply, api_flavor=protocol.flavor)
    except ValueError:
        return None
    return {"input_tokens": 0, "output_tokens": 0} | {name: count for name, count in vars(usage).items() if count}


def _usual_tokens(usage: Any) -> Tokens | None:
    """The counts in OpenAI's protocols, unless the reply has any that may have a price of their own."""
    if not isinstance(usage, dict):
        return None
    tokens = {"output_tokens": 0}
    for group, given in usage.items():
        for name, count in given.items() if isinstance(given, dict) else [(group, given)]:
            if count and (name not in _USUAL_COUNTS or type(count) is not int):
                return None
            if count and (kind := _USUAL_COUNTS[name]):
                tokens[kind] = count
    return tokens if "input_tokens" in tokens else None


def own_price(prices: Prices, model: str | None, input_tokens: float, output_tokens: float) -> float | None:
    """The cost by `prices=`, if that names the model."""
    if model is None or model not in prices:
        return None
    per_input, per_output = prices[model]
    return (per_input * input_tokens + per_output * output_tokens) / 1e6


def list_price(
    model: str, tokens: Tokens, *, host: str = "", maker: str | None = "openai", tier: Any = None
) -> float | None:
    """The cost at the model's list price, or None if it has none."""
    lists = _lists()
    context = {"service_tier": tier} if isinstance(tier, str) and tier not in ("default", "standard") else None
    cached = tokens.get("cache_read_tokens", 0)
    is_usual = len(tokens) == 2 + bool(cached) and cached <= tokens["input_tokens"] and context is None
    if is_usual and (rates := lists.flat_rates(model, host, maker, int(time() // 60))):
        counts = (tokens["input_tokens"] - cached, cached, tokens["output_tokens"])
        return float(sum(map(mul, rates, counts))) / 1e6
    if not model or (found := lists.model(model, host, maker)) is None:
        return None
    provider, listed = found
    try:
        priced = listed.calc_price(Usage(**tokens), provider, price_context=context)
    except ValueError:  # Counts that contradict each other.
        return None
    has_price = any(rate is not None for rate in vars(priced.model_price).values())
    return float(priced.total_price) if has_price else None


def flat_rates(price: ModelPrice) -> tuple[float, ...] | None:
    """Dollars for a million fresh input, cached input and output tokens, if those alone decide the price."""
    given = {name: rate for name, rate in vars(price).items() if rate is not None}
    fresh = given.get("input_mtok")
    rates = (fresh, given.get("cache_read_mtok", fresh), given.get("output_mtok"))
    flat = [float(rate) for rate in rates if isinstance(rate, Decimal)]
    return tuple(flat) if len(flat) == len(rates) and "requests_kcount" not in given else None
