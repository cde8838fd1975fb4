"""What every reader produces, and how faults in it are reported."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from oryxnb._core.errors import CaseFileError

MAX_NESTING = 100
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep, the limit. Flatten them."
# A column whose name starts like this is metadata, whatever the inputs are.
METADATA_PREFIX = "__metadata:"
# Where a row keeps the evaluators that its cells spelled. It is no column.
EVALUATORS = "\0evaluators"
# Keys of a dataset file whose lists hold no cases.
_NOT_CASES = ("evaluators", "report_evaluators", "defaultTest", "providers", "prompts")
_LISTED = 10


@dataclass(frozen=True, kw_only=True)
class CaseTable:
    """Rows by column name. An empty cell is None.

    Attributes:
        source: What to call the table in a message, such as the file's name.
        numbers: Where each row is, counted in `unit`.
        keyed: Whether each row spelled its own keys, as in JSON, rather than sharing a header.
        typed: Whether values have types, so that empty text can be told from an empty cell.
        settings: The keys beside `cases` in a JSON or YAML file.
        notes: What was left out, for the preview.
        cautions: What may not be as the user meant, for the preview and a warning.
        notices: Cautions that the bill repeats. A copy of a table shares these three lists with it.
    """

    source: str
    columns: list[str]
    rows: list[dict[str, Any]]
    numbers: list[int]
    unit: str = "line"
    keyed: bool = False
    typed: bool = True
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def without(self, columns: Collection[str | None]) -> "CaseTable":
        rows = [{column: value for column, value in row.items() if column not in columns} for row in self.rows]
        return replace(self, columns=[column for column in self.columns if column not in columns], rows=rows)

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
) -> CaseTable:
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
    return CaseTable(
        source=source,
        columns=list(dict.fromkeys(map(str, columns))),
        rows=records,
        numbers=numbers,
        unit=unit,
        keyed=True,
        settings=settings or {},
    )


def case_list_in(source: str, document: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The cases in a JSON or YAML document, and the keys that lead to them.

    They are the document itself, else the list under `cases`, else its only list of objects.
    """
    if isinstance(document, list):
        return (), document
    if not isinstance(document, dict):
        refuse(source, "", "this must be a list of cases, or hold one under the key 'cases'.")
    if isinstance(document.get("cases"), list):
        return ("cases",), document["cases"]
    found = list(_lists_of_objects(document)) if "cases" not in document else []
    if len(found) > 1:
        keys = ", ".join(repr(".".join(map(str, path))) for path, _ in found)
        refuse(source, "", f"any of {shorten(keys, 200)} could be the cases. Rename the right one to 'cases'.")
    if not found:
        keys = shorten(repr(list(document)))
        refuse(source, "", f"this must be a list of cases, or hold one under the key 'cases'. Its keys are {keys}.")
    return found[0]


def _lists_of_objects(mapping: dict[Any, Any]) -> Iterator[tuple[tuple[Any, ...], list[Any]]]:
    for key, value in mapping.items():
        if key in _NOT_CASES and (key != "prompts" or "tests" in mapping):
            continue
        if isinstance(value, dict):
            yield from (((key, *path), found) for path, found in _lists_of_objects(value))
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield (key,), value


def document_table(source: str, document: Any, lines: list[int]) -> CaseTable:
    """The table in a JSON or YAML document. `lines` are those on which its cases open, if that is known."""
    path, records = case_list_in(source, document)
    settings = {key: value for key, value in document.items() if key != path[0]} if path else {}
    if len(lines) == len(records) == len(set(lines)):
        table = keyed_table(source, records, lines, "line", settings)
    else:
        table = keyed_table(source, records, list(range(1, len(records) + 1)), "case", settings)
    if path and path != ("cases",):
        table.notes.append(f"The cases are the list under {'.'.join(map(str, path))!r}.")
    return table
