"""A result's figures, and the verdict on them."""

from typing import TYPE_CHECKING

import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._render import charts
from oryxnb._results.base import ResultBase
from oryxnb._results.verdict import Verdict, delta_rows, summary_rows

if TYPE_CHECKING:
    import altair


class Figures(ResultBase):
    def summary(self) -> pd.DataFrame:
        """A row for each metric and arm: `value`, `low`, `high`, rows `n`, `n_cases` and `unscored` rows.

        With no metric, it has every score column.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": "a", "case_name": list("wxyz"), "ok": [True, True, False, None]})
            >>> EvalResult(df, metric="ok").summary().round(2)
              metric arm  value  low  high  n  n_cases  unscored
            0     ok   a   0.67  0.2  0.94  3        3         1
        """
        columns = ["metric", "arm", "value", "low", "high", "n", "n_cases", "unscored"]
        return pd.DataFrame(summary_rows(self._basis.data), columns=columns)

    def deltas(self) -> pd.DataFrame:
        """Paired differences: each arm minus the baseline, with Holm's `p`; or else between the two best arms.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": list("aabb"), "case_name": list("xyxy"), "ok": [False, True, True, True]})
            >>> EvalResult(df, metric="ok", baseline="a").deltas()[["arm", "versus", "value", "significant"]]
              arm versus  value  significant
            0   b      a    0.5        False
        """
        columns = ["metric", "arm", "versus", "value", "low", "high", "p", "significant"]
        return pd.DataFrame(delta_rows(self._basis.data), columns=columns)

    def verdict(self) -> Verdict:
        """The conclusion, and everything that qualifies it.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": list("aabb"), "case_name": list("xyxy"), "ok": [False, True, True, True]})
            >>> EvalResult(df, metric="ok").verdict().conclusion
            'No winner: the data cannot tell b from a on ok (100.0% against 50.0%).'
        """
        return Verdict(self._basis.assessment, self._basis.fixes)

    def chart(self) -> "altair.VConcatChart":
        """Each metric by arm with its interval and budget, as an Altair chart that displays offline.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": [True, False]})
            >>> chart = EvalResult(df, metric="ok").chart()
            >>> len((chart | chart).hconcat)
            2
        """
        from oryxnb._render.altair_chart import as_altair

        if (picture := charts.overview(self._basis.data)) is None:
            raise SetupError("chart() needs a metric. Give the sweep or result one with metric=.")
        return as_altair(picture)
