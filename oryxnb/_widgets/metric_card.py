"""The Metric card: what a metric means and what cases would buy, or how it stands on a result."""

import math

import ipywidgets

from oryxnb._metric import PLANNED_CASES, Metric, MetricView
from oryxnb._render.metric_card import heading_html, planner_html
from oryxnb._widgets.pane import Pane, box, card
from oryxnb._widgets.registry import view

_WIDE = {"width": "380px", "max_width": "100%"}


@view.register
def _metric_card(metric: Metric) -> ipywidgets.Widget:
    cases = ipywidgets.IntSlider(PLANNED_CASES, min=10, max=2000, step=10, description="Cases", layout=_WIDE)
    figures = Pane(planner_html(metric, cases.value))
    cases.observe(lambda change: figures.show(planner_html(metric, change["new"])), "value")
    return card("result", [Pane(heading_html(metric)), cases, figures])


@view.register
def _metric_on_result(shown: MetricView) -> ipywidgets.Widget:
    measure, figures = shown._measure, Pane()
    metric, keys = measure.metric, measure.study.settings.slices
    ends = [end for e in measure.estimates.values() for end in (e.low, e.value, e.high) if math.isfinite(end)]
    ends += [0.0, metric.budget or 0.0]
    low, high = (0.0, 1.0) if measure.is_rate else (1.5 * min(ends), 1.5 * max(ends) or 1.0)
    key = ipywidgets.Dropdown(options=[("all cases", None), *((k, k) for k in keys)], description="Slice")
    budget = ipywidgets.FloatSlider(
        metric.budget if metric.budget is not None else low if metric.higher_is_better else high,
        min=low,
        max=high,
        step=0.01 if measure.is_rate else 10 ** math.floor(math.log10((high - low) / 100)),
        description="Try a budget",
        readout_format=".0%" if measure.is_rate else ".3g",
        continuous_update=False,
        layout=_WIDE,
    )
    untouched = budget.value

    def draw(_: object = None) -> None:
        tried = metric.budget if budget.value == untouched else budget.value
        figures.attempt(lambda: figures.show(shown._html(key.value, tried)))

    controls = box("oryx-actions", kind=ipywidgets.HBox)
    controls.children = [key, budget] if keys else [budget]
    for control in (key, budget):
        control.observe(draw, "value")
    draw()
    return card("result", [Pane(heading_html(metric)), controls, figures])
