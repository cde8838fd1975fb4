"""The model requests of one call, as they are stored. Each is encoded and decoded here alone.

A request record lists a call's requests. Long text is cut into blocks, each stored once as a `part` under its
digest, so a system prompt, a tool schema, an image or the start of a growing conversation is shared by all that
send it.
"""

import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import Any

from oryxnb._core.redaction import redact_known, revealed
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader

VERSION = 2
_BLOCK = 1200
_INSTRUCTIONS_BLOCK = 8 * _BLOCK  # They seldom differ between calls, and every call's record lists each block.
_LONGEST_STREAM = 2**28
INLINE_FILE = re.compile(r'((?:;base64,|"(?:data|bytes)":")[\w+/=-]{1200,})', re.ASCII)

_INSTRUCTIONS_END = ('"role":"system"}', '"role":"developer"}')

# Text as it is stored: short stretches as they are, and for each block of the others, its place in the list of parts.
Cut = list[str | int]


@dataclass(kw_only=True, slots=True, eq=False)
class Request:
    """One model request and what came of it. `Step` documents the fields that it shares.

    Attributes:
        api: The protocol that it was sent in.
        fingerprint: A digest of its host, path and body, whatever the order of its keys.
        settings: A digest of each header, query value or other part that may decide the reply too. Version 1 has
            none, and some of those in its fingerprint.
        body: Each field of what was sent, as JSON. Empty where no text is kept or has been read.
        reply: The reply's body, `content_type` that header, and `headers` the others but for cookies.
        served: The model's name in the reply, which may be that of a snapshot.
        seal: A digest of `reply` as it arrived. A reply is replayed only if it still matches, so a damaged one never
            is. Without a seal, `unfit` says why it may not be replayed.
        hidden: A tag for each `[hidden]` in `reply`, by which it is restored for a request with the same credentials.
        started: When it was really sent, in seconds since 1970. Its reply began after `first` seconds.
        earlier: Whether it belongs to an attempt that failed and was made again.
    """

    api: str = ""
    host: str = ""
    path: str = ""
    fingerprint: str = ""
    settings: Mapping[str, str] | None = None
    provider: str | None = None
    model: str | None = None
    body: Mapping[str, str] = field(default_factory=dict)
    reply: str | None = None
    content_type: str = ""
    headers: Sequence[Sequence[str]] = ()
    served: str | None = None
    seal: str = ""
    hidden: Sequence[str] = ()
    unfit: str = ""
    status: int | None = None
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    started: float = 0.0
    first: float | None = None
    duration: float = 0.0
    finish_reason: str | None = None
    truncated: bool = False
    refused: bool = False
    replayed: bool = False
    earlier: bool = False

    @property
    def streamed(self) -> bool:
        return "event-stream" in self.content_type or self.binary

    @property
    def binary(self) -> bool:
        """Whether the reply is a stream of Bedrock's frames. `reply` then has a character for each byte."""
        return "amazon.eventstream" in self.content_type

    @property
    def encoding(self) -> str:
        return "latin-1" if self.binary else "utf-8"

    def identity(self, ignore: Collection[str]) -> str:
        """What is equal in two requests if one's reply may stand for the other's."""
        if self.settings is None:
            return self.fingerprint
        return " ".join([self.fingerprint, *sorted(f"{k}={v}" for k, v in self.settings.items() if k not in ignore)])

    def original_reply(self) -> str | None:
        """The reply exactly as it arrived, if that is at hand and may stand in for a new one."""
        with suppress(LookupError):
            text = revealed(self.reply, self.hidden) if self.reply and self.hidden else self.reply
            if text is not None and self.seal == digest_of(text):
                return text
        return None


_FIGURES = [each.name for each in fields(Request) if each.name not in ("body", "reply")]
_figures = attrgetter(*_FIGURES)


def digest_of(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def _blocks(stretch: str, size: int) -> Iterator[str]:
    """Blocks of one size from the start, so that texts which begin alike share them."""
    has_file = ";base64," in stretch or '"data":"' in stretch or '"bytes":"' in stretch
    for place, text in enumerate(INLINE_FILE.split(stretch) if has_file else [stretch]):
        if place % 2:
            yield text  # A file is one block, wherever in the text it stands.
        else:
            yield from (text[start : start + size] for start in range(0, len(text), size))


def _stretches(text: str) -> list[tuple[str, int]]:
    """A conversation's instructions, which every call repeats, apart from what follows; each with its block size."""
    for mark in _INSTRUCTIONS_END:
        if (end := text.rfind(mark)) >= _BLOCK:
            return [(text[:end], _INSTRUCTIONS_BLOCK), (text[end:], _BLOCK)]
    return [(text, _BLOCK)]


class Packer:
    """Turns requests into what the writer takes. It leaves out the parts that it has given before."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._new: list[tuple[str, bytes]] = []
        self._digests = lru_cache(maxsize=16)(self._as_parts)

    def _as_parts(self, stretch: str, size: int) -> list[str]:
        digests = []
        # Blanked first, since a key could lie across two blocks.
        for block in _blocks(redact_known(stretch), size):
            digests.append(digest := digest_of(block))
            if digest not in self._given:
                self._given.add(digest)
                self._new.append(records.pack(_part_key(digest), {"text": block}))
        return digests

    def packed(self, key: str, requests: Sequence[Request], *, partial: bool) -> list[tuple[str, bytes]]:
        """The record of one call's requests, after the parts that it needs. A `partial` one lacks some requests."""
        parts: dict[str, int] = {}

        def cut(text: str) -> Cut:
            if len(text) < _BLOCK:
                return [text]
            pieces: Cut = []
            for stretch, size in _stretches(text):
                if len(stretch) < _BLOCK:
                    pieces.append(stretch)
                else:
                    pieces += [parts.setdefault(digest, len(parts)) for digest in self._digests(stretch, size)]
            return pieces

        entries = []
        for request in requests:
            # A count or a cost of 0 is known, unlike one that is left out.
            figures = zip(_FIGURES, _figures(request), strict=True)
            entry = {name: value for name, value in figures if value or (value == 0 and value is not False)}
            if request.body:
                entry["body"] = {name: cut(text) for name, text in request.body.items()}
            if request.reply is not None:
                entry["reply"] = cut(_squeezed(request.reply) if request.streamed else request.reply)
            entries.append(entry)
        body = {"version": VERSION, "requests": entries, "parts": list(parts)} | ({"partial": True} if partial else {})
        new, self._new = self._new, []
        return [*new, records.pack(key, body)]


def _part_key(digest: str) -> str:
    return f"{keys.PART}/{digest}"


def _squeezed(stream: str) -> str:
    """A stream repeats its frame for every token, and shrinks about twentyfold."""
    return b64encode(zlib.compress(redact_known(stream).encode(), 1)).decode()


def _joined(reader: Reader, cut: Cut, parts: Sequence[str]) -> str | None:
    """The text, or None if a part of it is gone."""
    texts = []
    for piece in cut:
        block = {"text": piece} if isinstance(piece, str) else records.read_one(reader, _part_key(parts[piece]))
        if block is None:
            return None
        texts.append(block["text"])
    return "".join(texts)


class StoredRequest:
    """One entry of a request record. Its text stays in the store until it is asked for."""

    def __init__(self, entry: dict[str, Any], parts: Sequence[str]) -> None:
        self._entry, self._parts = entry, parts
        self.request = Request(**{name: entry[name] for name in _FIGURES if name in entry})

    def read_reply(self, reader: Reader) -> Request:
        """The request, with its reply if that was kept and is whole."""
        text = _joined(reader, self._entry["reply"], self._parts) if "reply" in self._entry else None
        if text is not None and self.request.streamed:
            try:
                text = zlib.decompressobj().decompress(b64decode(text), _LONGEST_STREAM).decode()
            except (zlib.error, ValueError):
                text = None
        self.request.reply = text
        return self.request

    def read_whole(self, reader: Reader) -> Request:
        """The request with all its text. Where some is gone, its `error` says so."""
        texts = {name: _joined(reader, cut, self._parts) for name, cut in self._entry.get("body", {}).items()}
        request = self.read_reply(reader)
        request.body = {name: text for name, text in texts.items() if text is not None}
        if len(request.body) < len(texts) or (request.reply is None and "reply" in self._entry):
            request.error = request.error or "Some of this request's text is missing from the store."
        return request


def entries(body: dict[str, Any] | None) -> list[StoredRequest]:
    """The requests in a record's body. One that a later release wrote has none that can be read."""
    if body is None or body["version"] > VERSION:
        return []
    return [StoredRequest(entry, body["parts"]) for entry in body["requests"]]
