"""One model request while it is under way: read as it leaves, and as its reply comes in."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from time import time
from typing import Any

from opentelemetry.trace import get_current_span
from pydantic_core import from_json, to_json

from oryxnb._engine.requests import prices, protocols, streams
from oryxnb._engine.requests.problems import Problem, problem_of
from oryxnb._fingerprint import secrets
from oryxnb._store.requests import Request, digest_of

_CARRIES_KEY = re.compile(r"authorization|api[-_]?key|subscription-key|^key$|[-_]token$|^token$")
# Headers and query values that can choose the model or its behaviour. Only their digest is kept.
_STEERS = re.compile(r"^(?!x-stainless|x-goog-api-client).*(?:beta|model|version|provider|config|deployment)|^alt$")
_NESTED = (dict, list)
_ANSWER_FIELDS = ("choices", "output", "content", "candidates", "data")


@dataclass(kw_only=True, slots=True, eq=False)
class Exchange(Request):
    """A request, with what only its own run needs to know.

    Attributes:
        prompt: What the model is asked, whichever model that is.
        span: The id of the span in which it was sent, and `seen_at` when, even if it was replayed.
        problem: Why it got no reply; `disguised` if the status said that all was well.
    """

    prompt: str | None = None
    span: int = 0
    seen_at: float = 0.0
    problem: Problem | None = None
    disguised: bool = False
    ended: bool = False

    @property
    def lost(self) -> bool:
        """Whether no answer came, or only some, so that it may have been billed though its price is not known."""
        return self.cost is None and (self.status is None or (self.problem is not None and self.status < 300))

    @property
    def answered(self) -> bool:
        """Whether the model did work that the provider bills."""
        return self.input_tokens is not None or (self.problem is None and self.status is not None and self.status < 300)


@lru_cache(maxsize=1024)
def _steering(setting: tuple[bytes, bytes]) -> str | None:
    """A header or query value as it counts for the fingerprint, if it does. A key is learnt instead."""
    name, value = setting[0].decode("latin-1").lower(), setting[1].decode("latin-1")
    if _CARRIES_KEY.search(name):
        secrets.learn(value.rpartition(" ")[2])
        return None
    return f"{name}={value}" if _STEERS.search(name) else None


@lru_cache(maxsize=256)
def _shown(path: str) -> str:
    return secrets.redact_error(path)


def _in_order(value: Any, names: set[str]) -> Any:
    """A JSON object or list with all its keys sorted. It adds them to `names`."""
    if type(value) is list:
        return [_in_order(item, names) if type(item) in _NESTED else item for item in value]
    names.update(value)
    return {name: _in_order(item, names) if type(item) in _NESTED else item for name, item in sorted(value.items())}


def opened(api: str, host: str, path: str, settings: Iterable[tuple[bytes, bytes]], content: bytes) -> Exchange | None:
    """A request that is about to leave, or None if its body shows that it is for some other service.

    Args:
        settings: Its headers and query values. The keys among them are blanked from now on, and none is kept.
    """
    body = from_json(content)
    model = protocols.model_of(api, path, body)
    if model is None:
        return None
    steering = sorted(filter(None, map(_steering, settings)))
    names = set[str]()
    texts = {name: to_json(value).decode() for name, value in _in_order(body, names).items()}
    state, now = protocols.server_state(api, body, names), time()
    return Exchange(
        api=api,
        host=host,
        path=_shown(path),
        fingerprint=digest_of("\n".join([host, path, *steering, *texts, *texts.values()])),
        provider=prices.provider_name(host),
        model=model or None,
        body=texts,
        unfit=f"it names state on the server ({state})" if state else "",
        prompt=texts.get(protocols.PROTOCOLS[api].prompts[0]),
        span=get_current_span().get_span_context().span_id,
        started=now,
        seen_at=now,
    )


def replay(exchange: Exchange, recorded: Request, own_prices: prices.Prices) -> None:
    """Give a request the reply, time and cost of a recorded one."""
    for name in ("reply", "content_type", "seal", "status", "started", "duration", "finish_reason", "truncated"):
        setattr(exchange, name, getattr(recorded, name))
    exchange.input_tokens, exchange.output_tokens = recorded.input_tokens, recorded.output_tokens
    exchange.cached_tokens, exchange.cost = recorded.cached_tokens, recorded.cost
    if recorded.input_tokens is not None and exchange.model in own_prices:
        exchange.cost = prices.own_price(own_prices, exchange.model, recorded.input_tokens, recorded.output_tokens or 0)
    exchange.replayed = exchange.ended = True


def broke(exchange: Exchange, error: BaseException) -> None:
    """Note that the connection failed."""
    exchange.error = secrets.redact_error(f"{type(error).__name__}: {error}".removesuffix(": "))
    exchange.problem = Problem(cause="outage", message=exchange.error)
    if "Connect" in type(error).__name__ or "PoolTimeout" in type(error).__name__:
        exchange.cost = 0.0  # It never left.


def read(exchange: Exchange, text: str, headers: Mapping[str, str], *, whole: bool, own_prices: prices.Prices) -> None:
    """Read the reply's body, or as much of it as the client took."""
    assert exchange.status is not None
    if exchange.status >= 300:
        _read_error(exchange, exchange.status, _json_or_text(text), headers)
        exchange.cost = 0.0
        return
    whole = whole or (exchange.streamed and streams.has_ended(text))
    if not whole and not exchange.streamed:
        exchange.error = exchange.error or "The reply was not read to its end."
        return
    reply = streams.whole_reply(exchange.api, text, streamed=exchange.streamed)
    _price(exchange, reply, own_prices)
    exchange.model = exchange.model or reply.get("model")
    exchange.finish_reason, exchange.truncated = protocols.ending(exchange.api, reply)
    exchange.reply = text
    if reply.get("error"):
        exchange.disguised = True
        _read_error(exchange, None, reply, headers)
        if exchange.cost is None and not any(reply.get(name) for name in _ANSWER_FIELDS):
            exchange.cost = 0.0
        exchange.reply = None
    elif _holds_key(joined := json.dumps(reply) if exchange.streamed else text):
        # A stream may carry a key in pieces, which only the joined reply shows.
        exchange.reply, exchange.content_type = secrets.redact_known(joined), "application/json"
        exchange.unfit = "its reply holds an API key, which is not stored"
    elif not whole:
        exchange.unfit = "its reply was not read to its end"
    elif exchange.finish_reason in ("error", "failed"):
        exchange.unfit = "its reply ended in an error"
    elif not exchange.unfit:
        exchange.seal = digest_of(text)


def _holds_key(text: str) -> bool:
    return secrets.redact_known(text) != text


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _read_error(exchange: Exchange, status: int | None, body: Any, headers: Mapping[str, str]) -> None:
    exchange.problem = problem_of(status, body, headers)
    exchange.error = exchange.problem.message or f"Status {exchange.status}, with no message."


def _price(exchange: Exchange, reply: dict[str, Any], own_prices: prices.Prices) -> None:
    if (tokens := prices.tokens_in(exchange.api, reply)) is None:
        return
    exchange.input_tokens, exchange.output_tokens = tokens["input_tokens"], tokens["output_tokens"]
    exchange.cached_tokens = tokens.get("cache_read_tokens", 0)
    # The reply's name for the model is the surer: the request's may be an alias, or a deployment's.
    served_by = str(reply.get("model") or reply.get("modelVersion") or "")
    if named := next((name for name in (exchange.model, served_by) if name in own_prices), None):
        exchange.cost = prices.own_price(own_prices, named, tokens["input_tokens"], tokens["output_tokens"])
        return
    maker, tier = protocols.PROTOCOLS[exchange.api].maker, reply.get("service_tier")
    for name in (served_by, exchange.model or ""):
        if exchange.cost is None:
            exchange.cost = prices.list_price(name, tokens, host=exchange.host, maker=maker, tier=tier)
