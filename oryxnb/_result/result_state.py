"""The data behind a result: its frame, its settings and its labels."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from oryxnb._core.project import project_root
from oryxnb._labels.label_book import LabelBook
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._review.wrong_rows import Fixes, compute_fixes
from oryxnb._verdict.assessment import Assessment, assess

if TYPE_CHECKING:
    from oryxnb._result.result import EvalResult

PathLike = str | os.PathLike[str]


class ResultState:
    """The state of a result. Views and exports read this, so that `EvalResult` exposes only public names."""

    def __init__(self, df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> None:
        self.labels = Path(os.path.abspath(labels or project_root() / "labels"))
        self.book = LabelBook(ResultData(df, settings), self.labels)
        self._assessment: Assessment | None = None

    @property
    def unlabelled(self) -> ResultData:
        """The result without its label files."""
        return self.book.unlabelled

    @property
    def data(self) -> ResultData:
        """The result with its label files as they are now."""
        return self.book.data

    @property
    def assessment(self) -> Assessment:
        if self._assessment is None or self._assessment.data is not self.data:
            self._assessment = assess(self.data)
        return self._assessment

    @property
    def fixes(self) -> list[Fixes]:
        """How the tagged failures changed between the compared arms."""
        return compute_fixes(self.data, self.book.tags.current.by_row)


def result_state(result: "EvalResult") -> ResultState:
    """Return a result's state, for internal use."""
    return result._state
