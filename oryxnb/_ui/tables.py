"""A table of text that can be rendered as plain text, HTML or markdown."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Table:
    """The first cell of each row is a name. `footer` is a name and a value to show under the rows."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: tuple[str, str] | None = None

    def __str__(self) -> str:
        rows = [[" ".join(cell.split()) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(len(row[index]) for row in rows) for index in range(len(self.header))]
        lines = ["  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
        if self.footer:
            lines.append("  " + ": ".join(self.footer))
        return "\n".join([self.title, *(line.rstrip() for line in lines)])
