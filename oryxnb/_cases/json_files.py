"""JSON and JSON Lines."""

import json
import re
from typing import Any

from oryxnb._cases.table import MAX_NESTING, Problems, Table, document_table, keyed_table, refuse

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_TOO_DEEP = f"values are nested more than {MAX_NESTING} deep, the limit. Flatten them."


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: dict[str, int] = {}
        twice = next(key for at, (key, _) in enumerate(pairs) if seen.setdefault(key, at) != at)
        raise ValueError(f"the key {twice!r} appears twice in one object. Remove one")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, strict=False)


def read_json(source: str, text: str) -> Table:
    starts = _case_lines(source, text, 1)
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        hint = " If the file has one case a line, name it .jsonl." if error.msg == "Extra data" else ""
        refuse(source, f"line {error.lineno}, column {error.colno}", _invalid(error) + hint)
    except ValueError as error:
        refuse(source, "", f"{error}.")
    return document_table(source, document, starts)


def read_json_lines(source: str, text: str) -> Table:
    problems, records, numbers = Problems(source), [], []
    for number, line in enumerate(text.split("\n"), 1):  # splitlines() would also split on U+2028.
        if not (line := line.lstrip("\ufeff")).strip():
            continue
        if line.count("[") + line.count("{") > MAX_NESTING:
            _case_lines(source, line, number)
        try:
            records.append(_DECODER.decode(line))
            numbers.append(number)
        except json.JSONDecodeError as error:
            hint = "Each line is one whole case; a file that is one JSON document is named .json."
            problems.add(f"line {number}, column {error.colno}", f"{_invalid(error)} {hint}")
        except ValueError as error:
            problems.add(f"line {number}", f"{error}.")
    problems.raise_any()
    return keyed_table(source, records, numbers, "line")


def _invalid(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"this is not valid JSON ({cause}). JSON takes double quotes, and no comments or trailing commas."


def _case_lines(source: str, text: str, line: int) -> list[int]:
    """The line on which each case opens. Refuses deep nesting before the parser recurses into it."""
    starts, depth, position, key = [], 0, 0, ""
    listed = text.lstrip().startswith("[")
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in "[{":
            depth += 1
            line += text.count("\n", position, match.start())
            position = match.start()
            if depth > MAX_NESTING:
                refuse(source, f"line {line}", _TOO_DEEP)
            if depth == 2 if listed else depth == 3 and key == '"cases"':
                starts.append(line)
        elif token in "]}":
            depth -= 1
        elif depth == 1:
            key = token
    return starts
