"""Reads cases in the layout of a pydantic-evals dataset, which needs no column routing."""

import json
from typing import Any

from pydantic_evals import Case, Dataset

from oryxnb._cases.build import AnyCase, case_name, validate_part
from oryxnb._cases.formats.assertions import Assertion
from oryxnb._cases.metadata_columns import read_booleans
from oryxnb._cases.routing import ColumnOptions, ColumnSource
from oryxnb._cases.table import CaseTable, Problems, refuse, shorten

# The key that marks a case which oryxnb wrote.
SAVED_KEY = "__oryxnb"
CASE_KEYS = ("name", "inputs", "expected_output", "metadata", "evaluators", SAVED_KEY)
_USE_DATASET = "pass Dataset.from_file(...) to the sweep as dataset="


def is_dataset(table: CaseTable) -> bool:
    return table.keyed and "inputs" in table.columns and set(table.columns) <= set(CASE_KEYS)


def dataset_cases(
    table: CaseTable, options: ColumnOptions, problems: Problems, *, exact: bool = False
) -> list[AnyCase]:
    """Build one case per row. With `exact`, metadata of any type is kept unchanged."""
    if isinstance(options.expected, str) and options.expected != "expected_output":
        refuse(table.source, "", "a pydantic-evals dataset keeps its answer in expected_output. Drop expected=.")
    inputs = ColumnSource(column="inputs", model=options.inputs if isinstance(options.inputs, type) else None)
    expected = ColumnSource(
        column="expected_output", model=options.expected if isinstance(options.expected, type) else None
    )
    cases: list[AnyCase] = []
    for index, row in enumerate(table.rows):
        value, metadata = row.get("inputs"), row.get("metadata")
        if "inputs" not in row:
            problems.add(table.location(index), "this case has no 'inputs'. Add them, or delete the case.")
        if not exact and not isinstance(metadata, dict | None):
            problems.add(
                table.location(index, "metadata"), f"this must be a mapping. To keep it as it is, {_USE_DATASET}."
            )
            metadata = None
        if isinstance(options.inputs, str | list | tuple) and options.inputs != "inputs":
            metadata = dict(metadata) if isinstance(metadata, dict) else {}
            value = _select_inputs(value, options.inputs, metadata, table.location(index, "inputs"), problems)
        if not exact:
            metadata = dict(metadata) if metadata else None
        answer = row.get("expected_output")
        cases.append(
            Case(
                name=case_name(row.get("name")) if options.name_col else None,
                inputs=validate_part(inputs, value, table, index, problems),
                expected_output=None if answer is None else validate_part(expected, answer, table, index, problems),
                metadata=metadata,
                evaluators=_read_evaluators(row.get("evaluators"), table.location(index, "evaluators"), problems),
            )
        )
    if not exact:
        read_booleans([case.metadata or {} for case in cases], table, problems, flags_only=not options.booleans)
    return cases


def _select_inputs(inputs: Any, requested: Any, metadata: dict[str, Any], location: str, problems: Problems) -> Any:
    """Return the fields that `inputs=` names, and move the others to `metadata`, as for columns."""
    names = [requested] if isinstance(requested, str) else requested
    if not isinstance(inputs, dict) or not all(name in inputs for name in names):
        problems.add(location, f"inputs= asks for {requested!r}, which this case does not have. Drop inputs=.")
        return inputs
    for key in [key for key in inputs if key not in names]:
        if key in metadata:
            problems.add(location, f"{key!r} is in both the inputs and the metadata. Add it to inputs=.")
        metadata[key] = inputs[key]
    return inputs[requested] if isinstance(requested, str) else {name: inputs[name] for name in names}


def apply_settings(table: CaseTable, cases: list[AnyCase], problems: Problems) -> list[Any]:
    """Add the file-level evaluators to each case and return them. Report the file's unused settings."""
    if shared := _read_evaluators(table.settings.get("evaluators"), "evaluators", problems):
        for case in cases:
            case.evaluators += shared
        names = ", ".join(evaluator.get_default_evaluation_name() for evaluator in shared)
        table.notes.append(f"The file's evaluators run on every case: {names}.")
    if table.settings.get("report_evaluators"):
        table.cautions.append(f"A list of cases cannot carry report_evaluators. To run them, {_USE_DATASET}.")
    if unused := [k for k in table.settings if k not in ("name", "$schema", "evaluators", "report_evaluators")]:
        table.notes.append(f"Keys beside the cases that are not read: {shorten(', '.join(map(repr, unused)), 200)}.")
    return shared


def _build_evaluators(specs: Any) -> list[Any]:
    dataset = {"name": "", "cases": [], "evaluators": specs}
    return list(Dataset[Any, Any, Any].from_dict(dataset, custom_evaluator_types=[Assertion]).evaluators)


def evaluator_spec(evaluator: Any) -> Any:
    """Return an evaluator's spec for a dataset file, or None if the spec would not rebuild an equal evaluator."""
    try:
        spec = json.loads(evaluator.as_spec().model_dump_json(context={"use_short_form": True}))
        return spec if _build_evaluators([spec]) == [evaluator] else None
    except (ExceptionGroup, ValueError, TypeError):
        return None


def _read_evaluators(specs: Any, location: str, problems: Problems) -> list[Any]:
    if not specs:
        return []
    try:
        return _build_evaluators(specs)
    except (ExceptionGroup, ValueError) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        problems.add(
            location,
            f"only pydantic-evals' own evaluators can be built from a file ({str(cause).split('. ')[0]})."
            f" For your own, {_USE_DATASET}, with custom_evaluator_types=.",
        )
        return []
