"""The words of the Metric card, and the budgets that people type into it."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from markupsafe import Markup

from oryxnb._core.errors import SetupError
from oryxnb._metrics.classes import OfClasses
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure, budget_state
from oryxnb._metrics.phrases import budget_text, scale_of
from oryxnb._metrics.quantile import Quantile
from oryxnb._metrics.reading import Source
from oryxnb._metrics.slices import Slice
from oryxnb._stats import intervals, power, quantiles
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count
from oryxnb._ui.phrases import brief, listed

Rows = list[tuple[str, str]]

_DISAGREEMENT = 0.2
_RATE = Scale(is_rate=True)
_Z = intervals.z_for(intervals.CONFIDENCE)


def _kind(metric: MetricSpec) -> Literal["rate", "amount", "either"]:
    """With no data to look at, only the metric's own fields can tell a rate from a mean."""
    if metric.statistic is not None:
        return "rate" if metric.statistic.is_rate else "amount"
    if metric.unit is not None or metric.scale is not None or not 0 <= (metric.budget or 0) <= 1:
        return "amount"
    return "either"


def _source(source: Source) -> str:
    return source if isinstance(source, str) else f"what {getattr(source, '__name__', 'a function')} computes"


def _rows(where: Source | None) -> str:
    if where is None:
        return "every row"
    if isinstance(where, str):
        return f"the rows where {where.removeprefix('~')} is {'false' if where.startswith('~') else 'true'}"
    return f"the rows that {getattr(where, '__name__', 'a function')} selects"


def definition(metric: MetricSpec, scale: Scale | None = None) -> str:
    """What the metric is, in a sentence or two. `scale` is that of a result's values, where there is one."""
    column = _source(metric.column)
    what = metric.statistic.described(column) if metric.statistic else f"mean of {column}"
    if metric.unit:
        what += f", in {metric.unit},"
    elif metric.scale:
        what += f", graded from {metric.scale[0]} to {metric.scale[1]},"
    elif scale is None and _kind(metric) == "either":
        what += " (a rate, if that is true or false)"
    parts = [
        f"The {what} over {_rows(metric.where)}.",
        f"{'Higher' if metric.higher_is_better else 'Lower'} is better.",
    ]
    if metric.budget is not None:
        parts.append(f"The budget is {budget_text(scale or Scale(_kind(metric) != 'amount', metric.unit), metric)}.")
    if metric.coverage:
        parts.append(f"Its coverage, {metric.coverage.label}, is shown first.")
    return " ".join([*parts, "A missing value is unmeasured, never a failure."])


def _for_a_mean(cases: int) -> Rows:
    n = np.array([float(cases)])
    sample = intervals.Moments(n=n, mean=n * 0, squares=n - 1, inverse_repeats=n)
    reach, gap = float(intervals.mean_intervals(sample, 1.0).high[0]), power.detectable(cases, 1.0, rate=False)
    return [
        ("95% interval", f"within {reach:.2f} standard deviations of the cases"),
        ("detectable difference", f"{gap:.2f} standard deviations of the paired differences"),
    ]


def _for_a_quantile(q: float, cases: int) -> Rows:
    if cases < (needed := quantiles.cases_to_bound(q)):
        return [("95% interval", f"open at one end: it takes {count(needed, 'case')} to have both")]
    low, high = quantiles.ranks(cases, q)
    return [("95% interval", f"from value {low:,} to value {high:,} of the {cases:,}, in order")]


def _for_a_rate(metric: MetricSpec, cases: int) -> Rows:
    low, high = (float(end[0]) for end in intervals.agresti_coull(np.array([0.5]), np.array([cases]), _Z))
    gap = _RATE.gap(power.detectable(cases, _DISAGREEMENT))
    rows = [
        ("95% interval", f"{_RATE.span(low, high)} around 50%, where it is widest"),
        ("detectable difference", f"{gap}, if arms disagree on {_DISAGREEMENT:.0%} of cases"),
    ]
    if metric.budget is None:
        return rows
    clean = power.clean_cases_needed(1 - metric.budget if metric.higher_is_better else metric.budget)
    if clean is None:
        return [*rows, ("budget", "no number of cases can demonstrate it")]
    standing = "enough" if cases >= clean else f"{clean - cases:,} short"
    return [*rows, ("budget", f"{count(clean, 'clean case')} would demonstrate it: {standing}")]


def _plans(metric: MetricSpec, cases: int) -> Iterator[tuple[str, Rows]]:
    """What so many cases would buy, under a title; both ways where the metric may be a rate or a mean."""
    title, statistic = f"With {count(cases, 'case')}", metric.statistic
    if isinstance(statistic, Quantile):
        yield title, _for_a_quantile(statistic.q, cases)
    elif isinstance(statistic, OfClasses):
        counted = {"precision": f" whose output is {statistic.positive}", "recall": f" that are {statistic.positive}"}
        rough = "" if statistic.kind in counted else ", roughly, as for a pass rate"
        yield title + counted.get(statistic.kind, rough), _for_a_rate(metric, cases)
    elif _kind(metric) == "amount":
        yield title, _for_a_mean(cases)
    else:
        yield f"{title}, if it is pass or fail", _for_a_rate(metric, cases)
        yield f"{title}, if it is a score", _for_a_mean(cases)


def heading_html(metric: MetricSpec, scale: Scale | None = None) -> Markup:
    return render_html("metric_heading", label=metric.label, definition=definition(metric, scale))


def planner_html(metric: MetricSpec, cases: int) -> Markup:
    return Markup().join(render_html("facts", title=title, rows=rows) for title, rows in _plans(metric, cases))


def _standing(measure: Measure, tried: MetricSpec, arm: str, slices: Sequence[Slice]) -> str:
    """An arm's state over all cases and, where slices are shown, in those."""
    overall = budget_state(measure.estimates[arm], tried)
    if not slices:
        return overall
    states = {brief(each.value): budget_state(each.estimates[arm], tried) for each in slices}
    parts = [
        f"{state} in {listed(values)}"
        for state in ("broken", "not demonstrated", "held", "unmeasured")
        if (values := [value for value, found in states.items() if found == state])
    ]
    return f"{'; '.join(parts)}. Over all cases: {overall}"


def standings_html(measure: Measure, tried: MetricSpec, slices: Sequence[Slice]) -> Markup:
    """Where each arm stands against the budget of `tried`."""
    rows = [(measure.data.title(arm), _standing(measure, tried, arm, slices)) for arm in measure.data.arms]
    return render_html("facts", title=f"Budget: {budget_text(scale_of(measure), tried)}", rows=rows)


def typed_budget(text: str, scale: Scale) -> float | None:
    """A budget as people type it: "20%" or "0.2" for a rate, "2.5" or "2.5 s" for an amount. Nothing is none."""
    if not (text := text.strip()):
        return None
    unit = "%" if scale.is_rate else scale.unit or ""
    digits = text.removesuffix(unit).removeprefix(unit)
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not scale.is_rate:
        if not math.isfinite(number):
            raise SetupError(f"{brief(text)!r} is not a number. Type a budget such as 2.5.")
        return number
    share = number if digits == text else number / 100
    if not 0 <= share <= 1:
        raise SetupError(f"{brief(text)!r} is not a rate. Type a budget from 0% to 100%, such as 20% or 0.2.")
    return share


def budget_as_typed(budget: float | None, scale: Scale) -> str:
    """Text that `typed_budget` reads back as this budget."""
    if budget is None:
        return ""
    return f"{budget * 100:.10g}%" if scale.is_rate else f"{budget:.10g}"
