"""Everything that a result is besides its frame, checked once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from oryxnb._analysis.metric import MetricSpec
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._facts import RunFacts
from oryxnb._stats.agreement import Confusion

ChangeKind = Literal["added", "removed", "inputs", "expected", "scorers"]


@dataclass(frozen=True, kw_only=True)
class Change:
    """Cases, or scorers, in which one of several combined results differs from the first."""

    what: ChangeKind
    result: str
    versus: str
    names: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LabelFacts:
    """What one criterion's label file says of this result.

    Attributes:
        chosen: Outputs whose only labels were given outside the random sample.
        passed_over: Unlabelled outputs that come before a labelled one in the queue.
        unreadable: Line numbers.
        earlier_judge: The judge that the labels were given under, and today's, on those labels.
    """

    chosen: int
    passed_over: int
    unreadable: tuple[int, ...]
    annotators: tuple[tuple[str, str, Confusion], ...]
    earlier_judge: tuple[Confusion, Confusion] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to measure in a frame, and what is known about the run that made it.

    Attributes:
        pairs: For combined results of several arms: each arm with its own counterpart in the first result,
            whose name is `reference`.
    """

    metric: MetricSpec | None = None
    guardrails: tuple[MetricSpec, ...] = ()
    slices: tuple[str, ...] = ()
    baseline: str | None = None
    name: str | None = None
    facts: RunFacts = field(default_factory=RunFacts)
    changes: tuple[Change, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    reference: str | None = None
    labels: dict[str, LabelFacts] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for metric in (*self.guardrails, *([] if self.metric is None else [self.metric])):
            if not isinstance(metric, MetricSpec):
                raise ArgumentError(
                    f"A metric or guardrail must be a Metric, such as Metric('accuracy', 'correct'),"
                    f" not {metric!r:.80}."
                )
        for key in self.slices:
            if not isinstance(key, str):
                raise ArgumentError(f"A slice is the name of a metadata key or input field, not {key!r:.80}.")
        labels = [metric.label for metric in self.metrics]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise SetupError(f"Two different metrics are called {twice!r}. Give each a label of its own.")

    @property
    def judged(self) -> list[MetricSpec]:
        """The metric, then the guardrails."""
        return _distinct([*([self.metric] if self.metric else []), *self.guardrails])

    @property
    def metrics(self) -> list[MetricSpec]:
        """Every metric in the order shown: a coverage comes before the metric that it qualifies."""
        return _distinct(m for metric in self.judged for m in _with_coverage(metric))


def _with_coverage(metric: MetricSpec) -> list[MetricSpec]:
    return [*(_with_coverage(metric.coverage) if metric.coverage else []), metric]


def _distinct(metrics: Iterable[MetricSpec]) -> list[MetricSpec]:
    found: list[MetricSpec] = []
    for metric in metrics:
        if metric not in found:  # Not a set: a metric's function need not be hashable.
            found.append(metric)
    return found


def as_tuple(value: object) -> tuple[Any, ...]:
    """None as nothing, a list as it is, and anything else as one item."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
