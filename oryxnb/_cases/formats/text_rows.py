"""Finds the header, if there is one, in rows of text cells, and reads the table under it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from oryxnb._cases.table import CaseTable, Problems, fold, refuse, shorten

# Whether a header cell names a column that the caller expects.
ColumnTest = Callable[[str], bool]

MAX_HEADER_SEARCH = 30
# The name of the single column of a file with no header.
ONLY_COLUMN = "text"
QUOTING = 'Put the whole cell in double quotes and double each quote inside it, like "a, ""b""".'

NO_HEADER = "If the file has no header, and each row is one input, pass header=False."
NUMBER = re.compile(r"[-+]?[\d.,]+")
_SENTENCE_ENDS = (".", "?", "!", "\u3002", "\uff1f", "\uff01", "\u061f")
# Thai, Japanese and Chinese, in which three letters count as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")


@dataclass(frozen=True, slots=True)
class TextRow:
    """A row that is not empty. `after_gap` says that an empty row comes just before it."""

    number: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    def value(self, index: int) -> str | None:
        """Return the cell at `index`, or None if it is empty or the row is shorter."""
        if index >= len(self.cells):
            return None
        return self.cells[index] or None


def non_empty_rows(rows: Sequence[tuple[int, list[str]]]) -> list[TextRow]:
    lines, after_gap = [], False
    for number, cells in rows:
        if filled := any(map(str.strip, cells)):
            lines.append(TextRow(number, cells, after_gap))
        after_gap = not filled
    return lines


def find_header(lines: Sequence[TextRow], is_known: ColumnTest) -> int:
    """Return the index of the header: the most likely row among those that have only titles above them.

    A row that names known columns wins. Where none does, the shape of the rows decides.
    """
    known_counts = {0: sum(map(is_known, lines[0].filled))}
    by_shape = 0
    widest, gaps = len(lines[0].filled), 0
    for index, line in islice(enumerate(lines), 1, MAX_HEADER_SEARCH):
        filled = line.filled
        gaps += line.after_gap
        wider = len(filled) > widest
        if not any(NUMBER.fullmatch(cell) for cell in filled):
            if wider or (line.after_gap and (widest == 1 or gaps == 1)):
                known_counts[index] = sum(map(is_known, filled))
            if (not by_shape or line.after_gap) and _follows_titles(lines, index, widest):
                by_shape = index
        widest = max(widest, len(filled))
    best = max(known_counts, key=known_counts.__getitem__)
    return best if known_counts[best] else by_shape


def _follows_titles(lines: Sequence[TextRow], index: int, widest: int) -> bool:
    """Whether the rows above `index` look like titles. `widest` is the most filled cells in any of them."""
    above, line, below = lines[:index], lines[index], lines[index + 1 : index + MAX_HEADER_SEARCH]
    all_names = all(re.fullmatch(r"[\w.]+", cell) for cell in line.filled)
    if len(line.filled) <= widest:
        # A title with a separator in it, or over a single column.
        return line.after_gap and all_names and index == 1 and len(above[0].filled[0].split()) > 1
    # A lone word such as "question" is the header of a one-column file, not a title.
    is_separated = line.after_gap and not (len(above[0].cells) == 1 and re.fullmatch(r"[a-z_]+", above[0].cells[0]))
    titles_are_padded = all(len(title.cells) >= len(line.filled) or title.cells[0].startswith("#") for title in above)
    # One wide row among narrow ones is a case with a stray cell, not the start of a table.
    stays_wide = 2 * sum(len(row.filled) > widest for row in below) >= max(len(below), 1)
    is_lower_case_header = all_names and all(map(str.islower, line.filled)) and widest == 1
    return (is_separated or titles_are_padded) and (stays_wide or is_lower_case_header)


def column_name(header: str) -> str:
    """Convert a header cell to a column name: lower case, with `_` for spaces. camelCase is kept."""
    name = re.sub(r"\s+", "_", re.sub(r"\s*\.\s*", ".", re.sub("[\u200b\ufeff]", "", header).strip()))
    return name if re.fullmatch(r"(expected\.)?[a-z][a-z0-9]*([A-Z][a-z0-9]*)+", name) else name.lower()


def grid_table(
    source: str,
    lines: list[TextRow],
    is_known: ColumnTest,
    problems: Problems,
    separator: str = "",
    *,
    spaced: bool = False,
    unit: str = "row",
) -> CaseTable:
    """Build a table from the rows of a text file that was split on `separator`, or of a sheet if that is empty.

    `spaced` means that a space followed each separator and has been removed.
    """
    if not lines:
        problems.raise_any()
        refuse(source, "", "there are no cases. The first row names the columns, and each later row is a case.")
    start = find_header(lines, is_known)
    header, body = lines[start], lines[start + 1 :]
    cautions = []
    if not any(map(is_known, header.filled)):
        cautions = _check_is_header(source, f"{unit} {header.number}", [line.cells for line in lines], start, spaced)
    names = {index: name for index, cell in enumerate(header.cells) if (name := column_name(cell))}
    notes = [f"The header is {unit} {header.number}; what is above it is taken as a title."] if start else []
    _check_header(header, body, names, is_known, f"{unit} {header.number}", problems)

    folded = list(map(fold, header.filled))
    if len(names) > 1:
        repeats = {line.number for line in body if _repeats_header(line, header, folded)}
        body = [line for line in body if line.number not in repeats]
        if repeats:
            notes.append(f"The header is repeated at {unit} {min(repeats)}; repeats are left out.")

    used_indices = set(names)
    if 0 not in names and body and all(line.cells[0].isdecimal() for line in body):
        used_indices.add(0)
        notes.append("The first column has no header and holds row numbers, so it is left out.")
    width = max(names, default=0) + 1
    same_width = len({len(line.cells) for line in body}) == 1
    for line in body:
        cells, location = line.cells, f"{unit} {line.number}"
        stray = [index for index, cell in enumerate(cells) if index not in used_indices and cell.strip()]
        if separator and len(cells) > len(header.cells) and (stray or not same_width):
            title = f" If line {header.number} is a title, delete it." if len(names) == 1 else ""
            cause = f"{len(cells)} cells under a header of {len(header.cells)}, so one may hold a {separator!r}."
            problems.add(location, f"{cause} {QUOTING}{title}")
        elif stray:
            problems.add(
                f"{location}, column {stray[0] + 1}",
                f"this cell has no header. Name its column in {unit} {header.number}, or empty it."
                + (f" If it belongs to the cell before it: {QUOTING}" if separator else ""),
            )
        elif separator and len(cells) < width:
            problems.add(
                location,
                f"only {len(cells)} of {width} cells. Add a {separator!r} for each empty cell, or delete the"
                f" line if it is not a case. If a cell runs over several lines: {QUOTING}",
            )
    problems.raise_any()
    rows = [{name: line.value(index) for index, name in names.items()} for line in body]
    return CaseTable(
        source=source,
        columns=list(names.values()),
        rows=rows,
        numbers=[line.number for line in body],
        unit=unit,
        typed=False,
        notes=notes,
        cautions=cautions,
    )


def headerless_table(source: str, lines: list[TextRow], problems: Problems, unit: str) -> CaseTable:
    """Build the table of a file that has one column and no header."""
    for line in lines:
        if any(map(str.strip, line.cells[1:])):
            fix = f" If this is one text, name the file .txt. Or: {QUOTING}" if unit == "line" else ""
            problems.add(f"{unit} {line.number}", f"header=False reads one column, and this row has more.{fix}")
    problems.raise_any()
    rows = [{ONLY_COLUMN: line.cells[0]} for line in lines]
    return CaseTable(
        source=source, columns=[ONLY_COLUMN], rows=rows, numbers=[line.number for line in lines], unit=unit
    )


def _repeats_header(line: TextRow, header: TextRow, folded: list[str]) -> bool:
    return line.cells[-1] == header.cells[-1] and list(map(fold, line.filled)) == folded


def _check_header(
    header: TextRow, body: list[TextRow], names: dict[int, str], is_known: ColumnTest, location: str, problems: Problems
) -> None:
    first_index: dict[str, int] = {}
    for index, name in names.items():
        if first_index.setdefault(name, index) != index:
            problems.add(
                location, f"columns {first_index[name] + 1} and {index + 1} are both called {name!r}. Rename one."
            )
    first_cell = header.filled[0]
    if len(names) == 1 and " " in first_cell and not is_known(first_cell) and body and body[0].after_gap:
        problems.add(
            location, f"{first_cell!r} could be a title or the header. Name the column with inputs=. {NO_HEADER}"
        )


def _check_is_header(source: str, location: str, rows: list[list[str]], start: int, spaced: bool) -> list[str]:
    """Refuse `rows[start]` if it reads like a case. Returns a caution if it may be one."""
    header, body = rows[start], rows[start + 1 :]
    # "Hi, where is my parcel?" is split at its comma.
    is_prose = len(header) == 1 or spaced or header[-1].startswith(" ")
    is_text_file = bool(re.search(r"\.txt(\.\w+)?$", source.lower()))
    sentence = _find_case_sentence(header, body, is_prose, min_words=3 if is_text_file else 4)
    if is_text_file and sentence is None:
        # What was taken for titles may be the first cases.
        titles = (",".join(row).strip(", ") for row in rows[:start])
        if sentence := next((title for title in titles if title.endswith(_SENTENCE_ENDS) and title[0] != "#"), None):
            location = ""
    if sentence:
        refuse(
            source,
            location,
            f"{shorten(sentence)!r} reads like a case, not like a column's name. {NO_HEADER} If it is a title, delete"
            " it. Otherwise put the columns' names above it, or name this column with inputs=.",
        )
    if is_text_file and is_prose and not all(re.fullmatch(r"[a-z_.\d]*", cell.strip()) for cell in header):
        return [f"{shorten(','.join(header))!r} was taken as the header. {NO_HEADER}"]
    return []


def _find_case_sentence(header: list[str], body: list[list[str]], is_prose: bool, min_words: int) -> str | None:
    """Return a sentence in `header` that shows it to be a case, if there is one.

    The headers of a form are questions too, so a row of several cells needs further evidence.
    """
    filled = {index: text for index, cell in enumerate(header) if (text := cell.strip())}
    index = next((index for index, text in filled.items() if _is_sentence(text, min_words)), None)
    if index is None:
        return None
    sentence, cases = filled[index], [row for row in body if row != header]
    below = {(column, cell.strip()) for row in cases for column, cell in enumerate(row)}
    holds_a_value = any((column, text) in below or NUMBER.fullmatch(text) for column, text in filled.items())
    # "Capital of Peru?,Lima" over "Capital of Chile?,Santiago". A form's answers do not end as its questions do.
    same_ending = sum(row[0].strip().endswith(sentence[-1]) for row in cases)
    is_like_the_rest = index == 0 and sentence.endswith(_SENTENCE_ENDS) and 2 * same_ending > len(cases)
    return sentence if len(filled) == 1 or holds_a_value or is_prose or is_like_the_rest else None


def _is_sentence(text: str, min_words: int) -> bool:
    return (
        len(text.split()) >= min_words or text.endswith(_SENTENCE_ENDS) or len(_UNSPACED.findall(text)) >= 3 * min_words
    )
