"""The columns that the cases' metadata fill in a result. The cases stay as they are, since they are in keys."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from oryxnb._core import column_names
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
