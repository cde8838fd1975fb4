"""The Metric card: what a metric means and what cases would buy, or how it stands on a result."""

from oryxnb._metrics.phrases import scale_of
from oryxnb._result.metric import PLANNED_CASES, Metric, MetricView, figures_html
from oryxnb._result.metric_card import budget_as_typed, heading_html, planner_html, typed_budget
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import Pane, card, view


@view.register
def _metric_card(metric: Metric) -> Pane:
    def draw(cases: int) -> None:
        figures = planner_html(metric, cases)
        pane.show(render_html("metric_planner", heading=heading_html(metric), cases=cases, figures=figures))

    pane = Pane(on_action=lambda _, cases: draw(int(cases)))
    draw(PLANNED_CASES)
    return card("result", pane)


@view.register
def _metric_on_result(shown: MetricView) -> Pane:
    measure = shown.measure
    keys, scale = measure.data.settings.slices, scale_of(measure)
    key, budget = None, measure.metric.budget

    def draw(new_key: str | None, new_budget: float | None) -> None:
        nonlocal key, budget
        figures = figures_html(measure, new_key, new_budget, pane.chart)  # If this raises, the card stays as it was.
        key, budget = new_key, new_budget
        pane.show(
            render_html(
                "metric_on_result",
                heading=heading_html(measure.metric, scale),
                keys=keys,
                key=key,
                budget=budget_as_typed(budget, scale),
                example="20%" if scale.is_rate else scale.unit or "",
                figures=figures,
            )
        )

    def act(control: str, value: str) -> None:
        if control == "slice":
            draw(keys[int(value)] if value else None, budget)
        else:
            draw(key, typed_budget(value, scale))

    pane = Pane(on_action=act)
    pane.attempt(lambda: draw(key, budget))
    return card("result", pane)
