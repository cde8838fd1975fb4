"""A CSV of people's labels, read as leniently as a case file."""

from dataclasses import dataclass
from pathlib import Path

from oryxnb import _columns
from oryxnb._cases.delimited import read_delimited
from oryxnb._cases.files import CaseFiles
from oryxnb._cases.table import Problems, fold, refuse
from oryxnb._cases.values import boolean, is_blank

_CASE = (_columns.CASE, "case", "name")
_WORDS = {"pass": True, "passed": True, "y": True, "fail": False, "failed": False, "n": False}


@dataclass(frozen=True, kw_only=True)
class SheetLabel:
    """`outputs` are the sheet's copies of the output's columns, if it has any."""

    place: str
    case: str
    arm: str | None
    rep: str | None
    passed: bool
    note: str
    annotator: str | None
    outputs: dict[str, str]


def read_label_sheet(path: Path, criterion: str, encoding: str, problems: Problems) -> list[SheetLabel]:
    """The rows that have a label. A row with an empty one has not been labelled yet."""
    files, answers = CaseFiles(path, encoding), (criterion, "label", "passed", "human")
    known = set(map(fold, (*_CASE, *answers, _columns.ARM)))
    table = read_delimited(files.name, files.text(), lambda header: fold(header) in known, ",")
    spelled = {fold(column): column for column in table.columns}

    def column(*names: str) -> str | None:
        return next((spelled[fold(name)] for name in names if fold(name) in spelled), None)

    case, answer = column(*_CASE), column(*answers)
    if case is None or answer is None:
        wanted = f"{_columns.CASE!r}" if case is None else f"{criterion!r} or 'label'"
        refuse(files.name, "", f"there is no column {wanted}. The columns are: {', '.join(table.columns)}.")
    optional = [column(name) for name in (_columns.ARM, _columns.REP, "note", "annotator")]
    outputs, found = _columns.fields_of(_columns.OUTPUT, table.columns), []
    for index, row in enumerate(table.rows):
        if is_blank(cell := row.get(answer)):
            continue
        passed = _WORDS.get(str(cell).strip().lower(), boolean(cell, digits=True))
        if passed is None:
            problems.add(table.place(index, answer), f"{cell!r:.40} is not a label. Write pass or fail, or 1 or 0.")
            continue
        arm, rep, note, annotator = (str(row.get(name or "") or "").strip() or None for name in optional)
        found.append(
            SheetLabel(
                place=table.place(index),
                case=str(row.get(case) or "").strip(),
                arm=arm,
                rep=rep,
                passed=passed,
                note=note or "",
                annotator=annotator,
                outputs={name: row[name] for name in outputs if row.get(name)},
            )
        )
    return found
