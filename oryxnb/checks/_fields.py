"""Checks of which fields an output has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb.checks._check import Check, Rule, rule_options
from oryxnb.checks._paths import (
    UnreadableValue,
    fields_of,
    flatten_names,
    join_path,
    lookup,
    missing,
    unwrap,
    wrong_type,
)
from oryxnb.checks._results import Failure


def find_missing(value: Any, paths: Sequence[str], parent: str | None) -> Iterator[Failure]:
    for path in paths:
        try:
            # A model always has all its fields, so None counts as missing.
            if lookup(value, path, parent) is None:
                yield missing(join_path(parent, path), "The field is null.")
        except UnreadableValue as unreadable:
            yield unreadable.failure


def find_extras(fields: Mapping[Any, Any], allowed: Sequence[str], parent: str | None) -> Iterator[Failure]:
    for key, value in fields.items():
        if str(key) in allowed:
            continue
        path = join_path(parent, key)
        if inner := [name.removeprefix(f"{key}.") for name in allowed if name.startswith(f"{key}.")]:
            yield from _find_nested_extras(unwrap(value), inner, path)
        else:
            hint = did_you_mean(str(key)[:100], (name for name in allowed if name not in fields))
            yield Failure(
                "schema_violation", "This field is not allowed.", path=path, suggested_repair=f"Remove it.{hint}"
            )


def _find_nested_extras(value: Any, allowed: Sequence[str], path: str) -> Iterator[Failure]:
    if (fields := fields_of(value)) is not None:
        yield from find_extras(fields, allowed, path)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from find_extras(fields_of(unwrap(item)) or {}, allowed, join_path(path, index))


@dataclass(kw_only=True, repr=False)
class RequiredFields(Rule):
    kind = "required_fields"
    paths: tuple[str, ...]

    def _find_failures(self, value: Any) -> Iterable[Failure]:
        return find_missing(self._as_object(value), self.paths, self.field)


@dataclass(kw_only=True, repr=False)
class NoExtraFields(Rule):
    kind = "no_extra_fields"
    allowed: tuple[str, ...]

    def _find_failures(self, value: Any) -> Iterable[Failure]:
        value = self._as_object(value)
        if (fields := fields_of(value)) is None:
            return [wrong_type(self.path, value, "object")]
        return find_extras(fields, self.allowed, self.field)


def required_fields(
    fields: str | Iterable[str], *more: str, field: str | None = None, severity: str = "error", name: str | None = None
) -> Check:
    """Check that each of `fields` is present and not null.

    Args:
        fields: Dotted paths, in a list or one by one.
        field: The part of the output that holds them. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"customer": {"id": 7}}, checks.required_fields("customer.id")).passed
        True
    """
    if not (paths := flatten_names([fields, *more], "required_fields")):
        raise SetupError("required_fields needs at least one field, or it could never fail.")
    return RequiredFields(paths=paths, **rule_options("required_fields", field, severity, name))


def no_extra_fields(
    allowed: str | Iterable[str], *more: str, field: str | None = None, severity: str = "error", name: str | None = None
) -> Check:
    """Check that the output has only the `allowed` fields.

    Args:
        allowed: Names. `customer` allows anything inside it, and `customer.id` only that. `items.sku`
            applies to each item of a list.
        field: The part of the output to check. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"queue": "billing", "mood": "sad"}, checks.no_extra_fields(["queue"])).passed
        False
    """
    names = flatten_names([allowed, *more], "no_extra_fields")
    return NoExtraFields(allowed=names, **rule_options("no_extra_fields", field, severity, name))
