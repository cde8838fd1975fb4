"""The table that every reader produces, and the reporting of problems in it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from oryxnb._core.errors import CaseFileError

MAX_NESTING = 100
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep, the limit. Flatten them."
# A column whose name starts like this is metadata, whatever the inputs are.
METADATA_PREFIX = "__metadata:"
# The row key for the evaluators that the row's cells define. It is not listed among the columns.
EVALUATORS = "\0evaluators"
# Keys of a dataset file whose lists hold no cases.
_NOT_CASES = ("evaluators", "report_evaluators", "defaultTest", "providers", "prompts")
_MAX_LISTED = 10


@dataclass(frozen=True, kw_only=True)
class CaseTable:
    """Rows by column name. An empty cell is None.

    Attributes:
        source: What to call the table in a message, such as the file's name.
        numbers: Each row's position in the source, counted in `unit`.
        keyed: Whether each row has its own keys, as in JSON, rather than sharing a header.
        typed: Whether values have types, so that empty text can be told from an empty cell.
        settings: The keys beside `cases` in a JSON or YAML file.
        notes: Remarks for the preview, such as which rows were left out.
        cautions: Possible mistakes, which appear in the preview and as warnings.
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

    def drop_columns(self, columns: Collection[str | None]) -> "CaseTable":
        rows = [{column: value for column, value in row.items() if column not in columns} for row in self.rows]
        return replace(self, columns=[column for column in self.columns if column not in columns], rows=rows)

    def location(self, index: int, column: str | None = None) -> str:
        where = f"{self.unit} {self.numbers[index]}"
        return f"{where}, column {column!r}" if column else where


class Problems:
    """Collects problems, so that one error can list several."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._messages: list[str] = []
        self._count = 0

    def add(self, location: str, message: str) -> None:
        self._count += 1
        if self._count <= _MAX_LISTED:
            self._messages.append(_format_problem(self._source, location, message))

    def raise_any(self) -> None:
        if self._count == 1:
            raise CaseFileError(self._messages[0])
        if self._count:
            more = [f"and {self._count - _MAX_LISTED:,} more"] if self._count > _MAX_LISTED else []
            raise CaseFileError("\n  ".join([f"{self._count:,} problems:", *self._messages, *more]))


def refuse(source: str, location: str, message: str) -> NoReturn:
    """Raise `CaseFileError` at once, for a problem that prevents further reading."""
    raise CaseFileError(_format_problem(source, location, message)) from None


def _format_problem(source: str, location: str, message: str) -> str:
    return f"{source}, {location}: {message}" if location else f"{source}: {message}"


def fold(column: str) -> str:
    """Normalise a column name, so that `Expected Output` and `expected_output` compare equal."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", column).casefold()


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def keyed_table(
    source: str, records: list[Any], numbers: list[int], unit: str, settings: dict[str, Any] | None = None
) -> CaseTable:
    """Build a table from records that each have their own keys."""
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


def find_cases(source: str, document: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """Return the path to the cases in a JSON or YAML document, and the cases.

    The cases are the document itself if it is a list, else the list under `cases`, else its only list of objects.
    """
    if isinstance(document, list):
        return (), document
    if not isinstance(document, dict):
        refuse(source, "", "this must be a list of cases, or hold one under the key 'cases'.")
    if isinstance(document.get("cases"), list):
        return ("cases",), document["cases"]
    candidates = list(_lists_of_objects(document)) if "cases" not in document else []
    if len(candidates) > 1:
        keys = ", ".join(repr(".".join(map(str, path))) for path, _ in candidates)
        refuse(source, "", f"any of {shorten(keys, 200)} could be the cases. Rename the right one to 'cases'.")
    if not candidates:
        keys = shorten(repr(list(document)))
        refuse(source, "", f"this must be a list of cases, or hold one under the key 'cases'. Its keys are {keys}.")
    return candidates[0]


def _lists_of_objects(mapping: dict[Any, Any]) -> Iterator[tuple[tuple[Any, ...], list[Any]]]:
    for key, value in mapping.items():
        if key in _NOT_CASES and (key != "prompts" or "tests" in mapping):
            continue
        if isinstance(value, dict):
            yield from (((key, *path), records) for path, records in _lists_of_objects(value))
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield (key,), value


def document_table(source: str, document: Any, lines: list[int]) -> CaseTable:
    """Build a table from a JSON or YAML document. `lines` has the line on which each case starts, if known."""
    path, records = find_cases(source, document)
    settings = {key: value for key, value in document.items() if key != path[0]} if path else {}
    if len(lines) == len(records) == len(set(lines)):
        table = keyed_table(source, records, lines, "line", settings)
    else:
        table = keyed_table(source, records, list(range(1, len(records) + 1)), "case", settings)
    if path and path != ("cases",):
        table.notes.append(f"The cases are the list under {'.'.join(map(str, path))!r}.")
    return table
