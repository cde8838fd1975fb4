"""Writes label spreadsheets so that their text is never converted."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

ID, LABEL, NOTE = "id", "label", "note"
SKIP = "skip"

_MAX_CELL_LENGTH = 32_000  # Excel's limit is 32,767 UTF-16 units.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# What a spreadsheet would run as a formula, or turn into a number, date or truth value.
_AUTO_CONVERTED = re.compile(r"\s*[=+\-@]|\t|[\W\d]*\d[\W\de]*([ap]m)?\Z|(true|false)\Z", re.IGNORECASE)
_WIDTHS = {ID: 12, LABEL: 10, NOTE: 30}
_TEXT_WIDTH = 55


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """The contents of a sheet to write. `choices` fill the label drop-down, and `guide` has one paragraph a row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    choices: Sequence[str]
    guide: Sequence[str]


def cell_text(text: str) -> str:
    """Make text fit a cell: escape control characters, and truncate very long text with a notice."""
    text = _UNWRITABLE.sub(lambda match: ascii(match[0])[1:-1], re.sub(r"\r\n?", "\n", text))
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * _MAX_CELL_LENGTH:
        return text
    truncated = encoded[: 2 * _MAX_CELL_LENGTH].decode("utf-16-le", "ignore")
    return f"{truncated}\n[Cut here: {len(text) - len(truncated):,} more characters do not fit in a cell.]"


def as_csv(sheet: Sheet) -> bytes:
    """Encode a sheet as CSV, with an apostrophe before any text that a spreadsheet would convert."""
    file = io.StringIO()
    rows = ([f"'{cell}" if _AUTO_CONVERTED.match(cell) else cell for cell in row] for row in sheet.rows)
    csv.writer(file).writerows([sheet.header, *rows])
    return file.getvalue().encode("utf-8-sig")


def as_workbook(sheet: Sheet) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.Workbook()
    labels, guide = book.worksheets[0], book.create_sheet("How to label")
    labels.title, wrapped = "Labels", Alignment(wrap_text=True, vertical="top")
    for page, rows in ((labels, [sheet.header, *sheet.rows]), (guide, [[line] for line in sheet.guide])):
        for number, row in enumerate(rows, 1):
            for column, text in enumerate(row, 1):
                cell = page.cell(number, column, text or None)
                cell.alignment = wrapped
                if text:  # By default, openpyxl takes "=1+1" for a formula and "#N/A" for an error.
                    cell.data_type, cell.quotePrefix = "s", True
    letters = {name: get_column_letter(column) for column, name in enumerate(sheet.header, 1)}
    for name, letter in letters.items():
        labels.column_dimensions[letter].width = _WIDTHS.get(name, _TEXT_WIDTH)
        labels[f"{letter}1"].font = Font(bold=True)
    guide.column_dimensions["A"].width = 2 * _TEXT_WIDTH
    labels.freeze_panes = "A2"
    choices = ",".join(sheet.choices)
    if len(choices) <= 255:  # Excel's limit for an inline list.
        drop_down = DataValidation(type="list", formula1=f'"{choices}"', allow_blank=True, showErrorMessage=True)
        drop_down.add(f"{letters[LABEL]}2:{letters[LABEL]}{len(sheet.rows) + 1}")
        labels.add_data_validation(drop_down)
    book.save(file := io.BytesIO())
    return file.getvalue()
