"""The order in which a run processes its rows. Every order keeps the arms of a case together."""

from collections.abc import Collection
from itertools import chain
from typing import Any

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.shared_text import SharedText
from oryxnb._engine.plan.approval import ANY_WORK, Approval
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.record_loader import RecordLoader
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys, records
from oryxnb._store.work import WorkRecord


def should_verify(state: SweepState, record: WorkRecord | None, approval: Approval) -> bool:
    """Whether a stored record's work should be run again to see whether it is current."""
    action = state.freshness.action_for(record)
    return action == "rerun" or (action == "check" and approval.allows_checks)


def rows_to_check(state: SweepState, approval: Approval) -> set[Row]:
    """Return the rows that have a record for which `should_verify` is true."""
    unchecked = state.unchecked()
    return {row for row, record in unchecked.items() if should_verify(state, record, approval)}


def _has_work(
    state: SweepState, loader: RecordLoader, row: Row, free_keys: Collection[str], *, may_spend: bool
) -> bool:
    if not row.answered:
        return may_spend and not row.is_final
    for position, evaluator in enumerate(row.evaluators):
        if not row.needs_score(position):
            continue
        if may_spend or evaluator.evaluator_key in free_keys:
            return True
        if (pointer := state.sharing.pointer(row, position)) and state.equal_score(loader, row, position, pointer):
            return True
    # A pair with both outputs counts as work for only one of its two rows.
    return any(
        pair.row is row
        and (not pair.judge.billed or (may_spend and not state.is_pair_stopped(pair)))
        and state.pairs.unjudged(pair)
        for pair in state.pairs.of_row(row)
    )


def due_rows(state: SweepState, approval: Approval) -> list[Row]:
    """Return, in run order, the rows that have work which this approval allows."""
    free_keys = {key for key, evaluator in state.evaluators.items() if not evaluator.billed}
    needing_check = rows_to_check(state, approval)
    with records.reading(state.spec.store) as reader:
        loader = RecordLoader(reader, state.spec)
        rows = [
            row
            for row in state.rows
            if row in needing_check
            or _has_work(state, loader, row, free_keys, may_spend=approval.allows_checks and not state.is_stopped(row))
        ]
    if not rows:
        return []
    may_stop = state.sequential is not None or state.spec.race
    # The order is random, so that a stopped run has a fair sample however the case file is sorted.
    cases = chain.from_iterable(blocks(state)) if may_stop else state.shuffled_cases()
    rank = {case: index for index, case in enumerate(cases)}

    def arm_order(row: Row) -> int:
        """Order the arms so that each of any two goes first in half of the cases: the second may hit a cache."""
        shift, is_reversed = divmod(rank[row.case] + row.rep, 2)
        return (row.arm + shift) % len(state.arms) * (-1 if is_reversed else 1)

    if may_stop:
        return sorted(rows, key=lambda row: (rank[row.case], row.rep, arm_order(row)))
    # Calls that failed before go last, so that a few bad cases cannot block the rest.
    return sorted(
        rows, key=lambda row: (row.call is not None and not row.answered, row.rep, rank[row.case], arm_order(row))
    )


def all_tried(state: SweepState) -> bool:
    """Whether every call and every judge has been tried, on all but the arms that a race dropped."""
    judges = {key for key, evaluator in state.evaluators.items() if evaluator.billed}
    dropped = {index for index, arm in enumerate(state.arms) if arm.name in state.dropped}
    for row in state.rows:
        if row.arm in dropped:
            continue
        if row.call is None:
            return False
        if not (judges and row.answered):
            continue
        if any(
            case_evaluator.evaluator_key in judges and row.score_state(position) == "due"
            for position, case_evaluator in enumerate(row.evaluators)
        ):
            return False
    pairs = (
        pair for pair in state.pairs.all if pair.judge.billed and dropped.isdisjoint((pair.row.arm, pair.versus.arm))
    )
    return all(ordering.prefix in state.pairs.records for pair in pairs for ordering in state.pairs.orderings(pair))


def row_for_check(state: SweepState, arm: int | None, case: int | None) -> tuple[Row, bool]:
    """Return the row for `Sweep.check` to run, and whether it has work due.

    This is the first due call, preferring an arm that has no output yet. If nothing is due, it is a stored call.
    """

    def is_requested(row: Row) -> bool:
        return arm in (None, row.arm) and case in (None, row.case)

    has_output = [any(row.answered for row in state.rows_of(index)) for index in range(len(state.arms))]

    def priority(row: Row) -> tuple[int, ...]:
        return row.answered, row.call is not None, has_output[row.arm], row.rep, row.case, row.arm

    if rows := list(filter(is_requested, due_rows(state, ANY_WORK))):
        return min(rows, key=priority), True
    return min(filter(is_requested, state.rows), key=lambda row: not row.answered), False


def blocks(state: SweepState) -> list[list[int]]:
    """Return the cases in a seeded order, in blocks of one case, or of one cluster if there are clusters."""
    order, values = state.shuffled_cases(), _cluster_values(state.spec)
    if values is None:
        return [[case] for case in order]
    by_seed: dict[str, list[int]] = {}
    for case in order:
        # Seed by the cluster's name. Ordering by its first case would tend to put a large cluster first.
        seed = ("case", state.spec.cases[case].name) if values[case] in (None, "") else ("cluster", str(values[case]))
        by_seed.setdefault(keys.digest(*seed), []).append(case)
    return [by_seed[seed] for seed in sorted(by_seed)]


def _cluster_values(spec: Spec) -> list[Any] | None:
    if spec.shared_column:
        return SharedText.of(spec.shared_column, _column_values(spec, spec.shared_column)).texts
    return None if spec.cluster is None else _column_values(spec, spec.cluster)


def _column_values(spec: Spec, key: str) -> list[Any]:
    """Return each case's value of a metadata key, or else of a field of its input or its expected value."""
    if key in (metadata := spec.metadata()):
        return metadata[key]
    columns = spec.case_columns()
    for name in (key, f"{column_names.INPUT}_{key}"):
        if name in columns:
            return columns[name]
    raise SetupError(f"To stop early or race, cluster={key!r} must be a metadata key or input field of the cases.")
