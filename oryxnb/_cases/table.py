"""What every reader produces, and how faults in it are reported."""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from oryxnb._errors import CaseFileError

MAX_NESTING = 100
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep, the limit. Flatten them."
_LISTED = 10


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows by column name. An empty cell is None.

    Attributes:
        source: What to call the table in a message, such as the file's name.
        numbers: Where each row is, counted in `unit`.
        keyed: Whether each row spelled its own keys, as in JSON, rather than sharing a header.
        settings: The keys beside `cases` in a JSON or YAML file.
        notes: What was left out, for the preview.
        cautions: What may not be as the user meant, for the preview and a warning.
    """

    source: str
    columns: list[str]
    rows: list[dict[str, Any]]
    numbers: list[int]
    unit: str = "line"
    keyed: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def place(self, index: int, column: str | None = None) -> str:
        where = f"{self.unit} {self.numbers[index]}"
        return f"{where}, column {column!r}" if column else where


class Problems:
    """Collects faults, so that one error can list several."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._listed: list[str] = []
        self._count = 0

    def add(self, place: str, message: str) -> None:
        self._count += 1
        if self._count <= _LISTED:
            self._listed.append(_located(self._source, place, message))

    def raise_any(self) -> None:
        if self._count == 1:
            raise CaseFileError(self._listed[0])
        if self._count:
            more = [f"and {self._count - _LISTED:,} more"] if self._count > _LISTED else []
            raise CaseFileError("\n  ".join([f"{self._count:,} problems:", *self._listed, *more]))


def refuse(source: str, place: str, message: str) -> NoReturn:
    """Raise for a fault that makes reading on pointless."""
    raise CaseFileError(_located(source, place, message)) from None


def _located(source: str, place: str, message: str) -> str:
    return f"{source}, {place}: {message}" if place else f"{source}: {message}"


def fold(column: str) -> str:
    """What two spellings of one column have in common: `Expected Output` and `expected_output`."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", column).casefold()


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def keyed_table(
    source: str, records: list[Any], numbers: list[int], unit: str, settings: dict[str, Any] | None = None
) -> Table:
    """A table of records that each name their own keys."""
    problems = Problems(source)
    columns: dict[Any, None] = {}
    for number, record in zip(numbers, records, strict=True):
        if isinstance(record, dict):
            columns |= dict.fromkeys(record)
        else:
            problems.add(
                f"{unit} {number}",
                f'a case needs named fields, like {{"question": ...}}, not {shorten(repr(record))}.',
            )
    problems.raise_any()
    if not all(isinstance(key, str) for key in columns):
        records = [{str(key): value for key, value in record.items()} for record in records]
    return Table(
        source=source,
        columns=list(dict.fromkeys(map(str, columns))),
        rows=records,
        numbers=numbers,
        unit=unit,
        keyed=True,
        settings=settings or {},
    )


def document_table(source: str, document: Any, lines: list[int]) -> Table:
    """The table in a JSON or YAML document: a list of cases, alone or under `cases`."""
    settings = dict(document) if isinstance(document, dict) else {}
    records = settings.pop("cases", None) if isinstance(document, dict) else document
    if not isinstance(records, list):
        found = f" Its keys are {shorten(repr(list(document)))}." if isinstance(document, dict) else ""
        refuse(source, "", f"this must be a list of cases, or hold one under the key 'cases'.{found}")
    if len(lines) == len(records) == len(set(lines)):
        return keyed_table(source, records, lines, "line", settings)
    return keyed_table(source, records, list(range(1, len(records) + 1)), "case", settings)
