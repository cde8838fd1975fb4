"""Reads DataFrames and parquet files, whose values keep their types."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._cases.case_file import MAX_UNPACKED_BYTES, TOO_LARGE
from oryxnb._cases.table import CaseTable, refuse

# The approximate memory overhead of one Python value, and of one row as a case.
_VALUE_BYTES, _ROW_BYTES = 32, 500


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


def read_parquet(source: str, data: bytes) -> CaseTable:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        for size in accumulate(_unpacked_sizes(data)):
            if size > MAX_UNPACKED_BYTES:
                refuse(source, "", TOO_LARGE)
        table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        columns = [
            (name, column.to_pylist())
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        ]
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        refuse(source, "", f"this is not a readable parquet file ({error}). Write it again.")
    return columns_table(source, columns)


def _unpacked_sizes(data: bytes) -> Iterator[int]:
    """Yield sizes that add up to the decompressed size. Sizes from the footer come first, as they need no reading."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    footer = pq.read_metadata(pa.BufferReader(data))
    yield footer.num_rows * _ROW_BYTES
    text_columns = []
    for index in range(footer.num_columns):
        column = footer.schema.column(index)
        chunks = [footer.row_group(group).column(index) for group in range(footer.num_row_groups)]
        width = _VALUE_BYTES + max(column.length or 0, 0)
        yield sum(chunk.num_values for chunk in chunks) * width
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        if column.physical_type != "BYTE_ARRAY":
            continue
        encodings = {encoding for chunk in chunks for encoding in chunk.encodings}
        if stored <= MAX_UNPACKED_BYTES and encodings & {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}:
            text_columns.append((column.path, "DELTA_BYTE_ARRAY" in encodings))
        else:
            yield stored
    # These encodings store a repeated text once. Dictionaries stay encoded; delta encoding is read in small batches.
    for path, is_delta in text_columns:
        file = pq.ParquetFile(pa.BufferReader(data), metadata=footer, read_dictionary=None if is_delta else [path])
        for batch in file.iter_batches(batch_size=16 if is_delta else 2**20, columns=[path]):
            yield sum(map(_text_bytes, batch.columns))


def _text_bytes(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _text_bytes(array.values)
    return int(array.nbytes)
