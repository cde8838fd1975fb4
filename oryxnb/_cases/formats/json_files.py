"""Reads JSON and JSON Lines files."""

import json
import re

from oryxnb._cases.table import (
    MAX_NESTING,
    TOO_DEEP,
    CaseTable,
    Problems,
    document_table,
    find_cases,
    keyed_table,
    refuse,
)

# A string, with the following colon if it is a key, or a bracket.
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[\[\]{}]')
_LONG_NUMBER = "a number has more digits than Python reads. Put it in quotes."
_decode = json.JSONDecoder(strict=False).decode


def read_json(source: str, text: str) -> CaseTable:
    problems = Problems(source)
    starts = _scan(text, 1, problems)
    problems.raise_any()
    try:
        document = _decode(text)
    except json.JSONDecodeError as error:
        hint = " If the file has one case a line, name it .jsonl." if error.msg == "Extra data" else ""
        refuse(source, f"line {error.lineno}, column {error.colno}", _describe_error(error) + hint)
    except ValueError:
        refuse(source, "", _LONG_NUMBER)
    path, _ = find_cases(source, document)
    section = json.dumps(path[0], ensure_ascii=False) if len(path) == 1 else ""
    return document_table(source, document, starts.get(section, []))


def read_json_lines(source: str, text: str) -> CaseTable:
    if text.lstrip().startswith("["):
        return read_json(source, text)
    problems, records, numbers = Problems(source), [], []
    for number, line in enumerate(text.split("\n"), 1):  # splitlines() would also split on U+2028.
        if not (line := line.lstrip("\ufeff")).strip():
            continue
        _scan(line, number, problems)
        try:
            records.append(_decode(line))
            numbers.append(number)
        except json.JSONDecodeError as error:
            hint = "Each line is one whole case; a file that is one JSON document is named .json."
            problems.add(f"line {number}, column {error.colno}", f"{_describe_error(error)} {hint}")
        except ValueError:
            problems.add(f"line {number}", _LONG_NUMBER)
    problems.raise_any()
    return keyed_table(source, records, numbers, "line")


def _describe_error(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"this is not valid JSON ({cause}). JSON takes double quotes, and no comments or trailing commas."


def _scan(text: str, line: int, problems: Problems) -> dict[str, list[int]]:
    """Report repeated keys and too much nesting.

    Returns the lines on which list items start, by quoted top-level key, or under "" if the document is a list.
    """
    starts: dict[str, list[int]] = {}
    keys: list[set[str]] = []
    position, section = 0, ""
    item_depth = 2 if text.lstrip().startswith("[") else 3
    for match in _TOKEN.finditer(text):
        line += text.count("\n", position, match.start())
        position, token = match.start(), match[1] or match[0]
        if token in "[{":
            keys.append(set())
            if len(keys) > MAX_NESTING:
                problems.add(f"line {line}", TOO_DEEP)
                problems.raise_any()
            if len(keys) == item_depth:
                starts.setdefault(section, []).append(line)
        elif token in "]}":
            del keys[-1:]
        elif match[2] and keys:
            if token in keys[-1]:
                problems.add(f"line {line}", f"the key {token} appears twice in one object. Remove one.")
            keys[-1].add(token)
            if len(keys) == 1:
                section = token
    return starts
