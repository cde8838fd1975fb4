"""What a verdict can say, as data. The sentences are in `_render/wording.py`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from oryxnb._analysis.grid import Estimate
from oryxnb._analysis.slices import SliceRow
from oryxnb._analysis.study import BudgetState, Comparison
from oryxnb._facts import Usage

Severity = Literal["gap", "serious", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("gap", "serious", "warning", "info")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that a rule noticed.

    Attributes:
        kind: A stable name for this type of finding.
        severity: "gap" is something that was not measured, and is shown above the rates. A "serious"
            finding about the leader, or about no arm in particular, rules out a clean win.
        metric: The label of the metric concerned, if one is.
        cases: The names of the cases that it counts.
    """

    kind: ClassVar[str]
    severity: Severity = "warning"
    arm: str | None = None
    metric: str | None = None
    cases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Incomplete(Finding):
    kind = "incomplete"
    tried: int
    planned: int | None
    stop: str | None
    detail: str | None
    pending: int


@dataclass(frozen=True, kw_only=True)
class NotScored(Finding):
    kind = "not_scored"
    calls: int
    cause: str
    other_causes: int = 0


@dataclass(frozen=True, kw_only=True)
class EvaluatorCrash(Finding):
    kind = "evaluator_crash"
    evaluator: str | None
    rows: int
    message: str | None


@dataclass(frozen=True, kw_only=True)
class EvaluatorGap(Finding):
    kind = "evaluator_gap"
    evaluator: str
    why: Literal["declined", "skipped", "pending"]
    rows: int


@dataclass(frozen=True, kw_only=True)
class NoVerdict(Finding):
    """Rows with no value for a metric, or with `unknown_where`, none for its `where`."""

    kind = "no_verdict"
    rows: int
    unknown_where: bool = False


@dataclass(frozen=True, kw_only=True)
class NotMeasured(Finding):
    kind = "not_measured"
    absent: str | None


@dataclass(frozen=True, kw_only=True)
class Budget(Finding):
    kind = "budget"
    state: BudgetState
    estimate: Estimate
    budget: float
    clean_cases: int | None


@dataclass(frozen=True, kw_only=True)
class Regression(Finding):
    kind = "regression"
    comparison: Comparison


@dataclass(frozen=True, kw_only=True)
class Fragile(Finding):
    """A lead that is gone once the arm's unscored rows count as failures."""

    kind = "fragile_lead"
    rows: int
    comparison: Comparison


@dataclass(frozen=True, kw_only=True)
class Unsettled(Finding):
    kind = "unsettled"
    comparison: Comparison
    detectable: float | None
    more_cases: int | None
    repeats: int | None


@dataclass(frozen=True, kw_only=True)
class Saturated(Finding):
    kind = "saturated"
    value: float


@dataclass(frozen=True, kw_only=True)
class MovedDenominator(Finding):
    kind = "moved_denominator"
    rows: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Synthetic(Finding):
    kind = "synthetic"
    estimates: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Holdout(Finding):
    kind = "holdout"


@dataclass(frozen=True, kw_only=True)
class WeakSlices(Finding):
    kind = "weakest_slices"
    rows: tuple[SliceRow, ...]


@dataclass(frozen=True, kw_only=True)
class SliceRegression(Finding):
    """`significant` is after Holm's adjustment over every slice that was tested."""

    kind = "slice_regression"
    row: SliceRow
    significant: bool


@dataclass(frozen=True, kw_only=True)
class Reliability(Finding):
    """`cases` are those that flip, of the `repeated` that have more than one measured repeat."""

    kind = "reliability"
    repeated: int
    pass_k: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Sequential(Finding):
    kind = "sequential"
    stopped: bool
    read: int
    planned: int
    calls_saved: int
    final_alpha: float


@dataclass(frozen=True, kw_only=True)
class JudgeNoise(Finding):
    kind = "judge_noise"
    comparison: Comparison
    ceiling: float


@dataclass(frozen=True, kw_only=True)
class Spent(Finding):
    """The usage of an arm, or of the `group` of calls named."""

    kind = "usage"
    group: str | None = None
    usage: Usage
    total_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class Analysis(Finding):
    kind = "report_evaluator"
    name: str
    analysis: dict[str, Any] | None
    error: str | None


@dataclass(frozen=True, kw_only=True)
class Changed(Finding):
    kind = "changed"
    what: str
    result: str
    versus: str
    scorers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Note(Finding):
    kind = "note"
    note: str
    untracked: bool = False
