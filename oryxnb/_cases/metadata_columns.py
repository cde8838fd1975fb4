"""Case metadata: parsing its boolean columns, and building the result columns that show it.

The cases themselves are not changed to fill those columns, since their values are part of stored keys.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from oryxnb._cases.cell_values import is_blank, is_flag, parse_boolean
from oryxnb._cases.routing import looks_like_answer
from oryxnb._cases.table import CaseTable, Problems, shorten
from oryxnb._core import column_names
from oryxnb._core.column_names import HOLDOUT, SYNTHETIC
from oryxnb._core.typed_columns import split_into_columns, to_plain_data

CLASH_PREFIX = "metadata_"
Columns = dict[str, list[Any]]


def metadata_columns(cases: Sequence[Any], other_names: Collection[str]) -> Columns:
    """Return a column per metadata key. A key that clashes with another column gets the prefix `metadata_`.

    Args:
        other_names: The sweep's axes and evaluators. Reserved, input and expected columns are added here.
    """
    columns = _to_columns([_as_dict(case.metadata) for case in cases])
    taken = {*column_names.RESERVED, *other_names}
    if any(key.startswith((column_names.INPUT, column_names.EXPECTED)) for key in columns):
        taken.update(split_into_columns(column_names.INPUT, [case.inputs for case in cases]))
        taken.update(split_into_columns(column_names.EXPECTED, [case.expected_output for case in cases]))
    renamed: Columns = {}
    for key, values in columns.items():
        name = key
        while name in taken or name in renamed or (name != key and name in columns):
            name = CLASH_PREFIX + name
        renamed[name] = values
    return renamed


def nested_columns(cases: Sequence[Any]) -> Columns:
    """Return a column per key of a nested object called `metadata`, in a case's metadata or inputs.

    When names clash, every other column takes precedence over these.
    """
    return _to_columns([_nested_metadata(case) for case in cases])


def _as_dict(metadata: Any) -> dict[Any, Any]:
    value = to_plain_data(metadata)
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"metadata": value}


def _nested_metadata(case: Any) -> dict[Any, Any]:
    for part in (case.metadata, case.inputs):
        if isinstance(part, dict) and isinstance(nested := part.get("metadata"), Mapping):
            return _as_dict(nested)
    return {}


def _to_columns(rows: list[dict[Any, Any]]) -> Columns:
    keys = dict.fromkeys(key for row in rows for key in row)
    columns: Columns = {}
    for key in keys:
        values = columns.setdefault(str(key), [None] * len(rows))
        for index, row in enumerate(rows):
            if key in row:
                values[index] = row[key]
    return columns


def read_booleans(metadata: list[dict[str, Any]], table: CaseTable, problems: Problems, *, flags_only: bool) -> None:
    """Convert metadata columns to booleans in place, and report the ones that held text.

    A column is converted as a whole or not at all, so `no` stays text among `en` and `de`.
    """
    columns: dict[str, dict[int, Any]] = {}
    for index, row in enumerate(metadata):
        for key, cell in row.items():
            columns.setdefault(key, {})[index] = cell
    for key, cells in columns.items():
        flag = is_flag(str(key))
        if flags_only and not flag:
            continue
        parsed = {index: parse_boolean(cell, digits=flag) for index, cell in cells.items()}
        unparsed = [index for index, cell in cells.items() if parsed[index] is None and not is_blank(cell)]
        if not unparsed:
            for index, value in parsed.items():
                metadata[index][key] = value
            if not flag and any(isinstance(cell, str) and cell.strip() for cell in cells.values()):
                _report_conversion(str(key), table)
        elif key in (SYNTHETIC, HOLDOUT):
            for index in unparsed:
                cell_repr = shorten(repr(cells[index]))
                problems.add(table.location(index, key), f"{cell_repr} must be true, false, yes, no, 1, 0 or empty.")


def _report_conversion(column: str, table: CaseTable) -> None:
    # Text is a sheet's only way to write a boolean, so warn only for JSON, or for an answer, which is compared as text.
    may_be_unintended = table.keyed or looks_like_answer(column)
    messages = table.cautions if may_be_unintended else table.notes
    messages.append(conversion_message(column))


def conversion_message(column: str) -> str:
    return f"The texts in {column!r} became booleans. To keep them as text, pass booleans=False."
