"""Sends the requests of urllib3, and so of boto3 and `requests`, through the gateway.

The hook is on the private `_make_request`, which runs once for each request on the wire. The public
`urlopen` calls itself for retries and redirects.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from io import BytesIO
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from oryxnb._gateway import gateway, owners
from oryxnb._gateway.gateway import Passage


def hook_for(original: Any) -> Any:
    library = import_module("urllib3")

    def hook(pool: Any, connection: Any, method: str, url: str, *args: Any, **given: Any) -> Any:
        send = partial(original, pool, connection, method, url, *args)
        if (owner := owners.find()) is None:
            return send(**given)
        address = urlsplit(url)  # It is whole only on the way to a proxy.
        host = address.netloc or gateway.host_name(pool.host, pool.port)
        pairs = (*(given.get("headers") or {}).items(), *parse_qsl(address.query))
        settings = ((_text(name), _text(value)) for name, value in pairs)
        body = gateway.parsed(given.get("body"))
        timeout = getattr(given.get("timeout"), "read_timeout", None)
        passage = gateway.begin(owner, method, host, unquote(address.path), settings, body, timeout=timeout)
        if passage is None:
            with owners.Tied():
                return send(**given)
        reading = {name: given.get(name, True) for name in ("preload_content", "decode_content")}
        respond = partial(library.HTTPResponse, request_url=url, retries=given.get("retries"), **reading)
        if (reply := passage.replayed) is not None:
            time.sleep(sum(seconds for seconds, _ in passage.replayed_chunks()))
            headers = library.HTTPHeaderDict(passage.replayed_headers())
            response = respond(
                BytesIO(reply), headers, passage.request.status, pool=pool, connection=given.get("response_conn")
            )
            response.release_conn()
            return response
        passage.wait_for_room()
        with passage.reading():
            response = send(**given | {"preload_content": False})
        return _watched(library, passage, response, respond, preload=reading["preload_content"])

    return hook


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _watched(
    library: ModuleType, passage: Passage, response: Any, respond: Callable[..., Any], *, preload: bool
) -> Any:
    def decoded(raw: bytes) -> bytes:
        encoding = {"content-encoding": response.headers.get("content-encoding", "")}
        return bytes(library.HTTPResponse(BytesIO(raw), encoding).data or b"")

    passage.answered(response.status, response.headers, decoded)
    if passage.request.streamed and not preload and not response.headers.get("content-encoding"):
        return _copying(passage, response)
    with passage.reading():
        raw = response.read(decode_content=False)
    passage.add(raw, last=True)
    # `requests` takes cookies from the original.
    original = getattr(response, "_original_response", None)
    return respond(BytesIO(raw), response.headers, response.status, reason=response.reason, original_response=original)


def _copying(passage: Passage, response: Any) -> Any:
    """Every way of reading a response ends in one of these methods."""
    read_chunked, close = response.read_chunked, response.close

    def copied(read: Callable[..., bytes], *args: Any, **kwargs: Any) -> bytes:
        with passage.reading():
            chunk = read(*args, **kwargs)
        passage.add(chunk or b"", last=response.isclosed())
        return chunk

    def closed() -> None:
        passage.finish()
        close()

    response.read, response.read1 = partial(copied, response.read), partial(copied, response.read1)
    response.read_chunked = lambda *args, **kwargs: passage.copied(read_chunked(*args, **kwargs))
    response.close = closed
    return response
