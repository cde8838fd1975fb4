"""The cases' metadata: which columns are booleans, and which columns of a result it fills.

The cases themselves are not changed to fill those columns, since their values are part of stored keys.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from oryxnb._cases.answers import looks_like_answer
from oryxnb._cases.cell_values import boolean, is_blank, is_flag
from oryxnb._cases.table import CaseTable, Problems, shorten
from oryxnb._core import column_names
from oryxnb._core.column_names import HOLDOUT, SYNTHETIC
from oryxnb._core.typed_columns import plain, spread

PREFIX = "metadata_"
Columns = dict[str, list[Any]]


def metadata_columns(cases: Sequence[Any], others: Collection[str]) -> Columns:
    """A value for each case, by column. A key spelled like another column gets `metadata_` in front.

    Args:
        others: The sweep's axes and evaluators. The columns that every result or the cases fill are known here.
    """
    columns = _by_key([_own(case.metadata) for case in cases])
    taken = {*column_names.RESERVED, *others}
    if any(key.startswith((column_names.INPUT, column_names.EXPECTED)) for key in columns):
        taken.update(spread(column_names.INPUT, [case.inputs for case in cases]))
        taken.update(spread(column_names.EXPECTED, [case.expected_output for case in cases]))
    named: Columns = {}
    for key, values in columns.items():
        name = key
        while name in taken or name in named or (name != key and name in columns):
            name = PREFIX + name
        named[name] = values
    return named


def nested_columns(cases: Sequence[Any]) -> Columns:
    """Likewise for the keys of an object called `metadata`, be that in a case's metadata or among its inputs.

    Every other column chooses its name before these do.
    """
    return _by_key([_nested(case) for case in cases])


def _own(metadata: Any) -> dict[Any, Any]:
    value = plain(metadata)
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"metadata": value}


def _nested(case: Any) -> dict[Any, Any]:
    for part in (case.metadata, case.inputs):
        if isinstance(part, dict) and isinstance(nested := part.get("metadata"), Mapping):
            return _own(nested)
    return {}


def _by_key(rows: list[dict[Any, Any]]) -> Columns:
    keys = dict.fromkeys(key for row in rows for key in row)
    columns: Columns = {}
    for key in keys:
        values = columns.setdefault(str(key), [None] * len(rows))
        for index, row in enumerate(rows):
            if key in row:
                values[index] = row[key]
    return columns


def read_booleans(metadata: list[dict[str, Any]], table: CaseTable, problems: Problems, *, flags_only: bool) -> None:
    """Turn metadata columns into booleans in place, and say which held text.

    A column turns as a whole or not at all, so `no` stays text among `en` and `de`.
    """
    columns: dict[str, list[int]] = {}
    for index, row in enumerate(metadata):
        for key in row:
            columns.setdefault(key, []).append(index)
    for key, indices in columns.items():
        flag = is_flag(str(key))
        if flags_only and not flag:
            continue
        cells = {index: metadata[index][key] for index in indices}
        read = {index: boolean(cell, digits=flag) for index, cell in cells.items()}
        others = [index for index in indices if read[index] is None and not is_blank(cells[index])]
        if not others:
            for index, value in read.items():
                metadata[index][key] = value
            if not flag and any(isinstance(cell, str) and cell.strip() for cell in cells.values()):
                _say_turned(str(key), table)
        elif key in (SYNTHETIC, HOLDOUT):
            for index in others:
                found = shorten(repr(cells[index]))
                problems.add(table.place(index, key), f"{found} must be true, false, yes, no, 1, 0 or empty.")


def _say_turned(column: str, table: CaseTable) -> None:
    # A sheet has no other way to write a boolean. JSON has, and an answer is compared with text.
    in_doubt = table.keyed or looks_like_answer(column)
    said = table.cautions if in_doubt else table.notes
    said.append(f"The texts in {column!r} became booleans. To keep them as text, pass booleans=False.")
