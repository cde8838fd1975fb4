"""From a file, a frame or a list to named cases."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_evals import Case

from oryxnb._cases.answers import refuse_answers
from oryxnb._cases.build import AnyCase, build_cases
from oryxnb._cases.case_file import CaseFiles
from oryxnb._cases.case_list import CaseList, Origin
from oryxnb._cases.cell_values import is_blank
from oryxnb._cases.formats.dataset import apply_settings, dataset_cases, is_dataset
from oryxnb._cases.formats.promptfoo import is_promptfoo, with_assertions
from oryxnb._cases.formats.saved_cases import is_saved, saved_cases
from oryxnb._cases.formats.text_rows import ONLY_COLUMN
from oryxnb._cases.naming import named
from oryxnb._cases.nested import with_paths
from oryxnb._cases.preview import flagged
from oryxnb._cases.routing import ColumnOptions, route
from oryxnb._cases.sources import Source, open_source, read_table
from oryxnb._cases.table import CaseTable, Problems, shorten
from oryxnb._core.column_names import HOLDOUT
from oryxnb._core.errors import ArgumentError, CaseFileError

# The columns that became the name, the inputs, the expected value and the metadata.
Routed = dict[str, list[str]]


def load_cases(
    source: Source,
    inputs: str | Sequence[str] | type[BaseModel] | None = None,
    expected: str | type[BaseModel] | None = None,
    name_col: str | None = "name",
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    header: bool = True,
    booleans: bool = True,
) -> CaseList:
    """Read cases from a file, a DataFrame or a list of dicts.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, YAML, xlsx or parquet file, a DataFrame, a list of dicts, or a list of
            texts that are each one input. A file may be packed as .gz, .bz2 or .xz.
        inputs: One column (a scalar input), a list of columns (a dict) or a pydantic model; the other
            columns become metadata. By default every column is an input field except the name, the
            expected value, `synthetic`, `holdout` and `expect_*`, and one that looks like the answer is
            refused. A path such as "item.question" names a value inside an object, here and in `expected`
            and `name_col`.
        expected: A column or a pydantic model. By default the column `expected` or `expected_output`, or
            the columns `expected.<field>`.
        name_col: The column of case names, or None. A case with no name is named from its inputs.
        encoding: The encoding of a text file, and of the files that its `@path` cells name.
        sheet: A workbook's sheet, by name or by position from 0.
        header: False for a file of one column and no header, in which each row is one text input.
        booleans: False keeps a metadata column of yes and no, or true and false, as text.

    Returns:
        A list of pydantic-evals `Case` objects. The `holdout` cases are in its `excluded` attribute.

    Raises:
        CaseFileError: The cases cannot be read. The message lists each place and its fix.

    Example:
        >>> cases = load_cases([{"question": "2 + 2?", "expected": "4", "topic": "sums"}], inputs="question")
        >>> cases[0].inputs, cases[0].expected_output, cases[0].metadata
        ('2 + 2?', '4', {'topic': 'sums'})
    """
    request = ColumnOptions(inputs=inputs, expected=expected, name_col=name_col, booleans=booleans)
    opened = open_source(source, encoding=encoding, sheet=sheet, header=header)
    if isinstance(opened, list) and (isinstance(source, CaseList) or any(isinstance(item, Case) for item in opened)):
        if inputs is not None or expected is not None:
            raise ArgumentError("These are Case objects already, so inputs= and expected= do not apply.")
        return _from_cases(opened, source if isinstance(source, CaseList) else CaseList())
    if not header:
        if inputs is not None or expected is not None or name_col not in ("name", None):
            raise ArgumentError("With header=False no column has a name. Drop inputs=, expected= and name_col=.")
        request = replace(request, inputs=ONLY_COLUMN)
    elif isinstance(opened, list) and inputs is None and all(isinstance(item, str) for item in opened):
        opened = [{ONLY_COLUMN: text} for text in opened]
        request = replace(request, inputs=ONLY_COLUMN)
    table = read_table(opened, request.known() if header else None, sheet)
    files, problems = opened if isinstance(opened, CaseFiles) else None, Problems(table.source)
    cases, routes = cases_by_row(table, request, files, problems, sent=True)
    return case_list(cases, table, routes, files, problems)[0]


def as_cases(source: Source) -> CaseList:
    """The cases that a sweep runs: at least one, each with a name of its own, and none held out."""
    cases = load_cases(source)
    if not cases:
        held = f" All {len(cases.excluded):,} are marked holdout; to run those, pass load_cases(...).excluded."
        raise CaseFileError(f"There are no cases to run.{held if cases.excluded else ''}")
    return cases


def cases_by_row(
    table: CaseTable, request: ColumnOptions, files: CaseFiles | None, problems: Problems, *, sent: bool = False
) -> tuple[list[AnyCase], Routed]:
    """One case for each row, not yet named. `sent` says that a target will be given the inputs."""
    if is_saved(table):
        return saved_cases(table, request, problems), {}
    if is_dataset(table) and not any(name.startswith("inputs.") for name in request.names()):
        return dataset_cases(table, request, problems), {}
    if is_promptfoo(table):
        table, request = with_assertions(table, problems), request.with_name_as_input()
    table = with_paths(table, request.names())
    routes = route(table, request)
    columns = routes.describe()
    if sent and request.inputs is None:
        refuse_answers(table, columns["inputs"], problems, has_expected=bool(columns["expected"]))
    if files:
        _include_files(table, {*columns["inputs"], *columns["expected"], *columns["metadata"]}, files, problems)
    return build_cases(table, routes, request, problems), columns


def case_list(
    cases: list[AnyCase], table: CaseTable, routes: Routed, files: CaseFiles | None, problems: Problems
) -> tuple[CaseList, list[AnyCase]]:
    """Name the table's cases and warn of what reading it found. Returns the list, and all the cases in order."""
    evaluators = apply_settings(table, cases, problems)
    cases = named(cases, table.place, problems)
    problems.raise_any()
    if routes.get("expected") and all(is_blank(case.expected_output) for case in cases):
        table.notices.append(f"No case has an expected value: {routes['expected'][0]!r} is empty in every row.")
    for caution in (*table.notices, *table.cautions):
        warnings.warn(f"{table.source}: {caution}", stacklevel=3)
    origin = Origin(
        source=table.source if files else None,
        routes=routes,
        notices=tuple(table.notices),
        notes=(*table.cautions, *table.notes),
        files=tuple(files.snapshots) if files else (),
        evaluators=tuple(evaluators),
    )
    return _withhold(cases, [], origin), cases


def _include_files(table: CaseTable, columns: set[str], files: CaseFiles, problems: Problems) -> None:
    for index, row in enumerate(table.rows):
        for column, value in row.items():
            try:
                row[column] = files.expand(value) if column in columns else value
            except CaseFileError as error:
                problems.add(table.place(index, column), str(error))


def _from_cases(items: list[Any], earlier: CaseList) -> CaseList:
    problems = Problems("the cases")
    for index, item in enumerate(items):
        if not isinstance(item, Case):
            problems.add(f"item {index + 1}", f"{shorten(repr(item))} is not a Case, as the others are.")
    problems.raise_any()
    cases = named(items, lambda index: f"item {index + 1}", problems)
    problems.raise_any()
    return _withhold(cases, earlier.excluded, earlier._origin)


def _withhold(cases: list[AnyCase], excluded: list[AnyCase], origin: Origin) -> CaseList:
    if origin.held_out:
        return CaseList(cases, None, origin)
    kept, held = CaseList(), CaseList(excluded, None, replace(origin, held_out=True))
    for case in cases:
        (held if flagged(case, HOLDOUT) else kept).append(case)
    return CaseList(kept, held, origin)
