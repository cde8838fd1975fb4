"""`Tradeoff`, the public view of each arm's quality against its cost."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from oryxnb._core.printable import escape_unprintable
from oryxnb._ui.jinja import standalone_html
from oryxnb._ui.names import strip_marks
from oryxnb._verdict.tradeoff import tradeoff_chart, tradeoff_tab
from oryxnb._verdict.tradeoff.frontier import Choice

if TYPE_CHECKING:
    import altair


class Tradeoff:
    """The metric against cost, latency or another price, returned by `result.tradeoff()`. It displays as a chart.

    Attributes:
        df: A row for each arm: the metric's `value`, `low` and `high`; its price, as `against`; and `frontier`,
            which is true if no other arm beats it on both.
        cheapest: The cheapest arm that breaks no guardrail and is shown to be within the margin of the best such arm.
            That is the best arm itself when no other qualifies. None if every arm breaks a guardrail, or the
            verdict allows no choice, as for a run that is incomplete.
        conclusion: The choice of arm, as a sentence.

    Example:
        >>> from oryxnb import EvalResult
        >>> df = pd.DataFrame({"arm": ["a", "b"], "case_name": "q", "ok": True, "cost": [0.09, 0.01]})
        >>> EvalResult(df, metric="ok").tradeoff().df["frontier"].tolist()
        [False, True]
    """

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        rows = [
            (arm, *(point.estimate[:3] if point.estimate.n else [math.nan] * 3), point.price, point.frontier)
            for arm, point in choice.points.items()
        ]
        self.df = pd.DataFrame(rows, columns=["arm", "value", "low", "high", "against", "frontier"])
        self.cheapest: str | None = choice.cheapest
        self.conclusion = escape_unprintable(strip_marks(tradeoff_tab.conclusion(choice)))

    def chart(self) -> "altair.VConcatChart":
        """Return an Altair chart of each arm with its interval, which displays offline. An arm over budget is hollow.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["a", "b"], "case_name": "q", "ok": True, "cost": [0.09, 0.01]})
            >>> EvalResult(df, metric="ok").tradeoff().chart().to_dict()["vconcat"][0]["title"]
            'ok against cost'
        """
        from oryxnb._ui.charts.altair_chart import as_altair

        return as_altair(tradeoff_chart.build_chart(self._choice))

    def __repr__(self) -> str:
        return escape_unprintable(tradeoff_tab.as_text(self._choice))

    def _repr_html_(self) -> str:
        return standalone_html(tradeoff_tab.as_html(self._choice), "result", "choices")
