"""The model requests of one attempt, and the recorded replies that may stand in for new ones."""

import asyncio
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import dataclass, field
from time import time
from typing import Any, Literal, Protocol, TypeVar

from oryxnb._core import credentials
from oryxnb._core.redaction import redact_error
from oryxnb._fingerprint.files.opens import Opens
from oryxnb._gateway import exchange, prices
from oryxnb._gateway.budget import Budget, Ticket
from oryxnb._gateway.exchange import Exchange
from oryxnb._store.migrations import v26_12_29
from oryxnb._store.requests import Request

T = TypeVar("T")

# An SDK that is not told how long to wait picks at most this, and none waits longer than the second when told.
_SDK_BACKOFF_S, _SDK_LONGEST_WAIT_S = 8.0, 120.0

# Why an attempt was cut short: it needed approval, the run's limit was reached, or its share of that limit was.
Cut = Literal["approval", "limit", "share"]
Sender = threading.Thread | asyncio.Task[Any]


class InFlight(Protocol):
    """A request that has been sent, and whose reply has not been read."""

    ticket: Ticket

    def leave(self) -> None: ...


@dataclass(kw_only=True, slots=True, eq=False)
class Recording:
    """How one call's requests are to be treated, in all of its attempts. It travels to an executor's worker.

    Attributes:
        replies: For each request's `identity`, the recorded request of each occurrence.
        ignore: The headers that do not count towards that.
        paced: Whether a replayed reply takes as long as it took.
        free: Whether it is only being run as far as its recorded replies go, so that being held back is no surprise.
        resumes: Whether an attempt may replay what the one before it was answered.
        may_ask: Whether its model requests are approved. If not, one with no recorded reply ends the call unsent.
        may_connect: Whether it may use the network for anything else, or start a process.
        self_contained: Whether its code is fully read and reaches no client.
        call_price: What the whole call is expected to cost, if that is known.
        alone: On an executor's worker, whether it is to have all that the limit leaves.
        requests: Those of the attempts that have ended.
        live: The log of the latest attempt, where that is in this process.
    """

    budget: Budget = field(default_factory=Budget)
    keep_text: bool = True
    replies: Mapping[str, Sequence[Request]] = field(default_factory=dict)
    ignore: Collection[str] = ()
    paced: bool = False
    free: bool = False
    resumes: bool = True
    may_ask: bool = True
    may_connect: bool = True
    self_contained: bool = False
    call_price: float | None = None
    alone: bool = False
    requests: Sequence[Exchange] = ()
    live: "RequestLog | None" = None

    def add(self, latest: Sequence[Exchange]) -> None:
        """Take in an attempt's requests. One that it replayed from the attempt before stands once, as sent."""
        paid = {(each.fingerprint, each.started): each for each in self.requests if not each.replayed}
        for each in latest if paid else ():
            if each.replayed and (key := (each.fingerprint, each.started)) in paid:
                del paid[key]
                each.replayed = False
        for each in paid.values():
            each.earlier = True
        self.requests = [*paid.values(), *latest]

    def resume(self) -> None:
        """Offer the replies so far to the next attempt."""
        if self.resumes:
            self.replies = with_newer(self.replies, by_identity(self.requests, self.ignore))


def by_identity(requests: Iterable[Request], ignore: Collection[str]) -> dict[str, list[Request]]:
    """The requests of a call that were answered: those of its last attempt in order, and then any others."""
    groups: dict[str, list[Request]] = {}
    for request in sorted(requests, key=lambda request: request.earlier):
        if not request.error:
            groups.setdefault(request.identity(ignore), []).append(request)
    return groups


def with_newer(older: Mapping[str, Sequence[T]], newer: Mapping[str, Sequence[T]]) -> dict[str, Sequence[T]]:
    """For each identity, the newest reply to its first occurrence, its second, and so on."""
    return {**older, **{key: [*own, *older.get(key, ())[len(own) :]] for key, own in newer.items()}}


class RequestLog:
    """Collects the requests of one attempt, from any thread or task that it starts.

    Args:
        given: What the code was called with.
        timeout: The sweep's.

    Attributes:
        unread: For each model request that was sent and could not be read, how it was sent.
        connected: Whether it used the network other than for the requests that were read, or started a process.
        sockets: By port, the hosts to which it connected itself. `ports_seen` are those where the requests were seen.
        shared: Whether requests that belong to no call were sent meanwhile, which may have been made for this one.
        cut: Why it was cut short, and `held_back` the first request of its own that was not sent.
        barred: Whether no more of its requests may be sent.
        senders: The threads and tasks that it started, each with the requests that it sent.
        handed: The threads that it started, and the jobs that it gave to thread pools.
        doubts: The senders of other calls that may be shared workers, each with the log of its call.
        returned: Whether its own code has ended, though what that started may go on.
        has_thread: Whether its sync code is still running, as it may after a time-out.
        waits: The start and end of each spell in which a request waited for room under the limit.
        files: Where its threads note what they open.
        heard: When any of a reply last came in.
        notes: What went wrong in recording, a sentence each.
    """

    def __init__(self, recording: Recording, given: Any = None, timeout: float | None = None) -> None:
        self.recording, self._given = recording, given
        self._recorded = recorded = [request for own in recording.replies.values() for request in own]
        # The code's own work takes time too, so a time-out is at stake well before the replies alone would reach it.
        self.paced = recording.paced or bool(timeout and sum(each.duration for each in recorded) > timeout / 2)
        self.sockets: dict[int, str] = {}
        self.ports_seen: set[int] = set()
        self.exchanges: list[Exchange] = []
        self.in_flight: dict[InFlight, None] = {}
        self.notes: list[str] = []
        self.unread: list[str] = []
        self.senders: dict[Sender, list[Exchange]] = {}
        self.doubts: dict[Sender, RequestLog] = {}
        self.handed: list[threading.Thread | Future[Any]] = []
        self.waits: list[list[float]] = []
        self.cut: Cut | None = None
        self.held_back: Exchange | None = None
        self.on_cut: Callable[[], object] | None = None
        self.task: asyncio.Task[Any] | None = None
        self.files: Opens | None = None
        self.heard = 0.0
        self.closed = self.barred = self.connected = self.shared = self.has_thread = self.returned = False
        self._replies: dict[str, Iterator[Request]] = {}
        recording.live = self  # Last, because other threads read the log from here.

    def close(self) -> None:
        self.closed = True
        for request in list(self.in_flight):
            request.leave()

    def cut_short(self, cause: Cut, held_back: Exchange | None = None) -> None:
        """End the attempt: whatever it makes of a request that was not sent is no answer."""
        self.held_back, self.barred = self.held_back or held_back, True
        if self.cut is None:
            self.cut = cause
            if self.on_cut:
                self.on_cut()

    def is_being_answered(self) -> bool:
        """Whether a reply is on its way. Ask on the attempt's own loop."""
        loop = asyncio.get_running_loop()
        return any(request.ticket.is_moving(loop) for request in list(self.in_flight))

    def is_data(self, text: str) -> bool:
        """Whether a text came from the case or from a model's reply."""
        return text in repr(self._given) or any(text in (each.reply or "") for each in list(self.exchanges))

    def is_models(self, host: str) -> bool:
        """Whether a host is known to serve a model."""
        return (
            any(host == each.host for each in (*self.exchanges, *self._recorded)) or prices.provider_name(host) != host
        )

    def replay(self, sent: Exchange, timeout: float | None) -> str | None:
        """Give a request its recorded reply, and return that, if it has one that came within its time-out."""
        replies, key = self.recording.replies, sent.identity(self.recording.ignore)
        if key not in replies:
            key = v26_12_29.request_identity(sent, sent.sent_path, sent.sent_settings, replies) or key
        if (recorded := next(self._replies.setdefault(key, iter(replies.get(key, ()))), None)) is None:
            return None
        if timeout is not None and (recorded.first or (0.0 if recorded.streamed else recorded.duration)) > timeout:
            return None
        if (reply := recorded.original_reply()) is not None:
            exchange.replay(sent, recorded, self.recording.budget.prices)
        elif recorded.seal:
            self.notes.append("A recorded reply was no longer whole in the store, so it was asked for again.")
        return reply

    def failed_to_read(self, error: Exception) -> None:
        cause = redact_error(f"{type(error).__name__}: {error}")[:200]
        self.notes.append(f"A model's reply could not be recorded, so its cost is unknown ({cause}).")

    def finished(self) -> list[Exchange]:
        """The requests, as they may be kept. They are copies, since a reply may yet come to one."""
        kept = [copy(sent) for sent in list(self.exchanges)]
        for sent in kept:
            sent.sent_path, sent.sent_settings = "", ()
            if not sent.ended:
                sent.duration, sent.error = time() - sent.started, "No answer had come when the call ended."
            if not self.recording.keep_text:
                sent.body, sent.reply, sent.headers = {}, None, ()
                sent.seal, sent.unfit = "", "record=False kept no reply"
            else:
                sent.body = {name: credentials.blanked(text, sent.credentials) for name, text in sent.body.items()}
        return kept

    def _waits_until(self, now: float) -> list[tuple[float, float]]:
        return [(start, min(end, now)) for start, end in list(self.waits)]

    def waited_for_room(self) -> float:
        """The seconds so far in which some request was waiting for room under the limit."""
        return covered(self._waits_until(time()))

    def not_latency(self) -> float:
        """The seconds spent waiting for room, on requests that were turned away, and before sending one again."""
        spells, exchanges = self._waits_until(time()), list(self.exchanges)
        for place, sent in enumerate(exchanges):
            if sent.problem and sent.problem.cause in ("rate_limit", "outage"):
                again = (later for later in exchanges[place + 1 :] if later.fingerprint == sent.fingerprint)
                ended = sent.started + sent.duration
                if resent := next((later.started for later in again if later.started >= ended), None):
                    spells.append((ended if sent.status is None else sent.started, resent))
        return covered(spells)

    def waited(self) -> float:
        """The seconds so far in which the code was waiting out a rate limit before it asked again."""
        exchanges, now, waits = list(self.exchanges), time(), []
        for place, sent in enumerate(exchanges):
            if sent.problem and sent.problem.cause == "rate_limit":
                refused = sent.started + sent.duration
                allowed = min(sent.problem.retry_after or _SDK_BACKOFF_S, _SDK_LONGEST_WAIT_S) + 1
                again = (later.started for later in exchanges[place + 1 :] if later.fingerprint == sent.fingerprint)
                waits.append((refused, min(next(again, now), refused + allowed)))
        return covered(waits)


def covered(spells: Iterable[tuple[float, float]]) -> float:
    """The length of some spells of time, counting those that overlap once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spells):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def unresolved(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """The requests that failed and whose question no later one, to that model or another, had answered."""
    failed: list[Exchange] = []
    for sent in exchanges:
        if sent.problem:
            failed.append(sent)
        elif failed and sent.answered:
            failed = [other for other in failed if other.prompt != sent.prompt]
    return failed
