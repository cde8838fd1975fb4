"""The order in which a run takes its rows. Every order keeps the arms of a case together."""

from oryxnb._engine.ledger import Ledger
from oryxnb._engine.sheet import Row
from oryxnb._store import keys


def shuffled_cases(ledger: Ledger) -> list[int]:
    """A random order, seeded by the inputs: adding or moving cases leaves the others' order as it was."""
    first = ledger.rows_of(0)[:: ledger.spec.repeats]
    return sorted(range(len(first)), key=lambda case: keys.digest("order", ledger.slot(first[case])))


def due(ledger: Ledger, *, billed: bool) -> list[Row]:
    """The rows with work to do; without `billed`, only with work that costs nothing."""
    billed = billed and not ledger.stopped_early
    allowed = {key for key, scorer in ledger.scorers.items() if billed or not scorer.billed}
    rows = [
        row
        for row in ledger.rows
        if (
            any(use.scorer in allowed and row.owed(place) for place, use in enumerate(row.uses))
            if row.answered
            else billed
        )
    ]
    # At random, so that a run which is stopped holds a fair sample, however the case file is sorted.
    rank = {case: place for place, case in enumerate(shuffled_cases(ledger))} if rows else {}
    if ledger.sequential is not None:
        return sorted(rows, key=lambda row: (rank[row.case], row.rep, row.arm))
    # Calls that failed before go last, so that a few bad cases cannot block the rest.
    return sorted(rows, key=lambda row: (row.call is not None and not row.answered, row.rep, rank[row.case], row.arm))


def for_check(ledger: Ledger, arm: int | None) -> Row:
    """The first call that is due, in the arm that knows least. If none is due, a stored one."""
    answered = [any(row.answered for row in ledger.rows_of(index)) for index in range(len(ledger.arms))]
    rows = [row for row in due(ledger, billed=True) if arm in (None, row.arm)]
    if not rows:
        return next((row for row in ledger.rows_of(arm or 0) if row.answered), ledger.rows_of(arm or 0)[0])
    return min(rows, key=lambda row: (row.answered, row.call is not None, answered[row.arm], row.rep, row.case))
