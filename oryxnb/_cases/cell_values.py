"""Converts a cell to a boolean or to a model's field. No other conversion is applied to cells."""

import datetime as dt
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from oryxnb._cases.table import fold, shorten
from oryxnb._core import boolean_words
from oryxnb._core.column_names import HOLDOUT, SYNTHETIC

# Types of pydantic error that mean a field needs a container or a model.
_NESTED_ERRORS = {f"{kind}_type" for kind in ("list", "tuple", "set", "frozen_set", "dict", "model", "dataclass")} | {
    "sequence_str",
    "model_attributes_type",
}
_CHOICE_ERRORS = {"literal_error", "enum"}


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_flag(column: str) -> bool:
    """Whether a column is metadata by its name alone, with 1 and 0 for true and false."""
    return fold(column) in (SYNTHETIC, HOLDOUT) or column.lower().startswith("expect_")


def parse_boolean(value: Any, *, digits: bool) -> bool | None:
    """Parse a word such as `yes` or `false`, and also 1 or 0 with `digits`. Return None for any other value."""
    if not isinstance(value, str | int | float):
        return None
    word = str(value).strip().lower()
    return boolean_words.PLAIN.get(word, boolean_words.DIGITS.get(word) if digits else None)


def as_text(value: Any) -> str:
    """Format a value as it would be written in a cell: `true` for True, and `3` for 3.0."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def build_model(model: type[BaseModel], data: Any) -> BaseModel:
    """Validate `data`. A field of the wrong type is retried, with text parsed as JSON or a number turned to text."""
    data = from_json(data)
    try:
        return model.model_validate(data, strict=False, by_name=True)
    except ValidationError as error:
        if not isinstance(data, dict):
            raise
        retry, fields = dict(data), _fields_by_alias(model)
        for problem in error.errors():
            step = str(problem["loc"][0]) if problem["loc"] else ""
            key = step if step in data else fields.get(step)
            if key not in data:
                continue
            value, kind = data[key], problem["type"]
            if value is None or (isinstance(value, str) and not value):
                retry.pop(key, None)
            elif isinstance(value, str) and kind in _NESTED_ERRORS | _CHOICE_ERRORS:
                retry[key] = from_json(value)
            elif isinstance(value, int | float | dt.date | dt.time) and kind in {"string_type", *_CHOICE_ERRORS}:
                retry[key] = as_text(value)
    return model.model_validate(retry, strict=False, by_name=True)


def from_json(value: Any) -> Any:
    """Parse text that is valid JSON. Other values are returned unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fields_by_alias(model: type[BaseModel]) -> dict[str, str]:
    return {alias: name for name, names in accepted_names(model).items() for alias in names}


def accepted_names(model: type[BaseModel]) -> dict[str, list[str]]:
    """Map each field to the names that it accepts: its name, then its aliases."""
    names = {}
    for name, field in model.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        names[name] = [name, *(alias for alias in aliases if isinstance(alias, str))]
    return names


def describe_errors(model: type[BaseModel], error: ValidationError) -> Iterator[tuple[str | None, str]]:
    """Yield the field, if any, and a message for each validation error."""
    fields = _fields_by_alias(model)
    for problem in error.errors():
        field = fields.get(str(problem["loc"][0])) if problem["loc"] else None
        path = ".".join([model.__name__, *map(str, problem["loc"])])
        if problem["type"] == "missing":
            yield field, f"{path} has no value. Fill the cell, or give the field a default."
        else:
            fix = ' Write it as JSON, like ["a", "b"] or {"a": 1}.' if problem["type"] in _NESTED_ERRORS else ""
            yield field, f"{shorten(repr(problem['input']))} does not fit {path}: {problem['msg']}.{fix}"
