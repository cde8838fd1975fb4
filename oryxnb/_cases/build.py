"""Builds cases from a table whose columns have been routed."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_evals import Case

from oryxnb._cases.cell_values import as_text, build_model, describe_errors, is_blank
from oryxnb._cases.metadata_columns import read_booleans
from oryxnb._cases.routing import ColumnOptions, ColumnSource, Routes
from oryxnb._cases.table import EVALUATORS, CaseTable, Problems

AnyCase = Case[Any, Any, Any]


def build_cases(table: CaseTable, routes: Routes, options: ColumnOptions, problems: Problems) -> list[AnyCase]:
    """Build one case per row.

    Unless the inputs were listed, a key that a row leaves out stays out: otherwise a new key in one
    JSON case would change the inputs of all the others, and they would be paid for again.
    """
    metadata = [{key: row[column] for key, column in routes.metadata.items() if column in row} for row in table.rows]
    read_booleans(metadata, table, problems, flags_only=not options.booleans)
    listed_inputs = options.inputs is not None
    cases = []
    input_columns, expected_columns = routes.inputs.columns, routes.expected.columns
    for index, row in enumerate(table.rows):
        if not routes.inputs.model and all(row.get(column) is None for column in input_columns):
            problems.add(
                table.location(index, input_columns[0]),
                "this case has no input. Fill the cell or delete the case. To send empty text on purpose,"
                ' pass as inputs= a model whose field defaults to "".',
            )
        has_expected = any(row.get(column) is not None for column in expected_columns)
        cases.append(
            Case(
                name=case_name(row.get(routes.name)) if routes.name else None,
                inputs=_read_part(routes.inputs, table, index, problems, every_field=listed_inputs),
                expected_output=_read_part(routes.expected, table, index, problems) if has_expected else None,
                metadata=metadata[index] or None,
                evaluators=row.get(EVALUATORS, ()),
            )
        )
    if not table.keyed and not routes.inputs.model:
        table.cautions.extend(_stray_row_warnings(table, input_columns))
    return cases


def _stray_row_warnings(table: CaseTable, inputs: Sequence[str]) -> Iterator[str]:
    """Yield a warning if the first or last row is mostly empty and lacks an input that every other row has."""
    if len(table.rows) <= 2:
        return
    for index, content in ((0, "units"), (len(table.rows) - 1, "a total")):
        empty = [column for column in table.columns if table.rows[index].get(column) is None]
        if 2 * len(empty) <= len(table.columns):
            continue
        for column in inputs:
            if column in empty and sum(row.get(column) is None for row in table.rows) == 1:
                location = table.location(index)
                yield f"Only {location} has no {column!r}. If it holds {content} and is not a case, delete it."
                break


def case_name(value: Any) -> str | None:
    return None if is_blank(value) else as_text(value).strip()


def _read_part(part: ColumnSource, table: CaseTable, index: int, problems: Problems, every_field: bool = True) -> Any:
    row = table.rows[index]
    if part.column is not None:
        value = row.get(part.column)
    elif part.model:
        value = {name: row[column] for name, column in part.fields.items() if row.get(column) is not None}
    else:
        value = {name: row.get(column) for name, column in part.fields.items() if every_field or column in row}
    return validate_part(part, value, table, index, problems)


def validate_part(part: ColumnSource, value: Any, table: CaseTable, index: int, problems: Problems) -> Any:
    """Convert `value` to the model of `part`, if there is one, and report validation errors."""
    if part.model is None:
        return value
    try:
        return build_model(part.model, value)
    except ValidationError as error:
        for field, message in describe_errors(part.model, error):
            problems.add(table.location(index, part.column or part.fields.get(field or "")), message)
        return value
