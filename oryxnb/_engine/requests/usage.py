"""What one attempt used, from its requests, from its spans and from what the code recorded itself."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oryxnb._core.column_names import COST, INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS
from oryxnb._engine.requests.exchange import Exchange
from oryxnb._engine.requests.prices import Prices, own_price
from oryxnb._store.work import WorkRecord

# As pydantic-evals names them.
REQUESTS, CACHED_TOKENS = "requests", "cache_read_tokens"
SUMMED = (INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, COST, REQUESTS, CACHED_TOKENS)

Metrics = dict[str, Any]
# Input tokens, output tokens and cost, by model. None is not known.
Models = dict[str, list[Any]]


class Answer(NamedTuple):
    """One piece of a model's work, however it came to be known."""

    model: str
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    cached_tokens: float | None = None
    replayed: bool = False
    failed: bool = False


UNKNOWN = Answer("", None, None, None)


class Used(NamedTuple):
    """`metrics` describe the call, with replayed requests and without failed ones. `sent` are what was asked for."""

    metrics: Metrics
    sent: Metrics
    models: Models


def answers_in(exchanges: Sequence[Exchange]) -> list[Answer]:
    return [
        Answer(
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


def _total(values: Sequence[Any]) -> Any:
    """The sum, which is unknown if any part is: the price of some requests is not the call's price."""
    return None if None in values else sum(values)


def _summed(answers: Sequence[Answer]) -> Metrics:
    totals: Metrics = {INPUT_TOKENS: 0, OUTPUT_TOKENS: 0, COST: 0.0, REQUESTS: len(answers)}
    for answer in answers:
        for name, value in (
            (INPUT_TOKENS, answer.input_tokens),
            (OUTPUT_TOKENS, answer.output_tokens),
            (COST, answer.cost),
        ):
            if value is None:
                totals.pop(name, None)
            elif name in totals:
                totals[name] += value
        if answer.cached_tokens:
            totals[CACHED_TOKENS] = totals.get(CACHED_TOKENS, 0) + answer.cached_tokens
    return totals


def joined(*groups: Mapping[str, Sequence[Any]]) -> Models:
    """The sum of some tables of models."""
    models: Models = {}
    for group in groups:
        for model, used in group.items():
            models[model] = [*map(_total, zip(models[model], used, strict=True))] if model in models else [*used]
    return models


def by_model(answers: Sequence[Answer]) -> Models:
    return joined(*({each.model: (each.input_tokens, each.output_tokens, each.cost)} for each in answers))


def tally(own: Metrics, answers: Sequence[Answer]) -> Used:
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


def _share(part: Sequence[Answer], whole: Sequence[Answer]) -> float:
    def weight(answers: Sequence[Answer]) -> float:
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
