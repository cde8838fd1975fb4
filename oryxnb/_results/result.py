"""`EvalResult` and `combine`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_evals.reporting import EvaluationReport

from oryxnb._analysis.compare import combining, sources
from oryxnb._analysis.metrics.estimator import Cluster
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.metrics.settings import Settings
from oryxnb._analysis.verdict.slices import column_of
from oryxnb._core.errors import ArgumentError, OryxError, SetupError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.spellings import two_spellings
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import sendable, styled
from oryxnb._results import saved
from oryxnb._results.base import Basis, PathLike
from oryxnb._results.choices import Choices
from oryxnb._results.exports import Exports
from oryxnb._results.figures import Figures
from oryxnb._results.labelling import Labelling
from oryxnb._results.options import Guardrails, Metrics, settings_from
from oryxnb._results.reading import Reading
from oryxnb._results.usage import Usage


def _from_elsewhere(df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> Basis:
    """A sweep blanks the credentials in its errors itself. Any other frame may still hold some."""
    basis = Basis(df, settings, labels)
    blanked, facts = sources.with_errors_blanked(df, settings.facts)
    if blanked is df and facts == settings.facts:
        return basis
    return Basis(blanked, dataclasses.replace(settings, facts=facts), labels)


def _refuse_split_arms(data: ResultData) -> None:
    """Two real arms may be called "a" and "A", but then they have cases in common."""
    for one, other in two_spellings(data.arms):
        if set(data.cases_in(data.rows_of(one))).isdisjoint(data.cases_in(data.rows_of(other))):
            raise SetupError(
                f"The arms {one!r} and {other!r} differ only in spelling, and share no case. Use one name."
            )


class EvalResult(Figures, Choices, Reading, Labelling, Usage, Exports):
    """A frame of calls, and what it shows. In a notebook it displays as the result view.

    Args:
        df: A row for each arm, case and repeat. One from elsewhere needs only `arm`, `case_name` and the
            metric's column.
        metric: What "better" means: a `Metric` or a column's name. In a list, the first decides the verdict and
            any can fail the gate. With none, every score column is shown.
        guardrail: One `Metric` or a list, each of which must stay within its budget.
        slices: Columns by which to break the metric down.
        baseline: The arm to compare the others with; by default the one called "baseline".
        cluster: A column whose cases rise and fall together, such as the document that they ask about. By default,
            any long text that they share; False for none.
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
        metric: Metrics = None,
        guardrail: Guardrails = None,
        slices: Sequence[str] = (),
        baseline: str | None = None,
        cluster: Cluster = None,
        name: str | None = None,
        labels: PathLike | None = None,
        facts: RunInfo | None = None,
    ) -> None:
        settings = settings_from(
            metric=metric,
            guardrail=guardrail,
            slices=slices,
            baseline=baseline,
            cluster=cluster,
            name=name,
            facts=facts,
        )
        self._basis = _from_elsewhere(df, settings, labels)
        # A sweep's frame was paid for, so a slip in a name must not keep it from its owner.
        if facts is None and len(df):
            self._basis.data.measures  # noqa: B018
            for key in settings.slices:
                column_of(self._basis.data, key)
            _refuse_split_arms(self._basis.data)

    @classmethod
    def from_reports(cls, reports: Mapping[str, EvaluationReport[Any, Any, Any]], **options: Any) -> "EvalResult":
        """A result with an arm for each pydantic-evals report.

        Args:
            reports: The reports by arm name. Their failures, repeats and analyses are kept.
            **options: Those of `EvalResult`, such as `metric`.

        Example:
            >>> from pydantic_evals import Case, Dataset
            >>> from pydantic_evals.evaluators import EqualsExpected
            >>> cases = [Case(inputs="a", expected_output="A")]
            >>> dataset = Dataset(name="shout", cases=cases, evaluators=[EqualsExpected()])
            >>> report = dataset.evaluate_sync(lambda text: text.upper(), progress=False)
            >>> EvalResult.from_reports({"prod": report}, metric="EqualsExpected").best().value
            1.0
        """
        df, facts = sources.from_reports(reports)
        result = cls(df, facts=facts, **options)
        result._basis.data.measures  # noqa: B018
        return result

    @classmethod
    def load(cls, path: PathLike) -> "EvalResult":
        """Open the file that `save` wrote at `path`. No code is run, and no model is called.

        Raises:
            StoreError: The file is missing or damaged, or a newer oryxnb wrote it.

        Example:
            >>> import tempfile
            >>> result = EvalResult(pd.DataFrame({"arm": ["a"], "case_name": ["x"], "ok": [True]}), metric="ok")
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     EvalResult.load(result.save(f"{folder}/result.parquet")).best().value
            1.0
        """
        result = cls.__new__(cls)
        result._basis = _from_elsewhere(*saved.load(Path(path)), None)
        return result

    def __repr__(self) -> str:
        try:
            return str(self.verdict())
        except OryxError as error:
            return sendable(f"{error} The rows are in `.df`.")

    def _static_html(self) -> str:
        try:
            return self.verdict()._repr_html_()
        except OryxError:
            return styled(note_html(repr(self), "bad"))


def result_on(basis: Basis) -> EvalResult:
    """A result on data that has been checked already."""
    result = EvalResult.__new__(EvalResult)
    result._basis = basis
    return result


def combine(*unnamed: object, **results: EvalResult) -> EvalResult:
    """Pair results by case, as in `combine(before=r1, after=r2)`. The first is the baseline.

    The verdict says which cases or scorers differ between them. The metrics are those of the last. Results of
    several arms are compared arm by arm, and an arm with the same code, outputs and scores reads "unchanged".

    Args:
        *unnamed: Refused, since the verdict speaks of each result by name.
        **results: Two or more results.

    Example:
        >>> def scoring(*scores):
        ...     return EvalResult(pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": scores}), metric="ok")
        >>> combine(before=scoring(True, False), after=scoring(True, True)).deltas()["value"].tolist()
        [0.5]
    """
    if unnamed or len(results) < 2 or not all(isinstance(result, EvalResult) for result in results.values()):
        raise ArgumentError("combine() takes two or more results by name, as in combine(before=r1, after=r2).")
    last = list(results.values())[-1]
    wanted = {column for metric in last._basis.bare.settings.metrics for column in metric.columns_named()}

    def data(result: EvalResult) -> ResultData:
        """With labels from any other folder filled in, and its functions as the columns that a loaded result has."""
        own = result._basis.bare if result.labels == last.labels else result._basis.data
        if wanted <= set(own.df.columns):
            return own
        columns = {name: cells for name, cells in saved.portable(own.df, own.settings)[0].items() if name in wanted}
        return ResultData(saved.with_columns(own.df, columns), own.settings)

    df, settings = combining.combined({name: data(result) for name, result in results.items()})
    return result_on(Basis(df, settings, last.labels))
