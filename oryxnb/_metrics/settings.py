"""A result's validated settings: everything that it holds besides its frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic_evals import Case

from oryxnb._core.column_names import TASK_DURATION, TOTAL_DURATION
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.shared_text import Cluster
from oryxnb._core.steps import Transcripts
from oryxnb._metrics.definition import MetricSpec

if TYPE_CHECKING:
    from oryxnb._metrics.result_data import ResultData


ChangeKind = Literal["added", "removed", "inputs", "expected", "scorers"]


class PastRuns(Protocol):
    """The history of a result's sweep."""

    def last_with_other_judge(self, fingerprints: Mapping[str, str], run_id: str | None) -> "ResultData | None":
        """The latest run before `run_id` in which one of these evaluators had a different fingerprint."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """Cases or evaluators in which one of several combined results differs from the first."""

    what: ChangeKind
    result: str
    versus: str
    names: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to measure in a frame, and what is known about the run that made it.

    Attributes:
        preference: The name of the `prefer` evaluator that `metric=` gave in place of a metric.
        beside: The later metrics of a list given as `metric=`. They name no winner, but can fail the gate.
        listed_preferences: The `prefer` evaluators among the later entries of that list.
        cluster: The metadata key or input field that groups correlated cases. With None, it is any long
            text that they share, and with False there is none.
        shared_column: The column of that text, where a sweep has found it in all of its cases.
        pairs: For combined results of several arms: each arm with its own counterpart in the first result,
            whose name is `reference`.
        unchanged: For combined results: the arms whose code, outputs and scores are those of their counterpart.
        transcripts: Where the rows' model requests are read from, when asked for. It is not saved.
        cases: The sweep's cases, for exporting a selection. They are not saved with the result.
        past_runs: Where the previous judge's scores are read from, when asked for. It is not saved.
    """

    metric: MetricSpec | None = None
    preference: str | None = None
    beside: tuple[MetricSpec, ...] = ()
    listed_preferences: tuple[str, ...] = ()
    guardrails: tuple[MetricSpec, ...] = ()
    slices: tuple[str, ...] = ()
    cluster: Cluster = None
    shared_column: str | None = None
    baseline: str | None = None
    name: str | None = None
    facts: RunInfo = field(default_factory=RunInfo)
    changes: tuple[Change, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    reference: str | None = None
    unchanged: tuple[str, ...] = ()
    transcripts: Transcripts | None = field(default=None, compare=False)
    cases: Sequence[Case[Any, Any, Any]] | None = field(default=None, compare=False, repr=False)
    past_runs: PastRuns | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for metric in self.guardrails:
            if not isinstance(metric, MetricSpec):
                raise ArgumentError(
                    "A guardrail must be a Metric, such as Metric('accuracy', 'correct', budget=0.9),"
                    f" not {metric!r:.80}."
                )
        for key in self.slices:
            if not isinstance(key, str):
                raise ArgumentError(f"A slice is the name of a metadata key or input field, not {key!r:.80}.")
        if not (isinstance(self.cluster, str | None) or self.cluster is False):
            raise ArgumentError(
                f"cluster= is the name of one metadata key or input field, or False, not {self.cluster!r:.80}."
            )
        labels = [metric.label for metric in self.metrics]
        if duplicate := next((label for label in labels if labels.count(label) > 1), None):
            raise SetupError(f"Two different metrics are called {duplicate!r}. Give each a label of its own.")

    @property
    def deciding(self) -> list[MetricSpec]:
        """The metric, the rest of its list, then the guardrails. Each can fail the gate."""
        return _distinct([*([self.metric] if self.metric else []), *self.beside, *self.guardrails])

    @property
    def metrics(self) -> list[MetricSpec]:
        """Every metric in the order shown: a coverage comes before the metric that it qualifies."""
        return _distinct(member for metric in self.deciding for member in _with_coverage(metric))

    @property
    def measures_time(self) -> bool:
        """Whether a metric names a column of durations, or has a function that does."""
        named = {column for metric in self.metrics for column in metric.columns_named()}
        for code in (getattr(metric.column, "__code__", None) for metric in self.metrics):
            named |= {*code.co_consts, *code.co_names} if code else set()
        return bool(named & {TASK_DURATION, TOTAL_DURATION})

    def is_only_guardrail(self, metric: MetricSpec) -> bool:
        """Whether a metric is here only as a guardrail, or as a guardrail's coverage."""
        listed = [member for entry in (self.metric, *self.beside) if entry for member in _with_coverage(entry)]
        return metric not in listed and any(metric in _with_coverage(guardrail) for guardrail in self.guardrails)

    def required_columns(self) -> list[tuple[str, str]]:
        """Each column that the settings name, with what needs it. Human labels are omitted, as they may come later."""
        labels = {metric.criterion for metric in self.metrics}
        columns = [
            (column, f"The metric {metric.label!r}")
            for metric in self.metrics
            for column in metric.columns_named()
            if column not in labels
        ]
        return columns + self._groupings()

    def selectors(self) -> list[tuple[str, str]]:
        """The required columns that filter or group rows. They usually come from the cases."""
        wheres = [
            (metric.where.removeprefix("~"), f"The `where` of the metric {metric.label!r}")
            for metric in self.metrics
            if isinstance(metric.where, str)
        ]
        return wheres + self._groupings()

    def _groupings(self) -> list[tuple[str, str]]:
        return [(key, "A slice") for key in self.slices] + ([(self.cluster, "cluster=")] if self.cluster else [])


def _with_coverage(metric: MetricSpec) -> list[MetricSpec]:
    return [*(_with_coverage(metric.coverage) if metric.coverage else []), metric]


def _distinct(metrics: Iterable[MetricSpec]) -> list[MetricSpec]:
    unique: list[MetricSpec] = []
    for metric in metrics:
        if metric not in unique:  # Not a set: a metric's function need not be hashable.
            unique.append(metric)
    return unique


def as_tuple(value: object) -> tuple[Any, ...]:
    """Convert None to an empty tuple, a sequence to a tuple, and anything else to a tuple of one item."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
