"""Reads the answers in a sheet that `label_sheet` wrote, and decides how many of them are a random sample."""

import warnings
from itertools import count
from pathlib import Path

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.annotator_name import resolve_annotator
from oryxnb._labels.label_file import Label
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._labels.sheets.blind_sheet import PAIR_COLUMNS, RowId, digest_of, format_value, output_columns
from oryxnb._labels.sheets.label_sheet import ID, LABEL, SKIP, cell_text
from oryxnb._labels.sheets.sheet_rows import SheetAnswer, SheetRows, new_labels, value_of


def row_ids(sheet: SheetRows) -> dict[int, RowId]:
    """Return the id of each row, by index. Empty for a sheet that `label_sheet` did not write."""
    return {index: row_id for index in sheet.indices if (row_id := RowId.parse(sheet.text(index, ID)))}


def is_unfilled(path: Path) -> bool:
    """Whether a file is a sheet from `label_sheet` in which no one has written anything."""
    try:
        sheet = SheetRows(path, "utf-8", [])
    except SetupError:
        return False
    prefilled = {ID, column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT, *PAIR_COLUMNS}
    written = (cell for row in sheet.table.rows for name, cell in row.items() if name not in prefilled)
    return bool(row_ids(sheet)) and not any(written)


def _units_by_digest(question: Question) -> dict[str, LabelUnit]:
    return {digest_of(question, unit.item): unit for unit in question.queue}


def question_of(sheet: SheetRows, candidates: list[Question]) -> Question:
    """Return the question that the sheet was written for."""
    digests = {row_id.digest for row_id in row_ids(sheet).values()}
    match = next((question for question in candidates if digests & _units_by_digest(question).keys()), None)
    if match is None:
        sheet.refuse(
            "this sheet was made for other outputs, or another metric. Import it into the result that it was made "
            "from, with the same metric; history() and load_run() bring an earlier result back."
        )
    return match


def _normalise(text: str) -> str:
    return " ".join(text.removeprefix("'").split())


def _refuse_shifted_rows(sheet: SheetRows, question: Question, units: dict[int, LabelUnit]) -> None:
    """Report rows whose output belongs to another row's id, which happens when only some columns are sorted.

    Spreadsheets alter text in small ways, so text that matches no row is not reported.
    """
    if not units:
        return
    outputs = {index: question.contents(unit)[2] for index, unit in units.items()}
    for side, column in enumerate(output_columns(next(iter(units.values())))):
        originals = {index: _normalise(cell_text(format_value(values[side]))) for index, values in outputs.items()}
        all_originals = set(originals.values())
        for index, original in originals.items():
            text = _normalise(sheet.text(index, column))
            if text and text != original and text in all_originals:
                sheet.problems.add(
                    sheet.table.location(index, column),
                    "this text belongs to another row's id, as if only some columns were sorted. Undo that sort.",
                )


def _answers_after_gap(ids: dict[int, RowId], answers: list[SheetAnswer]) -> list[SheetAnswer]:
    """Return the answers that follow an unanswered row in the original order, for each sheet and annotator."""
    filled: dict[tuple[str, str], set[int]] = {}
    for answer in answers:
        row_id = ids[answer.row]
        filled.setdefault((row_id.sheet, answer.annotator), set()).add(row_id.position)
    first_gaps = {
        key: next(position for position in count(1) if position not in positions) for key, positions in filled.items()
    }
    return [
        answer for answer in answers if ids[answer.row].position > first_gaps[ids[answer.row].sheet, answer.annotator]
    ]


def returned_labels(sheet: SheetRows, question: Question, *, random: bool) -> list[Label]:
    """Return the sheet's new labels. Answers before the first gap are a random sample, and the rest are "chosen"."""
    ids, by_digest = row_ids(sheet), _units_by_digest(question)
    units = {index: by_digest[row_id.digest] for index, row_id in ids.items() if row_id.digest in by_digest}
    if (column := sheet.column(LABEL, question.criterion)) is None:
        sheet.refuse_missing_column(repr(LABEL))
    answers = []
    for index, text in sheet.filled_cells(column):
        try:
            if index not in ids:
                raise SetupError("its id is missing or has been changed. Put it back from a copy of the sheet.")
            if index not in units:
                raise SetupError("this result does not have that output. Import into the one that the sheet is from.")
            name = resolve_annotator(sheet.annotator_at(index))
            answers.append(SheetAnswer(index, units[index], value_of(question, text), name, "sheet"))
        except SetupError as error:
            sheet.problems.add(sheet.table.location(index), str(error))
    _refuse_shifted_rows(sheet, question, units)
    non_random = _answers_after_gap(ids, answers) if random else answers
    chosen_rows = {answer.row for answer in non_random}
    answers = [answer._replace(source="chosen") if answer.row in chosen_rows else answer for answer in answers]
    labels = new_labels(sheet, question, answers)
    if non_random and random:
        _warn_of_gaps(sheet, ids, answers, non_random)
    return labels


def _warn_of_gaps(
    sheet: SheetRows, ids: dict[int, RowId], answers: list[SheetAnswer], after_gap: list[SheetAnswer]
) -> None:
    last = max(ids[answer.row].position for answer in after_gap)
    answered = {answer.row for answer in answers}
    empty = [index for index, row_id in ids.items() if row_id.position < last and index not in answered]
    rows = ", ".join(str(sheet.table.numbers[index]) for index in empty[:8])
    if len(empty) > 8:
        rows += ", ..."
    remedy = f"Answer or write {SKIP} in {sheet.table.unit}s {rows}" if empty else "Put back the rows that were deleted"
    warnings.warn(
        f"{sheet.table.source}: {len(answers) - len(after_gap):,} of {len(answers):,} answers are a random sample. "
        "The others come after a gap in the sheet's original order, so they count as chosen: they are kept, but do "
        f"not correct the judge. {remedy}, and import it again.",
        stacklevel=5,
    )
