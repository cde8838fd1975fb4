"""Detects references to columns that do not exist, as early as possible.

An evaluator may return results under any names, and a target may record any metric. So before the first call, a name is
rejected only if every evaluator's columns are known statically. Otherwise the first scored call decides.

A metric's own column is rejected only if it is also close to an existing name, since a column that a run has yet to
fill is reported as not measured. A column that selects or groups rows is rejected without that condition.
"""

import ast
import inspect
from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any

from pydantic_evals import Case
from pydantic_evals.evaluators import LLMJudge

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError, did_you_mean
from oryxnb._core.run_info import FIELDS
from oryxnb._engine.spec.evaluator_slots import EvaluatorSlot
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.rows import Row, RowTable
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.fingerprints import fingerprint
from oryxnb._fingerprint.source import syntax_of
from oryxnb._gateway.usage import SUMMED_METRICS
from oryxnb.checks._check import Check
from oryxnb.scorers._fields import FieldScorer
from oryxnb.scorers._retrieval import Retrieval

ColumnReferences = Collection[tuple[str, str]]
"""Column names, each with a description of what reads the column."""

_SCALAR_TYPES = {"bool", "int", "float", "str", "EvaluationReason"}
_SCALAR_FUNCTIONS = {*_SCALAR_TYPES, "len", "any", "all", "abs", "round", "isinstance", "startswith", "endswith"}
_RECORDERS = {"set_eval_attribute", "increment_eval_metric"}


def _is_scalar(node: ast.expr | None) -> bool:
    match node:
        case None | ast.Constant() | ast.Compare() | ast.UnaryOp() | ast.BinOp(op=ast.Div()):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in _SCALAR_FUNCTIONS
        case ast.BoolOp(values=values):
            return all(map(_is_scalar, values))
        case ast.IfExp(body=body, orelse=orelse):
            return _is_scalar(body) and _is_scalar(orelse)
    return False


def _returns_a_scalar(function: object) -> bool:
    if not inspect.isfunction(function) or (node := syntax_of(function.__code__)) is None:
        return False
    if isinstance(node, ast.Lambda):
        return _is_scalar(node.body)
    if node.returns is not None and ast.unparse(node.returns) in _SCALAR_TYPES:
        return True
    return all(_is_scalar(child.value) for child in ast.walk(node) if isinstance(child, ast.Return))


def _field_columns(spec: Spec) -> list[str] | None:
    """Check each `scorers.fields` against its cases, and return their columns. None if these are not all the cases."""
    has_scorer = any(isinstance(slot.evaluator, FieldScorer) for slot in spec.distinct_slots)
    if not has_scorer or spec.is_holdout or not spec.has_all_cases:
        return None
    cases = defaultdict[tuple[str, ...] | None, list[Case[Any, Any, Any]]](list)
    for case, slots in zip(spec.cases, spec.slots, strict=True):
        for scorer in (slot.evaluator for slot in slots if isinstance(slot.evaluator, FieldScorer)):
            cases[scorer.names].append(case)
    return [column for names, scored in cases.items() for column in FieldScorer(names).columns(scored)]


def _columns_of(slot: EvaluatorSlot, field_columns: list[str] | None) -> list[str] | None:
    """The columns that an evaluator may fill, or None if only running it can tell."""
    subject, name = slot.subject, slot.name
    if type(subject) is LLMJudge:
        custom_names = [part.get("evaluation_name") for part in (subject.score, subject.assertion) if part]
        return [name, f"{name}_score", f"{name}_pass", *filter(None, custom_names)]
    if isinstance(subject, FieldScorer):
        # The columns of a second such scorer may be numbered.
        return field_columns if name == FIELDS else None
    if isinstance(subject, Check):
        return [name, f"{name}_score"]
    if isinstance(subject, Retrieval):
        return subject.columns
    built_in = type(subject).__module__.startswith("pydantic_evals.") and not isinstance(subject, JUDGES)
    return [name] if built_in or _returns_a_scalar(getattr(slot.function, "__func__", slot.function)) else None


def _static_columns(spec: Spec) -> list[str] | None:
    """Return the columns of the evaluators, cases and axes, or None if an evaluator may fill others."""
    field_columns = _field_columns(spec)
    scores = [_columns_of(slot, field_columns) for slot in spec.distinct_slots]
    if None in scores:
        return None
    case_columns = spec.case_columns()
    fields = [column.removeprefix(f"{column_names.INPUT}_") for column in case_columns]
    scored = [name for names in scores for name in names or ()]
    return list(dict.fromkeys([*spec.metadata(), *spec.axes, *fields, *scored, *case_columns]))


def _may_record(spec: Spec, target: Target, name: str) -> bool:
    """Whether a target's code records attributes or metrics, or has this name to pass to a library that does."""
    code = fingerprint(target.keyed_on or target.function, params=target.params, ignore=spec.ignore, root=spec.root)
    return bool(code.mentions & _RECORDERS) or name in (
        literal for literal in code.literals if isinstance(literal, str)
    )


def _unresolved(references: ColumnReferences, columns: Iterable[str]) -> list[tuple[str, str]]:
    """Return the references to columns that do not exist and that no later call could add."""
    present = {*columns, *column_names.RESERVED, *column_names.RENAMEABLE, *SUMMED_METRICS}
    return [
        (name, reader)
        for name, reader in references
        if not {name, f"{column_names.INPUT}_{name}"} & present
        and not name.startswith((f"{column_names.OUTPUT}_", "metric_", "attribute_"))
        and not name.endswith((column_names.HUMAN_SUFFIX, column_names.SAMPLED_SUFFIX, column_names.REASON_SUFFIX))
    ]


def _reject_unknown(spec: Spec, references: ColumnReferences, selectors: ColumnReferences, columns: list[str]) -> None:
    selecting = dict(selectors)
    for name, reader in _unresolved(references, columns):
        close_matches = get_close_matches(name, columns, cutoff=0.8)
        if close_matches or (name in selecting and not any(_may_record(spec, target, name) for target in spec.targets)):
            hint = did_you_mean(name, columns) or f" The columns are: {', '.join(columns[:30])}."
            reader = selecting.get(name, reader)
            raise ColumnError(f"{reader} reads the column {name!r}, which this sweep does not have.{hint}")


def _check_retrieval(spec: Spec, scorer: Retrieval, references: ColumnReferences) -> None:
    """Raise SetupError if the scorer cannot read its cases, or a metric that seems to read it would not."""
    cases = zip(spec.cases, spec.slots, strict=True)
    scorer.check_cases(case for case, slots in cases if any(scorer == slot.subject for slot in slots))
    others = {*spec.metadata(), *spec.axes, *(s.name for s in spec.distinct_slots if type(s.subject) is not Retrieval)}
    for name, reader in references:
        if name in scorer.columns and name in others:
            raise ColumnError(
                f"{reader} reads {name!r}, which is a column of {scorer!r} and also the name of an axis, an evaluator"
                " or a column of the cases. Rename that one."
            )
        looks_like_ours = name.lower().partition("@")[0] in (*scorer.columns, scorer.get_default_evaluation_name())
        if looks_like_ours and (columns := _static_columns(spec)) is not None and name not in columns:
            raise ColumnError(f"{reader} reads {name!r}, but {scorer!r} fills {', '.join(scorer.columns)}.")


def check_before_run(spec: Spec, references: ColumnReferences, selectors: ColumnReferences) -> None:
    """Raise ColumnError for a column that clearly does not exist. `selectors` select or group rows."""
    scorers = {repr(slot.subject): slot.subject for slot in spec.distinct_slots if isinstance(slot.subject, Retrieval)}
    for scorer in scorers.values():
        _check_retrieval(spec, scorer, [reference for reference in references if reference not in selectors])
    _field_columns(spec)  # It raises for cases that a scorer cannot read.
    declared = [*(slot.name for slot in spec.distinct_slots), *spec.metadata(), *spec.axes]
    if _unresolved(references, declared) and (columns := _static_columns(spec)) is not None:
        _reject_unknown(spec, references, selectors, columns)


def check_argument_order(spec: Spec, label: str, column: object) -> None:
    """Raise ColumnError for `Metric("correct", "accuracy")`, where `correct` is the evaluator."""
    names = {slot.name for slot in spec.distinct_slots}
    if not isinstance(column, str) or label not in names or column in names:
        return
    if (columns := _static_columns(spec)) is not None and _unresolved([(column, label)], columns):
        raise ColumnError(f"There is no column {column!r}. The label comes first: Metric({column!r}, {label!r}).")


def check_against_row(state: SweepState, row: Row, references: ColumnReferences, selectors: ColumnReferences) -> bool:
    """Whether this row shows what the evaluators return. Raises ColumnError if a column then cannot exist."""
    results = [record.results if record else None for record in row.scores]
    if not row.answered or not all(results):
        return False
    # A dict of results may have other keys on another row.
    if all(row_results[0][0] is None for row_results in results if row_results):
        spec, table = state.spec, state.table
        if any(slots is not spec.slots[0] for slots in spec.slots):
            selectors = ()  # Another case has evaluators of its own, which may fill any column.
        frame = to_frame(RowTable(arms=table.arms, cases=table.cases, rows=[row])).df
        columns = [*map(str, frame.columns), *(slot.name for slot in spec.distinct_slots)]
        _reject_unknown(spec, references, selectors, list(dict.fromkeys(columns)))
    return True
