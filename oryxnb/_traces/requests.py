"""Finds the model requests among a trace's spans, each once, and what they cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oryxnb._gateway import prices
from oryxnb._gateway.usage import UNKNOWN_USAGE, UsageItem
from oryxnb._traces.spans import Span

INPUT_MESSAGES, OUTPUT_MESSAGES = "gen_ai.input.messages", "gen_ai.output.messages"
OPERATION, EXECUTE_TOOL = "gen_ai.operation.name", "execute_tool"

_AGENT = "invoke_agent"
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "embeddings")
_OTHER_OPERATIONS = (_AGENT, EXECUTE_TOOL, "create_agent", "invoke_workflow", "retrieval")
# For each count of genai-prices, its names after "gen_ai.usage.", the current one first.
_TOKEN_NAMES = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "cache_read_tokens": ("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens"),
    "cache_write_tokens": (
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "details.cache_write_tokens",
    ),
}
_VENDORS = {"aws.bedrock": "aws", "anthropic": "anthropic"}


@dataclass(slots=True, eq=False)
class Request:
    """A span of a model request.

    Attributes:
        error: The error of the span, or else of the nearest span around it that failed.
        outer: Another instrumentation's span of the same request. It has several `inner` ones if it covers retries.
    """

    span: Span
    error: str | None
    outer: "Request | None" = None
    inner: list["Request"] = field(default_factory=list)

    @property
    def is_embedding(self) -> bool:
        return self.span.attributes.get(OPERATION) == "embeddings"

    def _layers(self, describes: Callable[[list["Request"], "Request"], bool]) -> Iterator[Mapping[str, Any]]:
        """Yield the span's attributes, and then those of each outer span that `describes` this one of its inner."""
        request = self
        yield request.span.attributes
        while request.outer and describes(request.outer.inner, request):
            request = request.outer
            yield request.span.attributes

    def input_layers(self) -> Iterator[Mapping[str, Any]]:
        return self._layers(lambda inner, request: inner[0] is request)

    def output_layers(self) -> Iterator[Mapping[str, Any]]:
        return self._layers(lambda inner, request: inner[-1] is request)

    def usage(self) -> UsageItem | None:
        """Return the tokens and cost, or None for a request that failed before it used any."""
        layers = self._layers(lambda inner, request: inner[-1] is request and all(r.span.error for r in inner[:-1]))
        attributes = {name: value for layer in reversed(list(layers)) for name, value in layer.items()}
        tokens = _tokens(attributes)
        if self.span.error and not tokens:
            return None
        if self.is_embedding:
            tokens.setdefault("output_tokens", 0)
        requested, served = (str(attributes.get(f"gen_ai.{side}.model") or "") for side in ("request", "response"))
        cost = _amount(attributes.get("operation.cost"))
        if not {"input_tokens", "output_tokens"} <= tokens.keys():
            return UsageItem(requested or served, None, None, cost)
        if cost is None:
            cost = _list_price(attributes, served, requested, tokens)
        return UsageItem(
            requested or served, tokens["input_tokens"], tokens["output_tokens"], cost, tokens.get("cache_read_tokens")
        )


def _amount(value: Any) -> Any:
    return value if type(value) in (int, float) and 0 <= value < math.inf else None


def _tokens(attributes: Mapping[str, Any], prefix: str = "gen_ai.usage.") -> prices.Tokens:
    return {
        count: value
        for count, names in _TOKEN_NAMES.items()
        for name in reversed(names)
        if prefix + name in attributes and (value := _amount(attributes[prefix + name])) is not None
    }


def _list_price(attributes: Mapping[str, Any], served: str, requested: str, tokens: prices.Tokens) -> float | None:
    provider = str(attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system"))
    host, vendor = str(attributes.get("server.address") or ""), _VENDORS.get(provider, "openai")
    # The request may name an alias or a deployment.
    listing = prices.find_listing(served, host, vendor) or prices.find_listing(requested, host, vendor)
    tier = str(attributes.get("openai.response.service_tier"))
    context = {"service_tier": tier} if tier == "flex" or tier in prices.PREMIUM_TIERS else None
    return listing.price(tokens, context) if listing else None


def _is_model_span(span: Span) -> bool:
    operation = span.attributes.get(OPERATION)
    names_a_model = "gen_ai.request.model" in span.attributes or "gen_ai.response.model" in span.attributes
    return operation in _MODEL_OPERATIONS or (names_a_model and operation not in _OTHER_OPERATIONS)


def _is_another_request(inner: Span, outer: Span) -> bool:
    """Whether a span is inside another only because that was still current, as a stream's is until it is read."""
    ids = [span.attributes.get("gen_ai.response.id") for span in (inner, outer)]
    counts = [_tokens(span.attributes).get("input_tokens") for span in (inner, outer)]
    return all(ids) and ids[0] != ids[1] and counts[0] != counts[1]


def in_order(span: Span) -> tuple[int, int, str]:
    return span.start, -span.end, span.id


def find_requests(spans: Mapping[str, Span]) -> list[Request]:
    """Return the innermost span of each request, in the order in which they started. `spans` are by id."""
    children = defaultdict[str, list[Span]](list)
    for span in spans.values():
        children[span.parent_id if span.parent_id in spans else ""].append(span)
    requests, visited = list[Request](), list[tuple[Span, str | None]]()
    pending: list[tuple[Span, Request | None, str | None]] = [(span, None, None) for span in children[""]]
    while pending:
        span, outer, error = pending.pop()
        visited.append((span, error := span.error or error))
        if _is_model_span(span):
            requests.append(outer := Request(span, error, outer))
        elif span.attributes.get(OPERATION) in _OTHER_OPERATIONS:
            outer = None  # A request that a tool makes is one of its own.
        pending += [(child, outer, error) for child in children.get(span.id, ())]
    if len(visited) < len(spans):
        raise ValueError("some of its spans are their own ancestors")

    # An agent's span repeats what is inside it. It counts only if there is nothing, as when it runs on a server.
    covered = {request.span.id for request in requests}
    for span, error in reversed(visited):
        is_agent = span.id not in covered and span.attributes.get(OPERATION) == _AGENT
        if is_agent and (INPUT_MESSAGES in span.attributes or _tokens(span.attributes)):
            requests.append(Request(span, error))
            covered.add(span.id)
        if span.id in covered:
            covered.add(span.parent_id)
    requests.sort(key=lambda request: in_order(request.span))
    if len(requests) > 1:
        _link_layers(requests)
    return [request for request in requests if not request.inner]


def _link_layers(requests: Sequence[Request]) -> None:
    """Fill in `inner`, and keep `outer` only where it is a span of the same request."""
    wrappers = {r.outer for r in requests if r.outer and not _is_another_request(r.span, r.outer.span)}
    by_reply: dict[tuple[Any, ...], Request] = {}
    for request in requests:
        span = request.span
        if request.outer not in wrappers:
            request.outer = None
        # Some instrumentations never make their span the current one, so the other's is beside it and not inside it.
        if reply_id := span.attributes.get("gen_ai.response.id"):
            tokens = _tokens(span.attributes)
            key = span.parent_id, str(reply_id), tokens.get("input_tokens"), tokens.get("output_tokens")
            if (twin := by_reply.get(key)) and span.end <= twin.span.end and span.start < twin.span.end:
                request.outer = twin
            by_reply[key] = request
        if request.outer:
            request.outer.inner.append(request)


def usage_of(requests: Sequence[Request], spans: Collection[Span]) -> list[UsageItem]:
    """Return each request's usage, and an unknown one if an agent's own total shows that requests are missing."""
    items = [item for request in requests if (item := request.usage())]
    totals = (
        _tokens(span.attributes, prefix).get("input_tokens", 0)
        for span in spans
        if span.attributes.get(OPERATION) == _AGENT
        for prefix in ("gen_ai.usage.", "gen_ai.aggregated_usage.")
    )
    is_partial = max(totals, default=0) > sum(item.input_tokens or 0 for item in items)
    return [*items, UNKNOWN_USAGE] if is_partial else items
