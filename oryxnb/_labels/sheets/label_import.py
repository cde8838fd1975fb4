"""Matches a spreadsheet of labels to a result's outputs."""

import re
from contextlib import suppress
from pathlib import Path

from oryxnb._cases.table import fold
from oryxnb._core import boolean_words, column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._labels.annotator_name import resolve_annotator
from oryxnb._labels.label_book import LabelBook, Subject
from oryxnb._labels.label_file import Label, Source
from oryxnb._labels.questions import LabelUnit, OutputQuestion, PairQuestion, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE
from oryxnb._labels.sheets.returned_sheet import question_of, returned_labels, row_ids
from oryxnb._labels.sheets.sheet_rows import (
    ANNOTATOR,
    ANSWER,
    CASE,
    VERSUS,
    SheetAnswer,
    SheetRows,
    new_labels,
    value_of,
)

_LABEL_SHEET_COLUMNS = (*CASE, *ANSWER, column_names.ARM, column_names.REP, VERSUS, NOTE, ANNOTATOR)
# No one types these columns, so a sheet that has one was exported from a result.
_EXPORT_COLUMNS = (column_names.TASK_DURATION, column_names.TOTAL_DURATION, column_names.EVALUATOR_ERRORS)


def _look_up_code(kind: str, name: str, codes: dict[str, int]) -> int:
    # `to_csv` puts an apostrophe before text that a spreadsheet would take for a formula.
    for candidate in (name, name.removeprefix("'")):
        if candidate in codes:
            return codes[candidate]
    raise SetupError(f"this result has no {kind} {name!r}.{did_you_mean(name, codes)}")


class _NamedRows:
    """A user-made sheet, which identifies each row by case and arm instead of by id."""

    def __init__(self, sheet: SheetRows, question: Question) -> None:
        self._sheet, self._question, self._row_values = sheet, question, question.items.row_values
        self._cases = {name: code for code, name in enumerate(question.data.cases)}
        self._arms = {name: code for code, name in enumerate(question.data.arms)}
        if sheet.column(*CASE) is None:
            sheet.refuse_missing_column(f"{column_names.CASE!r}, nor an {ID!r} from label_sheet()")

    def _result_row(self, index: int, arm_column: str) -> int:
        """Return the result's row for the sheet's row at `index`, taking the arm from `arm_column`."""
        sheet, row_values = self._sheet, self._row_values
        arm, rep = sheet.text(index, arm_column), sheet.text(index, column_names.REP)
        if not arm and len(self._arms) > 1:
            raise SetupError(f"say whose output this is, in a column called {arm_column}: {', '.join(self._arms)}.")
        case = _look_up_code("case", sheet.text(index, *CASE), self._cases)
        rows = row_values.rows(case, _look_up_code("arm", arm, self._arms) if arm else 0)
        rows = [row for row in rows if not self._question.data.errored[row]]
        if rep:  # An integer column with an empty cell is saved as floats: 0.0, 1.0.
            rep_number = re.sub(r"[.,]0+$", "", rep)
            rows = [
                row for row in rows if rep_number == str(row_values.cell(column_names.REP, row) or 0).removesuffix(".0")
            ]
        if not rows:
            rep_clause = f" with rep {rep!r:.20}" if rep else ""
            raise SetupError(f"this case and arm have no output{rep_clause} to label.")
        if len({self._question.items.item_at(row) for row in rows}) > 1:
            raise SetupError("the repeats of this case differ. Say which was labelled, in a column called rep.")
        return rows[0]

    def _check_outputs(self, index: int, row: int) -> None:
        for column in column_names.fields_of(column_names.OUTPUT, self._sheet.table.columns):
            output, text = self._row_values.cell(column, row), self._sheet.text(index, column)
            if not (text and isinstance(output, str)):
                continue
            if output.split() not in (text.split(), text.removeprefix("'").split()):
                raise SetupError(
                    f"its {column} is not this result's, so the label is for another output. Remove the row."
                )

    def answer(self, index: int, text: str) -> tuple[LabelUnit, float | None]:
        """Return the unit that a row of the sheet labels, and the value of its answer."""
        question, row = self._question, self._result_row(index, column_names.ARM)
        if isinstance(question, OutputQuestion):
            self._check_outputs(index, row)
            return question.unit_at(row), value_of(question, text)
        assert isinstance(question, PairQuestion)
        rows = row, self._result_row(index, VERSUS)
        if (unit := question.find_pair(rows)) is None:
            raise SetupError("there is no choice between these two outputs: they are equal, or were not compared.")
        # The answer is the better arm's name, or "first" for `arm` and "second" for `versus`.
        by_name = {self._sheet.text(index, column_names.ARM): 1.0, self._sheet.text(index, VERSUS): 0.0}
        value = by_name[text] if text in by_name else value_of(question, text)
        arm_is_first = question.items.item_at(unit.rows[0]) == question.items.item_at(row)
        if value is None or arm_is_first:
            return unit, value
        return unit, 1 - value

    def answer_column(self) -> str:
        """Return the first column that could contain labels and is not a copy of one of the result's columns."""
        criterion = self._question.criterion
        if criterion_column := self._sheet.column(criterion):
            return criterion_column
        if not (candidates := [column for name in ANSWER if (column := self._sheet.column(name))]):
            self._sheet.refuse_missing_column(f"{criterion!r} or {LABEL!r}")
        copies = {column: self._source_column(column) for column in candidates}
        if not (not_copied := [column for column, source in copies.items() if source is None]):
            self._sheet.refuse(
                f"the column {candidates[0]!r} repeats this result's own {copies[candidates[0]]!r}, so these are no "
                f"one's labels. Put people's answers in a column called {criterion!r}, or start from label_sheet()."
            )
        return not_copied[0]

    def _source_column(self, column: str) -> str | None:
        """Return the frame's column that a sheet's column was copied from, or None if it is not a copy."""
        sheet, frame_columns = self._sheet, {fold(str(name)): str(name) for name in self._question.data.df.columns}
        columns = set(map(fold, sheet.table.columns))
        extra_columns = columns - set(map(fold, _LABEL_SHEET_COLUMNS))
        if source := frame_columns.get(fold(column)):
            # In an export the column is still the result's, even if someone has changed a few of its cells.
            exported = sheet.column(*_EXPORT_COLUMNS) or (extra_columns and frame_columns.keys() <= columns)
            return source if exported or self._duplicates(column, source) else None
        # A case file has no arms or outputs, and its answers became the expected values.
        has_outputs = column_names.fields_of(column_names.OUTPUT, sheet.table.columns)
        case_file = extra_columns and not has_outputs and sheet.column(column_names.ARM) is None
        return column_names.EXPECTED if case_file and self._duplicates(column, column_names.EXPECTED) else None

    def _duplicates(self, column: str, source: str) -> bool:
        """Whether every filled cell of the sheet's `column` equals the frame's `source` column on its row."""
        matches = []
        for index, text in self._sheet.filled_cells(column):
            with suppress(SetupError):  # The row is reported when it is read.
                frame_value = self._row_values.cell(source, self._result_row(index, column_names.ARM))
                matches.append(_normalise_answer(text) == _normalise_answer(str(frame_value)))
        return bool(matches) and all(matches)


def _normalise_answer(text: str) -> object:
    """Normalise an answer so that equivalent forms, such as TRUE, pass and 1.0, compare equal."""
    word = text.strip().lower()
    with suppress(ValueError):
        return float(word)
    return (boolean_words.PLAIN | boolean_words.VERDICTS | boolean_words.LETTERS).get(word, word)


def _named_labels(sheet: SheetRows, question: Question, random: bool | None) -> list[Label]:
    rows = _NamedRows(sheet, question)
    answers, seen = [], []
    source: Source = "chosen" if random is False else "import"
    column = rows.answer_column()
    # An export made after labelling repeats everyone's labels, which must not be attributed to the importer.
    exported = question.labels_in_result() if sheet.column(question.criterion + column_names.SAMPLED_SUFFIX) else {}
    for index, text in sheet.filled_cells(column):
        try:
            unit, value = rows.answer(index, text)
        except SetupError as error:
            sheet.problems.add(sheet.table.location(index), str(error))
            continue
        seen.append(unit)
        if value is not None and exported.get(unit.item) != value:
            name = resolve_annotator(sheet.annotator_at(index))
            answers.append(SheetAnswer(index, unit, value, name, source))
    labels = new_labels(sheet, question, answers)
    if random is None and answers:
        _refuse_unless_complete(sheet, question, seen)
    return labels


def _refuse_unless_complete(sheet: SheetRows, question: Question, seen: list[LabelUnit]) -> None:
    """Refuse a sheet that omits some outputs, since only the user knows whether its rows are a random sample."""
    covered = {(question.case_of(unit), unit.group) for unit in seen}
    if missing := sum((question.case_of(unit), unit.group) not in covered for unit in question.queue):
        sheet.refuse(
            f"this covers {len(question.queue) - missing:,} of the {len(question.queue):,} outputs, so say how its rows"
            " were chosen. Pass random=True if they were drawn at random: they then correct the judge. Pass"
            " random=False if someone picked them: they are then kept, but do not correct it. Nothing was imported."
        )


def import_sheet(
    book: LabelBook, requested: Subject | None, path: Path, *, annotator: str | None, random: bool | None, encoding: str
) -> int:
    """Add all of the sheet's labels, or none if it has a problem. Return the number of new labels."""
    candidates = book.questions() if requested is None else [book.question(requested)]
    sheet = SheetRows(path, encoding, [question.criterion for question in candidates], annotator)
    if not sheet.indices and sheet.column(ID):
        return 0
    if row_ids(sheet):
        question = question_of(sheet, candidates)
        labels = returned_labels(sheet, question, random=random is not False)
    else:
        question = book.question(requested)
        labels = _named_labels(sheet, question, random)
    question.log.add(*labels)
    return sum(not label.skipped for label in labels)
