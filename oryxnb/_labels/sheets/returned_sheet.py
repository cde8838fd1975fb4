"""Reads the answers in a sheet that `label_sheet` wrote, and decides how many of them are a random sample."""

import warnings
from itertools import count
from pathlib import Path

from oryxnb._cases.table import refuse
from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.annotators import whoami
from oryxnb._labels.label_file import Label
from oryxnb._labels.questions import Ask, Question
from oryxnb._labels.sheets.blind_sheet import PAIR_COLUMNS, RowId, digest_of, output_columns, readable
from oryxnb._labels.sheets.label_sheet import ID, LABEL, SKIP, cell_text
from oryxnb._labels.sheets.sheet_rows import ANNOTATOR, SheetAnswer, SheetRows, new_labels, value_of


def row_ids(sheet: SheetRows) -> dict[int, RowId]:
    """Empty for a sheet that someone made themselves."""
    return {index: found for index in sheet.indices if (found := RowId.parse(sheet.text(index, ID)))}


def is_unfilled(path: Path) -> bool:
    """Whether a file is a sheet from `label_sheet` in which no one has written anything."""
    try:
        sheet = SheetRows(path, "utf-8", [])
    except SetupError:
        return False
    given = {ID, column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT, *PAIR_COLUMNS}
    written = (cell for row in sheet.table.rows for name, cell in row.items() if name not in given)
    return bool(row_ids(sheet)) and not any(written)


def _by_digest(question: Question) -> dict[str, Ask]:
    return {digest_of(question, ask.item): ask for ask in question.queue}


def question_of(sheet: SheetRows, candidates: list[Question]) -> Question:
    """The one that the sheet was written for."""
    digests = {found.digest for found in row_ids(sheet).values()}
    found = next((question for question in candidates if digests & _by_digest(question).keys()), None)
    if found is None:
        refuse(
            sheet.table.source,
            "",
            "this sheet was made for other outputs, or another metric. Import it into the result that it was made "
            "from, with the same metric; history() and load_run() bring an earlier result back.",
        )
    return found


def _words(text: str) -> str:
    return " ".join(text.removeprefix("'").split())


def _refuse_shifted_rows(sheet: SheetRows, question: Question, asks: dict[int, Ask]) -> None:
    """Sorting only some columns puts an id beside another row's text.

    Spreadsheets alter text in small ways, so text that is merely different is no proof of that.
    """
    for place, column in enumerate(output_columns(next(iter(asks.values()))) if asks else ()):
        written = {index: _words(cell_text(readable(question.shown(ask)[2][place]))) for index, ask in asks.items()}
        every = set(written.values())
        for index, own in written.items():
            if (now := _words(sheet.text(index, column))) and now != own and now in every:
                sheet.problems.add(
                    sheet.table.place(index, column),
                    "this text belongs to another row's id, as if only some columns were sorted. Undo that sort.",
                )


def _first_gaps(ids: dict[int, RowId], answers: list[SheetAnswer]) -> dict[tuple[str, str], int]:
    """For each sheet and person, the first place in the sheet's own order that has no answer."""
    filled: dict[tuple[str, str], set[int]] = {}
    for answer in answers:
        filled.setdefault((ids[answer.row].sheet, answer.annotator), set()).add(ids[answer.row].place)
    return {key: next(place for place in count(1) if place not in places) for key, places in filled.items()}


def returned_labels(sheet: SheetRows, question: Question, *, annotator: str | None, random: bool) -> list[Label]:
    """The answers before the first gap, in the order written, are a random sample. A person chose the others."""
    ids, known = row_ids(sheet), _by_digest(question)
    asks = {index: known[found.digest] for index, found in ids.items() if found.digest in known}
    if (column := sheet.column(LABEL, question.criterion)) is None:
        refuse(
            sheet.table.source, "", f"there is no column {LABEL!r}. The columns are: {', '.join(sheet.table.columns)}."
        )
    answers = []
    for index in sheet.indices:
        if not (text := sheet.text(index, column)):
            continue
        try:
            if index not in ids:
                raise SetupError("its id is missing or has been changed. Put it back from a copy of the sheet.")
            if index not in asks:
                raise SetupError("this result does not have that output. Import into the one that the sheet is from.")
            by = whoami(sheet.text(index, ANNOTATOR) or annotator)
            answers.append(SheetAnswer(index, asks[index], value_of(question, text), by, "sheet"))
        except SetupError as error:
            sheet.problems.add(sheet.table.place(index), str(error))
    _refuse_shifted_rows(sheet, question, asks)
    gaps = _first_gaps(ids, answers)
    beyond = [x for x in answers if not random or ids[x.row].place > gaps[ids[x.row].sheet, x.annotator]]
    chosen = {answer.row for answer in beyond}
    answers = [x._replace(source="chosen") if x.row in chosen else x for x in answers]
    labels = new_labels(sheet, question, answers, annotator)
    if beyond and random:
        _warn_of_gaps(sheet, ids, answers, beyond)
    return labels


def _warn_of_gaps(
    sheet: SheetRows, ids: dict[int, RowId], answers: list[SheetAnswer], beyond: list[SheetAnswer]
) -> None:
    last, answered = max(ids[answer.row].place for answer in beyond), {answer.row for answer in answers}
    empty = [index for index, found in ids.items() if found.place < last and index not in answered]
    rows = ", ".join(str(sheet.table.numbers[index]) for index in empty[:8]) + (", ..." if len(empty) > 8 else "")
    cure = f"Answer or write {SKIP} in {sheet.table.unit}s {rows}" if empty else "Put back the rows that were deleted"
    warnings.warn(
        f"{sheet.table.source}: {len(answers) - len(beyond):,} of {len(answers):,} answers are a random sample. The "
        "others come after a gap in the sheet's own order, so someone chose them: they are kept, and correct nothing. "
        f"{cure}, and import it again.",
        stacklevel=5,
    )
