"""The charts of a result: each metric by arm, the differences, and a metric by slice."""

import math
from collections.abc import Sequence
from functools import partial

from oryxnb._labels.correction.corrected import Correction, corrections
from oryxnb._labels.phrases import human_scale
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import comparison_outcome_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.slices import Slice
from oryxnb._ui.charts.parts import Bar, Chart, Panel, bar_panel, printable
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.preferences import preference_chart
from oryxnb._verdict.preferences.preference_measure import deciding_preference
from oryxnb._verdict.tradeoff import tradeoff_chart

_MAX_SLICES = 30
_MAX_METRICS = 16
_MAX_VALUE_LENGTH = 48  # A slice key may be a free-text field.


def _bar(measure: Measure, name: str, arm: str, estimate: Estimate) -> Bar:
    ends = estimate[:3] if estimate.n else (math.nan,) * 3
    figure = estimate_text(scale_of(measure).without_per, estimate)
    return Bar(name, *ends, figure=figure, colour=arm_colours(measure.data.arms)[arm])


def _corrected_bars(corrected: Correction, arm: str, scale: Scale) -> list[Bar]:
    """Return a bar for the arm's label-corrected estimate, if there is one."""
    data, rate = corrected.measure.data, corrected.rates[arm]
    if math.isnan(rate.estimate.value):
        return []
    figure = estimate_text(scale, rate.estimate) + ("" if rate.method == "own labels" else ", pooled labels")
    name, colour = f"{data.title(arm)}, corrected", arm_colours(data.arms)[arm]
    return [Bar(name, *rate.estimate[:3], figure=figure, colour=colour, hollow=True)]


def measure_panel(measure: Measure, budget: float | None, corrected: Correction | None = None) -> Panel:
    """Return a panel with each arm's estimate, and its label-corrected estimate below."""
    scale, metric, data = scale_of(measure), measure.metric, measure.data
    bars = []
    for arm, estimate in measure.estimates.items():
        bars.append(_bar(measure, data.title(arm), arm, estimate))
        bars += _corrected_bars(corrected, arm, scale.without_per) if corrected else []
    per = f",{scale.per}" if scale.per else ""
    title = metric.label + per + ("" if metric.higher_is_better else " (lower is better)")
    return partial(bar_panel, title, bars, scale, budget=budget, floor=metric.higher_is_better)


def _difference_bar(data: ResultData, comparison: Comparison, scale: Scale, *, corrected: bool) -> Bar:
    name = data.title(comparison.arm) + (", corrected" if corrected else "")
    outcome = comparison_outcome_text(comparison)
    colour = arm_colours(data.arms)[comparison.arm]
    if comparison.untested == "unchanged":
        return Bar(name, 0.0, 0.0, 0.0, figure=outcome, colour=colour, hollow=corrected)
    figure = f"{scale.without_per.difference(comparison.difference.value)}, {outcome}"
    return Bar(name, *comparison.difference[:3], figure=figure, colour=colour, hollow=corrected)


def _difference_panel(measure: Measure, corrected: Correction | None) -> Panel:
    data, scale, bars = measure.data, scale_of(measure), []
    for judged in measure.comparisons:
        bars.append(_difference_bar(data, judged, scale, corrected=False))
        same_arm = [c for c in (corrected.comparisons if corrected else ()) if c.arm == judged.arm]
        bars += [_difference_bar(data, c, scale, corrected=True) for c in same_arm]
    title = f"{measure.name}: difference from {data.title(data.reference)}{scale.per}"
    return partial(bar_panel, title, bars, scale, difference=True)


def _human_scale_panels(corrected: Correction) -> list[Panel]:
    """Return separate panels for corrected estimates and differences that are not on the judge's scale."""
    data, metric = corrected.measure.data, corrected.measure.metric
    scale, title = human_scale(metric), f"{metric.label} by people's grades"
    bars = [bar for arm in data.arms for bar in _corrected_bars(corrected, arm, scale)]
    gaps = [_difference_bar(data, c, scale, corrected=True) for c in corrected.comparisons if not data.picked]
    panels: list[Panel] = [partial(bar_panel, title, bars, scale)] if bars else []
    if gaps:
        panels.append(
            partial(bar_panel, f"{title}: difference from {data.title(data.reference)}", gaps, scale, difference=True)
        )
    return panels


def describe_measure(measure: Measure) -> str:
    scale = scale_of(measure)
    arms = [f"{measure.data.title(arm)} {estimate_text(scale, e)}" for arm, e in measure.estimates.items()]
    return printable(f"{measure.name}: {', '.join(arms)}.")


def overview_chart(data: ResultData) -> Chart | None:
    """Return a chart of each metric by arm, the differences, the preferences, and the metric against cost."""
    panels, by_measure = [], {correction.measure: correction for correction in corrections(data)}
    for measure in data.measures[:_MAX_METRICS]:
        correction = by_measure.get(measure)
        inline = correction if correction and correction.same_scale else None
        panels.append(measure_panel(measure, measure.metric.budget, inline))
        if measure is data.main and measure.comparisons and not data.picked:
            panels.append(_difference_panel(measure, inline))
        if correction and not inline:
            panels += _human_scale_panels(correction)
    preference_panels = preference_chart.panels(data)
    panels = [*preference_panels, *panels] if deciding_preference(data) else [*panels, *preference_panels]
    description = " ".join([*map(describe_measure, data.measures), preference_chart.describe(data)]).strip()
    return Chart(panels=[*panels, *tradeoff_chart.cost_panels(data)], description=description) if panels else None


def slice_chart(measure: Measure, slices: Sequence[Slice], budget: float | None = None) -> Chart:
    """Return a chart with a bar for each slice and arm."""
    data, bars = measure.data, []
    for part in slices[:_MAX_SLICES]:
        value = part.value if len(part.value) <= _MAX_VALUE_LENGTH else f"{part.value[:_MAX_VALUE_LENGTH]}..."
        for arm, estimate in part.estimates.items():
            bars.append(_bar(measure, f"{value} / {data.title(arm)}" if len(data.arms) > 1 else value, arm, estimate))
    scale = scale_of(measure)
    title = f"{measure.name}{scale.per} by {slices[0].key}"
    if len(slices) > _MAX_SLICES:
        title += f", the first {_MAX_SLICES}"
    panel = partial(bar_panel, title, bars, scale, budget=budget, floor=measure.metric.higher_is_better)
    figures = ", ".join(f"{bar.name} {bar.figure}" for bar in bars)
    return Chart(panels=[panel], description=printable(f"{title}: {figures}."))
