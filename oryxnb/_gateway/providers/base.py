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
    """One way to ask a model.

    Attributes:
        name: Stored with each request, so it may not change.
        path: A pattern for how its URLs end.
        prompts: The fields that may hold what the model is asked. A body with none is some other service's.
        instructions: The fields that may hold the system prompt, apart from the conversation.
        maker: Whose protocol it is, and `flavor` its name, as genai-prices knows them.
        seller_flavors: The flavors to try first, where each seller reports usage in fields of its own.
        priced_as_served: Whether the model's name in a reply may be looked up in the price lists.
    """

    name: str
    path: str
    prompts: tuple[str, ...]
    instructions: tuple[str, ...] = ("system",)
    maker: str
    flavor = "default"
    seller_flavors: tuple[str, ...] = ()
    priced_as_served = True

    def model_of(self, path: str, body: Json) -> str | None:
        """The model that a request names ("" for the server's own), or None if it is another service's request."""
        if isinstance(body.get("model"), str):
            return str(body["model"])
        in_path = _MODEL_IN_PATH.search(path)
        return in_path[1] if in_path else None

    def asks_a_model(self, path: str, body: Any) -> bool:
        """Whether a POST to one of its paths asks a model. `body` is None where it cannot be read."""
        return body is None or (self.has_prompt(body) and self.model_of(path, body) is not None)

    def has_prompt(self, body: Any) -> bool:
        return isinstance(body, dict) and any(name in body for name in self.prompts)

    def server_state(self, body: Json) -> str | None:
        """A reference to state on the server that the name of a field does not show by itself."""
        return None

    def turns(self, body: Json) -> Any:
        """The conversation in a request: a list of turns, one turn, or None."""
        return either(body, *self.prompts)

    def format_of(self, reply: Json) -> "Protocol":
        """The protocol that a reply is written in."""
        return self

    @abstractmethod
    def assemble(self, events: list[Json]) -> Json:
        """The reply that a stream's events add up to, as it would have come without streaming."""

    @abstractmethod
    def answers(self, reply: Json) -> list[list[Any]]:
        """The turns of each answer in a reply."""

    @abstractmethod
    def finish_reasons(self, reply: Json) -> list[Any]:
        """Why each answer ended, in the provider's words. Empty values are ignored."""

    def is_refusal(self, reply: Json) -> bool:
        """Whether a reply is a refusal, whatever its finish reason."""
        return False


class Call(NamedTuple):
    """A tool call in a message. `fields` has its name and arguments."""

    fields: Json
    id: str | None


class Result(NamedTuple):
    """A tool's result in a message: text or further parts, and the id or else the name of its call."""

    content: Any
    answers: str | None


class Attachment(NamedTuple):
    """A file in a message, given as base64 `data` or by its `url`."""

    media_type: str | None = None
    data: str | None = None
    url: str | None = None


Part = str | Call | Result | Attachment


class Reply(NamedTuple):
    """A reply to be priced. `model` is its id in the price lists, or "" if it is not listed."""

    protocol: Protocol
    body: Json
    headers: Mapping[str, str]
    model: str


@dataclass(kw_only=True)
class Extras:
    """What a reply says of its price, beyond the counts that genai-prices reads in it.

    Attributes:
        cost: The dollars that it states.
        tokens: Its input and output tokens, for use where genai-prices finds none.
        total_tokens: Its total, which may include reasoning that no other count has.
        output_tokens: Its output tokens, where they are known to include reasoning.
        tools: The uses of hosted tools that are charged for, by genai-prices' names.
        has_unlisted_fee: Whether some of it has no list price.
        passes: Further work that its usage leaves out: the protocol, the model if it is another, and the usage.
        tiers: Whatever it says of its service tier.
        is_fast: Whether it was served in fast mode.
    """

    cost: float | None = None
    tokens: tuple[int, int] | None = None
    total_tokens: Any = None
    output_tokens: int | None = None
    tools: Counter[str] = field(default_factory=Counter)
    has_unlisted_fee: bool = False
    passes: list[tuple[Protocol, str | None, Json]] = field(default_factory=list)
    tiers: list[Any] = field(default_factory=list)
    is_fast: bool = False


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A family of protocols, and its vocabulary.

    Gateways pass one provider's fields on in another's protocol, so the vocabulary applies to every request and reply.

    Attributes:
        read_part: Reads one part of a message, or returns None if the part is not in this provider's form.
        read_extras: Adds to `Extras` what this provider's fields say in a reply.
        last_event: A pattern for the event that ends a stream of server-sent events.
        output_limits: Where a request limits the tokens of its reply, as `field` or `object.field`.
        state_fields: The fields of a request that name state on the server, and `nested_state_fields` those at any
            depth. Such state can change while the request stays the same.
        limit_reasons: The finish reasons for a reply that reached its token limit, in lower case.
        refusal_reasons: Those for a refusal.
        error_codes: The codes and types of its errors, in lower case and without a final "exception".
        is_out_of_quota: Whether an error that has no such code means that a quota or credit is used up.
    """

    protocols: tuple[Protocol, ...]
    read_part: Callable[[Json], Part | None]
    read_extras: Callable[[Reply, Extras], None]
    last_event: str | None = None
    output_limits: tuple[str, ...] = ()
    state_fields: tuple[str, ...] = ()
    nested_state_fields: tuple[str, ...] = ()
    limit_reasons: tuple[str, ...] = ()
    refusal_reasons: tuple[str, ...] = ()
    error_codes: Mapping[Cause, tuple[str, ...]] = field(default_factory=dict)
    is_out_of_quota: Callable[[Json, str], bool] = lambda error, message: False


def either(holder: Json, *names: str) -> Any:
    """The first of these fields that is not empty."""
    return next((holder[name] for name in names if holder.get(name)), None)


def given(fields: Json | None) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in (fields or {}).items() if value is not None and value != ""}


def extend(whole: Json, more: Json, *names: str) -> None:
    """Append the text in these fields of `more` to the same fields of `whole`."""
    for name in names:
        if isinstance(more.get(name), str):
            whole[name] = (whole.get(name) or "") + more[name]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def thinking(text: str | None) -> str:
    """How a model's reasoning is shown."""
    return f"[thinking] {text or ''}".strip()


def embeddings(reply: Json, name: str = "embeddings") -> list[list[Any]]:
    """An answer that says how many vectors a reply has, or no answer if it has none."""
    count = 1 if reply.get("embedding") else len(reply.get(name) or ())
    return [[f"[{count} embedding{'s' * (count != 1)}]"]] if count else []


def details_of(error: Json) -> list[Json]:
    """The objects under an error's `details`."""
    details = error.get("details")
    return [each for each in (details if isinstance(details, list) else [details]) if isinstance(each, dict)]
