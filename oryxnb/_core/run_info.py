"""Information about a run that is not in its frame. The engine writes these classes and the analysis reads them.

They are saved with results and in the run history, so a field is only ever added, with a default.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

# The columns of `scorers.fields`: the share of an output's fields that are right, and one for each field.
FIELDS = "fields"
FIELD_PREFIX = f"{FIELDS}."

StopCause = Literal["stopped", "interrupted", "max_cost", "limit", "failure_rate", "store", "early"]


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
class EvaluatorInfo:
    """One evaluator of a sweep.

    Attributes:
        columns: The frame columns that it filled, without their `_reason` columns.
        billed: Whether it is a judge, or otherwise costs money.
        crashes: Rows on which it raised; `first_crash` is the first message.
        declined: Rows on which it ran and gave no verdict; `why_declined` says why, where that is known.
        skipped: Rows that its `when` condition excluded.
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
    why_declined: str | None = None


@dataclass(frozen=True, kw_only=True)
class SequentialTest:
    """The state of a `stop_early=True` run, whose claims rest on this test.

    Attributes:
        stopped: Whether the evidence ended the run. If not, differences are tested at `final_alpha`.
        cases: Length of the finished prefix that the test read.
        evidence: The e-value of each comparison, as (arm, versus, e-value).
        threshold: The e-value at which a comparison is decided.
        unused_cases: Cases past the prefix that have rows, because they were in progress or stored. No statistic
            includes them.
    """

    stopped: bool
    cases: int
    planned_cases: int
    calls_saved: int
    evidence: tuple[tuple[str, str, float], ...]
    threshold: float
    final_alpha: float = 0.04
    unused_cases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ReportAnalysis:
    """The output of a pydantic-evals report evaluator for one arm: a JSON analysis, or an error."""

    arm: str
    name: str
    analysis: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Subset:
    """How a result's cases were taken from a larger set.

    Attributes:
        how: "limit" is the start of the seeded order, and so a random sample. "only" is cases picked by name,
            and "outcome" cases picked for how an arm did on them.
        of: The size of the whole set, where that is known.
        detail: The filter that picked them, such as "failures in v2".
    """

    how: Literal["limit", "only", "outcome"]
    cases: int
    of: int | None = None
    detail: str = ""

    @property
    def random(self) -> bool:
        return self.how == "limit"


@dataclass(frozen=True, kw_only=True)
class Tries:
    """The versions of arms that have had a whole run on a result's cases, against its baseline.

    Attributes:
        count: The number of tries. With no baseline it is one less than `versions`, since the first was no try.
        numbers: Which version each of the result's arms is, from 1. The baseline is none, nor is a partial run.
    """

    count: int
    versions: int
    numbers: dict[str, int] = field(default_factory=dict)

    @property
    def factor(self) -> int:
        """The multiplier of a gain's p-value. It is 1 if every try is in the result, which Holm's method covers."""
        return max(self.count, 1) if self.versions > len(set(self.numbers.values())) else 1


@dataclass(frozen=True, kw_only=True)
class Gain:
    """How an arm did against another on the working cases, or on the holdout.

    Attributes:
        value: Its difference from `versus`, or on a preference its score. With no `versus`, it is the arm's own value.
        text: That value with its unit.
        outcome: What that verdict says of the arm. It is "better" only if nothing blocks the win.
        unchecked: Whether that result was not proven current.
    """

    arm: str
    versus: str | None
    value: float
    text: str
    outcome: Literal["better", "worse", "not settled"]
    unchecked: bool = False
    run_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """A sweep's held-out cases, as seen from a result on them or on the working cases.

    Attributes:
        tuned: How many of the `cases` have the inputs of a case in an ordinary run.
        left_out: How many more were not run for that reason.
        uses: In a result on the holdout, the different comparisons made there so far. Otherwise 0.
        gains: The figures of this result's arms on the other side.
        lone_arm: Whether the sweep has one arm, so that a run on the holdout has nothing to compare it with.
    """

    cases: int
    tuned: int = 0
    left_out: int = 0
    uses: int = 0
    gains: tuple[Gain, ...] = ()
    lone_arm: bool = False

    @property
    def can_confirm(self) -> bool:
        """Whether this is a result on the working cases, and some held-out cases are untouched."""
        return not self.uses and self.tuned < self.cases


Choice = Literal["first", "second", "tie"]


@dataclass(frozen=True, kw_only=True, slots=True)
class PairJudgement:
    """A pairwise judge's answer on two arms' outputs for one case.

    Attributes:
        name: The name of the `prefer` evaluator.
        choices: The judge's answer with `arm` shown first, then, with `swap`, its answer with `versus` shown first.
            Empty where the outputs are `equal`, or the pair is `unmeasured`. `reasons` has one entry per choice.
        unmeasured: Why there is no answer: a "call" failed, the "judge" crashed or could not be read, or it is
            "due". `error` has the message.
        lengths: The lengths of `arm`'s output and `versus`'s output, in characters.
        arm_first: Whether the first of `choices` was given with `arm` shown first. Only `swap=False` makes it false.
    """

    name: str
    case_name: str
    rep: int
    arm: str
    versus: str
    choices: tuple[Choice, ...] = ()
    reasons: tuple[str | None, ...] = ()
    equal: bool = False
    unmeasured: Literal["call", "judge", "due"] | None = None
    error: str | None = None
    lengths: tuple[int, int] = (0, 0)
    arm_first: bool = True


@dataclass(frozen=True, kw_only=True, slots=True)
class PairLabel:
    """A human label on a pair in the random sample. `score` is 1 if `arm` wins, 0 if `versus` wins, or 0.5."""

    name: str
    case_name: str
    rep: int
    arm: str
    versus: str
    score: float


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """Everything about a result that is not a row. The defaults describe an external frame.

    Attributes:
        arms: Every arm in declared order, those with no rows yet included.
        parts: The columns that hold "input", "expected" and "output".
        planned_calls: Rows that a complete run has. The frame has only the calls that were tried.
        stop: Why the run ended before completing its plan; `stop_detail` explains it in a sentence.
        new_usage: Target calls made by this run, failed attempts included.
        stored_usage: Target calls that were read from the store.
        holdout: Names of the cases that are marked to be withheld. They have no rows.
        withheld: What is known about the whole holdout, if there is one.
        tries: What the history knew of earlier versions. None if the result has no history.
        unchecked: The number of stored rows that were not proven current. `made` is when the latest was produced.
        untracked: The dependencies that could not be read, which is why those rows need a check.
        fingerprints: A digest of each arm's code and parameters.
        judge_noise: The noise ceiling that `probe_judge` measured, by column.
        notes: Other warnings, a sentence each.
        added: The frame's name for each of `column_names.RENAMEABLE` that it has. A user's column keeps its name.
        spent: Dollars that this run actually paid, excluding replayed requests; None if that is unknown.
        subset: How the cases were taken, if they are not all of the sweep's.
        dropped: For each arm that a race stopped calling, the cases that it had run.
        preferences: The `prefer` evaluators. `pairs` has their judgements.
        pair_labels: Human preferences, filled in from the label files.
        judge_sd: For each column in `judge_noise`, the standard deviation of one output's repeated scores.
        count_as_wrong: The names of the exception types that count as a wrong answer.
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
    scorers: tuple[EvaluatorInfo, ...] = ()
    analyses: tuple[ReportAnalysis, ...] = ()
    sequential: SequentialTest | None = None
    judge_noise: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    run_id: str | None = None
    added: dict[str, str] = field(default_factory=dict)
    spent: float | None = None
    subset: Subset | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    preferences: tuple[EvaluatorInfo, ...] = ()
    pairs: tuple[PairJudgement, ...] = ()
    pair_labels: tuple[PairLabel, ...] = ()
    judge_sd: dict[str, float] = field(default_factory=dict)
    count_as_wrong: tuple[str, ...] = ()
    unchecked: int = 0
    made: str | None = None
    tries: Tries | None = None
    withheld: Holdout | None = None
