"""Reads document ids from an output or an expected value, by a path that may have wildcards."""

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import pandas as pd
from pydantic import AnyUrl

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb.checks._paths import UnreadableValue, fields_of, lookup, short_repr, unwrap

_MAX_PATHS_LISTED = 12


class MissingPath(SetupError):
    """A value has nothing at a path."""


class Found(NamedTuple):
    """A value at a path. If a wildcard led to it, it is in the item `position`, from 1, of the list at `parent`."""

    value: Any
    parent: str = ""
    position: int | None = None


def _join(*steps: object) -> str:
    return ".".join(filter(None, map(str, steps)))


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def parse_container(value: Any) -> Any:
    """Return the list or dict that a text holds, as JSON or as pandas writes one to a CSV file."""
    if not isinstance(value := unwrap(value), str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError):
        return json.loads(value)
    # Python would join the items of numpy's ['a' 'b'] into one.
    if not re.search(r"""['"]\s+['"]""", value):
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(value.strip())
    return value


def _find(value: Any, path: str, walked: str = "") -> Iterator[Found]:
    head, wildcard, tail = (part.strip(".") for part in path.partition("*"))
    value = parse_container(lookup(parse_container(value), head) if head else value)
    if not wildcard:
        yield Found(value)
    elif not _is_blank(value):
        if not isinstance(value, list | tuple):
            raise LookupError(head)
        parent = _join(walked, head)
        for index, item in enumerate(value):
            for found in _find(item, tail, _join(parent, index)) if tail else [Found(item)]:
                yield found if found.position else Found(found.value, parent, index + 1)


def _paths_in(value: Any, path: str = "") -> Iterator[str]:
    if fields := fields_of(value := unwrap(value)):
        for name, item in fields.items():
            yield from _paths_in(item, _join(path, name))
    elif isinstance(value, list | tuple) and value:
        yield from _paths_in(value[0], _join(path, "*"))
    elif path and value is not None:
        yield path


class IdReader:
    """Reads the ids at `path` in `value`. Its errors call the value `subject`, and the path `argument`."""

    def __init__(self, value: Any, path: str, subject: str, argument: str) -> None:
        self._value, self._path, self._subject, self._argument = parse_container(value), path, subject, argument

    def _advice(self) -> str:
        paths = [path for path in _paths_in(self._value) if path != self._path]
        if not paths:
            return ""
        listed = ", ".join(paths[:_MAX_PATHS_LISTED])
        return did_you_mean(self._path, paths) or f" Set {self._argument} to the path of the ids, among: {listed}."

    def _found(self, path: str) -> list[Found]:
        try:
            return list(_find(self._value, path))
        except (UnreadableValue, LookupError):
            advice = self._advice() or f" It is {short_repr(self._value)}."
            raise MissingPath(f"{self._subject} has nothing at {self._argument}{self._path!r}.{advice}") from None

    def _id(self, value: Any) -> str:
        """Return an id as text. 7, "7" and the 7.0 of a column with gaps are the same id."""
        value = unwrap(value)
        is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
        if _is_blank(value) or not (is_whole or isinstance(value, str | UUID | PurePath | AnyUrl)):
            raise SetupError(f"{self._subject} has {short_repr(value)} in place of an id.{self._advice()}")
        return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())

    def ranked(self) -> list[Found]:
        """Return the ids in their order, with any repeats."""
        found = self._found(self._path)
        if "*" not in self._path:
            value = found[0].value
            if isinstance(value, list | tuple) or _is_blank(value):
                found = self._found(_join(self._path, "*"))
            elif isinstance(value, set | frozenset):
                raise SetupError(f"{self._subject} has a set of ids, which has no order. Return a list, best first.")
            elif isinstance(value, str) and re.search(r"[,;|\n]|^\[.*\]$", value.strip()):
                # Splitting would be a guess: "Paris, Texas" is one title, and "Paris" is another.
                raise SetupError(
                    f"{self._subject} has {short_repr(value)}, which could be one id or several."
                    ' Give a list, or in a cell write JSON, like ["a", "b"].'
                )
        return [item._replace(value=self._id(item.value)) for item in found]

    def grades(self) -> dict[str, float]:
        """Return the grade of each relevant id. It is 1 unless the ids are the keys of a mapping."""
        if _is_blank(self._value):
            return {}
        value = None if "*" in self._path else self._found(self._path)[0].value
        if isinstance(value, set | frozenset):
            return dict.fromkeys(sorted(map(self._id, value)), 1.0)
        if not isinstance(value, Mapping):
            return {item.value: 1.0 for item in self.ranked()}
        grades = {}
        for key, grade in value.items():
            try:
                number = 0.0 if _is_blank(grade) else float(grade)
            except (TypeError, ValueError):
                number = math.nan
            if not math.isfinite(number):
                raise SetupError(
                    f"{self._subject} has {short_repr(grade)} in place of a grade for {key!r}.{self._advice()}"
                )
            if number > 0:
                grades[self._id(key)] = number
        return grades
