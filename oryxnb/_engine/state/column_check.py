"""Catches a column that does not exist as early as that can be known.

An evaluator may return any names, and a target may record any metric. So before the first call a name is refused only
when each evaluator plainly fills known columns, and otherwise one scored call settles it. A metric's own column must
also be a near miss, since a run that has yet to fill it is reported as not measured. A column that selects or groups
rows need not be.
"""

import ast
import inspect
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from pydantic_evals.evaluators import LLMJudge

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError, did_you_mean
from oryxnb._engine.spec.scorers import Slot
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.rows import Row, RowTable
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.fingerprints import fingerprint
from oryxnb._fingerprint.source import syntax_of
from oryxnb._gateway.usage import SUMMED
from oryxnb.checks._check import Check

Wanted = Collection[tuple[str, str]]
"""Columns, each with who reads it."""

_SCALAR_TYPES = {"bool", "int", "float", "str", "EvaluationReason"}
_GIVE_SCALARS = {*_SCALAR_TYPES, "len", "any", "all", "abs", "round", "isinstance", "startswith", "endswith"}
_RECORDERS = {"set_eval_attribute", "increment_eval_metric"}


def _is_scalar(node: ast.expr | None) -> bool:
    match node:
        case None | ast.Constant() | ast.Compare() | ast.UnaryOp() | ast.BinOp(op=ast.Div()):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in _GIVE_SCALARS
        case ast.BoolOp(values=values):
            return all(map(_is_scalar, values))
        case ast.IfExp(body=one, orelse=other):
            return _is_scalar(one) and _is_scalar(other)
    return False


def _returns_a_scalar(function: object) -> bool:
    if not inspect.isfunction(function) or (node := syntax_of(function.__code__)) is None:
        return False
    if isinstance(node, ast.Lambda):
        return _is_scalar(node.body)
    if node.returns is not None and ast.unparse(node.returns) in _SCALAR_TYPES:
        return True
    return all(_is_scalar(each.value) for each in ast.walk(node) if isinstance(each, ast.Return))


def _columns_of(slot: Slot) -> list[str] | None:
    """The columns that an evaluator may fill, or None if only running it can tell."""
    subject, name = slot.subject, slot.name
    if type(subject) is LLMJudge:
        chosen = [part.get("evaluation_name") for part in (subject.score, subject.assertion) if part]
        return [name, f"{name}_score", f"{name}_pass", *filter(None, chosen)]
    if isinstance(subject, Check):
        return [name, f"{name}_score"]
    built_in = type(subject).__module__.startswith("pydantic_evals.") and not isinstance(subject, JUDGES)
    return [name] if built_in or _returns_a_scalar(getattr(slot.function, "__func__", slot.function)) else None


def _certain_columns(spec: Spec) -> list[str] | None:
    """What the evaluators, cases and axes fill, or None if an evaluator may fill more."""
    scores = [_columns_of(slot) for slot in spec.distinct_slots]
    if None in scores:
        return None
    own = spec.case_columns()
    fields = [column.removeprefix(f"{column_names.INPUT}_") for column in own]
    scored = [name for names in scores for name in names or ()]
    return list(dict.fromkeys([*spec.metadata_keys(), *spec.axes, *fields, *scored, *own]))


def _may_record(spec: Spec, target: Target, name: str) -> bool:
    """Whether a target's code records attributes or metrics, or has this name to hand to a library that does."""
    code = fingerprint(target.keyed_on or target.function, params=target.params, ignore=spec.ignore, root=spec.root)
    return bool(code.mentions & _RECORDERS) or name in (each for each in code.literals if isinstance(each, str))


def _open(wanted: Wanted, known: Iterable[str]) -> list[tuple[str, str]]:
    """The wanted columns that are not known, and that no later call could bring."""
    present = {*known, *column_names.RESERVED, *column_names.YIELDING, *SUMMED}
    return [
        (name, reader)
        for name, reader in wanted
        if not {name, f"{column_names.INPUT}_{name}"} & present
        and not name.startswith((f"{column_names.OUTPUT}_", "metric_", "attribute_"))
        and not name.endswith((column_names.HUMAN_SUFFIX, column_names.SAMPLED_SUFFIX, column_names.REASON_SUFFIX))
    ]


def _refuse_unknown(spec: Spec, wanted: Wanted, selectors: Wanted, known: list[str]) -> None:
    selecting = dict(selectors)
    for name, reader in _open(wanted, known):
        near = get_close_matches(name, known, cutoff=0.8)
        if near or (name in selecting and not any(_may_record(spec, target, name) for target in spec.targets)):
            hint = did_you_mean(name, known) or f" The columns are: {', '.join(known[:30])}."
            reader = selecting.get(name, reader)
            raise ColumnError(f"{reader} reads the column {name!r}, which this sweep does not have.{hint}")


def before_any_call(spec: Spec, wanted: Wanted, selectors: Wanted) -> None:
    """Raise ColumnError for a column that is plainly a slip. `selectors` are those that choose or group rows."""
    plain = [*(slot.name for slot in spec.distinct_slots), *spec.metadata_keys(), *spec.axes]
    if _open(wanted, plain) and (known := _certain_columns(spec)) is not None:
        _refuse_unknown(spec, wanted, selectors, known)


def not_swapped(spec: Spec, label: str, column: object) -> None:
    """Raise ColumnError for `Metric("correct", "accuracy")`, where `correct` is the evaluator."""
    names = {slot.name for slot in spec.distinct_slots}
    if not isinstance(column, str) or label not in names or column in names:
        return
    if (known := _certain_columns(spec)) is not None and _open([(column, label)], known):
        raise ColumnError(f"There is no column {column!r}. The label comes first: Metric({column!r}, {label!r}).")


def settles(state: SweepState, row: Row, wanted: Wanted, selectors: Wanted) -> bool:
    """Whether this row shows what the evaluators return. Raises ColumnError if that rules a column out."""
    results = [record.results if record else None for record in row.scores]
    if not row.answered or not all(results):
        return False
    # A dict of results may have other keys on another row.
    if all(found[0][0] is None for found in results if found):
        spec, table = state.spec, state.table
        if any(slots is not spec.slots[0] for slots in spec.slots):
            selectors = ()  # Another case has evaluators of its own, which may fill any column.
        frame = to_frame(RowTable(arms=table.arms, cases=table.cases, rows=[row])).df
        known = [*map(str, frame.columns), *(slot.name for slot in spec.distinct_slots)]
        _refuse_unknown(spec, wanted, selectors, list(dict.fromkeys(known)))
    return True
