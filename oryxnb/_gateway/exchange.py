"""One model request while it is under way: read as it leaves, and as its reply comes in."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from time import time
from typing import Any

from opentelemetry.trace import get_current_span
from pydantic_core import to_json

from oryxnb._core import credentials, redaction
from oryxnb._fingerprint import client_settings
from oryxnb._gateway import charges, prices
from oryxnb._gateway.providers import protocols, streams
from oryxnb._gateway.providers.problems import Problem, problem_of
from oryxnb._store.requests import Request, digest_of

_CARRIES_KEY = re.compile(r"authorization|api[-_]?key|subscription-key|^key$|[-_]token$|^token$")
ORDER = "{}"  # Stands among the settings for the order of a schema's properties. No header can have this name.
_PREVIOUS = "previous_response_id"
# These describe how a reply travelled, and not the reply.
_NOT_REPLAYED = frozenset(
    {"set-cookie", "content-type", "content-encoding", "content-length", "transfer-encoding", "connection"}
)
_AWS_KEY_ID = re.compile(r"Credential=(\w+)")
# The errors of httpx and urllib3 that are raised before a request has left.
_NEVER_LEFT = frozenset({"ConnectError", "ConnectTimeout", "PoolTimeout", "ConnectTimeoutError", "ProxyError"})
_OF_THE_REPLY = (
    *("reply", "content_type", "seal", "hidden", "status", "started", "duration", "finish_reason", "truncated"),
    *("refused", "input_tokens", "output_tokens", "cached_tokens", "cost", "headers", "served", "first"),
)
_NESTED = (dict, list)
_ANSWER_FIELDS = ("choices", "output", "content", "candidates", "data")


@dataclass(kw_only=True, slots=True, eq=False)
class Exchange(Request):
    """A request, with what only its own run needs to know.

    Attributes:
        sent_path: Its path before redaction, and `sent_settings` its headers and query values, less the credentials.
            They are only for finding an old recorded reply, and are not stored.
        state: The field by which it names something that the server holds, if any.
        prompt: What the model is asked, whichever model that is.
        span: The id of the span in which it was sent, and `seen_at` when, even if it was replayed.
        problem: Why it got no reply; `disguised` if the status said that all was well.
        reply_length: The characters in its reply, with a stream's pieces joined.
        set_aside: What the limit counts for it, where it was answered and has no price.
        output_limit: The most tokens that it allows in its reply, if it says.
        keys: The credentials in its headers, and `credentials` those in its body. Neither is stored.
    """

    sent_path: str = field(default="", repr=False)
    sent_settings: Sequence[tuple[str, str]] = field(default=(), repr=False)
    state: str | None = None
    prompt: str | None = None
    span: int = 0
    seen_at: float = 0.0
    problem: Problem | None = None
    disguised: bool = False
    ended: bool = False
    reply_length: int = 0
    set_aside: float | None = None
    output_limit: int | None = None
    keys: Sequence[str] = ()
    credentials: set[str] = field(default_factory=set)

    @property
    def lost(self) -> bool:
        """Whether no answer came, or only some, so that it may have been billed though its price is not known."""
        return self.cost is None and (self.status is None or (self.problem is not None and self.status < 300))

    @property
    def answered(self) -> bool:
        """Whether the model did work that the provider bills."""
        return self.input_tokens is not None or (self.problem is None and self.status is not None and self.status < 300)


@lru_cache(maxsize=1024)
def _key_in(name: str, value: str) -> str | None:
    """The credential in a header or a query value, if it carries one. That is blanked from now on."""
    if not _CARRIES_KEY.search(name):
        return None
    signed = _AWS_KEY_ID.search(value)  # The rest of an AWS signature differs for each request.
    key = signed[1] if signed else value.rpartition(" ")[2]
    redaction.learn(key)
    return key


@lru_cache(maxsize=256)
def _shown(path: str) -> str:
    return redaction.redact_error(path)


@lru_cache(maxsize=1024)
def _setting(name: str, value: str) -> str | None:
    return None if client_settings.is_harmless(name) else digest_of(value)[:8]


def _in_order(value: Any, names: set[str], properties: list[str]) -> Any:
    """A JSON object or list with its keys sorted. They go into `names`, and a schema's into `properties` unsorted."""
    if type(value) is list:
        return [_in_order(item, names, properties) if type(item) in _NESTED else item for item in value]
    names.update(value)
    if type(value.get("properties")) is dict:
        properties += value["properties"]
    return {
        k: _in_order(item, names, properties) if type(item) in _NESTED else item for k, item in sorted(value.items())
    }


def opened(
    host: str,
    path: str,
    settings: Iterable[tuple[str, str]],
    body: Any,
    is_data: Callable[[str], bool],
    earlier: Sequence[Exchange],
) -> Exchange | None:
    """A request that is about to leave, or None if it is in no protocol that is read.

    Args:
        settings: Its headers and query values. The keys among them are blanked from now on, and only digests are kept.
        is_data: As for `credentials.learn_from`.
        earlier: The requests that the same attempt has made.
    """
    api = protocols.api_of(path)
    if api is None or (model := protocols.model_of(api, path, body)) is None:
        return None
    keys, others, digests = [], [], dict[str, str]()
    for name, value in settings:
        if (key := _key_in(name := name.lower(), value)) is not None:
            keys.append(key)
        else:
            others.append((name, value))
        if digest := _setting(name, value):
            digests[name] = digests.get(name, "") + digest
    names, properties = set[str](), list[str]()
    texts = {name: to_json(value).decode() for name, value in _in_order(body, names, properties).items()}
    digests[ORDER] = digest_of("\n".join(properties))[:8] if properties else ""
    # What the server holds under an id that came in a recorded reply is known: it is that exchange.
    answered = (each for each in reversed(earlier) if each.seal and f'"{body[_PREVIOUS]}"' in (each.reply or ""))
    if previous := body.get(_PREVIOUS) and next(answered, None):
        digests[_PREVIOUS] = digest_of(previous.fingerprint + previous.seal)[:8]
    state, now = protocols.server_state(api, body | {_PREVIOUS: None} if previous else body, names), time()
    return Exchange(
        api=api,
        host=host,
        path=_shown(path),
        fingerprint=digest_of("\n".join([host, path, *texts, *texts.values()])),
        sent_path=path,
        sent_settings=others,
        settings=digests,
        state=state,
        provider=prices.provider_name(host),
        model=model or None,
        body=texts,
        unfit=f"it names state on the server ({state})" if state else "",
        prompt=texts.get(protocols.PROTOCOLS[api].prompts[0]),
        span=get_current_span().get_span_context().span_id,
        output_limit=protocols.output_limit(body),
        keys=keys,
        credentials=credentials.learn_from(body, is_data),
        started=now,
        seen_at=now,
    )


def replay(exchange: Exchange, recorded: Request, own_prices: prices.Prices) -> None:
    """Give a request the reply, time and cost of a recorded one."""
    for name in _OF_THE_REPLY:
        setattr(exchange, name, getattr(recorded, name))
    if recorded.input_tokens is not None and exchange.model in own_prices:
        exchange.cost = prices.own_price(own_prices, exchange.model, recorded.input_tokens, recorded.output_tokens or 0)
    exchange.replayed = exchange.ended = True


def broke(exchange: Exchange, error: BaseException) -> None:
    """Note that the connection failed."""
    exchange.error = redaction.redact_error(f"{type(error).__name__}: {error}".removesuffix(": "))
    exchange.problem = Problem(cause="outage", message=exchange.error)
    if exchange.status is None and any(kind.__name__ in _NEVER_LEFT for kind in type(error).__mro__):
        exchange.cost = 0.0


def read(exchange: Exchange, text: str, headers: Mapping[str, str], *, whole: bool, own_prices: prices.Prices) -> None:
    """Read the reply's body, or as much of it as the client took."""
    assert exchange.status is not None
    if exchange.status >= 300:
        _read_error(exchange, exchange.status, _json_or_text(text), headers)
        exchange.cost = 0.0
        return
    whole = whole or (exchange.streamed and streams.has_ended(exchange, text))
    if not whole and not exchange.streamed:
        exchange.error = exchange.error or "The reply was not read to its end."
        return
    reply = streams.whole_reply(exchange, text)
    charge = charges.of_reply(exchange, reply, headers, own_prices)
    exchange.input_tokens, exchange.output_tokens, exchange.cached_tokens, exchange.cost = charge
    exchange.model, exchange.served = exchange.model or reply.get("model"), protocols.served_by(reply)
    # Only httpx has `multi_items`. urllib3's `items` lists a repeated header as often as it came.
    pairs = ((name.lower(), value) for name, value in getattr(headers, "multi_items", headers.items)())
    exchange.headers = [pair for pair in pairs if pair[0] not in _NOT_REPLAYED and not _CARRIES_KEY.search(pair[0])]
    api = protocols.format_of(exchange.api, reply)
    exchange.finish_reason, exchange.truncated = protocols.ending(api, reply)
    exchange.refused = protocols.is_refusal(api, reply)
    if error := protocols.error_of(reply):
        exchange.disguised = True
        _read_error(exchange, None, reply | {"error": error}, headers)
        if exchange.cost is None and not any(reply.get(name) for name in _ANSWER_FIELDS):
            exchange.cost = 0.0
        return
    if not whole:
        exchange.unfit = "its reply was not read to its end"
    elif exchange.finish_reason == "failed":
        exchange.unfit = "its reply ended in an error"
    _keep_reply(exchange, text, reply)


def snapshots(requests: Iterable[Request]) -> dict[str, list[str]]:
    """The snapshots that answered these, by each model's name and host. Version 1 has them only in the replies."""
    found: dict[str, set[str]] = {}
    for request in requests:
        if request.served is None and request.settings is None and request.reply is not None:
            with suppress(ValueError):
                request.served = protocols.served_by(streams.whole_reply(request, request.reply))
        if request.served and not request.error:
            found.setdefault(f"{request.model} at {request.host}", set()).add(request.served)
    return {model: sorted(served) for model, served in found.items()}


def _keep_reply(exchange: Exchange, text: str, reply: dict[str, Any]) -> None:
    # A stream may carry a credential in pieces, which only the joined reply shows.
    joined = json.dumps(reply) if exchange.streamed else text
    exchange.reply_length = len(joined)
    exchange.reply = blanked = redaction.redact_known(joined)
    if blanked == joined:
        exchange.reply = text
    elif exchange.streamed or any(key in text and key not in blanked for key in exchange.keys):
        exchange.content_type, exchange.unfit = "application/json", "its reply holds an API key, which is not stored"
    else:
        exchange.hidden = redaction.hidden_in(text)
    if not exchange.unfit:
        exchange.seal = digest_of(text)


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _read_error(exchange: Exchange, status: int | None, body: Any, headers: Mapping[str, str]) -> None:
    exchange.problem = problem_of(status, body, headers)
    exchange.error = exchange.problem.message or f"Status {exchange.status}, with no message."
    exchange.refused |= exchange.problem.cause == "refused"
