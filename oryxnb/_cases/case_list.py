"""The list that `load_cases` returns, and its preview as text and HTML."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, SupportsIndex, overload

from pydantic_evals.evaluators import Evaluator

from oryxnb._cases import selected_cases
from oryxnb._cases.build import AnyCase
from oryxnb._cases.case_file import Snapshot
from oryxnb._cases.cell_values import is_blank, parse_boolean
from oryxnb._cases.table import shorten
from oryxnb._core.column_names import SYNTHETIC
from oryxnb._core.run_info import Subset
from oryxnb._core.shared_text import Cluster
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


def _preview_rows(cases: Sequence[AnyCase]) -> list[dict[str, list[tuple[str, str]]]]:
    """Return a row for each case, without the parts that are empty in all of them."""
    rows = [
        {
            "name": _fields(case.name),
            "inputs": _fields(case.inputs),
            "expected": _fields(case.expected_output),
            "metadata": _fields(case.metadata),
        }
        for case in cases
    ]
    filled = {part for row in rows for part, cell in row.items() if cell}
    return [{part: cell for part, cell in row.items() if part in filled} for row in rows]


def _fields(raw: Any) -> list[tuple[str, str]]:
    value = to_plain_data(raw)
    pairs = list(value.items()) if isinstance(value, dict) else [("", value)]
    fields = [(_one_line(str(key)), _one_line(item)) for key, item in pairs if item is not None]
    if len(fields) <= _MAX_FIELDS:
        return fields
    return [*fields[:_MAX_FIELDS], ("", f"and {len(fields) - _MAX_FIELDS} more")]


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


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where cases came from and how they were read.

    Attributes:
        routes: The columns that became the name, inputs, expected value and metadata.
        notices: Warnings that appear on the bill and in the preview.
        losses: The notices about records that could not be cases, which the verdict repeats.
        notes: Remarks that appear only in the preview.
        evaluators: The file-level evaluators, which are appended to those of every case.
        held_out: Whether these are the `holdout` cases, which run only when they are passed explicitly.
        cluster: The `cluster=` of `load_cases`, which is the default of a sweep on these cases.
    """

    source: str | None = None
    routes: dict[str, list[str]] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    evaluators: tuple[Evaluator[Any, Any, Any], ...] = ()
    files: tuple[Snapshot, ...] = ()
    held_out: bool = False
    cluster: Cluster = None


class CaseList(list[AnyCase]):
    """A list of pydantic-evals `Case` objects that shows as a short preview.

    Attributes:
        excluded: The `holdout` cases, which are withheld from the list. `Sweep.run_holdout` runs them.

    Example:
        >>> from oryxnb import load_cases
        >>> cases = load_cases([{"text": "a", "holdout": "no"}, {"text": "b", "holdout": "yes"}])
        >>> len(cases), len(cases.excluded)
        (1, 1)
    """

    def __init__(
        self, cases: Iterable[AnyCase] = (), excluded: list[AnyCase] | None = None, origin: Origin | None = None
    ) -> None:
        super().__init__(cases)
        self.excluded: list[AnyCase] = [] if excluded is None else excluded
        self._origin = origin or Origin()

    @property
    def _is_holdout(self) -> bool:
        return self._origin.held_out

    def _as_holdout(self, cases: Iterable[AnyCase]) -> "CaseList":
        """Return a list of held-out cases from the same source."""
        return CaseList(cases, None, replace(self._origin, held_out=True))

    def _was_read_from(self, path: Path) -> bool:
        return any(path.resolve() == file.path.resolve() for file in self._origin.files)

    @property
    def notices(self) -> tuple[str, ...]:
        """Warnings to read before paying for these cases, one sentence each. The bill repeats them.

        Example:
            >>> from oryxnb import load_cases
            >>> load_cases([{"question": "2 + 2?", "ideal": "4"}], expected="ideal").notices
            ()
        """
        return self._origin.notices

    def _count_without_expected(self) -> int:
        """Count the cases with no expected value, if other cases have one or the source has a column for it."""
        if self._origin.routes.get("expected") and all(is_blank(case.expected_output) for case in self):
            return len(self)
        missing = sum(case.expected_output is None for case in self)
        return missing if missing < len(self) else 0

    @property
    def evaluators(self) -> tuple[Evaluator[Any, Any, Any], ...]:
        """The evaluators that a dataset file lists for all its cases. They are also appended to each case's.

        Example:
            >>> CaseList().evaluators
            ()
        """
        return self._origin.evaluators

    @property
    def subset(self) -> Subset | None:
        """How these cases were selected, if they were saved from a viewer's filter and so are not a random sample.

        Example:
            >>> CaseList().subset is None
            True
        """
        return selected_cases.subset_of(self)

    def stale(self) -> str | None:
        """The name of the case file, or of an `@path` file, whose content has changed since it was loaded.

        Example:
            >>> CaseList().stale() is None
            True
        """
        return next((file.name for file in self._origin.files if file.changed()), None)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> AnyCase: ...
    @overload
    def __getitem__(self, index: slice, /) -> "CaseList": ...
    def __getitem__(self, index: Any, /) -> Any:
        selection = super().__getitem__(index)
        return CaseList(selection, self.excluded, self._origin) if isinstance(index, slice) else selection

    def __repr__(self) -> str:
        return render_text(self._summary())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return render_html(self._summary())

    def _summary(self) -> Summary:
        origin = self._origin
        total = f"{len(self):,} case{'' if len(self) == 1 else 's'}"
        counts = [f"{total} from {origin.source}" if origin.source else total]
        subtotals = {
            "synthetic": sum(has_flag(case, SYNTHETIC) for case in self),
            "with no expected value": self._count_without_expected(),
            "more held out in .excluded": len(self.excluded),
        }
        counts += [f"{count:,} {label}" for label, count in subtotals.items() if count]
        notes = [f"and {len(self) - _MAX_ROWS:,} more"] if len(self) > _MAX_ROWS else []
        if subset := self.subset:
            how = "by their outcome" if subset.how == "outcome" else "by name"
            out_of = f" out of {subset.of:,}" if subset.of else ""
            detail = f" ({subset.detail})" if subset.detail else ""
            notes.append(f"Picked {how}{out_of}{detail}, so they are not a random sample.")
        return Summary(
            counts="; ".join(counts),
            routes=[(part, shorten(", ".join(columns), 200)) for part, columns in origin.routes.items() if columns],
            rows=_preview_rows(self[:_MAX_ROWS]),
            notes=[*notes, *origin.notices, *origin.notes],
        )
