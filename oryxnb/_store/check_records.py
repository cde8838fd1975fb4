"""What checks found of stored work, and what runs have shown about a sweep. Each is encoded and decoded here alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from oryxnb._store import keys, records
from oryxnb._store.disk import Reader

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class CheckRecord:
    """What came of running one piece of work on its recorded replies.

    Attributes:
        work: The prefix of that work's records.
        stale: The ids of records that no longer count.
        part: What had changed, as a bill names it, and `reason` a sentence that quotes the difference.
        again: Whether it had also changed at the check before.
        cost: The likely dollars of the requests that it has yet to send.
        libraries: The versions under which it passed.
    """

    id: str
    work: str
    stale: Sequence[str] = ()
    part: str = ""
    reason: str = ""
    again: bool = False
    cost: float | None = None
    libraries: str | None = None

    def packed(self, arm: str) -> tuple[str, bytes]:
        return records.pack(keys.under(keys.CHECK, arm, self.id), {"version": VERSION, **asdict(self)})

    @classmethod
    def of(cls, body: dict[str, Any]) -> "CheckRecord":
        return cls(**{each.name: body[each.name] for each in fields(cls) if each.name in body})


def fact(sweep: str, name: str, **body: Any) -> tuple[str, bytes]:
    """The record that replaces what was known under this name."""
    return records.pack(keys.under(keys.FACT, keys.digest(sweep), name), {"version": VERSION, **body})


def facts(reader: Reader, name: str, sweep: str | None = None) -> list[dict[str, Any]]:
    """Those whose names start so, of one sweep or of all."""
    prefix = f"{keys.FACT}/" if sweep is None else keys.under(keys.FACT, keys.digest(sweep))
    found = (body for key, body in records.read(reader, prefix) if key.split("/")[2].startswith(name))
    return [body for body in found if body["version"] <= VERSION]
