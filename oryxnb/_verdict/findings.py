"""What the rules can find. A finding is data: every rendering takes its words from one place."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from oryxnb._core.run_info import ReportAnalysis, SequentialTest, StopCause, Usage
from oryxnb._metrics.grid import Difference, Estimate
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._metrics.settings import Change
from oryxnb._stats.intervals import Mask

# "count" stands above the rates. The rest follow them, most serious first.
Level = Literal["count", "serious", "warning", "note"]

# The kind that a finding has where it is about a preference.
_PREFERENCE_KINDS = {
    "not_measured": "preference_not_measured",
    "regression": "preference_loss",
    "undecided": "preference_undecided",
    "fragile_lead": "fragile_preference",
    "corrected_difference": "corrected_preference",
    "labels_disagree": "preference_labels_disagree",
    "slice_regression": "preference_slice_loss",
}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing to know about a result.

    Attributes:
        metric: The label of the metric, or the name of the preference, that it is about.
        of_preference: Whether a rule that metrics and preferences share found it for a preference.
        cases: The names of the cases that it counts.
        row_indices: The frame's rows that it counts, where it counts calls and not whole cases.
        arms: The arms in which it counts them, if that is neither `arm` alone nor all of them.
        versus: The arm that `arm` is compared with.
        blocks: Whether it rules out a clean win for `arm`, or for every arm if `arm` is None.
    """

    level: Level = "note"
    arm: str | None = None
    metric: str | None = None
    of_preference: bool = field(default=False, repr=False)
    cases: tuple[str, ...] = ()
    row_indices: tuple[int, ...] = field(default=(), repr=False)
    blocks: bool = False
    arms: tuple[str, ...] = ()
    versus: str | None = None

    # False where the cases were not picked for how an arm did on them.
    by_outcome: ClassVar[bool] = True

    @property
    def selection(self) -> Selection:
        """What its link opens: the cases that it counts, with the arms in which it counts them."""
        arms = self.arms or ((self.arm,) if self.arm is not None else ())
        return Selection(
            cases=self.cases, rows=self.row_indices, arms=arms, baseline=self.versus, by_outcome=self.by_outcome
        )

    @property
    def kind(self) -> str:
        """A stable name for the type, such as "over_budget"."""
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()
        return _PREFERENCE_KINDS.get(name, name) if self.of_preference else name


def counting(data: ResultData, rows: Mask) -> dict[str, Any]:
    """The fields by which a finding leads to these rows."""
    selection = data.select(rows)
    return {"cases": selection.cases, "row_indices": selection.rows}


@dataclass(frozen=True, kw_only=True)
class CaseCount(Finding):
    total: int
    scored: int | None
    repeats: int


@dataclass(frozen=True, kw_only=True)
class NotScored(Finding):
    """Calls that failed with one message."""

    cause: str
    calls: int


@dataclass(frozen=True, kw_only=True)
class EvaluatorCrashed(Finding):
    evaluator: str | None
    rows: int
    first: str


@dataclass(frozen=True, kw_only=True)
class NoVerdict(Finding):
    """Rows that have an output and no crash, and still no value."""

    rows: int
    pending: bool
    skipped: bool


@dataclass(frozen=True, kw_only=True)
class EvaluatorDeclined(Finding):
    """An evaluator that had nothing to measure on some rows, for a reason that is known."""

    evaluator: str
    rows: int
    why: str


@dataclass(frozen=True, kw_only=True)
class HeldOut(Finding):
    @property
    def selection(self) -> Selection:
        return Selection()  # They are withheld from the viewer too.


@dataclass(frozen=True, kw_only=True)
class Synthetic(Finding):
    by_outcome: ClassVar[bool] = False

    estimates: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Incomplete(Finding):
    tried: int
    planned: int | None
    cause: StopCause | None
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class Unchecked(Finding):
    """Stored rows that are not proven current. `unread` is what could have changed them."""

    rows: int
    unread: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class NotMeasured(Finding):
    """`absent` is a column that the run never filled, and `why` a cause that is known."""

    absent: str | None
    why: str | None = None


@dataclass(frozen=True, kw_only=True)
class OverBudget(Finding):
    estimate: Estimate
    budget: float


@dataclass(frozen=True, kw_only=True)
class NotDemonstrated(Finding):
    estimate: Estimate
    budget: float
    clean_cases: int | None


@dataclass(frozen=True, kw_only=True)
class Regression(Finding):
    comparison: Comparison


@dataclass(frozen=True, kw_only=True)
class Undecided(Finding):
    """A difference that the data does not settle, and what would."""

    comparison: Comparison
    detectable: float | None
    more_cases: int | None
    repeats: int | None


@dataclass(frozen=True, kw_only=True)
class FragileLead(Finding):
    """A lead that is gone once the unscored `rows` of `arm` count as failed, and those of `versus` as passed.

    On a preference, `rows` are the unmeasured pairs.
    """

    rows: int


@dataclass(frozen=True, kw_only=True)
class Saturated(Finding):
    value: float
    lone: bool


@dataclass(frozen=True, kw_only=True)
class MovedDenominator(Finding):
    """`by_output` says that the arms' own outputs decide which rows count."""

    rows: dict[str, int]
    by_output: bool


@dataclass(frozen=True, kw_only=True)
class SliceRegression(Finding):
    """`adjusted` says whether it stands once the number of slices is allowed for."""

    by_outcome: ClassVar[bool] = False

    key: str
    value: str
    difference: Difference
    adjusted: bool


@dataclass(frozen=True, kw_only=True)
class WeakestSlices(Finding):
    """`adjusted` says whether the weakness of any stands once the number of slices is allowed for."""

    by_outcome: ClassVar[bool] = False

    slices: tuple[tuple[str, str, Estimate], ...]
    adjusted: bool


@dataclass(frozen=True, kw_only=True)
class UnknownSlice(Finding):
    """A slice that names no column. `problem` says so, with the nearest name."""

    key: str
    problem: str


@dataclass(frozen=True, kw_only=True)
class Repeats(Finding):
    flip_share: float
    pass_k: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class MeasuredUsage(Finding):
    what: str
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Spent(Finding):
    """What a run paid, where that is not what its calls are `worth` at full price."""

    dollars: float
    worth: float


@dataclass(frozen=True, kw_only=True)
class Analysis(Finding):
    report: ReportAnalysis


@dataclass(frozen=True, kw_only=True)
class Sequential(Finding):
    test: SequentialTest


@dataclass(frozen=True, kw_only=True)
class Changed(Finding):
    by_outcome: ClassVar[bool] = False

    change: Change


@dataclass(frozen=True, kw_only=True)
class Remark(Finding):
    """A sentence from the run itself, such as what its fingerprints could not follow."""

    text: str
