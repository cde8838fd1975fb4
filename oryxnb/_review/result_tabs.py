"""The tabs of the result view that are rendered from its data alone."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.column_names import ARM, REASON_SUFFIX
from oryxnb._core.errors import ColumnError
from oryxnb._metrics import cells
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._metrics.slices import Slice, compute_slices
from oryxnb._review.confusion_tab import CONFUSION
from oryxnb._ui.jinja import render_html
from oryxnb._ui.phrases import format_list
from oryxnb._ui.tables import Table
from oryxnb._verdict import document, result_charts
from oryxnb._verdict.axes_tab import AXES
from oryxnb._verdict.preferences.preference_tab import PREFERENCES
from oryxnb._verdict.rules.accounting import group_by_message
from oryxnb._verdict.tabs import Links, Tab
from oryxnb._verdict.tradeoff.tradeoff_tab import TRADEOFF
from oryxnb.checks._reason import parse_reason

_MAX_ROWS = 100


def failed_checks(df: pd.DataFrame) -> dict[tuple[str, str, str, str], list[int]]:
    """Group row indices by arm, check, code and path. Arms are in frame order, with their largest group first."""
    groups: dict[tuple[str, str, str, str], list[int]] = {}
    for column in df.columns:
        check = str(column).removesuffix(REASON_SUFFIX)
        # A check has a true-or-false column beside its reasons, unlike an output field called "reason".
        if check == column or check not in df.columns:
            continue
        rows = np.flatnonzero(df[check].isin([False]))
        for row, arm, reason in zip(rows.tolist(), df[ARM].iloc[rows], df[column].iloc[rows], strict=True):
            for code, path in dict.fromkeys(parse_reason(reason)):
                groups.setdefault((arm, check, code, path), []).append(row)
    order = {arm: position for position, arm in enumerate(df[ARM].unique())}
    return {key: groups[key] for key in sorted(groups, key=lambda key: (order[key[0]], -len(groups[key]), key[1:]))}


@dataclass(frozen=True, kw_only=True)
class _Section:
    """A table with an optional chart. If `truncated`, the table has only its first rows."""

    table: Table
    truncated: bool
    chart: Markup | None = None


def slices_by_key(data: ResultData) -> tuple[dict[str, list[Slice]], list[str]]:
    """Return the metric's slices by key, and an error message for each key that names no column."""
    by_key, errors = {}, []
    for key in data.settings.slices if data.main else ():
        try:
            by_key[key] = compute_slices(data.deciding[0], key)
        except ColumnError as error:
            errors.append(str(error))
    return {key: slices for key, slices in by_key.items() if slices}, errors


def _slice_section(measure: Measure, key: str, slices: list[Slice], links: Links) -> _Section:
    visible = slices[:_MAX_ROWS]
    table = document.slice_table(measure, key, visible)
    rows = [
        [links.link(name, f"{key} = {group.value}", Selection(cases=group.cases, by_outcome=False)), *figures]
        for group, (name, *figures) in zip(visible, table.rows, strict=True)
    ]
    chart = links.chart(result_charts.slice_chart(measure, slices))
    return _Section(table=replace(table, rows=rows), truncated=len(slices) > _MAX_ROWS, chart=chart)


def _slices_html(data: ResultData, links: Links, _: str) -> Markup:
    by_key, errors = slices_by_key(data)
    sections = [_slice_section(data.deciding[0], key, slices, links) for key, slices in by_key.items()]
    empty = "Give the sweep a metric and slices= to break it down."
    return render_html("sections", sections=sections, notes=errors, empty=empty)


def _message_section(data: ResultData, title: str, column: str, links: Links) -> _Section:
    groups = list(islice(group_by_message(data, column, cells.rows_with_message(data.df, column)), _MAX_ROWS + 1))
    rows = []
    for message, mask in groups[:_MAX_ROWS]:
        cases = data.select(mask)
        link = links.link(message[:600], message[:60], cases)
        rows.append([link, f"{len(cases):,}", f"{mask.sum():,}", format_list(cases.arms), format_list(cases.cases)])
    table = Table(title=title, header=["message", "cases", "rows", "arms", "names"], rows=rows)
    return _Section(table=table, truncated=len(groups) > _MAX_ROWS)


def _check_section(data: ResultData, links: Links) -> _Section:
    failures, rows = list(failed_checks(data.df).items()), []
    for (arm, check, code, path), failed in failures[:_MAX_ROWS]:
        cases = data.select(np.isin(np.arange(len(data.df)), failed))
        link = links.link(code, f"{code} in {arm}", cases)
        rows.append([link, f"{len(cases):,}", f"{len(failed):,}", path or "(whole output)", check, str(arm)])
    table = Table(title="Checks that failed", header=["code", "cases", "outputs", "path", "check", "arm"], rows=rows)
    return _Section(table=table, truncated=len(failures) > _MAX_ROWS)


def _errors_html(data: ResultData, links: Links, _: str) -> Markup:
    """Render failed calls and crashed evaluators by message, and failed checks by code and path."""
    columns = {
        "Calls that failed, and are NOT SCORED": column_names.ERROR,
        "Replies that count as wrong answers": data.facts.added.get(column_names.BAD_REPLY),
        "Evaluators that crashed": column_names.EVALUATOR_ERROR,
    }
    sections = [_message_section(data, title, column, links) for title, column in columns.items() if column]
    if len(data.df):
        sections.append(_check_section(data, links))
    filled = [section for section in sections if section.table.rows]
    return render_html("sections", sections=filled, notes=[], empty="No call, evaluator or check failed.")


SLICES = Tab(name="Slices", is_available=lambda data: True, render=_slices_html)
ERRORS = Tab(name="Errors", is_available=lambda data: True, render=_errors_html)
# These are also sections of an HTML report.
TABS = (AXES, PREFERENCES, replace(CONFUSION, shows_outputs=True), TRADEOFF)
SHEETS = ("result", "viewer", "choices")
