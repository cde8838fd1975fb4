"""The model requests of one attempt, and the recorded replies that may stand in for new ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import time
from typing import Any

from oryxnb._engine.requests import exchange
from oryxnb._engine.requests.exchange import Exchange
from oryxnb._engine.requests.prices import Prices
from oryxnb._fingerprint.secrets import redact_error, redact_known
from oryxnb._store.requests import Request

# An SDK that is not told how long to wait picks at most this, and none waits longer than the second when told.
_SDK_BACKOFF_S, _SDK_LONGEST_WAIT_S = 8.0, 120.0

current: ContextVar["RequestLog | None"] = ContextVar("oryxnb_requests", default=None)


class NotSent(BaseException):
    """Ends code whose request must not reach a model. It is no `Exception`, which an SDK would catch and retry."""


@dataclass(kw_only=True, slots=True, eq=False)
class Recording:
    """How one call's requests are to be treated, in all of its attempts. It travels to an executor's worker.

    Attributes:
        replies: For each fingerprint, the recorded request of each occurrence.
        offline: Whether a request with no recorded reply ends the call, and is not sent.
        live: The log of the attempt that is under way, where that is in this process.
    """

    keep_text: bool = True
    prices: Prices = field(default_factory=dict)
    replies: Mapping[str, Sequence[Request]] = field(default_factory=dict)
    offline: bool = False
    live: "RequestLog | None" = None


class RequestLog:
    """Collects the requests that are sent while its `with` block runs, from any thread or task that it starts.

    Attributes:
        unread: Model requests that were sent and could not be read.
        heard: When any of a reply last came in.
        pending: For each reply that is coming in, what reads it.
        notes: What went wrong in recording, a sentence each.
        held_back: When offline, the first request that had no recorded reply.
    """

    __slots__ = (
        "_barred",
        "_replies",
        "_token",
        "closed",
        "exchanges",
        "heard",
        "held_back",
        "notes",
        "pending",
        "recording",
        "unread",
    )

    def __init__(self, recording: Recording) -> None:
        self.recording, recording.live = recording, self
        self.exchanges: list[Exchange] = []
        self.pending: dict[Exchange, Any] = {}
        self.notes: list[str] = []
        self.unread, self.heard = 0, 0.0
        self.held_back: Request | None = None
        self.closed = self._barred = False
        self._replies: dict[str, Iterator[Request]] = {}

    def __enter__(self) -> "RequestLog":
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)
        self.closed, self.recording.live = True, None
        # Streams that the code left open.
        for finish in list(self.pending.values()):
            finish()

    @property
    def watching(self) -> bool:
        """Whether requests still concern it. Those that a finished call's background threads send do not."""
        return not self.closed or self._barred or self.recording.offline

    def bar(self) -> None:
        """Let no more requests out. A thread cannot be stopped, but nobody would read what it went on to buy."""
        self._barred = True

    def begin(self, sent: Exchange, *, may_replay: bool) -> None:
        """Take a request in, and give it its recorded reply if it has one.

        Raises:
            NotSent: If it has none and may not be sent.
        """
        if self._barred or self.closed:
            raise NotSent
        recorded = None
        if may_replay and (known := self.recording.replies.get(sent.fingerprint)):
            recorded = next(self._replies.setdefault(sent.fingerprint, iter(known)), None)
        if recorded is not None and recorded.replayable:
            exchange.replay(sent, recorded, self.recording.prices)
        elif self.recording.offline:
            self._hold_back(sent)
        elif recorded is not None and recorded.seal:
            self.notes.append("A recorded reply was no longer whole in the store, so it was asked for again.")
        self.exchanges.append(sent)

    def passed_by(self, why: str) -> None:
        """Note a model request that cannot be read.

        Raises:
            NotSent: If it may not be sent.
        """
        if self._barred or self.recording.offline:
            self._hold_back(Request(unfit=why))
        self.unread += 1
        self.notes.append(f"A model request was not recorded: {why}.")

    def failed_to_read(self, error: Exception) -> None:
        cause = redact_error(f"{type(error).__name__}: {error}")[:200]
        self.notes.append(f"A model's reply could not be recorded, so its cost is unknown ({cause}).")

    def _hold_back(self, request: Request) -> None:
        self.held_back, self._barred = self.held_back or request, True
        raise NotSent

    def finished(self) -> list[Exchange]:
        """The requests, as they may be kept."""
        for sent in self.exchanges:
            if not sent.ended:
                sent.duration, sent.error = time() - sent.started, "No answer had come when the call ended."
            if not self.recording.keep_text:
                sent.body, sent.reply, sent.seal, sent.unfit = {}, None, "", "record=False kept no reply"
            else:
                # Here and not only in the store, since an executor's worker may know keys that the store does not.
                sent.body = {name: redact_known(text) for name, text in sent.body.items()}
        return list(self.exchanges)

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
