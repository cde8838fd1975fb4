"""Stores a note on each arm and evaluator as it last ran, so that the next bill can say what changed.

Notes are stored by the sweep's name and the arm's or evaluator's name, so they survive edits to the code.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from oryxnb._engine.plan.estimate import price_note_fields
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.key_states import owner_record
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys
from oryxnb._store.records import pack
from oryxnb._store.work import WorkRecord


def updates(state: SweepState, arms: Collection[int]) -> Iterator[tuple[str, bytes]]:
    """Yield the records to store: new claims, and any changed notes of these arms and of the evaluators."""
    yield from state.claims.take_unsaved()
    for index in arms:
        yield from _arm_update(state, index)
    if arms:
        yield from _evaluator_updates(state)


def _build_note(
    state: SweepState, before: dict[str, Any] | None, identity: Identity, work: Sequence[WorkRecord], *, finished: bool
) -> dict[str, Any]:
    prices = price_note_fields(identity, work)
    if before and all(record.error for record in work):
        # No call succeeded, so keep the previous price for the next bill.
        prices = {name: before.get(name) for name in prices}
    # "since" is the manifest of the last version that finished, if this version has not.
    note = {"manifest": identity.manifest, **prices, "since": None}
    if not finished and before is not None:
        note["since"] = before.get("since") or before["manifest"]
    if cut_short := state.cut_short.get(identity):
        note["cut_short"] = cut_short
    return note


def _arm_update(state: SweepState, index: int) -> Iterator[tuple[str, bytes]]:
    arm, rows = state.arms[index], state.rows_of(index)
    calls = [row.call for row in rows if row.call]
    was_finished = bool(arm.note and arm.note["key"] == arm.key and arm.note["finished"])
    finished = len(calls) == len(rows) if state.spec.has_all_cases else was_finished
    # A live arm may take this name later, and a logged cost is no estimate of its price.
    priced = calls if arm.target.outputs is None else []
    note = _build_note(state, arm.note, arm.identity, priced, finished=finished)
    if arm.has_calls and arm.note and arm.note["key"] != arm.key:  # This version ran before, so an edit was reverted.
        note["since"] = None
    note |= {"key": arm.key, "repeats": state.spec.repeats, "finished": finished}
    if note != arm.note:
        arm.note = note
        yield pack(keys.note(state.spec.name, "arm", arm.name), note)
        yield owner_record(state.spec, arm.key, arm.name)


def _evaluator_updates(state: SweepState) -> Iterator[tuple[str, bytes]]:
    for name, cells in state.scores_by_name.items():
        scores = [record for row, position in cells if (record := row.scores[position])]
        identity = state.evaluators[cells.first_evaluator_key].identity
        if not (scores or identity in state.cut_short):
            continue
        finished = state.spec.has_all_cases and not any(
            row.answered and row.score_state(position) == "due" for row, position in cells
        )
        note = _build_note(state, state.evaluator_notes[name], identity, scores, finished=finished)
        if note != state.evaluator_notes[name]:
            state.evaluator_notes[name] = note
            yield pack(keys.note(state.spec.name, "scorer", name), note)
    for judge in state.pairs.judges:
        finished = state.spec.has_all_cases and not any(
            state.pairs.unjudged(pair) for pair in state.pairs.all if pair.judge is judge
        )
        scores = state.pairs.records_in_use(judge)
        note = _build_note(state, state.evaluator_notes[judge.name], judge.identity, scores, finished=finished)
        note["key"] = judge.key
        yield owner_record(state.spec, judge.key, judge.name)
        if (scores or judge.identity in state.cut_short) and note != state.evaluator_notes[judge.name]:
            state.evaluator_notes[judge.name] = note
            yield pack(keys.note(state.spec.name, "scorer", judge.name), note)


def invalidation_markers(state: SweepState) -> Iterator[tuple[str, bytes]]:
    """Yield markers for the records that a reset or rescore invalidates.

    The records themselves are kept, because earlier runs refer to them.
    """
    for arm in state.arms:
        if arm.newly_invalidated:
            yield pack(keys.under(keys.RETIRED, arm.key, keys.new_id()), {"ids": arm.newly_invalidated})
