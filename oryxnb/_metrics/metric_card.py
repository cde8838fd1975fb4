"""The parts of the Metric card that need no result: the definition, and the sample size planner."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from markupsafe import Markup

from oryxnb._metrics.definition import MetricSpec, PlannerRows
from oryxnb._metrics.phrases import budget_text
from oryxnb._metrics.reading import Source
from oryxnb._stats import intervals, power
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count

_DISAGREEMENT = 0.2
_RATE = Scale(is_rate=True)


def mean_rows(cases: int) -> PlannerRows:
    n = np.array([float(cases)])
    sample = intervals.Moments(n=n, mean=n * 0, squares=n - 1, inverse_repeats=n)
    margin = float(intervals.mean_intervals(sample, 1.0).high[0])
    gap = power.detectable_difference(cases, 1.0, rate=False)
    return [
        ("95% interval", f"within {margin:.2f} standard deviations of the cases"),
        ("detectable difference", f"{gap:.2f} standard deviations of the paired differences"),
    ]


def rate_rows(metric: MetricSpec, cases: int) -> PlannerRows:
    low, high = intervals.proportion_bounds(0.5, cases)
    gap = _RATE.gap(power.detectable_difference(cases, _DISAGREEMENT))
    rows = [
        ("95% interval", f"{_RATE.span(low, high)} around 50%, where it is widest"),
        ("detectable difference", f"{gap}, if arms disagree on {_DISAGREEMENT:.0%} of cases"),
    ]
    if metric.budget is None:
        return rows
    clean = power.clean_cases_needed(1 - metric.budget if metric.higher_is_better else metric.budget)
    if clean is None:
        return [*rows, ("budget", "no number of cases can demonstrate it")]
    status = "enough" if cases >= clean else f"{clean - cases:,} short"
    return [*rows, ("budget", f"{count(clean, 'clean case')} would demonstrate it: {status}")]


def _kind(metric: MetricSpec) -> Literal["rate", "amount", "either"]:
    """Infer whether the metric is a rate or an amount from its fields alone."""
    if metric.statistic is not None:
        return "rate" if metric.statistic.is_rate else "amount"
    if metric.unit is not None or metric.scale is not None or not 0 <= (metric.budget or 0) <= 1:
        return "amount"
    return "either"


def _describe_source(source: Source) -> str:
    return source if isinstance(source, str) else f"what {getattr(source, '__name__', 'a function')} computes"


def _describe_where(where: Source | None) -> str:
    if where is None:
        return "every row"
    if isinstance(where, str):
        return f"the rows where {where.removeprefix('~')} is {'false' if where.startswith('~') else 'true'}"
    return f"the rows that {getattr(where, '__name__', 'a function')} selects"


def definition(metric: MetricSpec, scale: Scale | None = None) -> str:
    """Describe the metric in a few sentences. `scale` is that of a result's values, if there is a result."""
    column = _describe_source(metric.column)
    subject = metric.statistic.describe(column) if metric.statistic else f"mean of {column}"
    if metric.unit:
        subject += f", in {metric.unit},"
    elif metric.scale:
        subject += f", graded from {metric.scale[0]} to {metric.scale[1]},"
    elif scale is None and _kind(metric) == "either":
        subject += " (a rate, if that is true or false)"
    parts = [
        f"The {subject} over {_describe_where(metric.where)}.",
        f"{'Higher' if metric.higher_is_better else 'Lower'} is better.",
    ]
    if metric.budget is not None:
        parts.append(f"The budget is {budget_text(scale or Scale(_kind(metric) != 'amount', metric.unit), metric)}.")
    if metric.coverage:
        parts.append(f"Its coverage, {metric.coverage.label}, is shown first.")
    return " ".join([*parts, "A missing value is unmeasured, never a failure."])


def _plans(metric: MetricSpec, cases: int) -> Iterator[tuple[str, PlannerRows]]:
    """Yield the planner's titled sections: two if the metric may be either a rate or a mean."""
    title = f"With {count(cases, 'case')}"
    if metric.statistic is not None:
        yield title + metric.statistic.planner_qualifier(), metric.statistic.planner_rows(metric, cases)
    elif _kind(metric) == "amount":
        yield title, mean_rows(cases)
    else:
        yield f"{title}, if it is pass or fail", rate_rows(metric, cases)
        yield f"{title}, if it is a score", mean_rows(cases)


def heading_html(metric: MetricSpec, scale: Scale | None = None) -> Markup:
    return render_html("metric_heading", label=metric.label, definition=definition(metric, scale))


def planner_html(metric: MetricSpec, cases: int) -> Markup:
    return Markup().join(render_html("facts", title=title, rows=rows) for title, rows in _plans(metric, cases))
