"""The types that `field_type` and `tool_call` take."""

from decimal import Decimal
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from oryxnb._core.errors import ArgumentError
from oryxnb.checks._paths import fields_of, unwrap

Types = tuple[str | type, ...]

_JSON_NAME_BY_CLASS = {
    str: "string",
    float: "number",
    int: "integer",
    bool: "boolean",
    list: "array",
    dict: "object",
    NoneType: "null",
}
_JSON_NAME_BY_WORD = {
    word: json_name for cls, json_name in _JSON_NAME_BY_CLASS.items() for word in (json_name, cls.__name__)
}


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def types_of(spec: Any) -> Types:
    """Normalise a type spec to a tuple of JSON type names, and of classes that have no JSON equivalent."""
    if isinstance(spec, list | tuple) and spec:
        return tuple(kind for item in spec for kind in types_of(item))
    if get_origin(spec) in (Union, UnionType):
        return types_of(get_args(spec))
    if spec is None:
        return ("null",)
    if isinstance(spec, type):
        return (_JSON_NAME_BY_CLASS.get(spec, spec),)
    if isinstance(spec, str) and spec in _JSON_NAME_BY_WORD:
        return (_JSON_NAME_BY_WORD[spec],)
    raise ArgumentError(
        f"{spec!r} is not a type that can be checked here. Use a class or one of"
        f" {', '.join(_JSON_NAME_BY_CLASS.values())}; for a type such as list[str], use schema."
    )


def has_type(raw: Any, types: Types) -> bool:
    value = unwrap(raw)
    matches = {
        "string": isinstance(value, str),
        "number": is_number(value),
        "integer": is_number(value) and isinstance(value, int),
        "boolean": isinstance(value, bool),
        "array": isinstance(value, list | tuple),
        "object": fields_of(value) is not None,
        "null": value is None,
    }
    return any(matches[kind] if isinstance(kind, str) else isinstance(raw, kind) for kind in types)


def describe(types: Types) -> str:
    return " or ".join(kind if isinstance(kind, str) else kind.__name__ for kind in types)
