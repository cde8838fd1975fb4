"""A result as a file: a report in markdown or HTML, or its frame as CSV."""

import csv
import datetime as dt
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

from oryxnb._analysis.rules import Judgement
from oryxnb._analysis.slices import sliced
from oryxnb._analysis.study import Study
from oryxnb._errors import SetupError
from oryxnb._project import project_root
from oryxnb._render import charts, verdict
from oryxnb._render.jinja import render_html, sendable
from oryxnb._render.markdown import render_markdown
from oryxnb._render.style import css
from oryxnb._render.tables import Table


def fresh_path(folder: Path, name: str | None, suffix: str) -> Path:
    """`<date>-<name><suffix>` in the folder, numbered so that nothing there is overwritten."""
    stem = f"{dt.date.today()}-" + (re.sub(r"[^\w.-]+", "-", name or "").strip("-.")[:60] or "eval")
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(p for p in paths if not p.exists() and not (suffix == ".md" and p.with_suffix(".svg").exists()))


def _commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--abbrev=12", "--exclude=*", "--dirty= with uncommitted changes"]
        return subprocess.run(
            command, cwd=project_root(), capture_output=True, text=True, check=True, timeout=20
        ).stdout.strip()
    return "none"


def _provenance(study: Study) -> Table:
    facts, calls = study.facts, study.per_arm(study.counted | ~study.counted)
    rows = [
        [f"arm {arm}", f"{calls[arm]:,.0f} calls, fingerprint {facts.fingerprints.get(arm, 'unknown')[:12]}"]
        for arm in study.arms
    ]
    rows += [[f"evaluator {s.name}", f"fingerprint {s.fingerprint[:12]}"] for s in facts.scorers if s.fingerprint]
    rows += [["run", facts.run_id]] if facts.run_id else []
    packages = ", ".join(f"{name} {version(name)}" for name in ("oryxnb", "pydantic-evals"))
    rows += [
        ["cases", f"{len(study.cases):,}"],
        ["versions", f"{packages}, Python {platform.python_version()}"],
        ["git commit", _commit()],
        ["written", f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"],
    ]
    return Table(title="Provenance", header=["what", "value"], rows=rows)


def write_report(judgement: Judgement, path: Path) -> None:
    """Markdown with its chart as an SVG beside it, or one HTML file that needs nothing else."""
    study, kind = judgement.study, path.suffix.lower()
    if kind not in (".md", ".html"):
        raise SetupError(f"A report is a .md or .html file, not {path.name!r}.")
    title, picture, main = study.settings.name or "Eval", charts.overview(study), study.main
    more = [verdict.slice_table(main, key, sliced(main, key)) for key in study.settings.slices] if main else []
    more.append(_provenance(study))
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == ".html":
        body = verdict.as_html(judgement, chart=charts.inline_svg(picture.spec) if picture else None)
        path.write_text(render_html("report", title=title, verdict=body, more=more, css=Markup(css("result"))), "utf-8")
        return
    chart = picture and {"link": quote(path.with_suffix(".svg").name), "description": picture.description}
    if picture:
        path.with_suffix(".svg").write_text(charts.svg(picture.spec), "utf-8")
    text = render_markdown("report", title=title, doc=verdict.document(judgement), chart=chart, more=more)
    path.write_text(text, "utf-8")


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
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([map(_cell, df.columns), *zip(*columns, strict=True)])
