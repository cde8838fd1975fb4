"""Turns per-row values into the typed columns of a result's frame."""

import dataclasses
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, RootModel

_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_plain_data(value: Any) -> Any:
    """Recursively convert models and dataclasses to dicts, and enums and numpy values to plain Python values."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Enum):
        return to_plain_data(value.value)
    if isinstance(value, RootModel):
        return to_plain_data(value.root)
    if isinstance(value, BaseModel):
        return {name: to_plain_data(item) for name, item in value}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: to_plain_data(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain_data(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value


def field_column(part: str, field: Any) -> str:
    """Return a field's column name. Column names are Arrow strings, which cannot contain a lone surrogate."""
    name = f"{part}_{field}"
    return name if name.isascii() else name.encode("utf-8", "backslashreplace").decode()


def split_into_columns(part: str, values: Sequence[Any]) -> dict[str, list[Any]]:
    """Split inputs, expected values or outputs into columns: `part` for scalars, `part_<field>` for the rest.

    None is a missing value, so a column in which every value is None is left out.
    """
    kinds = set(map(type, values))
    if kinds <= _SCALARS:
        return {part: list(values)} if kinds - {type(None)} else {}
    columns: dict[str, list[Any]] = {}
    for row, raw in enumerate(values):
        value = to_plain_data(raw)
        if value is None:
            continue
        if isinstance(value, dict) and value:
            cells = {field_column(part, field): item for field, item in value.items()}
        else:
            cells = {part: value}
        for name, item in cells.items():
            if name not in columns:
                columns[name] = [None] * len(values)
            columns[name][row] = item
    return columns


def typed_series(values: Sequence[Any]) -> "pd.Series[Any]":
    """Build a series in which None is missing: nullable booleans, numbers, or else the objects unchanged."""
    kinds = set(map(type, values))
    has_missing = type(None) in kinds
    kinds.discard(type(None))
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean")
    if kinds == {int} and max(map(abs, filter(None, values)), default=0) < 2**63:
        return pd.Series(values, dtype="Int64" if has_missing else "int64")
    if kinds == {float} or (kinds == {int, float} and all(type(v) is not int or abs(v) < 1e308 for v in values)):
        return pd.Series(values, dtype="float64")
    # Text stays in object columns: Arrow strings cannot hold a lone surrogate.
    return pd.Series(values, dtype=object)
