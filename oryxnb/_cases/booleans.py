"""Metadata columns that hold nothing but yes and no, or true and false, become booleans."""

from typing import Any

from oryxnb._cases.answers import looks_like_answer
from oryxnb._cases.cell_values import boolean, is_blank, is_flag
from oryxnb._cases.table import Problems, Table, shorten
from oryxnb._core.column_names import HOLDOUT, SYNTHETIC


def read_booleans(metadata: list[dict[str, Any]], table: Table, problems: Problems, *, flags_only: bool) -> None:
    """Turn metadata columns into booleans in place, and say which held text.

    A column turns as a whole or not at all, so `no` stays text among `en` and `de`.
    """
    columns: dict[str, list[int]] = {}
    for index, row in enumerate(metadata):
        for key in row:
            columns.setdefault(key, []).append(index)
    for key, indices in columns.items():
        flag = is_flag(str(key))
        if flags_only and not flag:
            continue
        cells = {index: metadata[index][key] for index in indices}
        read = {index: boolean(cell, digits=flag) for index, cell in cells.items()}
        others = [index for index in indices if read[index] is None and not is_blank(cells[index])]
        if not others:
            for index, value in read.items():
                metadata[index][key] = value
            if not flag and any(isinstance(cell, str) and cell.strip() for cell in cells.values()):
                _say_turned(str(key), table)
        elif key in (SYNTHETIC, HOLDOUT):
            for index in others:
                found = shorten(repr(cells[index]))
                problems.add(table.place(index, key), f"{found} must be true, false, yes, no, 1, 0 or empty.")


def _say_turned(column: str, table: Table) -> None:
    # A sheet has no other way to write a boolean. JSON has, and an answer is compared with text.
    in_doubt = table.keyed or looks_like_answer(column)
    said = table.cautions if in_doubt else table.notes
    said.append(f"The texts in {column!r} became booleans. To keep them as text, pass booleans=False.")
