"""Short explanations of why an arm or an evaluator has work due."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from oryxnb._engine.state.identity import Identity, differences
from oryxnb._engine.state.key_states import ArmState
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState


def edits_since(note: dict[str, Any] | None, identity: Identity) -> list[str]:
    """Return the parts that differ from the last version to finish a run, so reverted edits do not count."""
    return [] if note is None else differences(note.get("since") or note["manifest"], identity.manifest)


def _describe_changes(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed"


def for_arm(state: SweepState, arm: ArmState, due: list[Row], edits: list[str]) -> str:
    if state.redo and state.redo.calls:
        return "reset"
    if not arm.has_calls and not edits and not state.damaged:
        return "new arm" if any(sibling.note and sibling.note["finished"] for sibling in state.arms) else "first run"
    repeats = arm.note["repeats"] if arm.note else state.spec.repeats
    unfinished = bool(arm.note and not arm.note["finished"] and arm.note["key"] == arm.key)
    in_use = (row.call.prefix for row in state.rows_of(due[0].arm) if row.call)
    # The cases that have a stored call in any repeat.
    started = {_without_repeat(prefix) for prefix in (*arm.newest, *in_use)}
    counts = Counter[str]()  # By reason, in which {n} is the count and {s} the plural ending.
    changed_parts: dict[str, None] = {}
    new_cases: set[int] = set()
    for row in due:
        prefix = state.call_prefix(row)
        has_started = _without_repeat(prefix) in started
        if row.call is not None:
            counts["{n} failed call{s}"] += 1
        elif unproven := state.freshness.due.get(prefix):
            counts[unproven[1]] += 1
        elif prefix in arm.stale:
            changed_parts[arm.stale[prefix]] = None
        elif prefix in state.damaged:
            counts["{n} damaged record{s}"] += 1
        elif edits and (unfinished or not arm.has_calls):
            changed_parts.update(dict.fromkeys(edits))
        elif row.rep >= repeats and has_started:
            counts["more repeats"] += 1
        elif unfinished or has_started:
            counts["{n} not yet run"] += 1
        else:
            new_cases.add(row.case)
    counts["{n} holdout case{s}" if state.spec.is_holdout else "{n} new or edited case{s}"] = len(new_cases)
    parts = [_describe_changes(list(changed_parts))] if changed_parts else []
    for template, count in counts.items():
        if count:
            parts.append(template.replace("{n}", f"{count:,}").replace("{s}", "" if count == 1 else "s"))
    return "; ".join(parts)


def _without_repeat(prefix: str) -> str:
    return prefix.rpartition(".")[0]


def for_evaluator(
    state: SweepState, name: str, *, crashed: int, unscored: int, stored: int, changes: list[str], unproven: str = ""
) -> str:
    """Explain why an evaluator has work due.

    Args:
        unscored: The number of outputs that it has never scored.
        changes: The files that have changed since it read them, or else the parts of its code that have.
        unproven: Why some of its stored scores are not used.
    """
    reasons = [f"crashed on {crashed:,}"] if crashed else []
    if unscored and state.redo:
        reasons.append("rescore")
    elif unscored and unproven:
        reasons.append(unproven)
    elif unscored and changes:
        reasons.append(_describe_changes(changes))
    elif unscored and not stored:
        reasons.append("not yet run" if state.evaluator_notes.get(name) else "new evaluator")
    elif unscored:
        reasons.append(f"{unscored:,} not yet scored, or the case changed")
    return "; ".join(reasons)
