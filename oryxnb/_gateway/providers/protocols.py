"""The list of providers, and functions that read any provider's request or reply, whole or streamed."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from oryxnb._gateway.providers import anthropic, bedrock, google, openai
from oryxnb._gateway.providers.base import BillingDetails, Json, Protocol, Reply
from oryxnb._store.requests import Request

PROVIDERS = (openai.PROVIDER, anthropic.PROVIDER, google.PROVIDER, bedrock.PROVIDER)
PROTOCOLS = {protocol.name: protocol for provider in PROVIDERS for protocol in provider.protocols}

# Paid requests in unsupported protocols. Most are recognised by a body that has a model and a prompt.
_OTHER_PATHS = re.compile(
    r"/(?:images/\w+|audio/(?:speech|transcriptions|translations)|v\d/rerank|api/(?:chat|generate))$"
)
_OTHER_PROMPTS = frozenset({"messages", "message", "prompt", "input", "inputs", "texts", "documents"})
_FREE_PATHS = re.compile(r"(?:count[_-]?tokens|input_tokens|tokenize|moderations)$", re.IGNORECASE)

_OUTPUT_LIMITS = [field.rpartition(".") for provider in PROVIDERS for field in provider.output_limits]
_TOOL_FIELDS = frozenset(name for provider in PROVIDERS for name in provider.tool_fields)
_STATE_FIELDS = frozenset(name for provider in PROVIDERS for name in provider.state_fields)
_NESTED_STATE_FIELDS = frozenset(name for provider in PROVIDERS for name in provider.nested_state_fields)
_LIMIT_REASONS = frozenset(reason for provider in PROVIDERS for reason in provider.limit_reasons)
_REFUSAL_REASONS = frozenset(reason for provider in PROVIDERS for reason in provider.refusal_reasons)

_EVENT_END = re.compile(r"\r?\n\r?\n")
_LAST_EVENT = re.compile("|".join(provider.last_event for provider in PROVIDERS if provider.last_event))


@lru_cache(maxsize=256)
def protocol_of(path: str) -> Protocol | None:
    """Return the protocol that a POST to this path would use."""
    return next((protocol for protocol in PROTOCOLS.values() if re.search(f"(?:{protocol.path})/?$", path)), None)


def is_model_request(path: str, body: Any) -> bool:
    """Whether a POST is a model request, in a supported protocol or not. `body` is None if it is unreadable."""
    protocol = protocol_of(path)
    if _OTHER_PATHS.search(path) or (protocol and protocol.is_model_request(path, body)):
        return True
    names_model = isinstance(body, dict) and isinstance(body.get("model"), str)
    return names_model and not _OTHER_PROMPTS.isdisjoint(body) and not _FREE_PATHS.search(path)


def output_limit(body: Json) -> int | None:
    """Return the maximum number of output tokens, if the request sets one."""
    for outer, _, name in _OUTPUT_LIMITS:
        fields = body.get(outer) if outer else body
        if isinstance(fields, dict) and isinstance(limit := fields.get(name), int) and limit > 0:
            return limit
    return None


def offers_tools(fields: Iterable[str]) -> bool:
    """Whether a request with these top-level fields offers tools to the model."""
    return not _TOOL_FIELDS.isdisjoint(fields)


def server_state(protocol: Protocol, body: Json, names: set[str]) -> str | None:
    """Return the field by which a request refers to state on the server. `names` has its keys at every depth."""
    state_fields = [*(name for name in _STATE_FIELDS.intersection(body) if body[name]), *(_NESTED_STATE_FIELDS & names)]
    return protocol.server_state(body) or min(state_fields, default=None)


def served_model(reply: Json) -> str:
    """Return the model name in a reply, or an empty string."""
    return str(reply.get("model") or reply.get("modelVersion") or "")


def is_at_limit(finish_reason: str) -> bool:
    return finish_reason.lower() in _LIMIT_REASONS


def is_refusal(finish_reason: str) -> bool:
    return finish_reason.lower() in _REFUSAL_REASONS


def record_finish_reason(request: Request, reply: Json) -> None:
    """Record the provider's finish reason, and whether the reply reached its token limit or was a refusal."""
    protocol = PROTOCOLS[request.api].reply_format_of(reply)
    reasons = [str(reason) for reason in protocol.finish_reasons(reply) if reason]
    at_limit = next(filter(is_at_limit, reasons), None)
    request.finish_reason = at_limit or next(iter(reasons), None)
    request.truncated = at_limit is not None
    request.refused = any(map(is_refusal, reasons)) or protocol.is_refusal(reply)


def error_of(reply: Json) -> Any:
    """Return the error inside a reply with status 200, at the top level or in one of its choices."""
    for fields in (reply, *(reply.get("choices") or ())):
        if fields.get("error"):
            return fields["error"]
        if fields.get("finish_reason") == "error":
            return {"type": "server_error", "message": "The reply ended in an error."}
    return None


def read_billing_details(reply: Reply) -> BillingDetails:
    """Collect the details that affect a reply's price, from every provider's fields."""
    details = BillingDetails()
    for provider in PROVIDERS:
        provider.read_billing_details(reply, details)
    return details


def has_ended(request: Request, stream: str) -> bool:
    """Whether a stream contains its protocol's last event, after which some clients stop reading."""
    return bedrock.has_last_frame(stream) if request.binary else bool(_LAST_EVENT.search(stream))


def parse_reply(request: Request, text: str) -> Json:
    """Return the reply as it would have come without streaming.

    Raises:
        ValueError: If a body that was not streamed is not JSON.
    """
    parsed: Any
    if request.binary:
        parsed = bedrock.frames(text)
    elif request.streamed:
        parsed = _events(text)
    else:
        parsed = json.loads(text)
    if isinstance(parsed, dict):
        return parsed
    # Gemini streams a JSON list, unless it is asked for events.
    events = [event for event in parsed if isinstance(event, dict)]
    reply = PROTOCOLS[request.api].assemble(events)
    for event in events:
        if event.get("error") or event.get("type") == "error":
            reply["error"] = event.get("error") or event
    return reply


def _events(stream: str) -> list[Any]:
    events = []
    for event in _EVENT_END.split(stream):
        lines = [line.removeprefix("data:") for line in event.split("\n") if line.startswith("data:")]
        # `[DONE]`, a comment, or the last event of a stream that broke off. Gemini sends an error as bare JSON.
        with suppress(ValueError):
            events.append(json.loads("\n".join(lines) or event))
    return events
