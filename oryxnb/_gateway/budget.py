"""The money of one run, and whether its limit allows one more request. Any thread may use it."""

import asyncio
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal, NamedTuple

from oryxnb._gateway import charges
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.prices import Prices

# Output tokens: those allowed for until a model has shown a price, and the most that any model writes.
USUAL_OUTPUT, _LONGEST_OUTPUT = 256, 128_000
# What the limit counts for a million input and output tokens of a model that has no known price.
_NOMINAL_RATES = (3.0, 15.0)
# Two requests that got no answer, and whose cost nothing bounds, leave no room for a third.
_SHARE_OF_LIMIT = 0.4
_STALLED_S = 2.0
_ROUNDING = 1e-9

# One for all budgets, so that a budget can be sent to an executor's worker.
_lock = threading.RLock()


def renew_lock() -> None:
    """A forked child may inherit the lock from a thread that it does not have."""
    global _lock
    _lock = threading.RLock()


class Quote(NamedTuple):
    """What a request's body says of its cost: the `usual`, and the `most`, which is sure only if `bounded`."""

    model: str
    usual: float
    most: float
    bounded: bool


@dataclass(slots=True, eq=False)
class Ticket:
    """One request's claim on the budget.

    Attributes:
        idle_since: When the user's code last took a chunk of the reply, unless it is now waiting for one.
        loop: The event loop that it is sent on, and `loop_seen` when that was last known to be running.
    """

    quote: Quote
    thread: threading.Thread = field(default_factory=threading.current_thread)
    idle_since: float | None = None
    loop: asyncio.AbstractEventLoop | None = None
    loop_seen: float = 0.0

    def is_moving(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        """Whether it will end without help from code on `loop`. To wait for any other could be a deadlock."""
        now = monotonic()
        if self.idle_since is not None:
            return now - self.idle_since < _STALLED_S
        return self.thread.is_alive() and (self.loop in (None, loop) or now - self.loop_seen < _STALLED_S)


class Totals(NamedTuple):
    """What a share of a budget came to on an executor's worker. `Budget` documents the fields."""

    spent: float | None
    set_aside: float
    unpriced: int
    highest: Mapping[str, float]
    lost: list[Quote]
    refused: float | None


class Budget:
    """Counts every request of a run, whoever sends it.

    Attributes:
        approved: Whether any spending was approved, so that a request which belongs to no call may be sent.
        spent: Dollars. None until something has had a price.
        set_aside: What the limit counts, beside `spent`, for work whose price is not known.
        unpriced: How many requests were answered and have no price.
        unpriced_outside: The model of one of those that belonged to no call, so that no call's price can cover it.
        refused: The reserve of the last request that did not fit under the limit.
    """

    def __init__(self, limit: float | None = None, prices: Prices | None = None, *, approved: bool = True) -> None:
        self.limit, self.prices, self.approved = limit, dict(prices or {}), approved
        self.spent: float | None = None
        self.set_aside, self.unpriced = 0.0, 0
        self.unpriced_outside: str | None = None
        self.refused: float | None = None
        self._highest: dict[str, float] = {}
        self._in_flight: dict[Ticket, None] = {}
        self._lost: dict[object, Quote] = {}
        self._lent: dict[Budget, float] = {}

    @property
    def is_exact(self) -> bool:
        """Whether every request that was sent has a price."""
        return not (self.unpriced or self._lost or self._in_flight)

    @property
    def doubtful(self) -> float:
        """What may have been billed, beyond what is known to be spent."""
        with _lock:
            return self.set_aside + sum(map(self._worst, self._lost.values()))

    @property
    def left(self) -> float:
        """What the limit leaves, before the reserves of requests in flight."""
        return math.inf if self.limit is None else self.limit - (self.spent or 0.0) - self.doubtful

    def quote(self, request: Exchange, call_price: float | None) -> Quote:
        """Estimate a request. Where its model has no price, `call_price` is that of the whole call, if known."""
        model, allowed = f"{request.host} {request.model}", request.output_limit
        if self.limit is None:
            return Quote(model, 0.0, 0.0, bounded=True)
        read = charges.input_tokens_in(request)
        written = 0 if request.api == "embeddings" else allowed or _LONGEST_OUTPUT
        usual = charges.estimate(request, read, min(written, USUAL_OUTPUT), self.prices)
        if usual is None:
            return Quote(model, 0.0, _nominal(read, written) if call_price is None else call_price, bounded=False)
        if model in self._highest:  # A price that has been seen takes the place of `most`.
            return Quote(model, usual, usual, bounded=True)
        return Quote(model, usual, charges.estimate(request, read, written, self.prices) or usual, bool(allowed))

    def _worst(self, quote: Quote) -> float:
        """The reserve of a request that got no answer."""
        if quote.model in self._highest:
            return max(quote.usual, self._highest[quote.model])
        return max(quote.usual, quote.most if quote.bounded else min(quote.most, _SHARE_OF_LIMIT * (self.limit or 0.0)))

    def _reserve(self, quote: Quote) -> float:
        is_first = quote.model not in self._highest and all(lost.model != quote.model for lost in self._lost.values())
        return quote.usual if is_first else self._worst(quote)

    def admit(self, ticket: Ticket) -> Literal["yes", "wait", "over"]:
        """Reserve for a request, if what is spent, what is reserved and its own reserve fit under the limit."""
        with _lock:
            if self.limit is not None:
                quote, others = ticket.quote, self._in_flight
                if quote.model not in self._highest and any(
                    other.quote.model not in self._highest and other.is_moving(ticket.loop) for other in others
                ):
                    return "wait"
                reserve, left = self._reserve(quote), self.left
                # Where nothing is known of its price, a request needs at least some money left.
                is_free = quote.most == 0 or self._highest.get(quote.model) == 0
                needed = reserve - _ROUNDING if reserve or is_free else _ROUNDING
                if needed + sum(self._reserve(other.quote) for other in others) > left:
                    if needed <= left and any(other.is_moving(ticket.loop) for other in others):
                        return "wait"
                    self.refused = reserve
                    return "over"
            self._in_flight[ticket] = None
            return "yes"

    def abandon(self, ticket: Ticket) -> None:
        """Wait no longer for a request whose call has ended. It counts as unanswered until it is settled."""
        with _lock:
            if ticket in self._in_flight:
                del self._in_flight[ticket]
                self._lost[ticket] = ticket.quote

    def settle(self, ticket: Ticket, request: Exchange, call_price: float | None) -> None:
        """Book a request that has ended. One that got no answer keeps its reserve."""
        with _lock:
            self.abandon(ticket)
            if request.lost:
                return
            del self._lost[ticket]
            if (price := request.cost) is not None:
                self.add(price)
            else:
                price = request.set_aside = self._guess(request, call_price)
                self.add(set_aside=price, unpriced=1)
            if request.answered:
                self._highest[ticket.quote.model] = max(price, self._highest.get(ticket.quote.model, 0.0))

    def _guess(self, request: Exchange, call_price: float | None) -> float:
        read = request.input_tokens or charges.input_tokens_in(request)
        written = request.output_tokens or max(USUAL_OUTPUT, request.reply_length // charges.CHARACTERS_A_TOKEN)
        listed = charges.estimate(request, read, written, self.prices)
        return listed if listed is not None else _nominal(read, written) if call_price is None else 0.0

    def add(self, spent: float | None = None, *, set_aside: float = 0.0, unpriced: int = 0) -> None:
        with _lock:
            if spent is not None:
                self.spent = (self.spent or 0.0) + spent
            self.set_aside, self.unpriced = self.set_aside + set_aside, self.unpriced + unpriced

    def lend(self, parts: int, at_least: float) -> "Budget | None":
        """A share for one attempt in another process: one of so many equal parts. None until there is room for it."""
        with _lock:
            share = Budget(None, self.prices, approved=self.approved)
            share._highest = dict(self._highest)
            if self.limit is not None:
                left = max(0.0, self.left)
                share.limit = min(left, max(at_least, left / parts))
                if self._lent and share.limit + sum(self._lent.values()) > left + _ROUNDING:
                    return None
            self._lent[share] = share.limit or 0.0
            return share

    def totals(self) -> Totals:
        with _lock:
            unanswered = [*self._lost.values(), *(ticket.quote for ticket in self._in_flight)]
            return Totals(self.spent, self.set_aside, self.unpriced, dict(self._highest), unanswered, self.refused)

    def take_back(self, share: "Budget", used: Totals | None) -> None:
        """Book a share. Where its worker never reported, all of it may have been spent."""
        with _lock:
            lent = self._lent.pop(share)
            if used is None:
                self.add(set_aside=lent, unpriced=1)
                return
            self.add(used.spent, set_aside=used.set_aside, unpriced=used.unpriced)
            self._lost |= {object(): quote for quote in used.lost}
            self._highest |= {model: max(price, self._highest.get(model, 0.0)) for model, price in used.highest.items()}
            self.refused = used.refused or self.refused


def _nominal(read: int, written: int) -> float:
    return (_NOMINAL_RATES[0] * read + _NOMINAL_RATES[1] * written) / 1e6
