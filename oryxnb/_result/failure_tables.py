"""A result's failures and their tags, as frames."""

from typing import Any

import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._metrics.result_data import ResultData
from oryxnb._review.viewer.browse import NO_FAILURES, require
from oryxnb._review.wrong_rows import Fixes, TagsByRow, by_tag, wrong_rows


def _frame(rows: list[tuple[Any, ...]], texts: list[str], counts: list[str]) -> pd.DataFrame:
    # Object columns, because Arrow strings cannot hold a lone surrogate.
    table = pd.DataFrame(rows, columns=[*texts, *counts, "cases"], dtype=object)
    return table.astype(dict.fromkeys(counts, "int64"))


def wrong_frame(data: ResultData, arm: str | None) -> pd.DataFrame:
    """The rows with the bad outcome on the metric, in one arm or in all."""
    wrong = wrong_rows(data)
    if wrong is None:
        raise SetupError(NO_FAILURES)
    if arm is None:
        return data.df[wrong]
    require("arm", str(arm), data.arms)
    return data.df[wrong & data.rows_of(str(arm))]


def tags_frame(data: ResultData, tags: TagsByRow) -> pd.DataFrame:
    """A row for each tag and arm."""
    rows = []
    for arm in data.arms:
        for tag, tagged in by_tag(data, tags, data.rows_of(arm)).items():
            if tag is not None:
                cases = list(data.cases_in(tagged))
                rows.append((tag, arm, len(cases), cases))
    return _frame(rows, ["tag", "arm"], ["count"])


def fixes_frame(fixes: list[Fixes]) -> pd.DataFrame:
    """A row for each tag in each comparison."""
    counts, rows = ["were_wrong", "fixed", "still_wrong", "unmeasured"], []
    for each in fixes:
        for fate in each.fates:
            sizes = [len(getattr(fate, name)) for name in counts]
            rows.append((fate.tag, each.arm, each.versus, *sizes, list(fate.still_wrong.cases)))
    return _frame(rows, ["tag", "arm", "versus"], counts)
