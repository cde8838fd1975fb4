"""What the store remembers of a sweep by name, so that the next bill can say what changed."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from oryxnb._engine.plan.estimate import to_note
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.renames import owner
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys
from oryxnb._store.records import pack
from oryxnb._store.work import WorkRecord


def updates(state: SweepState, arms: Collection[int]) -> Iterator[tuple[str, bytes]]:
    """The new claims; and the notes, of these arms and of the evaluators, that differ from those in the store."""
    yield from state.claims.take_unsaved()
    for index in arms:
        yield from _arm_update(state, index)
    if arms:
        yield from _evaluator_updates(state)


def _note(
    state: SweepState, before: dict[str, Any] | None, identity: Identity, found: Sequence[WorkRecord], *, finished: bool
) -> dict[str, Any]:
    prices = to_note(identity, found)
    if before and all(record.error for record in found):  # Nothing has shown a price, and the next bill needs one.
        prices = {name: before.get(name) for name in prices}
    return {
        "manifest": identity.manifest,
        **prices,
        "since": None if finished or before is None else before.get("since") or before["manifest"],
        **({"cut_short": cut} if (cut := state.cut_short.get(identity)) else {}),
    }


def _arm_update(state: SweepState, index: int) -> Iterator[tuple[str, bytes]]:
    arm, rows = state.arms[index], state.rows_of(index)
    calls = [row.call for row in rows if row.call]
    was_finished = bool(arm.note and arm.note["key"] == arm.key and arm.note["finished"])
    finished = len(calls) == len(rows) if state.spec.has_all_cases else was_finished
    note = _note(state, arm.note, arm.identity, calls, finished=finished)
    if arm.has_calls and arm.note and arm.note["key"] != arm.key:  # This version was run before: it is an undo.
        note["since"] = None
    note |= {"key": arm.key, "repeats": state.spec.repeats, "finished": finished}
    if state.note_arm(index, note):
        yield pack(keys.note(state.spec.name, "arm", arm.name), note)
        yield owner(state.spec, arm.key, arm.name)


def _evaluator_updates(state: SweepState) -> Iterator[tuple[str, bytes]]:
    for name, places in state.scores_by_name.items():
        found = [record for row, place in places if (record := row.scores[place])]
        row, place = places[0]
        identity = state.scorers[row.uses[place].scorer].identity
        if not (found or identity in state.cut_short):
            continue
        finished = state.spec.has_all_cases and not any(
            row.answered and row.state(place) == "due" for row, place in places
        )
        note = _note(state, state.scorer_notes[name], identity, found, finished=finished)
        if state.note_scorer(name, note):
            yield pack(keys.note(state.spec.name, "scorer", name), note)
    for judge in state.pairs.judges:
        finished = state.spec.has_all_cases and not any(
            state.pairs.owed(p) for p in state.pairs.all if p.judge is judge
        )
        found = state.pairs.used(judge)
        note = _note(state, state.scorer_notes[judge.name], judge.identity, found, finished=finished) | {
            "key": judge.key
        }
        yield owner(state.spec, judge.key, judge.name)
        if (found or judge.identity in state.cut_short) and state.note_scorer(judge.name, note):
            yield pack(keys.note(state.spec.name, "scorer", judge.name), note)


def retirements(state: SweepState) -> Iterator[tuple[str, bytes]]:
    """Markers for the records that a reset or rescore sets aside. The records stay, for earlier runs."""
    for arm in state.arms:
        if arm.retiring:
            yield pack(keys.under(keys.RETIRED, arm.key, keys.new_id()), {"ids": arm.retiring})
