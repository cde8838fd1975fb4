"""diskcache, held to text keys and inline bytes. Every quirk of it, and of its SQLite file, is here."""

import json
import re
import sqlite3
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import DBNAME, DEFAULT_SETTINGS, METADATA, MODE_RAW

from oryxnb._errors import StoreError

FORMAT = 1
MOUNTS = Path("/proc/mounts")

_SETTINGS = {
    "eviction_policy": "none",  # By default it evicts at 1 GiB while `set` still reports success.
    "cull_limit": 0,
    "sqlite_synchronous": 2,  # FULL: a committed call survives a power cut.
}
_BATCH = 400
_UPSERT = """INSERT INTO Cache(key, raw, store_time, access_time, mode, value) VALUES {}
    ON CONFLICT(key, raw) DO UPDATE SET mode = excluded.mode, value = excluded.value, filename = NULL"""
_NETWORK = ("nfs", "cifs", "smb", "afs", "9p", "lustre", "ceph", "gpfs", "fuse.sshfs", "fuse.gcs", "fuse.s3")


class _InlineBytes(diskcache.Disk):  # type: ignore[misc]
    """Never pickles, unpickles, or follows a row to a file."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: Any, raw: Any) -> Any:
        return key

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: Any, value: Any, read: bool) -> Any:
        return value

    def remove(self, file_path: Any) -> None:
        """No row of ours names a file, so there is none to remove."""


@contextmanager
def _explained(folder: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except (sqlite3.Error, OSError, diskcache.Timeout) as error:
        cause = "another process kept it locked" if isinstance(error, diskcache.Timeout) else error
        raise StoreError(
            f"Could not {doing} the store at {folder}: {cause}. "
            "Check the disk's free space and the folder's permissions, or choose another folder with store=."
        ) from error


def _check_format(folder: Path) -> None:
    marker = folder / "format.json"
    if not (text := marker.read_bytes() if marker.exists() else b""):
        return
    try:
        newer = json.loads(text)["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{marker} is damaged. Delete it, or choose another folder with store=.") from None
    if newer:
        raise StoreError(
            f"The store at {folder} was written by a newer oryxnb and was left untouched. "
            "Upgrade oryxnb, or choose another folder with store=."
        )


def _warn_if_remote(folder: Path) -> None:
    lines = MOUNTS.read_text(errors="replace").splitlines() if MOUNTS.exists() else []
    mounts = {place.replace("\\040", " "): kind for _, place, kind, *_ in map(str.split, lines)}
    kind = next((mounts[str(p)] for p in (folder, *folder.parents) if str(p) in mounts), "")
    if kind.startswith(_NETWORK) or folder.drive.startswith("\\\\"):
        warnings.warn(
            f"The store at {folder} is on a network file system, where SQLite's locks are unreliable. "
            "Point store= or ORYXNB_STORE at a local disk.",
            stacklevel=2,
        )


class Reader:
    """Reads ranges of keys, which diskcache cannot. It creates nothing: a missing store is an empty one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._db: sqlite3.Connection | None = None
        with _explained(folder, "read"):
            _check_format(folder)
            if (folder / DBNAME).exists():
                self._db = sqlite3.connect(folder / DBNAME, timeout=60, check_same_thread=False)
                if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'Cache'").fetchall():
                    self.close()

    def scan(self, prefix: str) -> list[tuple[str, Any]]:
        """Every key that starts with `prefix`, in order, with its raw value."""
        return self._select("key, value", prefix)

    def sizes(self, prefix: str = "") -> list[tuple[str, int]]:
        """Every key that starts with `prefix`, with the bytes that it takes."""
        return self._select("key, length(key) + coalesce(length(value), 0)", prefix)

    def stamp(self, prefix: str) -> list[Any]:
        """The number of keys that start with `prefix`, the last of them to be added, and their size."""
        return list(next(iter(self._select("count(*), max(rowid), total(length(value))", prefix)), (0, None, 0.0)))

    def _select(self, columns: str, prefix: str) -> list[Any]:
        if self._db is None:
            return []
        query = f"SELECT {columns} FROM Cache WHERE key >= ? AND key < ? ORDER BY key"
        with _explained(self.folder, "read"):
            return self._db.execute(query, (prefix, prefix + "\x7f")).fetchall()

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


class Cache:
    """Writes to the store, creating it if need be. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder, "open"):
            _check_format(folder)
            _check_settings(folder)
            _warn_if_remote(folder)
            folder.mkdir(parents=True, exist_ok=True)
            # In a folder that holds other things too, hide only our own files from git.
            ignored = f"/.gitignore\n/{DBNAME}*\n/format.json\n/leases\n" if any(folder.iterdir()) else "*\n"
            for name, text in ((".gitignore", ignored), ("format.json", json.dumps({"format": FORMAT}))):
                if not (folder / name).exists():
                    (folder / name).write_text(text)
            self._cache = diskcache.Cache(str(folder), disk=_InlineBytes, **_SETTINGS)

    def commit(self, items: Iterable[tuple[str, bytes | None]]) -> None:
        """Write the items in one transaction. None deletes a key."""
        with _explained(self.folder, "write to"), self._cache.transact():
            latest, sql, now = dict(items), self._cache._sql, time.time()
            for key in [key for key, value in latest.items() if value is None]:
                sql("DELETE FROM Cache WHERE key = ?", [key])
            # Rows as `set` writes them, but many to a statement, since each one waits its turn for the GIL.
            kept = (item for item in latest.items() if item[1] is not None)
            while batch := list(islice(kept, _BATCH)):
                rows = ",".join([f"(?, 1, {now}, {now}, {MODE_RAW}, ?)"] * len(batch))
                sql(_UPSERT.format(rows), list(chain(*batch)))

    def close(self) -> None:
        self._cache.close()


def _check_settings(folder: Path) -> None:
    """diskcache turns rows of its Settings table into attributes and PRAGMAs, unchecked."""
    if not (folder / DBNAME).exists():
        return
    with closing(sqlite3.connect(folder / DBNAME, timeout=60)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'Settings'").fetchall():
            return
        for key, value in db.execute("SELECT key, value FROM Settings").fetchall():
            if key not in DEFAULT_SETTINGS | METADATA or not re.fullmatch(r"[\w-]+", str(value)):
                raise StoreError(
                    f"The store at {folder} holds a setting that oryxnb did not write ({str(key)[:40]!r}), "
                    "so it was not opened. Choose another folder with store=."
                )
