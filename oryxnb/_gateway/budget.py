"""Track the spending of one run, and decide whether its limit allows another request. Thread-safe."""

import asyncio
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Literal, NamedTuple

from oryxnb._gateway import charges
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.holding import BATCH_RATE
from oryxnb._gateway.prices import Prices, user_price
from oryxnb._gateway.rate_limits import Pacer

# The length assumed for a reply until the model's real cost has been seen.
TYPICAL_OUTPUT_TOKENS = 256
# The longest reply that any model writes.
_MAX_OUTPUT_TOKENS = 128_000
# Dollars per million input and output tokens, counted against the limit for a model with no known price.
_NOMINAL_RATES = (3.0, 15.0)
# The most reserved for an unanswered request of unbounded cost, so that two of them leave no room for a third.
_MAX_UNBOUNDED_SHARE = 0.4
_STALLED_S = 2.0
_ROUNDING = 1e-9

# Shared by all budgets, because a lock attribute could not be pickled and sent to an executor's worker.
_lock = threading.RLock()


def renew_lock() -> None:
    """Replace the lock in a forked child, where it may be held by a thread that no longer exists."""
    global _lock
    _lock = threading.RLock()


class Quote(NamedTuple):
    """The estimated cost of a request, computed from its body.

    Attributes:
        model: The host and the model's name.
        typical: The cost with a reply of typical length.
        maximum: The cost with the longest reply allowed.
        bounded: Whether `maximum` is a reliable upper bound.
    """

    model: str
    typical: float
    maximum: float
    bounded: bool


@dataclass(slots=True, eq=False)
class Ticket:
    """One request's reservation in the budget.

    Attributes:
        idle_since: When the user's code last read a chunk of the reply, or None while it is waiting for one.
        loop: The event loop that the request is sent on.
        loop_seen: When that loop was last known to be running.
    """

    quote: Quote
    thread: threading.Thread = field(default_factory=threading.current_thread)
    idle_since: float | None = None
    loop: asyncio.AbstractEventLoop | None = None
    loop_seen: float = 0.0

    def is_progressing(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        """Whether the request will end without help from code on `loop`. If not, waiting for it could deadlock."""
        now = monotonic()
        if self.idle_since is not None:
            return now - self.idle_since < _STALLED_S
        return self.thread.is_alive() and (self.loop in (None, loop) or now - self.loop_seen < _STALLED_S)


@dataclass(frozen=True, kw_only=True)
class Floor:
    """The least that work counts for under a `Ceiling`, whatever the sweep's own prices say.

    A request counts for no less than its list price, or else its price here, or else the nominal rates.

    Attributes:
        prices: The prices to trust for models that have no list price.
        call_price: The lowest `cost_per_call` to accept.
        last_cost: By model, the highest cost of a request in the last run that used it.
        billed_call: The measured price of the costliest call on the run's bill, if every call there has one.
    """

    prices: Prices = field(default_factory=dict)
    call_price: float = 0.0
    last_cost: dict[str, float] = field(default_factory=dict)
    billed_call: float | None = None

    def widen(self, limit: float, left: float) -> float:
        """Add room to a run's limit for one request at its `last_cost`, which is there to protect only `left`."""
        return min(left, limit + max((cost for cost in self.last_cost.values() if cost <= left), default=0.0))

    def cost(self, request: Exchange, input_tokens: int, output_tokens: int) -> float:
        listed = charges.estimate(request, input_tokens, output_tokens, {})
        cost = user_price(self.prices, request.model, input_tokens, output_tokens) if listed is None else listed
        return _nominal_cost(input_tokens, output_tokens) if cost is None else cost


class BudgetTotals(NamedTuple):
    """What an executor's worker used of its share of a budget. `Budget` documents the fields."""

    spent: float | None
    set_aside: float
    unpriced: int
    highest_cost: Mapping[str, float]
    lost: list[Quote]
    refused_reserve: float | None


class Budget:
    """Counts the cost of every request of a run, whichever thread or task sends it.

    Attributes:
        approved: Whether any spending was approved, so that a request which belongs to no call may be sent.
        spent: The dollars spent. None until something has had a price.
        set_aside: The dollars counted against the limit, on top of `spent`, for work whose price is not known.
        unpriced: The number of requests that were answered and have no price.
        unpriced_without_call: The model of an unpriced request that belonged to no call, so no call's price covers it.
        refused_reserve: The reserve of the last request that did not fit under the limit.
        floor: Set under a `Ceiling`. What it adds to the sweep's own prices is counted in `set_aside`.
        mark: A file to create before anything is spent, for whoever has to account for this process if it dies.
        uncountable: How a model request was to be sent, if a `Ceiling` refused it because it could not be read.
        pacer: Spaces the same requests under the rate limits.
    """

    def __init__(
        self,
        limit: float | None = None,
        prices: Prices | None = None,
        *,
        approved: bool = True,
        floor: Floor | None = None,
        mark: Path | None = None,
    ) -> None:
        self.limit, self.prices, self.approved, self.floor = limit, dict(prices or {}), approved, floor
        self.mark = mark
        self.uncountable: str | None = None
        self.spent: float | None = None
        self.set_aside, self.unpriced = 0.0, 0
        self.unpriced_without_call: str | None = None
        self.refused_reserve: float | None = None
        self.pacer = Pacer()
        self._highest_cost: dict[str, float] = {}  # The highest cost seen for one request, by model.
        self._in_flight: dict[Ticket, None] = {}
        self._lost: dict[object, Quote] = {}  # Requests that got no complete reply, and may have been billed.
        self._lent: dict[Budget, float] = {}  # The shares that executors' workers hold now.

    @property
    def is_exact(self) -> bool:
        """Whether every request that was sent has a price."""
        return not (self.unpriced or self._lost or self._in_flight)

    @property
    def possibly_spent(self) -> float:
        """The dollars that may have been billed, beyond what is known to be spent."""
        with _lock:
            return self.set_aside + sum(map(self._worst_case, self._lost.values()))

    @property
    def remaining(self) -> float:
        """The dollars left under the limit, not counting the reserves of requests in flight."""
        return math.inf if self.limit is None else self.limit - (self.spent or 0.0) - self.possibly_spent

    def mark_spending(self) -> None:
        if mark := self.mark:
            mark.touch()
            self.mark = None

    def _estimate(self, request: Exchange, input_tokens: int, output_tokens: int) -> float | None:
        estimate = charges.estimate(request, input_tokens, output_tokens, self.prices)
        if self.floor is None:
            return estimate
        return max(estimate or 0.0, self.floor.cost(request, input_tokens, output_tokens))

    def quote(self, request: Exchange, call_price: float | None) -> Quote:
        """Estimate the cost of a request. `call_price`, that of the whole call, is used if the model has no price."""
        model = f"{request.host} {request.model}"
        if self.limit is None:
            return Quote(model, 0.0, 0.0, bounded=True)
        input_tokens = charges.estimate_input_tokens(request)
        output_tokens = 0 if request.api == "embeddings" else request.output_limit or _MAX_OUTPUT_TOKENS
        typical = self._estimate(request, input_tokens, min(output_tokens, TYPICAL_OUTPUT_TOKENS))
        if typical is None:
            maximum = _nominal_cost(input_tokens, output_tokens) if call_price is None else call_price
            return Quote(model, 0.0, maximum, bounded=False)
        if model in self._highest_cost:  # The highest cost seen is reserved instead of the maximum.
            return Quote(model, typical, typical, bounded=True)
        maximum = self._estimate(request, input_tokens, output_tokens) or typical
        if self.floor:
            typical = max(typical, min(maximum, self.floor.last_cost.get(model, 0.0)))
        return Quote(model, typical, maximum, bounded=bool(request.output_limit))

    def _worst_case(self, quote: Quote) -> float:
        """Return the amount to reserve for a request that got no reply."""
        if quote.model in self._highest_cost:
            return max(quote.typical, self._highest_cost[quote.model])
        if self.floor and (known := self.floor.last_cost.get(quote.model, self.floor.billed_call)) is not None:
            return max(quote.typical, min(quote.maximum, known))
        if quote.bounded:
            return max(quote.typical, quote.maximum)
        return max(quote.typical, min(quote.maximum, _MAX_UNBOUNDED_SHARE * (self.limit or 0.0)))

    def _reserve(self, quote: Quote) -> float:
        """Return the amount to reserve for a request in flight. A model's first request gets its typical cost."""
        is_first = quote.model not in self._highest_cost and all(
            lost.model != quote.model for lost in self._lost.values()
        )
        return quote.typical if is_first else self._worst_case(quote)

    def admit(self, ticket: Ticket) -> Literal["yes", "wait", "over"]:
        """Admit a request if its reserve fits under the limit, together with what is spent and already reserved.

        Returns:
            "yes" if it is admitted, "wait" if it may fit once a request in flight ends, and otherwise "over".
        """
        with _lock:
            if self.limit is not None:
                quote, in_flight = ticket.quote, self._in_flight
                # Requests to models whose real cost has not been seen are sent one at a time.
                if quote.model not in self._highest_cost and any(
                    other.quote.model not in self._highest_cost and other.is_progressing(ticket.loop)
                    for other in in_flight
                ):
                    return "wait"
                reserve, left = self._reserve(quote), self.remaining
                # A request of unknown price has a reserve of zero, but still needs some money to be left.
                is_free = quote.maximum == 0 or self._highest_cost.get(quote.model) == 0
                needed = reserve - _ROUNDING if reserve or is_free else _ROUNDING
                if needed + sum(self._reserve(other.quote) for other in in_flight) > left:
                    if needed <= left and any(other.is_progressing(ticket.loop) for other in in_flight):
                        return "wait"
                    self.refused_reserve = reserve
                    return "over"
            self.mark_spending()
            self._in_flight[ticket] = None
            return "yes"

    def abandon(self, ticket: Ticket) -> None:
        """Stop waiting for a request whose call has ended. It counts as unanswered until it is settled."""
        with _lock:
            if ticket in self._in_flight:
                del self._in_flight[ticket]
                self._lost[ticket] = ticket.quote

    def settle(self, ticket: Ticket, request: Exchange, call_price: float | None) -> None:
        """Record the cost of a request that has ended. A request that got no reply keeps its reserve."""
        with _lock:
            self.abandon(ticket)
            if request.lost:
                return
            del self._lost[ticket]
            if (price := request.cost) is not None:
                self.add(price)
                if self.floor and request.answered and (request.model in self.prices or request.served in self.prices):
                    least = self.floor.cost(request, request.input_tokens or 0, request.output_tokens or 0)
                    self.add(set_aside=max(0.0, least - price))
                    price = max(price, least)
            else:
                price = self._estimate_unpriced(request, call_price)
                # The call's own price replaces `request.set_aside` when it ends, and must not undercut a floor.
                request.set_aside = 0.0 if self.floor else price
                self.add(set_aside=price, unpriced=1)
            if request.answered:
                self._highest_cost[ticket.quote.model] = max(price, self._highest_cost.get(ticket.quote.model, 0.0))

    def _estimate_unpriced(self, request: Exchange, call_price: float | None) -> float:
        """Return the amount to set aside for a request that was answered and has no price."""
        input_tokens = request.input_tokens or charges.estimate_input_tokens(request)
        output_tokens = request.output_tokens or max(
            TYPICAL_OUTPUT_TOKENS, request.reply_length // charges.CHARACTERS_PER_TOKEN
        )
        if (estimate := self._estimate(request, input_tokens, output_tokens)) is not None:
            return estimate
        # A call with a known price is counted as a whole when it ends.
        return _nominal_cost(input_tokens, output_tokens) if call_price is None else 0.0

    def reserve_for(self, request: Exchange, call_price: float | None) -> float:
        """Return the amount to reserve, at list price, for a request that cannot be stopped once it is ordered."""
        with _lock:
            quote = self.quote(request, call_price)
            return self._worst_case(quote) if call_price is None or quote.model in self._highest_cost else quote.typical

    def settle_batched(self, request: Exchange, paid: float | None, reserve: float) -> None:
        """Record the answer to a request of a batch. `reserve` is kept if it has no price."""
        with _lock:
            if paid is None:
                price = self._estimate_unpriced(request, None)
                self.add(set_aside=max(price * BATCH_RATE, reserve), unpriced=1)
            else:
                price = request.cost or 0.0
                self.add(paid)
            model = f"{request.host} {request.model}"
            self._highest_cost[model] = max(price, self._highest_cost.get(model, 0.0))

    def add(self, spent: float | None = None, *, set_aside: float = 0.0, unpriced: int = 0) -> None:
        with _lock:
            if spent or set_aside:
                self.mark_spending()
            if spent is not None:
                self.spent = (self.spent or 0.0) + spent
            self.set_aside += set_aside
            self.unpriced += unpriced

    def lend_share(self, parts: int, at_least: float) -> "Budget | None":
        """Return one of `parts` equal shares for an attempt in another process, or None if it does not fit yet."""
        with _lock:
            share = Budget(None, self.prices, approved=self.approved, floor=self.floor)
            share._highest_cost = dict(self._highest_cost)
            if self.limit is not None:
                left = max(0.0, self.remaining)
                share.limit = min(left, max(at_least, left / parts))
                if self._lent and share.limit + sum(self._lent.values()) > left + _ROUNDING:
                    return None
            self.mark_spending()
            self._lent[share] = share.limit or 0.0
            return share

    def close(self) -> float:
        """Admit no more paid requests. Return the dollars that are spent or may be, in flight and on workers too."""
        with _lock:
            in_flight = sum(self._worst_case(ticket.quote) for ticket in self._in_flight)
            used = (self.spent or 0.0) + self.possibly_spent + in_flight + sum(self._lent.values())
            self.limit = 0.0
            return used

    def totals(self) -> BudgetTotals:
        with _lock:
            unanswered = [*self._lost.values(), *(ticket.quote for ticket in self._in_flight)]
            return BudgetTotals(
                self.spent, self.set_aside, self.unpriced, dict(self._highest_cost), unanswered, self.refused_reserve
            )

    def settle_share(self, share: "Budget", used: BudgetTotals | None) -> None:
        """Record what a worker used of its share. If it never reported, the whole share may have been spent."""
        with _lock:
            lent = self._lent.pop(share)
            if used is None:
                self.add(set_aside=lent, unpriced=1)
                return
            self.add(used.spent, set_aside=used.set_aside, unpriced=used.unpriced)
            self._lost |= {object(): quote for quote in used.lost}
            self._highest_cost |= {
                model: max(price, self._highest_cost.get(model, 0.0)) for model, price in used.highest_cost.items()
            }
            self.refused_reserve = used.refused_reserve or self.refused_reserve


def _nominal_cost(input_tokens: int, output_tokens: int) -> float:
    return (_NOMINAL_RATES[0] * input_tokens + _NOMINAL_RATES[1] * output_tokens) / 1e6
