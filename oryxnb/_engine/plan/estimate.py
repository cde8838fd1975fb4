"""Estimates the cost of one call of an arm or an evaluator."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from oryxnb._engine.plan.due_reasons import edits_since
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.charges import CHARACTERS_PER_TOKEN
from oryxnb._gateway.prices import Prices, list_price, user_price
from oryxnb._gateway.unsupported_clients import AIOHTTP, DSPY, HTTP_CLIENT
from oryxnb._gateway.usage import merge_models, non_model_cost
from oryxnb._store.work import CallRecord, WorkRecord
from oryxnb._ui.numbers import count

_MAX_SAMPLED_CALLS = 200
_MAX_TEXTS = 2_000
_NEGLIGIBLE_TOKENS = 20
SHARED_WORKER = "by a shared worker"
_MODEL_NAME = re.compile(r"[A-Za-z][\w.:/@-]{1,80}")


class Price(NamedTuple):
    """A price in dollars per call, or None if unknown, and a description of its source."""

    dollars: float | None = None
    source: str | None = None


def measured_costs(work: Iterable[WorkRecord | None]) -> list[float]:
    """Return the measured cost of each successful record that has one."""
    measured = (record for record in work if record and record.metrics and record.error is None)
    return [cost for record in measured if (cost := record.cost) is not None]


def best_price(declared: float | None, measured: Sequence[float], fallback: Price | None = None) -> Price:
    """Return the declared price, else the mean of the measured costs, else the fallback."""
    if declared is not None:
        return Price(declared, "cost_per_call")
    if measured:
        return Price(fmean(measured), count(len(measured), "stored call"))
    return fallback or Price()


def adjust_for_cut_calls(
    estimate: Price, note: dict[str, Any] | None, identity: Identity, done: int, due: int
) -> Price:
    """Raise an estimate for the calls that the last run's limit cut short, since the finished calls were cheaper."""
    if not (note and due and (cut_costs := note.get("cut_short"))) or note["manifest"] != identity.manifest:
        return estimate
    dollars = estimate.dollars or 0.0
    mean = (sum(cut_costs) + done * dollars) / (len(cut_costs) + done)
    lower_bound = max(mean, sum(cut_costs[:due]) / due)
    if lower_bound <= dollars:
        return estimate
    return Price(lower_bound, f"{count(len(cut_costs), 'call')} that the limit cut short, so it may be too low")


def paid_share(state: SweepState, work: Iterable[WorkRecord | None]) -> float | None:
    """Return the share of its full cost that the unfinished run paid for work that had replies to replay."""
    replayable = [
        record
        for record in work
        if record and record.saved is not None and record.cost and state.freshness.is_from_unfinished_run(record)
    ]
    if not replayable:
        return None
    full_cost = sum(record.cost or 0.0 for record in replayable)
    saved = sum(record.saved or 0.0 for record in replayable)
    return max(0.0, round(1 - saved / full_cost, 9))


def adjust_for_replay(estimate: Price, remaining_costs: Sequence[float | None], shares: Sequence[float]) -> Price:
    """Adjust an estimate to count only the requests that will be sent, and not those that will be replayed.

    Args:
        remaining_costs: For each due call, the cost of its unsent requests, if a check has measured that.
        shares: For each due call, the share of `estimate` that it is otherwise expected to pay.
    """
    if all(cost is None for cost in remaining_costs) and min(shares, default=1) == 1:
        return estimate
    if None not in remaining_costs:
        source = "the requests that a check found to be new"
    elif estimate.dollars is None:
        return estimate
    else:
        source = f"{estimate.source}, less what will not be sent"
    call_costs = [
        (estimate.dollars or 0.0) * share if cost is None else cost
        for cost, share in zip(remaining_costs, shares, strict=True)
    ]
    return Price(fmean(call_costs), source)


def price_note_fields(identity: Identity, work: Sequence[WorkRecord]) -> dict[str, Any]:
    """Return the fields that `price_before_edit` needs in the note on these calls."""
    measured = measured_costs(work)
    return {
        "price": fmean(measured) if measured else None,
        "characters": _text_length(identity),
        "models": sorted({model for record in work[:_MAX_SAMPLED_CALLS] for model in record.models}),
    }


def price_before_edit(note: dict[str, Any] | None, identity: Identity, prices: Prices | None) -> Price:
    """Return the last run's price plus that of any text added since. It is unknown if the model changed."""
    edits = edits_since(note, identity)
    if not note or note.get("price") is None or any("model" in name.lower() for name in edits):
        return Price()
    last = Price(note["price"], "stored calls before the edit" if edits else "earlier calls")
    if not note.get("models"):
        return last
    return _add_prompt_growth(last, _text_length(identity) - note["characters"], note["models"], prices or {})


def _add_prompt_growth(estimate: Price, characters: int, models: Iterable[str], prices: Prices) -> Price:
    """Add the cost of sending this many more characters to the most expensive of the models."""
    tokens = characters // CHARACTERS_PER_TOKEN
    if estimate.dollars is None or tokens <= _NEGLIGIBLE_TOKENS:
        return estimate
    extra = max(_token_cost(model, tokens, 0, prices) or 0.0 for model in models)
    return Price(estimate.dollars + extra, f"{estimate.source}, and a longer prompt") if extra else estimate


def price_from_other_arm(state: SweepState, index: int) -> Price:
    """Estimate the price of an arm with no calls from another arm's token counts and this arm's models."""
    for donor_index, donor in enumerate(state.arms):
        rows = state.rows_of(donor_index) if donor_index != index and donor.target.outputs is None else ()
        calls = list(islice((row.call for row in rows if row.answered and row.call), _MAX_SAMPLED_CALLS))
        if not calls or not all(call.models for call in calls):
            continue
        prices, models = state.spec.prices or {}, merge_models(*(call.models for call in calls))
        substitutions = _model_substitutions(models, donor.identity, state.arms[index].identity, prices)
        if substitutions is None:
            continue
        model_costs = [_cost_with_model(substitutions.get(model), usage, prices) for model, usage in models.items()]
        if None in model_costs:
            continue
        dollars = (sum(filter(None, model_costs)) + sum(map(non_model_cost, calls))) / len(calls)
        source = f"the tokens of {count(len(calls), 'call')} of {donor.name}"
        extra_characters = _text_length(state.arms[index].identity) - _text_length(donor.identity)
        return _add_prompt_growth(
            Price(dollars, source), extra_characters, [substitutions.get(model, model) for model in models], prices
        )
    return Price()


def _text_length(identity: Identity) -> int:
    """Return the total length of the strings in an arm's code and arguments, any of which it may send."""
    return sum(map(len, set(_texts(identity.code.literals))))


def _cost_with_model(other_model: str | None, usage: Sequence[Any], prices: Prices) -> float | None:
    """Return what this usage would cost on `other_model`, or its recorded cost if the model is unchanged."""
    input_tokens, output_tokens, cost = usage
    if other_model is None or input_tokens is None:
        return None if other_model else cost
    return _token_cost(other_model, input_tokens, output_tokens, prices)


def _token_cost(model: str, input_tokens: int, output_tokens: int, prices: Prices) -> float | None:
    if model in prices:
        return user_price(prices, model, input_tokens, output_tokens)
    # Use the rates for a short request, so that a total over many requests does not reach a long-context tier.
    rates = [list_price(model, {"input_tokens": n, "output_tokens": 1000 - n}) for n in (1000, 0)]
    if rates[0] is None or rates[1] is None:
        return None
    return (rates[0] * input_tokens + rates[1] * output_tokens) / 1000


def _model_substitutions(
    used: Collection[str], donor: Identity, arm: Identity, prices: Prices
) -> dict[str, str] | None:
    """Map each donor model that the arm replaces to its replacement.

    Returns None if the model names in the two arms' code are ambiguous.
    """
    donor_models, arm_models = (_models_named(identity, used, prices) for identity in (donor, arm))
    if donor_models != set(used) or arm_models is None:
        return None
    removed, added = donor_models - arm_models, arm_models - donor_models
    return dict(zip(removed, added, strict=True)) if len(removed) == len(added) <= 1 else None


def _models_named(identity: Identity, used: Collection[str], prices: Prices) -> set[str] | None:
    """Return the models named in an arm's code or arguments, or None if there is too much text to search."""
    texts = list(islice(_texts(identity.code.literals), _MAX_TEXTS))
    if len(texts) == _MAX_TEXTS:
        return None
    models = set()
    for text in filter(_MODEL_NAME.fullmatch, set(texts)):
        # pydantic-ai and LiteLLM put the provider before the name, and send the name alone.
        names = (text, text.partition(":")[2], text.partition("/")[2])
        if model := next((name for name in names if name in used or name in prices), None):
            models.add(model)
        elif "-" in text or any(map(str.isdigit, text)):
            models.update(islice((name for name in names[::-1] if _token_cost(name, 1, 1, prices) is not None), 1))
    return models


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield value if isinstance(value, str) else ""


def _unread_note(how: str) -> str:
    fixes = {
        AIOHTTP: "Use an httpx client: in google-genai, http_options={'async_client_args': {'transport': "
        "httpx.AsyncHTTPTransport()}}. Or give",
        DSPY: 'Use dspy.LM(..., engine="litellm"), or give',
        HTTP_CLIENT: "Use httpx or requests, or give",
    }
    if how == SHARED_WORKER:
        return (
            "Some model requests came from a thread or task that outlives the calls. They count towards the limit, but "
            "no call's own cost is known and they are not replayed. Hand such work to a ThreadPoolExecutor."
        )
    return (
        f"Some model requests are sent {how}, so they are not priced or replayed, and the limit holds only between "
        f"calls. {fixes.get(how, 'Give')} cost_per_call=."
    )


def price_notes(state: SweepState) -> tuple[str, ...]:
    """Return notes on what the stored prices are based on, and on how to get the missing ones."""
    list_priced, unpriced, without_tokens = set[str](), set[str](), set[str]()
    has_extra_cost = False
    with_usage = [record for record in state.records() if record.models]
    for record in with_usage:
        for model, (input_tokens, _, cost) in record.models.items():
            if cost is not None and isinstance(record, CallRecord) and record.given:
                continue
            if cost is not None:
                list_priced.add(model)
                has_extra_cost = has_extra_cost or non_model_cost(record) > 0
            elif model and record.cost is None:
                (without_tokens if input_tokens is None else unpriced).add(model)
    due = [record for record, _ in state.freshness.due.values()]
    unread = {how for record in (*with_usage, *due) for how in record.unread}
    notes = list(map(_unread_note, sorted(unread)))
    if not (unread or with_usage) and "dspy" in state.freshness.unread:
        notes.append('The requests of DSPy are priced and replayed only with dspy.LM(..., engine="litellm").')
    if list_priced := list_priced - (state.spec.prices or {}).keys():
        notes.append(
            f"Costs are at the list price of {', '.join(sorted(list_priced))}. Give prices= if you pay another."
        )
    if unpriced:
        notes.append(
            f"No price is known for {', '.join(sorted(unpriced))}. "
            f"Give prices={{{min(unpriced)!r}: (input, output)}}, in dollars for a million tokens."
        )
    if without_tokens:
        notes.append(
            f"Replies of {', '.join(sorted(without_tokens))} reported no tokens, so their cost is unknown. "
            'Read a stream to its end, and give an OpenAI chat stream stream_options={"include_usage": True}.'
        )
    if has_extra_cost:
        notes.append("The cost that the code records itself is added to that of its model requests.")
    return tuple(notes)
