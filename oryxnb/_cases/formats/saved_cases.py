"""Saves cases to a file and reads them back unchanged. docs/formats.md describes the format."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ValidationError

from oryxnb._cases import selected_cases
from oryxnb._cases.build import AnyCase
from oryxnb._cases.cell_values import from_json
from oryxnb._cases.formats.dataset import CASE_KEYS, SAVED_KEY, dataset_cases, evaluator_spec
from oryxnb._cases.formats.delimited import read_delimited
from oryxnb._cases.formats.json_files import read_json, read_json_lines
from oryxnb._cases.formats.yaml_files import read_yaml
from oryxnb._cases.routing import ColumnOptions
from oryxnb._cases.table import CaseTable, Problems, refuse
from oryxnb._core import codec
from oryxnb._core.atomic_write import FilePath, check_writable, write_atomic
from oryxnb._core.errors import CaseFileError, SetupError
from oryxnb._core.run_info import Subset
from oryxnb._core.stored_classes import Classes

FORMAT = 1
_PARTS = ("inputs", "expected_output", "metadata")
_Records = list[dict[str, Any]]


class _Stamp(BaseModel, frozen=True):
    """The format version and selection mark. Every saved case has one, so it survives sorting, cutting and pasting."""

    format: int = FORMAT
    chosen: Literal["only", "outcome"] | None = None
    by: str = ""
    of: int | None = None


def save_cases(cases: Iterable[AnyCase], path: FilePath, subset: Subset | None = None) -> Path:
    """Write cases to a .jsonl, .json, .yaml or .csv file that `load_cases` reads back unchanged.

    Args:
        subset: How the cases were selected. By default each case keeps its existing mark.
    """
    file, all_cases = check_writable(path), list(cases)
    if file.suffix.lower() not in _FORMATS:
        raise SetupError(f"Cases are saved as .jsonl, .json, .yaml or .csv, not as {file.name!r}.")
    if not all_cases:
        raise SetupError("There are no cases to save.")
    write, read = _FORMATS[file.suffix.lower()]
    _refuse_to_overwrite_source(file, read)
    evaluators = {id(evaluator): evaluator for case in all_cases for evaluator in case.evaluators}
    specs = {key: evaluator_spec(evaluator) for key, evaluator in evaluators.items()}
    records = [_to_record(case, subset, specs) for case in all_cases]
    text = write(records)
    if not _round_trips(text, read, records):
        raise SetupError(f"These cases would not read back the same from {file.name!r}. Save them as .jsonl.")
    if lost := {evaluators[key].get_default_evaluation_name(): None for key, spec in specs.items() if spec is None}:
        warnings.warn(
            f"A file cannot hold these evaluators of the cases: {', '.join(lost)}. Pass them to the sweep.",
            stacklevel=3,
        )
    return write_atomic(path, text)


def _refuse_to_overwrite_source(path: Path, read: Callable[[str, str], CaseTable]) -> None:
    try:
        table = read(path.name, path.read_text("utf-8-sig", "replace"))
    except (OSError, CaseFileError):
        return
    if table.rows and not is_saved(table):
        raise SetupError(f"{path} holds other cases, which would be lost. Choose another name, or delete it first.")


def _round_trips(text: str, read: Callable[[str, str], CaseTable], records: _Records) -> bool:
    try:
        table = read("", text)
    except (CaseFileError, UnicodeError):
        return False
    # Compare as JSON, since NaN is not equal to itself and 1 is equal to True.
    return _comparable_json(_parse_rows(table)) == _comparable_json(records)


def _comparable_json(records: _Records) -> str:
    return json.dumps([sorted(item for item in record.items() if item[1] is not None) for record in records])


def _to_record(case: AnyCase, subset: Subset | None, specs: dict[int, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {"name": case.name}
    for part in _PARTS:
        try:
            if (value := getattr(case, part)) is not None or part == "inputs":
                record[part] = codec.encode(value)
        except codec.Unstorable as error:
            raise SetupError(f"Case {case.name!r} cannot be saved: its {part}{error.path} is {error}.") from None
    if evaluators := [specs[id(evaluator)] for evaluator in case.evaluators if specs[id(evaluator)] is not None]:
        record["evaluators"] = evaluators
    stamp: dict[str, Any] = {"format": FORMAT}
    mark = subset if subset and not subset.random else selected_cases.mark_of(case)
    if mark:
        stamp |= {"chosen": mark.how, "by": mark.detail, "of": mark.of}
    return record | {SAVED_KEY: stamp}


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _to_csv(records: _Records) -> str:
    columns = [key for key in CASE_KEYS if any(key in record for record in records)]
    rows = [[_csv_cell(record.get(column)) for column in columns] for record in records]
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([columns, *rows])
    return file.getvalue()


def _csv_cell(value: Any) -> str:
    """Format a value as JSON, except for text that neither JSON nor a spreadsheet could misread."""
    if value is None:
        return ""
    is_plain_text = isinstance(value, str) and value[:1].isalpha() and not re.search("[\0\r\ud800-\udfff]", value)
    return value if is_plain_text and from_json(value) is value else _to_json(value)


def _to_yaml(records: _Records) -> str:
    # Copy through JSON, so that no object appears twice and becomes a YAML alias.
    return str(yaml.safe_dump(json.loads(json.dumps(records)), allow_unicode=True, sort_keys=False))


_FORMATS: dict[str, tuple[Callable[[_Records], str], Callable[[str, str], CaseTable]]] = {
    ".jsonl": (lambda records: "".join(f"{_to_json(record)}\n" for record in records), read_json_lines),
    ".json": (lambda records: f"{_to_json(records, indent=2)}\n", read_json),
    ".yaml": (_to_yaml, read_yaml),
    ".yml": (_to_yaml, read_yaml),
    ".csv": (_to_csv, lambda source, text: read_delimited(source, text, lambda name: name in ("name", SAVED_KEY), ",")),
}


def is_saved(table: CaseTable) -> bool:
    return SAVED_KEY in table.columns


def _parse_rows(table: CaseTable) -> _Records:
    if table.keyed:
        return table.rows
    return [{column: from_json(text) for column, text in row.items()} for row in table.rows]


def read_saved_cases(table: CaseTable, options: ColumnOptions, problems: Problems) -> list[AnyCase]:
    """Build the cases of a file that `save_cases` wrote, restoring their types and selection marks."""
    if unknown := [column for column in table.columns if column not in CASE_KEYS]:
        refuse(table.source, "", f"saved cases have no column {unknown[0]!r}. Put it inside 'metadata'.")
    rows, classes = [dict(row) for row in _parse_rows(table)], Classes()
    stamps = [_read_stamp(row.get(SAVED_KEY), table, index, problems) for index, row in enumerate(rows)]
    models = {"inputs": options.inputs, "expected_output": options.expected}
    for index, row in enumerate(rows):
        for part in row.keys() & _PARTS:
            try:
                # A model passed as inputs= or expected= is built later, from plain data.
                row[part] = codec.decode(row[part], None if isinstance(models.get(part), type) else classes)
            except codec.DecodeError as error:
                problems.add(table.location(index, part), f"{error} Fix it, or save the cases again.")
    problems.raise_any()
    for name in sorted(classes.missing):
        table.notices.append(
            f"These cases were saved with {name.rpartition(':')[2]} objects, and that class is not defined, so they"
            " hold plain data. Define or import it before loading them."
        )
    cases = dataset_cases(replace(table, rows=rows), options, problems, exact=True)
    for case, stamp in zip(cases, stamps, strict=True):
        if stamp.chosen:
            selected_cases.mark(case, Subset(how=stamp.chosen, cases=len(cases), of=stamp.of, detail=stamp.by))
    return cases


def _read_stamp(value: Any, table: CaseTable, index: int, problems: Problems) -> _Stamp:
    if isinstance(value, dict) and isinstance(version := value.get("format"), int) and version > FORMAT:
        refuse(table.source, "", "these cases were saved by a newer oryxnb. Upgrade to read them.")
    try:
        return _Stamp.model_validate({} if value is None else value)
    except ValidationError:
        problems.add(table.location(index, SAVED_KEY), "this is not as oryxnb wrote it. Copy it from another case.")
        return _Stamp()
