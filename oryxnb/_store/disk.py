"""Wraps diskcache, restricted to text keys and inline bytes. All workarounds for it and for SQLite are here."""

import json
import os
import re
import shlex
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zlib import crc32

import diskcache
from diskcache.core import DBNAME, DEFAULT_SETTINGS, METADATA, MODE_RAW

from oryxnb._core.atomic_write import PRIVATE_MODE
from oryxnb._core.errors import StoreError
from oryxnb._store import hosts

FORMAT = 1
DATABASE: str = DBNAME
MARKER = "format.json"

_SETTINGS = {
    "eviction_policy": "none",  # By default it evicts at 1 GiB while `set` still reports success.
    "cull_limit": 0,
    "sqlite_synchronous": 1,  # While it opens, diskcache commits each of its settings, and would wait for every one.
}
_SHARED_SETTINGS = {"sqlite_journal_mode": "delete", "sqlite_mmap_size": 0}
_BATCH, _WRITER_PAGES = 400, 2_000
_UPSERT = f"""INSERT INTO Cache(key, raw, store_time, access_time, mode, value)
    SELECT column1, 1, ?, ?, {MODE_RAW}, column2 FROM (VALUES {{}}) WHERE true
    ON CONFLICT(key, raw) DO UPDATE SET mode = excluded.mode, value = excluded.value, filename = NULL"""
_RANGE = "FROM Cache WHERE key >= ? AND key < ? ORDER BY key"
# SQLite's primary result codes. A plain error in one of our statements means that the tables have been altered.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
_NOT_WRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


class Damaged(StoreError):
    """The store's files are corrupt or have been altered."""

    @classmethod
    def of(cls, folder: Path, cause: object) -> "Damaged":
        return cls(
            f"The store at {folder} is damaged ({cause}). To save what can still be read, run"
            f" `oryxnb store --repair --store {shlex.quote(str(folder))}`, which keeps the damaged file."
        )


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
        """Do nothing, since no row that oryxnb writes refers to a file."""


def _result_code(error: BaseException) -> int | None:
    extended: int | None = getattr(error, "sqlite_errorcode", None)
    return None if extended is None else extended & 0xFF


@contextmanager
def translate_errors(folder: Path, action: str) -> Iterator[None]:
    """Turn an error from the database or the disk into a `StoreError` that says how to fix it."""
    try:
        yield
    except StoreError:
        raise
    except (sqlite3.Error, OSError, UnicodeError, diskcache.Timeout) as error:
        # Python itself raises, with no code, for a key or a schema that is not text.
        undecodable = isinstance(error, UnicodeError) or "Could not decode" in str(error)
        if undecodable or _result_code(error) in _DAMAGE:
            raise Damaged.of(folder, str(error)[:80]) from error
        cause = "another process kept it locked" if isinstance(error, diskcache.Timeout) else error
        raise StoreError(
            f"Could not {action} the store at {folder}: {cause}. "
            "Check the disk's free space and the folder's permissions, or choose another folder with store=."
        ) from error


def check_format(folder: Path) -> None:
    marker = folder / MARKER
    if not (text := marker.read_bytes() if marker.exists() else b""):
        return
    try:
        newer = json.loads(text)["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Damaged.of(folder, f"{MARKER} cannot be read") from None
    if newer:
        raise StoreError(
            f"The store at {folder} was written by a newer oryxnb and was left untouched. "
            "Upgrade oryxnb, or choose another folder with store=."
        )


def _disable_wal(folder: Path) -> None:
    """Turn off the write-ahead log, which needs shared memory that a network file system cannot provide."""
    database = folder / DATABASE
    if not os.access(database, os.W_OK):
        return
    with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # An existing log is then read without shared memory.
        if db.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            if _has_table(db, "Settings"):  # diskcache would turn it on again.
                db.executemany(
                    "UPDATE Settings SET value = ? WHERE key = ?", [(v, k) for k, v in _SHARED_SETTINGS.items()]
                )
            db.execute("PRAGMA journal_mode = DELETE")


def _connect(folder: Path) -> sqlite3.Connection:
    """Open a connection for reading, which also works where nothing can be written."""
    try:
        return _connect_and_test(folder, "", "")
    except sqlite3.Error as error:
        if _result_code(error) not in _NOT_WRITABLE:
            raise
    # Readers share an index of the write-ahead log, in a file that cannot be created here. With no log, no index is
    # needed. With a log, a reader in exclusive mode keeps the index in memory.
    log = folder / f"{DATABASE}-wal"
    if log.exists() and log.stat().st_size:
        no_locks = "win32-none" if sys.platform == "win32" else "unix-none"
        return _connect_and_test(folder, f"?mode=ro&vfs={no_locks}", "PRAGMA locking_mode = EXCLUSIVE")
    return _connect_and_test(folder, "?immutable=1", "")


def _connect_and_test(folder: Path, options: str, pragma: str) -> sqlite3.Connection:
    path = folder.absolute() / DATABASE
    db = sqlite3.connect(path.as_uri() + options if options else path, timeout=60, check_same_thread=False, uri=True)
    try:
        db.execute(pragma)
        db.execute("SELECT 1 FROM sqlite_master").fetchall()
    except BaseException:
        db.close()
        raise
    return db


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def _prepare(folder: Path, opened: ExitStack) -> hosts.HostLock | None:
    """Make a store on a shared file system safe to open, until `opened` is closed."""
    lock = hosts.lock(folder, opened)
    if lock and lock.writable:
        _disable_wal(folder)
    return lock


class Reader:
    """Reads ranges of keys, which diskcache cannot do. It creates nothing, and treats a missing store as empty."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._db: sqlite3.Connection | None = None
        self._opened = ExitStack()
        with translate_errors(folder, "read"), ExitStack() as opened:
            check_format(folder)
            if (folder / DATABASE).exists():
                _prepare(folder, opened)
                db = opened.enter_context(closing(_connect(folder)))
                if _has_table(db, "Cache"):
                    self._db, self._opened = db, opened.pop_all()

    def scan(self, prefix: str) -> list[tuple[str, Any]]:
        """Return every key that starts with `prefix`, in order, with its raw value."""
        return self._select(f"key, value {_RANGE}", prefix, prefix + "\x7f")

    def iterate(self, prefix: str) -> Iterator[tuple[str, Any]]:
        """Like `scan`, but yield one row at a time."""
        if self._db is not None:
            with translate_errors(self.folder, "read"):
                yield from self._db.execute(f"SELECT key, value {_RANGE}", (prefix, prefix + "\x7f"))

    def get(self, key: str) -> list[tuple[str, Any]]:
        """Like `scan`, but for exactly this key."""
        return self._select("key, value FROM Cache WHERE key = ?", key)

    def sizes(self, prefix: str = "") -> list[tuple[str, int]]:
        """Return every key that starts with `prefix`, with the size of its row in bytes."""
        return self._select(f"key, length(key) + coalesce(length(value), 0) {_RANGE}", prefix, prefix + "\x7f")

    def count(self, prefix: str) -> int:
        """Return the number of keys that start with `prefix`."""
        return sum(count for (count,) in self._select(f"count(*) {_RANGE}", prefix, prefix + "\x7f"))

    def key_checksum(self, prefix: str) -> list[int]:
        """Return the number of keys that start with `prefix`, and a checksum of those keys. No value is read."""
        rows = self._select(f"count(*), CAST(group_concat(key) AS BLOB) {_RANGE}", prefix, prefix + "\x7f")
        count, joined = rows[0] if rows else (0, None)
        return [count, crc32(joined or b"")]

    def is_intact(self) -> bool:
        """Whether the database passes SQLite's integrity check."""
        # Newer SQLite reads an argument here as a table's name, and not as a limit.
        return self._select("* FROM pragma_integrity_check LIMIT 1") == [("ok",)]

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Hide other processes' writes for the duration of the block."""
        if self._db is None:
            yield
            return
        self._db.execute("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    def _select(self, query: str, *values: str) -> list[Any]:
        if self._db is None:
            return []
        with translate_errors(self.folder, "read"):
            return self._db.execute(f"SELECT {query}", values).fetchall()

    def close(self) -> None:
        self._db = None
        self._opened.close()


class Cache:
    """Writes to the store, creating it if necessary. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with translate_errors(folder, "open"), ExitStack() as opened:
            check_format(folder)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # In a folder that holds other things too, hide only the store's files from git.
            ignored = (
                f"/.gitignore\n/{DATABASE}*\n/{MARKER}\n/leases\n/{hosts.FOLDER}\n" if any(folder.iterdir()) else "*\n"
            )
            self._host_lock = _prepare(folder, opened)
            check_settings(folder)
            for name, text in ((".gitignore", ignored), (MARKER, json.dumps({"format": FORMAT}))):
                if not (folder / name).exists():
                    (folder / name).touch(PRIVATE_MODE)
                    (folder / name).write_text(text)
            if not (folder / DATABASE).exists():
                (folder / DATABASE).touch(PRIVATE_MODE)  # SQLite gives its journal the same permissions.
            settings = _SETTINGS | (_SHARED_SETTINGS if self._host_lock else {})
            self._cache = opened.enter_context(closing(diskcache.Cache(str(folder), disk=_InlineBytes, **settings)))
            self._sql("PRAGMA synchronous = FULL")  # A committed call survives a power cut.
            # On macOS a plain fsync leaves the data in the drive's cache. This is not among the settings, since
            # diskcache stores those, and the first release refuses a store with one that it does not know.
            self._sql("PRAGMA fullfsync = ON")
            # A writer seldom needs a page again, so memory that holds the whole store costs more than it saves.
            self._sql("PRAGMA mmap_size = 0")
            self._sql(f"PRAGMA cache_size = {_WRITER_PAGES}")
            self._sql("PRAGMA temp_store = MEMORY")  # Each statement of many rows needs a temporary table.
            self._file = (folder / DATABASE).stat()
            self._opened = opened.pop_all()

    @property
    def _sql(self) -> Any:
        return self._cache._sql

    def _check_file_exists(self) -> None:
        """Raise if the database is gone, since SQLite would keep writing to a deleted file."""
        with suppress(FileNotFoundError):
            if os.path.samestat((self.folder / DATABASE).stat(), self._file):
                return
        raise StoreError(f"The store at {self.folder} was removed or replaced while it was in use.")

    def commit(self, items: Mapping[str, bytes | None]) -> None:
        """Write the items in one transaction. None deletes a key."""
        if self._host_lock:
            self._host_lock.check()
        with translate_errors(self.folder, "write to"), self._cache.transact():
            self._check_file_exists()
            sql, now = self._sql, time.time()
            for key in [key for key, value in items.items() if value is None]:
                sql("DELETE FROM Cache WHERE key = ?", [key])
            # Write rows as `set` does, but many per statement, since each statement has to wait for the GIL.
            upserts = (item for item in items.items() if item[1] is not None)
            while batch := list(islice(upserts, _BATCH)):
                sql(_UPSERT.format(",".join(["(?, ?)"] * len(batch))), [now, now, *chain(*batch)])

    def close(self) -> None:
        self._opened.close()


def check_settings(folder: Path) -> None:
    """Raise `Damaged` for an unknown setting, since diskcache turns settings into attributes and PRAGMAs unchecked."""
    with translate_errors(folder, "open"):
        if not (folder / DATABASE).exists():
            return
        with closing(_connect(folder)) as db:
            settings = db.execute("SELECT key, value FROM Settings").fetchall() if _has_table(db, "Settings") else []
    for key, value in settings:
        if key not in DEFAULT_SETTINGS | METADATA or not re.fullmatch(r"[\w-]+", str(value)):
            raise Damaged.of(folder, f"it holds a setting that oryxnb did not write, {str(key)[:40]!r}")
