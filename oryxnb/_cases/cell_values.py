"""The only two ways in which one cell is reinterpreted: as a boolean, and as a model's field."""

import datetime as dt
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from oryxnb._cases.table import fold, shorten
from oryxnb._core import boolean_words
from oryxnb._core.column_names import HOLDOUT, SYNTHETIC

_NESTED = {f"{kind}_type" for kind in ("list", "tuple", "set", "frozen_set", "dict", "model", "dataclass")} | {
    "sequence_str",
    "model_attributes_type",
}
_CHOICES = {"literal_error", "enum"}


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_flag(column: str) -> bool:
    """Whether a column is metadata by its name alone, with 1 and 0 for true and false."""
    return fold(column) in (SYNTHETIC, HOLDOUT) or column.lower().startswith("expect_")


def boolean(value: Any, *, digits: bool) -> bool | None:
    """The boolean that a value spells, if it spells one."""
    if not isinstance(value, str | int | float):
        return None
    word = str(value).strip().lower()
    return boolean_words.PLAIN.get(word, boolean_words.DIGITS.get(word) if digits else None)


def as_text(value: Any) -> str:
    """A typed value as someone would have typed it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def build_model(model: type[BaseModel], data: Any) -> BaseModel:
    """Validate `data`. A field of the wrong kind gets a second reading: text as JSON, or a number as text."""
    data = _from_json(data)
    try:
        return model.model_validate(data, strict=False, by_name=True)
    except ValidationError as error:
        if not isinstance(data, dict):
            raise
        again, fields = dict(data), _fields_by_spelling(model)
        for problem in error.errors():
            step = str(problem["loc"][0]) if problem["loc"] else ""
            if (key := step if step in data else fields.get(step)) not in data:
                continue
            value, kind = data[key], problem["type"]
            if value == "" if isinstance(value, str) else value is None:
                again.pop(key, None)
            elif isinstance(value, str):
                again[key] = _from_json(value) if kind in _NESTED | _CHOICES else again[key]
            elif isinstance(value, int | float | dt.date | dt.time) and kind in {"string_type", *_CHOICES}:
                again[key] = as_text(value)
    return model.model_validate(again, strict=False, by_name=True)


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fields_by_spelling(model: type[BaseModel]) -> dict[str, str]:
    return {spelling: name for name, names in spellings(model).items() for spelling in names}


def spellings(model: type[BaseModel]) -> dict[str, list[str]]:
    """The names that each field answers to: its own, then its aliases."""
    names = {}
    for name, field in model.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        names[name] = [name, *(alias for alias in aliases if isinstance(alias, str))]
    return names


def model_faults(model: type[BaseModel], error: ValidationError) -> Iterator[tuple[str | None, str]]:
    """Each fault as the field that it is in, if any, and a sentence."""
    fields = _fields_by_spelling(model)
    for problem in error.errors():
        field = fields.get(str(problem["loc"][0])) if problem["loc"] else None
        path = ".".join([model.__name__, *map(str, problem["loc"])])
        if problem["type"] == "missing":
            yield field, f"{path} has no value. Fill the cell, or give the field a default."
        else:
            fix = ' Write it as JSON, like ["a", "b"] or {"a": 1}.' if problem["type"] in _NESTED else ""
            yield field, f"{shorten(repr(problem['input']))} does not fit {path}: {problem['msg']}.{fix}"
