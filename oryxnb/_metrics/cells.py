"""Read a frame's columns as arrays, whatever the types of their cells."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from oryxnb._core import boolean_words, column_names
from oryxnb._core.errors import ColumnError, SetupError, did_you_mean
from oryxnb._core.run_info import FIELD_PREFIX, FIELDS, RunInfo
from oryxnb._core.shared_text import SharedText, shared_text
from oryxnb._stats.intervals import Codes, Floats, Mask

Key = TypeVar("Key", bound=Hashable)

# Case files keep every cell as text, so a flag arrives as people typed it.
_FLAGS = boolean_words.PLAIN | boolean_words.LETTERS | boolean_words.VERDICTS
_WORDS = {word: float(flag) for word, flag in _FLAGS.items()} | {"": np.nan}
_FLAGS_AND_INITIALS = _FLAGS | {"t": True, "f": False}


class MissingColumn(ColumnError):
    """A `ColumnError` that carries the column's name, so that a caller can distinguish a typo from a crash."""

    column = ""


def missing_column(df: pd.DataFrame, name: str, needed_by: str) -> MissingColumn:
    """Build the error for a column that `df` lacks. `needed_by` is the subject of the message."""
    columns = [str(column) for column in df.columns]
    hint = did_you_mean(name, columns) or f" The columns are: {', '.join(columns)}."
    error = MissingColumn(f"{needed_by} needs the column {name!r}, which does not exist.{hint}")
    error.column = name
    return error


def encode(values: Iterable[Key], first: Iterable[Key] = ()) -> tuple[Codes, list[Key]]:
    """Number the distinct values in order of appearance, after those in `first`."""
    # Not pandas' factorize, which confuses strings that hold a NUL or a lone surrogate.
    values = list(values)
    index = {value: code for code, value in enumerate(dict.fromkeys([*first, *values]))}
    return np.fromiter(map(index.__getitem__, values), np.intp, len(values)), list(index)


def encode_names(df: pd.DataFrame, column: str, first: Iterable[str] = ()) -> tuple[Codes, list[str]]:
    """Encode the arm or case column: return a code for each row, and the name of each code."""
    if df.empty:
        return encode([], first)
    if column not in df:
        raise missing_column(df, column, "A result")
    if empty := int(df[column].isna().sum()):
        raise SetupError(f"The column {column!r} is empty in {empty} of {len(df)} rows. Name every row.")
    return encode(map(str, df[column].tolist()), first)


def to_floats(series: "pd.Series[Any]", subject: str) -> Floats:
    """Convert cells to floats: booleans become 0 and 1, and missing or infinite values become NaN."""
    if series.dtype.kind in "biuf":
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
    elif series.dtype.kind == "m":
        values = series.dt.total_seconds().to_numpy(dtype=np.float64)
    else:
        present = series.notna().to_numpy()
        values = np.full(len(series), np.nan)
        values[present] = [_number(cell, subject) for cell in series[present].tolist()]
    return np.where(np.isfinite(values), values, np.nan)


def _number(cell: Any, subject: str) -> float:
    if isinstance(cell, str) and (word := cell.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        raise SetupError(
            f"{subject} holds {cell!r:.60}, which is neither a number nor true or false."
            " To compare values, use a function, such as lambda df: df['label'] == 'good'."
        ) from None


def as_flag(cell: Any) -> bool | None:
    """Parse a boolean, 1 or 0, or text such as "1" or "yes". Return None for anything else."""
    if not isinstance(cell, str):
        return bool(cell) if isinstance(cell, int | float) and cell in (0, 1) else None
    word = cell.strip().lower()
    if re.fullmatch(r"[01](\.0+)?", word):
        return word.startswith("1")
    return _FLAGS_AND_INITIALS.get(word)


def all_binary(values: Floats) -> bool:
    """Whether every value that is present is 0 or 1."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def flag(df: pd.DataFrame, column: str) -> Mask:
    """The rows on which an optional column is true, or is a count above zero."""
    if column not in df:
        return np.zeros(len(df), dtype=bool)
    return to_floats(df[column], f"The column {column!r}") > 0


def rows_with_message(df: pd.DataFrame, column: str) -> Mask:
    """The rows that have a message in an optional column."""
    if column not in df:
        return np.zeros(len(df), dtype=bool)
    present = df[column].notna().to_numpy(copy=True)
    present[present] = [bool(cell) for cell in df[column][present].tolist()]
    return present


def errored(df: pd.DataFrame) -> Mask:
    """The rows whose call failed."""
    return rows_with_message(df, column_names.ERROR)


def crashed(df: pd.DataFrame) -> Mask:
    """The rows on which an evaluator raised."""
    return flag(df, column_names.EVALUATOR_ERRORS) | rows_with_message(df, column_names.EVALUATOR_ERROR)


def added_column(df: pd.DataFrame, facts: RunInfo, name: str) -> str | None:
    """The frame's name for a column in `column_names.RENAMEABLE`, or None unless the run itself added it."""
    column = facts.added.get(name)
    return column if column is not None and column in df else None


def added_flag(df: pd.DataFrame, facts: RunInfo, name: str) -> Mask:
    """The rows on which a column that the run added is true, or is a count above zero."""
    column = added_column(df, facts, name)
    return np.zeros(len(df), dtype=bool) if column is None else flag(df, column)


def bad_replies(df: pd.DataFrame, facts: RunInfo) -> Mask:
    """The rows whose call raised an exception that `count_as_wrong` names."""
    if column := added_column(df, facts, column_names.BAD_REPLY):
        return rows_with_message(df, column)
    if facts.arms or column_names.BAD_REPLY not in df or column_names.EVALUATOR_ERRORS not in df:
        return np.zeros(len(df), dtype=bool)
    # For a sweep's frame without its facts, as in `rate_ci(result.df, ...)`, look for a message and no output.
    outputs = df[column_names.fields_of(column_names.OUTPUT, map(str, df.columns))]
    has_message = np.array([isinstance(cell, str) for cell in df[column_names.BAD_REPLY].tolist()], dtype=bool)
    rows: Mask = has_message & outputs.isna().all(axis=1).to_numpy() & ~errored(df)
    return rows


def part_columns(df: pd.DataFrame, facts: RunInfo, part: str) -> list[str]:
    """The columns that hold the inputs, the expected values or the outputs."""
    recorded = facts.parts.get(part)
    return list(recorded) if recorded is not None else column_names.fields_of(part, map(str, df.columns))


def field_columns(df: pd.DataFrame, facts: RunInfo) -> list[str]:
    """The columns that `scorers.fields` filled for each field. An external frame has only their names to go by."""
    names = [name for evaluator in facts.scorers for name in evaluator.columns] if facts.scorers else list(df.columns)
    if FIELDS not in names:
        return []
    prefixed = [name for name in dict.fromkeys(names) if str(name).startswith(FIELD_PREFIX) and name in df]
    return [name for name in prefixed if pd.api.types.infer_dtype(df[name].dropna()) == "boolean" and df[name].count()]


def is_field_share(df: pd.DataFrame, facts: RunInfo, column: object) -> bool:
    """Whether a column is the share of fields that are right. A second such scorer's column is numbered."""
    return isinstance(column, str) and bool(re.fullmatch(rf"{FIELDS}(_\d+)?", column) and field_columns(df, facts))


def is_retrieval_score(facts: RunInfo, column: object) -> bool:
    """Whether `scorers.retrieval` filled a column."""
    scorers = (scorer for scorer in facts.scorers if re.match(r"retrieval($|[.@])", scorer.name))
    return any(column in scorer.columns and len(scorer.columns) == 4 for scorer in scorers)


def answered(df: pd.DataFrame, facts: RunInfo) -> Mask:
    """The rows whose call is known to have returned. In a frame with no `error` column, a null may be a failed call."""
    return ~(errored(df) | bad_replies(df, facts)) & (column_names.ERROR in df)


def empty_answers(df: pd.DataFrame, facts: RunInfo) -> Mask:
    """The rows whose call returned None or blank text, in every field if it has several."""
    columns = [name for name in part_columns(df, facts, column_names.OUTPUT) if name in df]
    rows = answered(df, facts) & bool(columns)
    for name in columns:
        present = rows & df[name].notna().to_numpy()
        rows[present] = [isinstance(cell, str) and not cell.strip() for cell in df[name][present].tolist()]
    return rows


def case_column(df: pd.DataFrame, key: str, needed_by: str) -> str:
    """The column of a metadata key or an input field."""
    for name in (key, f"{column_names.INPUT}_{key}"):
        if name in df:
            return name
    raise missing_column(df, key, needed_by)


def by_case(df: pd.DataFrame, cases: Codes, column: str) -> list[str | None]:
    """Each case's value in a column as text, taken from its first row. None where the value is missing."""
    firsts = df[column].iloc[np.unique(cases, return_index=True)[1]]
    return [
        None if missing else str(cell) for cell, missing in zip(firsts.tolist(), firsts.isna().tolist(), strict=True)
    ]


def shared_input(df: pd.DataFrame, facts: RunInfo, cases: Codes, column: str | None = None) -> SharedText | None:
    """Find the input field whose long texts many cases share, or use `column` if the frame has it."""
    firsts = np.unique(cases, return_index=True)[1]
    if column is not None and column in df:
        return SharedText.of(column, df[column].iloc[firsts].tolist())
    columns = [name for name in part_columns(df, facts, column_names.INPUT) if name in df]
    return shared_text({name: df[name].iloc[firsts].tolist() for name in columns})


def clusters(df: pd.DataFrame, cases: Codes, by: str | SharedText | None) -> Codes | None:
    """Each case's cluster code, by a column or by a shared text. A case with no value forms its own cluster."""
    if by is None or df.empty:
        return None
    values = by.texts if isinstance(by, SharedText) else by_case(df, cases, case_column(df, by, "cluster="))
    return encode(value or case for case, value in enumerate(values))[0]
