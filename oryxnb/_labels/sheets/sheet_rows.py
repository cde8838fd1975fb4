"""Access to the rows of a label spreadsheet, and the conversion of its answers to labels."""

from pathlib import Path
from typing import NamedTuple

from oryxnb._cases.table import Problems, fold, refuse
from oryxnb._core import column_names
from oryxnb._core.redaction import redact
from oryxnb._labels.label_file import Label, Source
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE, SKIP, read_label_sheet

CASE = (column_names.CASE, "case", "name")
ANSWER = (LABEL, "passed", "human", "grade")
ANNOTATOR, VERSUS = "annotator", "versus"


class SheetRows:
    """The rows of a label spreadsheet. Column names are matched regardless of spacing and letter case."""

    def __init__(self, path: Path, encoding: str, criteria: list[str]) -> None:
        self.table = read_label_sheet(path, encoding, (ID, *CASE, *criteria, *ANSWER, column_names.ARM))
        self.problems, self.indices = Problems(self.table.source), range(len(self.table.rows))
        self._headers = {fold(column): column for column in self.table.columns}

    def column(self, *names: str) -> str | None:
        """Return the sheet's header for the first of `names` that it has."""
        return next((self._headers[fold(name)] for name in names if fold(name) in self._headers), None)

    def text(self, index: int, *names: str) -> str:
        column = self.column(*names)
        return str(self.table.rows[index].get(column) or "").strip() if column else ""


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
        refuse(
            sheet.table.source,
            "",
            f"this changes {len(replaced):,} of the answers that are saved as {name}'s. Say whose sheet it is: "
            f"annotator={name!r} to replace them, or another name to add a second opinion. Nothing was imported.",
        )


def new_labels(sheet: SheetRows, question: Question, answers: list[SheetAnswer], annotator: str | None) -> list[Label]:
    """Return the labels that are not yet in the file, or raise an error that lists all of the sheet's problems."""
    _refuse_contradictions(sheet, answers)
    sheet.problems.raise_any()

    def identity(label: Label) -> tuple[object, ...]:
        # An imported label samples its own arm only, so the same output under another arm is a new label.
        arms = (label.arm, label.versus) if label.source == "import" else ()
        return label.item, label.annotator, label.source, arms

    existing = {identity(label): label for label in question.log.read().active}
    labels, added = [], []
    for answer in answers:
        label = question.make_label(
            answer.unit, answer.value, answer.source, answer.annotator, sheet.text(answer.row, NOTE)
        )
        previous = existing.get(identity(label))
        same_answer = (
            previous and previous.skipped == label.skipped and question.answers.from_label(previous) == answer.value
        )
        if not (previous and same_answer and redact(label.note) in ("", previous.note)):
            labels.append(label)
            added.append(answer)
            existing[identity(label)] = label
    unsigned = [answer for answer in added if not (annotator or sheet.text(answer.row, ANNOTATOR))]
    _refuse_replacing(sheet, question, unsigned)
    return labels
