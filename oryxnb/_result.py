"""`EvalResult` and `combine`."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from pydantic_evals.reporting import EvaluationReport

from oryxnb import _saved
from oryxnb._analysis import sources
from oryxnb._analysis.corrected import Correction
from oryxnb._analysis.label_import import import_sheet
from oryxnb._analysis.labelled import LabelBook
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.rules import Judgement, judge
from oryxnb._analysis.settings import Settings, as_tuple
from oryxnb._analysis.slices import column_of
from oryxnb._analysis.study import Measure, Study
from oryxnb._annotator import Annotator
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError, OryxError, SetupError
from oryxnb._facts import RunFacts
from oryxnb._project import project_root
from oryxnb._render import charts, report
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import styled
from oryxnb._side_by_side import SideBySide
from oryxnb._store.labels import Source
from oryxnb._verdict import Verdict, corrected_rows, delta_rows, summary_rows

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
        labels: The folder of human labels; by default `labels/` in the project root.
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
        self._open(df, settings, labels)
        # A sweep's frame was paid for, so a slip in a name must not keep it from its owner.
        if facts is None and len(df):
            self._study.measures  # noqa: B018
            for key in settings.slices:
                column_of(self._study, key)

    @classmethod
    def _of(cls, df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> "EvalResult":
        result = cls.__new__(cls)
        result._open(df, settings, labels)
        return result

    def _open(self, df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> None:
        self.labels = Path(os.path.abspath(labels or project_root() / "labels"))
        self._book = LabelBook(Study(df, settings), self.labels)
        self._judged: Judgement | None = None

    @property
    def _study(self) -> Study:
        return self._book.study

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
        return self._book.bare.settings.name

    @property
    def metric(self) -> MetricSpec | None:
        return self._study.settings.metric

    @property
    def facts(self) -> RunFacts:
        """What is known of the run beyond its frame: its usage, fingerprints, and why it stopped."""
        return self._book.bare.facts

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

    @property
    def _judgement(self) -> Judgement:
        if self._judged is None or self._judged.study is not self._study:
            self._judged = judge(self._study)
        return self._judged

    def _with_facts(self, **facts: Any) -> "EvalResult":
        bare = self._book.bare
        settings = dataclasses.replace(bare.settings, facts=dataclasses.replace(bare.facts, **facts))
        return self._of(bare.df, settings, self.labels)

    def summary(self) -> pd.DataFrame:
        """A row for each metric and arm: `value`, `low`, `high`, rows `n`, `n_cases` and `unscored` rows."""
        columns = ["metric", "arm", "value", "low", "high", "n", "n_cases", "unscored"]
        return pd.DataFrame(summary_rows(self._study), columns=columns)

    def deltas(self) -> pd.DataFrame:
        """Paired differences: each arm minus the baseline, with Holm's `p`; or else the leader minus the runner-up."""
        columns = ["metric", "arm", "versus", "value", "low", "high", "p", "significant"]
        return pd.DataFrame(delta_rows(self._study), columns=columns)

    def corrected(self, metric: MetricSpec | str | None = None) -> pd.DataFrame:
        """A judged rate, corrected by people's labels: a row for each arm, with the judge's own as `observed`.

        The `difference` from the arm `versus` is there once both have ten labels of their own.
        """
        measure = Measure(self._study, self._book.metric(metric))
        if not measure.is_rate or measure.metric.by_people:
            raise SetupError(f"Labels correct a judge's pass or fail, and {measure.metric.label!r} is not one.")
        return pd.DataFrame(corrected_rows(Correction(measure)))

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

    def side_by_side(
        self, path: PathLike | None = None, all: bool = False, template: PathLike | None = None
    ) -> SideBySide:
        """The cases on which the arms disagree or a call failed, as a viewer or as markdown.

        Args:
            path: Where to write the markdown.
            all: Every case instead.
            template: Jinja for the markdown, as text or a file's path.
        """
        shown = SideBySide(self._book, everything=all, template=template)
        if path is not None:
            shown.save(path)
        return shown

    def annotate(self, metric: MetricSpec | str | None = None, annotator: str | None = None) -> Annotator:
        """Label a random sample of outputs, blind to arm and judge.

        Args:
            metric: A `Metric`, or one of this result's by name; by default the one that a judge scores.
            annotator: Who is labelling; by default `$ORYXNB_ANNOTATOR`, else the login name.
        """
        return Annotator(self._book, self._book.metric(metric), annotator)

    def import_labels(
        self,
        path: PathLike,
        metric: MetricSpec | str | None = None,
        *,
        annotator: str | None = None,
        random: bool = True,
        encoding: str = "utf-8",
    ) -> int:
        """Add labels from a CSV with `case_name`, `arm` and `label`, and return how many were new.

        `rep`, `note` and `annotator` are optional columns. Pass `random=False` if someone chose which outputs
        to label: such labels are kept and shown, but correct nothing.
        """
        source: Source = "import" if random else "chosen"
        chosen = self._book.metric(metric)
        return import_sheet(self._book, chosen, Path(path), annotator=annotator, source=source, encoding=encoding)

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
    last = list(results.values())[-1]
    wanted = {column for metric in last._book.bare.settings.metrics for column in metric.columns_named()}

    def study(result: EvalResult) -> Study:
        """With labels from any other folder filled in, and its functions as the columns that a loaded result has."""
        own = result._book.bare if result.labels == last.labels else result._study
        if wanted <= set(own.df.columns):
            return own
        columns = {name: cells for name, cells in _saved.portable(own.df, own.settings)[0].items() if name in wanted}
        return Study(_saved.with_columns(own.df, columns), own.settings)

    df, settings = sources.combined({name: study(result) for name, result in results.items()})
    return EvalResult._of(df, settings, last.labels)
