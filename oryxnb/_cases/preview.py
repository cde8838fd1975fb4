"""The short preview of a list of cases, as text and as HTML."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from oryxnb._cases.build import AnyCase
from oryxnb._cases.cell_values import parse_boolean
from oryxnb._cases.table import shorten
from oryxnb._core.column_names import SYNTHETIC
from oryxnb._core.typed_columns import to_plain_data

_MAX_ROWS = 5
_MAX_FIELDS = 6

_STYLE = """<style>
.oryx-cases { color: var(--jp-ui-font-color1, var(--vscode-foreground, inherit)); overflow-x: auto;
  font: var(--jp-ui-font-size1, 13px) / 1.5 var(--jp-ui-font-family, system-ui, sans-serif); }
.oryx-cases .oryx-muted, div.oryx-cases table.oryx-rows th { color: var(--jp-ui-font-color2, #808080); }
div.oryx-cases table.oryx-rows { margin: 6px 0; border-collapse: collapse; table-layout: auto; color: inherit;
  font-size: inherit; }
div.oryx-cases table.oryx-rows tbody tr:is(:nth-child(n), :hover) { background: none; }
div.oryx-cases table.oryx-rows :is(th, td) { padding: 4px 18px 4px 0; text-align: left; vertical-align: top;
  line-height: 1.5; border-bottom: 1px solid var(--jp-border-color2, #80808055); overflow-wrap: break-word; }
.oryx-cases .oryx-short { white-space: nowrap; }
</style>"""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The content of a preview. Each cell of `rows` is a list of (field, text); a scalar's field is empty."""

    counts: str
    routes: list[tuple[str, str]]
    rows: list[dict[str, list[tuple[str, str]]]]
    notes: list[str]


def has_flag(case: AnyCase, flag: str) -> bool:
    """Whether a case's metadata (a dict, a model or a dataclass) has `flag` set."""
    metadata = case.metadata
    value = metadata.get(flag) if isinstance(metadata, Mapping) else getattr(metadata, flag, None)
    return value is not None and bool(parse_boolean(to_plain_data(value), digits=True))


def summarise(
    cases: Sequence[AnyCase],
    held_out: int,
    without_expected: int,
    source: str | None,
    routes: dict[str, list[str]],
    notes: Sequence[str],
) -> Summary:
    total = f"{len(cases):,} case{'' if len(cases) == 1 else 's'}"
    counts = [f"{total} from {source}" if source else total]
    subtotals = {
        "synthetic": sum(has_flag(case, SYNTHETIC) for case in cases),
        "with no expected value": without_expected,
        "more held out in .excluded": held_out,
    }
    counts += [f"{count:,} {label}" for label, count in subtotals.items() if count]
    rows = [
        {
            "name": _fields(case.name),
            "inputs": _fields(case.inputs),
            "expected": _fields(case.expected_output),
            "metadata": _fields(case.metadata),
        }
        for case in cases[:_MAX_ROWS]
    ]
    filled = {part for row in rows for part, cell in row.items() if cell}
    more = [f"and {len(cases) - _MAX_ROWS:,} more"] if len(cases) > _MAX_ROWS else []
    return Summary(
        counts="; ".join(counts),
        routes=[(part, shorten(", ".join(columns), 200)) for part, columns in routes.items() if columns],
        rows=[{part: cell for part, cell in row.items() if part in filled} for row in rows],
        notes=[*more, *notes],
    )


def _fields(raw: Any) -> list[tuple[str, str]]:
    value = to_plain_data(raw)
    pairs = list(value.items()) if isinstance(value, dict) else [("", value)]
    fields = [(_one_line(str(key)), _one_line(item)) for key, item in pairs if item is not None]
    return (
        fields if len(fields) <= _MAX_FIELDS else [*fields[:_MAX_FIELDS], ("", f"and {len(fields) - _MAX_FIELDS} more")]
    )


def _one_line(value: Any) -> str:
    if not isinstance(value, str):
        value = reprlib.repr(value) if isinstance(value, dict | list) else str(value)
    return _printable(shorten(value, 100))


def _printable(text: str) -> str:
    # The two zero-width joiners are kept because emoji, Persian and Indic scripts need them.
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else repr(c)[1:-1] for c in text)


def render_text(summary: Summary) -> str:
    lines = [summary.counts]
    if summary.routes:
        lines.append("  " + "; ".join(f"{part}: {columns}" for part, columns in summary.routes))
    for row in summary.rows:
        cells = (", ".join(f"{key}={item}" if key else item for key, item in cell) for cell in row.values())
        lines.append("  " + shorten(" | ".join(shorten(cell, 48) for cell in cells), 118))
    return "\n".join(map(_printable, [*lines, *(f"  {note}" for note in summary.notes)]))


def render_html(summary: Summary) -> str:
    def field(key: str, item: str) -> str:
        label = f'<span class="oryx-muted">{escape(key)}:</span> ' if key else ""
        markup = f"{label}{escape(_printable(item))}"
        return f'<span class="oryx-short">{markup}</span>' if len(key + item) < 24 else markup

    def cells(row: dict[str, list[tuple[str, str]]]) -> str:
        return "".join(f"<td>{'<br>'.join(field(*pair) for pair in cell)}</td>" for cell in row.values())

    head = "".join(f"<th>{part}</th>" for row in summary.rows[:1] for part in row)
    body = "".join(f"<tr>{cells(row)}</tr>" for row in summary.rows)
    notes = "".join(f'<div class="oryx-muted">{field("", note)}</div>' for note in summary.notes)
    # The two ignore classes keep MathJax from typesetting text between dollar signs.
    return (
        f'{_STYLE}<div class="oryx-cases tex2jax_ignore mathjax_ignore"><b>{field("", summary.counts)}</b>'
        f"<div>{' &emsp; '.join(field(*route) for route in summary.routes)}</div>"
        f'<table class="oryx-rows"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes}</div>'
    )
