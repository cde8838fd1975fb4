"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count, islice

from oryxnb._cases.case_file import MAX_BYTES
from oryxnb._cases.formats.text_rows import (
    HEADER_SEARCH,
    QUOTING,
    Known,
    find_header,
    grid_table,
    headless_table,
    lines_of,
)
from oryxnb._cases.table import CaseTable, Problems

_SAMPLE = 2**20


def read_lines(source: str, text: str) -> CaseTable:
    """A text file in which each line is one input, quotes and commas included."""
    lines = lines_of([(number, [line]) for number, line in enumerate(text.split("\n"), 1)])
    return headless_table(source, lines, Problems(source), "line")


def read_delimited(source: str, text: str, known: Known | None, usual: str, unit: str = "line") -> CaseTable:
    """Read `text`, split on `usual` unless another separator fits it better. With no `known`, it has no header.

    Args:
        unit: What messages count: the file's "line", or the "row" that a spreadsheet shows, which may be many lines.
    """
    problems = Problems(source)
    previous_limit = csv.field_size_limit(MAX_BYTES)
    try:
        if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's own hint.
            usual, text = declared[1], text[declared.end() :]
        if known is None:
            return headless_table(source, lines_of(list(_rows(text, usual, problems, spaced=False))), problems, "line")
        candidates = usual if declared else dict.fromkeys(usual + ",;\t|")
        separator = max(candidates, key=lambda candidate: _fit(text[:_SAMPLE], candidate, known))
        spaced = _spaced(text[:_SAMPLE], separator, known)
        rows = list(_rows(text, separator, problems, spaced, unit))
    finally:
        csv.field_size_limit(previous_limit)
    return grid_table(source, lines_of(rows), known, problems, separator, spaced=spaced, unit=unit)


def _rows(
    text: str, separator: str, problems: Problems, spaced: bool, unit: str = "line"
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=spaced)
    for row in count(1):
        number = reader.line_num + 1 if unit == "line" else row
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error:
            problems.add(f"{unit} {number}", f"a double quote is not closed at the end of its cell. {QUOTING}")


def _top(text: str, separator: str, known: Known) -> list[list[str]]:
    """The header and the first rows under it, read leniently."""
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    lines = lines_of(list(islice(enumerate(reader), 4 * HEADER_SEARCH)))
    return [line.cells for line in lines[find_header(lines, known) :]] if lines else [[]]


def _fit(text: str, separator: str, known: Known) -> tuple[int, float, int]:
    header, *body = _top(text, separator, known)
    even = sum(len(cells) == len(header) for cells in body) / len(body) if body else 1.0
    return sum(map(known, header)), even if len(header) > 1 else -1.0, len(header)


def _spaced(text: str, separator: str, known: Known) -> bool:
    """Whether the file is typed as `a, b, c`, so that the spaces are layout and not text."""
    header, *body = ([cell.startswith(" ") for cell in cells[1:] if cell] for cells in _top(text, separator, known))
    spaces = [spaced for row in body for spaced in row]
    return bool(header) and all(header) and 2 * sum(spaces) >= len(spaces)
