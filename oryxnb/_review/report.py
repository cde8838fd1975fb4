"""Writes a result to a file: a markdown or HTML report, or its frame as CSV."""

import csv
import datetime as dt
import io
import json
import platform
import re
import subprocess
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from oryxnb._core.atomic_write import open_atomic, write_atomic
from oryxnb._core.errors import SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.project import project_root
from oryxnb._metrics.result_data import ResultData
from oryxnb._review import result_tabs
from oryxnb._review.failures_html import failures_html, fixes_html
from oryxnb._review.viewer.page_viewer import PageViewer, page_viewer
from oryxnb._review.viewer.viewer_state import ViewerState
from oryxnb._review.wrong_rows import compute_fixes
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html, svg
from oryxnb._ui.jinja import render_html
from oryxnb._ui.markdown import render_markdown
from oryxnb._ui.style import css
from oryxnb._ui.tables import Table
from oryxnb._verdict import axes_tab, document, result_charts
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.tabs import Links

HTML = (".html", ".htm")
# Chart widths in pixels, to fit the page widths in `report.css`.
_NARROW_PAGE, _PAGE, _WIDE_PAGE = 480, 900, 1200


def fresh_path(folder: Path, name: str | None, suffix: str) -> Path:
    """Return `<date>-<name><suffix>` in the folder, numbered so that no file is overwritten."""
    stem = f"{dt.date.today()}-" + (re.sub(r"[^\w.-]+", "-", name or "").strip("-.")[:60] or "eval")
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(p for p in paths if not p.exists() and not (suffix == ".md" and p.with_suffix(".svg").exists()))


def default_path(name: str | None, suffix: str) -> Path:
    """Return an unused path under `results/`."""
    return fresh_path(Path.cwd() / "results", name, suffix)


def _git_commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--abbrev=12", "--exclude=*", "--dirty= with uncommitted changes"]
        return subprocess.run(
            command, cwd=project_root(), capture_output=True, text=True, check=True, timeout=20
        ).stdout.strip()
    return "none"


def _provenance(data: ResultData) -> Table:
    facts, calls = data.facts, data.per_arm(np.ones(len(data.df)))
    rows = [
        [f"arm {arm}", f"{calls[arm]:,.0f} calls, fingerprint {facts.fingerprints.get(arm, 'unknown')[:12]}"]
        for arm in data.arms
    ]
    rows += [[f"evaluator {s.name}", f"fingerprint {s.fingerprint[:12]}"] for s in facts.scorers if s.fingerprint]
    if facts.run_id:
        rows.append(["run", facts.run_id])
    packages = ", ".join(f"{name} {version(name)}" for name in ("oryxnb", "pydantic-evals"))
    rows += [
        ["cases", f"{len(data.cases):,}"],
        ["versions", f"{packages}, Python {platform.python_version()}"],
        ["git commit", _git_commit()],
        ["written", f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"],
    ]
    return Table(title="Provenance", header=["what", "value"], rows=rows)


def _title(data: ResultData) -> str:
    return data.settings.name or "Eval"


def _tables(data: ResultData) -> list[Table]:
    slices = result_tabs.slices_by_key(data)[0]
    return [*(document.slice_table(data.deciding[0], key, group) for key, group in slices.items()), _provenance(data)]


def _page(title: str, sections: list[Markup], viewer: PageViewer | None, tables: list[Table]) -> str:
    sheets = Markup(css(*result_tabs.SHEETS, "report"))
    return render_html("report", title=title, sections=sections, viewer=viewer, tables=tables, css=sheets)


def _html_report(assessment: Assessment, state: ViewerState | None) -> str:
    wide = _WIDE_PAGE if state else _PAGE

    def chart(figure: Chart) -> Markup:
        """Render the chart at two widths for CSS to choose from, since no kernel can resize it."""
        both = Markup('<div class="oryx-wide">{}</div><div class="oryx-narrow">{}</div>')
        return both.format(chart_html(figure, wide), chart_html(figure, _NARROW_PAGE))

    data, links = assessment.data, document.finding_links(assessment, Links(live=state is not None, chart=chart))
    figure = result_charts.overview_chart(data)
    fixed = fixes_html(compute_fixes(data, state.book.tags.current.by_row), links) if state else Markup()
    sections = [document.as_html(assessment, links, chart=chart(figure) if figure else None, fixes=fixed)]
    for tab in result_tabs.TABS:
        if tab.is_available(data) and (state or not tab.shows_outputs):
            sections.append(Markup("<h2>{}</h2>{}").format(tab.name, tab.render(data, links, "")))
    if state is None:
        return _page(_title(data), sections, None, _tables(data))
    if data.main and data.settings.slices:
        sections.append(Markup("<h2>Slices</h2>") + result_tabs.SLICES.render(data, links, ""))
    sections.append(Markup("<h2>Outputs</h2>"))
    failures = failures_html(state, links, state.query.arms)
    return _page(_title(data), sections, page_viewer(state, links.selections, failures), [_provenance(data)])


def viewer_page(state: ViewerState) -> str:
    """Render a page that contains only the viewer."""
    links, query = Links(), state.query
    heading = failures = Markup()
    if query.narrowed:  # The failure summary covers every case, so a page with only some of them omits it.
        heading = Markup('<p class="oryx-muted">Only the cases of: {}</p>').format(state.narrowing_text)
    else:
        failures = failures_html(state, links, query.arms)
    viewer = page_viewer(state, links.selections, failures)
    return _page(f"{_title(state.book.unlabelled)}: side by side", [heading], viewer, [])


def write_report(assessment: Assessment, path: Path, state: ViewerState | None = None) -> None:
    """Write markdown with its chart in an SVG file, or one HTML file, which includes outputs if `state` is given."""
    data, suffix = assessment.data, path.suffix.lower()
    if suffix in HTML:
        write_atomic(path, _html_report(assessment, state))
        return
    if suffix != ".md":
        raise SetupError(f"A report is a .md or .html file, not {path.name!r}.")
    chart = None
    if figure := result_charts.overview_chart(data):
        svg_path = write_atomic(path.with_suffix(".svg"), svg(figure.spec))
        chart = {"link": quote(svg_path.name), "description": figure.description}
    doc, axes = document.build_document(assessment), axes_tab.blocks(data)
    text = render_markdown("report", title=_title(data), doc=doc, chart=chart, axes=axes, tables=_tables(data))
    write_atomic(path, text)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        with suppress(TypeError):
            value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, int | float):
        return value
    text = escape_unprintable(str(value))
    # A spreadsheet evaluates a cell that starts with one of these characters, even after spaces.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def write_csv(df: pd.DataFrame, path: Path) -> None:
    """Write the frame, with an apostrophe before any text that a spreadsheet would treat as a formula."""
    columns = [
        ["" if missing else _csv_cell(value) for value, missing in zip(series.tolist(), series.isna(), strict=True)]
        for _, series in df.items()
    ]
    with open_atomic(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([map(_csv_cell, df.columns), *zip(*columns, strict=True)])
