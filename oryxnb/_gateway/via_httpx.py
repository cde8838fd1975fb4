"""Sends the requests of httpx and httpx2 through the gateway.

The one private name that this needs is `_transport_for_url`. Replacing `Client.send` would do too, but the openai SDK
reads replies another way when that has been replaced, and a replay would pass by the user's event hooks.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import chain
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl

from oryxnb._gateway import gateway, owners
from oryxnb._gateway.gateway import Passage

_YIELD_S = 0.01  # Code that tries again in a loop must not block the others.
_STAND_INS = ("MockTransport", "ASGITransport", "WSGITransport")


def hook_for(library_name: str, original: Any) -> Any:
    library = import_module(library_name)

    def hook(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if isinstance(transport, _Transport) or (owner := owners.find()) is None:
            return transport
        return _Transport(library, transport, owner)

    return hook


class _Transport:
    """Stands before a client's own transport for one request."""

    def __init__(self, library: ModuleType, inner: Any, owner: owners.Owner) -> None:
        self._library, self._inner, self._owner = library, inner, owner

    def handle_request(self, request: Any) -> Any:
        if (passage := self._begin(request)) is None:
            with owners.Tied():
                return self._inner.handle_request(request)
        if passage.replayed is not None:
            return self._replayed(passage)
        passage.wait_for_room()
        with passage.reading():
            response = self._inner.handle_request(request)
        return self._watched(passage, response)

    async def handle_async_request(self, request: Any) -> Any:
        try:
            return await self._handle_async(request)
        except owners.RequestRefused as refusal:
            if self._owner.affected is not None:
                raise
            # An SDK would retry after an exception, by when the task's call is over. It raises at once on this.
            await asyncio.sleep(_YIELD_S)
            return self._library.Response(400, json={"error": {"message": str(refusal)}})

    async def _handle_async(self, request: Any) -> Any:
        if (passage := self._begin(request)) is None:
            with owners.Tied():
                return await self._inner.handle_async_request(request)
        if passage.replayed is not None:
            return self._replayed(passage)
        await passage.await_room()
        with passage.reading():
            response = await self._inner.handle_async_request(request)
        return self._watched(passage, response)

    def _begin(self, request: Any) -> Passage | None:
        url = request.url
        headers = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers.raw)
        settings = chain(headers, parse_qsl(url.query.decode("latin-1")))
        body = gateway.parsed(request.content) if isinstance(request.stream, self._library.ByteStream) else None
        may_replay = type(self._inner).__name__ not in _STAND_INS
        timeout = request.extensions.get("timeout", {}).get("read")
        return gateway.begin(
            self._owner,
            request.method,
            url.netloc.decode(),
            url.path,
            settings,
            body,
            timeout=timeout,
            may_replay=may_replay,
        )

    def _replayed(self, passage: Passage) -> Any:
        body = _stream_class(self._library, _Replay)(passage.replayed_chunks())
        return self._library.Response(passage.request.status, headers=passage.replayed_headers(), stream=body)

    def _watched(self, passage: Passage, response: Any) -> Any:
        # A mock's reply must never be served later as the provider's.
        if "network_stream" not in response.extensions and "aiohttp" not in type(self._inner).__name__.lower():
            passage.request.unfit = "its reply came from a stand-in for the network"
        if response.is_stream_consumed:
            passage.answered(response.status_code, response.headers, bytes)
            passage.add(response.content, last=True)
        else:
            passage.answered(response.status_code, response.headers, partial(self._decoded, response.headers))
            response.stream = _stream_class(self._library, _Copy)(response.stream, passage)
        return response

    def _decoded(self, headers: Any, raw: bytes) -> bytes:
        if encoding := headers.get("content-encoding"):
            return bytes(self._library.Response(200, headers={"content-encoding": encoding}, content=raw).content)
        return raw


class _Copy:
    """A reply's stream, of which the gateway keeps a copy."""

    def __init__(self, stream: Any, passage: Passage) -> None:
        self._stream, self._passage = stream, passage

    def __iter__(self) -> Iterator[bytes]:
        return self._passage.copied(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._passage.copied_async(self._stream)

    def close(self) -> None:
        self._passage.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._passage.finish()
        await self._stream.aclose()


class _Replay:
    """A recorded reply's stream."""

    def __init__(self, chunks: list[tuple[float, bytes]]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        for seconds, chunk in self._chunks:
            if seconds:
                time.sleep(seconds)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for seconds, chunk in self._chunks:
            await asyncio.sleep(seconds)
            yield chunk


@cache
def _stream_class(library: ModuleType, kind: type) -> Any:
    """Each library takes only streams of its own base classes."""
    return type(kind.__name__, (kind, library.SyncByteStream, library.AsyncByteStream), {})
