"""Builds checks from JSON specs."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb.checks._check import Check
from oryxnb.checks._fields import no_extra_fields, required_fields
from oryxnb.checks._paths import short_repr
from oryxnb.checks._tools import one_of_tools, tool_call
from oryxnb.checks._values import enum, field_type, in_range, json, non_empty, regex

_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_COMMON_KEYS = {"field": "field", "severity": "severity", "name": "name"}
_TOOL_KEYS = {
    "tool": "tool",
    "toolName": "tool",
    "requiredArgs": "required_args",
    "allowedArgs": "allowed_args",
    "argTypes": "arg_types",
    "allowExtraArgs": "allow_extra_args",
}


def _regex(flags: Any = "", **arguments: Any) -> Check:
    if not isinstance(flags, str) or not set(flags) <= set(_FLAGS):
        raise SetupError(f"'flags' takes letters from {''.join(_FLAGS)!r}, not {short_repr(flags)}.")
    return regex(flags=sum(_FLAGS[letter] for letter in set(flags)), **arguments)


def _one_of_tools(tools: Any, **arguments: Any) -> Check:
    if not isinstance(tools, list):
        raise SetupError(f"'tools' takes a list of names or of toolCall objects, not {short_repr(tools)}.")
    keys = _TOOL_KEYS | {"name": "name"}
    return one_of_tools([_arguments(t, keys) if isinstance(t, Mapping) else t for t in tools], **arguments)


# For each type: its builder, its required key, and a map from its keys to the builder's arguments.
_TYPES: dict[str, tuple[Callable[..., Check], str | None, dict[str, str]]] = {
    "requiredFields": (required_fields, "fields", {"fields": "fields"}),
    "noExtraFields": (no_extra_fields, "fields", dict.fromkeys(["fields", "allowed", "allowedFields"], "allowed")),
    "enum": (enum, "values", {"values": "values"}),
    "fieldType": (field_type, "expectedType", dict.fromkeys(["expectedType", "fieldType", "expected"], "type")),
    "toolCall": (tool_call, None, _TOOL_KEYS),
    "toolCallOneOf": (_one_of_tools, "tools", {"tools": "tools"}),
    "json": (json, None, {}),
    "nonEmpty": (non_empty, None, {}),
    "regex": (_regex, "pattern", {"pattern": "pattern", "flags": "flags"}),
    "range": (in_range, None, {"min": "min", "max": "max"}),
}


def _camel_case(word: object) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), str(word))


def refuse_unknown(words: Iterable[Any], allowed: Iterable[str], noun: str = "key") -> None:
    """Raise for a word that is not allowed, since a misspelt key would silently weaken a check."""
    names = list(allowed)
    for word in words:
        if word not in names:
            hint = did_you_mean(str(word)[:100], names)
            raise SetupError(f"{short_repr(word)} is not a known {noun}.{hint} The {noun}s are {', '.join(names)}.")


def _arguments(spec: Mapping[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    values = {_camel_case(key): value for key, value in spec.items() if key != "type" and value is not None}
    refuse_unknown(values, keys)
    arguments = {keys[key]: value for key, value in values.items()}
    if len(arguments) < len(values):
        raise SetupError(f"two of the keys {', '.join(values)} mean the same. Keep one.")
    return arguments


def _build(spec: Any) -> Check:
    if isinstance(spec, Check):
        return spec
    if not isinstance(spec, Mapping) or "type" not in spec:
        raise SetupError(f'a check is an object with a type, like {{"type": "nonEmpty"}}, not {short_repr(spec)}.')
    kind = _camel_case(spec["type"])
    refuse_unknown([kind], _TYPES, "type")
    build, required_key, keys = _TYPES[kind]
    arguments = _arguments(spec, keys | _COMMON_KEYS)
    if required_key and keys[required_key] not in arguments:
        raise SetupError(f"{kind} needs the key {required_key!r}.")
    return build(**arguments)


def build_checks(specs: Mapping[str, Any] | Iterable[Mapping[str, Any] | Check]) -> list[Check]:
    """Build checks from their JSON form, such as `{"type": "enum", "field": "priority", "values": ["low"]}`.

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
