"""Checks written as JSON."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb.checks._check import Check
from oryxnb.checks._fields import no_extra_fields, required_fields
from oryxnb.checks._paths import show
from oryxnb.checks._tools import one_of_tools, tool_call
from oryxnb.checks._values import enum, field_type, in_range, json, non_empty, regex

_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_COMMON = {"field": "field", "severity": "severity", "name": "name"}
_TOOL = {
    "tool": "tool",
    "toolName": "tool",
    "requiredArgs": "required_args",
    "allowedArgs": "allowed_args",
    "argTypes": "arg_types",
    "allowExtraArgs": "allow_extra_args",
}


def _regex(flags: Any = "", **arguments: Any) -> Check:
    if not isinstance(flags, str) or not set(flags) <= set(_FLAGS):
        raise SetupError(f"'flags' takes letters from {''.join(_FLAGS)!r}, not {show(flags)}.")
    return regex(flags=sum(_FLAGS[letter] for letter in set(flags)), **arguments)


def _one_of_tools(tools: Any, **arguments: Any) -> Check:
    if not isinstance(tools, list):
        raise SetupError(f"'tools' takes a list of names or of toolCall objects, not {show(tools)}.")
    keys = _TOOL | {"name": "name"}
    return one_of_tools([_arguments(t, keys) if isinstance(t, Mapping) else t for t in tools], **arguments)


# For each type: its builder, the key that it needs, and its own keys with the argument that each gives.
_TYPES: dict[str, tuple[Callable[..., Check], str | None, dict[str, str]]] = {
    "requiredFields": (required_fields, "fields", {"fields": "fields"}),
    "noExtraFields": (
        no_extra_fields,
        "fields",
        dict.fromkeys(["fields", "allowed", "allowedFields"], "allowed"),
    ),
    "enum": (enum, "values", {"values": "values"}),
    "fieldType": (
        field_type,
        "expectedType",
        dict.fromkeys(["expectedType", "fieldType", "expected"], "type"),
    ),
    "toolCall": (tool_call, None, _TOOL),
    "toolCallOneOf": (_one_of_tools, "tools", {"tools": "tools"}),
    "json": (json, None, {}),
    "nonEmpty": (non_empty, None, {}),
    "regex": (_regex, "pattern", {"pattern": "pattern", "flags": "flags"}),
    "range": (in_range, None, {"min": "min", "max": "max"}),
}


def _camel(word: object) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), str(word))


def refuse_unknown(given: Iterable[Any], known: Iterable[str], what: str = "key") -> None:
    """A misspelt key would quietly weaken a check."""
    names = list(known)
    for word in given:
        if word not in names:
            hint = did_you_mean(str(word)[:100], names)
            raise SetupError(f"{show(word)} is not a known {what}.{hint} The {what}s are {', '.join(names)}.")


def _arguments(spec: Mapping[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    given = {_camel(key): value for key, value in spec.items() if key != "type" and value is not None}
    refuse_unknown(given, keys)
    arguments = {keys[key]: value for key, value in given.items()}
    if len(arguments) < len(given):
        raise SetupError(f"two of the keys {', '.join(given)} mean the same. Keep one.")
    return arguments


def _build(spec: Any) -> Check:
    if isinstance(spec, Check):
        return spec
    if not isinstance(spec, Mapping) or "type" not in spec:
        raise SetupError(f'a check is an object with a type, like {{"type": "nonEmpty"}}, not {show(spec)}.')
    refuse_unknown([kind := _camel(spec["type"])], _TYPES, "type")
    build, needed, keys = _TYPES[kind]
    arguments = _arguments(spec, keys | _COMMON)
    if needed and keys[needed] not in arguments:
        raise SetupError(f"{kind} needs the key {needed!r}.")
    return build(**arguments)


def build_checks(specs: Mapping[str, Any] | Iterable[Mapping[str, Any] | Check]) -> list[Check]:
    """Checks from their JSON form, such as `{"type": "enum", "field": "priority", "values": ["low"]}`.

    Args:
        specs: One such dict, or a list of them.

    Raises:
        SetupError: A spec cannot be built. The message lists each such spec by its position.

    Example:
        >>> build_checks([{"type": "enum", "field": "priority", "values": ["low"]}])
        [<check enum.priority>]
    """
    single = isinstance(specs, Mapping | str) or not isinstance(specs, Iterable)
    checks, problems = [], []
    for number, spec in enumerate([specs] if single else specs, 1):
        try:
            checks.append(_build(spec))
        except SetupError as error:
            problems.append(f"check {number}: {error}")
    if problems:
        raise SetupError("\n".join(problems))
    return checks
