"""Outputs that were logged in the cases' metadata, with what was measured of the calls that made them."""

import copy
import datetime as dt
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from oryxnb._cases.build import AnyCase
from oryxnb._cases.case_list import CaseList
from oryxnb._cases.cell_values import is_blank
from oryxnb._cases.formats.frames import plain_cell
from oryxnb._cases.metadata_columns import conversion_message
from oryxnb._cases.table import Problems, fold, shorten
from oryxnb._core.errors import ArgumentError, ColumnError, SetupError, did_you_mean
from oryxnb._core.typed_columns import to_plain_data

# The metadata key of a trace's output. Beside any key of outputs may be those with these suffixes.
TRACE_OUTPUT = "logged"
_COST, _DURATION, _TRACE = "_cost", "_duration_s", "_trace"
_ORIGINAL = "_oryx_with_logs"

# A case's name and a repeat.
RowKey = tuple[str, int]


@dataclass(frozen=True, kw_only=True, slots=True)
class Measured:
    """What is known of a logged call. After `cost` and `duration`, the fields are those of a `CallRecord`."""

    cost: float | None = None
    duration: float | None = None
    error: str | None = None
    truncated: bool = False
    refused: bool = False
    tools: Sequence[dict[str, Any]] = ()
    tool_source: Literal["", "requests", "unknown"] = ""
    metrics: Mapping[str, int | float] = field(default_factory=dict)
    models: Mapping[str, Sequence[int | float | None]] = field(default_factory=dict)


_TRACE_FIELDS = ("error", "truncated", "refused", "tools", "metrics", "models")
_validate = TypeAdapter(Measured).validate_python


def as_metadata(output: str | None, measured: Measured) -> dict[str, Any]:
    return {
        TRACE_OUTPUT: output,
        TRACE_OUTPUT + _COST: measured.cost,
        TRACE_OUTPUT + _DURATION: measured.duration,
        TRACE_OUTPUT + _TRACE: {name: value for name in _TRACE_FIELDS if (value := getattr(measured, name))},
    }


def read_amount(cell: Any, unit: str, location: str, problems: Problems) -> float | None:
    """Return a cell's dollars or seconds, or None if it is blank."""
    if is_blank(cell := plain_cell(cell)):
        return None
    if isinstance(cell, dt.timedelta) and unit == "seconds":
        cell = cell.total_seconds()
    if isinstance(cell, str | int | float | Decimal) and not isinstance(cell, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= (amount := float(cell)) < math.inf:
                return amount
    problems.add(
        location,
        f"{shorten(repr(cell))} is not a number of {unit}, 0 or more. Write it like 0.25, with no unit, or leave the"
        " cell empty if it was not measured.",
    )
    return None


@dataclass(frozen=True, kw_only=True)
class Logs:
    """The logged arms of a sweep.

    Attributes:
        cases: The cases without those arms' metadata, from which a judge could tell whose output it has.
    """

    cases: CaseList
    outputs: dict[str, dict[RowKey, Any]] = field(default_factory=dict)
    measured: dict[str, dict[RowKey, Measured]] = field(default_factory=dict)


def split_logs(cases: CaseList, logged: Any) -> Logs:
    """Take the arms that `Sweep(logged=)` names out of the metadata of the cases, held-out ones included."""
    if logged is None:
        return Logs(cases=cases)
    columns = {logged: TRACE_OUTPUT} if isinstance(logged, str) else logged
    is_valid = isinstance(columns, Mapping) and all(
        isinstance(text, str) and text.strip() for pair in columns.items() for text in pair
    )
    if not (is_valid and columns):
        raise ArgumentError(f"logged= takes a name for the traces' arm, or {{arm: column}}, not {logged!r:.80}.")
    every_case = [*cases, *cases.excluded]
    keys = {arm: _find_key(cases, every_case, column) for arm, column in columns.items()}
    problems = Problems(cases._origin.source or "the cases")
    outputs, measured = dict[str, dict[RowKey, Any]](), dict[str, dict[RowKey, Measured]]()
    for arm, key in keys.items():
        outputs[arm] = {(str(case.name), 0): plain_cell(_metadata(case).get(key)) for case in every_case}
        measured[arm] = {(str(case.name), 0): _measured(case, key, problems) for case in every_case}
    problems.raise_any()
    hidden = {key + suffix for key in keys.values() for suffix in ("", _COST, _DURATION, _TRACE)}
    excluded = cases._as_holdout(_without(case, hidden) for case in cases.excluded)
    blind = CaseList((_without(case, hidden) for case in cases), excluded, cases._origin)
    return Logs(cases=blind, outputs=outputs, measured=measured)


def _metadata(case: AnyCase) -> Mapping[str, Any]:
    return case.metadata if isinstance(case.metadata, Mapping) else {}


def _find_key(cases: CaseList, every_case: Sequence[AnyCase], column: str) -> str:
    inputs = (to_plain_data(case.inputs) for case in every_case)
    input_keys = {key for value in inputs if isinstance(value, dict) for key in value}
    if fold(column) in {fold(str(key)) for key in (*input_keys, *cases._origin.routes.get("inputs", ()))}:
        raise SetupError(
            f"logged= names {column!r}, which is among the inputs, so the target would see the logged output. "
            "Name the real inputs with load_cases(..., inputs=)."
        )
    known = [key for key in dict.fromkeys(key for case in every_case for key in _metadata(case)) if type(key) is str]
    key = column if column in known else next((key for key in known if fold(key) == fold(column)), None)
    if key is None and column == TRACE_OUTPUT:
        raise ColumnError(
            "logged= with a name alone takes cases from load_traces. For other cases, name the metadata column "
            'that has the outputs, as in logged={"prod": "reply"}.'
        )
    if key is None:
        hint = did_you_mean(column, known) or f" It has {known}."
        raise ColumnError(f"logged= names {column!r}, which is no key of a dict in the cases' metadata.{hint}")
    if conversion_message(key) in cases._origin.notes:
        raise SetupError(
            f"The logged outputs in {key!r} were read as booleans, which a live arm's texts would never equal. "
            "Use load_cases(..., booleans=False)."
        )
    return key


def _measured(case: AnyCase, key: str, problems: Problems) -> Measured:
    metadata, where = _metadata(case), f"case {case.name!r}, "
    cost, duration = (
        read_amount(metadata.get(key + suffix), unit, where + key + suffix, problems)
        for suffix, unit in ((_COST, "dollars"), (_DURATION, "seconds"))
    )
    try:
        details = _validate(metadata.get(key + _TRACE) or {}) if key == TRACE_OUTPUT else Measured()
    except ValidationError:
        problems.add(where + key + _TRACE, "this is not as load_traces wrote it. Load the traces again.")
        details = Measured()
    # With no trace, a logged arm must not lose to a live one for tools that it may have called too.
    has_trace = details.tools or details.metrics
    return replace(details, cost=cost, duration=duration, tool_source="requests" if has_trace else "unknown")


def _without(case: AnyCase, keys: set[str]) -> AnyCase:
    if keys.isdisjoint(metadata := _metadata(case)):
        return case
    blind = copy.copy(case)
    blind.metadata = {key: value for key, value in metadata.items() if key not in keys} or None
    setattr(blind, _ORIGINAL, (case, _values(case)))
    return blind


def _values(case: AnyCase) -> list[Any]:
    return [case.name, case.inputs, case.expected_output, *_metadata(case).values()]


def edited_case(cases: CaseList) -> str | None:
    """Return the name of a case that has been given a new value since `split_logs` copied it."""
    for case in (*cases, *cases.excluded):
        if copied := getattr(case, _ORIGINAL, None):
            original, values = copied
            if list(map(id, _values(original))) != list(map(id, values)):
                return case.name
    return None


def with_logs(cases: Sequence[AnyCase]) -> list[AnyCase]:
    """Return a sweep's cases as they were before `split_logs`."""
    return [getattr(case, _ORIGINAL, [case])[0] for case in cases]
