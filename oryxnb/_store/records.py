"""Records: what is under each key, and how it is checked on the way back.

A stored value is its version (one digit), a CRC-32 of key and body (eight hex digits), then the body as JSON.
"""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from oryxnb._fingerprint.secrets import redact_known
from oryxnb._store import keys
from oryxnb._store.disk import Reader

ID_LENGTH = len(keys.new_id())
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    """One immutable record. docs/store.md lists the fields of each kind's body."""

    key: str
    body: dict[str, Any]

    @property
    def id(self) -> str:
        return self.key[-ID_LENGTH:]

    @property
    def error(self) -> str | None:
        return self.body.get("error")


def store_folder(store: str | os.PathLike[str] | None, root: Path) -> Path:
    """The folder given, else `$ORYXNB_STORE`, else `.oryxnb` in the project root."""
    chosen = store or os.environ.get("ORYXNB_STORE") or root / ".oryxnb"
    # diskcache expands these itself, so the reader has to as well.
    return Path(os.path.expandvars(chosen)).expanduser().resolve()


def reading(folder: Path) -> AbstractContextManager[Reader]:
    """A reader that closes at the end of the block."""
    return closing(Reader(folder))


def _header(key: str, payload: bytes) -> bytes:
    return b"1%08x" % crc32(payload, crc32(key.encode()))


def pack(key: str, body: dict[str, Any]) -> tuple[str, bytes]:
    """A key and its value, ready for the writer. Known API keys are blanked on the way."""
    payload = redact_known(_to_json(body)).encode()
    return key, _header(key, payload) + payload


def as_stored(item: tuple[str, bytes]) -> Record:
    """The record exactly as a later read will give it."""
    return Record(item[0], _from_json(item[1][9:].decode())[0])


def unpack(rows: Iterable[tuple[str, Any]], damaged: Callable[[str], object] = str) -> list[Record]:
    """The sound records among the rows. `damaged` is told the key of each other one."""
    found, payloads = [], []
    for key, value in rows:
        if type(value) is bytes and value[:9] == _header(key, payload := value[9:]):
            found.append(key)
            payloads.append(payload)
        else:
            damaged(key)
    # One parse of one array is several times faster than a parse for each.
    return list(map(Record, found, json.loads(b"[%b]" % b",".join(payloads))))


def read(reader: Reader, prefix: str) -> list[Record]:
    """The sound records under a prefix, oldest first."""
    return unpack(reader.scan(prefix))


def read_one(reader: Reader, key: str) -> dict[str, Any] | None:
    """The body under exactly this key."""
    return next((record.body for record in read(reader, key) if record.key == key), None)
