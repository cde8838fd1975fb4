"""Puts the gateway's hooks in place, and notices the clients whose requests it cannot read.

A hook only hands on a request that no sweep has to do with.
"""

import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial, wraps
from importlib import import_module
from types import FunctionType
from typing import Any
from urllib.parse import unquote, urlsplit
from warnings import warn

from oryxnb._engine.requests import gateway, owners, via_httpx, via_urllib3

LIBRARIES = ("httpx", "httpx2")
AIOHTTP, HTTP_CLIENT, DSPY = "with aiohttp", "with urllib or http.client", "with DSPy's own client"

_CONNECTS = frozenset(
    """socket.getaddrinfo socket.connect socket.sendto socket.sendmsg http.client.connect http.client.send
    subprocess.Popen os.system os.posix_spawn os.spawn os.fork os.forkpty os.exec
    _posixsubprocess.fork_exec _winapi.CreateProcess""".split()  # noqa: SIM905
)
_REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1")

# Process-wide, as the hooks are: the functions that stand in libraries' places.
_hooks: set[Any] = set()


def install() -> None:
    """Put each hook in place, unless it is there. A library is imported now, since a call may be first to use it."""
    for library in filter(None, map(_imported, LIBRARIES)):
        for client in (library.Client, library.AsyncClient):
            if not hasattr(client, via_httpx.TRANSPORT_FOR_URL):
                name = f"{library.__name__} {library.__version__}"
                warn(f"oryxnb cannot record or price requests sent with {name}.", stacklevel=1)
            _wrap(client, via_httpx.TRANSPORT_FOR_URL, partial(via_httpx.hook_for, library))
    # The first version's requests are noticed as those of http.client.
    if (urllib3 := _imported("urllib3")) and hasattr(urllib3, "BaseHTTPResponse"):
        _wrap(urllib3.HTTPConnectionPool, via_urllib3.MAKE_REQUEST, partial(via_urllib3.hook_for, urllib3))
    _notice_aiohttp()
    if "dspy" in sys.modules and (transports := _imported("dspy._vendor.lm15.transports")):
        for transport in (transports.StdlibTransport, transports.StdlibAsyncTransport):
            _wrap(transport, "stream", _dspy_hook)
    _wrap(ThreadPoolExecutor, "submit", owners.submit_hook)
    _wrap(ProcessPoolExecutor, "submit", _process_hook)
    _wrap(threading.Thread, "start", owners.start_hook)
    _install_audit_hook()


@cache
def _imported(name: str) -> Any:
    with suppress(ImportError):
        return import_module(name)
    return None


def _wrap(owner: type, name: str, hook_for: Callable[[Any], Any]) -> None:
    original = getattr(owner, name, None)
    # Anything but a function is a user's mock, which is left to do its work.
    if isinstance(original, FunctionType) and original not in _hooks:
        hook = wraps(original)(hook_for(original))
        _hooks.add(hook)
        setattr(owner, name, hook)


def _notice_aiohttp() -> None:
    """It is slow to import, so this waits for the user's code to do that. It sends only once it has connected."""
    if request := getattr(sys.modules.get("aiohttp"), "ClientRequest", None):
        _wrap(request, "send", _aiohttp_hook)


def _aiohttp_hook(send: Any) -> Any:
    async def hook(request: Any, *args: Any, **kwargs: Any) -> Any:
        if owner := owners.find():
            body = None
            with suppress(AttributeError, TypeError, ValueError):  # A form, a file or a stream.
                body = gateway.parsed(request.body.decode())
            host = gateway.host_name(request.url.host, request.url.port)
            gateway.passing_by(owner, AIOHTTP, request.method, host, request.url.path, body)
        return await send(request, *args, **kwargs)

    return hook


def _dspy_hook(stream: Any) -> Any:
    def hook(transport: Any, request: Any) -> Any:
        if owner := owners.find():
            url = urlsplit(request.url)
            host = gateway.host_name(url.hostname, url.port)
            gateway.passing_by(owner, DSPY, request.method, host, url.path, gateway.parsed(request.body))
        return stream(transport, request)

    return hook


def _process_hook(submit: Any) -> Any:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if owner := owners.find():
            gateway.connecting(owner)
        return submit(*args, **kwargs)

    return hook


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _CONNECTS or (owner := owners.find()) is None:
        return
    _notice_aiohttp()
    address = arguments if event == "socket.getaddrinfo" else arguments[1] if event == "socket.connect" else None
    if event == "http.client.connect":
        owner.log.ports_seen.add(arguments[2])
    elif (
        event == "http.client.send" and isinstance(arguments[1], bytes) and (line := _REQUEST_LINE.match(arguments[1]))
    ):
        host, path = gateway.host_name(arguments[0].host, arguments[0].port), urlsplit(line[2].decode("latin-1")).path
        gateway.passing_by(owner, HTTP_CLIENT, line[1].decode(), host, unquote(path), None)
    elif isinstance(address, tuple) and address[0] and isinstance(address[1], int):
        gateway.opening_socket(owner, os.fsdecode(address[0]), address[1])
    else:
        gateway.connecting(owner)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_audit)
