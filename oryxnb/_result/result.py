"""`EvalResult` and `combine`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic_evals.reporting import EvaluationReport

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, OryxError, SetupError
from oryxnb._core.near_duplicates import near_duplicates
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.run_info import RunInfo
from oryxnb._core.shared_text import Cluster
from oryxnb._labels.annotator.annotator import Annotator
from oryxnb._labels.sheets.label_import import import_sheet
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.reading import Source
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._metrics.slices import column_of
from oryxnb._result import choices, combining, derived_frames, exports, external_frames, saved_results
from oryxnb._result.choices import Best
from oryxnb._result.metric_view import MetricView
from oryxnb._result.options import Guardrails, Metrics, settings_from
from oryxnb._result.result_state import PathLike, ResultState
from oryxnb._result.transcript import Transcript, transcript_of
from oryxnb._result.verdict import Verdict, delta_rows, summary_rows
from oryxnb._review.confusion import Confusion
from oryxnb._review.viewer.side_by_side import SideBySide
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import note_html, standalone_html
from oryxnb._verdict import result_charts
from oryxnb._verdict.tradeoff.frontier import Choice
from oryxnb._verdict.tradeoff.tradeoff import Tradeoff
from oryxnb._verdict.tradeoff.tradeoff_tab import DEFAULT_MARGIN

if TYPE_CHECKING:
    import altair


def _redacted_state(df: pd.DataFrame, settings: Settings, labels: PathLike | None) -> ResultState:
    """Build a result's state with credentials redacted from its errors, since only a sweep's frame already is."""
    state = ResultState(df, settings, labels)
    redacted, facts = external_frames.redact_frame(df, settings.facts)
    if redacted is df and facts == settings.facts:
        return state
    return ResultState(redacted, dataclasses.replace(settings, facts=facts), labels)


def _check_arm_spellings(data: ResultData) -> None:
    """Raise if two arms look like one misspelt arm. Real arms called "a" and "A" would have cases in common."""
    for first, second in near_duplicates(data.arms):
        if set(data.cases_in(data.rows_of(first))).isdisjoint(data.cases_in(data.rows_of(second))):
            raise SetupError(
                f"The arms {first!r} and {second!r} differ only in spelling, and share no case. Use one name."
            )


class EvalResult(Displayable):
    """A frame of calls, and what it shows. In a notebook it displays as the result view.

    Args:
        df: A row for each arm, case and repeat. One from elsewhere needs only `arm`, `case_name` and the
            metric's column.
        metric: What "better" means: a `Metric` or a column's name. In a list, the first decides the verdict and
            any can fail the gate. With none, every score column is shown.
        guardrail: One `Metric` or a list, each of which must stay within its budget.
        slices: Columns by which to break the metric down.
        baseline: The arm to compare the others with; by default the one called "baseline".
        cluster: A column that groups correlated cases, such as the document that they ask about. By default,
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
        self._state = _redacted_state(df, settings, labels)
        # Validate names now, except for a sweep's frame: it was paid for, so a typo must not make it unreachable.
        if facts is None and len(df):
            self._state.data.measures  # noqa: B018
            for key in settings.slices:
                column_of(self._state.data, key)
            _check_arm_spellings(self._state.data)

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
        df, facts = external_frames.from_reports(reports)
        result = cls(df, facts=facts, **options)
        result._state.data.measures  # noqa: B018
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
        result._state = _redacted_state(*saved_results.load(Path(path)), None)
        return result

    @property
    def labels(self) -> Path:
        """The folder of human labels."""
        return self._state.labels

    @property
    def df(self) -> pd.DataFrame:
        """A row for each call that was tried, errors included."""
        return self._state.data.df

    @property
    def arms(self) -> list[str]:
        """The names of the arms, in the order that they were declared."""
        return list(self._state.data.arms)

    @property
    def baseline(self) -> str | None:
        """The arm that the others are compared with, if there is one."""
        return self._state.data.baseline

    @property
    def name(self) -> str | None:
        """The sweep's name, as in its history and reports."""
        return self._state.unlabelled.settings.name

    @property
    def metric(self) -> MetricSpec | None:
        """The metric that decides the verdict, if there is one."""
        return self._state.data.settings.metric

    @property
    def facts(self) -> RunInfo:
        """What is known of the run beyond its frame: its usage, fingerprints, and why it stopped."""
        return self._state.unlabelled.facts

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

    @property
    def tries(self) -> int:
        """The versions of arms that have been compared with this baseline on these cases, those here included.

        A claim that an arm is better allows for them. With no baseline, it is the number of versions less one.

        Example:
            >>> from oryxnb import EvalResult
            >>> EvalResult(pd.DataFrame({"arm": ["baseline", "a", "b"], "case_name": "q"})).tries
            2
        """
        return self._state.unlabelled.tries.count

    def summary(self) -> pd.DataFrame:
        """A row for each metric and arm: `value`, `low`, `high`, rows `n`, `n_cases` and `unscored` rows.

        With no metric, it has every score column. The fields of `scorers.fields` follow, where their share is shown.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": "a", "case_name": list("wxyz"), "ok": [True, True, False, None]})
            >>> EvalResult(df, metric="ok").summary().round(2)
              metric arm  value  low  high  n  n_cases  unscored
            0     ok   a   0.67  0.2  0.94  3        3         1
        """
        columns = ["metric", "arm", "value", "low", "high", "n", "n_cases", "unscored"]
        return pd.DataFrame(summary_rows(self._state.data), columns=columns)

    def deltas(self) -> pd.DataFrame:
        """Paired differences: each arm minus the baseline, or else between the two best arms.

        `p` has Holm's adjustment. For a gain it is multiplied by `tries` instead, where that is stricter.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": list("aabb"), "case_name": list("xyxy"), "ok": [False, True, True, True]})
            >>> EvalResult(df, metric="ok", baseline="a").deltas()[["arm", "versus", "value", "significant"]]
              arm versus  value  significant
            0   b      a    0.5        False
        """
        columns = ["metric", "arm", "versus", "value", "low", "high", "p", "significant"]
        return pd.DataFrame(delta_rows(self._state.data), columns=columns)

    def by_axis(self) -> pd.DataFrame:
        """The effect of each axis of a grid on the metric, averaged over the other axes.

        Each value is compared with the baseline's, or else with the first, on the cases that every arm measured.
        Where the best value of an axis depends on another, a warning says so, and its rows have no figures.

        Returns:
            `axis, value, versus, difference, low, high, p, significant`. `p` has Holm's adjustment over the rows.

        Raises:
            SetupError: The arms are not a full grid, or the metric is not a rate or a mean.

        Example:
            >>> import oryxnb as ev
            >>> def found(inputs, k, size):
            ...     return inputs["rank"] < k
            >>> cases = [{"rank": rank} for rank in range(40)]
            >>> result = ev.sweep(found, cases=cases, metric="output", k=[10, 30], size=[200, 800], confirm=False)
            >>> result.by_axis()[["axis", "value", "versus", "difference", "significant"]].values.tolist()
            [['k', 30, 10, 0.5, True], ['size', 800, 200, 0.0, False]]
        """
        return derived_frames.axis_frame(self._state.data)

    def verdict(self) -> Verdict:
        """The conclusion, and everything that qualifies it.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": list("aabb"), "case_name": list("xyxy"), "ok": [False, True, True, True]})
            >>> EvalResult(df, metric="ok").verdict().conclusion
            'No winner: the data cannot tell b from a on ok (100.0% against 50.0%).'
        """
        return Verdict(self._state.assessment, self._state.fixes)

    def chart(self) -> "altair.VConcatChart":
        """Each metric by arm with its interval and budget, as an Altair chart that displays offline.

        Example:
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": [True, False]})
            >>> chart = EvalResult(df, metric="ok").chart()
            >>> len((chart | chart).hconcat)
            2
        """
        from oryxnb._ui.charts.altair_chart import as_altair

        if (chart := result_charts.overview_chart(self._state.data)) is None:
            raise SetupError("chart() needs a metric. Give the sweep or result one with metric=.")
        return as_altair(chart)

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
        return choices.best(self._state)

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
            actual: The column of the true class, or a function.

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
        return Confusion.of(self._state.data, predicted, actual).to_frame()

    def tradeoff(self, against: str | MetricSpec = column_names.COST, margin: float = DEFAULT_MARGIN) -> Tradeoff:
        """The metric against what each arm pays for it, and the cheapest arm that is good enough.

        Args:
            against: "cost", "latency", "tokens", any numeric column, or a `Metric` such as a quantile. Less is cheaper.
            margin: The acceptable loss, in the metric's unit: 0.02 is two points of a rate.

        Example:
            >>> from oryxnb import EvalResult
            >>> cases = pd.DataFrame({"case_name": range(400), "ok": True})
            >>> small = cases.assign(arm="small", cost=0.001, ok=cases["case_name"] > 0)
            >>> df = pd.concat([cases.assign(arm="large", cost=0.009), small])
            >>> EvalResult(df, metric="ok").tradeoff().conclusion
            'small is within 2 points of large, at a ninth of the cost.'
        """
        return Tradeoff(Choice(self._state.assessment, against, margin))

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
        return choices.pairs_frame(self._state.data)

    def preferences(self, name: str | None = None) -> pd.DataFrame:
        """A row for each pair of arms that were compared, with how often each won and how the judge behaved.

        Args:
            name: Which `prefer` evaluator. By default, the one that the verdict reads, or else the first.

        Returns:
            `arm, versus`; the pairs in `wins, ties, losses`; the mean score as `value, low, high`, where 0.5 is even;
            Holm's `p` and `significant`; and the judge's `consistency`, `first_rate` and `longer_rate`.

        Example:
            `result.preferences().query("significant and value < 0.5")` has the arms that lose to the baseline.
        """
        return choices.preferences_frame(self._state.data, name)

    def ranking(self, name: str | None = None) -> pd.DataFrame:
        """The arms by their mean score over their opponents, best first: `arm, value, low, high, rank`.

        If three or more arms were compared only with the baseline, it gets 0.5 and each gets its score against it.

        Args:
            name: Which `prefer` evaluator. By default, the one that the verdict reads, or else the first.

        Example:
            `result.ranking()["arm"].iloc[0]` is the arm that the judge likes best.
        """
        return choices.ranking_frame(self._state.data, name)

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
        viewer = SideBySide(self._state.book, everything=all, template=template)
        if path is not None:
            viewer.save(path)
        return viewer

    def failures(self, arm: str | None = None) -> pd.DataFrame:
        """The rows of `df` that have the bad outcome on the metric. A call that crashed is not among them.

        For a metric that is not a rate, these are the rows past its budget, else in the worse half of its scale,
        else in the worst quarter of the result. On `fields`, they are the rows with any wrong field.

        Args:
            arm: Only this arm's rows.

        Example:
            >>> from oryxnb import EvalResult, Metric
            >>> df = pd.DataFrame({"arm": "v1", "case_name": ["x", "y"], "ok": [True, False]})
            >>> EvalResult(df, metric=Metric("accuracy", "ok")).failures()["case_name"].tolist()
            ['y']
        """
        return derived_frames.wrong_frame(self._state.data, arm)

    def tags(self) -> pd.DataFrame:
        """A row for each tag and arm: `tag`, `arm`, the `count` of cases that have it there, and those `cases`.

        Example:
            >>> result.tags().set_index("tag").loc["wrong date", "cases"]  # doctest: +SKIP
            ['q3', 'q17']
        """
        return derived_frames.tags_frame(self._state.unlabelled, self._state.book.tags.current.by_row)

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
        return derived_frames.fixes_frame(self._state.fixes)

    def corrected(self, metric: MetricSpec | str | None = None) -> pd.DataFrame:
        """A judged rate or grade, corrected by people's labels: a row for each arm, with the judge's as `observed`.

        The `difference` from the arm `versus` is there once both have ten labels of their own. For a preference
        there is a row for each pair of arms, whose `value` is how often people prefer `arm` to `versus`.

        Args:
            metric: As for `annotate`.

        Example:
            >>> import oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": range(20), "ok": True, "ok_human": [True, False] * 10})
            >>> ev.EvalResult(df, metric=ev.Metric("quality", "ok")).corrected()[["observed", "value"]]
               observed  value
            0       1.0    0.5
        """
        return derived_frames.corrected_frame(self._state.book, metric)

    def annotate(self, metric: MetricSpec | str | None = None, annotator: str | None = None) -> Annotator:
        """Label a random sample of outputs, blind to arm and judge.

        Args:
            metric: A `Metric`, or one of this result's metrics or preferences by name; by default the one that a judge
                scores. "preferred" needs no judge: people alone then choose between the arms' outputs.
            annotator: Who is labelling; by default `$ORYXNB_ANNOTATOR`, else the login name.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": ["a", "b"], "case_name": "x", "output": ["Hi", "Hello"]})
            >>> annotator = ev.EvalResult(df, labels=tempfile.mkdtemp()).annotate("preferred")
            >>> annotator.label("tie")
            >>> annotator.progress
            {'a against b': (1, 1)}
        """
        return Annotator(self._state.book, metric, annotator)

    def label_sheet(self, path: PathLike, n: int = 100, metric: MetricSpec | str | None = None) -> Path:
        """Write a blind random sample for someone to label in a spreadsheet. `import_labels` reads it back.

        Args:
            path: An .xlsx file, which has a drop-down and the rubric, or a .csv. One with answers is never replaced.
            n: How many rows, at most. They are the first in the queue that have no label yet.
            metric: As for `annotate`.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["Hi", "Go"], "kind": True})
            >>> result = ev.EvalResult(df, metric=ev.Metric("kindness", "kind"), labels=tempfile.mkdtemp())
            >>> list(pd.read_csv(result.label_sheet(result.labels / "sheet.csv")))
            ['id', 'output', 'label', 'note']
        """
        return exports.write_sheet(self._state.book, metric, path, n)

    def import_labels(
        self,
        path: PathLike,
        metric: MetricSpec | str | None = None,
        *,
        annotator: str | None = None,
        random: bool | None = None,
        encoding: str = "utf-8",
    ) -> int:
        """Add the labels in a workbook or CSV, all or none, and return how many were new.

        Args:
            path: A sheet from `label_sheet`, or one with `case_name`, `arm` and `label`, and optionally `rep`, `note`
                and `annotator`. A preference also needs `versus`, and its label is the better arm's name, or tie.
            metric: As for `annotate`. A sheet from `label_sheet` knows its own.
            annotator: Whose labels they are, where the sheet does not say.
            random: Whether the outputs were drawn at random. If someone chose them, the labels are kept and shown, but
                correct nothing. It is required for a sheet of your own that does not cover every output.
            encoding: The encoding of a CSV.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["Hi", "Go"], "kind": True})
            >>> result = ev.EvalResult(df, metric=ev.Metric("kindness", "kind"), labels=tempfile.mkdtemp())
            >>> _ = (result.labels / "sheet.csv").write_text("case_name,label\\nx,pass\\ny,fail\\n")
            >>> result.import_labels(result.labels / "sheet.csv")
            2
        """
        return import_sheet(self._state.book, metric, Path(path), annotator=annotator, random=random, encoding=encoding)

    @property
    def new_calls(self) -> int:
        """Target calls that this run made.

        Example:
            >>> ev.sweep(str, cases=[{"question": "Why?"}], confirm=False).new_calls
            1
        """
        return self.facts.new_calls

    @property
    def cached_calls(self) -> int:
        """Outputs that were read from the store.

        Example:
            >>> sweep = ev.Sweep(str, cases=[{"question": "Why?"}])
            >>> [sweep.run(confirm=False).cached_calls for _ in range(2)]
            [0, 1]
        """
        return self.facts.cached_calls

    @property
    def spent(self) -> float | None:
        """Dollars that this run really paid, for its target and its judges; None if any of that is unknown.

        Stored calls and replayed requests cost nothing here, though the frame's `cost` keeps their price.

        Example:
            >>> sweep = ev.Sweep(str, cases=[{"question": "Why?"}])
            >>> [sweep.run(confirm=False).spent for _ in range(2)]
            [None, 0.0]
        """
        return self.facts.spent

    @property
    def requests(self) -> pd.DataFrame:
        """A row for each model request behind this result, those that failed included.

        `by` is "target" or an evaluator's name, and `step` counts a row's requests from 1, as its transcript does.
        A replayed request has the cost and time that were recorded for it. A saved result has no requests.

        Example:
            >>> result = ev.sweep(str, cases=[{"question": "Why?"}], confirm=False)
            >>> result.requests.groupby("model")["cost"].sum().to_dict()
            {}
        """
        return derived_frames.requests_frame(self._state.unlabelled)

    def transcript(self, case: str, arm: str | None = None, rep: int = 0) -> Transcript:
        """What the models were sent for one row, and what they replied.

        Args:
            case: The case's name.
            arm: The arm's name. It may be left out where there is one arm.
            rep: Which repeat, from 0.

        Example:
            >>> print(ev.sweep(str, cases=[{"name": "a", "question": "Why?"}], confirm=False).transcript("a"))
            a in default
            No model request was recorded for this call.
        """
        return transcript_of(self._state.unlabelled, str(case), arm, rep)

    def report(self, path: PathLike | None = None, *, outputs: bool = False) -> Path:
        """Write a `.md` report with its chart beside it, or one `.html` file that needs no network and no kernel.

        Args:
            path: By default a new file under `results/`.
            outputs: Put the viewer in the `.html` file, with the inputs, outputs, tags, notes and transcripts.
                They are left out otherwise, since they may be private.

        Example:
            >>> result.report("report.html", outputs=True)  # doctest: +SKIP
        """
        return exports.write_report(self._state, path, outputs=outputs)

    def to_csv(self, path: PathLike | None = None) -> Path:
        """Write the frame so that a spreadsheet reads no cell as a formula.

        Args:
            path: By default a new file under `results/`.

        Example:
            >>> result.to_csv("rows.csv")  # doctest: +SKIP
        """
        return exports.write_csv(self._state.data, path)

    def save(self, path: PathLike | None = None) -> Path:
        """Write one parquet file with the frame, its metrics and its baseline, for `EvalResult.load`.

        Args:
            path: By default a new file under `results/`.

        Example:
            >>> result.save("result.parquet")  # doctest: +SKIP
        """
        return exports.write_parquet(self._state.data, path)

    def _metric_view(self, metric: MetricSpec) -> MetricView:
        return MetricView(Measure(self._state.data, metric))

    def __repr__(self) -> str:
        try:
            return str(self.verdict())
        except OryxError as error:
            return escape_unprintable(f"{error} The rows are in `.df`.")

    def _static_html(self) -> str:
        try:
            return self.verdict()._repr_html_()
        except OryxError:
            return standalone_html(note_html(repr(self), "bad"))


def result_from_state(state: ResultState) -> EvalResult:
    """Wrap state that is already validated in an `EvalResult`."""
    result = EvalResult.__new__(EvalResult)
    result._state = state
    return result


def with_facts(result: EvalResult, **facts: Any) -> EvalResult:
    """Return a copy of the result in which these fields of its facts are replaced."""
    data = result._state.unlabelled
    settings = dataclasses.replace(data.settings, facts=dataclasses.replace(data.facts, **facts))
    return result_from_state(ResultState(data.df, settings, result.labels))


def combine(*unnamed: object, **results: EvalResult) -> EvalResult:
    """Pair results by case, as in `combine(before=r1, after=r2)`. The first is the baseline.

    The verdict says which cases or scorers differ between them. The metrics are those of the last. Results of
    several arms are compared arm by arm, and an arm with the same code, outputs and scores reads "unchanged".

    Args:
        *unnamed: Not allowed, since the verdict refers to each result by name.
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
    required = {column for metric in last._state.unlabelled.settings.metrics for column in metric.columns_named()}

    def prepare(result: EvalResult) -> ResultData:
        """The result's data, with labels from a different folder merged in and required function columns computed."""
        data = result._state.unlabelled if result.labels == last.labels else result._state.data
        if required <= set(data.df.columns):
            return data
        computed, _ = saved_results.settings_to_json(data.df, data.settings)
        columns = {name: cells for name, cells in computed.items() if name in required}
        return ResultData(saved_results.with_columns(data.df, columns), data.settings)

    df, settings = combining.combine_data({name: prepare(result) for name, result in results.items()})
    return result_from_state(ResultState(df, settings, last.labels))
