"""The words of the Metric card."""

import numpy as np
from markupsafe import Markup

from oryxnb._analysis.metric import MetricSpec, Source
from oryxnb._render.jinja import render_html
from oryxnb._render.numbers import Scale, count
from oryxnb._render.wording import budget_text
from oryxnb._stats import intervals, power

_DISAGREEMENT = 0.2


def _scale(metric: MetricSpec) -> Scale:
    """With no data to look at, a metric is taken for a rate unless its unit or budget says otherwise."""
    return Scale(metric.unit is None and 0 <= (metric.budget or 0) <= 1, metric.unit)


def _source(source: Source) -> str:
    return source if isinstance(source, str) else f"what {getattr(source, '__name__', 'a function')} computes"


def definition(metric: MetricSpec) -> str:
    """What the metric is, in a sentence or two."""
    where = metric.where
    rows = "every row" if where is None else f"the rows that {_source(where)} selects"
    if isinstance(where, str):
        rows = f"the rows where {where.removeprefix('~')} is {'false' if where.startswith('~') else 'true'}"
    what = f"mean of {_source(metric.column)}" + (
        f", in {metric.unit}," if metric.unit else " (a rate, if that is true or false)"
    )
    parts = [f"The {what} over {rows}.", f"{'Higher' if metric.higher_is_better else 'Lower'} is better."]
    parts += [] if metric.budget is None else [f"The budget is {budget_text(_scale(metric), metric)}."]
    parts += [f"Its coverage, {metric.coverage.label}, is shown first."] if metric.coverage else []
    return " ".join([*parts, "A missing value is unmeasured, never a failure."])


def what_cases_buy(metric: MetricSpec, cases: int) -> list[tuple[str, str]]:
    scale, n = _scale(metric), np.array([float(cases)])
    if not scale.is_rate:
        sample = intervals.Moments(n=n, mean=n * 0, squares=n - 1, inverse_repeats=n)
        reach = float(intervals.mean_intervals(sample, 1.0).high[0])
        return [
            ("95% interval", f"within {reach:.2f} standard deviations of the cases"),
            (
                "detectable difference",
                f"{power.detectable(cases, 1.0, rate=False):.2f} standard deviations of the paired differences",
            ),
        ]
    low, high, _ = intervals.rate_intervals(intervals.Moments(n=n, mean=n * 0 + 0.5, squares=n / 4, inverse_repeats=n))
    rows = [
        ("95% interval", f"{scale.span(float(low[0]), float(high[0]))} around 50%, where it is widest"),
        (
            "detectable difference",
            f"{scale.gap(power.detectable(cases, _DISAGREEMENT))}, if arms disagree on {_DISAGREEMENT:.0%} of cases",
        ),
    ]
    if metric.budget is not None:
        clean = power.clean_cases_needed(1 - metric.budget if metric.higher_is_better else metric.budget)
        needs = (
            "no number of cases can demonstrate it"
            if clean is None
            else f"{count(clean, 'clean case')} would demonstrate it"
        )
        rows.append(
            (
                "budget",
                needs + ("" if clean is None else ": enough" if cases >= clean else f": {clean - cases:,} short"),
            )
        )
    return rows


def heading_html(metric: MetricSpec) -> Markup:
    return Markup('<div class="oryx-title">{}</div><div class="oryx-muted">{}</div>').format(
        metric.label, definition(metric)
    )


def planner_html(metric: MetricSpec, cases: int) -> Markup:
    return render_html("facts", title=f"With {count(cases, 'case')}", rows=what_cases_buy(metric, cases))
