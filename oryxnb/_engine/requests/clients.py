"""The hooks by which a call's model requests are seen, in httpx and httpx2 and in the threads that it starts.

Outside a call each hook only hands on. The one private name that they need is `_transport_for_url`. Replacing
`Client.send` would do too, but the openai SDK reads replies another way when that has been replaced, and a replay
would pass by the user's event hooks.
"""

import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from importlib import import_module
from time import time
from types import FunctionType, ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from warnings import warn

from oryxnb._engine.requests import exchange, protocols
from oryxnb._engine.requests.exchange import Exchange
from oryxnb._engine.requests.log import NotSent, RequestLog, current

LIBRARIES = ("httpx", "httpx2")
TRANSPORT_FOR_URL = "_transport_for_url"
_STAND_INS = ("MockTransport", "ASGITransport", "WSGITransport")

# Process-wide, as the hooks are: the functions that stand in libraries' places.
_hooks: set[Any] = set()


def install() -> None:
    """Put each hook in place, unless it is there."""
    for name in LIBRARIES:
        with suppress(ImportError):
            library = import_module(name)
            for client in (library.Client, library.AsyncClient):
                if not hasattr(client, TRANSPORT_FOR_URL):
                    warn(
                        f"oryxnb cannot record or price requests sent with {name} {library.__version__}.", stacklevel=1
                    )
                _wrap(client, TRANSPORT_FOR_URL, partial(_transport_hook, library))
    _wrap(ThreadPoolExecutor, "submit", _submit_hook)
    _wrap(threading.Thread, "start", _start_hook)
    if aiohttp := sys.modules.get("aiohttp"):
        _wrap(aiohttp.ClientRequest, "__init__", partial(_blind_hook, "aiohttp"))
    if urllib3 := sys.modules.get("urllib3"):
        _wrap(urllib3.HTTPConnectionPool, "urlopen", partial(_blind_hook, "urllib3"))


def _wrap(owner: type, name: str, hook_for: Callable[[Any], Any]) -> None:
    original = getattr(owner, name, None)
    # Anything but a function is a user's mock, which is left to do its work.
    if isinstance(original, FunctionType) and original not in _hooks:
        hook = wraps(original)(hook_for(original))
        _hooks.add(hook)
        setattr(owner, name, hook)


@contextmanager
def _logging_to(log: RequestLog | None) -> Iterator[None]:
    token = current.set(log)
    try:
        yield
    finally:
        current.reset(token)


def _submit_hook(submit: Any) -> Any:
    def hook(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (log := current.get()) is None:
            return submit(pool, function, *args, **kwargs)

        def followed() -> Any:
            with _logging_to(log):
                return function(*args, **kwargs)

        # A thread that the pool starts now will go on to work for other calls.
        with _logging_to(None):
            return submit(pool, followed)

    return hook


def _start_hook(start: Any) -> Any:
    def hook(thread: Any) -> Any:
        if (log := current.get()) is not None and not thread.name.startswith("oryxnb"):
            run = thread.run

            def followed() -> None:
                with suppress(NotSent), _logging_to(log):
                    run()

            thread.run = followed
        return start(thread)

    return hook


def _blind_hook(library: str, original: Any) -> Any:
    """For clients whose requests cannot be read: a call that uses one has no whole price, and no whole record."""

    def hook(client: Any, *args: Any, **kwargs: Any) -> Any:
        if (log := current.get()) is not None and log.watching:
            given = dict(zip(("method", "url"), args, strict=False)) | kwargs
            method, path = given.get("method"), urlsplit(str(given.get("url"))).path
            if str(method).upper() == "POST" and protocols.is_model_path(path) and not _is_ambiguous(path):
                log.passed_by(f"it was sent with {library}, and only httpx and httpx2 are read")
        return original(client, *args, **kwargs)

    return hook


def _is_ambiguous(path: str) -> bool:
    """Whether a path is too common to tell a model's by, without the body."""
    return path.endswith(("/messages", "/responses")) and not path.endswith(("/v1/messages", "/v1/responses"))


def _transport_hook(library: ModuleType, original: Any) -> Any:
    def hook(client: Any, url: Any) -> Any:
        transport = original(client, url)
        log = current.get()
        if log is None or not log.watching or isinstance(transport, _Transport):
            return transport
        api = protocols.api_of(path := url.path)
        return _Transport(library, transport, log, api, path) if api else transport

    return hook


class _Transport:
    """Stands before a client's own transport for one request."""

    def __init__(self, library: ModuleType, inner: Any, log: RequestLog, api: str, path: str) -> None:
        self._library, self._inner, self._log, self._api, self._path = library, inner, log, api, path

    def handle_request(self, request: Any) -> Any:
        if (sent := self._begin(request)) is None:
            return self._inner.handle_request(request)
        if sent.replayed:
            return self._replayed(sent)
        with _Sending(sent):
            response = self._inner.handle_request(request)
        return self._watched(sent, response)

    async def handle_async_request(self, request: Any) -> Any:
        if (sent := self._begin(request)) is None:
            return await self._inner.handle_async_request(request)
        if sent.replayed:
            return self._replayed(sent)
        with _Sending(sent):
            response = await self._inner.handle_async_request(request)
        return self._watched(sent, response)

    def _begin(self, request: Any) -> Exchange | None:
        if request.method != "POST":
            return None
        url = request.url
        try:
            settings = request.headers.raw + (parse_qsl(query) if (query := url.query) else [])
            sent = exchange.opened(self._api, url.netloc.decode(), self._path, settings, request.content)
        except Exception as error:
            if not _is_ambiguous(self._path):
                self._log.passed_by(f"its body could not be read ({type(error).__name__})")
            return None
        if sent is not None:
            self._log.begin(sent, may_replay=type(self._inner).__name__ not in _STAND_INS)
        return sent

    def _replayed(self, sent: Exchange) -> Any:
        body = self._library.ByteStream((sent.reply or "").encode())
        return self._library.Response(sent.status, headers={"content-type": sent.content_type}, stream=body)

    def _watched(self, sent: Exchange, response: Any) -> Any:
        try:
            sent.status, sent.content_type = int(response.status_code), str(response.headers.get("content-type", ""))
            # A mock's reply must never be served later as the provider's.
            if "network_stream" not in response.extensions and "aiohttp" not in type(self._inner).__name__.lower():
                sent.unfit = "its reply came from a stand-in for the network"
            copy = _copy_class(self._library)(self._library, response, sent, self._log)
            if response.is_stream_consumed:
                copy.finish(response.content)
            else:
                response.stream = copy
        except Exception as error:
            sent.ended = True
            self._log.failed_to_read(error)
        return response


class _Sending:
    """The time in which a request is with the client's own transport."""

    def __init__(self, sent: Exchange) -> None:
        self._sent = sent

    def __enter__(self) -> None:
        # The transport may be built on another client, which must not see the request a second time.
        self._token = current.set(None)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        current.reset(self._token)
        if isinstance(error, Exception):
            exchange.broke(self._sent, error)
            self._sent.duration, self._sent.ended = time() - self._sent.started, True


class _Copy:
    """A reply's stream. It hands each chunk on as it comes, and reads its own copy at the end."""

    def __init__(self, library: ModuleType, response: Any, sent: Exchange, log: RequestLog) -> None:
        self._library, self._sent, self._log = library, sent, log
        self._stream, self._headers = response.stream, response.headers
        self._chunks: list[bytes] = []
        self._whole = False
        log.pending[sent] = self.finish

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._chunks.append(chunk)
                self._log.heard = time()
                yield chunk
        except Exception as error:
            exchange.broke(self._sent, error)
            raise
        self._whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._chunks.append(chunk)
                self._log.heard = time()
                yield chunk
        except Exception as error:
            exchange.broke(self._sent, error)
            raise
        self._whole = True

    def close(self) -> None:
        self.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self.finish()
        await self._stream.aclose()

    def finish(self, content: bytes | None = None) -> None:
        """Read what has come, or the `content` of a reply that came ready read."""
        sent, log = self._sent, self._log
        if log.pending.pop(sent, None) is None:
            return
        sent.duration = time() - sent.started
        try:
            text = (self._decoded() if content is None else content).decode(errors="replace")
            whole = self._whole or content is not None
            exchange.read(sent, text, self._headers, whole=whole, own_prices=log.recording.prices)
            if sent.problem and sent.problem.cause == "quota":
                self._headers["x-should-retry"] = "false"  # The SDKs take any 429 for one that will pass.
        except Exception as error:
            log.failed_to_read(error)
        sent.ended = True

    def _decoded(self) -> bytes:
        raw = b"".join(self._chunks)
        if encoding := self._headers.get("content-encoding"):
            return bytes(self._library.Response(200, headers={"content-encoding": encoding}, content=raw).content)
        return raw


@cache
def _copy_class(library: ModuleType) -> Any:
    """Each library takes only streams of its own base classes."""
    return type("Copy", (_Copy, library.SyncByteStream, library.AsyncByteStream), {})
