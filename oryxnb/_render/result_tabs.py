"""The HTML of the result view's tabs, other than the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.accounting import by_message
from oryxnb._analysis.check_failures import check_failures
from oryxnb._analysis.slices import sliced
from oryxnb._analysis.study import Study
from oryxnb._render import charts, verdict
from oryxnb._render.jinja import render_html
from oryxnb._render.tables import Table
from oryxnb._render.wording import listed

MOST_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Section:
    """A table whose rows lead to cases. `leads` has each row's title and case names."""

    table: Table
    leads: Sequence[tuple[str, Sequence[str]]]
    chart: Markup | None = None


def slice_sections(study: Study) -> list[Section]:
    sections = []
    for key in study.settings.slices:
        if (main := study.main) and (slices := sliced(main, key)):
            sections.append(
                Section(
                    table=verdict.slice_table(main, key, slices),
                    leads=[(f"{key} = {each.value}", each.cases) for each in slices],
                    chart=charts.inline_svg(charts.by_slice(main, slices).spec),
                )
            )
    return sections


def error_sections(study: Study) -> list[Section]:
    """Failed calls and crashed evaluators by message, and failed checks by code and path."""
    sections = []
    for title, column in (
        ("Calls that failed, and are NOT SCORED", _columns.ERROR),
        ("Evaluators that crashed", _columns.EVALUATOR_ERROR),
    ):
        groups = by_message(study, column, cells.messages(study.df, column))
        found = [
            (message, rows, study.cases_in(rows))
            for _, (message, rows) in zip(range(MOST_ROWS + 1), groups, strict=False)
        ]
        rows = [
            [
                message[:600],
                f"{rows.sum():,}",
                listed([arm for arm, n in study.per_arm(rows).items() if n]),
                listed(cases),
            ]
            for message, rows, cases in found
        ]
        table = Table(title=title, header=["message", "rows", "arms", "cases"], rows=rows)
        sections.append(Section(table=table, leads=[(message[:60], cases) for message, _, cases in found]))
    failures = check_failures(study.df).to_dict("records")
    rows = [
        [each["code"], each["path"] or "(whole output)", each["check"], each["arm"], f"{each['count']:,}"]
        for each in failures
    ]
    table = Table(title="Checks that failed", header=["code", "path", "check", "arm", "outputs"], rows=rows)
    sections.append(
        Section(table=table, leads=[(f"{each['code']} in {each['arm']}", each["cases"]) for each in failures])
    )
    return [section for section in sections if section.leads]


def sections_html(sections: Sequence[Section], empty: str) -> Markup:
    return render_html("sections", sections=sections, empty=empty, most=MOST_ROWS)
