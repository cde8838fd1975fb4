"""The check against a pydantic model or type."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from oryxnb._core.errors import ArgumentError
from oryxnb.checks._check import Check, Rule, rule_options
from oryxnb.checks._paths import UnreadableValue, fields_of, join_path, missing, parse_json, short_repr
from oryxnb.checks._results import Failure
from oryxnb.checks._types import has_type


@dataclass(kw_only=True, repr=False)
class Schema(Rule):
    kind = "schema"
    billed = None  # type: ignore[assignment]  # A model's validators are the user's code.
    model: Any
    strict: bool

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.model)

    def _find_failures(self, value: Any) -> Iterable[Failure]:
        errors = self._errors(value)
        if errors and isinstance(value, str) and not self.field:
            try:
                value = parse_json(value)
            except UnreadableValue:
                if any(e["type"].removesuffix("_type") in ("model", "dict", "list", "dataclass") for e in errors):
                    raise
            else:
                if has_type(value, ("object", "array")):
                    errors = self._errors(value)
        return [self._to_failure(error, value) for error in errors]

    def _errors(self, value: Any) -> list[ErrorDetails]:
        try:
            self._adapter.validate_python(value, strict=self.strict or None)
            return []
        except ValidationError as error:
            errors = error.errors()
        # Strict JSON mode accepts a dict for a model and text for a date, but still rejects "3" and True as an int.
        try:
            text = json.dumps(value, default=to_jsonable_python)
        except (TypeError, ValueError, RecursionError):
            return errors
        try:
            self._adapter.validate_json(text, strict=self.strict or None)
            return []
        except ValidationError as error:
            return errors if error.errors()[0]["type"] == "json_invalid" else error.errors()

    def _to_failure(self, error: ErrorDetails, value: Any) -> Failure:
        kind, path = error["type"], self.path
        for index, step in enumerate(error["loc"]):
            fields = dict(enumerate(value)) if isinstance(value, list | tuple) else fields_of(value) or {}
            # pydantic also puts the names of a union's members in a location.
            if step in fields or (kind == "missing" and index == len(error["loc"]) - 1):
                path, value = join_path(path, step), fields.get(step)
        if kind == "missing":
            return missing(path)
        if kind in ("enum", "literal_error", "union_tag_invalid"):
            code = "invalid_enum"
        elif kind.endswith(("_type", "_parsing")) or kind in ("int_from_float", "is_instance_of", "none_required"):
            code = "invalid_type"
        else:
            code = "schema_violation"
        repair = "Remove it." if kind == "extra_forbidden" else None
        if code == "invalid_enum" and (expected := error.get("ctx", {}).get("expected")):
            repair = f"Use {expected}."
        message = f"{error['msg'].rstrip('.')}; got {short_repr(error['input'])}."
        return Failure(code, message, path=path, metadata={"type": kind}, suggested_repair=repair)


def schema(
    model: Any, *, field: str | None = None, strict: bool = True, severity: str = "error", name: str | None = None
) -> Check:
    """Check that the output, parsed if it is JSON text, fits a pydantic model or any type that pydantic supports.

    Args:
        model: A model, dataclass, `TypedDict` or type such as `list[int]`.
        field: The part of the output to check. By default, the whole output.
        strict: With False, pydantic's conversions apply, so `"3"` and `True` pass as an `int`.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate("[1, 2]", checks.schema(list[int])).passed
        True
    """
    advice = f"schema takes a pydantic model class or a type such as list[int], not {short_repr(model)}."
    if isinstance(model, BaseModel | dict | list | str):
        raise ArgumentError(advice)
    check = Schema(model=model, strict=strict, **rule_options("schema", field, severity, name))
    try:
        check._adapter.rebuild()
    except (PydanticUserError, NameError) as error:
        raise ArgumentError(advice) from error
    return check
