"""Reads CSV, TSV and plain text files."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count, islice

from oryxnb._cases.case_file import MAX_BYTES
from oryxnb._cases.formats.text_rows import (
    MAX_HEADER_SEARCH,
    QUOTING,
    ColumnTest,
    find_header,
    grid_table,
    headerless_table,
    non_empty_rows,
)
from oryxnb._cases.table import CaseTable, Problems

_SAMPLE_LENGTH = 2**20


def read_lines(source: str, text: str) -> CaseTable:
    """Read a text file in which each line is one input, quotes and commas included."""
    lines = non_empty_rows([(number, [line]) for number, line in enumerate(text.split("\n"), 1)])
    return headerless_table(source, lines, Problems(source), "line")


def read_delimited(
    source: str, text: str, is_known: ColumnTest | None, default_separator: str, unit: str = "line"
) -> CaseTable:
    """Read `text`, split on `default_separator` unless another separator fits better.

    Args:
        is_known: Recognises the expected column names. None means that there is no header.
        unit: What messages count: the file's "line", or the "row" that a spreadsheet shows, which may be many lines.
    """
    problems = Problems(source)
    previous_limit = csv.field_size_limit(MAX_BYTES)
    try:
        if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's own hint.
            default_separator, text = declared[1], text[declared.end() :]
        if is_known is None:
            rows = list(_parse_rows(text, default_separator, problems, spaced=False))
            return headerless_table(source, non_empty_rows(rows), problems, "line")
        candidates = default_separator if declared else dict.fromkeys(default_separator + ",;\t|")
        separator = max(candidates, key=lambda candidate: _score_separator(text[:_SAMPLE_LENGTH], candidate, is_known))
        spaced = _is_spaced(text[:_SAMPLE_LENGTH], separator, is_known)
        rows = list(_parse_rows(text, separator, problems, spaced, unit))
    finally:
        csv.field_size_limit(previous_limit)
    return grid_table(source, non_empty_rows(rows), is_known, problems, separator, spaced=spaced, unit=unit)


def _parse_rows(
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


def _first_rows(text: str, separator: str, is_known: ColumnTest) -> list[list[str]]:
    """Return the header and the first rows under it, ignoring quoting errors."""
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    lines = non_empty_rows(list(islice(enumerate(reader), 4 * MAX_HEADER_SEARCH)))
    return [line.cells for line in lines[find_header(lines, is_known) :]] if lines else [[]]


def _score_separator(text: str, separator: str, is_known: ColumnTest) -> tuple[int, float, int]:
    """Rank a separator by its known columns, then its share of rows as wide as the header, then that width."""
    header, *body = _first_rows(text, separator, is_known)
    even_share = sum(len(cells) == len(header) for cells in body) / len(body) if body else 1.0
    return sum(map(is_known, header)), even_share if len(header) > 1 else -1.0, len(header)


def _is_spaced(text: str, separator: str, is_known: ColumnTest) -> bool:
    """Whether the file is written as `a, b, c`, so that the spaces are layout and not text."""
    header, *body = (
        [cell.startswith(" ") for cell in cells[1:] if cell] for cells in _first_rows(text, separator, is_known)
    )
    spaces = [spaced for row in body for spaced in row]
    return bool(header) and all(header) and 2 * sum(spaces) >= len(spaces)
