"""From a file, a frame or a list to named cases."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel
from pydantic_evals import Case, Dataset

from oryxnb._cases.build import AnyCase, build_cases
from oryxnb._cases.case_list import CaseList, Origin
from oryxnb._cases.dataset import apply_settings, dataset_cases, is_dataset
from oryxnb._cases.delimited import read_delimited
from oryxnb._cases.files import CaseFiles
from oryxnb._cases.frames import cell, read_frame, read_parquet
from oryxnb._cases.json_files import read_json, read_json_lines
from oryxnb._cases.naming import named
from oryxnb._cases.preview import flagged
from oryxnb._cases.routing import Request, route
from oryxnb._cases.table import Problems, Table, fold, keyed_table, refuse, shorten
from oryxnb._cases.values import is_blank
from oryxnb._cases.workbook import read_workbook
from oryxnb._cases.yaml_files import read_yaml
from oryxnb._columns import HOLDOUT
from oryxnb._errors import ArgumentError, CaseFileError

Source = str | os.PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any]] | Iterable[AnyCase]


def load_cases(
    source: Source,
    inputs: str | Sequence[str] | type[BaseModel] | None = None,
    expected: str | type[BaseModel] | None = None,
    name_col: str | None = "name",
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
) -> CaseList:
    """Read cases from a file, a DataFrame or a list of dicts.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, YAML, xlsx or parquet file, a DataFrame or a list of dicts.
        inputs: One column (a scalar input), a list of columns (a dict) or a pydantic model; the other
            columns become metadata. By default every column is an input field except the name, the
            expected value, `synthetic`, `holdout` and `expect_*`.
        expected: A column or a pydantic model. By default the column `expected` or `expected_output`, or
            the columns `expected.<field>`.
        name_col: The column of case names, or None. A case with no name is named from its inputs.
        encoding: The encoding of a text file, and of the files that its `@path` cells name.
        sheet: A workbook's sheet, by name or by position from 0.

    Returns:
        A list of pydantic-evals `Case` objects. The `holdout` cases are in its `excluded` attribute.

    Raises:
        CaseFileError: The cases cannot be read. The message lists each place and its fix.

    Example:
        >>> cases = load_cases([{"question": "2 + 2?", "expected": "4", "topic": "sums"}], inputs="question")
        >>> cases[0].inputs, cases[0].expected_output, cases[0].metadata
        ('2 + 2?', '4', {'topic': 'sums'})
    """
    request = Request(inputs=inputs, expected=expected, name_col=name_col)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if sheet is not None and not (path and path.suffix.lower() in (".xlsx", ".xlsm")):
        raise ArgumentError(f"sheet={sheet!r} applies only to an .xlsx file. Leave it out.")
    if path:
        files = CaseFiles(path, encoding)
        return _from_table(_read(files, path.suffix.lower(), request, sheet), request, files)
    if isinstance(source, pd.DataFrame):
        return _from_table(read_frame(source), request)
    if isinstance(source, Mapping | bytes | Case | Dataset) or not isinstance(source, Iterable):
        hint = " Pass a Dataset to the sweep as dataset=." if isinstance(source, Dataset) else ""
        raise ArgumentError(
            "Cases come from a file's path, a DataFrame, or a list of dicts or of Case objects,"
            f" not a {type(source).__name__}.{hint}"
        )
    items: list[Any] = list(source)
    if isinstance(source, CaseList) or any(isinstance(item, Case) for item in items):
        if inputs is not None or expected is not None:
            raise ArgumentError("These are Case objects already, so inputs= and expected= do not apply.")
        return _from_cases(items, source if isinstance(source, CaseList) else CaseList())
    records = [dict(item) if isinstance(item, Mapping) else item for item in items]
    return _from_table(keyed_table("the list", records, list(range(1, len(items) + 1)), "item"), request)


def as_cases(source: Source) -> CaseList:
    """The cases that a sweep runs: at least one, each with a name of its own, and none held out."""
    cases = load_cases(source)
    if not cases:
        held = f" All {len(cases.excluded):,} are marked holdout; to run those, pass load_cases(...).excluded."
        raise CaseFileError(f"There are no cases to run.{held if cases.excluded else ''}")
    return cases


def _read(files: CaseFiles, suffix: str, request: Request, sheet: str | int | None) -> Table:
    names = request.known()

    def known(header: str) -> bool:
        return fold(header) in names or fold(header).startswith("expected.")

    match suffix:
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return read_delimited(files.name, files.text(), known, "," if suffix == ".csv" else "\t")
        case ".json":
            return read_json(files.name, files.text())
        case ".jsonl" | ".ndjson":
            return read_json_lines(files.name, files.text())
        case ".yaml" | ".yml":
            return read_yaml(files.name, files.text())
        case ".xlsx" | ".xlsm":
            return read_workbook(files.name, files.data(), known, sheet)
        case ".parquet" | ".pq":
            return read_parquet(files.name, files.data())
    raise CaseFileError(
        f"{shorten(files.name, 200)}: save cases as .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet."
    )


def _from_table(table: Table, request: Request, files: CaseFiles | None = None) -> CaseList:
    table = _without_empty_rows(table)
    problems = Problems(table.source)
    if is_dataset(table):
        columns: dict[str, list[str]] = {}
        cases = dataset_cases(table, request, problems)
    else:
        routes = route(table, request)
        columns = routes.describe()
        if files:
            _include_files(table, {*columns["inputs"], *columns["expected"], *columns["metadata"]}, files, problems)
        cases = build_cases(table, routes, problems, listed_inputs=request.inputs is not None)
    apply_settings(table, cases, problems)
    cases = named(cases, table.place, problems)
    problems.raise_any()
    for caution in table.cautions:
        warnings.warn(f"{table.source}: {caution}", stacklevel=3)
    origin = Origin(
        source=table.source if files else None,
        routes=columns,
        notes=(*table.cautions, *table.notes),
        files=tuple(files.snapshots) if files else (),
    )
    return _withhold(cases, [], origin)


def _without_empty_rows(table: Table) -> Table:
    rows = [{column: cell(value) for column, value in row.items()} for row in table.rows]
    kept = [i for i, row in enumerate(rows) if not all(map(is_blank, row.values())) or _typed_text(table, row)]
    if not kept:
        refuse(table.source, "", "there are no cases. Add at least one.")
    return replace(table, rows=[rows[i] for i in kept], numbers=[table.numbers[i] for i in kept])


def _typed_text(table: Table, row: dict[str, Any]) -> bool:
    """`{"question": ""}` was written on purpose, unlike a row of empty cells."""
    return table.keyed and any(value is not None for value in row.values())


def _include_files(table: Table, columns: set[str], files: CaseFiles, problems: Problems) -> None:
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
