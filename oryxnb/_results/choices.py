"""Choosing among a result's arms."""

import math
from typing import NamedTuple

import pandas as pd

from oryxnb._analysis.compare.confusion import Confusion
from oryxnb._analysis.compare.tradeoff import Choice
from oryxnb._analysis.metrics.class_codes import NO_CLASS
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._analysis.metrics.reading import Source
from oryxnb._analysis.preferences import tables
from oryxnb._analysis.preferences.figures import deciding_preference, preferences
from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._core.typed_columns import column
from oryxnb._render.tradeoff import MARGIN
from oryxnb._results.base import ResultBase
from oryxnb._results.tradeoff import Tradeoff

_PAIR_COLUMNS = ["case_name", "rep", "arm", "versus", "score", "consistent", "reason"]
_PREFERENCE_COLUMNS = [
    *("arm", "versus", "wins", "ties", "losses", "value", "low", "high", "p", "significant"),
    *("consistency", "first_rate", "longer_rate"),
]


class Best(NamedTuple):
    """The best arm, with its value and interval. `clean` says whether the verdict names it the winner."""

    arm: str | None
    value: float
    interval: tuple[float, float]
    clean: bool


class Choices(ResultBase):
    def best(self) -> Best:
        """The best arm that breaks no guardrail, whether or not its lead is real; the best of all, if each breaks one.

        With no metric, it is the first in the ranking of the preference. `arm` is None if nothing was measured.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["a", "b"], "case_name": "q", "ok": [False, True]})
            >>> best = EvalResult(df, metric="ok").best()
            >>> best.arm, best.value, best.clean
            ('b', 1.0, False)
        """
        data = self._basis.data
        if data.main:
            arm, figures = data.leader, {arm: each[:3] for arm, each in data.main.estimates.items()}
        elif preference := deciding_preference(data):
            arm, figures = preference.leader, {each.arm: each.score[:3] for each in preference.ranking}
        else:
            raise SetupError("best() needs a metric. Give the sweep or result one with metric=.")
        if arm is None:
            return Best(None, math.nan, (math.nan, math.nan), False)
        value, low, high = figures[arm]
        return Best(arm, value, (low, high), self._basis.assessment.winner == arm)

    @property
    def dropped(self) -> dict[str, int]:
        """The arms that `race=True` stopped calling, each with the number of cases that it ran.

        Example:
            >>> from oryxnb import EvalResult
            >>> EvalResult(pd.DataFrame({"arm": ["a", "b"], "case_name": "q"})).dropped
            {}
        """
        return dict(self.facts.dropped)

    def confusion(
        self, predicted: Source = column_names.OUTPUT, actual: Source = column_names.EXPECTED
    ) -> pd.DataFrame:
        """How often each arm gave each class for each actual one.

        Args:
            predicted: The column of the class that was given, or a function of the frame.
            actual: That of the true class.

        Returns:
            `arm, actual, predicted, count`, with a row for each combination that occurs. A repeat counts as often as
            it was run. Calls that failed are left out. A refusal, a null answer and a reply that `count_as_wrong`
            names have no `predicted`.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": "a", "case_name": [1, 2], "expected": "spam", "output": ["spam", "ham"]})
            >>> EvalResult(df).confusion().values.tolist()
            [['a', 'spam', 'ham', 1], ['a', 'spam', 'spam', 1]]
        """
        found = Confusion.of(self._basis.data, predicted, actual)
        cells = list(found.cells())
        return pd.DataFrame(
            {
                "arm": column([found.data.arms[cell.arm] for cell in cells]),
                "actual": column([found.values[cell.actual] for cell in cells]),
                "predicted": column([None if c.predicted == NO_CLASS else found.values[c.predicted] for c in cells]),
                "count": pd.Series([len(cell.rows) for cell in cells], dtype="int64"),
            }
        )

    def tradeoff(self, against: str | MetricSpec = column_names.COST, margin: float = MARGIN) -> Tradeoff:
        """The metric against what each arm pays for it, and the cheapest arm that is good enough.

        Args:
            against: "cost", "latency", "tokens", any numeric column, or a `Metric` such as a quantile. Less is cheaper.
            margin: The loss that can be borne, in the metric's own unit: 0.02 is two points of a rate.

        Example:
            >>> from oryxnb import EvalResult
            >>> cases = pd.DataFrame({"case_name": range(400), "ok": True})
            >>> small = cases.assign(arm="small", cost=0.001, ok=cases["case_name"] > 0)
            >>> df = pd.concat([cases.assign(arm="large", cost=0.009), small])
            >>> EvalResult(df, metric="ok").tradeoff().conclusion
            'small is within 2 points of large, at a ninth of the cost.'
        """
        return Tradeoff(Choice(self._basis.assessment, against, margin))

    @property
    def pairs(self) -> pd.DataFrame:
        """A row for each pair that `prefer` compared: `case_name, rep, arm, versus, score, consistent, reason`.

        `score` is 1 where `arm` wins, 0 where `versus` wins and 0.5 for a tie, averaged over both orders. It is missing
        for a pair that was not measured, and `reason` then says why. With several `prefer` evaluators, a last column,
        `preference`, tells them apart.

        Example:
            >>> from oryxnb import EvalResult
            >>> EvalResult(pd.DataFrame({"arm": ["a", "b"], "case_name": "q"})).pairs.empty
            True
        """
        several = len({pair.name for pair in self.facts.pairs}) > 1
        df = pd.DataFrame(tables.pair_rows(self._basis.data), columns=_PAIR_COLUMNS + ["preference"] * several)
        return df.astype({"rep": "int64", "score": float, "consistent": "boolean"})

    def preferences(self, name: str | None = None) -> pd.DataFrame:
        """A row for each two arms that were compared, with how often each won and how the judge behaved.

        Args:
            name: Which `prefer` evaluator. By default, the one that the verdict reads, or else the first.

        Returns:
            `arm, versus`; the pairs in `wins, ties, losses`; the mean score as `value, low, high`, where 0.5 is even;
            Holm's `p` and `significant`; and the judge's `consistency`, `first_rate` and `longer_rate`.

        Example:
            `result.preferences().query("significant and value < 0.5")` has the arms that lose to the baseline.
        """
        name = self._preference_name(name, "preferences")
        rows = [row for row in tables.preference_rows(self._basis.data) if row["preference"] == name]
        return pd.DataFrame(rows, columns=_PREFERENCE_COLUMNS)

    def ranking(self, name: str | None = None) -> pd.DataFrame:
        """The arms by their mean score over their opponents, best first: `arm, value, low, high, rank`.

        Where three arms or more have met only the baseline, it stands at 0.5 and each has its score against it.

        Args:
            name: Which `prefer` evaluator. By default, the one that the verdict reads, or else the first.

        Example:
            `result.ranking()["arm"].iloc[0]` is the arm that the judge likes best.
        """
        name = self._preference_name(name, "ranking")
        rows = [row for row in tables.ranking_rows(self._basis.data) if row["preference"] == name]
        return pd.DataFrame(rows, columns=["arm", "value", "low", "high", "rank"]).astype({"rank": "Int64"})

    def _preference_name(self, name: str | None, method: str) -> str:
        data = self._basis.data
        names = [each.name for each in preferences(data)]
        if not names:
            raise SetupError(
                f"{method}() needs judged pairs. Add ev.prefer(...) to the sweep's evaluators, or choose between "
                'the outputs yourself with result.annotate("preferred").'
            )
        if name is not None and name not in names:
            raise SetupError(f"There is no preference {name!r}; there is {names}.{did_you_mean(str(name), names)}")
        return name or data.settings.preference or names[0]
