"""Format the analysis from a pydantic-evals report evaluator as a phrase or a table."""

from typing import Any

from oryxnb._ui.numbers import count
from oryxnb._ui.tables import Table

_MAX_ROWS, _MAX_COLUMNS = 100, 30


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else str(value)


def _cells(analysis: dict[str, Any]) -> tuple[list[Any], list[list[Any]]] | None:
    """Return the header and rows of a confusion matrix or a table."""
    if analysis.get("type") == "confusion_matrix":
        classes = analysis["class_labels"]
        rows = [[name, *row] for name, row in zip(classes, analysis["matrix"], strict=False)]
        return ["expected \\ predicted", *classes], rows
    if analysis.get("type") == "table" and analysis["columns"]:
        return analysis["columns"], analysis["rows"]
    return None


def table(analysis: dict[str, Any], title: str) -> Table | None:
    """Return a confusion matrix or a table as a `Table`, truncated if large, or None for any other analysis."""
    if (cells := _cells(analysis)) is None:
        return None
    header, rows = cells
    width = min(len(header), _MAX_COLUMNS)
    if len(rows) > _MAX_ROWS or len(header) > width:
        title += f" (the start of {count(len(rows), 'row')} and {count(len(header), 'column')})"
    lines = [[_cell(cell) for cell in [*row, *[None] * width][:width]] for row in (header, *rows[:_MAX_ROWS])]
    return Table(title=title, header=lines[0], rows=lines[1:])


def summary(analysis: dict[str, Any]) -> str:
    """Summarise an analysis in a few words. The full analysis is in `result.facts.analyses`."""
    if "value" in analysis:
        return f"{_cell(analysis['value'])} {analysis.get('unit') or ''}".strip()
    if cells := _cells(analysis):
        return f"a table of {count(len(cells[1]), 'row')}."
    curves = analysis.get("curves") or []
    areas = [f"{curve['name']} {_cell(curve['auc'])}" for curve in curves if curve.get("auc") is not None]
    if areas:
        return f"area under the curve, {', '.join(areas)}."
    return f"{count(len(curves), 'curve')}, with the points in result.facts.analyses."
