"""Decides which column is the name, an input, the expected value or metadata."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel
from rapidfuzz.distance import OSA

from oryxnb._cases.cell_values import accepted_names, is_flag
from oryxnb._cases.formats.promptfoo import is_promptfoo_column
from oryxnb._cases.formats.text_rows import ColumnTest
from oryxnb._cases.nested import paths_in
from oryxnb._cases.table import METADATA_PREFIX, CaseTable, Problems, fold, shorten
from oryxnb._core.column_names import EXPECTED, HOLDOUT, SYNTHETIC
from oryxnb._core.errors import ArgumentError, did_you_mean

_EXPECTED = (EXPECTED, "expected_output")

_ANSWER = re.compile(
    r"(answer|target|reference|gold|golden|label|solution|output|ideal|expected|correct|truth|completion|gt|true)s?"
    r"|\w+(answer|label|solution|output|truth)s?"
)
# A last word that makes the column an instruction: target_language, output_format, answer_choices.
_INSTRUCTION_WORD = re.compile(
    r"(lang|language|locale|format|schema|style|tone|length|audience|choices|options|tokens)s?"
)


def is_model(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The arguments of `load_cases` that say what the columns mean."""

    inputs: str | Sequence[str] | type[BaseModel] | None
    expected: str | type[BaseModel] | None
    name_col: str | None
    booleans: bool = True

    def __post_init__(self) -> None:
        names = self.inputs if isinstance(self.inputs, list | tuple) and self.inputs else [self.inputs]
        if not (self.inputs is None or is_model(self.inputs) or all(isinstance(n, str) for n in names)):
            raise ArgumentError(
                f"inputs= takes a column name, a list of them or a pydantic model class, not {self.inputs!r}."
            )
        if not (isinstance(self.expected, str | None) or is_model(self.expected)):
            raise ArgumentError(f"expected= takes a column name or a pydantic model class, not {self.expected!r}.")
        if not isinstance(self.name_col, str | None):
            raise ArgumentError(f"name_col= takes a column name or None, not {self.name_col!r}.")

    def names(self) -> list[str]:
        """Return every column name that the arguments may refer to."""
        names: list[str] = []
        for part in (self.inputs, self.expected, self.name_col):
            if isinstance(part, type):
                names += [name for field in accepted_names(part).values() for name in field]
            elif part:
                names.extend([part] if isinstance(part, str) else part)
        return names

    def with_name_as_input(self) -> "ColumnOptions":
        """Treat the column `name` as an ordinary variable. It names the cases only if `inputs` omits it."""
        is_input = self.inputs is None or "name" in map(fold, replace(self, expected=None, name_col=None).names())
        return replace(self, name_col=None) if self.name_col == "name" and is_input else self

    def column_test(self, *extra_names: str) -> ColumnTest:
        """Return a test of whether a header cell names a requested or reserved column."""
        folded = set(map(fold, (*_EXPECTED, SYNTHETIC, HOLDOUT, *self.names(), *extra_names)))
        return lambda header: (
            fold(header) in folded or fold(header).startswith("expected.") or is_promptfoo_column(header)
        )


@dataclass(frozen=True, kw_only=True)
class ColumnSource:
    """Where the inputs or the expected value come from: one `column`, or a column for each of `fields`."""

    column: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    model: type[BaseModel] | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.fields.values()) if self.column is None else [self.column]


@dataclass(frozen=True, kw_only=True)
class Routes:
    """Where each column goes. `metadata` maps a key to its column."""

    name: str | None
    inputs: ColumnSource
    expected: ColumnSource
    metadata: dict[str, str]

    def describe(self) -> dict[str, list[str]]:
        return {
            "name": [self.name] if self.name else [],
            "inputs": self.inputs.columns,
            "expected": self.expected.columns,
            "metadata": list(self.metadata.values()),
        }


class Columns:
    """Finds a table's columns, ignoring case and separators. Errors are added to `problems`."""

    def __init__(self, table: CaseTable, problems: Problems) -> None:
        self._table, self._problems = table, problems
        self._folded: dict[str, list[str]] = {}
        for column in table.columns:
            self._folded.setdefault(fold(column), []).append(column)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._folded

    def describe(self) -> str:
        return f"The columns are {', '.join(map(repr, self._table.columns[:30]))}."

    def find(self, *names: str) -> str | None:
        """Return the column that matches the earliest of `names`, or None."""
        for name in names:
            if matches := self._folded.get(fold(name)):
                if len(matches) > 1:
                    self._problems.add(
                        "", f"{matches[0]!r} and {matches[1]!r} both read as {name!r}. Keep one spelling."
                    )
                return matches[0]
        return None

    def require(self, name: str, argument: str) -> str:
        """Return the column that `argument` refers to, and report a problem if it is missing."""
        if (column := self.find(name)) is None:
            paths = [path for path in paths_in(self._table.rows[0]) if "." in path]
            hint = did_you_mean(name, [*self._table.columns, *paths])
            self._problems.add("", f"{argument} needs a column {name!r}.{hint} {self.describe()}")
        return column or name


class Router:
    def __init__(self, table: CaseTable, options: ColumnOptions) -> None:
        self._table, self._options = table, options
        self._problems = Problems(table.source)
        self._columns = Columns(table, self._problems)

    def routes(self) -> Routes:
        name_col = self._options.name_col
        if name_col == "name":  # The default, so the column is optional.
            name = self._columns.find(name_col)
        else:
            name = self._columns.require(name_col, "name_col=") if name_col else None
        inputs = self._inputs()
        expected = self._expected(taken={name, *inputs.columns})
        used = {name, *inputs.columns, *expected.columns}
        rest = [column for column in self._table.columns if column not in used]
        self._report_misspellings(rest, name, expected)
        if self._options.inputs is None:
            marked = [column for column in rest if is_flag(column) or column.startswith(METADATA_PREFIX)]
            inputs = ColumnSource(fields={column: column for column in rest if column not in marked})
            rest = marked
            if not inputs.fields:
                self._problems.add(
                    "", f"no column is left for the inputs. Name one with inputs=. {self._columns.describe()}"
                )
        flags = {column: flag for flag in (SYNTHETIC, HOLDOUT) if (column := self._columns.find(flag))}
        metadata: dict[str, str] = {}
        for column in rest:
            key = flags.get(column, column.removeprefix(METADATA_PREFIX))
            if metadata.setdefault(key, column) != column:
                self._problems.add("", f"{metadata[key]!r} and {column!r} are both the metadata {key!r}. Rename one.")
        self._problems.raise_any()
        return Routes(name=name, inputs=inputs, expected=expected, metadata=metadata)

    def _inputs(self) -> ColumnSource:
        inputs = self._options.inputs
        if isinstance(inputs, str):
            return ColumnSource(column=self._columns.require(inputs, "inputs="))
        if isinstance(inputs, type):
            return self._model(inputs, {n: self._columns.find(*names) for n, names in accepted_names(inputs).items()})
        return ColumnSource(fields={name: self._columns.require(name, "inputs=") for name in inputs or ()})

    def _expected(self, taken: set[str | None]) -> ColumnSource:
        requested = self._options.expected
        stem = requested if isinstance(requested, str) else None
        stems = [stem] if stem else _EXPECTED
        single_columns = [
            column for name in stems if (column := self._columns.find(name)) and (stem or column not in taken)
        ]
        dotted = {
            column.partition(".")[2]: column
            for column in self._table.columns
            if "." in column and fold(column.partition(".")[0]) in map(fold, stems)
        }
        if not stem and len(candidates := [*single_columns, *list(dotted.values())[:1]]) > 1:
            self._problems.add(
                "", f"{candidates[0]!r} and {candidates[1]!r} could both be the expected value. Choose with expected=."
            )
        model = requested if isinstance(requested, type) else None
        if single_columns:
            return ColumnSource(column=single_columns[0], model=model)
        if model:
            columns = {}
            for name, names in accepted_names(model).items():
                prefixed = self._columns.find(*(f"{s}{dot}{n}" for s in stems for dot in "._" for n in names))
                bare = self._columns.find(*names)
                columns[name] = prefixed or (None if bare in taken else bare)
            for column in set(dotted.values()) - set(columns.values()):
                hint = did_you_mean(column.partition(".")[2], model.model_fields)
                self._problems.add("", f"{model.__name__} has no field for the column {column!r}.{hint}")
            return self._model(model, columns, "expected.")
        if stem and not dotted:
            return ColumnSource(column=self._columns.require(stem, "expected="))
        return ColumnSource(fields=dotted)

    def _model(self, model: type[BaseModel], columns: dict[str, str | None], prefix: str = "") -> ColumnSource:
        fields = {name: column for name, column in columns.items() if column}
        for name, info in model.model_fields.items():
            if name not in fields and (info.is_required() or not fields):
                hint = did_you_mean(prefix + name, self._table.columns)
                self._problems.add(
                    "", f"{model.__name__} needs a column {prefix + name!r}.{hint} {self._columns.describe()}"
                )
        return ColumnSource(fields=fields, model=model)

    def _report_misspellings(self, rest: list[str], name: str | None, expected: ColumnSource) -> None:
        """Report misspelt columns. It is an error if the column would become an input, or was meant as a flag."""
        absent = [flag for flag in (SYNTHETIC, HOLDOUT) if flag not in self._columns]
        if expected.column is None:
            absent += _EXPECTED
        if name is None and self._options.name_col:
            absent.append("name")
        for model in (self._options.inputs, self._options.expected):
            if isinstance(model, type):
                absent += [field for field in model.model_fields if not self._columns.find(field)]
        for column in rest:
            stem, dot, tail = column.partition(".")
            suggestion = next(
                (correct + dot + tail for correct in absent if _is_misspelling(fold(stem), fold(correct))), None
            )
            question = f"Did you mean {suggestion!r} for the column {column!r}?"
            if suggestion and self._options.inputs is None:
                self._problems.add("", f"{question} Rename it or, if it is an input, list the inputs with inputs=.")
            elif suggestion in (SYNTHETIC, HOLDOUT):
                self._problems.add("", f"{question} Rename it: as it is spelled, it marks no case.")
            elif suggestion:
                self._table.cautions.append(f"{question} It was read as metadata.")


def _is_misspelling(written: str, correct: str) -> bool:
    # One letter off a short word is usually another word (game, name), so there only a swap counts.
    return OSA.distance(written, correct) == 1 and (len(correct) > 5 or sorted(written) == sorted(correct))


def looks_like_answer(column: str) -> bool:
    """Whether a name is `ideal`, `gold_label`, `correctAnswer` or the like."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return any(map(_ANSWER.fullmatch, words)) and not _INSTRUCTION_WORD.fullmatch(words[-1])


def refuse_answers(table: CaseTable, inputs: list[str], problems: Problems, *, has_expected: bool) -> None:
    """Report each input column, or nested key, that looks like the answer."""
    objects = ({column: row[column]} for row in table.rows for column in inputs if isinstance(row.get(column), dict))
    suspects: list[str] = []
    for path in dict.fromkeys([*inputs, *(path for cell in objects for path in paths_in(cell))]):
        is_inside_suspect = any(path.startswith(f"{suspect}.") for suspect in suspects)
        if looks_like_answer(path.rpartition(".")[2]) and not is_inside_suspect:
            suspects.append(path)
    safe_inputs = [
        column for column in inputs if not any(column == path or path.startswith(f"{column}.") for path in suspects)
    ]
    example = shorten(repr(safe_inputs or ["question"]), 120)
    for path in suspects:
        hint = "" if has_expected else f" If it is the answer, use load_cases(..., expected={path!r})."
        problems.add(
            "",
            f"the column {path!r} looks like the answer, and would be sent to the model.{hint} To say what the"
            f" target is to see, list it, as in load_cases(..., inputs={example}).",
        )
