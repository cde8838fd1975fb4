"""The single path for every model request, whichever client sends it. It is replayed, admitted or held back."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator, MutableMapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from pydantic_core import from_json

from oryxnb._core.redaction import redact_error
from oryxnb._fingerprint.files import opened_files
from oryxnb._fingerprint.files.digests import HOST, ON_SERVER
from oryxnb._gateway import attribution, exchange
from oryxnb._gateway.attribution import Owner
from oryxnb._gateway.budget import Ticket
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.holding import Held, Wire
from oryxnb._gateway.providers import protocols
from oryxnb._gateway.rate_limits import Turn
from oryxnb._gateway.request_log import RequestLog

_POLL_INTERVAL_S, _HEARTBEAT_S = 0.02, 0.25
UNKNOWN_CLIENT = "with a client that oryxnb does not know"


def parse_body(content: Any) -> Any:
    """Parse a request's body as JSON, or return None if it is anything else."""
    with suppress(TypeError, ValueError):
        return from_json(content)
    return None


def host_name(host: str, port: int | None) -> str:
    return host if port in (None, 80, 443) else f"{host}:{port}"


def _record_external_input(name: str, mark: str) -> None:
    if files := opened_files.current.get():
        files.record(name, mark)


def on_connection(owner: Owner, host: str | None = None) -> None:
    """Record a connection or a process that is not a model request, and hold it back if it is not approved."""
    owner.log.connected = True
    if host:
        _record_external_input(host, HOST)
    if not owner.log.recording.may_connect:
        owner.refuse("approval")


def _refuse_uncountable(owner: Owner, how: str) -> None:
    """Refuse a model request that cannot be read. A `Ceiling` does not trust `cost_per_call` to cover it."""
    owner.log.recording.budget.uncountable = how
    owner.refuse("limit")


def on_socket(owner: Owner, host: str, port: int) -> None:
    """Record a connection whose requests will not be seen. Connecting to a model's host needs approval."""
    log = owner.log
    if port in log.observed_ports:
        return on_connection(owner)
    # Keep the first host seen for a port: a name is looked up before its IP address is connected to.
    host = log.sockets.setdefault(port, host_name(host, port))
    if not log.recording.may_call_model and log.is_model_host(host):
        owner.refuse("approval", Exchange(unfit=f"it connects to {host} {UNKNOWN_CLIENT}"))
    if log.recording.budget.floor and log.is_model_host(host):
        _refuse_uncountable(owner, UNKNOWN_CLIENT)
    return on_connection(owner, host)


def on_unreadable_request(owner: Owner, how: str, method: str, host: str, path: str, body: Any) -> None:
    """Record a request that cannot be read, and hold it back if it is a model request without approval.

    Args:
        how: Completes the sentence "It was sent ..." on the bill.
    """
    log = owner.log
    if method.upper() != "POST" or not protocols.is_model_request(path, body):
        return on_connection(owner, host)
    owner.notify_other_calls()
    if log.blocked:
        owner.refuse(None)
    if not log.recording.may_call_model:
        owner.refuse("approval", Exchange(unfit=f"a request is sent {how}"))
    if log.batch and (log.batch.is_waiting or log.batch.holding.mode == "collect"):
        owner.refuse("batch")
    if log.recording.budget.floor:
        _refuse_uncountable(owner, how)
    if log.recording.budget.remaining <= 0:
        owner.refuse("limit")
    log.connected = True
    log.unread.append(how)
    log.notes.append(f"A model request was not recorded: it was sent {how}.")
    if owner.affected is not None:
        log.recording.budget.add(unpriced=1)
        log.recording.budget.unpriced_without_call = f"a request sent {how}"
    return None


def begin(
    owner: Owner,
    method: str,
    host: str,
    path: str,
    settings: Iterable[tuple[str, str]],
    body: Any,
    *,
    timeout: float | None,
    wire: Callable[[], Wire],
    may_replay: bool = True,
) -> "PendingRequest | None":
    """Register a request that is about to be sent. Return None unless it is a model request that can be read.

    Args:
        settings: The request's headers and query values.
        timeout: The seconds that the client waits for a reply.
        wire: Returns the request in the form that a batch needs.
    """
    log = owner.log
    request, how = None, "in a protocol that is not read"
    try:
        if method.upper() == "POST":
            request = exchange.read_request(host, path, settings, body, log.is_data, log.exchanges)
    except Exception as error:  # A failure in recording must not fail the call.
        how = f"with a body that could not be read ({type(error).__name__})"
    if request is None:
        on_unreadable_request(owner, how, method, host, path, body)
        return None
    owner.notify_other_calls()
    if log.blocked:
        owner.refuse(None)
    if files := opened_files.current.get():
        files.caches.record_request()
    if request.server_state not in (None, "file_id"):  # A file that was uploaded never changes.
        _record_external_input(request.server_state, ON_SERVER)
    reply = log.replay(request, timeout) if may_replay else None
    is_held = False
    if log.batch and may_replay:
        reply, is_held = _consult_batches(owner, request, wire(), reply)
    if reply is not None:
        owner.record(request)
    elif not log.recording.may_call_model:
        owner.refuse("approval", request)
    return PendingRequest(owner, request, None if reply is None else reply.encode(request.encoding), is_held=is_held)


def _consult_batches(owner: Owner, request: Exchange, wire: Wire, reply: str | None) -> tuple[str | None, bool]:
    """Return a request's recorded reply or else a batch's error, and whether the request has to wait for a batch."""
    log, recording = owner.log, owner.log.recording
    assert log.batch is not None
    identity = request.identity(recording.ignore)
    destination = log.batch.observe(request, identity, wire, recording.ignore)
    if reply is not None or not recording.may_call_model:
        return reply, False
    if failed := log.batch.failure_of(request, identity):
        return exchange.replay_failure(request, failed, recording.budget.prices), False
    held = destination and Held(request, destination, wire.content)
    # A live reply could not be read to its end in an attempt that is about to be cut short, so it has to wait too.
    if not (log.batch.hold(held, (identity, request.occurrence), log.can_resume) or log.batch.is_waiting):
        return None, False
    log.held_back = log.held_back or request
    if owner.sender:
        log.senders.setdefault(owner.sender, []).append(request)
    return None, True


class PendingRequest:
    """One model request in progress.

    Unless it is replayed, the transport waits for its turn and the budget, sends it, and passes the reply through here.

    Attributes:
        replayed: The body of the recorded reply, or None if the request has to be sent.
    """

    ticket: Ticket
    _turn: Turn

    def __init__(self, owner: Owner, request: Exchange, replayed: bytes | None, *, is_held: bool) -> None:
        self.request, self.replayed, self._is_held = request, replayed, is_held
        self._owner, self._log, self._budget = owner, owner.log, owner.log.recording.budget
        self._chunks: list[bytes] = []
        self._headers: MutableMapping[str, str] = {}
        self._decode: Callable[[bytes], bytes] = bytes
        self._complete = False

    def replayed_headers(self) -> list[tuple[str, str]]:
        return [
            ("content-type", self.request.content_type),
            ("content-length", str(len(self.replayed or b""))),
            *((name, value) for name, value in self.request.headers),
        ]

    def replayed_chunks(self) -> list[tuple[float, bytes]]:
        """Return the recorded reply in chunks, each with the seconds to wait before it."""
        request, reply = self.request, self.replayed or b""
        if not self._log.paced or request.role:
            return [(0.0, reply)]
        if not request.streamed:
            return [(request.duration, reply)]
        first_event, *later_events = re.split(rb"(?<=\n\n)(?=.)", reply)
        first_delay = request.first or request.duration
        later_chunks = [((request.duration - first_delay) / len(later_events), event) for event in later_events]
        return [(first_delay, first_event), *later_chunks]

    def _hold(self, loop: asyncio.AbstractEventLoop | None) -> Generator[float]:
        """Yield while the call may still make other requests for the same round, and then end it."""
        log = self._log
        try:
            while log.batch and not log.blocked and log.batch.is_gathering(loop, log.spawned):
                yield _POLL_INTERVAL_S
        finally:
            log.cut_short("batch")
        self._owner.refuse(None)

    def _poll_budget(self, loop: asyncio.AbstractEventLoop | None) -> Generator[float]:
        """Yield seconds to sleep until the rate limits and the budget admit the request. Raise if they never will."""
        if self._is_held:
            yield from self._hold(loop)
        self.ticket = Ticket(self._budget.quote(self.request, self._log.recording.call_price), loop=loop)
        self._turn = turn = self._budget.pacer.turn(self.request)
        intervals: dict[RequestLog, list[float]] = {}
        decision = "wait"

        def admit() -> bool:
            nonlocal decision
            return (decision := self._budget.admit(self.ticket)) == "yes"

        try:
            while (delay := turn.take(admit)) or decision == "wait":
                self._log.unsent[self] = delay
                for log in self._owner.waiting_logs(blocks_loop=loop is None) if delay else [self._log]:
                    if log not in intervals:
                        log.budget_waits.append(intervals.setdefault(log, [time.time(), math.inf]))
                    log.turn, log.last_reply_at = turn if delay else None, time.time()
                yield min(delay or math.inf, _POLL_INTERVAL_S)
                if self._log.blocked:
                    self._owner.refuse(None)
                if delay and self._budget.pacer.is_stopped():
                    self._owner.refuse("stop", self.request)
        finally:
            turn.leave_queue()
            for log, interval in intervals.items():
                interval[1], log.turn = time.time(), None
        if decision == "over":
            self._owner.refuse("limit", self.request)
        self._log.has_waited |= self._log.unsent.pop(self, None) is not None
        self.request.started = time.time()
        self._log.in_flight[self] = None
        self._owner.record(self.request)

    def wait_for_budget(self) -> None:
        with closing(self._poll_budget(None)) as polls:
            for seconds in polls:
                time.sleep(seconds)

    async def wait_for_budget_async(self) -> None:
        with closing(self._poll_budget(asyncio.get_running_loop())) as polls:
            for seconds in polls:
                await asyncio.sleep(seconds)
        if self._budget.limit is not None:
            self._heartbeat()

    def _heartbeat(self) -> None:
        """Keep marking the request's event loop as running, so that other threads know they can wait for it."""
        if self.ticket.loop and not self.request.ended:
            self.ticket.loop_seen = time.monotonic()
            self.ticket.loop.call_later(_HEARTBEAT_S, self._heartbeat)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap the time in which the client is sending the request or waiting for part of the reply."""
        self.ticket.idle_since = None
        try:
            # The transport may be built on another client, which must not see the request a second time.
            with attribution.RequestScope():
                yield
        except BaseException as error:
            if isinstance(error, Exception):
                exchange.record_connection_error(self.request, error)
            self.finish()
            raise
        self.ticket.idle_since, self._log.last_reply_at = time.monotonic(), time.time()

    def start_reply(self, status: int, headers: MutableMapping[str, str], decode: Callable[[bytes], bytes]) -> None:
        """Record the status and headers of the reply. `decode` undoes its content encoding."""
        self.request.status, self.request.content_type = status, str(headers.get("content-type", ""))
        self._headers, self._decode = headers, decode
        self._turn.read_headers(headers)

    def add_chunk(self, chunk: bytes, *, last: bool = False) -> None:
        if not self._chunks:
            self.request.first = time.time() - self.request.started
        self._chunks.append(chunk)
        if last:
            self._complete = True
            self.finish()

    def tee(self, stream: Iterable[bytes]) -> Iterator[bytes]:
        """Yield each chunk as it arrives, and keep a copy."""
        chunks = iter(stream)
        while True:
            with self.reading():
                chunk = next(chunks, None)
            self.add_chunk(chunk or b"", last=chunk is None)
            if chunk is None:
                return
            yield chunk

    async def tee_async(self, stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        chunks = aiter(stream)
        while True:
            with self.reading():
                chunk = await anext(chunks, None)
            self.add_chunk(chunk or b"", last=chunk is None)
            if chunk is None:
                return
            yield chunk

    def on_call_end(self) -> None:
        """Handle the end of the call: read an open stream as far as it got, and still count a later reply."""
        if self.ticket.idle_since is None:
            self._budget.abandon(self.ticket)
        else:
            self.finish()

    def finish(self) -> None:
        """Read as much of the reply as has arrived, and record its cost. Only the first call has any effect."""
        request, log = self.request, self._log
        if log.in_flight.pop(self, self) is self:  # One atomic step, because two threads may finish it at once.
            return
        request.duration = time.time() - request.started
        if request.status is None:
            request.error = request.error or "No answer had come when it was cancelled."
        else:
            self._read()
        request.ended = True
        self._turn.finish()
        self._budget.settle(self.ticket, request, log.recording.call_price)
        if self._owner.affected is not None and request.set_aside is not None:
            self._budget.unpriced_without_call = request.model

    def _read(self) -> None:
        request = self.request
        try:
            text = self._decode(b"".join(self._chunks)).decode(request.encoding, errors="replace")
            exchange.read_reply(request, text, self._headers, complete=self._complete, user_prices=self._budget.prices)
        except Exception as error:
            cause = redact_error(f"{type(error).__name__}: {error}")[:200]
            self._log.notes.append(f"A model's reply could not be recorded, so its cost is unknown ({cause}).")
        if request.status == 429 and request.problem and request.problem.cause != "rate_limit":
            self._headers["x-should-retry"] = "false"  # The SDKs treat every 429 as temporary.
