"""DataFrames and parquet files, whose values keep their types."""

from typing import Any

import numpy as np
import pandas as pd

from oryxnb._cases.files import MAX_UNPACKED_BYTES
from oryxnb._cases.table import Table, refuse


def read_parquet(source: str, data: bytes) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size + 8 * group.num_rows * group.num_columns for group in groups)
        if unpacked > MAX_UNPACKED_BYTES:
            refuse(source, "", f"this unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit. Split it.")
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        refuse(source, "", f"this is not a readable parquet file ({error}). Write it again.")
    columns = zip(table.column_names, table.columns, strict=True)
    return _table(source, [(n, c.to_pylist()) for n, c in columns if not n.startswith("__index_level_")])


def read_frame(frame: pd.DataFrame) -> Table:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(level=named) if named else frame
    return _table("the DataFrame", [(str(name), values.tolist()) for name, values in flat.items()])


def _table(source: str, columns: list[tuple[str, list[Any]]]) -> Table:
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        refuse(source, "", f"two columns are called {max(names, key=names.count)!r}. Rename one.")
    rows = [dict(zip(names, row, strict=True)) for row in zip(*(values for _, values in columns), strict=True)]
    return Table(source=source, columns=names, rows=rows, numbers=list(range(1, len(rows) + 1)), unit="row")


def cell(value: Any) -> Any:
    """A value as plain Python, with None for each way that pandas has of saying "missing"."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return None
    return value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value
