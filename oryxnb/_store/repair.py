"""Builds a valid store from what can still be read of a damaged one.

Rows are also read directly from the file's pages, which SQLite refuses to do once a parent page is lost. The layout is
that of SQLite's "Database File Format". False matches are harmless, since every record has a checksum.
"""

import datetime as dt
import mmap
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oryxnb._core.errors import StoreError
from oryxnb._store import disk, kinds, records
from oryxnb._store.leases import exclusive_use

_DEFAULT_PAGE_SIZE = 4096
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 0x0D, 0x0A, 0x02
_LOG_HEADER, _FRAME_HEADER = 32, 24
# The bytes that a value takes, for the types that are not text or a blob.
_FIXED_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)

_BATCH = 2000


def salvage_rows(database: Path, log: Path) -> Iterator[tuple[str, bytes | None]]:
    """Yield the key and value of each row that can be found, and each key that an index lists with the value None."""
    if not database.stat().st_size:
        return
    with database.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pages = _Pages(data, log.read_bytes() if log.exists() else b"")
        for number in range(2, pages.count + 1):  # The first page holds the schema.
            page = pages.get(number)
            if len(page) < pages.size or page[0] not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR):
                continue
            start = 12 if page[0] == _INDEX_INTERIOR else 8
            cells = min(int.from_bytes(page[3:5]), (pages.size - start) // 2)
            for offset in struct.unpack_from(f">{cells}H", page, start):
                with suppress(IndexError, UnicodeError):
                    columns = _columns(pages.payload(page, offset))
                    # A row starts with its number and ends with its value. An index's entry starts with its key.
                    yield (columns[1].decode(), columns[-1]) if page[0] == _TABLE_LEAF else (columns[0].decode(), None)


class _Pages:
    """The pages of a database. Pages in its write-ahead log replace the older ones."""

    def __init__(self, data: mmap.mmap, log: bytes) -> None:
        self._data = data
        stated = int.from_bytes(data[16:18])
        self.size = stated if stated >= 512 and stated.bit_count() == 1 else _DEFAULT_PAGE_SIZE
        self._logged: dict[int, bytes] = {}
        pending, step = {}, _FRAME_HEADER + self.size
        for at in range(_LOG_HEADER, len(log) - step + 1, step):
            if log[at + 8 : at + 16] != log[16:24]:  # Another salt: the frame is left over from an earlier log.
                continue
            number, committed_size = struct.unpack_from(">II", log, at)
            pending[number] = log[at + _FRAME_HEADER : at + step]
            if committed_size:
                self._logged |= pending
                pending = {}
        self.count = len(data) // self.size + len(self._logged)

    def get(self, number: int) -> bytes:
        return self._logged.get(number) or self._data[(number - 1) * self.size : number * self.size]

    def payload(self, page: bytes, at: int) -> bytes:
        """Return a cell's record: the part on this page, then the chain of pages that it overflows to."""
        length, at = _varint(page, at + 4 if page[0] == _INDEX_INTERIOR else at)
        if page[0] == _TABLE_LEAF:
            _, at = _varint(page, at)
        max_local = self.size - 35 if page[0] == _TABLE_LEAF else (self.size - 12) * 64 // 255 - 23
        if length <= max_local:
            return page[at : at + length]
        min_local = (self.size - 12) * 32 // 255 - 23
        local = min_local + (length - min_local) % (self.size - 4)
        local = local if local <= max_local else min_local
        parts, next_page = [page[at : at + local]], int.from_bytes(page[at + local : at + local + 4])
        seen = set[int]()
        while next_page and next_page not in seen and len(seen) * (self.size - 4) < length - local:
            seen.add(next_page)
            overflow = self.get(next_page)
            next_page = int.from_bytes(overflow[:4])
            parts.append(overflow[4:])
        return b"".join(parts)[:length]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at offset `at`, and the offset at which it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9


def _columns(record: bytes) -> list[bytes]:
    header_end, at = _varint(record, 0)
    columns, start = [], header_end
    while at < header_end:
        serial_type, at = _varint(record, at)
        size = _FIXED_SIZES[serial_type] if serial_type < 12 else (serial_type - 12) // 2
        columns.append(record[start : start + size])
        start += size
    return columns


@dataclass(frozen=True, kw_only=True)
class Repair:
    """The numbers of calls, scores, judgements and runs that were `saved`, and that are known to be `lost`.

    Attributes:
        damaged_file: The path of an unchanged copy of the damaged database.
    """

    saved: dict[str, int]
    lost: dict[str, int]
    damaged_file: Path


def repair(folder: Path) -> Repair | None:
    """Replace a store's database with one that has all its valid records. Return None if nothing is damaged."""
    database = folder / disk.DATABASE
    with disk.translate_errors(folder, "repair"):
        if not database.exists():
            raise StoreError(f"There is no store at {folder}.")
        with suppress(disk.Damaged):  # A newer store is refused, but a damaged marker is written again.
            disk.check_format(folder)
        with exclusive_use(folder, "repaired"):
            if _is_undamaged(folder):
                return None
            with tempfile.TemporaryDirectory(prefix=f"{disk.DATABASE}.repair-", dir=folder) as draft:
                saved, seen = _copy_valid_records(database, Path(draft))
                damaged_file = _swap(folder, Path(draft))
    return Repair(saved=kinds.count_by_noun(saved), lost=kinds.count_by_noun(seen - saved), damaged_file=damaged_file)


def _is_worth_saving(key: str) -> bool:
    """Whether a key is worth saving. Caches are not, since they are rebuilt. A kind from a later release is."""
    kind = kinds.kind_of(key)
    return kind is None or kind.check is not None


def _is_undamaged(folder: Path) -> bool:
    try:
        disk.check_settings(folder)
        with records.reading(folder) as reader:
            return reader.is_intact() and all(
                records.is_valid(*row) for row in reader.iterate("") if _is_worth_saving(row[0])
            )
    except disk.Damaged:
        return False


def _copy_valid_records(database: Path, draft: Path) -> tuple[set[str], set[str]]:
    """Copy the valid records. Return the keys that were copied, and all the keys of which there was a trace."""
    saved, seen = set[str](), set[str]()
    rows = salvage_rows(database, Path(f"{database}-wal"))
    with closing(disk.Cache(draft)) as cache:
        while batch := list(islice(rows, _BATCH)):
            seen.update(key for key, _ in batch if (kind := kinds.kind_of(key)) and kind.matches_key(key))
            valid = [(key, value) for key, value in batch if _is_worth_saving(key) and records.is_valid(key, value)]
            saved.update(key for key, _ in valid)
            cache.commit(dict(valid))
    return saved, seen


def _swap(folder: Path, draft: Path) -> Path:
    """Put the new database in place. If this is interrupted, the old one is still complete under one of its names."""
    database = folder / disk.DATABASE
    backup = folder / f"{disk.DATABASE}.damaged-{dt.datetime.now():%y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    shutil.copy(database, backup)
    for ending in ("-wal", "-journal"):
        with suppress(FileNotFoundError):
            os.replace(f"{database}{ending}", f"{backup}{ending}")
    (folder / f"{disk.DATABASE}-shm").unlink(missing_ok=True)
    shutil.copymode(database, draft / disk.DATABASE)
    for name in (disk.DATABASE, disk.MARKER):
        (draft / name).replace(folder / name)
    return backup
