"""Reads Excel workbooks. Cells become text, so a sheet gives the same cases as its CSV export."""

import datetime as dt
import io
import re
import warnings
import zipfile
from typing import Any

from oryxnb._cases.case_file import MAX_UNPACKED_BYTES, TOO_LARGE
from oryxnb._cases.formats.text_rows import (
    MAX_HEADER_SEARCH,
    ColumnTest,
    TextRow,
    find_header,
    grid_table,
    headerless_table,
    non_empty_rows,
)
from oryxnb._cases.table import CaseTable, Problems, refuse
from oryxnb._core.errors import OryxError

MAX_CELLS = 10_000_000

_Sheet = tuple[list[TextRow], Problems]


def read_workbook(source: str, data: bytes, is_known: ColumnTest | None, sheet: str | int | None) -> CaseTable:
    """Read the requested sheet, or else the most likely one. `is_known` is None if there is no header."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Its warnings are about styles and extensions.
            sheets = _read_sheets(source, data, sheet)
    except OryxError:
        raise
    except Exception as error:  # openpyxl propagates whatever its zip and XML parsers raise.
        refuse(source, "", f"this is not a readable workbook ({error}). Save it as .xlsx, with no password.")
    if not sheets:
        refuse(source, "", "there are no cases: the sheet is empty.")

    def score_sheet(title: str) -> tuple[int, bool]:
        if is_known is None:
            return 0, False
        lines = sheets[title][0]
        header = lines[find_header(lines, is_known)].filled
        return sum(map(is_known, header)), len(header) > 1

    title = max(sheets, key=score_sheet)
    lines, problems = sheets[title]
    location = f"{source}, sheet {title!r}"
    if is_known:
        table = grid_table(location, lines, is_known, problems)
    else:
        table = headerless_table(location, lines, problems, "row")
    if unread := [repr(name) for name in sheets if name != title]:
        table.cautions.append(f"Only this sheet was read, not {', '.join(unread)}. Choose one with sheet=.")
    return table


def _read_sheets(source: str, data: bytes, requested: str | int | None) -> dict[str, _Sheet]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            refuse(source, "", TOO_LARGE)
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    if requested is None:
        selected = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    else:
        selected = [sheet for index, sheet in enumerate(book.worksheets) if requested in (index, sheet.title)]
        if not selected:
            refuse(source, "", f"there is no sheet {requested!r}. Pass one of {book.sheetnames} as sheet=.")
    sheets = {sheet.title: _read_sheet(sheet, Problems(f"{source}, sheet {sheet.title!r}")) for sheet in selected}
    return {title: sheet for title, sheet in sheets.items() if sheet[0]}


def _read_sheet(sheet: Any, problems: Problems) -> _Sheet:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    rows, size = [], 0
    for cells in sheet.iter_rows():
        size += len(cells) + 1
        if size > MAX_CELLS:
            problems.add("", f"this spans over {MAX_CELLS:,} cells, the limit. Delete unused rows and columns.")
            problems.raise_any()
        rows.append([_cell_text(cell) for cell in cells])
        for cell in cells:
            if cell.data_type == "e":
                problems.add(f"cell {cell.coordinate}", f"this is the error {cell.value}. Fix or empty the cell.")

    # Read-only mode reports neither merged cells nor formulas that were never calculated.
    with sheet._get_source() as file:
        xml = file.read()
    for cell in re.findall(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>', xml):
        problems.add(
            f"cell {cell.decode()}",
            "this formula has no saved value. Open the workbook in a spreadsheet program and save it.",
        )
    for span in re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        left, top, _, bottom = (edge or 1 for edge in range_boundaries(span.decode()))
        _fill_down(rows[top - 1 : bottom], left - 1)
    lines = non_empty_rows(list(enumerate(rows, 1)))
    width = max((len(line.cells) for line in lines[:MAX_HEADER_SEARCH]), default=0)
    for line in lines[:MAX_HEADER_SEARCH]:  # Titles are padded, as in the sheet's CSV export.
        line.cells.extend([""] * (width - len(line.cells)))
    return lines, problems


def _fill_down(rows: list[list[str]], column: int) -> None:
    """Copy a vertically merged cell's value to each non-empty row that it spans."""
    if rows and column < len(rows[0]):
        for row in filter(any, rows[1:]):
            row.extend([""] * (column + 1 - len(row)))
            row[column] = rows[0][column]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _format_number(value, cell.number_format or "")
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return value.date().isoformat()
    if isinstance(value, dt.time) and not value.second and "s" not in cell.number_format:
        return value.isoformat("minutes")
    return str(value)


def _format_number(value: float, style: str) -> str:
    """Format a number with the zeros that a format such as 00000 or 0.00 adds. No digit is rounded away."""
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if zeros := re.fullmatch(r"0+(?:\.(0+))?", style):
        padded = f"{value:0{len(style)}.{len(zeros[1] or '')}f}"
        return padded if float(padded) == float(text) and abs(value) < 1e15 else text
    return text
