"""A verdict as one document of sentences and tables, and that document as text, markdown and HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb._analysis.corrected import corrections
from oryxnb._analysis.findings import Finding, Level
from oryxnb._analysis.rules import Judgement
from oryxnb._analysis.slices import Slice
from oryxnb._analysis.study import Measure
from oryxnb._render import labels, wording
from oryxnb._render.jinja import render_html, sendable
from oryxnb._render.markdown import render_markdown
from oryxnb._render.numbers import p_value
from oryxnb._render.style import arm_colours
from oryxnb._render.tables import Table

_STATES = {"broken": "BROKEN", "held": "held", "not demonstrated": "not demonstrated", "unmeasured": "-"}


@dataclass(frozen=True, kw_only=True)
class Line:
    """A finding in words. `place` is its index among the verdict's findings."""

    level: Level
    text: str
    place: int
    cases: int


@dataclass(frozen=True, kw_only=True)
class Document:
    conclusion: str
    tone: str
    counts: list[Line]
    tables: list[Table]
    lines: list[Line]


def measure_table(measure: Measure) -> Table:
    study, metric, scale = measure.study, measure.metric, wording.scale_of(measure)
    compared = {each.arm: each for each in measure.comparisons} if measure in study.judged else {}
    header = ["arm", "value", "95% interval", "cases"]
    rows = [
        [
            arm + " (baseline)" * (arm == study.baseline and not study.settings.pairs),
            scale.value(e.value),
            scale.span(e.low, e.high),
            f"{e.n_clusters:,}",
        ]
        for arm, e in measure.estimates.items()
    ]

    def add(title: str, cells: Iterable[str]) -> None:
        header.append(title)
        for row, cell in zip(rows, cells, strict=True):
            row.append(cell)

    if any(measure.unscored.values()):
        add("unscored rows", (f"{rows:,}" for rows in measure.unscored.values()))
    if metric.budget is not None:
        add("budget", (_STATES[measure.budget_state(arm)] for arm in study.arms))
    if compared:
        add(
            f"against {study.reference}",
            (scale.difference_with_span(compared[a].difference) if a in compared else "" for a in study.arms),
        )
        add(
            "p (Holm)" if len(compared) > 1 else "p",
            (p_value(compared[a].p) if a in compared else "" for a in study.arms),
        )
    about = ["" if metric.higher_is_better else "lower is better", wording.budget_text(scale, metric)]
    return Table(title=", ".join(filter(None, [metric.label, *about])), header=header, rows=rows)


def slice_table(measure: Measure, key: str, slices: Sequence[Slice]) -> Table:
    scale, arms = wording.scale_of(measure), measure.study.arms
    return Table(
        title=f"{measure.metric.label} by {key}",
        header=[key, "cases", *arms],
        rows=[
            [each.value, f"{len(each.cases):,}", *(wording.estimate_text(scale, each.estimates[arm]) for arm in arms)]
            for each in slices
        ],
    )


def document(judgement: Judgement) -> Document:
    def line(place: int, found: Finding) -> Line:
        shown = 0 if found.kind == "held_out" else len(found.cases)
        return Line(level=found.level, text=wording.sentence(found, judgement.study), place=place, cases=shown)

    lines = [line(place, found) for place, found in enumerate(judgement.findings)]
    main = judgement.study.main
    troubled = any(each.level == "serious" for each in lines)
    return Document(
        conclusion=wording.conclusion(judgement),
        tone="warn" if troubled else "good" if main and any(each.better for each in main.comparisons) else "plain",
        counts=[each for each in lines if each.level == "count"],
        tables=[measure_table(measure) for measure in judgement.study.measures if measure.estimates]
        + [labels.corrected_table(found) for found in corrections(judgement.study)],
        lines=[each for each in lines if each.level != "count"],
    )


def as_text(doc: Document) -> str:
    marks = {"serious": "!! ", "warning": "!  ", "note": "-  "}
    lines = "\n".join(marks[line.level] + line.text for line in doc.lines)
    blocks = [doc.conclusion, "\n".join(line.text for line in doc.counts), *map(str, doc.tables), lines]
    return sendable("\n\n".join(filter(None, blocks)))


def as_markdown(doc: Document) -> str:
    return render_markdown("verdict", doc=doc, chart=None)


def as_html(judgement: Judgement, *, chart: Markup | None, live: bool = False, headed: bool = True) -> Markup:
    """`live` adds the buttons that lead from a count to its cases, which need a kernel."""
    colours = arm_colours(judgement.study.arms)
    return render_html(
        "verdict", doc=document(judgement), chart=chart, live=live, headed=headed, colours=list(colours.values())
    )
