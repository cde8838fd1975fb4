"""`EvalResult` and `combine`."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from pydantic_evals.reporting import EvaluationReport

from oryxnb import _saved
from oryxnb._analysis import sources
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.rules import Judgement, judge
from oryxnb._analysis.settings import Settings, as_tuple
from oryxnb._analysis.slices import column_of
from oryxnb._analysis.study import Study
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError, OryxError, SetupError
from oryxnb._facts import RunFacts
from oryxnb._render import charts, report
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import styled
from oryxnb._verdict import Verdict, delta_rows, summary_rows

if TYPE_CHECKING:
    import altair

PathLike = str | os.PathLike[str]


class Best(NamedTuple):
    """The arm with the best value. `clean` says whether the verdict names it the winner."""

    arm: str | None
    value: float
    interval: tuple[float, float]
    clean: bool


class EvalResult(Displayable):
    """A frame of calls, and what it shows. In a notebook it displays as the result view.

    Args:
        df: A row for each arm, case and repeat. One from elsewhere needs only `arm`, `case_name` and the
            metric's column.
        metric: What "better" means.
        guardrail: One `Metric` or a list.
        slices: Columns by which to break the metric down.
        baseline: The arm to compare the others with; by default the one called "baseline".
        name: For reports.
        labels: The folder of human labels.
        facts: What a sweep knows of its run beyond the frame.

    Example:
        >>> from oryxnb import Metric
        >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": [True, False]})
        >>> EvalResult(df, metric=Metric("accuracy", "ok")).best().value
        0.5
    """

    def __init__(
        self,
        df: pd.DataFrame,
        *,
        metric: MetricSpec | None = None,
        guardrail: MetricSpec | Sequence[MetricSpec] | None = None,
        slices: Sequence[str] = (),
        baseline: str | None = None,
        name: str | None = None,
        labels: PathLike | None = None,
        facts: RunFacts | None = None,
    ) -> None:
        settings = Settings(
            metric=metric,
            guardrails=as_tuple(guardrail),
            slices=as_tuple(slices),
            baseline=None if baseline is None else str(baseline),
            name=name,
            facts=facts or RunFacts(),
        )
        self._study, self.labels = Study(df, settings), labels
        # A sweep's frame was paid for, so a slip in a name must not keep it from its owner.
        if facts is None and len(df):
            self._study.measures  # noqa: B018
            for key in settings.slices:
                column_of(self._study, key)

    @classmethod
    def _of(cls, df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> "EvalResult":
        result = cls.__new__(cls)
        result._study, result.labels = Study(df, settings), labels
        return result

    @classmethod
    def from_reports(cls, reports: Mapping[str, EvaluationReport[Any, Any, Any]], **options: Any) -> "EvalResult":
        """A result with an arm for each pydantic-evals report. `options` are those of `EvalResult`."""
        df, facts = sources.from_reports(reports)
        result = cls(df, facts=facts, **options)
        result._study.measures  # noqa: B018
        return result

    @classmethod
    def load(cls, path: PathLike) -> "EvalResult":
        """Open a file that `save` wrote."""
        return cls._of(*_saved.load(Path(path)), None)

    @property
    def df(self) -> pd.DataFrame:
        """A row for each call that was tried, errors included."""
        return self._study.df

    @property
    def arms(self) -> list[str]:
        return list(self._study.arms)

    @property
    def baseline(self) -> str | None:
        return self._study.baseline

    @property
    def name(self) -> str | None:
        return self._study.settings.name

    @property
    def metric(self) -> MetricSpec | None:
        return self._study.settings.metric

    @property
    def facts(self) -> RunFacts:
        """What is known of the run beyond its frame: its usage, fingerprints, and why it stopped."""
        return self._study.facts

    @property
    def complete(self) -> bool:
        """Whether every call has been tried, or a sequential test ended the run."""
        return self.facts.complete

    @property
    def new_calls(self) -> int:
        """Target calls that this run made."""
        return self.facts.new_calls

    @property
    def cached_calls(self) -> int:
        """Outputs that were read from the store."""
        return self.facts.cached_calls

    @property
    def run_id(self) -> str | None:
        """The run's id in `history()`, if it was recorded."""
        return self.facts.run_id

    @cached_property
    def _judgement(self) -> Judgement:
        return judge(self._study)

    def _with_facts(self, **facts: Any) -> "EvalResult":
        settings = dataclasses.replace(self._study.settings, facts=dataclasses.replace(self.facts, **facts))
        return self._of(self.df, settings, self.labels)

    def summary(self) -> pd.DataFrame:
        """A row for each metric and arm: `value`, `low`, `high`, rows `n`, `n_cases` and `unscored` rows."""
        columns = ["metric", "arm", "value", "low", "high", "n", "n_cases", "unscored"]
        return pd.DataFrame(summary_rows(self._study), columns=columns)

    def deltas(self) -> pd.DataFrame:
        """Paired differences: each arm minus the baseline, with Holm's `p`; or else the leader minus the runner-up."""
        columns = ["metric", "arm", "versus", "value", "low", "high", "p", "significant"]
        return pd.DataFrame(delta_rows(self._study), columns=columns)

    def verdict(self) -> Verdict:
        """The conclusion, and everything that qualifies it."""
        return Verdict(self._judgement)

    def best(self) -> Best:
        """The arm with the best value, whether or not its lead is real. `arm` is None if nothing was measured."""
        if (measure := self._study.main) is None:
            raise SetupError("best() needs a metric. Give the sweep or result one with metric=.")
        if not measure.ranked:
            return Best(None, math.nan, (math.nan, math.nan), False)
        arm = measure.ranked[0]
        estimate = measure.estimates[arm]
        return Best(arm, estimate.value, (estimate.low, estimate.high), self._judgement.winner == arm)

    def chart(self) -> "altair.VConcatChart":
        """Each metric by arm with its interval and budget, as an Altair chart that displays offline."""
        from oryxnb._render.altair_chart import as_altair

        if (picture := charts.overview(self._study)) is None:
            raise SetupError("chart() needs a metric. Give the sweep or result one with metric=.")
        return as_altair(picture)

    def _path(self, path: PathLike | None, suffix: str) -> Path:
        return report.fresh_path(Path.cwd() / "results", self.name, suffix) if path is None else Path(path)

    def report(self, path: PathLike | None = None) -> Path:
        """Write a `.md` report with its chart beside it, or one `.html` file; by default under `results/`."""
        report.write_report(self._judgement, chosen := self._path(path, ".md"))
        return chosen

    def to_csv(self, path: PathLike | None = None) -> Path:
        """Write the frame so that a spreadsheet reads no cell as a formula."""
        report.write_csv(self.df, chosen := self._path(path, ".csv"))
        return chosen

    def save(self, path: PathLike | None = None) -> Path:
        """Write one parquet file with the frame, its metrics and its baseline."""
        _saved.save(self.df, self._study.settings, chosen := self._path(path, ".parquet"))
        return chosen

    def __repr__(self) -> str:
        try:
            return str(self.verdict())
        except OryxError as error:
            return f"{error} The rows are in `.df`."

    def _static_html(self) -> str:
        try:
            return self.verdict()._repr_html_()
        except OryxError:
            return styled(note_html(repr(self), "bad"))


def combine(**results: EvalResult) -> EvalResult:
    """Pair results by case, as in `combine(before=r1, after=r2)`. The first is the baseline.

    The verdict says which cases or scorers differ between them. The metrics are those of the last.
    """
    if len(results) < 2 or not all(isinstance(result, EvalResult) for result in results.values()):
        raise ArgumentError("combine() takes two or more results by name, as in combine(before=r1, after=r2).")
    df, settings = sources.combined({name: result._study for name, result in results.items()})
    return EvalResult._of(df, settings, list(results.values())[-1].labels)
