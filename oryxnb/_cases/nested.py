"""Paths such as `item.answers.text`, which name a value inside a row's objects."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from oryxnb._cases.table import CaseTable, fold

_ABSENT = object()
_Steps = tuple[Any, ...]


def with_paths(table: CaseTable, names: Iterable[str]) -> CaseTable:
    """The table with a column for each name that is a path into its rows.

    The value is moved, not copied, so that an answer does not stay inside an object that becomes an input.
    """
    columns = set(map(fold, table.columns))
    paths = [name for name in dict.fromkeys(names) if "." in name and fold(name) not in columns]
    if not paths:
        return table
    rows = []
    for row in table.rows:
        found = {path: place for path in paths if (place := _follow(row, path.split(".")))}
        rest = _without(row, [steps for steps, _ in found.values()])
        rows.append(({} if rest is _ABSENT else rest) | {path: value for path, (_, value) in found.items()})
    present = {key for row in rows for key in row}
    return replace(table, rows=rows, columns=[name for name in (*table.columns, *paths) if name in present])


def _follow(value: Any, names: list[str]) -> tuple[_Steps, Any] | None:
    """The keys and positions that the names stand for, and what is there."""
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


def _without(value: Any, paths: list[_Steps]) -> Any:
    """A copy of `value` that lacks what the paths lead to, and whatever that leaves empty."""
    if not paths:
        return value
    if () in paths:
        return _ABSENT
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        rest = _without(item, [steps[1:] for steps in paths if steps[0] == key])
        if rest is not _ABSENT:
            kept[key] = rest
    if not kept:
        return _ABSENT
    return kept if isinstance(value, dict) else list(kept.values())


def paths_in(row: Mapping[str, Any], depth: int = 4) -> Iterator[str]:
    """The row's keys, each followed by the paths into it, to this depth."""
    for key, value in row.items():
        yield str(key)
        if isinstance(value, dict) and depth > 1:
            yield from (f"{key}.{path}" for path in paths_in(value, depth - 1))
