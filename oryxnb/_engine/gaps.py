"""Sentences about what a sweep's keys could not follow, and what its store has lost."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from oryxnb._engine.kept import names_in, stuck_in
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.opens import OUTSIDE
from oryxnb._engine.reads import MAX_HELD, is_named

_FILE_FIELDS = frozenset({"files", "held", "held_too_many"})


@cache
def _kept(root: Path, sweep: str) -> set[str]:
    """Files that any version of a sweep's arms seemed to keep in memory, where they may still be."""
    return set()


def untracked(ledger: Ledger) -> tuple[str, ...]:
    """Whatever could change without the bill noticing."""
    from_code = [gap for identity in ledger.identities for gap in identity.code.untracked]
    return tuple(dict.fromkeys([*from_code, *_from_files(ledger), *_from_caches(ledger)]))


def _from_caches(ledger: Ledger) -> Iterator[str]:
    """A record that was made on unseen content stays in doubt after the cache is gone."""
    if not any(identity.code.holders for identity in ledger.identities):
        return
    bodies = (record.body for row in ledger.rows for record in (row.call, *row.scores) if record)
    made = Counter(label for body in bodies for label in body.get("unseen", ()))
    now = {each.cache.label for identity in ledger.identities for each in identity.code.caches if each.gap}
    for label in sorted(made.keys() - now):
        yield (
            f"{made[label]:,} stored outputs or scores were made while {label} held what no run had seen it read, "
            "so an edit to those files is not noticed. run(reset=True) makes them again."
        )


def stuck(ledger: Ledger) -> Iterator[str]:
    """A warning for each changed file that the last run found still in memory."""
    stale = {path for arm in ledger.arms for path in arm.stale.values()} | {s.stale for s in ledger.scorers.values()}
    for path in sorted(stuck_in(ledger.spec.root).intersection(stale)):
        yield (
            f"The old text of {path} was still in memory at the last run. Unless you have since re-run the cell "
            "that loads it, this run will stop on it too."
        )


def _from_files(ledger: Ledger) -> Iterator[str]:
    kept = _kept(ledger.spec.root, ledger.spec.name)
    known: list[set[str]] = [set() for _ in ledger.arms]
    outside: set[str] = set()
    for row in ledger.rows:
        if row.call is None or _FILE_FIELDS.isdisjoint(body := row.call.body):
            continue
        files, held = body.get("files", {}), body.get("held", {})
        known[row.arm].update(files, held)
        outside.update(path for path, digest in files.items() if digest == OUTSIDE)
        if held:
            own = names_in([ledger.arms[row.arm].target.arm.cells, ledger.spec.cases[row.case].inputs])
            kept.update(path for path in held if not is_named(path, own))
        if "held_too_many" in body:
            yield (
                f"The target reads more than {MAX_HELD} files, so each call is tied only to those that it "
                "opened itself. If it keeps them in memory, list them in watch=."
            )
    if ledger.spec.watch:
        return
    for path in sorted(outside)[:5]:
        yield f"{path} is outside the project, so its content is not followed. List it in watch=."
    for index, arm in enumerate(ledger.arms):
        unseen = sorted(kept - known[index])
        if unseen and any(row.answered for row in ledger.rows_of(index)):
            yield (
                f"{unseen[0]} may be kept in memory, and arm {arm.name} was not seen to open it. "
                "If that arm uses it, list it in watch=."
            )


def damage(ledger: Ledger) -> tuple[str, ...]:
    """A warning if records that this sweep needs failed their check."""
    if not ledger.damaged:
        return ()
    lacking = [ledger.call_prefix(row) for row in ledger.rows if row.call is None]
    lacking += [
        ledger.score_prefix(row, place)
        for row in ledger.rows
        if row.answered
        for place, record in enumerate(row.scores)
        if record is None
    ]
    if not (lost := len(ledger.damaged.intersection(lacking))):
        return ()
    counted = (
        "1 record in the store is damaged and counts"
        if lost == 1
        else f"{lost:,} records in the store are damaged and count"
    )
    return (f"{counted} as not yet run.",)
