"""The Metric card: a bare metric's definition and sample size, or a metric on a result."""

import math
from collections.abc import Callable
from typing import Any

import ipywidgets

from oryxnb._analysis.study import Measure
from oryxnb._metric import CARD_CASES, Metric, MetricView
from oryxnb._render import pages, wording
from oryxnb._render.jinja import sendable
from oryxnb._widgets.registry import view
from oryxnb._widgets.result import card, html

_CASES = [*range(10, 200, 10), *range(200, 1000, 50), *range(1000, 5001, 250)]


def _redrawn(draw: Callable[[], str], *controls: ipywidgets.Widget) -> ipywidgets.HTML:
    figure = html("")

    def redraw(_: Any = None) -> None:
        try:
            figure.value = str(draw())
        except Exception as error:
            figure.value = str(pages.problem(error))

    for control in controls:
        control.observe(redraw, "value")
    redraw()
    return figure


@view.register
def _bare(metric: Metric) -> ipywidgets.Widget:
    cases = ipywidgets.SelectionSlider(options=_CASES, value=CARD_CASES, description="Cases")
    figure = _redrawn(lambda: pages.sample_size(metric, cases.value), cases)
    return card(html(pages.definition(metric)), cases, figure)


def _budgets(measure: Measure) -> list[tuple[str, float | None]]:
    own = [] if measure.metric.budget is None else [measure.metric.budget]
    steps = [n / 100 for n in range(101)]
    if not measure.is_rate:
        ends = [0, *own, *(x for e in measure.estimates.values() for x in e[:3] if math.isfinite(x))]
        steps = [float(f"{1.25 * (min(ends) + share * (max(ends) - min(ends))):.2g}") for share in steps]
    scale = wording.scale_of(measure)
    return [("none", None), *((scale.budget(budget), budget) for budget in sorted({*steps, *own}))]


@view.register
def _on_result(shown: MetricView) -> ipywidgets.Widget:
    measure, keys = shown.measure, shown.measure.study.settings.slices
    key = ipywidgets.Dropdown(
        options=[("all cases", ""), *((sendable(k), k) for k in keys)], description="Slice", disabled=not keys
    )
    options = _budgets(measure)
    start = [value for _, value in options].index(measure.metric.budget)
    budget = ipywidgets.SelectionSlider(
        options=options, index=start, description="Budget", continuous_update=False
    )
    figure = _redrawn(lambda: pages.metric_figures(measure, budget.value, key.value), key, budget)
    controls = ipywidgets.HBox([key, budget], _dom_classes=("oryx-actions",))
    return card(html(pages.definition(measure.metric)), controls, figure)
