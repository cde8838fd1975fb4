"""Calls and scores laid out by arm, case and repeat. A live sweep and a past run both come to this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from oryxnb._arms.axes import Arm
from oryxnb._engine.spec.when import passes
from oryxnb._store.work import CallRecord, ScoreRecord

ScoreState = Literal["done", "crashed", "skipped", "due"]


class CaseEvaluator(NamedTuple):
    """One evaluator on one case. `context` digests what it reads of the case besides the inputs."""

    name: str
    gates: tuple[int, ...]
    scorer: str
    context: str


@dataclass(slots=True, eq=False)
class Row:
    """One call, by its places in the table's arms and cases. `scores` runs parallel to `uses`.

    Attributes:
        wrong: Whether the call raised an exception that counts as a wrong answer.
    """

    arm: int
    case: int
    rep: int
    uses: tuple[CaseEvaluator, ...]
    call: CallRecord | None
    scores: list[ScoreRecord | None]
    wrong: bool = False

    @property
    def answered(self) -> bool:
        return self.call is not None and self.call.error is None

    @property
    def settled(self) -> bool:
        """Whether the target is not to be called for it again."""
        return self.call is not None and (self.call.error is None or self.wrong or self.call.given)

    def state(self, place: int) -> ScoreState:
        """Where one evaluator stands. A gate that has yet to run is taken to pass, so a bill is "up to"."""
        for gate in self.uses[place].gates:
            state, record = self.state(gate), self.scores[gate]
            if state == "due":
                return "due"
            if state != "done" or not (record and passes(value for _, value, _ in record.results)):
                return "skipped"
        record = self.scores[place]
        if record is None:
            return "due"
        return "done" if record.error is None else "crashed"

    def owed(self, place: int) -> bool:
        """Whether a confirmed run might yet run this evaluator here."""
        record, gates = self.scores[place], self.uses[place].gates
        if record is not None and record.error is None:
            return False
        return not gates or self.state(place) != "skipped" or any(self.owed(gate) for gate in gates)


@dataclass(frozen=True, kw_only=True)
class RowTable:
    """`cases` have a `name`, `inputs`, `expected_output` and `metadata`. Rows go by arm, case, then repeat."""

    arms: Sequence[Arm]
    cases: Sequence[Any]
    rows: Sequence[Row]
