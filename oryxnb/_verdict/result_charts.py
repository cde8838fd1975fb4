"""The charts of a result: each metric by arm, the differences, and a metric by slice."""

import math
from collections.abc import Sequence
from functools import partial

from oryxnb._labels.correction.corrected import Correction, corrections
from oryxnb._labels.phrases import peoples_scale
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import call_of, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import Slice
from oryxnb._ui.charts.parts import Bar, Chart, Panel, bar_panel, printable
from oryxnb._ui.charts.svg import svg
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.preferences import preference_chart
from oryxnb._verdict.preferences.figures import deciding_preference
from oryxnb._verdict.tradeoff import tradeoff_chart

__all__ = ["Bar", "Chart", "bar_panel", "by_slice", "described", "measure_panel", "overview", "printable", "svg"]

MOST_SLICES = 30
_MOST_METRICS = 16
_LONGEST_VALUE = 48  # A slice may be by a field of free text.


def _bar(measure: Measure, name: str, arm: str, estimate: Estimate) -> Bar:
    ends = estimate[:3] if estimate.n else (math.nan,) * 3
    figure = estimate_text(scale_of(measure).bare, estimate)
    return Bar(name, *ends, figure=figure, colour=arm_colours(measure.data.arms)[arm])


def _corrected_bars(corrected: Correction, arm: str, scale: Scale) -> list[Bar]:
    """The arm's figure by people's labels, if they give one."""
    data, rate = corrected.measure.data, corrected.rates[arm]
    if math.isnan(rate.estimate.value):
        return []
    figure = estimate_text(scale, rate.estimate) + ", pooled labels" * (rate.method != "own labels")
    name, colour = f"{data.title(arm)}, corrected", arm_colours(data.arms)[arm]
    return [Bar(name, *rate.estimate[:3], figure=figure, colour=colour, hollow=True)]


def measure_panel(measure: Measure, budget: float | None, corrected: Correction | None = None) -> Panel:
    """Each arm's figure, and under it the one that people's labels give."""
    scale, metric, data = scale_of(measure), measure.metric, measure.data
    bars = []
    for arm, estimate in measure.estimates.items():
        bars.append(_bar(measure, data.title(arm), arm, estimate))
        bars += _corrected_bars(corrected, arm, scale.bare) if corrected else []
    title = metric.label + "," * bool(scale.per) + scale.per + ("" if metric.higher_is_better else " (lower is better)")
    return partial(bar_panel, title, bars, scale, budget=budget, floor=metric.higher_is_better)


def _difference_bar(data: ResultData, each: Comparison, scale: Scale, *, by_labels: bool) -> Bar:
    name, call = data.title(each.arm) + (", corrected" if by_labels else ""), call_of(each)
    colour = arm_colours(data.arms)[each.arm]
    if each.untested == "unchanged":
        return Bar(name, 0.0, 0.0, 0.0, figure=call, colour=colour, hollow=by_labels)
    figure = f"{scale.bare.difference(each.difference.value)}, {call}"
    return Bar(name, *each.difference[:3], figure=figure, colour=colour, hollow=by_labels)


def _difference_panel(measure: Measure, corrected: Correction | None) -> Panel:
    data, scale, bars = measure.data, scale_of(measure), []
    for each in measure.comparisons:
        bars.append(_difference_bar(data, each, scale, by_labels=False))
        own = [other for other in (corrected.comparisons if corrected else ()) if other.arm == each.arm]
        bars += [_difference_bar(data, other, scale, by_labels=True) for other in own]
    title = f"{measure.metric.label}: difference from {data.title(data.reference)}{scale.per}"
    return partial(bar_panel, title, bars, scale, difference=True)


def _on_peoples_scale(corrected: Correction) -> list[Panel]:
    """The corrected figures and their differences, where they cannot share an axis with the judge's."""
    data, metric = corrected.measure.data, corrected.measure.metric
    scale, title = peoples_scale(metric), f"{metric.label} by people's grades"
    bars = [bar for arm in data.arms for bar in _corrected_bars(corrected, arm, scale)]
    gaps = [_difference_bar(data, each, scale, by_labels=True) for each in corrected.comparisons if not data.picked]
    panels: list[Panel] = [partial(bar_panel, title, bars, scale)] if bars else []
    if gaps:
        panels.append(
            partial(bar_panel, f"{title}: difference from {data.title(data.reference)}", gaps, scale, difference=True)
        )
    return panels


def described(measure: Measure) -> str:
    scale = scale_of(measure)
    each = [
        f"{measure.data.title(arm)} {estimate_text(scale, estimate)}" for arm, estimate in measure.estimates.items()
    ]
    return printable(f"{measure.metric.label}: {', '.join(each)}.")


def overview(data: ResultData) -> Chart | None:
    """Each metric by arm, the differences, the preferences, and the metric against cost where that is known."""
    panels, corrected = [], {found.measure: found for found in corrections(data)}
    for measure in data.measures[:_MOST_METRICS]:
        found = corrected.get(measure)
        beside = found if found and found.same_scale else None
        panels.append(measure_panel(measure, measure.metric.budget, beside))
        if measure is data.main and measure.comparisons and not data.picked:
            panels.append(_difference_panel(measure, beside))
        if found and not beside:
            panels += _on_peoples_scale(found)
    preferred = preference_chart.panels(data)
    panels = [*preferred, *panels] if deciding_preference(data) else [*panels, *preferred]
    description = " ".join([*map(described, data.measures), preference_chart.described(data)]).strip()
    return Chart(panels=[*panels, *tradeoff_chart.cost_panels(data)], description=description) if panels else None


def by_slice(measure: Measure, slices: Sequence[Slice], budget: float | None = None) -> Chart:
    """A row for each slice and arm."""
    data, bars = measure.data, []
    for each in slices[:MOST_SLICES]:
        value = each.value if len(each.value) <= _LONGEST_VALUE else f"{each.value[:_LONGEST_VALUE]}..."
        for arm, estimate in each.estimates.items():
            bars.append(_bar(measure, f"{value} / {data.title(arm)}" if len(data.arms) > 1 else value, arm, estimate))
    scale = scale_of(measure)
    title = f"{measure.metric.label}{scale.per} by {slices[0].key}" + f", the first {MOST_SLICES}" * (
        len(slices) > MOST_SLICES
    )
    panel = partial(bar_panel, title, bars, scale, budget=budget, floor=measure.metric.higher_is_better)
    figures = ", ".join(f"{bar.name} {bar.figure}" for bar in bars)
    return Chart(panels=[panel], description=printable(f"{title}: {figures}."))
