"""The tokens and cost that one attempt used.

Usage comes from the attempt's requests. A span counts only for model work with no recorded request, as with an
unsupported client. `tally` then adds the metrics that the user's code recorded.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._core.column_names import COST, INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, cost_of
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.prices import Prices, user_price
from oryxnb._store.work import WorkRecord

# As pydantic-evals names them.
REQUESTS, CACHED_TOKENS = "requests", "cache_read_tokens"
SUMMED_METRICS = (INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, COST, REQUESTS, CACHED_TOKENS)

Metrics = dict[str, Any]
# Input tokens, output tokens and cost, by model. None means unknown.
UsageByModel = dict[str, list[Any]]


class UsageItem(NamedTuple):
    """The usage of one model response, read from a request or from a span."""

    model: str
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    cached_tokens: float | None = None
    replayed: bool = False
    failed: bool = False
    role: str | None = None


UNKNOWN_USAGE = UsageItem("", None, None, None)


class AttemptUsage(NamedTuple):
    """The total usage of an attempt.

    Attributes:
        metrics: The usage that describes the call, including replayed requests and excluding failed ones. Of the
            requests under a role, it has only the cost, under another name.
        sent: The usage of the requests that were really sent.
        models: The usage of each model.
        roles: The same for each role, with the call's own under "". It is empty if no request had a role.
    """

    metrics: Metrics
    sent: Metrics
    models: UsageByModel
    roles: Mapping[str, UsageByModel] = {}


def from_requests(exchanges: Sequence[Exchange]) -> list[UsageItem]:
    return [
        UsageItem(
            request.model or "",
            request.input_tokens,
            request.output_tokens,
            request.cost,
            request.cached_tokens,
            request.replayed,
            bool(request.problem),
            request.role,
        )
        for request in exchanges
        if request.answered
    ]


def from_unmatched_spans(spans: SpanTree, requests: Sequence[Exchange], prices: Prices) -> list[UsageItem]:
    """Return the usage that is reported in spans but in none of the requests."""
    model_spans = [node for node in spans if is_model_span(node)]
    counted = {node.span_id for request in requests for node in spans_of(request, model_spans)}
    return [
        _usage_from_span(node, prices) for node in model_spans if node.span_id not in counted and node.status != "error"
    ]


def is_model_span(node: SpanNode) -> bool:
    """Whether a span is a model request. An agent's span names a model too, but only sums the spans within it."""
    operation = node.attributes.get("gen_ai.operation.name")
    return "gen_ai.request.model" in node.attributes and operation not in ("invoke_agent", "create_agent")


def spans_of(request: Exchange, model_spans: Sequence[SpanNode]) -> list[SpanNode]:
    """Return the spans that cover a request: those it was sent in, or else those that were open at the time."""
    if current := next((node for node in model_spans if node.span_id == request.span), None):
        return [current, *current.ancestors]
    # Some libraries never make their span the current one, so it can be matched to the request only by time.
    return [
        node
        for node in model_spans
        if node.start_timestamp.timestamp() <= request.seen_at <= node.end_timestamp.timestamp()
    ]


def _usage_from_span(node: SpanNode, prices: Prices) -> UsageItem:
    def number(name: str) -> Any:
        value = node.attributes.get(name)
        return value if isinstance(value, int | float) else None

    model = str(node.attributes["gen_ai.request.model"])
    input_tokens, output_tokens = number("gen_ai.usage.input_tokens"), number("gen_ai.usage.output_tokens")
    cost = number("operation.cost")
    if input_tokens is not None or output_tokens is not None:
        # A count of 0 is left out of a span.
        input_tokens, output_tokens = input_tokens or 0, output_tokens or 0
        cost = user_price(prices, model, input_tokens, output_tokens) if model in prices else cost
    return UsageItem(model, input_tokens, output_tokens, cost, number(f"gen_ai.usage.details.{CACHED_TOKENS}"))


def _total(values: Sequence[Any]) -> Any:
    """Return the sum, or None if any value is unknown, since a partial cost is not the call's cost."""
    return None if None in values else sum(values)


def _sum_usage(items: Sequence[UsageItem]) -> Metrics:
    """Return the totals that are known."""
    totals = {
        INPUT_TOKENS: _total([item.input_tokens for item in items]),
        OUTPUT_TOKENS: _total([item.output_tokens for item in items]),
        COST: _total([0.0, *(item.cost for item in items)]),
        REQUESTS: len(items),
        CACHED_TOKENS: sum(item.cached_tokens or 0 for item in items) or None,
    }
    return {name: total for name, total in totals.items() if total is not None}


def merge_models(*groups: Mapping[str, Sequence[Any]]) -> UsageByModel:
    """Add up several tables of usage by model."""
    models: UsageByModel = {}
    for group in groups:
        for model, usage in group.items():
            if model in models:
                models[model] = [_total(pair) for pair in zip(models[model], usage, strict=True)]
            else:
                models[model] = list(usage)
    return models


def tally(recorded: Metrics, items: Sequence[UsageItem]) -> AttemptUsage:
    """Return an attempt's usage, given the metrics that the user's code recorded."""
    names = dict.fromkeys(item.role for item in items if item.role)
    if not names:
        return _tally_one(recorded, items)
    own = _tally_one(recorded, own_items := [item for item in items if not item.role])
    roles = {name: _tally_one({}, [item for item in items if item.role == name]) for name in names}
    costs = {cost_of(name): role.metrics[COST] for name, role in roles.items() if COST in role.metrics}
    # Code that showed no cost of its own may have one all the same, so it is left unmeasured.
    has_own = bool(own_items) or COST in recorded
    everyone = {"": own, **roles} if has_own else roles
    sent = {name: _total([used.sent.get(name) for used in everyone.values()]) for name in SUMMED_METRICS}
    return AttemptUsage(
        metrics=(own.metrics if has_own else recorded) | costs,
        sent={name: total for name, total in sent.items() if total is not None},
        models=merge_models(*(used.models for used in everyone.values())),
        roles={name: used.models for name, used in everyone.items()},
    )


def _tally_one(recorded: Metrics, items: Sequence[UsageItem]) -> AttemptUsage:
    """Combine the metrics that the user's code recorded with the measured usage.

    Recorded tokens count the same requests, so they replace the measured ones. A recorded cost is added, as the cost
    of a search or a tool, unless the tokens or the amount show that it is the cost of the same requests.
    """
    not_replayed = [item for item in items if not item.replayed]
    items = [item for item in items if not item.failed] or items
    measured = _sum_usage(items)
    metrics = measured | recorded
    sent = metrics if not_replayed == items else _sum_usage(not_replayed)
    if COST in recorded:
        measured_cost = sum(item.cost or 0.0 for item in items)
        same_tokens = INPUT_TOKENS in recorded and recorded[INPUT_TOKENS] == measured.get(INPUT_TOKENS)
        if same_tokens or math.isclose(recorded[COST], measured_cost, rel_tol=0.01):
            metrics[COST] = max(recorded[COST], measured_cost)
            sent[COST] = metrics[COST] * _share(not_replayed, items)
        else:
            metrics[COST] = recorded[COST] + measured_cost
            sent[COST] = recorded[COST] + sum(item.cost or 0.0 for item in not_replayed)
    models = merge_models(*({item.model: (item.input_tokens, item.output_tokens, item.cost)} for item in items))
    return AttemptUsage(metrics=metrics, sent=sent, models=models)


def _share(part: Sequence[UsageItem], whole: Sequence[UsageItem]) -> float:
    """Return the fraction of `whole` that `part` makes up, by cost if every item has one and otherwise by tokens."""

    def weight(items: Sequence[UsageItem]) -> float:
        if all(item.cost for item in whole):
            return sum(item.cost or 0.0 for item in items)
        return sum((item.input_tokens or 0) + (item.output_tokens or 0) or 1 for item in items)

    return weight(part) / weight(whole) if whole else 1.0


def non_model_cost(record: WorkRecord) -> float:
    """Return the part of a record's cost that the user's code recorded, beyond the cost of its models."""
    models = record.roles.get("", record.models)
    extra_cost: float = record.metrics.get(COST, 0.0) - sum(cost or 0.0 for _, _, cost in models.values())
    return extra_cost if extra_cost > 1e-12 else 0.0


def with_roles(record: WorkRecord) -> Mapping[str, Any]:
    """Return a record's metrics, with the tokens and cost of its roles included."""
    if not record.roles:
        return record.metrics
    inputs, outputs, _ = map(_total, zip(*record.models.values(), strict=True))
    totals = {INPUT_TOKENS: inputs, OUTPUT_TOKENS: outputs, COST: record.cost}
    return {name: total for name, total in totals.items() if total is not None}


def _repriced(models: Mapping[str, Any], prices: Prices) -> UsageByModel:
    repriced = dict(models)
    for model, (input_tokens, output_tokens, _) in models.items():
        if model in prices and input_tokens is not None:
            repriced[model] = [input_tokens, output_tokens, user_price(prices, model, input_tokens, output_tokens or 0)]
    return repriced


def reprice(record: WorkRecord, prices: Prices) -> None:
    """Apply `prices=`, which may have changed since a record was stored, to its tokens. The store is not changed."""
    if prices.keys().isdisjoint(record.models):
        return
    extra_cost = non_model_cost(record)
    record.models = _repriced(record.models, prices)
    record.roles = {role: _repriced(models, prices) for role, models in record.roles.items()}
    for role, models in (record.roles or {"": record.models}).items():
        if (total := _total([0.0, *(cost for _, _, cost in models.values())])) is not None:
            record.metrics = {**record.metrics, cost_of(role): total + (0.0 if role else extra_cost)}
