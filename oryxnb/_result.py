"""The public `EvalResult`: a frame, what to measure in it, and the ways to take that elsewhere."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from oryxnb._analysis import portable, sources
from oryxnb._analysis.judgement import judge
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.settings import Settings, as_tuple
from oryxnb._analysis.slices import slice_column
from oryxnb._analysis.study import DELTAS, SUMMARY, Study
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._facts import RunFacts
from oryxnb._metric import Metric
from oryxnb._render import charts, pages, text
from oryxnb._render.document import provenance, slice_tables
from oryxnb._render.jinja import render_html, styled
from oryxnb._verdict import Verdict

Where = str | PathLike[str]


class Best(NamedTuple):
    """The arm with the best value. `clean` is whether the verdict names it the winner."""

    arm: str
    value: float
    interval: tuple[float, float]
    clean: bool


class EvalResult(Displayable):
    """The rows of an eval, with their figures, verdict and exports.

    Args:
        df: A row per arm, case and repeat. It needs `arm`, `case_name` and the metric's column.
        metric: What the arms are compared on.
        guardrail: A `Metric`, or several, that must stay inside a budget.
        slices: Metadata keys or input fields by which to break the metric down.
        baseline: The arm to compare the others with; by default the one called "baseline", if any.
        name: The title of reports.
        labels: The folder of human labels.
        facts: What a sweep knows about its run. With it, a metric that cannot be read raises
            only when a figure is asked for, so that the outputs are never lost.
    """

    def __init__(
        self,
        df: pd.DataFrame,
        *,
        metric: MetricSpec | None = None,
        guardrail: MetricSpec | Sequence[MetricSpec] | None = None,
        slices: str | Sequence[str] = (),
        baseline: str | None = None,
        name: str | None = None,
        labels: Where | None = None,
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
        self._adopt(df, settings, labels)
        if facts is None:
            self._study.summary()
            for key in self.slices:
                slice_column(self._study, key)

    def _adopt(self, df: pd.DataFrame, settings: Settings, labels: Where | None) -> None:
        self._study = study = Study(df, settings)
        self.df, self.arms, self.baseline = df, list(study.arms), study.baseline
        self.metric, self.guardrails, self.slices = settings.metric, settings.guardrails, settings.slices
        self.name, self.labels, self.facts = settings.name, labels, settings.facts
        self.complete = self.facts.complete
        self.new_calls, self.cached_calls = self.facts.new_calls, self.facts.cached_calls

    @classmethod
    def _of(cls, df: pd.DataFrame, settings: Settings, labels: Where | None = None) -> "EvalResult":
        result = cls.__new__(cls)
        result._adopt(df, settings, labels)
        return result

    @classmethod
    def from_reports(cls, reports: Mapping[str, Any], **options: Any) -> "EvalResult":
        """A result from a pydantic-evals `EvaluationReport` for each arm. The options are the constructor's."""
        df, facts = sources.from_reports(reports)
        result = cls(df, facts=facts, **options)
        result.verdict()  # The reports still hold the outputs, so a mistyped column can be refused now.
        return result

    def summary(self) -> pd.DataFrame:
        """Each metric for each arm, with its 95% interval. Synthetic and holdout cases are left out."""
        return pd.DataFrame(self._study.summary(), columns=list(SUMMARY))

    def deltas(self) -> pd.DataFrame:
        """Paired differences from the baseline, with p Holm-adjusted; or the leader against the runner-up."""
        return pd.DataFrame(self._study.deltas(), columns=list(DELTAS))

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict(judge(self._study))

    def verdict(self) -> Verdict:
        """What the data shows, and what it does not."""
        return self._verdict

    def headline(self) -> str:
        """The conclusion, in one sentence."""
        return self._verdict.headline

    def best(self) -> Best:
        """The arm with the best value of the metric, which may lead by chance alone: see `clean`."""
        main = self._study.main
        if main is None or not main.ranked:
            raise SetupError(f"There is no best arm: {self.headline()}")
        arm = main.ranked[0]
        value, low, high, *_ = main.estimates[arm]
        return Best(arm, value, (low, high), self._verdict.winner == arm)

    def chart(self) -> Any:
        """An Altair chart of the metrics, budgets, differences and cost."""
        if not (panels := charts.panels(self._verdict._judgement)):
            raise SetupError(f"There is nothing to chart: {self.headline()}")
        return charts.chart(panels)

    def report(self, path: Where | None = None) -> Path:
        """Write markdown with the chart as an SVG beside it, or one self-contained `.html` file.

        By default it goes to `results/<date>-<name>.md`, numbered so that it replaces no earlier report.
        """
        target = self._free_path(".md") if path is None else Path(path).expanduser()
        if target.suffix.lower() not in (".md", ".html"):
            raise SetupError(f"A report is a .md or .html file, not {target.name!r}.")
        verdict, judgement = self._verdict, self._verdict._judgement
        if target.suffix.lower() == ".html":
            body = verdict._head + verdict._body
            body += pages.slices(judgement) if judgement.slices else ""
            body += pages.figures([provenance(judgement)])
            page = str(
                render_html("result_page", title=verdict._document.title, body=Markup(styled(body, "result")))
            )
            return _write(target, page.encode())
        image, panels = target.with_suffix(".svg"), charts.panels(judgement)
        if panels:
            _write(image, charts.svg(panels).encode())
        page = text.as_markdown(
            verdict._document,
            chart=quote(image.name) if panels else "",
            alt=" ".join(panel.alt for panel in panels),
            appendix=[*slice_tables(judgement), provenance(judgement)],
        )
        return _write(target, page.encode())

    def to_csv(self, path: Where | None = None) -> Path:
        """Write the frame as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        return _write(path or self._free_path(".csv"), portable.to_csv(self.df))

    def save(self, path: Where | None = None) -> Path:
        """Write one parquet file that `load` opens with the same figures and verdict."""
        return _write(path or self._free_path(".parquet"), portable.to_parquet(self.df, self._study.settings))

    @classmethod
    def load(cls, path: Where) -> "EvalResult":
        """Open a file that `save` wrote. No code in it is run."""
        return result_from_json(*portable.from_parquet(Path(path).expanduser()))

    def _free_path(self, suffix: str, folder: Path = Path("results")) -> Path:
        name = re.sub(r"[^\w-]+", "-", self.name or "")[:50].strip("-") or "eval"
        stem = f"{dt.date.today()}-{name}"
        paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        return next(
            p for p in paths if not (p.exists() or (suffix == ".md" and p.with_suffix(".svg").exists()))
        )

    def __str__(self) -> str:
        try:
            return str(self._verdict)
        except SetupError as error:
            return text.printable(str(error))

    __repr__ = __str__

    def _static_html(self) -> str:
        try:
            return self._verdict._static_html()
        except SetupError as error:
            return styled(pages.problem(error), "result")


def _write(path: Where, content: bytes) -> Path:
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    return target


def result_to_json(result: EvalResult) -> dict[str, Any]:
    """Everything about a result but its frame, as JSON-safe values."""
    return portable.settings_to_json(result.df, result._study.settings)


def result_from_json(df: pd.DataFrame, data: dict[str, Any], labels: Where | None = None) -> EvalResult:
    """The result that `result_to_json` described, given the same rows in the same order."""
    return EvalResult._of(*portable.settings_from_json(df, data, Metric), labels)


def combine(**results: EvalResult | str) -> EvalResult:
    """Pair results by case, as in `combine(before=r1, after=r2)`.

    The first is the baseline, unless `baseline="name"` picks another. The verdict says which cases and
    scorers differ. A result with several arms gives arms called `<name>: <arm>`.
    """
    baseline = results.get("baseline")
    given = {}
    for key, result in results.items():
        if isinstance(result, EvalResult):
            given[key] = result
        elif key != "baseline" or not isinstance(result, str):
            raise ArgumentError(f"combine takes results, but {key} is a {type(result).__name__}.")
    studies = {key: result._study for key, result in given.items()}
    df, settings = sources.combined(studies, baseline if isinstance(baseline, str) else None)
    return EvalResult._of(df, settings, [*given.values()][-1].labels)
