"""The HTML of a result and of a metric, shared by the widgets, the static fallback and the report."""

from collections.abc import Sequence

from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis.judgement import Judgement
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.run_rules import error_groups
from oryxnb._analysis.slices import slice_rows
from oryxnb._analysis.study import Measure, Study
from oryxnb._render import charts, wording
from oryxnb._render.document import Table, slice_table
from oryxnb._render.jinja import render_html, sendable
from oryxnb._render.numbers import Scale, count
from oryxnb._stats import power

_MESSAGES_SHOWN = 50
_DISAGREEMENT = 0.2


def figures(tables: Sequence[Table] = (), panels: Sequence[charts.Panel] = (), note: str = "") -> Markup:
    return render_html("result_figures", tables=tables, charts=charts.inline_svgs(list(panels)), note=note)


def problem(error: BaseException) -> Markup:
    return Markup('<div class="oryx-note oryx-note-bad oryx-line" role="alert">{}</div>').format(
        sendable(str(error))
    )


def metric_figures(measure: Measure, budget: float | None, key: str | None = None) -> Markup:
    """One metric by arm, or by arm within the slices of `key`."""
    rows = slice_rows(measure, key) if key else []
    if not measure.study.arms or (key and not rows):
        return figures(note="Nothing has been measured here.")
    return figures(
        [slice_table(measure, key, rows)] if key else [], [charts.metric_panel(measure, budget, rows)]
    )


def slices(judgement: Judgement) -> Markup:
    main, keys = judgement.study.main, judgement.study.settings.slices
    if main is None or not keys:
        return figures(
            note="Give a metric and slices=[...], with metadata keys or input fields, to see it by slice."
        )
    return Markup("").join(metric_figures(main, main.metric.budget, key) for key in keys)


def errors(study: Study) -> Markup:
    """Failed calls and evaluator crashes, grouped by message."""
    tables = []
    for title, column in (("Failed calls", _columns.ERROR), ("Evaluator crashes", _columns.EVALUATOR_ERROR)):
        groups = error_groups(study, column)
        rows = [
            [
                message,
                f"{len(rows):,}",
                wording.listed([study.arms[i] for i in dict.fromkeys(study.arm_codes[rows].tolist())]),
                wording.listed([study.cases[i] for i in dict.fromkeys(study.case_codes[rows].tolist())]),
            ]
            for message, rows in groups[:_MESSAGES_SHOWN]
        ]
        if rows:
            cut = (
                f": the commonest {len(rows)} of {len(groups):,} messages" if len(groups) > len(rows) else ""
            )
            tables.append(Table(title + cut, ["message", "rows", "arms", "cases"], rows))
    return figures(tables, note="" if tables else "No call failed and no evaluator crashed.")


def definition(metric: MetricSpec) -> Markup:
    words = sendable(" ".join(wording.definition(metric)))
    return Markup('<div class="oryx-title">{}</div><div>{}</div>').format(sendable(metric.label), words)


def sample_size(metric: MetricSpec, cases: int) -> Markup:
    """What a number of cases buys, before there is any data."""
    if wording.looks_like_rate(metric):
        gap = Scale(True).gap
        rows = [
            [
                "95% interval",
                f"±{gap(power.widest_half_interval(cases))}",
                "at its widest, for a rate of 50%",
            ],
            [
                "Detectable difference",
                gap(power.detectable(cases, _DISAGREEMENT)),
                f"4 times in 5, if two arms disagree on {_DISAGREEMENT:.0%} of cases",
            ],
        ]
        if metric.budget is not None:
            clean = power.clean_cases_needed(abs(metric.higher_is_better - metric.budget))
            needed = count(clean, "clean case") if clean else "no sample can"
            rows.append(
                [
                    "To demonstrate the budget",
                    needed,
                    "enough" if clean and cases >= clean else "not enough cases",
                ]
            )
    else:
        rows = [
            [
                "95% interval",
                f"±{power.half_interval_of_mean(cases):.2f}",
                "standard deviations of the cases",
            ],
            [
                "Detectable difference",
                f"{power.detectable(cases, 1, rate=False):.2f}",
                "standard deviations of their differences",
            ],
        ]
    return figures([Table(f"With {count(cases, 'case')}", ["what", "figure", "note"], rows)])
