"""Hooks that detect HTTP clients whose requests the gateway cannot read."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from oryxnb._gateway import attribution, gateway

AIOHTTP, HTTP_CLIENT, DSPY = "with aiohttp", "with urllib or http.client", "with DSPy's own client"

_CONNECTION_EVENTS = frozenset(
    """socket.getaddrinfo socket.connect socket.sendto socket.sendmsg http.client.connect http.client.send
    subprocess.Popen os.system os.posix_spawn os.spawn os.fork os.forkpty os.exec
    _posixsubprocess.fork_exec _winapi.CreateProcess""".split()  # noqa: SIM905
)
_REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1")


def aiohttp_hook(send: Any) -> Any:
    async def hook(request: Any, *args: Any, **kwargs: Any) -> Any:
        if owner := attribution.find():
            body = None
            with suppress(AttributeError, TypeError, ValueError):  # A form, a file or a stream.
                body = gateway.parse_body(request.body.decode())
            host = gateway.host_name(request.url.host, request.url.port)
            gateway.on_unreadable_request(owner, AIOHTTP, request.method, host, request.url.path, body)
        return await send(request, *args, **kwargs)

    return hook


def dspy_hook(stream: Any) -> Any:
    def hook(transport: Any, request: Any) -> Any:
        if owner := attribution.find():
            url = urlsplit(request.url)
            host = gateway.host_name(url.hostname, url.port)
            gateway.on_unreadable_request(owner, DSPY, request.method, host, url.path, gateway.parse_body(request.body))
        return stream(transport, request)

    return hook


def process_hook(submit: Any) -> Any:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if owner := attribution.find():
            gateway.on_connection(owner)
        return submit(*args, **kwargs)

    return hook


def audit_hook(on_connect: Callable[[], None]) -> Callable[[str, tuple[Any, ...]], None]:
    """Build an audit hook that records a call's connections and processes, calling `on_connect` before each."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CONNECTION_EVENTS and (owner := attribution.find()):
            on_connect()
            _record_event(owner, event, arguments)

    return hook


def _record_event(owner: attribution.Owner, event: str, arguments: tuple[Any, ...]) -> None:
    address = None
    if event == "socket.getaddrinfo":
        address = arguments
    elif event == "socket.connect":
        address = arguments[1]

    if event == "http.client.connect":
        owner.log.observed_ports.add(arguments[2])
    elif (
        event == "http.client.send" and isinstance(arguments[1], bytes) and (line := _REQUEST_LINE.match(arguments[1]))
    ):
        host = gateway.host_name(arguments[0].host, arguments[0].port)
        path = urlsplit(line[2].decode("latin-1")).path
        gateway.on_unreadable_request(owner, HTTP_CLIENT, line[1].decode(), host, unquote(path), None)
    elif isinstance(address, tuple) and address[0] and isinstance(address[1], int):
        gateway.on_socket(owner, os.fsdecode(address[0]), address[1])
    else:
        gateway.on_connection(owner)
