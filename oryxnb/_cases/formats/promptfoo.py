"""promptfoo's tests: a sheet with `__expected` and `__metadata:` columns, or records with `vars` and `assert`."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic_evals.evaluators import LLMJudge

from oryxnb._cases.cell_values import as_text, is_blank
from oryxnb._cases.formats import js_regex
from oryxnb._cases.formats.assertions import TESTS, Assertion
from oryxnb._cases.table import EVALUATORS, METADATA_PREFIX, CaseTable, Problems, shorten

_RUBRIC = "llm-rubric"
_SUPPORTED = (*TESTS, _RUBRIC)
# promptfoo's other kinds that are one word. Those with a hyphen are told by their shape.
_OTHER_KINDS = (
    *("javascript", "python", "ruby", "fn", "eval", "file", "package", "webhook", "similar", "levenshtein", "bleu"),
    *("gleu", "meteor", "cost", "latency", "perplexity", "classifier", "factuality", "moderation", "guardrails", "pi"),
    "trajectory",
)
_CELL = re.compile(r"(?P<type>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?P<threshold>\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL)
_ASSERTIONS = re.compile(r"__expected\d*", re.IGNORECASE)
_SETTINGS = re.compile(r"__(prefix|suffix|threshold|provideroutput|config:.*)", re.IGNORECASE)
_ITEM = re.compile(r'\s*+(?:"(?P<quoted>(?:\\["\\]|""|[^"])*+)"\s*|(?!")(?P<bare>[^,]*))(?:,|\Z)')
_KEEP_LISTS = {"disableVarExpansion": True}
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def is_special(column: str) -> bool:
    """Whether a column's name marks the sheet as promptfoo's."""
    return bool(_ASSERTIONS.fullmatch(column)) or column.startswith(METADATA_PREFIX)


def is_promptfoo(table: CaseTable) -> bool:
    return _has_test_records(table) or any(map(is_special, table.columns))


def with_assertions(table: CaseTable, problems: Problems) -> CaseTable:
    """promptfoo's table, with its assertions as each row's evaluators."""
    if _has_test_records(table):
        table = _as_sheet(table, problems)
    asserting = [column for column in table.columns if _ASSERTIONS.fullmatch(column)]
    if asserting == ["__expected"] and not any(_spelled(row.get("__expected")) for row in table.rows):
        asserting = []  # Plain answers, which are the expected values.
    settings = [column for column in table.columns if _SETTINGS.fullmatch(column)]
    dropped = {*asserting, *settings, "__metric"}
    kept = {column: _renamed(column) for column in table.columns if column not in dropped}
    rows = []
    for index, row in enumerate(table.rows):
        for column in settings:
            if not is_blank(row.get(column)):
                problems.add(table.place(index, column), "this promptfoo setting is not supported. Remove the column.")
        cells = {name: _cell(column, row[column]) for column, name in kept.items() if column in row}
        for column, value in cells.items():
            if isinstance(value, str) and value.startswith("file://"):
                problems.add(table.place(index, column), f"file:// is not read. Write @{shorten(value[7:])} instead.")
        rows.append(cells | {EVALUATORS: _evaluators(table, index, asserting, problems)})
    names = dict.fromkeys(each.get_default_evaluation_name() for row in rows for each in row[EVALUATORS])
    if names:
        table.notes.append(f"The assertions are each case's evaluators: {shorten(', '.join(names), 200)}.")
    return replace(table, columns=list(kept.values()), rows=rows)


def _renamed(column: str) -> str:
    if column == "__description":
        return f"{METADATA_PREFIX}description"
    return column.removesuffix("[]") if column.startswith(METADATA_PREFIX) else column


def _cell(column: str, value: Any) -> Any:
    is_list = column.startswith(METADATA_PREFIX) and column.endswith("[]")
    return _metadata_items(value) if is_list and isinstance(value, str) else value


def _metadata_items(text: str) -> list[str]:
    return [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", text) if item.strip()]


def _items(kind: str, text: str) -> list[str]:
    """The texts between commas. One in double quotes may hold commas, and quotes that are doubled or escaped."""
    items, position = [], 0
    while position < len(text):
        if (item := _ITEM.match(text, position)) is None:
            raise ValueError(f"the assertion {kind!r} has a quote that is not closed, or no comma after one. Mend it.")
        if item["quoted"] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', lambda escape: escape[1] or escape[2], item["quoted"]))
        elif item["bare"].strip():
            items.append(item["bare"].strip())
        position = item.end()
    return items


def _has_test_records(table: CaseTable) -> bool:
    return table.keyed and "vars" in table.columns and ("assert" in table.columns or "defaultTest" in table.settings)


def _as_sheet(table: CaseTable, problems: Problems) -> CaseTable:
    """Test records in the sheet's layout, each on top of the file's `defaultTest`."""
    settings = dict(table.settings)
    default_test = settings.pop("defaultTest", None) or {}
    default = _cells_of(default_test, "defaultTest", problems)
    rows = []
    for index, record in enumerate(table.rows):
        cells, assertions = _cells_of(record, table.place(index), problems)
        numbered = {f"__expected{n}": each for n, each in enumerate([*default[1], *assertions], 1)}
        rows.append(default[0] | cells | numbered)
        keeps_lists = any(isinstance(each, dict) and each.get("options") for each in (default_test, record))
        for name, value in () if keeps_lists else (default[0] | cells).items():
            if not name.startswith(METADATA_PREFIX) and isinstance(value, list) and value and isinstance(value[0], str):
                problems.add(
                    table.place(index),
                    f"promptfoo makes a test of each text in the list {name!r}, which is not supported. Write a test"
                    " for each or, if the list is one input, add options: {disableVarExpansion: true}.",
                )
    problems.raise_any()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return replace(table, columns=columns, rows=rows, settings=settings)


def _cells_of(record: Any, place: str, problems: Problems) -> tuple[dict[str, Any], list[Any]]:
    """A test record's variables and metadata as cells, and its assertions."""
    shapes = {"vars": dict, "metadata": dict, "assert": list, "description": object}
    if not isinstance(record, dict):
        problems.add(place, "this must be written out here, as a mapping.")
        return {}, []
    given = {key: value for key, value in record.items() if value is not None}
    if given.get("options") == _KEEP_LISTS:
        del given["options"]
    if odd := [key for key, value in given.items() if not isinstance(value, shapes.get(key, type(None)))]:
        problems.add(
            place,
            f"{odd[0]!r} is not supported. A test has vars and metadata as mappings, a list in assert, and"
            " a description.",
        )
        return {}, []
    metadata = given.get("metadata", {}) | {key: given[key] for key in ("description",) if key in given}
    cells = {str(key): value for key, value in given.get("vars", {}).items()}
    return cells | {f"{METADATA_PREFIX}{key}": value for key, value in metadata.items()}, given.get("assert", [])


def _spelled(cell: Any) -> dict[str, Any] | None:
    """The assertion that a cell such as `not-contains: Cusco` spells, supported or not. None for a plain answer."""
    match = _CELL.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if match is None:
        return None
    kind = match["type"].removeprefix("not-")
    if match["value"] is None and not match["threshold"]:
        is_assertion = kind.startswith(("is-", "contains-"))
    else:
        is_known = kind in ("grade", *_OTHER_KINDS) or "-" in kind
        is_assertion = is_known or bool(get_close_matches(kind, _SUPPORTED, cutoff=0.8))
    if not is_assertion:
        return None
    parts = {key: text.strip() for key, text in match.groupdict().items() if text is not None}
    return parts | {"type": _RUBRIC} if match["type"] == "grade" else parts


def _from_cell(cell: Any) -> dict[str, Any]:
    """A cell's assertion. Its list is split before any variable is filled in, so a variable may hold commas."""
    spec = _spelled(cell) or {"type": "equals", "value": as_text(cell).strip()}
    if spec["type"].endswith(("-any", "-all")) and "value" in spec:
        spec["value"] = _items(spec["type"], spec["value"])
    return spec


def _evaluators(table: CaseTable, index: int, columns: list[str], problems: Problems) -> list[Any]:
    row, evaluators, named = table.rows[index], [], Counter[str]()
    for column in columns:
        if is_blank(cell := row.get(column)):
            continue
        try:
            spec = cell if isinstance(cell, dict) else _from_cell(cell)
            evaluator = _evaluator(spec, row)
        except ValueError as error:
            problems.add(table.place(index, None if table.keyed else column), str(error))
            continue
        if isinstance(evaluator, Assertion):
            name = str(spec.get("metric") or row.get("__metric") or evaluator.kind.replace("-", "_"))
            named[name] += 1
            evaluator.evaluation_name = name if named[name] == 1 else f"{name}_{named[name]}"
        evaluators.append(evaluator)
    return evaluators


def _evaluator(spec: dict[str, Any], row: dict[str, Any]) -> Assertion | LLMJudge:
    """Raises ValueError, with the fix, for what cannot be run as promptfoo would run it."""
    kind, value = str(spec.get("type")), spec.get("value")
    test = kind.removeprefix("not-")
    if test not in TESTS and kind != _RUBRIC:
        raise ValueError(
            f"the assertion {kind!r} is not supported. Write it as an evaluator, or use one of {', '.join(_SUPPORTED)}."
            " If the cell is the answer itself, put 'equals:' in front."
        )
    if options := [key for key in spec if key not in ("type", "value", "metric")]:
        raise ValueError(f"the {options[0]} of the assertion {kind!r} is not supported. Remove it.")
    if test.endswith("-json"):
        if not is_blank(value):
            raise ValueError(f"the schema of the assertion {kind!r} is not supported. Use one of oryxnb.checks.")
        return Assertion(kind)
    if test.endswith(("-any", "-all")):
        items = value if isinstance(value, list) else _items(kind, _text(kind, value, row))
        if not items:
            raise ValueError(f"the assertion {kind!r} needs a list of texts.")
        return Assertion(kind, [_text(kind, item, row) for item in items])
    if test == "equals" and isinstance(value, dict | list):
        return Assertion(kind, value if isinstance(value, dict) else [_filled(kind, item, row) for item in value])
    text = _text(kind, value, row)
    if test == "regex":
        try:
            js_regex.compiled(text)
        except re.error as error:
            raise ValueError(f"the regex {shorten(text)!r} is not supported ({error.msg}). Rewrite it.") from None
    return LLMJudge(rubric=text) if kind == _RUBRIC else Assertion(kind, text)


def _text(kind: str, value: Any, row: dict[str, Any]) -> str:
    if is_blank(value) or isinstance(value, dict | list) or not (text := _filled(kind, as_text(value), row)):
        raise ValueError(f"the assertion {kind!r} needs a text as its value.")
    return str(text)


def _filled(kind: str, text: Any, row: dict[str, Any]) -> Any:
    """A text with each `{{variable}}` filled in from the row. Any other value is returned as it is."""
    if not isinstance(text, str):
        return text
    unfilled = [name for name in _PLACEHOLDER.findall(text) if isinstance(row.get(name, []), dict | list)]
    if text.startswith("file://") or unfilled or re.search(r"\{[{%]", _PLACEHOLDER.sub("", text)):
        raise ValueError(
            f"the value {shorten(text)!r} of the assertion {kind!r} is not supported. Write it out, with no more than"
            " {{name}} for one of this test's variables."
        )
    return _PLACEHOLDER.sub(lambda match: "" if row[match[1]] is None else as_text(row[match[1]]), text)
