"""Reads predicted and actual values as classes or as sets of labels, however each column spells them."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._core.typed_columns import plain
from oryxnb._metrics import cells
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
        if are_sets := _are_sets(true, said):
            true, said = (list(map(_parsed, values)) for values in (true, said))
            whole = {class_name(label) for value in (*true, *said) if isinstance(value, list) for label in value}
            true, said = ([_separated(value, whole) for value in values] for values in (true, said))
            if _are_indicators(true):
                true, said = (list(map(_indicated, values)) for values in (true, said))
        else:
            _refuse_unrelated(true, said)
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
    return codes, [list(value) if isinstance(value, set | frozenset) else plain(value) for value in distinct]


def _parsed(value: Any) -> Any:
    """A list that a CSV has as text: in JSON, or as Python or numpy prints it."""
    if not isinstance(value, str) or not re.fullmatch(r"\s*(\[.*\]|\{[^:]*\})\s*", value, re.DOTALL):
        return value
    with suppress(ValueError, RecursionError):
        return list(json.loads(value))
    inside = value.strip()[1:-1]
    if quoted := re.findall("'([^']*)'" + '|"([^"]*)"', inside):
        return ["".join(groups) for groups in quoted]
    return inside.split() if re.fullmatch(r"[\d.\s]+", inside) else _parts(inside)


def _parts(text: str) -> list[str]:
    return [label for part in re.split("[,;|]", text) if (label := part.strip())]


def _are_sets(actual: list[Any], predicted: list[Any]) -> bool:
    """A model's text alone never says so: "billing, shipping" may be a hedge, where one class was asked for."""
    if any(isinstance(value, list) for value in (*map(_parsed, actual), *predicted)):
        return True
    true, said = (
        {tuple(_parts(value)) for value in values if isinstance(value, str)} for values in (actual, predicted)
    )
    # "billing; shipping" is two labels if each comes alone too, or if they come in another order.
    alone, orders = {parts[0] for parts in true | said if len(parts) == 1}, Counter(map(frozenset, true | said))
    return any(alone.issuperset(parts) or orders[frozenset(parts)] > 1 for parts in true if len(parts) > 1)


def _are_indicators(values: list[Any]) -> bool:
    """Whether these are lists of one length, with a 1 or a 0 for each label."""
    lengths = {len(_as_list(value)) for value in values}
    return len(lengths) == 1 and min(lengths) > 1 and all(map(_is_indicator, values))


def _is_indicator(value: Any) -> bool:
    return isinstance(value, list) and all(class_name(each) in ("0", "1", "False", "True") for each in value)


def _indicated(value: Any) -> Any:
    """The labels that such a list marks, by their index."""
    return [index for index, each in enumerate(value) if cells.as_flag(each)] if _is_indicator(value) else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _separated(value: Any, whole: set[str]) -> Any:
    """A text such as "billing, shipping" as a list, unless some list has it as one label."""
    return _parts(value) if isinstance(value, str) and value not in whole else value


def _refuse_unrelated(actual: list[Any], predicted: list[Any]) -> None:
    are_booleans = predicted and all(isinstance(value, bool) for value in predicted)
    if are_booleans and actual and all(cells.as_flag(value) is None for value in actual):
        raise SetupError(
            f"The predictions are True or False, and the actual classes are {', '.join(map(repr, actual[:5]))}, so none"
            f" could match. Say which is True, as in actual=lambda df: df['expected'] == {actual[0]!r}."
        )


def _calls_for_flags(values: list[Any], others: list[Any]) -> bool:
    """Whether these are booleans, or are true and false in a spelling that none of the others has."""
    if not values or any(cells.as_flag(value) is None for value in values):
        return False
    spelled = {class_name(other) for other in others if cells.as_flag(other) is not None}
    differs = bool(spelled) and spelled.isdisjoint(map(class_name, values))
    return differs or all(isinstance(value, bool) for value in values)
