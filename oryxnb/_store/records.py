"""Encodes the record under each key, and verifies it when it is read.

A stored value is its version (one digit), a CRC-32 of key and body (eight hex digits), then the body as JSON.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import pydantic_core

from oryxnb._core.redaction import redact_known
from oryxnb._store import keys
from oryxnb._store.disk import Reader

ID_LENGTH = len(keys.new_id())


# pydantic-core is four times as fast as the standard library, but refuses lone surrogates and very deep nesting.


def to_json(value: Any) -> str:
    try:
        data = pydantic_core.to_json(value)
        # Escaping is slow even where there is nothing to escape.
        return (data if data.isascii() else pydantic_core.to_json(value, ensure_ascii=True)).decode()
    except ValueError:
        return json.dumps(value, separators=(",", ":"))


def _from_json(data: bytes) -> Any:
    try:
        return pydantic_core.from_json(data, cache_strings="keys")
    except ValueError:
        return json.loads(data)


class Record(NamedTuple):
    """One immutable record, with an untyped body. docs/formats.md lists the kinds."""

    key: str
    body: dict[str, Any]

    @property
    def id(self) -> str:
        return self.key[-ID_LENGTH:]


def store_folder(store: str | os.PathLike[str] | None, root: Path) -> Path:
    """Return the given folder, or else `$ORYXNB_STORE`, or else `.oryxnb` in the project root."""
    chosen = store or os.environ.get("ORYXNB_STORE") or root / ".oryxnb"
    # diskcache expands these itself, so the reader has to as well.
    return Path(os.path.expandvars(chosen)).expanduser().resolve()


def reading(folder: Path) -> AbstractContextManager[Reader]:
    """Open a reader that closes at the end of the block."""
    return closing(Reader(folder))


def _header(key: str, data: bytes) -> bytes:
    return b"1%08x" % crc32(data, crc32(key.encode()))


def payload(body: dict[str, Any]) -> bytes:
    """Return a body as JSON, with known API keys redacted."""
    return redact_known(to_json(body)).encode()


def pack(key: str, body: dict[str, Any]) -> tuple[str, bytes]:
    """Return a key and its encoded value, ready for the writer."""
    data = payload(body)
    return key, _header(key, data) + data


def is_valid(key: Any, value: Any) -> bool:
    """Whether a row matches its checksum."""
    return type(value) is bytes and type(key) is str and value[:9] == _header(key, value[9:])


def as_stored(item: tuple[str, bytes]) -> dict[str, Any]:
    """Return the body exactly as a later read will return it."""
    body: dict[str, Any] = _from_json(item[1][9:])
    return body


def known_fields(kind: type, body: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of a body that are fields of the dataclass `kind`. A later release may have added others."""
    return {field.name: body[field.name] for field in fields(kind) if field.name in body}


def unpack(rows: Iterable[tuple[str, Any]], damaged: Callable[[str], object] = str) -> list[Record]:
    """Return the valid records among the rows, and call `damaged` with the key of each invalid one."""
    return list(map(Record._make, bodies(rows, damaged)))


def bodies(rows: Iterable[tuple[str, Any]], damaged: Callable[[str], object]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Like `unpack`, but yield plain pairs of a key and a body."""
    valid_keys, payloads = [], []
    for key, value in rows:
        if type(value) is bytes and value[:9] == _header(key, data := value[9:]):
            valid_keys.append(key)
            payloads.append(data)
        else:
            damaged(key)
    # One parse of one array is several times faster than a parse for each.
    parsed = _parse_or_none(b"[%b]" % b",".join(payloads))
    if parsed is None or len(parsed) != len(valid_keys):
        parsed = list(map(_parse_or_none, payloads))
    for key, body in zip(valid_keys, parsed, strict=True):
        if type(body) is dict:
            yield key, body
        else:
            damaged(key)


def _parse_or_none(data: bytes) -> Any:
    try:
        return _from_json(data)
    except (ValueError, RecursionError):
        return None


def iterate(reader: Reader, prefix: str) -> Iterator[Record]:
    """Like `read`, but keep few records in memory at a time."""
    rows = reader.iterate(prefix)
    while batch := list(islice(rows, 500)):
        yield from unpack(batch)


def read(reader: Reader, prefix: str) -> list[Record]:
    """Return the valid records under a prefix, oldest first."""
    return unpack(reader.scan(prefix))


def read_one(reader: Reader, key: str) -> dict[str, Any] | None:
    """Return the body under exactly this key, or None."""
    return next((record.body for record in unpack(reader.get(key))), None)
