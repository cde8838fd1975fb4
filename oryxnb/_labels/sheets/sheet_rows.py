"""Access to the rows of a label spreadsheet, and the conversion of its answers to labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from oryxnb._cases.case_file import CaseFiles
from oryxnb._cases.formats.delimited import read_delimited
from oryxnb._cases.formats.workbook import read_workbook
from oryxnb._cases.table import Problems, fold, refuse
from oryxnb._core import column_names
from oryxnb._core.redaction import redact
from oryxnb._labels.label_file import Label, Source
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE, SKIP

CASE = (column_names.CASE, "case", "name")
ANSWER = (LABEL, "passed", "human", "grade")
ANNOTATOR, VERSUS = "annotator", "versus"


class SheetRows:
    """The rows of a label spreadsheet, read as leniently as a case file. `annotator` is for rows that name none."""

    def __init__(self, path: Path, encoding: str, criteria: list[str], annotator: str | None = None) -> None:
        files = CaseFiles(path, encoding)
        known = set(map(fold, (ID, *CASE, *criteria, *ANSWER, column_names.ARM)))
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            self.table = read_workbook(files.name, files.data(), lambda header: fold(header) in known, None)
        else:
            self.table = read_delimited(files.name, files.text(), lambda header: fold(header) in known, ",", "row")
        self._annotator = annotator
        self.problems, self.indices = Problems(self.table.source), range(len(self.table.rows))
        self._headers = {fold(column): column for column in self.table.columns}

    def column(self, *names: str) -> str | None:
        """Return the sheet's header for the first of `names` that it has, ignoring spacing and letter case."""
        return next((self._headers[fold(name)] for name in names if fold(name) in self._headers), None)

    def text(self, index: int, *names: str) -> str:
        column = self.column(*names)
        return str(self.table.rows[index].get(column) or "").strip() if column else ""

    def filled_cells(self, column: str) -> Iterator[tuple[int, str]]:
        """Yield the row index and the text of each non-empty cell in a column."""
        for index in self.indices:
            if text := self.text(index, column):
                yield index, text

    def annotator_at(self, index: int) -> str | None:
        return self.text(index, ANNOTATOR) or self._annotator

    def refuse(self, message: str) -> NoReturn:
        refuse(self.table.source, "", message)

    def refuse_missing_column(self, description: str) -> NoReturn:
        self.refuse(f"there is no column {description}. The columns are: {', '.join(self.table.columns)}.")


class SheetAnswer(NamedTuple):
    """The answer in one row of a sheet. `value` is None for a skip."""

    row: int
    unit: LabelUnit
    value: float | None
    annotator: str
    source: Source


def value_of(question: Question, text: str) -> float | None:
    return None if text.lower() == SKIP else question.answers.from_cell(text)


def _refuse_contradictions(sheet: SheetRows, answers: list[SheetAnswer]) -> None:
    first: dict[tuple[object, str], SheetAnswer] = {}
    for answer in answers:
        if answer.value is None:
            continue
        earlier = first.setdefault((answer.unit.item, answer.annotator), answer)
        if earlier.value != answer.value:
            sheet.problems.add(
                sheet.table.location(answer.row),
                f"{answer.annotator} gives the same output another answer in {sheet.table.location(earlier.row)}. "
                f"Keep one, or say who gave each in a column called {ANNOTATOR}.",
            )


def _refuse_replacing(sheet: SheetRows, question: Question, unsigned: list[SheetAnswer]) -> None:
    """Refuse to change saved answers with no annotator named, since the sheet may be a colleague's."""
    votes = question.votes()
    replaced = []
    for answer in unsigned:
        vote = votes.get(answer.unit.item)
        saved = vote.latest.get(answer.annotator) if vote else None
        if saved and answer.value not in (None, saved[1]):
            replaced.append(answer)
    if replaced:
        name = replaced[0].annotator
        sheet.refuse(
            f"this changes {len(replaced):,} of the answers that are saved as {name}'s. Say whose sheet it is: "
            f"annotator={name!r} to replace them, or another name to add a second opinion. Nothing was imported."
        )


def new_labels(sheet: SheetRows, question: Question, answers: list[SheetAnswer]) -> list[Label]:
    """Return the labels that are not yet in the file, or raise an error that lists all of the sheet's problems."""
    _refuse_contradictions(sheet, answers)
    sheet.problems.raise_any()

    def identity(label: Label) -> tuple[object, ...]:
        # An imported label samples its own arm only, so the same output under another arm is a new label.
        arms = (label.arm, label.versus) if label.source == "import" else ()
        return label.item, label.annotator, label.source, arms

    existing = {identity(label): label for label in question.log.read().active}
    labels, unsigned = [], []
    for answer in answers:
        label = question.make_label(
            answer.unit, answer.value, answer.source, answer.annotator, sheet.text(answer.row, NOTE)
        )
        previous = existing.get(identity(label))
        if previous and previous.skipped == label.skipped:
            same_answer = question.answers.from_label(previous) == answer.value
            if same_answer and redact(label.note) in ("", previous.note):
                continue
        labels.append(label)
        existing[identity(label)] = label
        if not sheet.annotator_at(answer.row):
            unsigned.append(answer)
    _refuse_replacing(sheet, question, unsigned)
    return labels
