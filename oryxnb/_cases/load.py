"""Loads named cases from a file, a DataFrame or a list."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_evals import Case

from oryxnb._cases.build import AnyCase, build_cases
from oryxnb._cases.case_file import CaseFiles
from oryxnb._cases.case_list import CaseList, Origin
from oryxnb._cases.cell_values import is_blank
from oryxnb._cases.formats.dataset import apply_settings, dataset_cases, is_dataset
from oryxnb._cases.formats.promptfoo import convert_assertions, is_promptfoo
from oryxnb._cases.formats.saved_cases import is_saved, read_saved_cases
from oryxnb._cases.formats.text_rows import ONLY_COLUMN
from oryxnb._cases.holdout import check_options, withheld
from oryxnb._cases.naming import assign_names
from oryxnb._cases.nested import extract_paths
from oryxnb._cases.routing import ColumnOptions, Router, refuse_answers
from oryxnb._cases.sources import Source, open_source, read_table
from oryxnb._cases.table import CaseTable, Problems, shorten
from oryxnb._core.errors import ArgumentError, CaseFileError
from oryxnb._core.shared_text import Cluster

# The columns that became the name, the inputs, the expected value and the metadata.
ColumnsByRole = dict[str, list[str]]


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
    holdout: float | None = None,
    cluster: Cluster = None,
) -> CaseList:
    """Read cases from a file, a DataFrame or a list of dicts.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, YAML, xlsx or parquet file, a DataFrame, a list of dicts, or a list of
            texts that are each one input. A file may be compressed as .gz, .bz2 or .xz.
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
        holdout: The share of cases to withhold for `Sweep.run_holdout`, beside any that a `holdout` column marks.
            A hash of its name decides, so a case keeps its side as the file grows.
        cluster: A column whose cases stay on one side together, such as their document. By default, any long
            text that cases share; False for none. It is also the default `cluster=` of a sweep on these cases.

    Returns:
        A list of pydantic-evals `Case` objects. The `holdout` cases are in its `excluded` attribute.

    Raises:
        CaseFileError: The cases cannot be read. The message lists each problem's location and fix.

    Example:
        >>> cases = load_cases([{"question": "2 + 2?", "expected": "4", "topic": "sums"}], inputs="question")
        >>> cases[0].inputs, cases[0].expected_output, cases[0].metadata
        ('2 + 2?', '4', {'topic': 'sums'})
    """
    check_options(holdout, cluster)
    options = ColumnOptions(inputs=inputs, expected=expected, name_col=name_col, booleans=booleans)
    opened = open_source(source, encoding=encoding, sheet=sheet, header=header)
    if isinstance(opened, list) and (isinstance(source, CaseList) or any(isinstance(item, Case) for item in opened)):
        if inputs is not None or expected is not None:
            raise ArgumentError("These are Case objects already, so inputs= and expected= do not apply.")
        original = source if isinstance(source, CaseList) else CaseList()
        return split_holdout(_named_cases(opened), original.excluded, original._origin, holdout, cluster)
    if not header:
        if inputs is not None or expected is not None or name_col not in ("name", None):
            raise ArgumentError("With header=False no column has a name. Drop inputs=, expected= and name_col=.")
        options = replace(options, inputs=ONLY_COLUMN)
    elif isinstance(opened, list) and inputs is None and all(isinstance(item, str) for item in opened):
        opened = [{ONLY_COLUMN: text} for text in opened]
        options = replace(options, inputs=ONLY_COLUMN)
    table = read_table(opened, options.column_test() if header else None, sheet)
    files = opened if isinstance(opened, CaseFiles) else None
    problems = Problems(table.source)
    cases, routes = cases_by_row(table, options, files, problems, for_target=True)
    cases, origin = name_cases(cases, table, routes, files, problems)
    return split_holdout(cases, [], origin, holdout, cluster)


def as_cases(source: Source) -> CaseList:
    """Load the cases that a sweep runs: at least one, each with a unique name, and none held out."""
    cases = load_cases(source)
    if not cases:
        hint = (
            f" All {len(cases.excluded):,} are marked holdout or withheld; to run those, pass load_cases(...).excluded."
        )
        raise CaseFileError(f"There are no cases to run.{hint if cases.excluded else ''}")
    return cases


def cases_by_row(
    table: CaseTable, options: ColumnOptions, files: CaseFiles | None, problems: Problems, *, for_target: bool = False
) -> tuple[list[AnyCase], ColumnsByRole]:
    """Build one case per row, without generating names. `for_target` means that a target will get the inputs."""
    if is_saved(table):
        return read_saved_cases(table, options, problems), {}
    if is_dataset(table) and not any(name.startswith("inputs.") for name in options.names()):
        return dataset_cases(table, options, problems), {}
    if is_promptfoo(table):
        table, options = convert_assertions(table, problems), options.with_name_as_input()
    table = extract_paths(table, options.names())
    routes = Router(table, options).routes()
    columns = routes.describe()
    if for_target and options.inputs is None:
        refuse_answers(table, columns["inputs"], problems, has_expected=bool(columns["expected"]))
    if files:
        _include_files(table, {*columns["inputs"], *columns["expected"], *columns["metadata"]}, files, problems)
    return build_cases(table, routes, options, problems), columns


def name_cases(
    cases: list[AnyCase], table: CaseTable, routes: ColumnsByRole, files: CaseFiles | None, problems: Problems
) -> tuple[list[AnyCase], Origin]:
    """Name the cases and emit the table's warnings. Return them all, held-out ones included, with their origin."""
    evaluators = apply_settings(table, cases, problems)
    cases = assign_names(cases, table.location, problems)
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
    return cases, origin


def _include_files(table: CaseTable, columns: set[str], files: CaseFiles, problems: Problems) -> None:
    for index, row in enumerate(table.rows):
        for column, value in row.items():
            if column not in columns:
                continue
            try:
                row[column] = files.expand(value)
            except CaseFileError as error:
                problems.add(table.location(index, column), str(error))


def _named_cases(items: list[Any]) -> list[AnyCase]:
    problems = Problems("the cases")
    for index, item in enumerate(items):
        if not isinstance(item, Case):
            problems.add(f"item {index + 1}", f"{shorten(repr(item))} is not a Case, as the others are.")
    problems.raise_any()
    cases = assign_names(items, lambda index: f"item {index + 1}", problems)
    problems.raise_any()
    return cases


def split_holdout(
    cases: list[AnyCase], excluded: list[AnyCase], origin: Origin, share: float | None = None, cluster: Cluster = None
) -> CaseList:
    """Return the working cases, with the withheld ones added to `excluded`."""
    if cluster is not None:
        origin = replace(origin, cluster=cluster)
    if origin.held_out:
        return CaseList(cases, None, origin)
    working = CaseList([], None, origin)
    working.excluded = working._as_holdout(excluded)
    for case, is_withheld in zip(cases, withheld(cases, share, origin.cluster), strict=True):
        (working.excluded if is_withheld else working).append(case)
    if share and cases and not working.excluded:
        warnings.warn(f"holdout={share} withholds none of these cases. Add cases, or raise the share.", stacklevel=3)
    return working
