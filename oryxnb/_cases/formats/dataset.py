"""Cases in the layout of a pydantic-evals dataset, which already says what is an input."""

import json
from dataclasses import replace
from typing import Any

from pydantic_evals import Case, Dataset

from oryxnb._cases.build import AnyCase, case_name, validated
from oryxnb._cases.formats.assertions import Assertion
from oryxnb._cases.metadata_columns import read_booleans
from oryxnb._cases.routing import ColumnOptions, ColumnSource
from oryxnb._cases.table import CaseTable, Problems, refuse, shorten

# The key that marks a case which oryxnb wrote.
SAVED = "__oryxnb"
_KEYS = {"name", "inputs", "metadata", "expected_output", "evaluators", SAVED}
_WHOLE = "pass Dataset.from_file(...) to the sweep as dataset="


def is_dataset(table: CaseTable) -> bool:
    return table.keyed and "inputs" in table.columns and set(table.columns) <= _KEYS


def dataset_cases(
    table: CaseTable, request: ColumnOptions, problems: Problems, *, exact: bool = False
) -> list[AnyCase]:
    """One case a row. With `exact`, the metadata stays as it is, of whatever type."""
    if isinstance(request.expected, str) and request.expected != "expected_output":
        refuse(table.source, "", "a pydantic-evals dataset keeps its answer in expected_output. Drop expected=.")
    inputs = ColumnSource(column="inputs", model=request.inputs if isinstance(request.inputs, type) else None)
    expected = replace(
        inputs,
        column="expected_output",
        model=request.expected if isinstance(request.expected, type) else None,
    )
    cases: list[AnyCase] = []
    for index, row in enumerate(table.rows):
        value, metadata = row.get("inputs"), row.get("metadata")
        if "inputs" not in row:
            problems.add(table.place(index), "this case has no 'inputs'. Add them, or delete the case.")
        if not exact and not isinstance(metadata, dict | None):
            problems.add(table.place(index, "metadata"), f"this must be a mapping. To keep it as it is, {_WHOLE}.")
            metadata = None
        if isinstance(request.inputs, str | list | tuple) and request.inputs != "inputs":
            metadata = dict(metadata) if isinstance(metadata, dict) else {}
            value = _pick(value, request.inputs, metadata, table.place(index, "inputs"), problems)
        if not exact:
            metadata = dict(metadata) if metadata else None
        answer = row.get("expected_output")
        cases.append(
            Case(
                name=case_name(row.get("name")) if request.name_col else None,
                inputs=validated(inputs, value, table, index, problems),
                expected_output=None if answer is None else validated(expected, answer, table, index, problems),
                metadata=metadata,
                evaluators=_evaluators(row.get("evaluators"), table.place(index, "evaluators"), problems),
            )
        )
    if not exact:
        read_booleans([case.metadata or {} for case in cases], table, problems, flags_only=not request.booleans)
    return cases


def _pick(inputs: Any, wanted: Any, metadata: dict[str, Any], place: str, problems: Problems) -> Any:
    """The fields that `inputs=` names. The others join the metadata, as columns would."""
    names = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(inputs, dict) or not all(name in inputs for name in names):
        problems.add(place, f"inputs= asks for {wanted!r}, which this case does not have. Drop inputs=.")
        return inputs
    for key in [key for key in inputs if key not in names]:
        if key in metadata:
            problems.add(place, f"{key!r} is in both the inputs and the metadata. Add it to inputs=.")
        metadata[key] = inputs[key]
    return inputs[wanted] if isinstance(wanted, str) else {name: inputs[name] for name in names}


def apply_settings(table: CaseTable, cases: list[AnyCase], problems: Problems) -> list[Any]:
    """Give each case the file's own evaluators, and return them. Say what else the file holds that is not used."""
    if shared := _evaluators(table.settings.get("evaluators"), "evaluators", problems):
        for case in cases:
            case.evaluators += shared
        names = ", ".join(evaluator.get_default_evaluation_name() for evaluator in shared)
        table.notes.append(f"The file's evaluators run on every case: {names}.")
    if table.settings.get("report_evaluators"):
        table.cautions.append(f"A list of cases cannot carry report_evaluators. To run them, {_WHOLE}.")
    if unused := [k for k in table.settings if k not in ("name", "$schema", "evaluators", "report_evaluators")]:
        table.notes.append(f"Keys beside the cases that are not read: {shorten(', '.join(map(repr, unused)), 200)}.")
    return shared


def _built(specs: Any) -> list[Any]:
    dataset = {"name": "", "cases": [], "evaluators": specs}
    return list(Dataset[Any, Any, Any].from_dict(dataset, custom_evaluator_types=[Assertion]).evaluators)


def evaluator_spec(evaluator: Any) -> Any:
    """An evaluator as a dataset file spells it, or None if no equal one could be built from that."""
    try:
        spec = json.loads(evaluator.as_spec().model_dump_json(context={"use_short_form": True}))
        return spec if _built([spec]) == [evaluator] else None
    except (ExceptionGroup, ValueError, TypeError):
        return None


def _evaluators(specs: Any, place: str, problems: Problems) -> list[Any]:
    if not specs:
        return []
    try:
        return _built(specs)
    except (ExceptionGroup, ValueError) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        problems.add(
            place,
            f"only pydantic-evals' own evaluators can be built from a file ({str(cause).split('. ')[0]})."
            f" For your own, {_WHOLE}, with custom_evaluator_types=.",
        )
        return []
