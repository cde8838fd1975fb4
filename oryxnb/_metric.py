"""`Metric`, and its view of a result."""

import dataclasses
from typing import Any

from markupsafe import Markup

from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.slices import sliced
from oryxnb._analysis.study import Measure, Study, budget_state
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError
from oryxnb._render import charts, metric_card, wording
from oryxnb._render.jinja import render_html, sendable, styled

PLANNED_CASES = 100


class Metric(MetricSpec, Displayable):
    """What to measure in a result's frame.

    Args:
        label: What people read.
        column: A column's name, or a function from frame to series. Booleans, and numbers that are all
            0 or 1, make a rate; other numbers make a mean. A missing value is unmeasured, never a failure.
        where: The rows to count: a boolean column, `~column`, or a function.
        higher_is_better: Which way is good.
        budget: A floor where higher is better, and otherwise a ceiling.
        coverage: A companion metric, shown first.
        human: The column of human labels; by default `<column>_human`.
        unit: What a mean is in, such as "s".

    Example:
        >>> Metric("false alarms", "escalated", where="~urgent", higher_is_better=False, budget=0.05).budget
        0.05
    """

    def on(self, result: Any) -> "MetricView":
        """This metric on a result, which need not have been built with it."""
        if not isinstance(study := getattr(result, "_study", None), Study):
            raise ArgumentError(f"on() takes an EvalResult, not {type(result).__name__}.")
        return MetricView(Measure(study, self))

    def __str__(self) -> str:
        return sendable(f"{self.label}: {metric_card.definition(self)}")

    def _static_html(self) -> str:
        return styled(Markup(sendable(metric_card.heading_html(self))) + metric_card.planner_html(self, PLANNED_CASES))


class MetricView(Displayable):
    """One metric on one result, by arm or by slice, against any budget."""

    def __init__(self, measure: Measure) -> None:
        self._measure = measure

    def _html(self, key: str | None, budget: float | None) -> Markup:
        measure = self._measure
        slices = sliced(measure, key) if key else []
        whole = charts.Picture(panels=[charts.measure_panel(measure, budget)], description=charts.described(measure))
        picture = charts.by_slice(measure, slices, budget) if slices else whole
        chart = Markup('<div class="oryx-chart">{}</div>').format(charts.inline_svg(picture.spec))
        if budget is None:
            return chart
        tried = dataclasses.replace(measure.metric, budget=budget)
        rows = [(arm, budget_state(estimate, tried)) for arm, estimate in measure.estimates.items()]
        return chart + render_html(
            "facts", title=f"Budget: {wording.budget_text(wording.scale_of(measure), tried)}", rows=rows
        )

    def __repr__(self) -> str:
        return charts.described(self._measure)

    def _static_html(self) -> str:
        metric = self._measure.metric
        return styled(Markup(sendable(metric_card.heading_html(metric))) + self._html(None, metric.budget), "result")
