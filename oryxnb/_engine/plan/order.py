"""The order in which a run takes its rows. Every order keeps the arms of a case together."""

from collections.abc import Collection
from itertools import chain
from typing import Any

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.shared_text import SharedText
from oryxnb._core.typed_columns import spread
from oryxnb._engine.plan.approval import ANY_WORK, Approval
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.stored import Stored
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys, records
from oryxnb._store.work import WorkRecord


def is_to_run(state: SweepState, record: WorkRecord | None, approval: Approval) -> bool:
    """Whether stored work is to be run again, to see whether it is current."""
    doubt = state.freshness.doubt(record)
    return doubt == "rerun" or (doubt == "check" and approval.checks)


def to_check(state: SweepState, approval: Approval) -> set[Row]:
    """The rows that have such work."""
    unchecked = state.unchecked()
    return {row for row, record in unchecked.items() if is_to_run(state, record, approval)}


def _has_work(state: SweepState, stored: Stored, row: Row, free: Collection[str], *, may_spend: bool) -> bool:
    if not row.answered:
        return may_spend and not row.settled
    for place, use in enumerate(row.uses):
        if not row.owed(place):
            continue
        if may_spend or use.scorer in free:
            return True
        if (pointer := state.sharing.pointer(row, place)) and state.equal_score(stored, row, place, pointer):
            return True
    # A pair whose outputs are both in is one row's work, and not the other's too.
    return any(
        pair.row is row
        and (not pair.judge.billed or (may_spend and not state.pair_closed(pair)))
        and state.pairs.owed(pair)
        for pair in state.pairs.of_row(row)
    )


def due(state: SweepState, approval: Approval) -> list[Row]:
    """The rows with work that this approval lets a run do or try."""
    free, checked = {key for key, scorer in state.scorers.items() if not scorer.billed}, to_check(state, approval)
    with records.reading(state.spec.store) as reader:
        stored = Stored(reader, state.spec)
        rows = [
            row
            for row in state.rows
            if row in checked
            or _has_work(state, stored, row, free, may_spend=approval.checks and not state.closed(row))
        ]
    if not rows:
        return []
    may_stop = state.sequential is not None or state.spec.race
    # At random, so that a run which is stopped holds a fair sample, however the case file is sorted.
    rank = {
        case: n for n, case in enumerate(chain.from_iterable(blocks(state)) if may_stop else state.shuffled_cases())
    }

    def turn(row: Row) -> int:
        """Of any two arms, each goes first in half of the cases. The second may gain from a cache."""
        shift, is_reversed = divmod(rank[row.case] + row.rep, 2)
        return (row.arm + shift) % len(state.arms) * (-1 if is_reversed else 1)

    if may_stop:
        return sorted(rows, key=lambda row: (rank[row.case], row.rep, turn(row)))
    # Calls that failed before go last, so that a few bad cases cannot block the rest.
    return sorted(rows, key=lambda row: (row.call is not None and not row.answered, row.rep, rank[row.case], turn(row)))


def all_tried(state: SweepState) -> bool:
    """Whether every call and every judge has been tried, on all but the arms that a race dropped."""
    judges = {key for key, scorer in state.scorers.items() if scorer.billed}
    dropped = {index for index, arm in enumerate(state.arms) if arm.name in state.dropped}
    for row in state.rows:
        if row.arm in dropped:
            continue
        if row.call is None:
            return False
        uses = enumerate(row.uses) if judges and row.answered else ()
        if any(use.scorer in judges and row.state(place) == "due" for place, use in uses):
            return False
    pairs = (p for p in state.pairs.all if p.judge.billed and dropped.isdisjoint((p.row.arm, p.versus.arm)))
    return all(showing.prefix in state.pairs.records for pair in pairs for showing in state.pairs.showings(pair))


def for_check(state: SweepState, arm: int | None, case: int | None) -> tuple[Row, bool]:
    """The first call that is due, in the arm that knows least; else a stored one. And whether it has work due."""

    def asked_for(row: Row) -> bool:
        return arm in (None, row.arm) and case in (None, row.case)

    answered = [any(row.answered for row in state.rows_of(index)) for index in range(len(state.arms))]
    if rows := list(filter(asked_for, due(state, ANY_WORK))):
        return min(rows, key=lambda r: (r.answered, r.call is not None, answered[r.arm], r.rep, r.case, r.arm)), True
    return min(filter(asked_for, state.rows), key=lambda row: not row.answered), False


def blocks(state: SweepState) -> list[list[int]]:
    """The cases in a seeded order: one to a block or, where they have clusters, a whole cluster to a block."""
    order, values = state.shuffled_cases(), _clusters(state.spec)
    if values is None:
        return [[case] for case in order]
    found: dict[str, list[int]] = {}
    for case in order:
        # Seeded by the cluster's name: by its first case, a large cluster would tend to come first.
        seed = ("case", state.spec.cases[case].name) if values[case] in (None, "") else ("cluster", str(values[case]))
        found.setdefault(keys.digest(*seed), []).append(case)
    return [found[seed] for seed in sorted(found)]


def _clusters(spec: Spec) -> list[Any] | None:
    if spec.shared_column:
        return SharedText.of(spec.shared_column, _values(spec, spec.shared_column)).texts
    return None if spec.cluster is None else _values(spec, spec.cluster)


def _values(spec: Spec, key: str) -> list[Any]:
    """Each case's value of a metadata key, or else of a field of its input or its expected value."""
    if key in (metadata := spec.metadata()):
        return metadata[key]
    columns = spread(column_names.INPUT, [case.inputs for case in spec.cases])
    columns |= spread(column_names.EXPECTED, [case.expected_output for case in spec.cases])
    for name in (key, f"{column_names.INPUT}_{key}"):
        if name in columns:
            return columns[name]
    raise SetupError(f"To stop early or race, cluster={key!r} must be a metadata key or input field of the cases.")
