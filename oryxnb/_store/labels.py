"""People's labels: one append-only JSON Lines file for each criterion. docs/judges.md lists the fields."""

import datetime as dt
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from oryxnb._errors import StoreError
from oryxnb._fingerprint.secrets import redact
from oryxnb._store import keys

FORMAT = 1
Source = Literal["queue", "import", "chosen"]


class Label(BaseModel, frozen=True):
    """One answer about the output whose digest is `output`. `passed` is None for a skip.

    Attributes:
        source: "queue" and "import" are random samples, and "chosen" is not.
        judge: The fingerprint of the judge at the time, and `judged` its verdict.
    """

    passed: bool | None
    case: str
    arm: str
    note: str = ""
    annotator: str
    time: str = ""
    source: Source
    input: str
    output: str
    judge: str | None = None
    judged: bool | None = None
    id: str = ""

    @property
    def item(self) -> tuple[str, str]:
        return self.input, self.output


@dataclass(frozen=True)
class Labels:
    """The labels that have not been undone, oldest first, and the numbers of the lines that could not be read."""

    standing: list[Label]
    unreadable: list[int]


class LabelLog:
    def __init__(self, folder: Path, criterion: str) -> None:
        safe = re.sub(r"[^a-z0-9_-]+", "-", criterion.lower())[:80]
        # Two criteria must not share a file, even where the file system ignores case.
        self.path = folder / (f"{safe}.jsonl" if safe == criterion else f"{safe}-{keys.digest(criterion)[:6]}.jsonl")

    def stamp(self) -> tuple[int, ...] | None:
        """Differs whenever the file does."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns, status.st_ino

    def read(self) -> Labels:
        labels, undone, unreadable = dict[str, Label](), set[str](), []
        try:
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        except OSError as error:
            raise StoreError(f"Could not read the labels in {self.path}: {error}.") from error
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line.strip() or "null")
                if entry is None:
                    continue
                if entry["v"] > FORMAT:
                    raise StoreError(f"{self.path} has labels from a newer oryxnb. Upgrade to read them.")
                if "undo" in entry:
                    undone.add(entry["undo"])
                else:
                    labels[entry["id"]] = Label(**entry)
            except (ValueError, KeyError, TypeError):
                unreadable.append(number)
        # A merge in git can put lines in any order, and ids sort by time.
        return Labels([labels[key] for key in sorted(labels) if key not in undone], unreadable)

    def add(self, *labels: Label) -> None:
        entries = [dict(label) | {"note": redact(label.note)} | _stamped() for label in labels]
        self._append([{key: v for key, v in entry.items() if v is not None or key == "passed"} for entry in entries])

    def undo(self, label: Label) -> None:
        self._append([{"undo": label.id, "case": label.case, "annotator": label.annotator} | _stamped()])

    def _append(self, entries: list[dict[str, Any]]) -> None:
        """One write in append mode, which the system keeps whole beside another process's."""
        lines = "".join(json.dumps({"v": FORMAT} | entry, ensure_ascii=False) + "\n" for entry in entries)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                file.seek(max(file.tell() - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                data = b"\n" * torn + lines.encode("utf-8", "backslashreplace")
                if file.write(data) != len(data):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise StoreError(f"The label was not saved in {self.path}: {error}.") from error


def _stamped() -> dict[str, str]:
    return {"time": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"), "id": keys.new_id()}
