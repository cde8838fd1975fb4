"""What one call of an arm or an evaluator is expected to cost."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from oryxnb._engine.plan.due_reasons import edits_since
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway import clients
from oryxnb._gateway.charges import CHARACTERS_A_TOKEN
from oryxnb._gateway.prices import Prices, list_price, own_price
from oryxnb._gateway.usage import cost_apart, joined
from oryxnb._store.work import WorkRecord

_ENOUGH_CALLS, _MOST_TEXTS = 200, 2_000
_FEW_TOKENS = 20
SHARED_WORKER = "by a shared worker"
_NAME = re.compile(r"[A-Za-z][\w.:/@-]{1,80}")


class Price(NamedTuple):
    """Dollars a call, and where that figure is from. None is unknown."""

    dollars: float | None = None
    source: str | None = None


def costs(found: Iterable[WorkRecord | None]) -> list[float]:
    """The measured price of each successful record that has one."""
    measured = (record for record in found if record and record.metrics and record.error is None)
    return [cost for record in measured if (cost := record.cost) is not None]


def price(declared: float | None, measured: Sequence[float], otherwise: Price | None = None) -> Price:
    """The best figure to hand."""
    if declared is not None:
        return Price(declared, "cost_per_call")
    if measured:
        return Price(fmean(measured), f"{len(measured):,} stored call{'s' * (len(measured) > 1)}")
    return otherwise or Price()


def after_cuts(known: Price, note: dict[str, Any] | None, identity: Identity, done: int, due: int) -> Price:
    """Allow for the calls that the last run's limit cut short. Those that finished were the cheaper ones."""
    if not (note and due and (cut := note.get("cut_short"))) or note["manifest"] != identity.manifest:
        return known
    mean = (sum(cut) + done * (known.dollars or 0.0)) / (len(cut) + done)
    if (least := max(mean, sum(cut[:due]) / due)) <= (known.dollars or 0.0):
        return known
    return Price(least, f"{len(cut):,} call{'s' * (len(cut) > 1)} that the limit cut short, so it may be too low")


def sent_share(state: SweepState, found: Iterable[WorkRecord | None]) -> float | None:
    """The share of its cost that this run's work has paid so far, where it had replies to replay."""
    tried = [
        each for each in found if each and each.saved is not None and each.cost and state.freshness.is_pending(each)
    ]
    whole = sum(each.cost or 0.0 for each in tried)
    return max(0.0, round(1 - sum(each.saved or 0.0 for each in tried) / whole, 9)) if tried else None


def after_replay(known: Price, found: Sequence[float | None], shares: Sequence[float]) -> Price:
    """Count only the requests that will be sent.

    Args:
        found: For each call that is due, the cost that a check found it to have left, if one did.
        shares: For each, the share of `known` that it is otherwise expected to pay.
    """
    if all(cost is None for cost in found) and min(shares, default=1) == 1:
        return known
    if known.dollars is None and None in found:
        return known
    each = [(known.dollars or 0.0) * share if cost is None else cost for cost, share in zip(found, shares, strict=True)]
    source = (
        f"{known.source}, less what will not be sent" if None in found else "the requests that a check found to be new"
    )
    return Price(fmean(each), source)


def to_note(identity: Identity, found: Sequence[WorkRecord]) -> dict[str, Any]:
    """What `before_the_edit` will need to know of these calls."""
    measured = costs(found)
    return {
        "price": fmean(measured) if measured else None,
        "characters": _text_length(identity),
        "models": sorted({model for record in found[:_ENOUGH_CALLS] for model in record.models}),
    }


def before_the_edit(note: dict[str, Any] | None, identity: Identity, prices: Prices | None) -> Price:
    """The price in the last run's note, and that of any text added since. Unknown if the model was edited."""
    if not note or note.get("price") is None or any("model" in name.lower() for name in edits_since(note, identity)):
        return Price()
    last = Price(note["price"], "stored calls before the edit")
    if not note.get("models"):
        return last
    return _with_more_text(last, _text_length(identity) - note["characters"], note["models"], prices or {})


def _with_more_text(known: Price, characters: int, models: Iterable[str], prices: Prices) -> Price:
    """Allow for that many more characters being sent to the dearest of the models."""
    tokens = characters // CHARACTERS_A_TOKEN
    if known.dollars is None or tokens <= _FEW_TOKENS:
        return known
    more = max(_price_of(model, tokens, 0, prices) or 0.0 for model in models)
    return Price(known.dollars + more, f"{known.source}, and a longer prompt") if more else known


def borrowed(state: SweepState, index: int) -> Price:
    """A first figure for an arm with no calls: another arm's tokens, at the price of this one's models."""
    for other, donor in enumerate(state.arms):
        rows = state.rows_of(other) if other != index else ()
        calls = list(islice((row.call for row in rows if row.answered and row.call), _ENOUGH_CALLS))
        if not calls or not all(call.models for call in calls):
            continue
        prices, models = state.spec.prices or {}, joined(*(call.models for call in calls))
        swap = _swap(models, donor.identity, state.arms[index].identity, prices)
        if swap is None:
            continue
        each = [_cost_as(swap.get(model), used, prices) for model, used in models.items()]
        if None in each:
            continue
        dollars = (sum(filter(None, each)) + sum(map(cost_apart, calls))) / len(calls)
        source = f"the tokens of {len(calls):,} call{'s' * (len(calls) > 1)} of {donor.name}"
        longer = _text_length(state.arms[index].identity) - _text_length(donor.identity)
        return _with_more_text(Price(dollars, source), longer, [swap.get(model, model) for model in models], prices)
    return Price()


def _text_length(identity: Identity) -> int:
    """The characters of all the text that an arm's code and arguments hold, any of which it may send."""
    return sum(map(len, set(_texts(identity.code.literals))))


def _cost_as(other_model: str | None, used: Sequence[Any], prices: Prices) -> float | None:
    read, written, cost = used
    if other_model is None or read is None:
        return None if other_model else cost
    return _price_of(other_model, read, written, prices)


def _price_of(model: str, read: int, written: int, prices: Prices) -> float | None:
    if model in prices:
        return own_price(prices, model, read, written)
    # By the rate for a short request: a sum of many must not reach the tier of one long one.
    rates = [list_price(model, {"input_tokens": n, "output_tokens": 1000 - n}) for n in (1000, 0)]
    if rates[0] is None or rates[1] is None:
        return None
    return (rates[0] * read + rates[1] * written) / 1000


def _swap(used: Collection[str], donor: Identity, arm: Identity, prices: Prices) -> dict[str, str] | None:
    """Which of the donor's models the arm has another for; None if the names in their code do not settle that."""
    theirs, ours = (_models_named(each, used, prices) for each in (donor, arm))
    if theirs != set(used) or ours is None:
        return None
    gone, new = theirs - ours, ours - theirs
    return dict(zip(gone, new, strict=True)) if len(gone) == len(new) <= 1 else None


def _models_named(identity: Identity, used: Collection[str], prices: Prices) -> set[str] | None:
    """The models whose names an arm's code or arguments hold; None if there is too much data to look through."""
    texts = list(islice(_texts(identity.code.literals), _MOST_TEXTS))
    if len(texts) == _MOST_TEXTS:
        return None
    found = set()
    for text in filter(_NAME.fullmatch, set(texts)):
        # pydantic-ai and LiteLLM put the provider before the name, and send the name alone.
        names = (text, text.partition(":")[2], text.partition("/")[2])
        if known := next((name for name in names if name in used or name in prices), None):
            found.add(known)
        elif "-" in text or any(map(str.isdigit, text)):
            found.update(islice((name for name in names[::-1] if _price_of(name, 1, 1, prices) is not None), 1))
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield value if isinstance(value, str) else ""


def _unread_note(how: str) -> str:
    fixes = {
        clients.AIOHTTP: "Use an httpx client: in google-genai, http_options={'async_client_args': {'transport': "
        "httpx.AsyncHTTPTransport()}}. Or give",
        clients.DSPY: 'Use dspy.LM(..., engine="litellm"), or give',
        clients.HTTP_CLIENT: "Use httpx or requests, or give",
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
    """What the stored prices rest on, and how to get those that are missing."""
    listed, unpriced, uncounted, added = set[str](), set[str](), set[str](), False
    found = [record for record in state.records() if record.models]
    for record in found:
        for model, (read, _, cost) in record.models.items():
            if cost is not None:
                listed.add(model)
                added = added or cost_apart(record) > 0
            elif model and record.cost is None:
                (uncounted if read is None else unpriced).add(model)
    unread = {how for record in (*found, *(each for each, _ in state.freshness.due.values())) for how in record.unread}
    notes = list(map(_unread_note, sorted(unread)))
    if not (unread or found) and "dspy" in state.freshness.unread:
        notes.append('The requests of DSPy are priced and replayed only with dspy.LM(..., engine="litellm").')
    if listed := listed - (state.spec.prices or {}).keys():
        notes.append(f"Costs are at the list price of {', '.join(sorted(listed))}. Give prices= if you pay another.")
    if unpriced:
        notes.append(
            f"No price is known for {', '.join(sorted(unpriced))}. "
            f"Give prices={{{min(unpriced)!r}: (input, output)}}, in dollars for a million tokens."
        )
    if uncounted:
        notes.append(
            f"Replies of {', '.join(sorted(uncounted))} reported no tokens, so their cost is unknown. Read a stream to "
            'its end, and give an OpenAI chat stream stream_options={"include_usage": True}.'
        )
    if added:
        notes.append("The cost that the code records itself is added to that of its model requests.")
    return tuple(notes)
