"""Files of cases that oryxnb writes, and reads back equal. docs/cases.md describes the format."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ValidationError

from oryxnb._cases import chosen
from oryxnb._cases.build import AnyCase
from oryxnb._cases.formats.dataset import SAVED, dataset_cases, evaluator_spec
from oryxnb._cases.formats.delimited import read_delimited
from oryxnb._cases.formats.json_files import read_json, read_json_lines
from oryxnb._cases.formats.yaml_files import read_yaml
from oryxnb._cases.routing import ColumnOptions
from oryxnb._cases.table import CaseTable, Problems, refuse
from oryxnb._core import codec
from oryxnb._core.errors import CaseFileError, SetupError
from oryxnb._core.run_info import Subset
from oryxnb._core.stored_classes import Classes
from oryxnb._core.whole_file import FilePath, writable, write_whole

FORMAT = 1
_PARTS = ("inputs", "expected_output", "metadata")
_Records = list[dict[str, Any]]


class _Stamp(BaseModel, frozen=True):
    """What each saved case says of itself. It is on every one, so that it survives sorting, cutting and pasting."""

    format: int = FORMAT
    chosen: Literal["only", "outcome"] | None = None
    by: str = ""
    of: int | None = None


def save_cases(cases: Iterable[AnyCase], path: FilePath, subset: Subset | None = None) -> Path:
    """Write cases to a .jsonl, .json, .yaml or .csv file from which `load_cases` gives equal ones.

    Args:
        subset: How they were picked. Without it, each keeps the mark that it has.
    """
    target, listed = writable(path), list(cases)
    if target.suffix.lower() not in _FORMATS:
        raise SetupError(f"Cases are saved as .jsonl, .json, .yaml or .csv, not as {target.name!r}.")
    if not listed:
        raise SetupError("There are no cases to save.")
    write, read = _FORMATS[target.suffix.lower()]
    _refuse_to_replace_an_original(target, read)
    specs = {id(each): each for case in listed for each in case.evaluators}
    written = {key: evaluator_spec(evaluator) for key, evaluator in specs.items()}
    records = [_record(case, subset, written) for case in listed]
    text = write(records)
    if not _reads_back(text, read, records):
        raise SetupError(f"These cases would not read back the same from {target.name!r}. Save them as .jsonl.")
    if lost := {specs[key].get_default_evaluation_name(): None for key, spec in written.items() if spec is None}:
        warnings.warn(
            f"A file cannot hold these evaluators of the cases: {', '.join(lost)}. Pass them to the sweep.",
            stacklevel=3,
        )
    return write_whole(path, text)


def _refuse_to_replace_an_original(path: Path, read: Callable[[str, str], CaseTable]) -> None:
    try:
        table = read(path.name, path.read_text("utf-8-sig", "replace"))
    except (OSError, CaseFileError):
        return
    if table.rows and not is_saved(table):
        raise SetupError(f"{path} holds other cases, which would be lost. Choose another name, or delete it first.")


def _reads_back(text: str, read: Callable[[str, str], CaseTable], records: _Records) -> bool:
    try:
        table = read("", text)
    except (CaseFileError, UnicodeError):
        return False
    # As JSON, since NaN is not equal to itself and 1 is equal to True.
    filled = [{key: value for key, value in record.items() if value is not None} for record in records]
    found = [{key: value for key, value in row.items() if value is not None} for row in _parsed(table)]
    return _sorted_json(found) == _sorted_json(filled)


def _sorted_json(records: _Records) -> str:
    return json.dumps([sorted(record.items()) for record in records])


def _record(case: AnyCase, subset: Subset | None, specs: dict[int, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {"name": case.name}
    for part in _PARTS:
        try:
            if (value := getattr(case, part)) is not None or part == "inputs":
                record[part] = codec.encode(value)
        except codec.Unstorable as error:
            raise SetupError(f"Case {case.name!r} cannot be saved: its {part}{error.path} is {error}.") from None
    if evaluators := [specs[id(each)] for each in case.evaluators if specs[id(each)] is not None]:
        record["evaluators"] = evaluators
    stamp = {"format": FORMAT}
    mark = subset if subset and not subset.random else chosen.mark_of(case)
    return record | {SAVED: stamp | {"chosen": mark.how, "by": mark.detail, "of": mark.of} if mark else stamp}


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _csv(records: _Records) -> str:
    columns = [key for key in ("name", *_PARTS, "evaluators", SAVED) if any(key in record for record in records)]
    rows = [[_csv_cell(record.get(column)) for column in columns] for record in records]
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([columns, *rows])
    return file.getvalue()


def _csv_cell(value: Any) -> str:
    """Text as it is, if neither JSON nor a spreadsheet could take it for something else. All else is JSON."""
    if value is None:
        return ""
    is_words = isinstance(value, str) and value[:1].isalpha() and not re.search("[\0\r\ud800-\udfff]", value)
    return value if is_words and _from_cell(value) is value else _json(value)


def _from_cell(text: Any) -> Any:
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(text)
    return text


def _yaml(records: _Records) -> str:
    # Through JSON, so that no object stands twice and becomes an alias.
    return str(yaml.safe_dump(json.loads(json.dumps(records)), allow_unicode=True, sort_keys=False))


_FORMATS: dict[str, tuple[Callable[[_Records], str], Callable[[str, str], CaseTable]]] = {
    ".jsonl": (lambda records: "".join(f"{_json(record)}\n" for record in records), read_json_lines),
    ".json": (lambda records: f"{_json(records, indent=2)}\n", read_json),
    ".yaml": (_yaml, read_yaml),
    ".yml": (_yaml, read_yaml),
    ".csv": (_csv, lambda source, text: read_delimited(source, text, lambda name: name in ("name", SAVED), ",")),
}


def is_saved(table: CaseTable) -> bool:
    return SAVED in table.columns


def _parsed(table: CaseTable) -> _Records:
    if table.keyed:
        return table.rows
    return [{column: _from_cell(text) for column, text in row.items()} for row in table.rows]


def saved_cases(table: CaseTable, request: ColumnOptions, problems: Problems) -> list[AnyCase]:
    """The cases of a file that `save_cases` wrote, with their types and their marks."""
    if others := [column for column in table.columns if column not in ("name", *_PARTS, "evaluators", SAVED)]:
        refuse(table.source, "", f"saved cases have no column {others[0]!r}. Put it inside 'metadata'.")
    rows, classes = [dict(row) for row in _parsed(table)], Classes()
    stamps = [_stamp(row.get(SAVED), table, index, problems) for index, row in enumerate(rows)]
    models = {"inputs": request.inputs, "expected_output": request.expected}
    for index, row in enumerate(rows):
        for part in row.keys() & _PARTS:
            try:
                # A model that was asked for is built from plain data.
                row[part] = codec.decode(row[part], None if isinstance(models.get(part), type) else classes)
            except codec.DecodeError as error:
                problems.add(table.place(index, part), f"{error} Mend it, or save the cases again.")
    problems.raise_any()
    for name in sorted(classes.missing):
        table.notices.append(
            f"These cases were saved with {name.rpartition(':')[2]} objects, and that class is not defined, so they"
            " hold plain data. Define or import it before loading them."
        )
    cases = dataset_cases(replace(table, rows=rows), request, problems, exact=True)
    for case, stamp in zip(cases, stamps, strict=True):
        if stamp.chosen:
            chosen.mark(case, Subset(how=stamp.chosen, cases=len(cases), of=stamp.of, detail=stamp.by))
    return cases


def _stamp(found: Any, table: CaseTable, index: int, problems: Problems) -> _Stamp:
    if isinstance(found, dict) and isinstance(version := found.get("format"), int) and version > FORMAT:
        refuse(table.source, "", "these cases were saved by a newer oryxnb. Upgrade to read them.")
    try:
        return _Stamp.model_validate({} if found is None else found)
    except ValidationError:
        problems.add(table.place(index, SAVED), "this is not as oryxnb wrote it. Copy it from another case.")
        return _Stamp()
