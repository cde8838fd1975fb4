"""Finds the header in rows of text cells, or that there is none, and reads the table under it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from oryxnb._cases.table import CaseTable, Problems, fold, refuse, shorten

# Whether a header cell names a column that the caller expects.
Known = Callable[[str], bool]

HEADER_SEARCH = 30
# What the one column of a file with no header is called.
ONLY_COLUMN = "text"
QUOTING = 'Put the whole cell in double quotes and double each quote inside it, like "a, ""b""".'

NO_HEADER = "If the file has no header, and each row is one input, pass header=False."
NUMBER = re.compile(r"[-+]?[\d.,]+")
_STOPS = (".", "?", "!", "\u3002", "\uff1f", "\uff01", "\u061f")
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


def lines_of(rows: Sequence[tuple[int, list[str]]]) -> list[TextRow]:
    lines, gap = [], False
    for number, cells in rows:
        if filled := any(map(str.strip, cells)):
            lines.append(TextRow(number, cells, gap))
        gap = not filled
    return lines


def find_header(lines: Sequence[TextRow], known: Known) -> int:
    """The index of the header: the likeliest row among those that have only titles above them.

    A row that names known columns wins. Where none does, the shape of the rows decides.
    """
    named, shaped = {0: sum(map(known, lines[0].filled))}, 0
    widest, gaps = len(lines[0].filled), 0
    for index, line in islice(enumerate(lines), 1, HEADER_SEARCH):
        filled = line.filled
        gaps += line.after_gap
        wider = len(filled) > widest
        if not any(NUMBER.fullmatch(cell) for cell in filled):
            if wider or (line.after_gap and (widest == 1 or gaps == 1)):
                named[index] = sum(map(known, filled))
            if (not shaped or line.after_gap) and _follows_titles(lines, index, widest):
                shaped = index
        widest = max(widest, len(filled))
    best = max(named, key=named.__getitem__)
    return best if named[best] else shaped


def _follows_titles(lines: Sequence[TextRow], index: int, widest: int) -> bool:
    above, line, below = lines[:index], lines[index], lines[index + 1 : index + HEADER_SEARCH]
    names = all(re.fullmatch(r"[\w.]+", cell) for cell in line.filled)
    if len(line.filled) <= widest:
        # A title with a separator in it, or over a single column.
        return line.after_gap and names and index == 1 and len(above[0].filled[0].split()) > 1
    # A lone word such as "question" heads a one-column file; it is no title.
    set_off = line.after_gap and not (len(above[0].cells) == 1 and re.fullmatch(r"[a-z_]+", above[0].cells[0]))
    padded = all(len(title.cells) >= len(line.filled) or title.cells[0].startswith("#") for title in above)
    # One wide row among narrow ones is a case with a stray cell, not the start of a table.
    stays_wide = 2 * sum(len(row.filled) > widest for row in below) >= max(len(below), 1)
    return (set_off or padded) and (stays_wide or (names and all(map(str.islower, line.filled)) and widest == 1))


def column_name(header: str) -> str:
    """A header cell as a column name: lower case, with `_` for spaces. camelCase is kept."""
    name = re.sub(r"\s+", "_", re.sub(r"\s*\.\s*", ".", re.sub("[\u200b\ufeff]", "", header).strip()))
    return name if re.fullmatch(r"(expected\.)?[a-z][a-z0-9]*([A-Z][a-z0-9]*)+", name) else name.lower()


def grid_table(
    source: str,
    lines: list[TextRow],
    known: Known,
    problems: Problems,
    separator: str = "",
    *,
    spaced: bool = False,
    unit: str = "row",
) -> CaseTable:
    """The table in `lines`: those of a text file split on `separator`, or else those of a sheet.

    `spaced` says that a space follows each separator, and has been taken off.
    """
    if not lines:
        problems.raise_any()
        refuse(source, "", "there are no cases. The first row names the columns, and each later row is a case.")
    start = find_header(lines, known)
    header, body = lines[start], lines[start + 1 :]
    doubts = []
    if not any(map(known, header.filled)):
        doubts = check_is_header(source, f"{unit} {header.number}", [line.cells for line in lines], start, spaced)
    names = {at: name for at, cell in enumerate(header.cells) if (name := column_name(cell))}
    notes = [f"The header is {unit} {header.number}; what is above it is taken as a title."] if start else []
    _check_header(header, body, names, known, f"{unit} {header.number}", problems)

    folded = list(map(fold, header.filled))
    if len(names) > 1:
        repeats = {line.number for line in body if _repeats(line, header, folded)}
        body = [line for line in body if line.number not in repeats]
        notes += [f"The header is repeated at {unit} {min(repeats)}; repeats are left out."] if repeats else []

    read = set(names)
    if 0 not in names and body and all(line.cells[0].isdecimal() for line in body):
        read.add(0)
        notes.append("The first column has no header and holds row numbers, so it is left out.")
    width, even = max(names, default=0) + 1, len({len(line.cells) for line in body}) == 1
    for line in body:
        cells, place = line.cells, f"{unit} {line.number}"
        stray = [at for at, cell in enumerate(cells) if at not in read and cell.strip()]
        if separator and len(cells) > len(header.cells) and (stray or not even):
            title = f" If line {header.number} is a title, delete it." if len(names) == 1 else ""
            cause = f"{len(cells)} cells under a header of {len(header.cells)}, so one may hold a {separator!r}."
            problems.add(place, f"{cause} {QUOTING}{title}")
        elif stray:
            problems.add(
                f"{place}, column {stray[0] + 1}",
                f"this cell has no header. Name its column in {unit} {header.number}, or empty it."
                + (f" If it belongs to the cell before it: {QUOTING}" if separator else ""),
            )
        elif separator and len(cells) < width:
            problems.add(
                place,
                f"only {len(cells)} of {width} cells. Add a {separator!r} for each empty cell, or delete the"
                f" line if it is not a case. If a cell runs over several lines: {QUOTING}",
            )
    problems.raise_any()
    rows = [
        {name: line.cells[at] or None if at < len(line.cells) else None for at, name in names.items()} for line in body
    ]
    numbers = [line.number for line in body]
    columns = list(names.values())
    return CaseTable(
        source=source, columns=columns, rows=rows, numbers=numbers, unit=unit, typed=False, notes=notes, cautions=doubts
    )


def headless_table(source: str, lines: list[TextRow], problems: Problems, unit: str) -> CaseTable:
    """The table of a file that has one column and no header."""
    for line in lines:
        if any(map(str.strip, line.cells[1:])):
            fix = f" If this is one text, name the file .txt. Or: {QUOTING}" if unit == "line" else ""
            problems.add(f"{unit} {line.number}", f"header=False reads one column, and this row has more.{fix}")
    problems.raise_any()
    rows = [{ONLY_COLUMN: line.cells[0]} for line in lines]
    return CaseTable(
        source=source, columns=[ONLY_COLUMN], rows=rows, numbers=[line.number for line in lines], unit=unit
    )


def _repeats(line: TextRow, header: TextRow, folded: list[str]) -> bool:
    return line.cells[-1] == header.cells[-1] and list(map(fold, line.filled)) == folded


def _check_header(
    header: TextRow, body: list[TextRow], names: dict[int, str], known: Known, place: str, problems: Problems
) -> None:
    first: dict[str, int] = {}
    for at, name in names.items():
        if first.setdefault(name, at) != at:
            problems.add(place, f"columns {first[name] + 1} and {at + 1} are both called {name!r}. Rename one.")
    only = header.filled[0]
    if len(names) == 1 and " " in only and not known(only) and body and body[0].after_gap:
        problems.add(place, f"{only!r} could be a title or the header. Name the column with inputs=. {NO_HEADER}")


def check_is_header(source: str, place: str, rows: list[list[str]], start: int, spaced: bool) -> list[str]:
    """Refuse `rows[start]` if it reads like a case. Returns a caution if it may be one."""
    header, body = rows[start], rows[start + 1 :]
    # "Hi, where is my parcel?" is split at its comma.
    is_prose = len(header) == 1 or spaced or header[-1].startswith(" ")
    is_text_file = bool(re.search(r"\.txt(\.\w+)?$", source.lower()))
    sentence = _telling_cell(header, body, is_prose, words=3 if is_text_file else 4)
    if is_text_file and sentence is None:
        # What was taken for titles may be the first cases.
        titles = (",".join(row).strip(", ") for row in rows[:start])
        if sentence := next((title for title in titles if title.endswith(_STOPS) and title[0] != "#"), None):
            place = ""
    if sentence:
        refuse(
            source,
            place,
            f"{shorten(sentence)!r} reads like a case, not like a column's name. {NO_HEADER} If it is a title, delete"
            " it. Otherwise put the columns' names above it, or name this column with inputs=.",
        )
    if is_text_file and is_prose and not all(re.fullmatch(r"[a-z_.\d]*", cell.strip()) for cell in header):
        return [f"{shorten(','.join(header))!r} was taken as the header. {NO_HEADER}"]
    return []


def _telling_cell(header: list[str], body: list[list[str]], is_prose: bool, words: int) -> str | None:
    """The sentence that gives the row away. A form's headers are questions, so among others it needs a second sign."""
    filled = {at: text for at, cell in enumerate(header) if (text := cell.strip())}
    at = next((at for at, text in filled.items() if _is_sentence(text, words)), None)
    if at is None:
        return None
    sentence, cases = filled[at], [row for row in body if row != header]
    below = {(column, cell.strip()) for row in cases for column, cell in enumerate(row)}
    holds_a_value = any((column, text) in below or NUMBER.fullmatch(text) for column, text in filled.items())
    # "Capital of Peru?,Lima" over "Capital of Chile?,Santiago". A form's answers do not end as its questions do.
    alike = sum(row[0].strip().endswith(sentence[-1]) for row in cases)
    is_like_the_rest = at == 0 and sentence.endswith(_STOPS) and 2 * alike > len(cases)
    return sentence if len(filled) == 1 or holds_a_value or is_prose or is_like_the_rest else None


def _is_sentence(text: str, words: int) -> bool:
    return len(text.split()) >= words or text.endswith(_STOPS) or len(_UNSPACED.findall(text)) >= 3 * words
