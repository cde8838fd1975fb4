"""Reads predicted and actual values as classes or as sets of labels, however each column spells them."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._analysis.metrics import cells
from oryxnb._core.typed_columns import plain
from oryxnb._stats.intervals import Codes

NO_CLASS = -1


def class_name(value: Any, *, flags: bool = False) -> str:
    """A class as text, so that 1, 1.0 and a case file's "1" are one. With `flags`, so are True, 1 and "yes"."""
    value = plain(value)
    if flags and (truth := cells.as_flag(value)) is not None:
        return str(truth)
    if isinstance(value, dict):
        return str(dict(sorted(value.items(), key=str)))
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return re.sub(r"^(-?\d+)\.0+\Z", r"\1", text)


@dataclass(frozen=True, kw_only=True)
class ClassCodes:
    """Each row's two classes as codes, NO_CLASS where one is missing. The actual classes have the lowest codes.

    Attributes:
        members: The labels that each code stands for, by their index in `labels`. A single class has one.
        are_sets: Whether the values are lists, in which order does not count.
    """

    predicted: Codes
    actual: Codes
    members: list[tuple[int, ...]]
    labels: list[str]
    are_sets: bool

    @classmethod
    def of(cls, predicted: "pd.Series[Any]", actual: "pd.Series[Any]", *, flags: bool = False) -> "ClassCodes":
        """Where one column is true or false, or 1 or 0, the other's words for that are read as such."""
        (true_codes, true), (said_codes, said) = _distinct(actual), _distinct(predicted)
        if are_sets := any(isinstance(value, list) for value in (*true, *said)):
            given = {class_name(label) for value in said for label in _as_list(value)}
            true = [_separated(value, given) for value in true]
        else:
            flags = flags or _calls_for_flags(true, said) or _calls_for_flags(said, true)
        named = [{class_name(label, flags=flags) for label in _as_list(value)} for value in (*true, *said)]
        labels = list(dict.fromkeys(label for names in named for label in sorted(names)))
        index = {label: code for code, label in enumerate(labels)}
        codes, members = cells.encode(tuple(sorted(index[name] for name in names)) for names in named)
        return cls(
            predicted=np.append(codes[len(true) :], NO_CLASS)[said_codes],
            actual=np.append(codes[: len(true)], NO_CLASS)[true_codes],
            members=members,
            labels=labels,
            are_sets=are_sets,
        )

    @property
    def names(self) -> list[str]:
        """Of each code."""
        return [", ".join(sorted(self.labels[label] for label in members)) for members in self.members]


def _distinct(series: "pd.Series[Any]") -> tuple[Codes, list[Any]]:
    """A code for each row, NO_CLASS where it is missing, and the value of each code."""
    present = series.notna().to_numpy()
    values = series[present].tolist()
    try:
        found, distinct = cells.encode(values)
    except TypeError:  # Lists, sets or dicts.
        found, _ = cells.encode(map(repr, values))
        distinct = [values[first] for first in np.unique(found, return_index=True)[1]]
    codes = np.full(len(series), NO_CLASS)
    codes[present] = found
    return codes, list(map(_parsed, distinct))


def _parsed(value: Any) -> Any:
    """Any collection as a list, also where a CSV has it as text, in JSON or as pandas writes it."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return found if isinstance(found := parse(value.strip()), list) else value
    return list(value) if isinstance(value, set | frozenset) else plain(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _separated(value: Any, given: set[str]) -> Any:
    """A cell such as "billing, shipping" as a list, unless the predictions have it as one label."""
    if not isinstance(value, str) or value in given:
        return value
    return [label for part in re.split("[,;|]", value) if (label := part.strip())]


def _calls_for_flags(values: list[Any], others: list[Any]) -> bool:
    if not values or not all(isinstance(value, int | float) and value in (0, 1) for value in values):
        return False
    words = [other for other in others if cells.as_flag(other) is not None and class_name(other) not in ("0", "1")]
    return bool(words) or all(isinstance(value, bool) for value in values)
