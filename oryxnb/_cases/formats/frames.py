"""Reads DataFrames, whose values keep their types."""

from typing import Any

import numpy as np
import pandas as pd

from oryxnb._cases.table import CaseTable, refuse


def read_frame(frame: pd.DataFrame) -> CaseTable:
    index_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(level=index_levels) if index_levels else frame
    return columns_table("the DataFrame", [(str(name), values.tolist()) for name, values in flat.items()])


def columns_table(source: str, columns: list[tuple[str, list[Any]]]) -> CaseTable:
    """Build a table from each column's name and values."""
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        refuse(source, "", f"two columns are called {max(names, key=names.count)!r}. Rename one.")
    rows = [dict(zip(names, row, strict=True)) for row in zip(*(values for _, values in columns), strict=True)]
    return CaseTable(source=source, columns=names, rows=rows, numbers=list(range(1, len(rows) + 1)), unit="row")


def plain_cell(value: Any) -> Any:
    """Convert a numpy or pandas value to plain Python. NA, NaT and NaN become None."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return None
    return value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value
