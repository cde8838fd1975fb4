"""The public `Metric`."""

from dataclasses import dataclass
from typing import Any

from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Measure, Study
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError
from oryxnb._render import pages, wording
from oryxnb._render.document import metric_table
from oryxnb._render.jinja import styled
from oryxnb._render.text import printable, table_lines

CARD_CASES = 100


class Metric(MetricSpec, Displayable):
    """What to measure in a result. A missing value is unmeasured, never a failure.

    Args:
        label: The name that people read.
        column: A column name, or a function from frame to series. Booleans are a rate, and so are
            numbers that are all 0 or 1 unless there is a `unit`. Other numbers are a mean.
        where: The rows that count: a boolean column, `"~column"` for its opposite, or a function.
        higher_is_better: False for errors, latency and cost.
        budget: A ceiling where lower is better, and a floor otherwise.
        coverage: A companion metric that is shown first, such as the share of questions answered.
        human: The column of human labels, by default `<column>_human`.
        unit: Shown after a mean, such as "s".
    """

    def on(self, result: Any) -> "MetricView":
        """This metric on an `EvalResult`, whether or not the result was built with it."""
        if not isinstance(study := getattr(result, "_study", None), Study):
            raise ArgumentError(f"Metric.on takes an EvalResult, not {type(result).__name__}.")
        return MetricView(Measure(study, self))

    def __str__(self) -> str:
        return printable(f"{self.label}: {' '.join(wording.definition(self))}")

    def _static_html(self) -> str:
        return styled(pages.definition(self) + pages.sample_size(self, CARD_CASES), "result")


@dataclass(frozen=True)
class MetricView(Displayable):
    """One metric on one result, by arm."""

    measure: Measure

    def __str__(self) -> str:
        return "\n".join(table_lines(metric_table(self.measure)))

    def _static_html(self) -> str:
        metric = self.measure.metric
        return styled(pages.definition(metric) + pages.metric_figures(self.measure, metric.budget), "result")
