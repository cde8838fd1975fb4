"""Matches a spreadsheet of labels to a result's outputs."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from oryxnb._cases.table import fold, refuse
from oryxnb._core import boolean_words, column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._labels.annotators import whoami
from oryxnb._labels.label_book import LabelBook, Subject
from oryxnb._labels.label_file import Label, Source
from oryxnb._labels.questions import Ask, OutputQuestion, PairQuestion, Question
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

_OWN_COLUMNS = (*CASE, *ANSWER, column_names.ARM, column_names.REP, VERSUS, NOTE, ANNOTATOR)
# No one types these, so a sheet that has one is a result's export.
_EXPORT_COLUMNS = (column_names.TASK_DURATION, column_names.TOTAL_DURATION, column_names.EVALUATOR_ERRORS)


def _code(what: str, name: str, codes: dict[str, int]) -> int:
    # `to_csv` puts an apostrophe before text that a spreadsheet would take for a formula.
    for spelling in (name, name.removeprefix("'")):
        if spelling in codes:
            return codes[spelling]
    raise SetupError(f"this result has no {what} {name!r}.{did_you_mean(name, codes)}")


class _NamedRows:
    """A sheet that someone made themselves, which names each row's case and arm."""

    def __init__(self, sheet: SheetRows, question: Question) -> None:
        self._sheet, self._question, self._parts = sheet, question, question.items.parts
        self._cases = {name: code for code, name in enumerate(question.data.cases)}
        self._arms = {name: code for code, name in enumerate(question.data.arms)}
        if sheet.column(*CASE) is None:
            self._missing(f"{column_names.CASE!r}, nor an {ID!r} from label_sheet()")

    def _missing(self, wanted: str) -> NoReturn:
        table = self._sheet.table
        refuse(table.source, "", f"there is no column {wanted}. The columns are: {', '.join(table.columns)}.")

    def _row(self, index: int, arm_column: str) -> int:
        sheet, parts = self._sheet, self._parts
        arm, rep = sheet.text(index, arm_column), sheet.text(index, column_names.REP)
        if not arm and len(self._arms) > 1:
            raise SetupError(f"say whose output this is, in a column called {arm_column}: {', '.join(self._arms)}.")
        case = _code("case", sheet.text(index, *CASE), self._cases)
        rows = parts.rows(case, _code("arm", arm, self._arms) if arm else 0)
        rows = [row for row in rows if not self._question.data.errored[row]]
        if rep:  # A column with a gap in it is saved as 0.0, 1.0.
            wanted = re.sub(r"[.,]0+$", "", rep)
            rows = [row for row in rows if wanted == str(parts.cell(column_names.REP, row) or 0).removesuffix(".0")]
        if not rows:
            which = f" with rep {rep!r:.20}" if rep else ""
            raise SetupError(f"this case and arm have no output{which} to label.")
        if len({self._question.items.of(row) for row in rows}) > 1:
            raise SetupError("the repeats of this case differ. Say which was labelled, in a column called rep.")
        return rows[0]

    def _check_outputs(self, index: int, row: int) -> None:
        for column in column_names.fields_of(column_names.OUTPUT, self._sheet.table.columns):
            now, text = self._parts.cell(column, row), self._sheet.text(index, column)
            if text and isinstance(now, str) and now.split() not in (text.split(), text.removeprefix("'").split()):
                raise SetupError(
                    f"its {column} is not this result's, so the label is for another output. Remove the row."
                )

    def answer(self, index: int, text: str) -> tuple[Ask, float | None]:
        """What a row is about, and its answer."""
        question, row = self._question, self._row(index, column_names.ARM)
        if isinstance(question, OutputQuestion):
            self._check_outputs(index, row)
            return question.ask(row), value_of(question, text)
        assert isinstance(question, PairQuestion)
        rows = row, self._row(index, VERSUS)
        if (ask := question.between(*rows)) is None:
            raise SetupError("these two outputs are no pair to choose within: they are equal, or were not compared.")
        # The answer is the better arm's name, or "first" for `arm` and "second" for `versus`.
        by_name = {self._sheet.text(index, column_names.ARM): 1.0, self._sheet.text(index, VERSUS): 0.0}
        value = by_name[text] if text in by_name else value_of(question, text)
        as_shown = question.items.of(ask.rows[0]) == question.items.of(row)
        return ask, value if value is None or as_shown else 1 - value

    def answer_column(self) -> str:
        """The first that could hold labels, and is not a copy of something that the result holds already."""
        criterion = self._question.criterion
        if own := self._sheet.column(criterion):
            return own
        if not (candidates := [column for name in ANSWER if (column := self._sheet.column(name))]):
            self._missing(f"{criterion!r} or {LABEL!r}")
        copies = {column: self._copy_of(column) for column in candidates}
        if not (typed := [column for column, source in copies.items() if source is None]):
            refuse(
                self._sheet.table.source,
                "",
                f"the column {candidates[0]!r} repeats this result's own {copies[candidates[0]]!r}, so these are no "
                f"one's labels. Put people's answers in a column called {criterion!r}, or start from label_sheet().",
            )
        return typed[0]

    def _copy_of(self, column: str) -> str | None:
        """The frame's column that a sheet's column was copied from, if it was."""
        sheet, frame = self._sheet, {fold(str(name)): str(name) for name in self._question.data.df.columns}
        columns = set(map(fold, sheet.table.columns))
        others = columns - set(map(fold, _OWN_COLUMNS))
        if source := frame.get(fold(column)):
            # In an export it is the result's column even if someone has changed a few cells of it.
            exported = sheet.column(*_EXPORT_COLUMNS) or (others and frame.keys() <= columns)
            return source if exported or self._repeats(column, source) else None
        # A case file has no arms or outputs, and its answers became the expected values.
        has_outputs = column_names.fields_of(column_names.OUTPUT, sheet.table.columns)
        case_file = others and not has_outputs and sheet.column(column_names.ARM) is None
        return column_names.EXPECTED if case_file and self._repeats(column, column_names.EXPECTED) else None

    def _repeats(self, column: str, source: str) -> bool:
        """Whether every filled cell says what the frame's `source` says of its row."""
        same = []
        for index in self._sheet.indices:
            if text := self._sheet.text(index, column):
                with suppress(SetupError):  # The row is reported when it is read.
                    held = self._parts.cell(source, self._row(index, column_names.ARM))
                    same.append(_meaning(text) == _meaning(str(held)))
        return bool(same) and all(same)


def _meaning(text: str) -> object:
    """Equal for two spellings of one answer, such as TRUE, pass and 1.0."""
    word = text.strip().lower()
    with suppress(ValueError):
        return float(word)
    return (boolean_words.PLAIN | boolean_words.VERDICTS | boolean_words.LETTERS).get(word, word)


def _named_labels(sheet: SheetRows, question: Question, annotator: str | None, random: bool | None) -> list[Label]:
    rows, answers, seen = _NamedRows(sheet, question), [], []
    source: Source = "chosen" if random is False else "import"
    column = rows.answer_column()
    # An export made after labelling repeats everyone's labels, which must not become the importer's own.
    exported = question.carried() if sheet.column(question.criterion + column_names.SAMPLED_SUFFIX) else {}
    for index in sheet.indices:
        if not (text := sheet.text(index, column)):
            continue
        try:
            ask, value = rows.answer(index, text)
        except SetupError as error:
            sheet.problems.add(sheet.table.place(index), str(error))
            continue
        seen.append(ask)
        if value is not None and exported.get(ask.item) != value:
            answers.append(SheetAnswer(index, ask, value, whoami(sheet.text(index, ANNOTATOR) or annotator), source))
    labels = new_labels(sheet, question, answers, annotator)
    if random is None and answers:
        _refuse_unless_complete(sheet, question, seen)
    return labels


def _refuse_unless_complete(sheet: SheetRows, question: Question, seen: list[Ask]) -> None:
    """Labels on every output are a fair sample however they came about. Of any others, only the user knows."""
    covered = {(question.case_of(ask), ask.group) for ask in seen}
    if left := sum((question.case_of(ask), ask.group) not in covered for ask in question.queue):
        refuse(
            sheet.table.source,
            "",
            f"this covers {len(question.queue) - left:,} of the {len(question.queue):,} outputs, so say how its rows"
            " were chosen. Pass random=True if they were drawn at random: they then correct the judge. Pass"
            " random=False if someone picked them: they are then kept, and correct nothing. Nothing was imported.",
        )


def import_sheet(
    book: LabelBook, wanted: Subject | None, path: Path, *, annotator: str | None, random: bool | None, encoding: str
) -> int:
    """Add the sheet's labels, all or none. Returns how many were new."""
    candidates = book.questions() if wanted is None else [book.question(wanted)]
    sheet = SheetRows(path, encoding, [question.criterion for question in candidates])
    if not sheet.indices and sheet.column(ID):
        return 0
    if row_ids(sheet):
        question = question_of(sheet, candidates)
        labels = returned_labels(sheet, question, annotator=annotator, random=random is not False)
    else:
        question = book.question(wanted)
        labels = _named_labels(sheet, question, annotator, random)
    question.log.add(*labels)
    return sum(not label.skipped for label in labels)
