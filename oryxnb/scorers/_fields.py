"""`fields`: scores a structured output field by field."""

import datetime as dt
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, ClassVar

import pandas as pd
from pydantic import BaseModel
from pydantic_evals import Case
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from oryxnb._cases.cell_values import accepted_names, from_json, parse_boolean
from oryxnb._cases.table import fold
from oryxnb._core.errors import ArgumentError, ColumnError, SetupError, did_you_mean
from oryxnb._core.run_info import FIELD_PREFIX, FIELDS
from oryxnb._ui.phrases import format_list
from oryxnb.checks._paths import UnreadableValue, fields_of, flatten_names, parse_output, short_repr, unwrap
from oryxnb.scorers._ids import parse_container

# Part of every score's key. Raise it when a comparison changes, so that stored scores are made again.
_VERSION = 1
# JSON's grammar, which has no leading zeros: "007" is an id.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
# Ends the reason for a missing field where the output has one of a similar name. The verdict reads it.
SIMILAR_NAME = "The output has a similar field: "


class _Missing(Exception):
    """A path leads nowhere. `parent` is the value that lacks `step`."""

    def __init__(self, parent: Any, step: str) -> None:
        self.parent, self.step = parent, step


def _plain(value: Any) -> Any:
    """Unwrap enums and numpy values, and read pandas' missing values as null."""
    value = unwrap(value)
    return None if value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)) else value


def _fields(value: Any) -> dict[str, Any] | None:
    members = fields_of(value)
    return None if members is None else {str(unwrap(key)): _plain(item) for key, item in members.items()}


def _find(value: Any, path: str, *, through_null: bool = True) -> Any:
    """Return the value at a dotted path. Every field of a null object is null, and `*` is each item of a list."""
    if value is None and through_null:
        return None
    value = from_json(value)
    step, _, rest = path.partition(".")
    children = _fields(value)
    if children is None and isinstance(value, list | tuple):
        items = list(map(_plain, value))
        if step == "*":
            found = [_find(item, rest, through_null=through_null) if rest else item for item in items]
            if found or through_null:
                return found
        children = {str(index): item for index, item in enumerate(items)}
    children = children or {}
    if isinstance(value, BaseModel):
        aliases = accepted_names(type(value))
        children = {alias: item for name, item in children.items() for alias in aliases.get(name, ())} | children
    if path in children:
        return children[path]
    # A case file's headers lose their capitals and spaces, so names are matched as its columns are.
    if (key := step if step in children else next((k for k in children if fold(k) == fold(step)), None)) is None:
        raise _Missing(value, step)
    return _find(children[key], rest, through_null=through_null) if rest else children[key]


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each path down through an object's nested objects, with its value. A list is one value."""
    for key, item in (_fields(value) or {}).items():
        if _fields(item):
            yield from _leaves(item, f"{path}{key}.")
        else:
            yield path + key, item


def _shown(value: Any) -> str:
    if value is None:
        return "null"
    return str(value) if isinstance(value, Decimal | dt.date | dt.time) else short_repr(value)


def _read_as(text: str, like: Any) -> Any:
    """Read text as the type of the value that it is compared with. Text that is no such value stays as it is."""
    if isinstance(like, bool):
        return text if (flag := parse_boolean(text, digits=False)) is None else flag
    if isinstance(like, int | float | Decimal):
        return Decimal(text) if _NUMBER.fullmatch(text) else text
    if isinstance(like, dt.date | dt.time):
        with suppress(ValueError):
            return dt.time.fromisoformat(text) if isinstance(like, dt.time) else dt.datetime.fromisoformat(text)
    is_container = isinstance(like, list | tuple | Set) or fields_of(like) is not None
    return parse_container(text) if is_container else text


def _same_scalar(first: Any, second: Any) -> bool:
    pair = first, second
    if any(value is None or isinstance(value, bool) for value in pair):
        return first is second
    if all(isinstance(value, int | float | Decimal) for value in pair):
        first, second = map(Decimal, pair)
        is_rounded = any(isinstance(value, float) for value in pair)
        return math.isclose(first, second, rel_tol=1e-15) if is_rounded else bool(first == second)
    if all(isinstance(value, dt.date) for value in pair):  # Spreadsheets and frames hold a date as its midnight.
        first, second = (v if isinstance(v, dt.datetime) else dt.datetime.combine(v, dt.time()) for v in pair)
    elif isinstance(first, str) != isinstance(second, str):  # A UUID, a URL or a path, against its text.
        return str(first) == str(second) and not all(isinstance(value, Collection) for value in pair)
    return bool(first == second)


def _difference(expected: Any, actual: Any, at: str = "") -> str | None:
    """Describe the first difference, or return None if there is none. `at` is the place inside the field."""
    want, got = expected, actual = _plain(expected), _plain(actual)
    if isinstance(want, str) != isinstance(got, str):
        want, got = (_read_as(want, got), got) if isinstance(want, str) else (want, _read_as(got, want))
    where = f" at {at.removesuffix('.')}" if at else ""
    wanted_fields, got_fields = _fields(want), _fields(got)
    if wanted_fields and got_fields is not None:
        for path, item in _leaves(want):
            try:
                if difference := _difference(item, _find(got, path), f"{at}{path}."):
                    return difference
            except _Missing:
                return f"Expected {_shown(item)} at {at}{path}, but it is missing."
        return None
    if not all(isinstance(value, list | tuple | Set) for value in (want, got)):
        is_same = got_fields == {} if wanted_fields == {} else _same_scalar(want, got)
    elif isinstance(want, Set) or isinstance(got, Set):
        matches = [[not _difference(item, other) for other in got] for item in want]
        is_same = len(want) == len(got) and all(map(any, matches)) and all(map(any, zip(*matches, strict=True)))
    elif len(want) == len(got):
        differences = (_difference(*pair, f"{at}{index}.") for index, pair in enumerate(zip(want, got, strict=True)))
        return next(filter(None, differences), None)
    else:
        return f"Expected a list of {len(want)}{where}, got {len(got)}: {_shown(want)} against {_shown(got)}."
    return None if is_same else f"Expected {_shown(expected)}{where}, got {_shown(actual)}."


def _reason(output: Any, path: str, expected: Any, known: Set[str], at: str) -> str | None:
    """Say why the output is wrong at a path, or return None if it is right. `known` are the expected fields' names."""
    try:
        return _difference(expected, _find(output, path), at)
    except _Missing as missing:
        if expected is None and isinstance(missing.parent, list | tuple) and missing.step.isdigit():
            return None  # A sheet has columns for the longest list, which are empty for a shorter one.
        reason = f"Expected {_shown(expected)}, but {path} is missing."
        others = [name for name in _fields(missing.parent) or () if fold(name) not in known]
        if not (similar := get_close_matches(missing.step, others, n=1, cutoff=0.8)):
            return reason
        if isinstance(missing.parent, Mapping):
            return f"{reason} {SIMILAR_NAME}{similar[0]!r}."
        # A class fixes its fields' names, so the model did not make this mistake.
        raise ColumnError(
            f"The case expects {missing.step!r}, which is no field of {type(missing.parent).__name__}."
            f" Did you mean {similar[0]!r}?"
        ) from None


def _column(path: str) -> str:
    return (FIELD_PREFIX + path).encode("utf-8", "backslashreplace").decode()  # Arrow refuses a lone surrogate.


@dataclass(repr=False)
class FieldScorer(Evaluator[Any, Any, Any]):
    """The evaluator that `fields` returns."""

    billed: ClassVar[bool] = False
    _oryx_reads: ClassVar[frozenset[str]] = frozenset({"output", "expected_output"})

    names: tuple[str, ...] | None = None

    def _oryx_identity(self) -> tuple[Any, ...]:
        return FIELDS, _VERSION, self.names

    def get_default_evaluation_name(self) -> str:
        return FIELDS

    def _expectations(self, expected: Any, *, through_null: bool = True) -> dict[str, dict[str, Any]]:
        """Return each field that a case expects, with the values to compare for it, by path."""
        leaves = dict(_leaves(expected))
        if self.names is None:
            return {path: {path: value} for path, value in leaves.items()}
        by_name = {}
        for name in self.names:
            inside = {path: value for path, value in leaves.items() if f"{path}.".startswith(f"{name}.")}
            with suppress(_Missing):
                by_name[name] = inside or {name: _find(expected, name, through_null=through_null)}
        return by_name

    def columns(self, cases: Sequence[Case[Any, Any, Any]]) -> list[str]:
        """Return the columns that these cases fill. Raises unless they expect objects, and each name is in one."""
        objects = list(map(_expected_object, cases))
        paths = list(dict.fromkeys(path for expected in objects for path, _ in _leaves(expected)))
        if not paths:
            raise SetupError("fields() compares with each case's expected value, and no case has one. Give expected=.")
        spellings: dict[tuple[str, ...], str] = {}
        for path in () if self.names else paths:
            other = spellings.setdefault(tuple(map(fold, path.split("."))), path)
            if other != path and not any({other, path} <= dict(_leaves(expected)).keys() for expected in objects):
                raise ColumnError(f"The cases spell one field both {other!r} and {path!r}. Use one spelling.")
        present = {name for expected in objects for name in self._expectations(expected, through_null=False)}
        if unknown := [name for name in self.names or () if name not in present]:
            hint = did_you_mean(unknown[0], paths) or f" Their fields are: {format_list(paths, 30)}."
            raise ColumnError(f"fields() names {unknown[0]!r}, which no case expects.{hint}")
        return [FIELDS, *map(_column, self.names or paths)]

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> dict[str, EvaluationReason]:
        expected = _expected_object(ctx)
        if not (expectations := self._expectations(expected)):
            return {}
        known = {fold(step) for path, _ in _leaves(expected) for step in path.split(".")}
        output, unreadable = _output_object(ctx.output)
        reasons = {}
        for name, values in expectations.items():
            each = (_reason(output, path, value, known, path[len(name) + 1 :]) for path, value in values.items())
            reasons[name] = unreadable or next(filter(None, each), None)
        wrong = [name for name, reason in reasons.items() if reason]
        summary = unreadable or (f"Wrong: {format_list(wrong, 10)}." if wrong else None)
        share = EvaluationReason((len(reasons) - len(wrong)) / len(reasons), summary)
        return {FIELDS: share} | {_column(name): EvaluationReason(not why, why) for name, why in reasons.items()}

    def __repr__(self) -> str:
        return f"fields({'' if self.names is None else list(self.names)})"


def _expected_object(case: Case[Any, Any, Any] | EvaluatorContext[Any, Any, Any]) -> Any:
    """Return a case's expected value as an object, which is empty if it has none."""
    expected = from_json(_plain(case.expected_output))
    if expected is not None and fields_of(expected) is None:
        raise SetupError(
            f"fields() needs an object as the expected value, but the case {case.name!r} has"
            f" {short_repr(case.expected_output)}. Give a dict, a model, JSON, or columns such as expected.total."
        )
    return {} if expected is None else expected


def _output_object(output: Any) -> tuple[Any, str | None]:
    """Return the output as an object, or else the reason why it is none."""
    try:
        output = parse_output(output)
    except UnreadableValue as unreadable:
        return None, unreadable.failure.explanation
    return output, f"Expected an object, got {_shown(output)}." if fields_of(output) is None else None


def fields(names: str | Iterable[str] | None = None) -> FieldScorer:
    """Compare each field of the output with the expected one: a column `fields.<path>` each, and the share as `fields`.

    Both sides may be a dict, a pydantic model, a dataclass or JSON text. Text is read as the number, date, boolean or
    list that it is compared with. A field that a case leaves out is not measured, and one missing from the output is
    wrong. With `metric="fields"`, any field that gets clearly worse fails the gate.

    Args:
        names: Dotted paths, such as "vendor.city" or "items.*.sku". By default, every field that a case expects.

    Example:
        >>> import oryxnb as ev
        >>> cases = [{"text": "12.5 EUR", "expected": {"total": "12.50", "currency": "USD"}}]
        >>> result = ev.sweep(lambda _: {"total": 12.5, "currency": "EUR"}, cases=cases, evaluators=[fields()],
        ...                   confirm=False)
        >>> result.df[["fields", "fields.total", "fields.currency_reason"]].values.tolist()
        [[0.5, True, "Expected 'USD', got 'EUR'."]]
    """
    if names is None:
        return FieldScorer()
    if not (paths := flatten_names([names], "fields()")):
        raise ArgumentError("fields() needs at least one name. To score every expected field, give none.")
    dotted = (re.sub(r"\[(\d+|\*)\]", r".\1", path).removeprefix("$.") for path in paths)
    return FieldScorer(tuple(dict.fromkeys(dotted)))
