"""What one attempt used.

Its requests are the source. A span counts only for a model's work that left no request, as with a client that is not
read. `tally` then adds what the code recorded itself.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._core.column_names import COST, INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.prices import Prices, own_price
from oryxnb._store.work import WorkRecord

# As pydantic-evals names them.
REQUESTS, CACHED_TOKENS = "requests", "cache_read_tokens"
SUMMED = (INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, COST, REQUESTS, CACHED_TOKENS)

Metrics = dict[str, Any]
# Input tokens, output tokens and cost, by model. None is not known.
Models = dict[str, list[Any]]


class UsageItem(NamedTuple):
    """One piece of a model's work, however it came to be known."""

    model: str
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    cached_tokens: float | None = None
    replayed: bool = False
    failed: bool = False


UNKNOWN = UsageItem("", None, None, None)


class Used(NamedTuple):
    """`metrics` describe the call, with replayed requests and without failed ones. `sent` are what was asked for."""

    metrics: Metrics
    sent: Metrics
    models: Models


def answers_in(exchanges: Sequence[Exchange]) -> list[UsageItem]:
    return [
        UsageItem(
            each.model or "",
            each.input_tokens,
            each.output_tokens,
            each.cost,
            each.cached_tokens,
            each.replayed,
            bool(each.problem),
        )
        for each in exchanges
        if each.answered
    ]


def answers_only_in(spans: SpanTree, requests: Sequence[Exchange], prices: Prices) -> list[UsageItem]:
    """The answers that spans tell of, and none of the requests does."""
    asking = [node for node in spans if _asks_a_model(node)]
    counted = {node.span_id for request in requests for node in _spans_of(request, asking)}
    return [_answer_in(node, prices) for node in asking if node.span_id not in counted and node.status != "error"]


def _asks_a_model(node: SpanNode) -> bool:
    """An agent's own span names a model too, but only sums up those within it."""
    operation = node.attributes.get("gen_ai.operation.name")
    return "gen_ai.request.model" in node.attributes and operation not in ("invoke_agent", "create_agent")


def _spans_of(request: Exchange, asking: Sequence[SpanNode]) -> list[SpanNode]:
    """The spans that tell of this request: those that it was sent in, or else those that were open at the time."""
    if current := next((node for node in asking if node.span_id == request.span), None):
        return [current, *current.ancestors]
    # Some libraries never make their span the current one, and then only its time ties it to the request.
    return [
        node for node in asking if node.start_timestamp.timestamp() <= request.seen_at <= node.end_timestamp.timestamp()
    ]


def _answer_in(node: SpanNode, prices: Prices) -> UsageItem:
    def number(name: str) -> Any:
        value = node.attributes.get(name)
        return value if isinstance(value, int | float) else None

    model = str(node.attributes["gen_ai.request.model"])
    read, written = number("gen_ai.usage.input_tokens"), number("gen_ai.usage.output_tokens")
    cost = number("operation.cost")
    if read is not None or written is not None:
        # A count of 0 is left out of a span.
        read, written = read or 0, written or 0
        cost = own_price(prices, model, read, written) if model in prices else cost
    return UsageItem(model, read, written, cost, number(f"gen_ai.usage.details.{CACHED_TOKENS}"))


def _total(values: Sequence[Any]) -> Any:
    """The sum, which is unknown if any part is: the price of some requests is not the call's price."""
    return None if None in values else sum(values)


def _summed(answers: Sequence[UsageItem]) -> Metrics:
    """The totals that are known."""
    totals = {
        INPUT_TOKENS: _total([answer.input_tokens for answer in answers]),
        OUTPUT_TOKENS: _total([answer.output_tokens for answer in answers]),
        COST: _total([0.0, *(answer.cost for answer in answers)]),
        REQUESTS: len(answers),
        CACHED_TOKENS: sum(answer.cached_tokens or 0 for answer in answers) or None,
    }
    return {name: total for name, total in totals.items() if total is not None}


def joined(*groups: Mapping[str, Sequence[Any]]) -> Models:
    """The sum of some tables of models."""
    models: Models = {}
    for group in groups:
        for model, used in group.items():
            models[model] = [*map(_total, zip(models[model], used, strict=True))] if model in models else [*used]
    return models


def by_model(answers: Sequence[UsageItem]) -> Models:
    return joined(*({each.model: (each.input_tokens, each.output_tokens, each.cost)} for each in answers))


def tally(own: Metrics, answers: Sequence[UsageItem]) -> Used:
    """Put what the code recorded together with what was measured.

    Its own tokens count the same requests, so they replace the measured ones. Its own cost is added, as that of a
    search or a tool, unless its tokens or its amount show it to be that of the same requests.
    """
    fresh = [answer for answer in answers if not answer.replayed]
    answers = [answer for answer in answers if not answer.failed] or answers
    measured = _summed(answers)
    metrics = measured | own
    sent = metrics if fresh == answers else _summed(fresh)
    if COST in own:
        known = sum(answer.cost or 0.0 for answer in answers)
        same_tokens = INPUT_TOKENS in own and own[INPUT_TOKENS] == measured.get(INPUT_TOKENS)
        if same_tokens or math.isclose(own[COST], known, rel_tol=0.01):
            metrics[COST] = max(own[COST], known)
            sent[COST] = metrics[COST] * _share(fresh, answers)
        else:
            metrics[COST] = own[COST] + known
            sent[COST] = own[COST] + sum(answer.cost or 0.0 for answer in fresh)
    return Used(metrics=metrics, sent=sent, models=by_model(answers))


def _share(part: Sequence[UsageItem], whole: Sequence[UsageItem]) -> float:
    def weight(answers: Sequence[UsageItem]) -> float:
        if all(answer.cost for answer in whole):
            return sum(answer.cost or 0.0 for answer in answers)
        return sum((answer.input_tokens or 0) + (answer.output_tokens or 0) or 1 for answer in answers)

    return weight(part) / weight(whole)


def cost_apart(record: WorkRecord) -> float:
    """The part of a record's cost that the code recorded itself, beyond that of its models."""
    apart = (record.cost or 0.0) - sum(cost or 0.0 for _, _, cost in record.models.values())
    return apart if apart > 1e-12 else 0.0


def reprice(record: WorkRecord, prices: Prices) -> None:
    """Price a stored record's tokens by `prices=`, which may have been given since. The store is not changed."""
    if prices.keys().isdisjoint(record.models):
        return
    models, apart = dict(record.models), cost_apart(record)
    for model, (read, written, _) in record.models.items():
        if model in prices and read is not None:
            models[model] = [read, written, own_price(prices, model, read, written or 0)]
    record.models = models
    if (total := _total([cost for _, _, cost in models.values()])) is not None:
        record.metrics = {**record.metrics, COST: total + apart}
