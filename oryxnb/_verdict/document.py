"""Build a verdict as a document of sentences and tables, and render it as text, markdown or HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb._core.printable import escape_unprintable
from oryxnb._labels.correction.corrected import corrections
from oryxnb._labels.phrases import corrected_table
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import (
    budget_text,
    comparison_outcome_text,
    difference_with_span,
    estimate_text,
    p_header,
    scale_of,
)
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import Slice
from oryxnb._ui.jinja import render_html
from oryxnb._ui.markdown import render_markdown
from oryxnb._ui.names import strip_marks
from oryxnb._ui.numbers import NOT_MEASURED, p_value
from oryxnb._ui.phrases import shorten_message
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict import analyses, field_table
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.conclusion import headline, unchecked_notice
from oryxnb._verdict.contests import main_contest
from oryxnb._verdict.findings import Finding, Level
from oryxnb._verdict.preferences import preference_text
from oryxnb._verdict.rules.budgets import OverBudget
from oryxnb._verdict.rules.comparisons import Regression
from oryxnb._verdict.rules.run_rules import Analysis
from oryxnb._verdict.rules.slice_rules import SliceRegression, WeakestSlices
from oryxnb._verdict.tabs import Links

_STATES = {"broken": "BROKEN", "held": "held", "not demonstrated": "not demonstrated", "unmeasured": "-"}


@dataclass(frozen=True, kw_only=True)
class FindingLine:
    """A formatted finding. `index` is its position among the verdict's findings."""

    level: Level
    text: str
    index: int
    cases: int


@dataclass(frozen=True, kw_only=True)
class Document:
    """The parts of a verdict, in reading order.

    Attributes:
        unchecked: The notice above the conclusion of a result that is not proven current.
        conclusion: The headline. Names are marked for styling, here and in the lines.
        fixes: What happened to each tag's failures.
        fields: The table of fields by arms, if there are fields.
        tables: Tables with one row per arm, in arm order.
        other_tables: All other tables.
        by_chance: Slice findings that may be due to chance, shown collapsed.
    """

    unchecked: str
    conclusion: str
    fixes: list[Table]
    tone: str
    counts: list[FindingLine]
    fields: list[Table]
    tables: list[Table]
    other_tables: list[Table]
    lines: list[FindingLine]
    by_chance: list[FindingLine]


def measure_table(measure: Measure) -> Table:
    data, metric, scale = measure.data, measure.metric, scale_of(measure).without_per
    compared = {comparison.arm: comparison for comparison in measure.comparisons}
    baseline = None if data.settings.pairs else data.baseline
    estimates = measure.estimates.values()
    columns = {
        "arm": [data.title(arm) + (" (baseline)" if arm == baseline else "") for arm in data.arms],
        "value": [scale.value(e.value) if e.n else NOT_MEASURED for e in estimates],
        "95% interval": [scale.span(e.low, e.high) if e.n else "-" for e in estimates],
        "cases": [f"{e.n_clusters:,}" for e in estimates],
    }
    if any(measure.unscored.values()):
        columns["unscored rows"] = [f"{rows:,}" for rows in measure.unscored.values()]
    if metric.budget is not None:
        columns["budget"] = [_STATES[measure.budget_state(arm)] for arm in data.arms]
    if compared:
        gaps = {
            arm: comparison_outcome_text(comparison)
            if comparison.untested
            else difference_with_span(scale, comparison.difference)
            for arm, comparison in compared.items()
        }
        columns[f"against {data.title(data.reference)}"] = [gaps.get(arm, "") for arm in data.arms]
    if tested := {arm: comparison for arm, comparison in compared.items() if not comparison.untested}:
        columns[p_header([*tested.values()])] = [p_value(tested[arm].p) if arm in tested else "" for arm in data.arms]
    qualifiers = ["" if metric.higher_is_better else "lower is better", budget_text(scale, metric)]
    title = ", ".join(filter(None, [metric.label + scale.per, *qualifiers]))
    return Table(title=title, header=list(columns), rows=list(zip(*columns.values(), strict=True)))


def slice_table(measure: Measure, key: str, slices: Sequence[Slice]) -> Table:
    scale, arms = scale_of(measure).without_per, measure.data.arms
    return Table(
        title=f"{measure.name}{scale.per} by {key}",
        header=[key, "cases", *map(measure.data.title, arms)],
        rows=[
            [part.value, f"{len(part.cases):,}", *(estimate_text(scale, part.estimates[arm]) for arm in arms)]
            for part in slices
        ],
    )


def _analysis_table(finding: Finding, data: ResultData) -> Table | None:
    if not isinstance(finding, Analysis) or (analysis := finding.report.analysis) is None:
        return None
    return analyses.table(analysis, f"{analysis.get('title', finding.report.name)} for {data.title(finding.arm)}")


def _tone(assessment: Assessment) -> str:
    data = assessment.data
    if data.picked or any(finding.level == "serious" for finding in assessment.findings):
        return "warn"
    main = main_contest(data)
    return "good" if main and any(comparison.better for comparison in main.comparisons) else "plain"


def build_document(assessment: Assessment, fixes: Sequence[Table] = ()) -> Document:
    data = assessment.data
    counts: list[FindingLine] = []
    lines: list[FindingLine] = []
    by_chance: list[FindingLine] = []
    other_tables = preference_text.tables(data)
    broken = {(finding.arm, finding.metric) for finding in assessment.findings if isinstance(finding, OverBudget)}
    for index, finding in enumerate(assessment.findings):
        if isinstance(finding, Regression) and (finding.arm, finding.metric) in broken:
            continue  # A broken budget is not also reported as a regression.
        text = finding.marked_sentence(data)
        line = FindingLine(level=finding.level, text=text, index=index, cases=len(finding.selection))
        if table := _analysis_table(finding, data):
            other_tables.append(table)
        elif isinstance(finding, SliceRegression | WeakestSlices) and not finding.adjusted:
            by_chance.append(line)
        else:
            (counts if finding.level == "count" else lines).append(line)
    tables = [measure_table(measure) for measure in data.measures if measure.estimates]
    return Document(
        unchecked=unchecked_notice(data),
        conclusion=headline(assessment),
        fixes=list(fixes),
        tone=_tone(assessment),
        counts=counts,
        fields=[data.once(field_table.as_table)] if data.fields else [],
        tables=tables + [corrected_table(correction) for correction in corrections(data)],
        other_tables=other_tables,
        lines=lines,
        by_chance=by_chance,
    )


def as_text(doc: Document) -> str:
    marks = {"serious": "!! ", "warning": "!  ", "note": "-  "}
    lines = "\n".join(marks[line.level] + line.text for line in doc.lines)
    counts = "\n".join(line.text for line in doc.counts)
    lead = " ".join(filter(None, [doc.unchecked, doc.conclusion]))
    blocks = [lead, counts, *map(str, doc.fixes + doc.fields + doc.tables + doc.other_tables), lines]
    if doc.by_chance:
        blocks.append("\n".join(["Slices that may be chance", *(f"  {line.text}" for line in doc.by_chance)]))
    return escape_unprintable(strip_marks("\n\n".join(filter(None, blocks))))


def as_markdown(doc: Document) -> str:
    return render_markdown("verdict", doc=doc, chart=None)


def finding_links(assessment: Assessment, links: Links) -> Links:
    """Give new links the findings' cases first, since the verdict numbers its links by its findings."""
    links.selections += [(shorten_message(f.sentence(assessment.data)), f.selection) for f in assessment.findings]
    return links


def as_html(
    assessment: Assessment, links: Links, *, chart: Markup | None, fixes: Markup, headed: bool = True
) -> Markup:
    """Render the verdict. With live `links`, each finding and each count of a field opens its cases."""
    colours = list(arm_colours(assessment.data.arms).values())
    doc = build_document(assessment)
    fields = field_table.as_html(assessment.data, links) if doc.fields else ""
    return render_html(
        "verdict", doc=doc, chart=chart, fixes=fixes, fields=fields, live=links.live, headed=headed, colours=colours
    )
