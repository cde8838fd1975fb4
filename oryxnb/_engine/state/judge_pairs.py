"""The pairs of outputs that `prefer` evaluators judge, and their judgements so far."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from oryxnb._core.codec import decode
from oryxnb._core.run_info import PairJudgement
from oryxnb._engine.spec.billing import BillingRegistry
from oryxnb._engine.spec.prefer import Prefer
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.identity import evaluator_identity
from oryxnb._engine.state.key_states import KeyedEvaluator
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.score_sharing import OutputHasher
from oryxnb._store import keys
from oryxnb._store.work import ScoreRecord


@dataclass(kw_only=True, eq=False)
class PairJudge(KeyedEvaluator):
    """A `prefer` evaluator."""

    prefer: Prefer


class CallPair(NamedTuple):
    """Two arms' calls for one case and repeat."""

    judge: PairJudge
    row: Row
    versus: Row

    @property
    def answered(self) -> bool:
        return self.row.answered and self.versus.answered


class OrderedPair(NamedTuple):
    """A pair in one order, which is one call of its judge. `prefix` is the same whichever arms gave the outputs."""

    prefix: str
    first: Row
    second: Row


def pair_judges(spec: Spec, claims: Claims, billings: BillingRegistry) -> Iterator[PairJudge]:
    for prefer in spec.preferences:
        subject, identity = prefer.subject, evaluator_identity(spec, prefer.subject)
        key = identity.key = claims.assign_key("pair judge", identity)
        billing = billings.of(key, identity.code, subject, subject, is_judge=prefer.rubric is not None)
        yield PairJudge(name=prefer.name, subject=subject, prefer=prefer, identity=identity, key=key, billing=billing)


class CallPairs:
    """Every pair of calls that a sweep's `prefer` evaluators compare.

    Attributes:
        records: The current judgement of each `OrderedPair`, by its prefix.
    """

    def __init__(
        self, spec: Spec, judges: Iterable[PairJudge], by_arm: Sequence[Sequence[Row]], outputs: OutputHasher
    ) -> None:
        self.judges, self._spec, self._outputs = list(judges), spec, outputs
        self.records: dict[str, ScoreRecord] = {}
        self.all: list[CallPair] = []
        self._by_row = defaultdict[Row, list[CallPair]](list)
        self._digests: dict[str, str] = {}
        self._names = [target.arm.name for target in spec.targets]
        for judge in self.judges:
            for arm, versus in judge.prefer.arm_pairs(self._names, spec.baseline):
                versus_rows = {(row.case, row.rep): row for row in by_arm[self._names.index(versus)]}
                for row in by_arm[self._names.index(arm)]:
                    if versus_row := versus_rows.get((row.case, row.rep)):
                        self.all.append(pair := CallPair(judge, row, versus_row))
                        self._by_row[row].append(pair)
                        self._by_row[versus_row].append(pair)

    def of_row(self, row: Row) -> Sequence[CallPair]:
        return self._by_row.get(row, ())

    def _digest(self, row: Row) -> str:
        assert row.call is not None
        if row.call.id not in self._digests:
            self._digests[row.call.id] = self._outputs.digest(row.arm, row.call.output, *row.call.hidden)
        return self._digests[row.call.id]

    def orderings(self, pair: CallPair) -> list[OrderedPair]:
        """Return the orders in which to judge a pair: none if an output is missing or the two are equal."""
        if not pair.answered or self._digest(pair.row) == self._digest(pair.versus):
            return []
        assert pair.row.call is not None
        inputs = keys.inputs_of(pair.row.call.key)
        both = [
            OrderedPair(keys.pair(pair.judge.key, inputs, self._digest(first), self._digest(second)), first, second)
            for first, second in ((pair.row, pair.versus), (pair.versus, pair.row))
        ]
        # A single order is chosen by its digest, so that position bias favours neither arm.
        return both if pair.judge.prefer.swap else [min(both, key=lambda ordering: ordering.prefix)]

    def unjudged(self, pair: CallPair) -> list[OrderedPair]:
        """Return the orders of a pair that have no judgement yet, or whose judge failed."""
        return [
            ordering
            for ordering in self.orderings(pair)
            if (record := self.records.get(ordering.prefix)) is None or record.error
        ]

    def records_in_use(self, judge: PairJudge | None = None) -> list[ScoreRecord]:
        """Return the distinct judgement records in use, for one judge or for all."""
        pairs = (pair for pair in self.all if judge in (None, pair.judge))
        prefixes = dict.fromkeys(ordering.prefix for pair in pairs for ordering in self.orderings(pair))
        return [self.records[prefix] for prefix in prefixes if prefix in self.records]

    def judgements(self) -> Iterator[PairJudgement]:
        """Yield the outcome of each pair whose calls have both been tried."""
        for pair in self.all:
            if pair.row.call and pair.versus.call:
                yield self._judgement(pair)

    def _judgement(self, pair: CallPair) -> PairJudgement:
        judgement = partial(
            PairJudgement,
            name=pair.judge.name,
            case_name=str(self._spec.cases[pair.row.case].name),
            rep=pair.row.rep,
            arm=self._names[pair.row.arm],
            versus=self._names[pair.versus.arm],
        )
        calls = [row.call for row in (pair.row, pair.versus) if row.call]
        if not pair.answered:
            return judgement(unmeasured="call", error=calls[0].error or calls[1].error)
        judgement = partial(judgement, lengths=(_length(calls[0].output), _length(calls[1].output)))
        if not (orderings := self.orderings(pair)):
            return judgement(equal=True)
        stored = [self.records[ordering.prefix] for ordering in orderings if ordering.prefix in self.records]
        if error := next((record.error for record in stored if record.error), None):
            return judgement(unmeasured="judge", error=error)
        if len(stored) < len(orderings):
            return judgement(unmeasured="due")
        answers = [record.results[0] for record in stored]
        return judgement(
            choices=tuple(choice for _, choice, _ in answers),
            reasons=tuple(reason for _, _, reason in answers),
            arm_first=orderings[0].first is pair.row,
        )


def _length(output: Any) -> int:
    return len(output if isinstance(output, str) else str(decode(output)))
