"""Why an arm or an evaluator has work due, in a few words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from oryxnb._engine.state.identity import Identity, differences
from oryxnb._engine.state.keyed import ArmState
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState


def edits_since(note: dict[str, Any] | None, identity: Identity) -> list[str]:
    """The parts that differ from the last version that was run to its end. An edit that was undone is not one."""
    return [] if note is None else differences(note.get("since") or note["manifest"], identity.manifest)


def changed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed"


def of_arm(state: SweepState, arm: ArmState, due: list[Row], edits: list[str]) -> str:
    if state.redo and state.redo.calls:
        return "reset"
    if not arm.has_calls and not edits and not state.damaged:
        return "new arm" if any(other.note and other.note["finished"] for other in state.arms) else "first run"
    repeats = arm.note["repeats"] if arm.note else state.spec.repeats
    unfinished = bool(arm.note and not arm.note["finished"] and arm.note["key"] == arm.key)
    held = (row.call.prefix for row in state.rows_of(due[0].arm) if row.call)
    started = {_without_repeat(prefix) for prefix in (*arm.newest, *held)}
    counts, moved, new_cases = Counter[str](), dict[str, None](), set[int]()
    for row in due:
        prefix = state.call_prefix(row)
        has_started = _without_repeat(prefix) in started
        if row.call is not None:
            counts["{n} failed call{s}"] += 1
        elif unproven := state.freshness.due.get(prefix):
            counts[unproven[1]] += 1
        elif prefix in arm.stale:
            moved[arm.stale[prefix]] = None
        elif prefix in state.damaged:
            counts["{n} damaged record{s}"] += 1
        elif edits and (unfinished or not arm.has_calls):
            moved.update(dict.fromkeys(edits))
        elif row.rep >= repeats and has_started:
            counts["more repeats"] += 1
        elif unfinished or has_started:
            counts["{n} not yet run"] += 1
        else:
            new_cases.add(row.case)
    counts["{n} new or edited case{s}"] = len(new_cases)
    parts = [changed(list(moved))] if moved else []
    parts += [why.replace("{n}", f"{n:,}").replace("{s}", "s" * (n != 1)) for why, n in counts.items() if n]
    return "; ".join(parts)


def _without_repeat(prefix: str) -> str:
    return prefix.rpartition(".")[0]


def of_evaluator(
    state: SweepState,
    name: str,
    *,
    crashed: int,
    unscored: int,
    stored: int,
    edits: list[str],
    files: list[str],
    unproven: str = "",
) -> str:
    """`unscored` counts outputs that it has never seen, and `files` have changed since it read them.

    `unproven` is why some of its stored scores are not used.
    """
    why = [f"crashed on {crashed:,}"] if crashed else []
    if unscored and state.redo:
        why.append("rescore")
    elif unscored and unproven:
        why.append(unproven)
    elif unscored and files:
        why.append(changed(files))
    elif unscored and edits:
        why.append(changed(edits))
    elif unscored and not stored:
        why.append("not yet run" if state.scorer_notes.get(name) else "new evaluator")
    elif unscored:
        why.append(f"{unscored:,} not yet scored, or the case changed")
    return "; ".join(why)
