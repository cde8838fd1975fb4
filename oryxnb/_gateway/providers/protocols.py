"""The providers, and what can be read in a request or a reply of any of them."""

import re
from functools import lru_cache
from typing import Any

from oryxnb._gateway.providers import anthropic, bedrock, google, openai
from oryxnb._gateway.providers.base import Extras, Json, Reply

PROVIDERS = (openai.PROVIDER, anthropic.PROVIDER, google.PROVIDER, bedrock.PROVIDER)
PROTOCOLS = {protocol.name: protocol for provider in PROVIDERS for protocol in provider.protocols}

# Paid requests in protocols that are not read. Most are known by a body that names a model and asks it something.
_OTHER_PATHS = re.compile(
    r"/(?:images/\w+|audio/(?:speech|transcriptions|translations)|v\d/rerank|api/(?:chat|generate))$"
)
_OTHER_PROMPTS = frozenset({"messages", "message", "prompt", "input", "inputs", "texts", "documents"})
_FREE_PATHS = re.compile(r"(?:count[_-]?tokens|input_tokens|tokenize|moderations)$", re.IGNORECASE)

_OUTPUT_LIMITS = [place.rpartition(".") for provider in PROVIDERS for place in provider.output_limits]
_STATE_FIELDS = frozenset(name for provider in PROVIDERS for name in provider.state_fields)
_NESTED_STATE_FIELDS = frozenset(name for provider in PROVIDERS for name in provider.nested_state_fields)
_LIMIT_REASONS = frozenset(reason for provider in PROVIDERS for reason in provider.limit_reasons)
_REFUSAL_REASONS = frozenset(reason for provider in PROVIDERS for reason in provider.refusal_reasons)


@lru_cache(maxsize=256)
def api_of(path: str) -> str | None:
    """The name of the protocol that a POST to this path would be in."""
    return next((api for api, protocol in PROTOCOLS.items() if re.search(f"(?:{protocol.path})/?$", path)), None)


def asks_a_model(path: str, body: Any) -> bool:
    """Whether a POST asks a model, in a protocol that is read or not. `body` is None where it cannot be read."""
    api = api_of(path)
    if _OTHER_PATHS.search(path) or (api and PROTOCOLS[api].asks_a_model(path, body)):
        return True
    names_model = isinstance(body, dict) and isinstance(body.get("model"), str)
    return names_model and not _OTHER_PROMPTS.isdisjoint(body) and not _FREE_PATHS.search(path)


def model_of(api: str, path: str, body: Any) -> str | None:
    """The model that a request names ("" for the server's own), or None if it is not in this protocol after all."""
    protocol = PROTOCOLS[api]
    return protocol.model_of(path, body) if protocol.has_prompt(body) else None


def output_limit(body: Json) -> int | None:
    """The most tokens that a request allows in its reply, if it says."""
    for outer, _, name in _OUTPUT_LIMITS:
        holder = body.get(outer) if outer else body
        if isinstance(holder, dict) and isinstance(limit := holder.get(name), int) and limit > 0:
            return limit
    return None


def server_state(api: str, body: Json, names: set[str]) -> str | None:
    """The field by which a request refers to something that the server holds. `names` are of all its fields."""
    named = [*(name for name in _STATE_FIELDS.intersection(body) if body[name]), *(_NESTED_STATE_FIELDS & names)]
    return PROTOCOLS[api].server_state(body) or min(named, default=None)


def served_by(reply: Json) -> str:
    """The model's name in a reply, or an empty text."""
    return str(reply.get("model") or reply.get("modelVersion") or "")


def format_of(api: str, reply: Json) -> str:
    """The name of the protocol that a reply is written in."""
    return PROTOCOLS[api].format_of(reply).name


def _finish_reasons(api: str, reply: Json) -> list[str]:
    return [str(reason) for reason in PROTOCOLS[api].finish_reasons(reply) if reason]


def ending(api: str, reply: Json) -> tuple[str | None, bool]:
    """Why a reply ended, in the provider's word, and whether that was its token limit."""
    reasons = _finish_reasons(api, reply)
    at_limit = next((reason for reason in reasons if reason.lower() in _LIMIT_REASONS), None)
    return at_limit or next(iter(reasons), None), at_limit is not None


def is_refusal(api: str, reply: Json) -> bool:
    """Whether the model declined to answer, or the provider's filter stopped it."""
    was_stopped = any(reason.lower() in _REFUSAL_REASONS for reason in _finish_reasons(api, reply))
    return was_stopped or PROTOCOLS[api].is_refusal(reply)


def error_of(reply: Json) -> Any:
    """The error that a reply with status 200 holds, at its top or in one of its choices."""
    for holder in (reply, *(reply.get("choices") or ())):
        if holder.get("error"):
            return holder["error"]
        if holder.get("finish_reason") == "error":
            return {"type": "server_error", "message": "The reply ended in an error."}
    return None


def extras_of(reply: Reply) -> Extras:
    """What a reply says of its price, in any provider's fields."""
    extras = Extras()
    for provider in PROVIDERS:
        provider.read_extras(reply, extras)
    return extras
