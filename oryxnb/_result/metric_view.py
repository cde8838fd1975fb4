"""The card of one metric on one result, as `Metric.on` gives it."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from markupsafe import Markup

from oryxnb._core.errors import SetupError
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure, budget_state
from oryxnb._metrics.metric_card import heading_html
from oryxnb._metrics.phrases import budget_text, scale_of
from oryxnb._metrics.slices import Slice, compute_slices
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import render_html, standalone_html
from oryxnb._ui.numbers import Scale
from oryxnb._ui.pane import Pane, card, view
from oryxnb._ui.phrases import format_list, shorten_message
from oryxnb._verdict import result_charts


def _state_text(measure: Measure, metric: MetricSpec, arm: str, slices: Sequence[Slice]) -> str:
    """Describe an arm's budget state over all cases, and in each of `slices`."""
    overall = budget_state(measure.estimates[arm], metric)
    if not slices:
        return overall
    states = {shorten_message(slice_.value): budget_state(slice_.estimates[arm], metric) for slice_ in slices}
    parts = [
        f"{state} in {format_list(values)}"
        for state in ("broken", "not demonstrated", "held", "unmeasured")
        if (values := [value for value, actual in states.items() if actual == state])
    ]
    return f"{'; '.join(parts)}. Over all cases: {overall}"


def _parse_budget(text: str, scale: Scale) -> float | None:
    """Parse a budget: "20%" or "0.2" for a rate, "2.5" or "2.5 s" for an amount. Blank text gives None."""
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
            raise SetupError(f"{shorten_message(text)!r} is not a number. Type a budget such as 2.5.")
        return number
    share = number if digits == text else number / 100
    if not 0 <= share <= 1:
        raise SetupError(f"{shorten_message(text)!r} is not a rate. Type a budget from 0% to 100%, such as 20% or 0.2.")
    return share


def _format_budget(budget: float | None, scale: Scale) -> str:
    """Format a budget so that `_parse_budget` reads it back."""
    if budget is None:
        return ""
    return f"{budget * 100:.10g}%" if scale.is_rate else f"{budget:.10g}"


def _figures_html(
    measure: Measure, key: str | None, budget: float | None, render: Callable[[Chart], Markup] = chart_html
) -> Markup:
    """Render a metric's chart, by arm or by the slice `key`, and each arm's state against a budget."""
    slices = compute_slices(measure, key) if key else []
    if slices:
        chart = result_charts.slice_chart(measure, slices, budget)
    else:
        chart = Chart(
            panels=[result_charts.measure_panel(measure, budget)], description=result_charts.describe_measure(measure)
        )
    html = render(chart)
    if budget is None:
        return html
    metric = dataclasses.replace(measure.metric, budget=budget)
    rows = [(measure.data.title(arm), _state_text(measure, metric, arm, slices)) for arm in measure.data.arms]
    return html + render_html("facts", title=f"Budget: {budget_text(scale_of(measure), metric)}", rows=rows)


class MetricView(Displayable):
    """One metric on one result, as `Metric.on` gives it. It shows by arm or by slice, against any budget."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure

    def __repr__(self) -> str:
        return result_charts.describe_measure(self.measure)

    def _static_html(self) -> str:
        measure = self.measure
        heading = heading_html(measure.metric, scale_of(measure))
        return standalone_html(heading + _figures_html(measure, None, measure.metric.budget), "result")


@view.register
def _metric_on_result(metric_view: MetricView) -> Pane:
    measure = metric_view.measure
    keys, scale = measure.data.settings.slices, scale_of(measure)
    key, budget = None, measure.metric.budget

    def render(new_key: str | None, new_budget: float | None) -> None:
        nonlocal key, budget
        figures = _figures_html(measure, new_key, new_budget, pane.chart)  # If this raises, the card stays as it was.
        key, budget = new_key, new_budget
        pane.show(
            render_html(
                "metric_on_result",
                heading=heading_html(measure.metric, scale),
                keys=keys,
                key=key,
                budget=_format_budget(budget, scale),
                example="20%" if scale.is_rate else scale.unit or "",
                figures=figures,
            )
        )

    def act(control: str, value: str) -> None:
        if control == "slice":
            render(keys[int(value)] if value else None, budget)
        else:
            render(key, _parse_budget(value, scale))

    pane = Pane(on_action=act)
    pane.attempt(lambda: render(key, budget))
    return card("result", pane)
