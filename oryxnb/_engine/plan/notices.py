"""What a bill and a result warn of in the store: damage, and work that cannot be proven current."""

from collections import Counter
from collections.abc import Iterator

from oryxnb._engine.state.sweep_state import SweepState


def warnings(state: SweepState) -> tuple[str, ...]:
    inconclusive = Counter(state.freshness.proof.inconclusive.values())
    checks = (
        f"For {work:,} of the calls and scores, a check proves nothing: {why}." for why, work in inconclusive.items()
    )
    return (*damage(state), *checks, *_unstable(state), *_from_old_keys(state))


def _unstable(state: SweepState) -> Iterator[str]:
    if again := [each for each in state.freshness.findings.values() if each.again]:
        latest = max(again, key=lambda finding: finding.id)
        names = list(state.freshness.unread)
        vouch = f", or give ignore={names!r} if none of that can change an output" if names else ""
        yield (
            f"{len(again):,} of the calls and scores differed again right after they were recorded: {latest.reason}. "
            f"If that is new every time, as a time stamp is, each run pays for it. Make it stable{vouch}."
        )


def _from_old_keys(state: SweepState) -> Iterator[str]:
    """Work that oryxnb 26.12.25 stored is used, though its key says nothing of what that version missed."""
    doubts = {}
    keyed = {arm.key: arm.identity for arm in state.arms} | {key: each.identity for key, each in state.scorers.items()}
    for key, identity in keyed.items():
        missed = state.claims.old_keys.not_covered.get(identity)
        if missed and (older_than := state.claims[key].older_than):
            doubts[key] = older_than, missed
    counts = Counter[str]()
    for row in state.rows if doubts else ():
        owners = [state.arms[row.arm].key, *(use.scorer for use in row.uses)]
        for key, record in zip(owners, (row.call, *row.scores), strict=True):
            counts[key] += key in doubts and record is not None and record.id < doubts[key][0]
    if total := counts.total():
        names = dict.fromkeys(name for key in +counts for name in doubts[key][1])
        yield (
            f"{total:,} of the stored outputs and scores are from a version of oryxnb that did not follow "
            f"{', '.join(names)}. If that has changed since they were made, run(reset=True) makes them again."
        )


def damage(state: SweepState) -> tuple[str, ...]:
    """A warning if records that this sweep needs failed their check."""
    if not state.damaged:
        return ()
    lacking = [state.call_prefix(row) for row in state.rows if row.call is None]
    lacking += [
        state.score_prefix(row, place)
        for row in state.rows
        if row.answered
        for place, record in enumerate(row.scores)
        if record is None
    ]
    if not (lost := len(state.damaged.intersection(lacking))):
        return ()
    counted = (
        "1 record in the store is damaged and counts"
        if lost == 1
        else f"{lost:,} records in the store are damaged and count"
    )
    return (f"{counted} as not yet run.",)
