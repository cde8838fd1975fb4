"""The one way by which a model request leaves, whichever client sends it: replayed, admitted, or held back."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator, MutableMapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from pydantic_core import from_json

from oryxnb._fingerprint.files import opens
from oryxnb._fingerprint.files.digests import HOST, ON_SERVER
from oryxnb._gateway import exchange, owners
from oryxnb._gateway.budget import Ticket
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.owners import Owner
from oryxnb._gateway.providers import protocols

_LOOK_AGAIN_S, _HEARTBEAT_S = 0.02, 0.25
UNSEEN = "with a client that oryxnb does not know"


def parsed(content: Any) -> Any:
    """A request's body as JSON, or None where it is anything else."""
    with suppress(TypeError, ValueError):
        return from_json(content)
    return None


def host_name(host: str, port: int | None) -> str:
    return host if port in (None, 80, 443) else f"{host}:{port}"


def _note_outside(name: str, mark: str) -> None:
    if files := opens.current.get():
        files.note(name, mark)


def connecting(owner: Owner, host: str | None = None) -> None:
    """Note a connection or a process that is no model request. Work that was taken to need neither is held back."""
    owner.log.connected = True
    if host:
        _note_outside(host, HOST)
    if not owner.log.recording.may_connect:
        owner.refuse("approval")


def opening_socket(owner: Owner, host: str, port: int) -> None:
    """Note a connection whose requests will not be seen. One to a model's host needs approval, as they would."""
    log = owner.log
    if port in log.ports_seen:
        return connecting(owner)
    host = log.sockets.setdefault(port, host_name(host, port))  # The name that was looked up comes before its address.
    if not log.recording.may_ask and log.is_models(host):
        owner.refuse("approval", Exchange(unfit=f"it connects to {host} {UNSEEN}"))
    return connecting(owner, host)


def passing_by(owner: Owner, how: str, method: str, host: str, path: str, body: Any) -> None:
    """Note a request that cannot be read, and hold it back if it asks a model without approval.

    Args:
        how: Completes "It was sent", for the bill.
    """
    log = owner.log
    if method.upper() != "POST" or not protocols.asks_a_model(path, body):
        return connecting(owner, host)
    owner.announce()
    if log.barred:
        owner.refuse(None)
    if not log.recording.may_ask:
        owner.refuse("approval", Exchange(unfit=f"a request is sent {how}"))
    if log.recording.budget.left <= 0:
        owner.refuse("limit")
    log.connected = True
    log.unread.append(how)
    log.notes.append(f"A model request was not recorded: it was sent {how}.")
    if owner.affected is not None:
        log.recording.budget.add(unpriced=1)
        log.recording.budget.unpriced_outside = f"a request sent {how}"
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
    may_replay: bool = True,
) -> "Passage | None":
    """Take in a request that is about to leave. None if it is no model request that can be read.

    Args:
        settings: Its headers and query values.
        timeout: The seconds for which its client waits for a reply.
    """
    log = owner.log
    request, how = None, "in a protocol that is not read"
    try:
        if method.upper() == "POST":
            request = exchange.opened(host, path, settings, body, log.is_data, log.exchanges)
    except Exception as error:  # A failure in recording must not fail the call.
        how = f"with a body that could not be read ({type(error).__name__})"
    if request is None:
        passing_by(owner, how, method, host, path, body)
        return None
    owner.announce()
    if log.barred:
        owner.refuse(None)
    if files := opens.current.get():
        files.caches.note_request()
    if request.state not in (None, "file_id"):  # A file that was uploaded never changes.
        _note_outside(request.state, ON_SERVER)
    reply = log.replay(request, timeout) if may_replay else None
    if reply is not None:
        owner.keep(request)
    elif not log.recording.may_ask:
        owner.refuse("approval", request)
    return Passage(owner, request, None if reply is None else reply.encode(request.encoding))


class Passage:
    """One model request on its way. Unless it is `replayed`: wait for room, send it, and hand over the reply.

    Attributes:
        replayed: The body of its recorded reply.
    """

    ticket: Ticket

    def __init__(self, owner: Owner, request: Exchange, replayed: bytes | None) -> None:
        self.request, self.replayed = request, replayed
        self._owner, self._log, self._budget = owner, owner.log, owner.log.recording.budget
        self._chunks: list[bytes] = []
        self._headers: MutableMapping[str, str] = {}
        self._decode: Callable[[bytes], bytes] = bytes
        self._whole = False

    def replayed_headers(self) -> list[tuple[str, str]]:
        own = [("content-type", self.request.content_type), ("content-length", str(len(self.replayed or b"")))]
        return [*own, *((name, value) for name, value in self.request.headers)]

    def replayed_chunks(self) -> list[tuple[float, bytes]]:
        """The recorded reply in pieces, each with the seconds to wait before it."""
        request, reply = self.request, self.replayed or b""
        if not (self._log.paced and request.streamed):
            return [(request.duration * self._log.paced, reply)]
        events, first = re.split(rb"(?<=\n\n)(?=.)", reply), request.first or request.duration
        return [
            (first if n == 0 else (request.duration - first) / (len(events) - 1), each) for n, each in enumerate(events)
        ]

    def _turns(self, loop: asyncio.AbstractEventLoop | None) -> Generator[None]:
        """Yields for as long as the request has to wait, and raises if it may not be sent."""
        self.ticket = Ticket(self._budget.quote(self.request, self._log.recording.call_price), loop=loop)
        spell = [time.time(), math.inf]
        try:
            while (answer := self._budget.admit(self.ticket)) == "wait":
                if not any(each is spell for each in self._log.waits):
                    self._log.waits.append(spell)
                yield
                self._log.heard = time.time()
                if self._log.barred:
                    self._owner.refuse(None)
        finally:
            spell[1] = time.time()
        if answer == "over":
            self._owner.refuse("limit", self.request)
        self.request.started = time.time()
        self._log.in_flight[self] = None
        self._owner.keep(self.request)

    def wait_for_room(self) -> None:
        for _ in self._turns(None):
            time.sleep(_LOOK_AGAIN_S)

    async def await_room(self) -> None:
        with closing(self._turns(asyncio.get_running_loop())) as turns:
            for _ in turns:
                await asyncio.sleep(_LOOK_AGAIN_S)
        if self._budget.limit is not None:
            self._beat()

    def _beat(self) -> None:
        if self.ticket.loop and not self.request.ended:
            self.ticket.loop_seen = time.monotonic()
            self.ticket.loop.call_later(_HEARTBEAT_S, self._beat)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The time in which the client is sending the request, or waiting for some of the reply."""
        self.ticket.idle_since = None
        try:
            # The transport may be built on another client, which must not see the request a second time.
            with owners.Tied():
                yield
        except BaseException as error:
            if isinstance(error, Exception):
                exchange.broke(self.request, error)
            self.finish()
            raise
        self.ticket.idle_since, self._log.heard = time.monotonic(), time.time()

    def answered(self, status: int, headers: MutableMapping[str, str], decode: Callable[[bytes], bytes]) -> None:
        """The reply has begun. `decode` undoes its content encoding."""
        self.request.status, self.request.content_type = status, str(headers.get("content-type", ""))
        self._headers, self._decode = headers, decode

    def add(self, chunk: bytes, *, last: bool = False) -> None:
        if not self._chunks:
            self.request.first = time.time() - self.request.started
        self._chunks.append(chunk)
        if last:
            self._whole = True
            self.finish()

    def copied(self, stream: Iterable[bytes]) -> Iterator[bytes]:
        """Hand each chunk on as it comes."""
        chunks = iter(stream)
        while True:
            with self.reading():
                chunk = next(chunks, None)
            self.add(chunk or b"", last=chunk is None)
            if chunk is None:
                return
            yield chunk

    async def copied_async(self, stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        chunks = aiter(stream)
        while True:
            with self.reading():
                chunk = await anext(chunks, None)
            self.add(chunk or b"", last=chunk is None)
            if chunk is None:
                return
            yield chunk

    def leave(self) -> None:
        """Its call has ended. A stream that was left open is read as it is, and a later answer is still booked."""
        if self.ticket.idle_since is None:
            self._budget.abandon(self.ticket)
        else:
            self.finish()

    def finish(self) -> None:
        """Read what has come of the reply, and book it."""
        request, log = self.request, self._log
        if log.in_flight.pop(self, self) is self:
            return
        request.duration = time.time() - request.started
        if request.status is None:
            request.error = request.error or "No answer had come when it was cancelled."
        else:
            self._read()
        request.ended = True
        self._budget.settle(self.ticket, request, log.recording.call_price)
        if self._owner.affected is not None and request.set_aside is not None:
            self._budget.unpriced_outside = request.model

    def _read(self) -> None:
        request = self.request
        try:
            text = self._decode(b"".join(self._chunks)).decode(request.encoding, errors="replace")
            exchange.read(request, text, self._headers, whole=self._whole, own_prices=self._budget.prices)
        except Exception as error:
            self._log.failed_to_read(error)
        if request.status == 429 and request.problem and request.problem.cause != "rate_limit":
            self._headers["x-should-retry"] = "false"  # The SDKs take any 429 for one that will pass.
