"""Catches a misspelt column as early as it can be known.

An evaluator may return any names and a target may record any metric, so before the first call only a near
miss can be refused, and only when each evaluator plainly fills one column. One scored call settles the rest.
"""

import dis
import inspect
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import pairwise

from oryxnb import _columns
from oryxnb._engine.frame import to_frame
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.scorers import Slot
from oryxnb._engine.sheet import Row, Sheet
from oryxnb._engine.spec import Spec
from oryxnb._errors import ColumnError, did_you_mean
from oryxnb._fingerprint.agents import JUDGES

_SCALARS = ("bool", "int", "float", "str", bool, int, float, str)
_GIVE_SCALARS = {"COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_NOT", "LOAD_CONST"}


def _fills_one_column(slot: Slot) -> bool:
    if type(slot.subject).__module__.startswith("pydantic_evals.") and not isinstance(slot.subject, JUDGES):
        return True
    if not inspect.isfunction(function := getattr(slot.function, "__func__", slot.function)):
        return False
    steps = pairwise(step.opname for step in dis.get_instructions(function))
    returned = {before for before, step in steps if step == "RETURN_VALUE"}
    return function.__annotations__.get("return") in _SCALARS or returned <= _GIVE_SCALARS


def _missing(name: str, reader: str, known: list[str]) -> ColumnError:
    hint = did_you_mean(name, known) or f" The columns are: {', '.join(known[:30])}."
    return ColumnError(f"{reader} reads the column {name!r}, which this sweep does not have.{hint}")


def _open(wanted: Iterable[tuple[str, str]], known: list[str]) -> list[tuple[str, str]]:
    """The wanted columns that are not known, and that no later call could bring."""
    later = (f"{_columns.OUTPUT}_", "metric_", "attribute_")
    return [
        (name, reader)
        for name, reader in wanted
        if not {name, f"{_columns.INPUT}_{name}"} & {*known, *_columns.RESERVED}
        and not name.startswith(later)
        and not name.endswith(_columns.HUMAN_SUFFIX)
    ]


def before_any_call(spec: Spec, wanted: Iterable[tuple[str, str]]) -> None:
    """Raise ColumnError for a (column, who reads it) that is plainly a slip."""
    slots = spec.distinct_slots
    known = [*dict.fromkeys(slot.name for slot in slots), *spec.metadata_keys(), *spec.axes]
    if unknown := _open(wanted, known):
        known += spec.case_columns()
        known += [column.removeprefix(f"{_columns.INPUT}_") for column in known]
    for name, reader in _open(unknown, known):
        near = get_close_matches(name, known, cutoff=0.8) and not name.endswith(_columns.REASON_SUFFIX)
        if near and all(map(_fills_one_column, slots)):
            raise _missing(name, reader, known)


def not_swapped(spec: Spec, label: str, column: object) -> None:
    """Raise ColumnError for `Metric("correct", "accuracy")`, where `correct` is the evaluator."""
    slots = spec.distinct_slots
    if isinstance(column, str) and label in (slot.name for slot in slots) and all(map(_fills_one_column, slots)):
        known = [*(slot.name for slot in slots), *spec.metadata_keys(), *spec.axes, *spec.case_columns()]
        if _open([(column, label)], known):
            raise ColumnError(f"There is no column {column!r}. The label comes first: Metric({column!r}, {label!r}).")


def settles(ledger: Ledger, row: Row, wanted: Iterable[tuple[str, str]]) -> bool:
    """Whether this row shows what the evaluators return. Raises ColumnError if that rules a column out."""
    results = [record.body.get("results") if record else None for record in row.scores]
    if not row.answered or not all(results):
        return False
    spec, sheet = ledger.spec, ledger.sheet
    known = [str(name) for name in to_frame(Sheet(arms=sheet.arms, cases=sheet.cases, rows=[row])).df.columns]
    own = [slot.name for slot in spec.distinct_slots]
    # A dict of results may have other keys on another row, and a target may record a metric only now and then.
    for name, reader in _open(wanted, known + own):
        if get_close_matches(name, known, cutoff=0.8) and all(found[0][0] is None for found in results if found):
            raise _missing(name, reader, known)
    return True
