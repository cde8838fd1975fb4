"""A result as a file: a report in markdown or HTML, or its frame as CSV."""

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

import pandas as pd
from markupsafe import Markup

from oryxnb._core.errors import SetupError
from oryxnb._core.project import project_root
from oryxnb._core.whole_file import replacing, write_whole
from oryxnb._metrics.result_data import ResultData
from oryxnb._review import result_tabs
from oryxnb._review.failures_html import failures_html, fixes_html
from oryxnb._review.viewer.browser import Browser
from oryxnb._review.viewer.page_viewer import PageViewer, page_viewer
from oryxnb._review.wrong_rows import fixes
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import render_html, sendable
from oryxnb._ui.markdown import render_markdown
from oryxnb._ui.phrases import brief
from oryxnb._ui.style import css
from oryxnb._ui.tables import Table
from oryxnb._verdict import document, result_charts
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.tabs import Links

HTML = (".html", ".htm")
# The room for a chart, in pixels. `report.css` has the widths of the pages.
_NARROW_PAGE, _PAGE, _WIDE_PAGE = 480, 900, 1200


def fresh_path(folder: Path, name: str | None, suffix: str) -> Path:
    """`<date>-<name><suffix>` in the folder, numbered so that nothing there is overwritten."""
    stem = f"{dt.date.today()}-" + (re.sub(r"[^\w.-]+", "-", name or "").strip("-.")[:60] or "eval")
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(p for p in paths if not p.exists() and not (suffix == ".md" and p.with_suffix(".svg").exists()))


def default_path(name: str | None, suffix: str) -> Path:
    """A new file under `results/`."""
    return fresh_path(Path.cwd() / "results", name, suffix)


def _commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--abbrev=12", "--exclude=*", "--dirty= with uncommitted changes"]
        return subprocess.run(
            command, cwd=project_root(), capture_output=True, text=True, check=True, timeout=20
        ).stdout.strip()
    return "none"


def _provenance(data: ResultData) -> Table:
    facts, calls = data.facts, data.per_arm(data.counted | ~data.counted)
    rows = [
        [f"arm {arm}", f"{calls[arm]:,.0f} calls, fingerprint {facts.fingerprints.get(arm, 'unknown')[:12]}"]
        for arm in data.arms
    ]
    rows += [[f"evaluator {s.name}", f"fingerprint {s.fingerprint[:12]}"] for s in facts.scorers if s.fingerprint]
    rows += [["run", facts.run_id]] if facts.run_id else []
    packages = ", ".join(f"{name} {version(name)}" for name in ("oryxnb", "pydantic-evals"))
    rows += [
        ["cases", f"{len(data.cases):,}"],
        ["versions", f"{packages}, Python {platform.python_version()}"],
        ["git commit", _commit()],
        ["written", f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"],
    ]
    return Table(title="Provenance", header=["what", "value"], rows=rows)


def _title(data: ResultData) -> str:
    return data.settings.name or "Eval"


def _tables(data: ResultData) -> list[Table]:
    slices = result_tabs.slices_by_key(data)[0]
    return [*(document.slice_table(data.deciding[0], key, found) for key, found in slices.items()), _provenance(data)]


def _page(title: str, sections: list[Markup], viewer: PageViewer | None, more: list[Table]) -> str:
    sheets = Markup(css(*result_tabs.SHEETS, "report"))
    return render_html("report", title=title, sections=sections, viewer=viewer, more=more, css=sheets)


def _html_report(assessment: Assessment, browser: Browser | None) -> str:
    wide = _WIDE_PAGE if browser else _PAGE

    def chart(picture: result_charts.Chart) -> Markup:
        """No kernel will draw it again, so the page picks one of two widths."""
        both = Markup('<div class="oryx-wide">{}</div><div class="oryx-narrow">{}</div>')
        return both.format(chart_html(picture, wide), chart_html(picture, _NARROW_PAGE))

    data, links = assessment.data, Links(live=browser is not None, chart=chart)
    # The verdict numbers its links by its findings, so they come first.
    links.leads += [(brief(found.sentence(data)), found.selection) for found in assessment.findings]
    picture = result_charts.overview(data)
    fixed = fixes_html(fixes(data, browser.book.tags.now.by_row), links) if browser else Markup()
    sections = [document.as_html(assessment, chart=chart(picture) if picture else None, fixes=fixed, live=links.live)]
    for tab in result_tabs.TABS:
        if tab.offered(data) and (browser or not tab.shows_outputs):
            sections.append(Markup("<h2>{}</h2>{}").format(tab.name, tab.draw(data, links, "")))
    if browser is None:
        return _page(_title(data), sections, None, _tables(data))
    if data.main and data.settings.slices:
        sections.append(Markup("<h2>Slices</h2>") + result_tabs.SLICES.draw(data, links, ""))
    sections.append(Markup("<h2>Outputs</h2>"))
    failures = failures_html(browser, links, browser.query.arms)
    return _page(_title(data), sections, page_viewer(browser, links.leads, failures), [_provenance(data)])


def viewer_page(browser: Browser) -> str:
    """The viewer alone, as a page."""
    links, query = Links(), browser.query
    sections = (
        [Markup('<p class="oryx-muted">Only the cases of: {}</p>').format(browser.narrowing)] if query.narrowed else []
    )
    # The summary is of every case, and a narrowed page holds only some.
    failures = Markup() if query.narrowed else failures_html(browser, links, query.arms)
    return _page(
        f"{_title(browser.book.bare)}: side by side", sections, page_viewer(browser, links.leads, failures), []
    )


def write_report(assessment: Assessment, path: Path, browser: Browser | None = None) -> None:
    """Markdown with its chart as an SVG beside it, or one HTML file. With a `browser`, that has the outputs too."""
    data, kind = assessment.data, path.suffix.lower()
    if kind in HTML:
        write_whole(path, _html_report(assessment, browser))
        return
    if kind != ".md":
        raise SetupError(f"A report is a .md or .html file, not {path.name!r}.")
    chart = None
    if picture := result_charts.overview(data):
        beside = write_whole(path.with_suffix(".svg"), result_charts.svg(picture.spec))
        chart = {"link": quote(beside.name), "description": picture.description}
    text = render_markdown(
        "report", title=_title(data), doc=document.document(assessment), chart=chart, more=_tables(data)
    )
    write_whole(path, text)


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        with suppress(TypeError):
            value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, int | float):
        return value
    text = sendable(str(value))
    # A spreadsheet runs a cell that starts like this, even after spaces.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def write_csv(df: pd.DataFrame, path: Path) -> None:
    """The frame, with an apostrophe before any text that a spreadsheet would take for a formula."""
    columns = [
        ["" if gap else _cell(v) for v, gap in zip(s.tolist(), s.isna().tolist(), strict=True)] for _, s in df.items()
    ]
    with replacing(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([map(_cell, df.columns), *zip(*columns, strict=True)])
