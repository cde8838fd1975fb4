"""Reads a file, a DataFrame or a list of dicts into a table."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_evals import Case, Dataset

from oryxnb._cases.build import AnyCase
from oryxnb._cases.case_file import CaseFiles
from oryxnb._cases.cell_values import is_blank
from oryxnb._cases.formats.delimited import read_delimited, read_lines
from oryxnb._cases.formats.frames import plain_cell, read_frame, read_parquet
from oryxnb._cases.formats.json_files import read_json, read_json_lines
from oryxnb._cases.formats.text_rows import ColumnTest
from oryxnb._cases.formats.workbook import read_workbook
from oryxnb._cases.formats.yaml_files import read_yaml
from oryxnb._cases.table import CaseTable, fold, keyed_table, refuse, shorten
from oryxnb._core.errors import ArgumentError, CaseFileError

Source = str | os.PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any] | str] | Iterable[AnyCase]

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm")
# The keys under which OTLP nests its records.
_TELEMETRY = re.compile("(resource|scope|instrumentationlibrary)(spans|logs|metrics)")


def open_source(source: Source, *, encoding: str, sheet: Any, header: bool) -> CaseFiles | pd.DataFrame | list[Any]:
    """Check that the options apply to the source, and return it as files, a DataFrame or a list."""
    files = CaseFiles(Path(source), encoding) if isinstance(source, str | os.PathLike) else None
    suffix = files.suffix if files else None
    if sheet is not None and suffix not in _WORKBOOKS:
        raise ArgumentError(f"sheet={sheet!r} applies only to an .xlsx file. Leave it out.")
    if not header and suffix not in (*_DELIMITED, *_WORKBOOKS):
        raise ArgumentError("header=False applies only to a .txt, .csv, .tsv or .xlsx file. Leave it out.")
    if files:
        return files
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping | bytes | Case | Dataset) or not isinstance(source, Iterable):
        hint = " Pass a Dataset to the sweep as dataset=." if isinstance(source, Dataset) else ""
        raise ArgumentError(
            "Cases come from a file's path, a DataFrame, or a list of dicts or of Case objects,"
            f" not a {type(source).__name__}.{hint}"
        )
    return list(source)


def read_table(
    source: CaseFiles | pd.DataFrame | list[Any], is_known: ColumnTest | None, sheet: str | int | None = None
) -> CaseTable:
    """Read the non-empty rows as plain Python values. `is_known` is None for a file that has no header."""
    if isinstance(source, CaseFiles):
        table = _read_file(source, is_known, sheet)
    elif isinstance(source, pd.DataFrame):
        table = read_frame(source)
    else:
        records = [dict(item) if isinstance(item, Mapping) else item for item in source]
        table = keyed_table("the list", records, list(range(1, len(records) + 1)), "item")
    if table.rows and _is_trace_export(table.rows[0]):
        refuse(
            table.source,
            "",
            "this is an OpenTelemetry export, which holds spans and not a case in each row. Read it, as OTLP"
            " JSON, with load_traces.",
        )
    return _drop_empty_rows(table)


def _is_trace_export(record: dict[Any, Any], depth: int = 1) -> bool:
    """Whether the record is an OTLP batch, a span of the SDK or a Jaeger trace, or has a list that starts with one."""
    is_span = {"context", "parent_id", "start_time", "resource"} <= record.keys()
    if is_span or any(_TELEMETRY.fullmatch(fold(str(key))) for key in record) or {"traceID", "spans"} <= record.keys():
        return True
    first_items = [value[0] for value in record.values() if isinstance(value, list) and value]
    return depth > 0 and any(isinstance(item, dict) and _is_trace_export(item, 0) for item in first_items)


def _read_file(files: CaseFiles, is_known: ColumnTest | None, sheet: str | int | None) -> CaseTable:
    suffix = files.suffix
    if suffix == ".txt" and is_known is None:
        return read_lines(files.name, files.text())
    if suffix in _DELIMITED:
        return read_delimited(files.name, files.text(), is_known, "," if suffix == ".csv" else "\t")
    if suffix in _WORKBOOKS:
        return read_workbook(files.name, files.data(), is_known, sheet)
    match suffix:
        case ".json":
            return read_json(files.name, files.text())
        case ".jsonl" | ".ndjson":
            return read_json_lines(files.name, files.text())
        case ".yaml" | ".yml":
            return read_yaml(files.name, files.text())
        case ".parquet" | ".pq":
            return read_parquet(files.name, files.data())
    raise CaseFileError(
        f"{shorten(files.name, 200)}: save cases as .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet."
    )


def _drop_empty_rows(table: CaseTable) -> CaseTable:
    rows = [{column: plain_cell(value) for column, value in row.items()} for row in table.rows]
    indices = [
        i for i, row in enumerate(rows) if not all(map(is_blank, row.values())) or _is_deliberately_blank(table, row)
    ]
    if not indices:
        refuse(table.source, "", "there are no cases. Add at least one.")
    return replace(table, rows=[rows[i] for i in indices], numbers=[table.numbers[i] for i in indices])


def _is_deliberately_blank(table: CaseTable, row: dict[str, Any]) -> bool:
    """Whether a blank row was written on purpose, as `{"question": ""}` is and a row of empty cells is not."""
    return table.keyed and any(value is not None for value in row.values())
