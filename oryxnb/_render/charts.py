"""The charts of a result: each metric by arm, the differences, and a metric by slice."""

import math
from collections.abc import Sequence

from oryxnb._analysis.labels.corrected import Correction, corrections
from oryxnb._analysis.metrics.estimator import Estimate
from oryxnb._analysis.metrics.measure import Comparison, Measure
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences.figures import deciding_preference
from oryxnb._analysis.verdict.slices import Slice
from oryxnb._render import preference_chart, tradeoff_chart, wording
from oryxnb._render.chart_parts import Bar, Picture, Spec, bar_panel, printable
from oryxnb._render.style import arm_colours
from oryxnb._render.svg import inline_svg, svg

__all__ = [
    "Bar",
    "Picture",
    "Spec",
    "bar_panel",
    "by_slice",
    "described",
    "inline_svg",
    "measure_panel",
    "overview",
    "printable",
    "svg",
]

MOST_SLICES = 30
_MOST_METRICS = 16
_LONGEST_VALUE = 48  # A slice may be by a field of free text.


def _bar(measure: Measure, name: str, arm: str, estimate: Estimate) -> Bar:
    ends = estimate[:3] if estimate.n else (math.nan,) * 3
    figure = wording.estimate_text(wording.scale_of(measure), estimate)
    return Bar(name, *ends, figure=figure, colour=arm_colours(measure.data.arms)[arm])


def measure_panel(measure: Measure, budget: float | None, corrected: Correction | None = None) -> Spec:
    """Each arm's figure, and under it the one that people's labels give."""
    scale, metric, data = wording.scale_of(measure), measure.metric, measure.data
    bars = []
    for arm, estimate in measure.estimates.items():
        bars.append(bar := _bar(measure, data.title(arm), arm, estimate))
        if corrected and not math.isnan((rate := corrected.rates[arm]).estimate.value):
            figure = wording.estimate_text(scale, rate.estimate) + ", pooled labels" * (rate.method != "own labels")
            bars.append(
                Bar(f"{bar.name}, corrected", *rate.estimate[:3], figure=figure, colour=bar.colour, hollow=True)
            )
    title = metric.label + ("" if metric.higher_is_better else " (lower is better)")
    return bar_panel(title, bars, scale, budget=budget, floor=metric.higher_is_better)


def _difference_panel(measure: Measure, corrected: Correction | None) -> Spec:
    data, scale, colours = measure.data, wording.scale_of(measure), arm_colours(measure.data.arms)

    def bar(each: Comparison, *, by_labels: bool) -> Bar:
        name, call = data.title(each.arm) + (", corrected" if by_labels else ""), wording.call_of(each)
        if each.untested == "unchanged":
            return Bar(name, 0.0, 0.0, 0.0, figure=call, colour=colours[each.arm], hollow=by_labels)
        figure = f"{scale.difference(each.difference.value)}, {call}"
        return Bar(name, *each.difference[:3], figure=figure, colour=colours[each.arm], hollow=by_labels)

    bars = []
    for each in measure.comparisons:
        bars.append(bar(each, by_labels=False))
        bars += [
            bar(own, by_labels=True) for own in (corrected.comparisons if corrected else ()) if own.arm == each.arm
        ]
    title = f"{measure.metric.label}: difference from {data.title(data.reference)}"
    return bar_panel(title, bars, scale, difference=True)


def described(measure: Measure) -> str:
    scale = wording.scale_of(measure)
    each = [
        f"{measure.data.title(arm)} {wording.estimate_text(scale, estimate)}"
        for arm, estimate in measure.estimates.items()
    ]
    return printable(f"{measure.metric.label}: {', '.join(each)}.")


def overview(data: ResultData) -> Picture | None:
    """Each metric by arm, the differences, the preferences, and the metric against cost where that is known."""
    panels, corrected = [], {found.measure: found for found in corrections(data) if found.same_scale}
    for measure in data.measures[:_MOST_METRICS]:
        panels.append(measure_panel(measure, measure.metric.budget, corrected.get(measure)))
        if measure is data.main and measure.comparisons and not data.picked:
            panels.append(_difference_panel(measure, corrected.get(measure)))
    preferred = preference_chart.panels(data)
    panels = [*preferred, *panels] if deciding_preference(data) else [*panels, *preferred]
    description = " ".join([*map(described, data.measures), preference_chart.described(data)]).strip()
    return Picture(panels=[*panels, *tradeoff_chart.cost_panels(data)], description=description) if panels else None


def by_slice(measure: Measure, slices: Sequence[Slice], budget: float | None = None) -> Picture:
    """A row for each slice and arm."""
    data, bars = measure.data, []
    for each in slices[:MOST_SLICES]:
        value = each.value if len(each.value) <= _LONGEST_VALUE else f"{each.value[:_LONGEST_VALUE]}..."
        for arm, estimate in each.estimates.items():
            bars.append(_bar(measure, f"{value} / {data.title(arm)}" if len(data.arms) > 1 else value, arm, estimate))
    title = f"{measure.metric.label} by {slices[0].key}" + f", the first {MOST_SLICES}" * (len(slices) > MOST_SLICES)
    panel = bar_panel(title, bars, wording.scale_of(measure), budget=budget, floor=measure.metric.higher_is_better)
    figures = ", ".join(f"{bar.name} {bar.figure}" for bar in bars)
    return Picture(panels=[panel], description=printable(f"{title}: {figures}."))
