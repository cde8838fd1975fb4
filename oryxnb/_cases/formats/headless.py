"""Tells a header that names no known column from the first case of a file that has no header."""

import re

from oryxnb._cases.table import refuse, shorten

NO_HEADER = "If the file has no header, and each row is one input, pass header=False."
NUMBER = re.compile(r"[-+]?[\d.,]+")

_STOPS = (".", "?", "!", "\u3002", "\uff1f", "\uff01", "\u061f")
# Thai, Japanese and Chinese, in which three letters count as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")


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
