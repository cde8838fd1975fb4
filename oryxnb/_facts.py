"""What is known about a run beyond its frame. The engine writes these and the analysis reads them.

They are saved with results and in the run history, so a field is only ever added, with a default.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

StopCause = Literal["stopped", "interrupted", "max_cost", "failure_rate", "store", "early"]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Measured use of a group of calls. None means not measured, which is not zero."""

    calls: int = 0
    priced_calls: int = 0
    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class ScorerFacts:
    """One evaluator of a sweep.

    Attributes:
        columns: The frame columns that it filled, without their `_reason` columns.
        billed: Whether it is a judge, or otherwise costs money.
        crashes: Rows on which it raised; `first_crash` is the first message.
        declined: Rows on which it ran and gave no verdict.
        skipped: Rows that `when` kept from it.
        pending: Outputs that it has yet to score.
    """

    name: str
    fingerprint: str = ""
    columns: tuple[str, ...] = ()
    billed: bool = False
    rubric: str | None = None
    crashes: int = 0
    first_crash: str | None = None
    declined: int = 0
    skipped: int = 0
    pending: int = 0


@dataclass(frozen=True, kw_only=True)
class SequentialTest:
    """The state of a `stop_early=True` run, whose claims rest on this test.

    Attributes:
        stopped: Whether the evidence ended the run. If not, differences are tested at `final_alpha`.
        cases: Length of the finished prefix that the test read.
        evidence: The e-value of each comparison, as (arm, versus, e-value).
        threshold: The e-value at which a comparison is decided.
    """

    stopped: bool
    cases: int
    planned_cases: int
    calls_saved: int
    evidence: tuple[tuple[str, str, float], ...]
    threshold: float
    final_alpha: float = 0.04


@dataclass(frozen=True, kw_only=True)
class ReportAnalysis:
    """What a pydantic-evals report evaluator gave for one arm: a JSON analysis, or an error."""

    arm: str
    name: str
    analysis: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """Everything about a result that is not a row. The defaults describe a frame from elsewhere.

    Attributes:
        arms: Every arm in declared order, those with no rows yet included.
        parts: The columns that hold "input", "expected" and "output".
        planned_calls: Rows that a complete run has. The frame has only the calls that were tried.
        stop: Why the run ended before its plan did; `stop_detail` says so in a sentence.
        new_usage: Target calls made by this run, failed attempts included.
        stored_usage: Target calls that were read from the store.
        holdout: Names of the cases that were withheld from every arm. They have no rows.
        untracked: What the fingerprints could not follow, a sentence each.
        fingerprints: A digest of each arm's code and parameters.
        judge_noise: The noise ceiling that `probe_judge` measured, by column.
        notes: Other warnings, a sentence each.
    """

    arms: tuple[str, ...] = ()
    axes: tuple[str, ...] = ()
    parts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    complete: bool = True
    planned_calls: int | None = None
    stop: StopCause | None = None
    stop_detail: str | None = None
    new_calls: int = 0
    cached_calls: int = 0
    new_usage: Usage | None = None
    stored_usage: Usage | None = None
    new_judge_usage: Usage | None = None
    stored_judge_usage: Usage | None = None
    holdout: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()
    fingerprints: dict[str, str] = field(default_factory=dict)
    scorers: tuple[ScorerFacts, ...] = ()
    analyses: tuple[ReportAnalysis, ...] = ()
    sequential: SequentialTest | None = None
    judge_noise: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    run_id: str | None = None
