"""The order in which a run takes its rows. Every order keeps the arms of a case together."""

from collections.abc import Collection
from itertools import chain

from oryxnb._engine.plan.blocks import blocks
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.stored import Stored
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._store import records


def _has_work(state: SweepState, stored: Stored, row: Row, free: Collection[str], *, may_spend: bool) -> bool:
    if not row.answered:
        return may_spend and not row.settled
    for place, use in enumerate(row.uses):
        if not row.owed(place):
            continue
        if may_spend or use.scorer in free:
            return True
        if (pointer := state.sharing.pointer(row, place)) and state.sharing.find(stored, pointer, use.scorer):
            return True
    # A pair whose outputs are both in is one row's work, and not the other's too.
    return any(
        pair.row is row
        and (not pair.judge.billed or (may_spend and not state.pair_closed(pair)))
        and state.pairs.owed(pair)
        for pair in state.pairs.of_row(row)
    )


def due(state: SweepState, *, billed: bool) -> list[Row]:
    """The rows with work to do; without `billed`, only with work that costs nothing."""
    free = {key for key, scorer in state.scorers.items() if not scorer.billed}
    with records.reading(state.spec.store) as reader:
        stored = Stored(reader, state.spec.root)
        rows = [r for r in state.rows if _has_work(state, stored, r, free, may_spend=billed and not state.closed(r))]
    if not rows:
        return []
    if state.sequential is not None or state.spec.race:
        rank = {case: place for place, case in enumerate(chain.from_iterable(blocks(state)))}
        return sorted(rows, key=lambda row: (rank[row.case], row.rep, row.arm))
    # At random, so that a run which is stopped holds a fair sample, however the case file is sorted.
    rank = {case: place for place, case in enumerate(state.shuffled_cases())}
    # Calls that failed before go last, so that a few bad cases cannot block the rest.
    return sorted(rows, key=lambda row: (row.call is not None and not row.answered, row.rep, rank[row.case], row.arm))


def for_check(state: SweepState, arm: int | None, case: int | None) -> tuple[Row, bool]:
    """The first call that is due, in the arm that knows least; else a stored one. And whether it has work due."""

    def asked_for(row: Row) -> bool:
        return arm in (None, row.arm) and case in (None, row.case)

    answered = [any(row.answered for row in state.rows_of(index)) for index in range(len(state.arms))]
    if rows := list(filter(asked_for, due(state, billed=True))):
        return min(rows, key=lambda r: (r.answered, r.call is not None, answered[r.arm], r.rep, r.case)), True
    return min(filter(asked_for, state.rows), key=lambda row: not row.answered), False
