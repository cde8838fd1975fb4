"""The price of some tokens: the user's own, else the list price that genai-prices has for the model."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import ModelInfo, Provider, Usage

from oryxnb._core.errors import ArgumentError

# Dollars for a million input tokens and a million output tokens, by model.
Prices = Mapping[str, tuple[float, float]]
Tokens = dict[str, Any]

# Uses of hosted tools. genai-prices takes one that has no rate to be free.
_FEES = ("web_searches", "storage_searches", "code_executions")
_SIZE = re.compile(r"[-_x]\d+(?:\.\d+)?b\b", re.IGNORECASE)
PREMIUM = frozenset({"priority", "fast", "ultrafast"})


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


class Listed(NamedTuple):
    """A model on a provider's price list."""

    provider: Provider
    model: ModelInfo

    def price(self, tokens: Tokens, terms: Mapping[str, str] | None = None) -> float | None:
        """The cost on these `terms`, such as a service tier. None if any part of it has no price."""
        try:
            usage = Usage(**tokens)
            priced = self.model.calc_price(usage, self.provider, price_context=terms)
        except ValueError:  # Counts that contradict each other.
            return None
        rates = {name for name, rate in vars(priced.model_price).items() if rate is not None}
        # A fee for each request includes what its tools do.
        unpriced = "requests_kcount" not in rates and any(
            tokens.get(fee) and f"{fee}_kcount" not in rates for fee in _FEES
        )
        if not rates or unpriced:
            return None
        if terms and priced.model_price == self.model.calc_price(usage, self.provider).model_price:
            if not PREMIUM.isdisjoint(terms.values()):
                return None
            if terms.get("service_tier") == "flex" and self.provider.id in ("google", "openai"):
                return self.price(tokens, {"processing": "batch"})  # Both sell flex at their batch rates.
        return float(priced.total_price)


class _Lists:
    """Look-ups in one edition of the price lists, each made once."""

    def __init__(self, snapshot: DataSnapshot) -> None:
        self.snapshot = snapshot
        self.provider, self.model = lru_cache(256)(self._provider), lru_cache(1024)(self._model)

    def _provider(self, host: str) -> Provider | None:
        return next((each for each in self.snapshot.providers if re.match(each.api_pattern, f"https://{host}/")), None)

    def _model(self, name: str, host: str, maker: str | None) -> "Listed | None":
        if maker == "aws":
            tries: list[tuple[str, str | None]] = [(name.rpartition("/")[2], maker)]  # It may end an ARN.
        elif provider := self.provider(host):
            tries = [(name, provider.id), (name.removeprefix("models/"), provider.id)]
        elif ":" in name and not name.startswith("ft:"):
            return None  # A tag such as `deepseek-r1:7b` is a model on the user's own machine.
        else:
            # Behind a gateway, only the name tells. It may start with its provider's, as `openai/gpt-4o` does.
            prefix, _, bare = name.removeprefix("models/").rpartition("/")
            seller = prefix.partition("/")[0]
            if not self._is_provider(seller) if seller else _SIZE.search(bare):
                return None  # An open model, under its publisher's name or with its size. Anyone may serve it.
            tries = [(bare, seller or None), (bare, None), (bare, maker)]
        for model, provider_id in tries:
            with suppress(LookupError):
                return Listed(*self.snapshot.find_provider_model(model, None, provider_id, None))
        return None

    def _is_provider(self, name: str) -> bool:
        with suppress(LookupError):
            return bool(self.snapshot.find_provider(None, name, None))
        return False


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


def provider_called(name: str) -> Provider:
    return _lists().snapshot.find_provider(None, name, None)


def listed(model: str, host: str = "", maker: str | None = "openai") -> Listed | None:
    """Where a model's price is listed, if it is. `maker` is the provider whose protocol it was asked in."""
    return _lists().model(model, host, maker) if model else None


def own_price(prices: Prices, model: str | None, input_tokens: float, output_tokens: float) -> float | None:
    """The cost by `prices=`, if that names the model."""
    if model is None or model not in prices:
        return None
    per_input, per_output = prices[model]
    return (per_input * input_tokens + per_output * output_tokens) / 1e6


def list_price(model: str, tokens: Tokens) -> float | None:
    """The cost at the list price of a model that is known by its name alone."""
    found = listed(model) or listed(model, maker="aws")
    return found.price(tokens) if found else None
