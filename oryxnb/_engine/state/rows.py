"""Calls and scores arranged by arm, case and repeat, for both a live sweep and a past run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from oryxnb._arms.axes import Arm
from oryxnb._engine.spec.when import passes
from oryxnb._store.work import CallRecord, ScoreRecord

ScoreState = Literal["done", "crashed", "skipped", "due"]


class CaseEvaluator(NamedTuple):
    """One evaluator on one case.

    Attributes:
        gates: The positions, among the case's evaluators, of the checks that must pass first.
        evaluator_key: The key under which the evaluator's scores are stored.
        context: A digest of the fields of the case that the evaluator reads, other than the inputs.
    """

    name: str
    gates: tuple[int, ...]
    evaluator_key: str
    context: str


@dataclass(slots=True, eq=False)
class Row:
    """One arm's call on one case, in one repeat, with its scores.

    Attributes:
        arm: An index into the table's arms.
        case: An index into the table's cases.
        scores: The score record of each of `evaluators`, by position.
        wrong: Whether the call raised an exception that counts as a wrong answer.
    """

    arm: int
    case: int
    rep: int
    evaluators: tuple[CaseEvaluator, ...]
    call: CallRecord | None
    scores: list[ScoreRecord | None]
    wrong: bool = False

    @property
    def answered(self) -> bool:
        """Whether the call has been made and returned an output."""
        return self.call is not None and self.call.error is None

    @property
    def is_final(self) -> bool:
        """Whether the call's outcome is final, so that the target will not be called again for this row."""
        return self.call is not None and (self.call.error is None or self.wrong or self.call.given)

    def score_state(self, position: int) -> ScoreState:
        """Return the state of one evaluator's score.

        A gating check that has not run yet is assumed to pass, so a bill gives an upper bound.
        """
        for gate in self.evaluators[position].gates:
            state, record = self.score_state(gate), self.scores[gate]
            if state == "due":
                return "due"
            if state != "done" or not (record and passes(value for _, value, _ in record.results)):
                return "skipped"
        record = self.scores[position]
        if record is None:
            return "due"
        return "done" if record.error is None else "crashed"

    def needs_score(self, position: int) -> bool:
        """Whether a confirmed run might still run this evaluator on this row."""
        record, gates = self.scores[position], self.evaluators[position].gates
        if record is not None and record.error is None:
            return False
        return not gates or self.score_state(position) != "skipped" or any(self.needs_score(gate) for gate in gates)


class ScoreCells:
    """The scores of one column. Iterating gives the row and the evaluator's position of each."""

    def __init__(self) -> None:
        # Two lists take far less memory than a pair for each score.
        self.rows: list[Row] = []
        self.positions: list[int] = []

    def __iter__(self) -> Iterator[tuple[Row, int]]:
        return zip(self.rows, self.positions, strict=True)

    @property
    def first_evaluator_key(self) -> str:
        return self.rows[0].evaluators[self.positions[0]].evaluator_key


@dataclass(frozen=True, kw_only=True)
class RowTable:
    """Rows in order of arm, case and repeat, with the arms and cases that they refer to.

    Each case has a `name`, `inputs`, `expected_output` and `metadata`.
    """

    arms: Sequence[Arm]
    cases: Sequence[Any]
    rows: Sequence[Row]
