"""A verdict laid out as lines and tables of plain text, which each format then writes in its own way."""

import platform
import subprocess
from dataclasses import dataclass
from importlib.metadata import version

from oryxnb._analysis import findings as f
from oryxnb._analysis.judgement import Judgement
from oryxnb._analysis.slices import SliceRow
from oryxnb._analysis.study import Measure, Study
from oryxnb._project import project_root
from oryxnb._render import wording
from oryxnb._render.numbers import count, p_value


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, kw_only=True)
class Document:
    """`gaps`, `warnings` and `details` pair each finding with its sentence."""

    title: str
    headline: str
    tone: str
    counts: str
    gaps: list[tuple[f.Finding, str]]
    tables: list[Table]
    warnings: list[tuple[f.Finding, str]]
    details: list[tuple[f.Finding, str]]
    analyses: list[Table]


def document(judgement: Judgement) -> Document:
    study = judgement.study
    said = [(finding, wording.sentence(finding, study)) for finding in judgement.findings]
    counts = [
        f"{count(judgement.cases, 'case')} ({judgement.scored_cases:,} scored)",
        count(len(study.arms), "arm"),
    ]
    if (repeats := max((int(m.grid.repeats.max(initial=0)) for m in study.measures), default=0)) > 1:
        counts.append(count(repeats, "repeat"))
    warnings = [item for item in said if item[0].severity in ("serious", "warning")]
    better = study.main is not None and any(c.better for c in study.main.comparisons)
    troubled = judgement.outcome != "winner" and any(x.severity == "serious" for x, _ in warnings)
    return Document(
        title=study.settings.name or "eval",
        headline=wording.headline(judgement),
        tone="bad" if troubled else "good" if better else "plain",
        counts=", ".join(counts) + ".",
        gaps=[item for item in said if item[0].severity == "gap"],
        tables=[metric_table(measure) for measure in study.measures if study.arms],
        warnings=warnings,
        details=[item for item in said if item[0].severity == "info"],
        analyses=[t for x in judgement.findings if isinstance(x, f.Analysis) for t in _analysis_tables(x)],
    )


def arm_label(study: Study, arm: str) -> str:
    return f"{arm} (baseline)" if arm == study.baseline != "baseline" else arm


def metric_title(measure: Measure) -> str:
    metric, notes = measure.metric, []
    if metric.budget is not None:
        limit = wording.scale_of(measure).budget(metric.budget)
        notes.append(f"budget: at {'least' if metric.higher_is_better else 'most'} {limit}")
    elif not metric.higher_is_better:
        notes.append("lower is better")
    return metric.label + "".join(f" ({note})" for note in notes)


def metric_table(measure: Measure) -> Table:
    study, scale = measure.study, wording.scale_of(measure)
    compared = {c.arm: c for c in measure.comparisons if c.difference.n_clusters}
    estimates = measure.estimates
    columns = {
        "arm": [arm_label(study, arm) for arm in study.arms],
        "value (95% interval)": [wording.estimated(scale, e) for e in estimates.values()],
        "rows": [f"{e.n:,}" for e in estimates.values()],
    }
    if any(measure.unscored.values()):
        columns["unscored"] = [f"{n:,}" for n in measure.unscored.values()]
    if compared:
        found = [compared.get(arm) for arm in study.arms]
        columns[f"against {study.pairs[0][1]}"] = [
            wording.differed(scale, c.difference) if c else "" for c in found
        ]
        columns["p (Holm)" if len(compared) > 1 else "p"] = [p_value(c.p) if c else "" for c in found]
    if measure.metric.budget is not None:
        words = {"broken": wording.beyond(measure.metric).upper(), "unmeasured": ""}
        columns["budget"] = [words.get(state, state) for state in map(measure.budget_state, study.arms)]
    return Table(
        metric_title(measure), list(columns), [list(row) for row in zip(*columns.values(), strict=True)]
    )


def slice_table(measure: Measure, key: str, rows: list[SliceRow]) -> Table:
    scale = wording.scale_of(measure)
    header = [
        key,
        "arm",
        "value (95% interval)",
        "cases",
        *(f"against {v}" for _, v in measure.study.pairs[:1]),
    ]
    body = [
        [
            row.value,
            row.arm,
            wording.estimated(scale, row.estimate),
            f"{row.estimate.n_clusters:,}",
            wording.differed(scale, row.difference) if row.difference else "",
        ][: len(header)]
        for row in rows
    ]
    return Table(f"{measure.metric.label} by {key}", header, body)


def slice_tables(judgement: Judgement) -> list[Table]:
    main, keys = judgement.study.main, dict.fromkeys(row.key for row in judgement.slices)
    return [slice_table(main, key, [r for r in judgement.slices if r.key == key]) for key in keys if main]


def _analysis_tables(finding: f.Analysis) -> list[Table]:
    data = finding.analysis or {}
    if "matrix" in data:
        labels = data["class_labels"]
        header = ["expected / predicted", *labels]
        rows = [[label, *row] for label, row in zip(labels, data["matrix"], strict=False)]
    elif "rows" in data:
        header, rows = data["columns"], data["rows"]
    else:
        return []
    padded = [[*("" if cell is None else str(cell) for cell in row), *[""] * len(header)] for row in rows]
    title = f"{data.get('title', finding.name)} for {finding.arm}"
    return [Table(title, list(header), [row[: len(header)] for row in padded])]


def provenance(judgement: Judgement) -> Table:
    """What produced a result, and where the report on it was written."""
    facts, study = judgement.study.facts, judgement.study
    rows = [
        [f"arm {arm_label(study, arm)}", facts.fingerprints.get(arm, "no fingerprint")] for arm in study.arms
    ]
    rows += [[f"evaluator {scorer.name}", scorer.fingerprint or "no fingerprint"] for scorer in facts.scorers]
    rows.append(["cases", f"{judgement.cases:,} in the headline, {count(len(study.df), 'row')} in all"])
    if facts.planned_calls is not None:
        rows.append(["calls", f"{facts.new_calls:,} new, {facts.cached_calls:,} stored"])
    if facts.run_id:
        rows.append(["run", facts.run_id])
    versions = [f"{name} {version(name)}" for name in ("oryxnb", "pydantic-evals", "pandas")]
    rows.append(["versions", ", ".join([*versions, f"Python {platform.python_version()}"])])
    rows.append(["git commit at export", _commit()])
    return Table("Provenance", ["what", "value"], rows)


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        done = subprocess.run(
            command, cwd=project_root(), capture_output=True, text=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return "none"
    return done.stdout.strip()
