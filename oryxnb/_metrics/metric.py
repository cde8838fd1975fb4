"""The public `Metric` class, and its card."""

from typing import Any, Protocol, Self, runtime_checkable

from oryxnb._core.errors import ArgumentError
from oryxnb._core.printable import escape_unprintable
from oryxnb._metrics.classes import F1, Class, Precision, Recall
from oryxnb._metrics.definition import MetricSpec, Statistic, builtin_unit
from oryxnb._metrics.metric_card import definition, heading_html, planner_html
from oryxnb._metrics.quantile import Quantile
from oryxnb._metrics.reading import Source
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import render_html, standalone_html
from oryxnb._ui.pane import Pane, card, view

PLANNED_CASES = 100


@runtime_checkable
class _Result(Protocol):
    """An `EvalResult`, which this package cannot import."""

    def _metric_view(self, metric: MetricSpec) -> Displayable: ...


def _require_positive(positive: Class | None) -> Class:
    if positive is None:
        raise ArgumentError("positive must be one class, such as 'spam' or True, not None.")
    return positive


class Metric(MetricSpec, Displayable):
    """What to measure in a result's frame.

    Args:
        label: The name to display.
        column: A column's name, or a function from frame to series. Booleans, and numbers that are all
            0 or 1, make a rate; other numbers make a mean. A missing value is unmeasured, never a failure.
        where: The rows to count: a boolean column, `~column`, or a function.
        higher_is_better: Whether higher values are better. By default they are, except in a result's own columns of
            time, tokens and cost.
        budget: A floor where higher is better, and otherwise a ceiling.
        coverage: A companion metric, shown first.
        human: The column of human labels; by default `<column>_human`.
        unit: The unit of a mean, such as "s". That of time, tokens and cost is known.
        scale: The lowest and highest grade, such as (1, 5), where people grade on a scale.

    Example:
        >>> Metric("false alarms", "escalated", where="~urgent", higher_is_better=False, budget=0.05).budget
        0.05
    """

    def __init__(
        self,
        label: str,
        column: Source,
        where: Source | None = None,
        higher_is_better: bool | None = None,
        budget: float | None = None,
        coverage: MetricSpec | None = None,
        human: str | None = None,
        unit: str | None = None,
        scale: tuple[int, int] | None = None,
        *,
        statistic: Statistic | None = None,
    ) -> None:
        if higher_is_better is None:
            higher_is_better = builtin_unit(column) is None
        unit = builtin_unit(column) if unit is None else unit
        super().__init__(
            label, column, where, higher_is_better, budget, coverage, human, unit, scale, statistic=statistic
        )

    @classmethod
    def precision(
        cls,
        label: str,
        predicted: Source = "output",
        actual: Source = "expected",
        positive: Class = True,
        **options: Any,
    ) -> Self:
        """The share of the outputs that say `positive` that are right.

        Args:
            label: The name to display.
            predicted: The column of predicted classes, or a function from frame to series.
            actual: The column of true classes, or a function.
            positive: The class to look for. Where the values are lists of labels, the default is the mean over them.
            **options: Those of `Metric`, such as `budget` and `where`.

        Example:
            >>> import pandas as pd
            >>> df = pd.DataFrame({"output": ["spam", "spam", "ham"], "expected": ["spam", "ham", "ham"]})
            >>> Metric.precision("precision", positive="spam").compute(df).value
            0.5
        """
        return cls(
            label, predicted, statistic=Precision(actual=actual, positive=_require_positive(positive)), **options
        )

    @classmethod
    def recall(
        cls,
        label: str,
        predicted: Source = "output",
        actual: Source = "expected",
        positive: Class = True,
        **options: Any,
    ) -> Self:
        """The share of the `positive` cases that are found. The arguments are those of `precision`.

        Example:
            >>> import pandas as pd
            >>> df = pd.DataFrame({"output": [True, False, True], "expected": [True, True, False]})
            >>> Metric.recall("recall", budget=0.9).compute(df).value
            0.5
        """
        return cls(label, predicted, statistic=Recall(actual=actual, positive=_require_positive(positive)), **options)

    @classmethod
    def f1(
        cls,
        label: str,
        predicted: Source = "output",
        actual: Source = "expected",
        positive: Class | None = None,
        **options: Any,
    ) -> Self:
        """The F1 of the class `positive` or, with None, the mean F1 of the actual classes (macro F1).

        The other arguments are those of `precision`.

        Example:
            >>> import pandas as pd
            >>> df = pd.DataFrame({"output": list("aabc"), "expected": list("abbc")})
            >>> round(Metric.f1("macro F1").compute(df).value, 3)
            0.778
        """
        return cls(label, predicted, statistic=F1(actual=actual, positive=positive), **options)

    @classmethod
    def quantile(cls, label: str, column: Source, q: float, **options: Any) -> Self:
        """A quantile over calls, such as the p95 of latency.

        Args:
            label: The name to display.
            column: A column's name, or a function from frame to series.
            q: Between 0 and 1: 0.5 for the median, 0.95 for the p95.
            **options: Those of `Metric`.

        Example:
            >>> import pandas as pd
            >>> p95 = Metric.quantile("p95 latency", "task_duration_s", 0.95, budget=2)
            >>> p95.compute(pd.DataFrame({"task_duration_s": range(101)})).value, p95.higher_is_better
            (95.0, False)
        """
        return cls(label, column, statistic=Quantile(q=q), **options)

    def on(self, result: Any) -> Displayable:
        """This metric on an `EvalResult`, which need not have been built with it.

        In a notebook it lets you try slices and budgets.

        Example:
            >>> import pandas as pd
            >>> from oryxnb import EvalResult
            >>> result = EvalResult(pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": [True, False]}))
            >>> Metric("accuracy", "ok").on(result)
            accuracy: a 50.0% (9.5% to 90.5%).
        """
        if not isinstance(result, _Result):
            raise ArgumentError(f"on() takes an EvalResult, not {type(result).__name__}.")
        return result._metric_view(self)

    def __str__(self) -> str:
        return escape_unprintable(f"{self.label}: {definition(self)}")

    def _static_html(self) -> str:
        return standalone_html(heading_html(self) + planner_html(self, PLANNED_CASES))


@view.register
def _metric_card(metric: Metric) -> Pane:
    def render(cases: int) -> None:
        figures = planner_html(metric, cases)
        pane.show(render_html("metric_planner", heading=heading_html(metric), cases=cases, figures=figures))

    pane = Pane(on_action=lambda _, cases: render(int(cases)))
    render(PLANNED_CASES)
    return card("result", pane)
