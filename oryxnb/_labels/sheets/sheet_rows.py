"""A spreadsheet of labels, by the columns that mean something, and what is done with the answers read from it."""

from pathlib import Path
from typing import NamedTuple

from oryxnb._cases.table import Problems, fold, refuse
from oryxnb._core import column_names
from oryxnb._core.redaction import redact
from oryxnb._labels.label_file import Label, Source
from oryxnb._labels.questions import Ask, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE, SKIP, read_label_sheet

CASE = (column_names.CASE, "case", "name")
ANSWER = (LABEL, "passed", "human", "grade")
ANNOTATOR, VERSUS = "annotator", "versus"


class SheetRows:
    """Columns are found however their names are spaced or capitalised."""

    def __init__(self, path: Path, encoding: str, criteria: list[str]) -> None:
        self.table = read_label_sheet(path, encoding, (ID, *CASE, *criteria, *ANSWER, column_names.ARM))
        self.problems, self.indices = Problems(self.table.source), range(len(self.table.rows))
        self._spelled = {fold(column): column for column in self.table.columns}

    def column(self, *names: str) -> str | None:
        """The first of these that the sheet has, as it spells it."""
        return next((self._spelled[fold(name)] for name in names if fold(name) in self._spelled), None)

    def text(self, index: int, *names: str) -> str:
        column = self.column(*names)
        return str(self.table.rows[index].get(column) or "").strip() if column else ""


class SheetAnswer(NamedTuple):
    """One row's. `value` is None for a skip."""

    row: int
    ask: Ask
    value: float | None
    annotator: str
    source: Source


def value_of(question: Question, text: str) -> float | None:
    return None if text.lower() == SKIP else question.answers.typed(text)


def _refuse_contradictions(sheet: SheetRows, answers: list[SheetAnswer]) -> None:
    first: dict[tuple[object, str], SheetAnswer] = {}
    for answer in answers:
        if answer.value is None:
            continue
        earlier = first.setdefault((answer.ask.item, answer.annotator), answer)
        if earlier.value != answer.value:
            sheet.problems.add(
                sheet.table.place(answer.row),
                f"{answer.annotator} gives the same output another answer in {sheet.table.place(earlier.row)}. "
                f"Keep one, or say who gave each in a column called {ANNOTATOR}.",
            )


def _refuse_replacing(sheet: SheetRows, question: Question, unsigned: list[SheetAnswer]) -> None:
    """A colleague's sheet, imported under the login name, would pass for that person's changed mind."""
    votes = question.votes()
    own = ((x, votes[x.ask.item].latest.get(x.annotator)) for x in unsigned if x.ask.item in votes)
    if replaced := [x for x, last in own if last and x.value not in (None, last[1])]:
        name = replaced[0].annotator
        refuse(
            sheet.table.source,
            "",
            f"this changes {len(replaced):,} of the answers that are saved as {name}'s. Say whose sheet it is: "
            f"annotator={name!r} to replace them, or another name to add a second opinion. Nothing was imported.",
        )


def new_labels(sheet: SheetRows, question: Question, answers: list[SheetAnswer], annotator: str | None) -> list[Label]:
    """The labels that the file lacks, or an error that lists everything wrong with the sheet."""
    _refuse_contradictions(sheet, answers)
    sheet.problems.raise_any()

    def place(label: Label) -> tuple[object, ...]:
        # An imported label samples its own arm only, so the same output under another arm is news.
        arms = (label.arm, label.versus) if label.source == "import" else ()
        return label.item, label.annotator, label.source, arms

    known = {place(label): label for label in question.log.read().standing}
    found, added = [], []
    for answer in answers:
        label = question.label(answer.ask, answer.value, answer.source, answer.annotator, sheet.text(answer.row, NOTE))
        before = known.get(place(label))
        same_answer = before and before.skipped == label.skipped and question.answers.read(before) == answer.value
        if not (before and same_answer and redact(label.note) in ("", before.note)):
            found.append(label)
            added.append(answer)
            known[place(label)] = label
    unsigned = [answer for answer in added if not (annotator or sheet.text(answer.row, ANNOTATOR))]
    _refuse_replacing(sheet, question, unsigned)
    return found
