"""The interface that each provider's file implements, and the helpers that those files share."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Cause = Literal["rate_limit", "outage", "key", "quota", "rejected", "refused"]

_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")


class Protocol(ABC):
    """One HTTP API for calling a model.

    Attributes:
        name: The protocol's name. It is stored with each request, so it must not change.
        path: A regular expression for the end of the protocol's URL paths.
        generic_path: A path ending that other services use too. If the body is unreadable, it must follow `/v1`.
        prompt_fields: The fields that may hold the prompt. A body with none of them is for some other service.
        instruction_fields: The fields that may hold a system prompt outside the conversation.
        vendor: The genai-prices id of the provider that defined the protocol.
        flavor: The genai-prices name of the protocol.
        reseller_flavors: The flavors to try first, for a protocol in which each provider reports usage differently.
        priced_by_served_model: Whether the model name in a reply may be looked up in the price lists.
    """

    name: str
    path: str
    generic_path: str | None = None
    prompt_fields: tuple[str, ...]
    instruction_fields: tuple[str, ...] = ("system",)
    vendor: str
    flavor = "default"
    reseller_flavors: tuple[str, ...] = ()
    priced_by_served_model = True

    def model_of(self, path: str, body: Json) -> str | None:
        """Return the requested model ("" for the server's default), or None if this is not a model request."""
        if isinstance(body.get("model"), str):
            return str(body["model"])
        in_path = _MODEL_IN_PATH.search(path)
        return in_path[1] if in_path else None

    def is_model_request(self, path: str, body: Any) -> bool:
        """Whether a POST to one of this protocol's paths is a model request. `body` is None if it is unreadable."""
        if body is None and self.generic_path and path.endswith(self.generic_path):
            return path.endswith(f"/v1{self.generic_path}")
        return body is None or (self.has_prompt(body) and self.model_of(path, body) is not None)

    def has_prompt(self, body: Any) -> bool:
        return isinstance(body, dict) and any(name in body for name in self.prompt_fields)

    def server_state(self, body: Json) -> str | None:
        """Return a reference to state on the server that cannot be detected from a field's name alone."""
        return None

    def turns(self, body: Json) -> Any:
        """Return the conversation in a request: a list of turns, one turn, or None."""
        return first_value(body, *self.prompt_fields)

    def reply_format_of(self, reply: Json) -> "Protocol":
        """Return the protocol that a reply is written in."""
        return self

    @abstractmethod
    def assemble(self, events: list[Json]) -> Json:
        """Combine a stream's events into the reply that would have come without streaming."""

    @abstractmethod
    def answers(self, reply: Json) -> list[list[Any]]:
        """Return the turns of each answer in a reply."""

    @abstractmethod
    def finish_reasons(self, reply: Json) -> list[Any]:
        """Return the provider's finish reason for each answer. Empty values are ignored."""

    def is_refusal(self, reply: Json) -> bool:
        """Whether a reply is a refusal, whatever its finish reason."""
        return False


class ToolCallPart(NamedTuple):
    """A tool call in a message. `fields` has its name and arguments."""

    fields: Json
    id: str | None


class ToolResultPart(NamedTuple):
    """A tool's result in a message. `content` is text or more parts, and `call_id` the id or name of the call."""

    content: Any
    call_id: str | None


class Attachment(NamedTuple):
    """A file in a message, given as base64 `data` or by its `url`."""

    media_type: str | None = None
    data: str | None = None
    url: str | None = None


Part = str | ToolCallPart | ToolResultPart | Attachment


class Reply(NamedTuple):
    """A reply to be priced. `model` is its id in the price lists, or "" if it is not listed."""

    protocol: Protocol
    body: Json
    headers: Mapping[str, str]
    model: str


@dataclass(kw_only=True)
class BillingDetails:
    """Details in a reply that affect its price, beyond the token counts that genai-prices reads.

    Attributes:
        cost: The cost in dollars, if the reply states it.
        tokens: The input and output tokens, used if genai-prices finds none.
        total_tokens: The total, which may include reasoning tokens that no other count does.
        output_tokens: The output tokens, if they are known to include reasoning.
        tools: The number of billed uses of each hosted tool, under genai-prices' names.
        has_unlisted_fee: Whether part of the cost has no list price.
        extra_passes: Model work that the main usage leaves out, as (protocol, model if different, usage).
        tiers: Every value in the reply that may name a service tier.
        is_fast: Whether the request was served in fast mode.
    """

    cost: float | None = None
    tokens: tuple[int, int] | None = None
    total_tokens: Any = None
    output_tokens: int | None = None
    tools: Counter[str] = field(default_factory=Counter)
    has_unlisted_fee: bool = False
    extra_passes: list[tuple[Protocol, str | None, Json]] = field(default_factory=list)
    tiers: list[Any] = field(default_factory=list)
    is_fast: bool = False


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A provider's protocols, with the field names and codes that it uses.

    Gateways pass on one provider's fields in another's protocol, so these are applied to every request and reply.

    Attributes:
        read_part: Reads one part of a message, or returns None if the part is not in this provider's format.
        read_billing_details: Adds what this provider's fields in a reply say to the `BillingDetails`.
        last_event: A regular expression for the event that ends a stream of server-sent events.
        output_limits: The fields that limit the output tokens, as `field` or `object.field`.
        tool_fields: The top-level fields that offer tools to the model.
        state_fields: The top-level fields that refer to state on the server, which can change while the request
            stays the same.
        nested_state_fields: Like `state_fields`, but at any depth.
        limit_reasons: The finish reasons for a reply that reached its token limit, in lower case.
        refusal_reasons: The finish reasons for a refusal, in lower case.
        error_codes: The error codes and types for each cause, in lower case and without a final "exception".
        is_out_of_quota: Whether an error with none of those codes means that a quota or credit is used up.
    """

    protocols: tuple[Protocol, ...]
    read_part: Callable[[Json], Part | None]
    read_billing_details: Callable[[Reply, BillingDetails], None]
    last_event: str | None = None
    output_limits: tuple[str, ...] = ()
    tool_fields: tuple[str, ...] = ("tools",)
    state_fields: tuple[str, ...] = ()
    nested_state_fields: tuple[str, ...] = ()
    limit_reasons: tuple[str, ...] = ()
    refusal_reasons: tuple[str, ...] = ()
    error_codes: Mapping[Cause, tuple[str, ...]] = field(default_factory=dict)
    is_out_of_quota: Callable[[Json, str], bool] = lambda error, message: False


def first_value(fields: Json, *names: str) -> Any:
    """Return the value of the first of these fields that is not empty."""
    return next((fields[name] for name in names if fields.get(name)), None)


def drop_empty(fields: Json | None) -> Json:
    """Return the fields that are neither None nor an empty string."""
    return {name: value for name, value in (fields or {}).items() if value is not None and value != ""}


def append_text(target: Json, delta: Json, *names: str) -> None:
    """Append the text in the named fields of `delta` to the same fields of `target`."""
    for name in names:
        if isinstance(delta.get(name), str):
            target[name] = (target.get(name) or "") + delta[name]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def format_thinking(text: str | None) -> str:
    """Format a model's reasoning for display."""
    return f"[thinking] {text or ''}".strip()


def summarize_embeddings(reply: Json, name: str = "embeddings") -> list[list[Any]]:
    """Return one answer that gives the number of vectors in a reply, or no answer if there are none."""
    count = 1 if reply.get("embedding") else len(reply.get(name) or ())
    noun = "embedding" if count == 1 else "embeddings"
    return [[f"[{count} {noun}]"]] if count else []


def details_of(error: Json) -> list[Json]:
    """Return the objects under an error's `details`."""
    details = error.get("details")
    return [detail for detail in (details if isinstance(details, list) else [details]) if isinstance(detail, dict)]
