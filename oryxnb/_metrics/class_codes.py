"""Read predicted and actual values as classes or as sets of labels, however each column spells them."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._metrics import cells
from oryxnb._stats.intervals import Codes

NO_CLASS = -1


def class_name(value: Any, *, flags: bool = False) -> str:
    """Normalise a class to text, so that 1, 1.0 and "1" are equal. With `flags`, so are True, 1 and "yes"."""
    value = to_plain_data(value)
    if flags and (truth := cells.as_flag(value)) is not None:
        return str(truth)
    if isinstance(value, dict):
        return str(dict(sorted(value.items(), key=str)))
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return re.sub(r"^(-?\d+)\.0+\Z", r"\1", text)


@dataclass(frozen=True, kw_only=True)
class ClassCodes:
    """Each row's predicted and actual class as codes, or NO_CLASS if missing. Actual classes have the lowest codes.

    Attributes:
        members: The labels that each code stands for, by their index in `labels`. A single class has one.
        are_sets: Whether the values are unordered lists of labels.
    """

    predicted: Codes
    actual: Codes
    members: list[tuple[int, ...]]
    labels: list[str]
    are_sets: bool

    @classmethod
    def of(cls, predicted: "pd.Series[Any]", actual: "pd.Series[Any]", *, flags: bool = False) -> "ClassCodes":
        """Encode both columns. If one holds booleans, words such as "yes" in the other are read as booleans too."""
        (true_codes, true), (guessed_codes, guessed) = _encode_column(actual), _encode_column(predicted)
        if are_sets := _are_sets(true, guessed):
            true, guessed = (list(map(_parse_list, values)) for values in (true, guessed))
            listed_labels = {
                class_name(label) for value in (*true, *guessed) if isinstance(value, list) for label in value
            }
            true, guessed = (
                [_split_unless_label(value, listed_labels) for value in values] for values in (true, guessed)
            )
            if _are_indicators(true):
                true, guessed = (list(map(_indicator_to_labels, values)) for values in (true, guessed))
        else:
            _check_comparable(true, guessed)
            flags = flags or _needs_flags(true, guessed) or _needs_flags(guessed, true)
        label_sets = [{class_name(label, flags=flags) for label in _as_list(value)} for value in (*true, *guessed)]
        labels = list(dict.fromkeys(label for names in label_sets for label in sorted(names)))
        index = {label: code for code, label in enumerate(labels)}
        codes, members = cells.encode(tuple(sorted(index[name] for name in names)) for names in label_sets)
        return cls(
            predicted=np.append(codes[len(true) :], NO_CLASS)[guessed_codes],
            actual=np.append(codes[: len(true)], NO_CLASS)[true_codes],
            members=members,
            labels=labels,
            are_sets=are_sets,
        )

    @property
    def names(self) -> list[str]:
        """The display name of each code."""
        return [", ".join(sorted(self.labels[label] for label in members)) for members in self.members]


def _encode_column(series: "pd.Series[Any]") -> tuple[Codes, list[Any]]:
    """A code for each row, NO_CLASS where it is missing, and the value of each code."""
    present = series.notna().to_numpy()
    values = series[present].tolist()
    try:
        present_codes, distinct = cells.encode(values)
    except TypeError:  # Lists, sets or dicts.
        present_codes, _ = cells.encode(map(repr, values))
        distinct = [values[first] for first in np.unique(present_codes, return_index=True)[1]]
    codes = np.full(len(series), NO_CLASS)
    codes[present] = present_codes
    return codes, [list(value) if isinstance(value, set | frozenset) else to_plain_data(value) for value in distinct]


def _parse_list(value: Any) -> Any:
    """Parse a list that a CSV holds as text, in JSON or as Python or numpy prints it. Other values are unchanged."""
    if not isinstance(value, str) or not re.fullmatch(r"\s*(\[.*\]|\{[^:]*\})\s*", value, re.DOTALL):
        return value
    with suppress(ValueError, RecursionError):
        return list(json.loads(value))
    inside = value.strip()[1:-1]
    if quoted := re.findall("'([^']*)'" + '|"([^"]*)"', inside):
        return ["".join(groups) for groups in quoted]
    return inside.split() if re.fullmatch(r"[\d.\s]+", inside) else _split_labels(inside)


def _split_labels(text: str) -> list[str]:
    return [label for part in re.split("[,;|]", text) if (label := part.strip())]


def _are_sets(actual: list[Any], predicted: list[Any]) -> bool:
    """Whether the values are sets of labels. Predicted text alone does not count, since "a, b" may be a hedge."""
    if any(isinstance(value, list) for value in (*map(_parse_list, actual), *predicted)):
        return True
    true, guessed = (
        {tuple(_split_labels(value)) for value in values if isinstance(value, str)} for values in (actual, predicted)
    )
    # "billing; shipping" is two labels if each also occurs alone, or if they also occur in another order.
    alone, orders = {parts[0] for parts in true | guessed if len(parts) == 1}, Counter(map(frozenset, true | guessed))
    return any(alone.issuperset(parts) or orders[frozenset(parts)] > 1 for parts in true if len(parts) > 1)


def _are_indicators(values: list[Any]) -> bool:
    """Whether the values are lists of equal length, with a 1 or a 0 for each label."""
    lengths = {len(_as_list(value)) for value in values}
    return len(lengths) == 1 and min(lengths) > 1 and all(map(_is_indicator, values))


def _is_indicator(value: Any) -> bool:
    return isinstance(value, list) and all(class_name(item) in ("0", "1", "False", "True") for item in value)


def _indicator_to_labels(value: Any) -> Any:
    """Convert a list of 1s and 0s to the indices of its 1s."""
    return [index for index, item in enumerate(value) if cells.as_flag(item)] if _is_indicator(value) else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _split_unless_label(value: Any, labels: set[str]) -> Any:
    """Split a text such as "billing, shipping" into labels, unless it is itself one of `labels`."""
    return _split_labels(value) if isinstance(value, str) and value not in labels else value


def _check_comparable(actual: list[Any], predicted: list[Any]) -> None:
    are_booleans = predicted and all(isinstance(value, bool) for value in predicted)
    if are_booleans and actual and all(cells.as_flag(value) is None for value in actual):
        raise SetupError(
            f"The predictions are True or False, and the actual classes are {', '.join(map(repr, actual[:5]))}, so none"
            f" could match. Say which is True, as in actual=lambda df: df['expected'] == {actual[0]!r}."
        )


def _needs_flags(values: list[Any], others: list[Any]) -> bool:
    """Whether `values` are booleans, or mean true and false in a spelling that `others` do not use."""
    if not values or any(cells.as_flag(value) is None for value in values):
        return False
    spelled = {class_name(value) for value in others if cells.as_flag(value) is not None}
    differs = bool(spelled) and spelled.isdisjoint(map(class_name, values))
    return differs or all(isinstance(value, bool) for value in values)
