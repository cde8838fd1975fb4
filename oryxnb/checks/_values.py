"""Checks of one value: the whole output, or the field at a dotted path."""

import math
import re
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from json import dumps
from typing import Any, Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.typed_columns import to_plain_data
from oryxnb.checks._check import Check, Rule, rule_options
from oryxnb.checks._paths import missing, parse_json, short_repr, unwrap, wrong_type
from oryxnb.checks._results import Failure
from oryxnb.checks._types import Types, describe, has_type, is_number, types_of


@dataclass(kw_only=True, repr=False)
class OneOf(Rule):
    kind = "enum"
    values: tuple[Any, ...]

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        value = to_plain_data(value)
        # To Python, True equals 1.
        if not any(isinstance(value, bool) == isinstance(v, bool) and (value == v) is True for v in self.values):
            words = [allowed for allowed in self.values if isinstance(allowed, str)]
            hint = did_you_mean(value[:100].lower(), words) if isinstance(value, str) else ""
            choices = ", ".join(map(short_repr, self.values[:20])) + (", ..." if len(self.values) > 20 else "")
            yield Failure(
                "invalid_enum",
                f"{short_repr(value)} is not an allowed value.",
                path=self.path,
                metadata={"allowed": list(self.values)},
                suggested_repair=f"Use one of {choices}.{hint}",
            )


@dataclass(kw_only=True, repr=False)
class FieldType(Rule):
    kind = "field_type"
    types: Types

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        if not has_type(value, self.types):
            yield wrong_type(self.path, value, describe(self.types))


@dataclass(kw_only=True, repr=False)
class ValidJson(Rule):
    kind = "json"

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        if isinstance(value, str | bytes):
            parse_json(value, self.path)
        elif value is None:
            yield Failure("invalid_json", "There is no value.", path=self.path, suggested_repair="Return JSON.")
        else:
            try:
                dumps(to_plain_data(value), allow_nan=False, default=to_jsonable_python)
            except (TypeError, ValueError, RecursionError) as error:
                yield Failure("invalid_json", f"JSON cannot hold this value ({error}).", path=self.path)


@dataclass(kw_only=True, repr=False)
class NonEmpty(Rule):
    kind = "non_empty"

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        value = unwrap(value)
        content = value.strip() if isinstance(value, str | bytes) else value
        if content is None or (isinstance(content, Sized) and len(content) == 0):
            yield missing(self.path, f"The value is empty: {short_repr(value)}.")


@dataclass(kw_only=True, repr=False)
class Regex(Rule):
    kind = "regex"
    pattern: re.Pattern[str]

    def _arguments(self) -> tuple[Any, ...]:
        return (self.pattern.pattern, int(self.pattern.flags))

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        if not isinstance(value := unwrap(value), str):
            yield wrong_type(self.path, value, "string")
        elif not self.pattern.search(value):
            yield Failure(
                "policy_violation",
                f"{short_repr(value)} does not match the pattern.",
                path=self.path,
                metadata={"pattern": self.pattern.pattern},
                suggested_repair=f"Make it match {self.pattern.pattern}",
            )


@dataclass(kw_only=True, repr=False)
class InRange(Rule):
    kind = "in_range"
    low: float | None
    high: float | None

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        if not is_number(value := unwrap(value)):
            yield wrong_type(self.path, value, "number")
        elif (
            value != value
            or (self.low is not None and value < self.low)
            or (self.high is not None and value > self.high)
        ):
            limits = (("least", self.low), ("most", self.high))
            bounds = [f"at {end} {bound}" for end, bound in limits if bound is not None]
            yield Failure(
                "policy_violation",
                f"{short_repr(value)} is out of range.",
                path=self.path,
                metadata={"min": self.low, "max": self.high},
                suggested_repair=f"Use a number that is {' and '.join(bounds)}.",
            )


def _parse_field_and_value(
    kind: str, parameter: str, args: tuple[Any, ...], field: str | None, value: Any
) -> tuple[Any, Any]:
    """Parse the arguments `(field, value)` or `(value)`, each of which may be passed by keyword."""
    values = [*args, *([] if value is None else [value])]
    if len(values) == 1:
        return field, values[0]
    if len(values) == 2 and field is None:
        return values[0], values[1]
    raise ArgumentError(f"Call {kind}(field, {parameter}), or {kind}({parameter}) for the whole output.")


def enum(
    *args: Any, field: str | None = None, values: Any = None, severity: str = "error", name: str | None = None
) -> Check:
    """Check that the value is one of `values`. Call `enum(field, values)`, or `enum(values)` for the whole output.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        values: A list, an `Enum` class or a `Literal`. Case matters, and `True` is not `1`.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"priority": "urgent"}, checks.enum("priority", ["low", "high"])).passed
        False
    """
    field, values = _parse_field_and_value("enum", "values", args, field, values)
    if get_origin(values) is Literal:
        values = get_args(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ArgumentError(f"enum takes a list of values, such as ['low', 'high'], not {values!r}.")
    allowed = tuple(map(to_plain_data, sorted(values, key=repr) if isinstance(values, set | frozenset) else values))
    if not allowed:
        raise SetupError("enum needs at least one value, or it could never pass.")
    return OneOf(values=allowed, **rule_options("enum", field, severity, name))


def field_type(
    *args: Any, field: str | None = None, type: Any = None, severity: str = "error", name: str | None = None
) -> Check:
    """Check the value's type. Call `field_type(field, type)`, or `field_type(type)` for the whole output.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        type: `string`, `number`, `integer`, `boolean`, `array`, `object` or `null`; a class; or a list or
            union of these. An integer is a number, and a bool is neither.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"count": 3}, checks.field_type("count", "integer")).passed
        True
    """
    field, type = _parse_field_and_value("field_type", "type", args, field, type)
    return FieldType(types=types_of(type), **rule_options("field_type", field, severity, name))


def json(field: str | None = None, *, severity: str = "error", name: str | None = None) -> Check:
    """Check that the value is valid JSON text, or data that JSON can hold. NaN and a code fence are not JSON.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate('{"count": 3', checks.json()).passed
        False
    """
    return ValidJson(**rule_options("json", field, severity, name))


def non_empty(field: str | None = None, *, severity: str = "error", name: str | None = None) -> Check:
    """Check that the value is not null, blank text or an empty collection. `0` and `False` pass.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"answer": " "}, checks.non_empty("answer")).passed
        False
    """
    return NonEmpty(**rule_options("non_empty", field, severity, name))


def regex(
    *args: Any,
    field: str | None = None,
    pattern: str | re.Pattern[str] | None = None,
    flags: int = 0,
    severity: str = "error",
    name: str | None = None,
) -> Check:
    """Check that the text contains a match. Call `regex(field, pattern)`, or `regex(pattern)` for the whole output.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        pattern: It is searched for, so anchor it with `^` and `$` to match the whole text.
        flags: Flags of the `re` module.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate("Order 1234", checks.regex("[0-9]{4}$")).passed
        True
    """
    field, source = _parse_field_and_value("regex", "pattern", args, field, pattern)
    text, flags = (source.pattern, source.flags | flags) if isinstance(source, re.Pattern) else (source, flags)
    if not isinstance(text, str):
        raise ArgumentError(f"regex takes its pattern as text, not {source!r}.")
    try:
        compiled = re.compile(text, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise SetupError(f"{short_repr(text)} is not a valid pattern: {error}.") from None
    return Regex(pattern=compiled, **rule_options("regex", field, severity, name))


def in_range(
    field: str | None = None,
    min: float | None = None,
    max: float | None = None,
    *,
    severity: str = "error",
    name: str | None = None,
) -> Check:
    """Check that the value is a number from `min` to `max`, inclusive. Booleans and NaN fail.

    Args:
        field: A dotted path to the part of the output to check. By default, the whole output.
        min: The lowest value that passes, if there is one.
        max: The highest value that passes, if there is one.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"score": 1.2}, checks.in_range("score", 0, 1)).passed
        False
    """
    options = rule_options("in_range", field, severity, name)
    low, high = unwrap(min), unwrap(max)
    bounds = [bound for bound in (low, high) if bound is not None]
    if not bounds or not all(is_number(bound) and -math.inf <= bound for bound in bounds):
        raise ArgumentError(f"in_range needs a number as min, max or both, not min={min!r}, max={max!r}.")
    if bounds != sorted(bounds):
        raise SetupError(f"No number is at least {min} and at most {max}. Swap min and max.")
    return InRange(low=low, high=high, **options)
