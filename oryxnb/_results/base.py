"""What every part of a result rests on: its frame, its settings and its labels."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import pandas as pd

from oryxnb._analysis.compare.failures import Fixes, fixes
from oryxnb._analysis.labels.label_book import LabelBook
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.metrics.settings import Settings
from oryxnb._analysis.verdict.rules import Assessment, assess
from oryxnb._core.display import Displayable
from oryxnb._core.project import project_root
from oryxnb._core.run_info import RunInfo

PathLike = str | os.PathLike[str]


class Basis:
    """The data behind a result. Views and exports draw from this, so `EvalResult` has only users' names."""

    def __init__(self, df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> None:
        self.labels = Path(os.path.abspath(labels or project_root() / "labels"))
        self.book = LabelBook(ResultData(df, settings), self.labels)
        self._assessed: Assessment | None = None

    @property
    def bare(self) -> ResultData:
        """The result without its label files."""
        return self.book.bare

    @property
    def data(self) -> ResultData:
        """The result with its label files as they are now."""
        return self.book.data

    @property
    def assessment(self) -> Assessment:
        if self._assessed is None or self._assessed.data is not self.data:
            self._assessed = assess(self.data)
        return self._assessed

    @property
    def fixes(self) -> list[Fixes]:
        """What became of the failures that have tags."""
        return fixes(self.data, self.book.tags.now.by_row)

    def with_facts(self, **facts: Any) -> "Basis":
        settings = dataclasses.replace(self.bare.settings, facts=dataclasses.replace(self.bare.facts, **facts))
        return Basis(self.bare.df, settings, self.labels)


class ResultBase(Displayable):
    """A result's own attributes. Each group of its methods is a subclass, and `EvalResult` joins them."""

    _basis: Basis

    @property
    def labels(self) -> Path:
        """The folder of people's labels."""
        return self._basis.labels

    @property
    def df(self) -> pd.DataFrame:
        """A row for each call that was tried, errors included."""
        return self._basis.data.df

    @property
    def arms(self) -> list[str]:
        """The names of the arms, in the order that they were declared."""
        return list(self._basis.data.arms)

    @property
    def baseline(self) -> str | None:
        """The arm that the others are compared with, if there is one."""
        return self._basis.data.baseline

    @property
    def name(self) -> str | None:
        """The sweep's name, as in its history and reports."""
        return self._basis.book.bare.settings.name

    @property
    def metric(self) -> MetricSpec | None:
        """The metric that decides the verdict, if there is one."""
        return self._basis.data.settings.metric

    @property
    def facts(self) -> RunInfo:
        """What is known of the run beyond its frame: its usage, fingerprints, and why it stopped."""
        return self._basis.book.bare.facts

    @property
    def complete(self) -> bool:
        """Whether every call has been tried, or a sequential test ended the run."""
        return self.facts.complete

    @property
    def unchecked(self) -> int:
        """Stored rows that were not proven current. The gate exits 3 unless this is 0."""
        return self.facts.unchecked

    @property
    def run_id(self) -> str | None:
        """The run's id in `history()`, if it was recorded."""
        return self.facts.run_id


def basis_of(result: ResultBase) -> Basis:
    """The data behind a result, for the package's own use."""
    return result._basis
