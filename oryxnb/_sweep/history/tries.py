"""What a sweep's history adds to a result: its tries, and what is known about its holdout."""

import dataclasses
import heapq
from collections.abc import Sequence
from typing import Any

from oryxnb._cases.holdout import groups_of, with_their_groups
from oryxnb._core.run_info import Holdout, RunInfo, Tries
from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import case_sets, keys, records, runs
from oryxnb._store.case_sets import CaseSets
from oryxnb._store.runs import RunRecord
from oryxnb._store.tries import ArmVersion, Lineup, Series, count_uses, runs_on

MAX_FILES = 50
_SAMPLED_CASES = 256


def arm_entries(state: SweepState) -> dict[str, dict[str, Any]]:
    """Describe each arm for the history, as in `RunRecord.arms`."""
    # The lowest digests, so that the sample stays much the same as cases are added or removed.
    sampled = set(heapq.nsmallest(_SAMPLED_CASES, range(len(state.inputs)), key=state.inputs.__getitem__))
    entries = {}
    for index, arm in enumerate(state.arms):
        rows, manifest = state.rows_of(index), arm.identity.manifest
        files = sorted({item for row in rows if row.call and row.call.files for item in row.call.files.items()})
        sample = [(row, row.call) for row in rows if row.case in sampled and not row.rep and row.call and row.answered]
        outputs = (
            f"{keys.text_digest(state.row_key(row))[:8]}:{keys.text_digest(records.to_json(call.output))[:4]}"
            for row, call in sample
        )
        entries[arm.name] = {
            "key": arm.key,
            "manifest": manifest,
            "arguments": keys.digest([(name, manifest.get(f"parameter {name}")) for name in sorted(arm.target.params)]),
            "files": dict(files[:MAX_FILES]),
            "outputs": " ".join(outputs),
            "replayed": 2 * sum(0 < call.requests == call.replayed for _, call in sample) > len(sample),
        }
    return entries


def fingerprints_of(facts: RunInfo) -> dict[str, str]:
    return {evaluator.name: evaluator.fingerprint for evaluator in (*facts.scorers, *facts.preferences)}


def lineup_of(state: SweepState) -> Lineup:
    return Lineup({name: ArmVersion(entry, {}) for name, entry in arm_entries(state).items()}, state.spec.baseline)


def tuned_on(spec: Spec, sets: CaseSets, recorded: Sequence[RunRecord]) -> list[bool]:
    """Return whether each held-out case, or one of its cluster, has the inputs of a case in an ordinary run."""
    withheld, working = (spec.cases, []) if spec.is_holdout else (spec.cases.excluded, spec.all_cases)
    seen = sets.tuned_on(recorded)
    tuned = [keys.inputs_part(inputs) in seen for inputs in CaseKeys(withheld, spec.root).inputs]
    if not any(tuned):
        return tuned
    return with_their_groups(tuned, groups_of([*withheld, *working], spec.cases._origin.cluster)[: len(withheld)])


def with_history(state: SweepState, facts: RunInfo) -> RunInfo:
    """Add the tries and the holdout to the facts of a state's result."""
    spec, present = state.spec, lineup_of(state)
    with records.reading(spec.store) as reader:
        sets, recorded = CaseSets(reader, spec.name), runs.read_runs(reader, spec.name)
        on_these_cases = runs_on(set(map(keys.inputs_part, state.all_inputs)), recorded, sets) if recorded else []
        holdout = None
        if spec.is_holdout or spec.cases.excluded:
            on_holdout = [run for run in on_these_cases if sets.of(run).held_out]
            uses = count_uses(on_holdout, present) if spec.is_holdout else 0
            tuned = tuned_on(spec, sets, recorded)
            holdout = Holdout(cases=len(tuned), tuned=sum(tuned), uses=uses, lone_arm=len(state.arms) == 1)
    series = Series(on_these_cases, present, is_whole=facts.complete and spec.has_all_cases)
    numbers = {name: attempt.number for name, attempt in series.present.items()}
    tries = Tries(count=series.count, versions=series.versions, numbers=numbers)
    return dataclasses.replace(facts, tries=tries, withheld=holdout)


def case_set(state: SweepState, digest: str, inputs: Sequence[str]) -> list[tuple[str, bytes]]:
    """Return the record of a set of the sweep's cases, unless the store has it."""
    with records.reading(state.spec.store) as reader:
        return case_sets.unsaved(reader, state.spec.name, digest, inputs, held_out=state.spec.is_holdout)


def partial_case_set(state: SweepState) -> list[tuple[str, bytes]]:
    """Return the record of the cases whose outputs a partial run has shown, which can then be tuned on."""
    inputs = sorted({state.inputs[row.case] for row in state.rows if row.call})
    return case_set(state, keys.text_digest(*inputs), inputs) if inputs else []
