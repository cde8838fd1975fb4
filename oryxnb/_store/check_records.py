"""Encodes and decodes the outcomes of checks on stored work, and the facts that runs have shown about a sweep."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from oryxnb._store import keys, records
from oryxnb._store.disk import Reader

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class CheckRecord:
    """The outcome of running one piece of work on its recorded replies. The field names are stored.

    Attributes:
        work: The prefix of that work's records.
        stale: The ids of the records that the check invalidated.
        part: What had changed, as a bill names it.
        reason: A sentence that quotes the difference.
        again: Whether the work had also changed at the previous check.
        cost: The estimated cost in dollars of the requests that the work has yet to send.
        libraries: A digest of the library versions under which the check passed.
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
        return cls(**records.known_fields(cls, body))


def pack_fact(sweep: str, name: str, **body: Any) -> tuple[str, bytes]:
    """Pack a fact about a sweep. It replaces any earlier fact with this name."""
    return records.pack(keys.under(keys.FACT, keys.digest(sweep), name), {"version": VERSION, **body})


def read_facts(reader: Reader, name: str, sweep: str | None = None) -> list[dict[str, Any]]:
    """Return the facts whose names start with `name`, for one sweep or for all."""
    prefix = f"{keys.FACT}/" if sweep is None else keys.under(keys.FACT, keys.digest(sweep))
    bodies = (body for key, body in records.read(reader, prefix) if key.split("/")[2].startswith(name))
    return [body for body in bodies if body["version"] <= VERSION]
