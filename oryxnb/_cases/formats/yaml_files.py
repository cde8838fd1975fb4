"""Reads YAML from parser events, to avoid implicit type conversions and to limit the expansion of aliases."""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from oryxnb._cases.formats.dataset import is_dataset
from oryxnb._cases.table import MAX_NESTING, TOO_DEEP, CaseTable, document_table, find_cases, refuse

MAX_ALIASED_VALUES = 5_000_000

_CONSTANTS = (
    dict.fromkeys(("true", "True", "TRUE"), True)
    | dict.fromkeys(("false", "False", "FALSE"), False)
    | dict.fromkeys(("", "~", "null", "Null", "NULL"))
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?|-?\.inf|\.nan")
_TAG = "tag:yaml.org,2002:"


def read_yaml(source: str, text: str) -> CaseTable:
    table = _EventReader(source, text, all_decimals=False).table()
    # To pydantic-evals 0.50 is a number, whereas in a list of cases it may be a version or a price.
    return _EventReader(source, text, all_decimals=True).table() if is_dataset(table) else table


class _EventReader:
    def __init__(self, source: str, text: str, *, all_decimals: bool) -> None:
        self._source, self._all_decimals = source, all_decimals
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each anchor's value, size and height.
        self._lines: dict[int, list[int]] = {}  # The line of each item, by the id of its list.
        self._size = self._aliased_size = self._deepest = 0

    def table(self) -> CaseTable:
        documents, starts = [], []
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent) and (document := self._value(event, 1)) is not None:
                    documents.append(document)
                    starts.append(_line(event))
        except yaml.MarkedYAMLError as error:
            if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first.
                refuse(self._source, "", TOO_DEEP)
            mark = error.problem_mark
            refuse(
                self._source,
                f"line {mark.line + 1}, column {mark.column + 1}" if mark else "",
                f"this is not valid YAML ({error.problem}). Indent with spaces, and put quotes around text"
                " that holds ': ' or starts with a symbol such as @.",
            )
        except yaml.YAMLError as error:
            refuse(self._source, "", f"this is not valid YAML ({' '.join(str(error).split())}).")
        if len(documents) != 1:  # Each document is one case.
            if any(not isinstance(document, dict) or "cases" in document for document in documents):
                refuse(self._source, f"line {starts[1]}", "a second document starts here. Join the two lists.")
            return document_table(self._source, documents, starts)
        _, cases = find_cases(self._source, documents[0])
        return document_table(self._source, documents[0], self._lines.get(id(cases), []))

    def _refuse(self, event: Any, message: str) -> NoReturn:
        refuse(self._source, f"line {_line(event)}", message)

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            self._refuse(event, TOO_DEEP)
        self._deepest = max(self._deepest, depth)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "!") and not re.fullmatch(f"{_TAG}(str|int|float|bool|null|seq|map)", event.tag):
            self._refuse(event, f"the tag {event.tag} is not read. Remove it, or quote text that starts with !.")
        size_before, outer_deepest, self._deepest = self._size, self._deepest, 0
        self._check_depth(event, depth)
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) // 1000  # A long string counts as several values.
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth)
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(outer_deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            self._refuse(event, f"*{event.anchor} names no finished anchor. Quote text that starts with *.")
        value, size, height = self._anchors[event.anchor]
        self._check_depth(event, depth + height)
        self._size += size
        self._aliased_size += size
        if self._aliased_size > MAX_ALIASED_VALUES:
            self._refuse(event, f"aliases expand to over {MAX_ALIASED_VALUES:,} values, the limit. Use fewer.")
        return value

    def _scalar(self, event: Any) -> Any:
        text: str = event.value
        typed = event.tag not in (None, "!", f"{_TAG}str")
        if not typed and (event.style or event.tag):
            return text
        if text in _CONSTANTS:
            return _CONSTANTS[text]
        if _INTEGER.fullmatch(text):
            return float(text) if event.tag == f"{_TAG}float" else int(text)
        if _DECIMAL.fullmatch(text):
            number = float(text.replace(".inf", "inf").replace(".nan", "nan"))
            if typed or self._all_decimals or repr(number) == text:
                return number
        if typed:
            self._refuse(event, f"{text!r} is not a plain {event.tag.removeprefix(_TAG)}. Write it as in JSON.")
        return text

    def _sequence(self, depth: int) -> list[Any]:
        items, lines = [], []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
            lines.append(_line(event))
        if depth <= 2:
            self._lines[id(items)] = lines
        return items

    def _mapping(self, depth: int) -> dict[Any, Any]:
        explicit: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._value(event, depth + 1), self._value(next(self._events), depth + 1)
            if isinstance(key, dict | list):
                self._refuse(event, "a key must be text. Put quotes around text that starts with { or [.")
            if key == "<<" and not getattr(event, "style", None):
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        self._refuse(event, "<< merges mappings only. Point it at one, like <<: *defaults.")
                    merged = base | merged
            elif key in explicit:
                self._refuse(event, f"the key {key!r} appears twice. Remove one, or start a new case with '- '.")
            else:
                explicit[key] = value
        return merged | explicit


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
