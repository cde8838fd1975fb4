"""The hooks that notice clients whose requests the gateway cannot read."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from oryxnb._gateway import gateway, owners

AIOHTTP, HTTP_CLIENT, DSPY = "with aiohttp", "with urllib or http.client", "with DSPy's own client"

_CONNECTS = frozenset(
    """socket.getaddrinfo socket.connect socket.sendto socket.sendmsg http.client.connect http.client.send
    subprocess.Popen os.system os.posix_spawn os.spawn os.fork os.forkpty os.exec
    _posixsubprocess.fork_exec _winapi.CreateProcess""".split()  # noqa: SIM905
)
_REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1")


def aiohttp_hook(send: Any) -> Any:
    async def hook(request: Any, *args: Any, **kwargs: Any) -> Any:
        if owner := owners.find():
            body = None
            with suppress(AttributeError, TypeError, ValueError):  # A form, a file or a stream.
                body = gateway.parsed(request.body.decode())
            host = gateway.host_name(request.url.host, request.url.port)
            gateway.passing_by(owner, AIOHTTP, request.method, host, request.url.path, body)
        return await send(request, *args, **kwargs)

    return hook


def dspy_hook(stream: Any) -> Any:
    def hook(transport: Any, request: Any) -> Any:
        if owner := owners.find():
            url = urlsplit(request.url)
            host = gateway.host_name(url.hostname, url.port)
            gateway.passing_by(owner, DSPY, request.method, host, url.path, gateway.parsed(request.body))
        return stream(transport, request)

    return hook


def process_hook(submit: Any) -> Any:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if owner := owners.find():
            gateway.connecting(owner)
        return submit(*args, **kwargs)

    return hook


def audit_hook(on_connect: Callable[[], None]) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook for the connections and processes of a call. It calls `on_connect` before each."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CONNECTS and (owner := owners.find()):
            on_connect()
            _note_event(owner, event, arguments)

    return hook


def _note_event(owner: owners.Owner, event: str, arguments: tuple[Any, ...]) -> None:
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
