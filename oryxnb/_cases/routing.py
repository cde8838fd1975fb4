"""Decides which column is the name, an input, the expected value or metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel
from rapidfuzz.distance import OSA

from oryxnb._cases.cell_values import is_flag, spellings
from oryxnb._cases.formats.promptfoo import is_special
from oryxnb._cases.formats.text_rows import Known
from oryxnb._cases.nested import paths_in
from oryxnb._cases.table import METADATA_PREFIX, CaseTable, Problems, fold
from oryxnb._core.column_names import EXPECTED, HOLDOUT, SYNTHETIC
from oryxnb._core.errors import ArgumentError, did_you_mean

_EXPECTED = (EXPECTED, "expected_output")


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
        """Every name by which the arguments may ask for a column."""
        names: list[str] = []
        for part in (self.inputs, self.expected, self.name_col):
            if isinstance(part, type):
                names += [name for field in spellings(part).values() for name in field]
            elif part:
                names += [part] if isinstance(part, str) else part
        return names

    def with_name_as_input(self) -> "ColumnOptions":
        """For a format in which `name` is a variable like any other. It names the cases only if `inputs` omits it."""
        is_input = self.inputs is None or "name" in map(fold, replace(self, expected=None, name_col=None).names())
        return replace(self, name_col=None) if self.name_col == "name" and is_input else self

    def known(self, *others: str) -> Known:
        """The test by which a header is recognised: it names one of these columns, or one with a set meaning."""
        folded = set(map(fold, (*_EXPECTED, SYNTHETIC, HOLDOUT, *self.names(), *others)))
        return lambda header: fold(header) in folded or fold(header).startswith("expected.") or is_special(header)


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


def route(table: CaseTable, request: ColumnOptions) -> Routes:
    return _Router(table, request).routes()


class Columns:
    """Finds a table's columns however they are spelled. A fault goes to `problems`."""

    def __init__(self, table: CaseTable, problems: Problems) -> None:
        self._table, self._problems = table, problems
        self._folded: dict[str, list[str]] = {}
        for column in table.columns:
            self._folded.setdefault(fold(column), []).append(column)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._folded

    def listed(self) -> str:
        return f"The columns are {', '.join(map(repr, self._table.columns[:30]))}."

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of these names that any does."""
        for name in names:
            if found := self._folded.get(fold(name)):
                if len(found) > 1:
                    self._problems.add("", f"{found[0]!r} and {found[1]!r} both read as {name!r}. Keep one spelling.")
                return found[0]
        return None

    def need(self, name: str, by: str) -> str:
        """The column that the argument `by` asks for."""
        if (column := self.find(name)) is None:
            paths = [path for path in paths_in(self._table.rows[0]) if "." in path]
            hint = did_you_mean(name, [*self._table.columns, *paths])
            self._problems.add("", f"{by} needs a column {name!r}.{hint} {self.listed()}")
        return column or name


class _Router:
    def __init__(self, table: CaseTable, request: ColumnOptions) -> None:
        self._table, self._request = table, request
        self._problems = Problems(table.source)
        self._columns = Columns(table, self._problems)

    def routes(self) -> Routes:
        name_col = self._request.name_col
        if name_col == "name":  # The default, so the column is optional.
            name = self._columns.find(name_col)
        else:
            name = self._columns.need(name_col, "name_col=") if name_col else None
        inputs = self._inputs()
        expected = self._expected(taken={name, *inputs.columns})
        used = {name, *inputs.columns, *expected.columns}
        rest = [column for column in self._table.columns if column not in used]
        self._near_misses(rest, name, expected)
        if self._request.inputs is None:
            inputs = ColumnSource(fields={column: column for column in rest if not _is_metadata(column)})
            rest = [column for column in rest if _is_metadata(column)]
            if not inputs.fields:
                self._problems.add(
                    "", f"no column is left for the inputs. Name one with inputs=. {self._columns.listed()}"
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
        inputs = self._request.inputs
        if isinstance(inputs, str):
            return ColumnSource(column=self._columns.need(inputs, "inputs="))
        if isinstance(inputs, type):
            return self._model(inputs, {n: self._columns.find(*names) for n, names in spellings(inputs).items()})
        return ColumnSource(fields={name: self._columns.need(name, "inputs=") for name in inputs or ()})

    def _expected(self, taken: set[str | None]) -> ColumnSource:
        wanted = self._request.expected
        stem = wanted if isinstance(wanted, str) else None
        stems = [stem] if stem else _EXPECTED
        whole = [column for name in stems if (column := self._columns.find(name)) and (stem or column not in taken)]
        dotted = {
            column.partition(".")[2]: column
            for column in self._table.columns
            if "." in column and fold(column.partition(".")[0]) in map(fold, stems)
        }
        if not stem and len(rivals := [*whole, *list(dotted.values())[:1]]) > 1:
            self._problems.add(
                "",
                f"{rivals[0]!r} and {rivals[1]!r} could both be the expected value. Choose with expected=.",
            )
        model = wanted if isinstance(wanted, type) else None
        if whole:
            return ColumnSource(column=whole[0], model=model)
        if model:
            columns = {}
            for name, names in spellings(model).items():
                prefixed = self._columns.find(*(f"{s}{dot}{n}" for s in stems for dot in "._" for n in names))
                bare = self._columns.find(*names)
                columns[name] = prefixed or (None if bare in taken else bare)
            for column in set(dotted.values()) - set(columns.values()):
                hint = did_you_mean(column.partition(".")[2], model.model_fields)
                self._problems.add("", f"{model.__name__} has no field for the column {column!r}.{hint}")
            return self._model(model, columns, "expected.")
        return (
            ColumnSource(column=self._columns.need(stem, "expected="))
            if stem and not dotted
            else ColumnSource(fields=dotted)
        )

    def _model(self, model: type[BaseModel], columns: dict[str, str | None], prefix: str = "") -> ColumnSource:
        found = {name: column for name, column in columns.items() if column}
        for name, info in model.model_fields.items():
            if name not in found and (info.is_required() or not found):
                hint = did_you_mean(prefix + name, self._table.columns)
                self._problems.add(
                    "", f"{model.__name__} needs a column {prefix + name!r}.{hint} {self._columns.listed()}"
                )
        return ColumnSource(fields=found, model=model)

    def _near_misses(self, rest: list[str], name: str | None, expected: ColumnSource) -> None:
        """Point out a misspelt column. It is an error where the target would see it, or a case that it withholds."""
        absent = [flag for flag in (SYNTHETIC, HOLDOUT) if flag not in self._columns]
        absent += _EXPECTED if expected.column is None else ()
        absent += ["name"] if name is None and self._request.name_col else []
        for model in (self._request.inputs, self._request.expected):
            absent += [n for n in model.model_fields if not self._columns.find(n)] if isinstance(model, type) else []
        for column in rest:
            stem, dot, tail = column.partition(".")
            near = next((known + dot + tail for known in absent if _misspells(fold(stem), fold(known))), None)
            question = f"Did you mean {near!r} for the column {column!r}?"
            if near and self._request.inputs is None:
                self._problems.add("", f"{question} Rename it or, if it is an input, list the inputs with inputs=.")
            elif near in (SYNTHETIC, HOLDOUT):
                self._problems.add("", f"{question} Rename it: as it is spelled, it marks no case.")
            elif near:
                self._table.cautions.append(f"{question} It was read as metadata.")


def _is_metadata(column: str) -> bool:
    return is_flag(column) or column.startswith(METADATA_PREFIX)


def _misspells(typed: str, known: str) -> bool:
    # One letter off a short word is usually another word (game, name), so there only a swap counts.
    return OSA.distance(typed, known) == 1 and (len(known) > 5 or sorted(typed) == sorted(known))
