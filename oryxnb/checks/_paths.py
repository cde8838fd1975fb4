"""Finds values in an output by dotted path, whether it is a dict, a model, a dataclass or JSON text."""

import dataclasses
import json
import re
import reprlib
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, NoReturn

import numpy as np
from pydantic import BaseModel, RootModel

from oryxnb._core.errors import ArgumentError
from oryxnb.checks._results import ROOT, Failure

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_short.maxlevel = 2
short_repr = _short.repr


class UnreadableValue(Exception):
    """The value that a check needs is missing or cannot be parsed. The output is at fault, not the check."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def unwrap(value: Any) -> Any:
    """Return the value inside an enum member, a root model or a numpy object. Other values are unchanged."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, RootModel):
        return unwrap(value.root)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a dict, model, dataclass or named tuple, or None for anything else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        computed = {name: getattr(value, name) for name in type(value).model_computed_fields}
        return dict(iter(value)) | computed
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def join_path(parent: str | None, child: object) -> str:
    return str(child) if parent in (None, ROOT) else f"{parent}.{child}"


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def parse_json(text: str | bytes, path: str = ROOT) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        fenced = isinstance(text, str) and "```" in text
        repair = "Remove the code fence." if fenced else "Return one JSON value and nothing else."
        message = f"{short_repr(text)} is not valid JSON ({cause})."
        raise UnreadableValue(Failure("invalid_json", message, path=path, suggested_repair=repair)) from None


def parse_output(output: Any) -> Any:
    """Return the output, parsed if it is JSON text."""
    output = unwrap(output)
    return parse_json(output) if isinstance(output, str | bytes) else output


def missing(path: str, message: str = "The field is missing.") -> Failure:
    return Failure("missing_field", message, path=path, suggested_repair=f"Give {path!r} a value.")


def wrong_type(path: str, value: Any, expected: str) -> Failure:
    message = f"{short_repr(value)} has the type {type(value).__name__}."
    repair = f"Change it to {expected}."
    return Failure("invalid_type", message, path=path, metadata={"expected": expected}, suggested_repair=repair)


def lookup(value: Any, path: str, parent: str | None = None) -> Any:
    """Return the value at `path`, such as `items.0.sku` or `items[0].sku`. A key may itself hold dots."""
    rest = path
    while True:
        value = unwrap(value)
        fields = fields_of(value)
        if fields is not None and rest in fields:
            return fields[rest]
        step, _, rest = re.sub(r"\[(-?\d+)\]", r".\1", rest).lstrip(".").partition(".")
        index = int(step) if re.fullmatch(r"-?\d+", step) else None
        if fields is not None and (step in fields or (index is not None and index in fields)):
            value = fields[step if step in fields else index]
        elif isinstance(value, list | tuple) and index is not None and -len(value) <= index < len(value):
            value = value[index]
        else:
            raise UnreadableValue(missing(join_path(parent, path)))
        if not rest:
            return value


def flatten_names(items: Iterable[Any], argument: str) -> tuple[str, ...]:
    """Flatten names passed singly or in lists. A set is sorted, so that a check is the same in every process."""
    names: list[Any] = []
    for item in items:
        if isinstance(item, set | frozenset):
            names += sorted(item, key=str)
        elif isinstance(item, Iterable) and not isinstance(item, str):
            names += item
        else:
            names.append(item)
    if not all(isinstance(name, str) and name for name in names):
        raise ArgumentError(f"{argument} takes names, such as ['id', 'status'], not {short_repr(names)}.")
    return tuple(dict.fromkeys(names))
