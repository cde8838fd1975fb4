"""Reads rows directly from the pages of a SQLite file, which SQLite refuses to do once a parent page is lost.

The layout is that of SQLite's "Database File Format". False matches are harmless, since every
record has a checksum.
"""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_DEFAULT_PAGE_SIZE = 4096
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 0x0D, 0x0A, 0x02
_LOG_HEADER, _FRAME_HEADER = 32, 24
# The bytes that a value takes, for the types that are not text or a blob.
_FIXED_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)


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
