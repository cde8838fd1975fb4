"""An append-only JSON Lines file that people keep in git: the form of both labels and tags.

A line is an entry or takes an earlier one back. Nothing is rewritten, so two kernels can add at once, and a merge
that keeps both sides' lines, in any order, is right.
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

    standing: list[Entry]
    unreadable: list[int]


class LineLog(Generic[Entry]):
    """One such file.

    Args:
        noun: What an entry is called in messages.
        newest: The highest version of a line that this code can read.
        decode: Makes an entry of a line's fields, or raises ValueError.
    """

    def __init__(self, path: Path, *, noun: str, newest: int, decode: Callable[[dict[str, Any]], Entry]) -> None:
        self.path, self._noun, self._newest, self._decode = path, noun, newest, decode

    def stamp(self) -> tuple[int, ...] | None:
        """Differs whenever the file does."""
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
                if fields["v"] > self._newest:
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
        """Give each line its time and id. One write in append mode, which the system keeps whole beside another's."""
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        stamped = (line | {"time": now, "id": keys.new_id()} for line in lines)
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in stamped)
        if not text:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                # A crash can leave the last line unfinished, and it must not swallow the next.
                file.seek(max(file.tell() - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                data = (b"\n" if torn else b"") + text.encode("utf-8", "backslashreplace")
                if file.write(data) != len(data):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise StoreError(f"The {self._noun} was not saved in {self.path}: {error}.") from error
        LABELS_WRITTEN.send()
