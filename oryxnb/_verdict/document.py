"""A verdict as one document of sentences and tables, and that document as text, markdown and HTML."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb._labels.correction.corrected import corrections
from oryxnb._labels.phrases import corrected_table
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import budget_text, call_of, difference_with_span, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import Slice
from oryxnb._ui.jinja import render_html, sendable
from oryxnb._ui.markdown import render_markdown
from oryxnb._ui.names import plain
from oryxnb._ui.numbers import NOT_MEASURED, p_value
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict import analyses
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.conclusion import headline, unchecked
from oryxnb._verdict.contests import main_contest
from oryxnb._verdict.findings import Finding, Level
from oryxnb._verdict.preferences import preference_text
from oryxnb._verdict.rules.budgets import OverBudget
from oryxnb._verdict.rules.comparisons import Regression
from oryxnb._verdict.rules.run import Analysis
from oryxnb._verdict.rules.slice_rules import SliceRegression, WeakestSlices

_STATES = {"broken": "BROKEN", "held": "held", "not demonstrated": "not demonstrated", "unmeasured": "-"}


@dataclass(frozen=True, kw_only=True)
class FindingLine:
    """A finding in words. `place` is its index among the verdict's findings."""

    level: Level
    text: str
    place: int
    cases: int


@dataclass(frozen=True, kw_only=True)
class Document:
    """A verdict in the order in which it is read.

    Attributes:
        unchecked: What stands above the conclusion of a result that is not proven current.
        conclusion: Its names are marked, and so are those of the lines.
        fixes: What became of each tag's failures.
        tables: Those with a row for each arm, in the arms' order.
        other_tables: Those whose rows are anything else.
        by_chance: Lines about slices that may be chance, which are folded away.
    """

    unchecked: str
    conclusion: str
    fixes: list[Table]
    tone: str
    counts: list[FindingLine]
    tables: list[Table]
    other_tables: list[Table]
    lines: list[FindingLine]
    by_chance: list[FindingLine]


def measure_table(measure: Measure) -> Table:
    data, metric, scale = measure.data, measure.metric, scale_of(measure).bare
    compared = {each.arm: each for each in measure.comparisons}
    header = ["arm", "value", "95% interval", "cases"]
    rows = [
        [
            data.title(arm) + " (baseline)" * (arm == data.baseline and not data.settings.pairs),
            scale.value(e.value) if e.n else NOT_MEASURED,
            scale.span(e.low, e.high) if e.n else "-",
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
        add("budget", (_STATES[measure.budget_state(arm)] for arm in data.arms))
    if compared:
        gaps = {
            arm: call_of(each) if each.untested else difference_with_span(scale, each.difference)
            for arm, each in compared.items()
        }
        add(f"against {data.title(data.reference)}", (gaps.get(arm, "") for arm in data.arms))
    if tested := {arm: p_value(each.p) for arm, each in compared.items() if not each.untested}:
        add("p (Holm)" if len(tested) > 1 else "p", (tested.get(arm, "") for arm in data.arms))
    about = ["" if metric.higher_is_better else "lower is better", budget_text(scale, metric)]
    return Table(title=", ".join(filter(None, [metric.label + scale.per, *about])), header=header, rows=rows)


def slice_table(measure: Measure, key: str, slices: Sequence[Slice]) -> Table:
    scale, arms = scale_of(measure).bare, measure.data.arms
    return Table(
        title=f"{measure.metric.label}{scale.per} by {key}",
        header=[key, "cases", *map(measure.data.title, arms)],
        rows=[
            [each.value, f"{len(each.cases):,}", *(estimate_text(scale, each.estimates[arm]) for arm in arms)]
            for each in slices
        ],
    )


def _analysis_table(found: Finding, data: ResultData) -> Table | None:
    if not isinstance(found, Analysis) or (analysis := found.report.analysis) is None:
        return None
    return analyses.table(analysis, f"{analysis.get('title', found.report.name)} for {data.title(found.arm)}")


def _tone(assessment: Assessment) -> str:
    data = assessment.data
    if data.picked or any(found.level == "serious" for found in assessment.findings):
        return "warn"
    main = main_contest(data)
    return "good" if main and any(each.better for each in main.comparisons) else "plain"


def _said_once(findings: Sequence[Finding]) -> Iterator[tuple[int, Finding]]:
    """The findings to put into words, with their indices. A broken budget is not told as a regression too."""
    broken = {(found.arm, found.metric) for found in findings if isinstance(found, OverBudget)}
    for place, found in enumerate(findings):
        if not (isinstance(found, Regression) and (found.arm, found.metric) in broken):
            yield place, found


def document(assessment: Assessment, fixes: Sequence[Table] = ()) -> Document:
    data = assessment.data
    counts: list[FindingLine] = []
    lines: list[FindingLine] = []
    by_chance: list[FindingLine] = []
    other_tables = preference_text.tables(data)
    for place, found in _said_once(assessment.findings):
        line = FindingLine(level=found.level, text=found.marked_sentence(data), place=place, cases=len(found.selection))
        if table := _analysis_table(found, data):
            other_tables.append(table)
        elif isinstance(found, SliceRegression | WeakestSlices) and not found.adjusted:
            by_chance.append(line)
        else:
            (counts if found.level == "count" else lines).append(line)
    tables = [measure_table(measure) for measure in data.measures if measure.estimates]
    return Document(
        unchecked=unchecked(data),
        conclusion=headline(assessment),
        fixes=list(fixes),
        tone=_tone(assessment),
        counts=counts,
        tables=tables + [corrected_table(found) for found in corrections(data)],
        other_tables=other_tables,
        lines=lines,
        by_chance=by_chance,
    )


def as_text(doc: Document) -> str:
    marks = {"serious": "!! ", "warning": "!  ", "note": "-  "}
    lines = "\n".join(marks[line.level] + line.text for line in doc.lines)
    counts = "\n".join(line.text for line in doc.counts)
    lead = " ".join(filter(None, [doc.unchecked, doc.conclusion]))
    blocks = [lead, counts, *map(str, doc.fixes + doc.tables + doc.other_tables), lines]
    if doc.by_chance:
        blocks.append("\n".join(["Slices that may be chance", *(f"  {line.text}" for line in doc.by_chance)]))
    return sendable(plain("\n\n".join(filter(None, blocks))))


def as_markdown(doc: Document) -> str:
    return render_markdown("verdict", doc=doc, chart=None)


def as_html(
    assessment: Assessment, *, chart: Markup | None, fixes: Markup, live: bool = False, headed: bool = True
) -> Markup:
    """`live` adds the buttons that lead from a count to its cases."""
    colours = list(arm_colours(assessment.data.arms).values())
    doc = document(assessment)
    return render_html("verdict", doc=doc, chart=chart, fixes=fixes, live=live, headed=headed, colours=colours)
