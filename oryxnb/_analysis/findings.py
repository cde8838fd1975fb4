"""What the rules can find. A finding is data: every rendering takes its words from one place."""

import re
from dataclasses import dataclass
from typing import Literal

from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.settings import Change
from oryxnb._analysis.study import Comparison
from oryxnb._facts import ReportAnalysis, SequentialTest, StopCause, Usage

# "count" stands above the rates. The rest follow them, most serious first.
Level = Literal["count", "serious", "warning", "note"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing to know about a result.

    Attributes:
        metric: The label of the metric that it is about.
        cases: The names of the cases that it counts.
        blocks: Whether it rules out a clean win for `arm`, or for every arm if `arm` is None.
    """

    level: Level = "note"
    arm: str | None = None
    metric: str | None = None
    cases: tuple[str, ...] = ()
    blocks: bool = False

    @property
    def kind(self) -> str:
        """A stable name for the type, such as "over_budget"."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()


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
    arms: tuple[str, ...]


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
class HeldOut(Finding):
    pass


@dataclass(frozen=True, kw_only=True)
class Synthetic(Finding):
    estimates: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Incomplete(Finding):
    tried: int
    planned: int | None
    cause: StopCause | None
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class NotMeasured(Finding):
    absent: str | None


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
    versus: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Saturated(Finding):
    value: float
    lone: bool


@dataclass(frozen=True, kw_only=True)
class MovedDenominator(Finding):
    rows: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class SliceRegression(Finding):
    """`adjusted` says whether it stands once the number of slices is allowed for."""

    key: str
    value: str
    versus: str
    difference: Difference
    adjusted: bool


@dataclass(frozen=True, kw_only=True)
class WeakestSlices(Finding):
    slices: tuple[tuple[str, str, Estimate], ...]


@dataclass(frozen=True, kw_only=True)
class Repeats(Finding):
    flip_share: float
    pass_k: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class MeasuredUsage(Finding):
    what: str
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Analysis(Finding):
    report: ReportAnalysis


@dataclass(frozen=True, kw_only=True)
class Sequential(Finding):
    test: SequentialTest


@dataclass(frozen=True, kw_only=True)
class Changed(Finding):
    change: Change


@dataclass(frozen=True, kw_only=True)
class Remark(Finding):
    """A sentence from the run itself, such as what its fingerprints could not follow."""

    text: str
