"""Loads cases with existing outputs, from a table with a column per arm (wide) or a row per arm (long)."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from pydantic_evals import Case

from oryxnb._cases.build import AnyCase, case_name
from oryxnb._cases.case_file import CaseFiles
from oryxnb._cases.case_list import CaseList
from oryxnb._cases.cell_values import as_text, is_blank
from oryxnb._cases.holdout import check_options
from oryxnb._cases.load import as_cases, cases_by_row, name_cases, split_holdout
from oryxnb._cases.logged import Measured, RowKey, read_amount
from oryxnb._cases.naming import canonical_json
from oryxnb._cases.nested import extract_paths
from oryxnb._cases.routing import ColumnOptions, Columns
from oryxnb._cases.sources import Source, open_source, read_table
from oryxnb._cases.table import CaseTable, Problems, refuse
from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError
from oryxnb._core.near_duplicates import near_duplicates
from oryxnb._core.shared_text import Cluster
from oryxnb._core.typed_columns import to_plain_data


@dataclass(frozen=True, kw_only=True)
class LoadedOutputs:
    """The cases and outputs that `load_outputs` read.

    Attributes:
        by_arm: Each arm's outputs by case name and repeat. A null or an empty cell has no entry.
        measured: Likewise, their logged cost and time.
    """

    cases: CaseList
    repeats: int
    by_arm: dict[str, dict[RowKey, Any]]
    measured: dict[str, dict[RowKey, Measured]]


def load_outputs(
    source: Source,
    *,
    outputs: str | Mapping[str, str] | Sequence[str],
    arm: str | None = None,
    inputs: str | Sequence[str] | type[BaseModel] | None = None,
    expected: str | type[BaseModel] | None = None,
    name_col: str | None = "name",
    cost: str | Mapping[str, str] | None = None,
    duration: str | Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    booleans: bool = True,
    holdout: float | None = None,
    cluster: Cluster = None,
) -> LoadedOutputs:
    """Read cases and their outputs. The other arguments are those of `load_cases`.

    Args:
        outputs: The column of outputs, or a column for each arm: `{arm: column}`, or a list of columns.
        arm: The column of arm names in a long table.
        cost: The column of dollars, or with several columns of outputs `{arm: column}`. Likewise `duration`.
    """
    check_options(holdout, cluster)
    output_columns = _columns_by_arm(outputs, arm)
    amount_columns = {
        (name, unit): (option, column)
        for option, unit, argument in (("cost=", "dollars", cost), ("duration=", "seconds", duration))
        for name, column in _amount_columns(argument, option, list(output_columns)).items()
    }
    options = ColumnOptions(inputs=inputs, expected=expected, name_col=name_col, booleans=booleans)
    opened = open_source(source, encoding=encoding, sheet=sheet, header=True)
    if isinstance(opened, list) and any(isinstance(item, Case) for item in opened):
        raise ArgumentError("Case objects hold no outputs. Pass a file, a DataFrame or a list of dicts.")
    extra_columns = [*output_columns.values(), *([arm] if arm else [])]
    extra_columns += [column for _, column in amount_columns.values()]
    table = extract_paths(
        read_table(opened, options.column_test(*extra_columns), sheet), [*extra_columns, *options.names()]
    )

    problems = Problems(table.source)
    columns = Columns(table, problems)
    output_columns = {name: columns.require(column, "outputs=") for name, column in output_columns.items()}
    arm_column = columns.require(arm, "arm=") if arm else None
    amounts = {key: columns.require(column, option) for key, (option, column) in amount_columns.items()}
    problems.raise_any()
    if name_col == "name" and not columns.find("name") and columns.find(column_names.CASE):
        options = replace(options, name_col=column_names.CASE)
    case_columns = {columns.find(name) for name in options.names()}
    if overlap := [column for column in output_columns.values() if column in case_columns]:
        raise ArgumentError(f"The column {overlap[0]!r} cannot be both the outputs and a part of the cases.")
    rep_column = columns.find(column_names.REP, "repeat")
    reps = None if rep_column is None or rep_column in case_columns else _repeat_numbers(table, rep_column)
    arms = _arm_names(table, arm_column, problems) if arm_column else [""] * len(table.rows)

    non_case_columns = {*output_columns.values(), *amounts.values(), arm_column, rep_column if reps else None}
    non_case_columns -= case_columns
    files = opened if isinstance(opened, CaseFiles) else None
    by_row, routes = cases_by_row(table.drop_columns(non_case_columns), options, files, problems)
    problems.raise_any()
    if arm or reps:
        groups = _group_rows(table, by_row, arms, reps, problems)
    else:
        groups = [[index] for index in range(len(by_row))]
    merged = _merge_groups(table, by_row, groups, problems)
    first_rows = replace(table, numbers=[table.numbers[group[0]] for group in groups])
    reps = reps or _repeats_by_position(groups, arms)
    if arm and len(set(arms)) > 1 and all(len({arms[index] for index in group}) == 1 for group in groups):
        problems.add(
            "",
            "no case has outputs of two arms, so the arms cannot be compared. Rows are one case if they have the same"
            " name or, with no names, the same inputs. Say which columns those are with name_col= or inputs=.",
        )
    all_cases, origin = name_cases(merged, first_rows, routes, files, problems)

    def amount(index: int, name: str, unit: str) -> float | None:
        column = amounts.get((name, unit))
        return (
            read_amount(table.rows[index].get(column), unit, table.location(index, column), problems)
            if column
            else None
        )

    by_arm: dict[str, dict[RowKey, Any]] = {name: {} for name in (arms if arm else output_columns)}
    measured: dict[str, dict[RowKey, Measured]] = {name: {} for name in by_arm}
    for case, group in zip(all_cases, groups, strict=True):
        for index in group:
            for name, column in output_columns.items():
                output, key = table.rows[index].get(column), (str(case.name), reps[index])
                if not is_blank(output) or (table.typed and output is not None):
                    by_arm[arms[index] or name][key] = output
                if amounts:
                    dollars, seconds = amount(index, name, "dollars"), amount(index, name, "seconds")
                    measured[arms[index] or name][key] = Measured(cost=dollars, duration=seconds)
    problems.raise_any()
    cases = split_holdout(all_cases, [], origin, holdout, cluster)
    if cases and not any(by_arm.values()):
        refuse(table.source, "", f"every output in {' and '.join(map(repr, output_columns.values()))} is empty.")
    return LoadedOutputs(cases=as_cases(cases), repeats=max(reps) + 1, by_arm=by_arm, measured=measured)


def _amount_columns(argument: Any, option: str, arms: list[str]) -> Mapping[str, str]:
    """Return the column of `cost=` or `duration=` that goes with each column of outputs."""
    if argument is None:
        return {}
    columns = {arms[0]: argument} if isinstance(argument, str) and len(arms) == 1 else argument
    if not (isinstance(columns, Mapping) and all(str(name) in arms and type(columns[name]) is str for name in columns)):
        form = "a column's name" if len(arms) == 1 else f"{{arm: column}} for any of the arms {arms}"
        raise ArgumentError(f"{option} takes {form}, not {argument!r:.80}.")
    return {str(name): column for name, column in columns.items()}


def _columns_by_arm(outputs: Any, arm: Any) -> dict[str, str]:
    if not isinstance(arm, str | None):
        raise ArgumentError(f"arm= takes the name of the column that holds the arms' names, not {arm!r}.")
    if isinstance(outputs, str):
        return {outputs: outputs}
    if isinstance(outputs, Mapping):
        pairs = list(outputs.items())
    elif isinstance(outputs, list | tuple):
        pairs = [(column, column) for column in outputs]
    else:
        pairs = []
    if not pairs or not all(isinstance(column, str) and not is_blank(name) for name, column in pairs):
        raise ArgumentError(f"outputs= takes a column's name, or {{arm: column}}, not {outputs!r:.80}.")
    if arm is not None:
        raise ArgumentError("With arm=, each row belongs to one arm, so outputs= takes one column. Or drop arm=.")
    return {str(name): column for name, column in pairs}


def _arm_names(table: CaseTable, column: str, problems: Problems) -> list[str]:
    names = [case_name(row.get(column)) or "" for row in table.rows]
    for index, name in enumerate(names):
        if not name:
            problems.add(table.location(index, column), "this row names no arm. Fill the cell or delete the row.")
    for first, second in near_duplicates(names):
        pair = f"{first!r} and {second!r}"
        if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):  # They would look the same.
            pair += f" ({first!a} and {second!a})"
        problems.add(
            table.location(names.index(second), column),
            f"the arms {pair} differ only in spelling. Spell them alike or, if they are two arms, rename one.",
        )
    return names


def _repeat_numbers(table: CaseTable, column: str) -> list[int] | None:
    """Return each row's repeat index, from 0, or None if the column holds anything but whole numbers."""
    matches = [re.fullmatch(r"(\d{1,18})(\.0)?", as_text(row.get(column)).strip()) for row in table.rows]
    numbers = [int(match[1]) for match in matches if match]
    if len(numbers) < len(matches):
        return None
    ranks = {number: rank for rank, number in enumerate(sorted(set(numbers)))}
    return [ranks[number] for number in numbers]


def _repeats_by_position(groups: list[list[int]], arms: list[str]) -> list[int]:
    """Return each row's repeat index, counting the rows of each case and arm in order."""
    reps = [0] * len(arms)
    for group in groups:
        seen = Counter[str]()
        for index in group:
            reps[index] = seen[arms[index]]
            seen[arms[index]] += 1
    return reps


def _comparable(value: Any) -> str:
    try:
        return canonical_json(to_plain_data(value))
    except (TypeError, RecursionError):
        return repr(value)


def _group_rows(
    table: CaseTable, cases: list[AnyCase], arms: list[str], reps: list[int] | None, problems: Problems
) -> list[list[int]]:
    """Group row indices by case: by name or, for rows with no name, by inputs and expected value."""
    groups: dict[tuple[Any, int], list[int]] = {}
    duplicates: dict[tuple[Any, str, int], list[int]] = {}
    for index, case in enumerate(cases):
        identity = case.name or (_comparable(case.inputs), _comparable(case.expected_output))
        earlier = duplicates.setdefault((identity, arms[index], reps[index]), []) if reps else []
        if earlier and case.name:
            problems.add(
                table.location(index),
                f"case {case.name!r} has this output at {table.location(earlier[0])} already."
                " Delete one of the rows, or give it another repeat number.",
            )
        # Unnamed rows that also share an arm and a repeat number are separate cases.
        groups.setdefault((identity, len(earlier)), []).append(index)
        earlier.append(index)
    rows_by_name = {case.name: index for index, case in enumerate(cases) if case.name}
    for name, similar_name in near_duplicates(rows_by_name):
        first, second = rows_by_name[name], rows_by_name[similar_name]
        if not _differ(cases[first].inputs, cases[second].inputs):
            problems.add(
                table.location(second),
                f"the cases {name!r} and {similar_name!r} differ only in spelling. Keep one name.",
            )
    problems.raise_any()
    return list(groups.values())


def _merge_groups(table: CaseTable, cases: list[AnyCase], groups: list[list[int]], problems: Problems) -> list[AnyCase]:
    """Merge each group of rows into one case. A value that only some rows have is taken from those rows."""
    merged, varying = [], dict[str, None]()
    for first, *rest in groups:
        case = cases[first]
        for index in rest:
            row_case = cases[index]
            if case.expected_output is None:
                case.expected_output = row_case.expected_output
            if _differ(case.inputs, row_case.inputs):
                fix = "If a column belongs to the output, as a time does, list the real inputs with inputs=."
                problems.add(
                    table.location(index), f"case {case.name!r} has other inputs at {table.location(first)}. {fix}"
                )
            elif _differ(case.expected_output, row_case.expected_output):
                location = table.location(first)
                problems.add(
                    table.location(index), f"case {case.name!r} expects another value at {location}. Keep one."
                )
            metadata = case.metadata = case.metadata or {}
            for key, value in (row_case.metadata or {}).items():
                if _differ(metadata.get(key), value):
                    varying[key] = None
                elif metadata.get(key) is None:
                    metadata[key] = value
        merged.append(case)
    if column_names.HOLDOUT in varying:
        problems.add("", "a case is held out in some of its rows and not in others. Make its rows agree.")
    for case in merged:
        case.metadata = {key: value for key, value in (case.metadata or {}).items() if key not in varying} or None
    if varying:
        table.notes.append(f"Columns that differ between the rows of a case are left out: {', '.join(varying)}.")
    return merged


def _differ(left: Any, right: Any) -> bool:
    return left is not None and right is not None and _comparable(left) != _comparable(right)
