"""Builds the bill of a finished sweep that has gained a few cases, without reading its records."""

from collections.abc import Sequence
from dataclasses import replace

from oryxnb._engine.plan.bill import Bill, Line
from oryxnb._engine.plan.itemize import build_bill
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys
from oryxnb._store.disk import Reader

_MAX_CALLS = 2_000


def with_added_cases(finished: Bill, spec: Spec, added: Sequence[int], reader: Reader) -> Bill | None:
    """Return what `build_bill` would for the whole sweep, or None if that requires reading the records.

    Args:
        finished: The bill without the added cases.
        added: The indexes of the added cases.
    """
    has_case_evaluators = any(case.evaluators for case in spec.cases)
    borrows_a_price = len({line.price is None for line in finished.arms}) > 1
    if not finished.is_empty or has_case_evaluators or borrows_a_price or len(added) * len(spec.targets) > _MAX_CALLS:
        return None
    state = SweepState(spec, added=added)
    # A case that was renamed, or has the same inputs as another, may have calls already.
    inputs = [keys.inputs_part(state.inputs[case]) for case in added]
    if any(reader.count(keys.under(keys.CALL, arm.key, part)) for arm in state.arms for part in inputs):
        return None
    due = build_bill(state, spec.baseline)
    return replace(
        due,
        arms=_with_stored_totals(due.arms, finished.arms),
        evaluators=_with_stored_totals(due.evaluators, finished.evaluators),
        hosts=finished.hosts,
        price_notes=finished.price_notes,
    )


def _with_stored_totals(due: Sequence[Line], finished: Sequence[Line]) -> tuple[Line, ...]:
    """Copy the stored counts and the prices from the finished bill's lines to the due lines."""
    pairs = zip(due, finished, strict=True)
    return tuple(replace(line, stored=old.stored, price=old.price, source=old.source) for line, old in pairs)
