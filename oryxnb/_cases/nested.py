"""Paths such as `item.answers.text`, which name a value inside a row's objects."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from oryxnb._cases.table import CaseTable, fold

_ABSENT = object()
_Steps = tuple[Any, ...]


def extract_paths(table: CaseTable, names: Iterable[str]) -> CaseTable:
    """Return the table with a new column for each name that is a path into its rows.

    The value is moved, not copied, so that an answer does not stay inside an object that becomes an input.
    """
    columns = set(map(fold, table.columns))
    paths = [name for name in dict.fromkeys(names) if "." in name and fold(name) not in columns]
    if not paths:
        return table
    rows = []
    for row in table.rows:
        matches = {path: match for path in paths if (match := _resolve_path(row, path.split(".")))}
        rest = _remove_paths(row, [steps for steps, _ in matches.values()])
        if rest is _ABSENT:
            rest = {}
        rows.append(rest | {path: value for path, (_, value) in matches.items()})
    present = {key for row in rows for key in row}
    return replace(table, rows=rows, columns=[name for name in (*table.columns, *paths) if name in present])


def _resolve_path(value: Any, names: list[str]) -> tuple[_Steps, Any] | None:
    """Return the keys and indices along a path and the value at its end, or None if there is no such path."""
    steps: list[Any] = []
    for name in names:
        if isinstance(value, dict) and name in value:
            steps.append(name)
        elif isinstance(value, list) and name.removeprefix("-").isdecimal() and -len(value) <= int(name) < len(value):
            steps.append(int(name) % len(value))
        else:
            return None
        value = value[steps[-1]]
    return tuple(steps), value


def _remove_paths(value: Any, paths: list[_Steps]) -> Any:
    """Copy `value` without the items at `paths`, dropping containers that become empty."""
    if not paths:
        return value
    if () in paths:
        return _ABSENT
    remaining = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        rest = _remove_paths(item, [steps[1:] for steps in paths if steps[0] == key])
        if rest is not _ABSENT:
            remaining[key] = rest
    if not remaining:
        return _ABSENT
    return remaining if isinstance(value, dict) else list(remaining.values())


def paths_in(row: Mapping[str, Any], depth: int = 4) -> Iterator[str]:
    """Yield each key of the row, followed by the paths into its value, down to `depth` levels."""
    for key, value in row.items():
        yield str(key)
        if isinstance(value, dict) and depth > 1:
            yield from (f"{key}.{path}" for path in paths_in(value, depth - 1))
