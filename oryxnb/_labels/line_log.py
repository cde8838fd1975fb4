"""An append-only JSON Lines file that users keep in git. Both labels and tags are stored this way.

Each line either adds an entry or undoes an earlier one. No line is ever rewritten, so two kernels can append at once,
and any git merge that keeps the lines of both sides, in any order, is correct.
"""

import datetime as dt
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from oryxnb._core.errors import StoreError
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._store import keys

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Entries(Generic[Entry]):
    """The entries that have not been undone, oldest first, and the numbers of the lines that could not be read."""

    active: list[Entry]
    unreadable: list[int]


class LineLog(Generic[Entry]):
    """An append-only JSON Lines file of entries.

    Args:
        noun: What an entry is called in error messages.
        max_version: The highest line version that this code can read.
        decode: Builds an entry from a line's fields, or raises ValueError.
    """

    def __init__(self, path: Path, *, noun: str, max_version: int, decode: Callable[[dict[str, Any]], Entry]) -> None:
        self.path = path
        self._noun = noun
        self._max_version = max_version
        self._decode = decode

    def stamp(self) -> tuple[int, ...] | None:
        """Return a value that changes whenever the file changes, without reading the file."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns, status.st_ino

    def read(self) -> Entries[Entry]:
        try:
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        except OSError as error:
            raise StoreError(f"Could not read the {self._noun}s in {self.path}: {error}.") from error
        entries: dict[str, Entry] = {}
        undone: set[str] = set()
        unreadable = []
        for number, line in enumerate(lines, 1):
            try:
                fields = json.loads(line.strip() or "null")
                if fields is None:
                    continue
                if fields["v"] > self._max_version:
                    raise StoreError(f"{self.path} has {self._noun}s from a newer oryxnb. Upgrade to read them.")
                if "undo" in fields:
                    undone.add(fields["undo"])
                else:
                    entries[fields["id"]] = self._decode(fields)
            except (ValueError, KeyError, TypeError):
                unreadable.append(number)
        # A merge in git can put lines in any order, and ids sort by time.
        return Entries([entries[key] for key in sorted(entries) if key not in undone], unreadable)

    def append(self, lines: Iterable[dict[str, Any]]) -> None:
        """Append the lines, adding a time and an id to each.

        They go in a single append-mode write, which the operating system does not interleave with another process's.
        """
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        stamped = (line | {"time": now, "id": keys.new_id()} for line in lines)
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in stamped)
        if not text:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                # A crash can leave the last line unterminated, and the new lines must not be joined to it.
                file.seek(max(file.tell() - 1, 0))
                unterminated = file.read(1) not in (b"", b"\n")
                data = (b"\n" if unterminated else b"") + text.encode("utf-8", "backslashreplace")
                if file.write(data) != len(data):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise StoreError(f"The {self._noun} was not saved in {self.path}: {error}.") from error
        LABELS_WRITTEN.send()
