"""Reading a result's outputs."""

from typing import Any

import pandas as pd

from oryxnb._analysis.compare.browse import NO_FAILURES, require
from oryxnb._analysis.compare.failures import by_tag, wrong_rows
from oryxnb._core.errors import SetupError
from oryxnb._results.base import PathLike, ResultBase
from oryxnb._results.side_by_side import SideBySide


def _frame(rows: list[tuple[Any, ...]], texts: list[str], counts: list[str]) -> pd.DataFrame:
    # Object columns, because Arrow strings cannot hold a lone surrogate.
    table = pd.DataFrame(rows, columns=[*texts, *counts, "cases"], dtype=object)
    return table.astype(dict.fromkeys(counts, "int64"))


class Reading(ResultBase):
    def side_by_side(
        self, path: PathLike | None = None, all: bool = False, template: PathLike | None = None
    ) -> SideBySide:
        """The viewer. It opens on the cases where the arms disagree or a call failed, and with one arm on its failures.

        Args:
            path: Where to write it: as markdown, or to a .html file as a viewer that works with no kernel.
            all: Open on every case instead.
            template: Jinja for the markdown, as text or a file's path.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["a", "a", "b", "b"], "case_name": ["x", "y"] * 2, "output": [1, 2, 1, 3]})
            >>> EvalResult(df).side_by_side().cases
            ['y']
        """
        shown = SideBySide(self._basis.book, everything=all, template=template)
        if path is not None:
            shown.save(path)
        return shown

    def failures(self, arm: str | None = None) -> pd.DataFrame:
        """The rows of `df` that have the bad outcome on the metric. A call that crashed is not among them.

        For a metric that is no rate, these are the rows past its budget, else in the worse half of its scale,
        else in the worst quarter of the result.

        Args:
            arm: Only this arm's rows.

        Example:
            >>> from oryxnb import EvalResult, Metric
            >>> df = pd.DataFrame({"arm": "v1", "case_name": ["x", "y"], "ok": [True, False]})
            >>> EvalResult(df, metric=Metric("accuracy", "ok")).failures()["case_name"].tolist()
            ['y']
        """
        data = self._basis.data
        wrong = wrong_rows(data)
        if wrong is None:
            raise SetupError(NO_FAILURES)
        if arm is None:
            return data.df[wrong]
        require("arm", str(arm), data.arms)
        return data.df[wrong & data.rows_of(str(arm))]

    def tags(self) -> pd.DataFrame:
        """A row for each tag and arm: `tag`, `arm`, the `count` of cases that have it there, and those `cases`.

        Example:
            >>> result.tags().set_index("tag").loc["wrong date", "cases"]  # doctest: +SKIP
            ['q3', 'q17']
        """
        data, tags = self._basis.bare, self._basis.book.tags.now.by_row
        rows = []
        for arm in data.arms:
            for tag, tagged in by_tag(data, tags, data.rows_of(arm)).items():
                if tag is not None:
                    cases = list(data.cases_in(tagged))
                    rows.append((tag, arm, len(cases), cases))
        return _frame(rows, ["tag", "arm"], ["count"])

    def fixed(self) -> pd.DataFrame:
        """What became of each tag's failures, from the baseline or the earlier of combined results to each other arm.

        Returns:
            `tag` (None for untagged failures), `arm`, `versus`; the counts of cases `were_wrong`, `fixed`,
            `still_wrong` and `unmeasured`; and the `cases` that are still wrong.

        Example:
            >>> combine(before=first, after=second).fixed()[["tag", "were_wrong", "fixed"]]  # doctest: +SKIP
                      tag  were_wrong  fixed
            0  wrong date          14     12
        """
        counts, rows = ["were_wrong", "fixed", "still_wrong", "unmeasured"], []
        for each in self._basis.fixes:
            for fate in each.fates:
                sizes = [len(getattr(fate, name)) for name in counts]
                rows.append((fate.tag, each.arm, each.versus, *sizes, list(fate.still_wrong.cases)))
        return _frame(rows, ["tag", "arm", "versus"], counts)
