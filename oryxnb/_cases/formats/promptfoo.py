"""Reads promptfoo tests: a sheet with `__expected` and `__metadata:` columns, or records with `vars` and `assert`."""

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
# promptfoo's unsupported one-word assertion types. The others are recognised by their hyphen.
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


def is_promptfoo_column(column: str) -> bool:
    """Whether a column's name marks the sheet as promptfoo's."""
    return bool(_ASSERTIONS.fullmatch(column)) or column.startswith(METADATA_PREFIX)


def is_promptfoo(table: CaseTable) -> bool:
    return _has_test_records(table) or any(map(is_promptfoo_column, table.columns))


def convert_assertions(table: CaseTable, problems: Problems) -> CaseTable:
    """Return the table with its promptfoo assertions converted to each row's evaluators."""
    if _has_test_records(table):
        table = _records_to_sheet(table, problems)
    assertion_columns = [column for column in table.columns if _ASSERTIONS.fullmatch(column)]
    if assertion_columns == ["__expected"] and not any(_parse_assertion(row.get("__expected")) for row in table.rows):
        assertion_columns = []  # Plain answers, which are the expected values.
    settings = [column for column in table.columns if _SETTINGS.fullmatch(column)]
    dropped = {*assertion_columns, *settings, "__metric"}
    new_names = {column: _rename_column(column) for column in table.columns if column not in dropped}
    rows = []
    for index, row in enumerate(table.rows):
        for column in settings:
            if not is_blank(row.get(column)):
                problems.add(
                    table.location(index, column), "this promptfoo setting is not supported. Remove the column."
                )
        cells = {name: _convert_cell(column, row[column]) for column, name in new_names.items() if column in row}
        for column, value in cells.items():
            if isinstance(value, str) and value.startswith("file://"):
                problems.add(
                    table.location(index, column), f"file:// is not read. Write @{shorten(value[7:])} instead."
                )
        rows.append(cells | {EVALUATORS: _row_evaluators(table, index, assertion_columns, problems)})
    names = dict.fromkeys(evaluator.get_default_evaluation_name() for row in rows for evaluator in row[EVALUATORS])
    if names:
        table.notes.append(f"The assertions are each case's evaluators: {shorten(', '.join(names), 200)}.")
    return replace(table, columns=list(new_names.values()), rows=rows)


def _rename_column(column: str) -> str:
    if column == "__description":
        return f"{METADATA_PREFIX}description"
    return column.removesuffix("[]") if column.startswith(METADATA_PREFIX) else column


def _convert_cell(column: str, value: Any) -> Any:
    """Split the text of a `__metadata:key[]` cell at its unescaped commas. Other cells are returned unchanged."""
    if not (column.startswith(METADATA_PREFIX) and column.endswith("[]") and isinstance(value, str)):
        return value
    return [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", value) if item.strip()]


def _split_items(kind: str, text: str) -> list[str]:
    """Split text at commas. An item in double quotes may contain commas, and doubled or escaped quotes."""
    items, position = [], 0
    while position < len(text):
        if (item := _ITEM.match(text, position)) is None:
            raise ValueError(f"the assertion {kind!r} has a quote that is not closed, or no comma after one. Fix it.")
        if item["quoted"] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', lambda escape: escape[1] or escape[2], item["quoted"]))
        elif item["bare"].strip():
            items.append(item["bare"].strip())
        position = item.end()
    return items


def _has_test_records(table: CaseTable) -> bool:
    return table.keyed and "vars" in table.columns and ("assert" in table.columns or "defaultTest" in table.settings)


def _records_to_sheet(table: CaseTable, problems: Problems) -> CaseTable:
    """Convert test records to the sheet layout, merging each with the file's `defaultTest`."""
    settings = dict(table.settings)
    default_test = settings.pop("defaultTest", None) or {}
    default_cells, default_assertions = _split_record(default_test, "defaultTest", problems)
    rows = []
    for index, record in enumerate(table.rows):
        cells, assertions = _split_record(record, table.location(index), problems)
        cells = default_cells | cells
        numbered = {f"__expected{n}": spec for n, spec in enumerate([*default_assertions, *assertions], 1)}
        rows.append(cells | numbered)
        if any(isinstance(test, dict) and test.get("options") for test in (default_test, record)):
            continue  # The only supported option is disableVarExpansion, which keeps a list as one input.
        for name, value in cells.items():
            if not name.startswith(METADATA_PREFIX) and isinstance(value, list) and value and isinstance(value[0], str):
                problems.add(
                    table.location(index),
                    f"promptfoo makes a test of each text in the list {name!r}, which is not supported. Write a test"
                    " for each or, if the list is one input, add options: {disableVarExpansion: true}.",
                )
    problems.raise_any()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return replace(table, columns=columns, rows=rows, settings=settings)


def _split_record(record: Any, location: str, problems: Problems) -> tuple[dict[str, Any], list[Any]]:
    """Return a test record's variables and metadata as cells, and its assertions."""
    types = {"vars": dict, "metadata": dict, "assert": list, "description": object}
    if not isinstance(record, dict):
        problems.add(location, "this must be written out here, as a mapping.")
        return {}, []
    fields = {key: value for key, value in record.items() if value is not None}
    if fields.get("options") == _KEEP_LISTS:
        del fields["options"]
    if unsupported := [key for key, value in fields.items() if not isinstance(value, types.get(key, type(None)))]:
        problems.add(
            location,
            f"{unsupported[0]!r} is not supported. A test has vars and metadata as mappings, a list in assert, and"
            " a description.",
        )
        return {}, []
    metadata = fields.get("metadata", {}) | {key: fields[key] for key in ("description",) if key in fields}
    cells = {str(key): value for key, value in fields.get("vars", {}).items()}
    return cells | {f"{METADATA_PREFIX}{key}": value for key, value in metadata.items()}, fields.get("assert", [])


def _parse_assertion(cell: Any) -> dict[str, Any] | None:
    """Parse a cell such as `not-contains: Cusco` as an assertion, supported or not. Return None for a plain answer."""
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


def _spec_from_cell(cell: Any) -> dict[str, Any]:
    """Return a cell's assertion. Lists are split before variables are substituted, so a variable may hold commas."""
    spec = _parse_assertion(cell) or {"type": "equals", "value": as_text(cell).strip()}
    if spec["type"].endswith(("-any", "-all")) and "value" in spec:
        spec["value"] = _split_items(spec["type"], spec["value"])
    return spec


def _row_evaluators(table: CaseTable, index: int, columns: list[str], problems: Problems) -> list[Any]:
    row = table.rows[index]
    evaluators = []
    name_counts = Counter[str]()
    for column in columns:
        if is_blank(cell := row.get(column)):
            continue
        try:
            spec = cell if isinstance(cell, dict) else _spec_from_cell(cell)
            evaluator = _build_evaluator(spec, row)
        except ValueError as error:
            problems.add(table.location(index, None if table.keyed else column), str(error))
            continue
        if isinstance(evaluator, Assertion):
            name = str(spec.get("metric") or row.get("__metric") or evaluator.kind.replace("-", "_"))
            name_counts[name] += 1
            evaluator.evaluation_name = name if name_counts[name] == 1 else f"{name}_{name_counts[name]}"
        evaluators.append(evaluator)
    return evaluators


def _build_evaluator(spec: dict[str, Any], row: dict[str, Any]) -> Assertion | LLMJudge:
    """Build an assertion's evaluator. Raises ValueError if it cannot be run as promptfoo would run it."""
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
        items = value if isinstance(value, list) else _split_items(kind, _text_value(kind, value, row))
        if not items:
            raise ValueError(f"the assertion {kind!r} needs a list of texts.")
        return Assertion(kind, [_text_value(kind, item, row) for item in items])
    if test == "equals" and isinstance(value, dict | list):
        return Assertion(kind, value if isinstance(value, dict) else [_substitute(kind, item, row) for item in value])
    text = _text_value(kind, value, row)
    if test == "regex":
        try:
            js_regex.compile_pattern(text)
        except re.error as error:
            raise ValueError(f"the regex {shorten(text)!r} is not supported ({error.msg}). Rewrite it.") from None
    return LLMJudge(rubric=text) if kind == _RUBRIC else Assertion(kind, text)


def _text_value(kind: str, value: Any, row: dict[str, Any]) -> str:
    if is_blank(value) or isinstance(value, dict | list) or not (text := _substitute(kind, as_text(value), row)):
        raise ValueError(f"the assertion {kind!r} needs a text as its value.")
    return str(text)


def _substitute(kind: str, text: Any, row: dict[str, Any]) -> Any:
    """Replace each `{{variable}}` in a string with the row's value. Other values are returned unchanged."""
    if not isinstance(text, str):
        return text
    unfilled = [name for name in _PLACEHOLDER.findall(text) if isinstance(row.get(name, []), dict | list)]
    if text.startswith("file://") or unfilled or re.search(r"\{[{%]", _PLACEHOLDER.sub("", text)):
        raise ValueError(
            f"the value {shorten(text)!r} of the assertion {kind!r} is not supported. Write it out, with no more than"
            " {{name}} for one of this test's variables."
        )
    return _PLACEHOLDER.sub(lambda match: "" if row[match[1]] is None else as_text(row[match[1]]), text)
