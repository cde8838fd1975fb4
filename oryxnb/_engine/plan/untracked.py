"""Sentences about what a sweep's keys could not follow, and what its store has lost."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from oryxnb._engine.files.dependencies import MAX_HELD, names_in, names_of, stuck_in
from oryxnb._engine.files.digests import LISTING, NOT_FOLLOWED, OUTSIDE
from oryxnb._engine.plan.identity import watched_files
from oryxnb._engine.plan.sweep_state import SweepState

_MOST_NAMED = 5


@cache
def _kept(root: Path, sweep: str) -> set[str]:
    """Files that any version of a sweep's arms seemed to keep in memory, where they may still be."""
    return set()


def sentences(state: SweepState) -> tuple[str, ...]:
    """Whatever could change without the bill noticing."""
    from_code = [gap for identity in state.identities for gap in identity.code.untracked]
    from_records = [*_from_files(state), *_from_memory(state), *_from_caches(state), *_from_old_keys(state)]
    return tuple(dict.fromkeys([*from_code, *from_records]))


def left_out(state: SweepState) -> tuple[str, ...]:
    """The names of what was taken for an API key, so that a change to it bills nothing."""
    return tuple(dict.fromkeys(name for identity in state.identities for name in identity.code.left_out))


def _from_old_keys(state: SweepState) -> Iterator[str]:
    """Work that oryxnb 26.12.25 stored is used, though its key says nothing of what that version missed."""
    doubts = {}
    keyed = {arm.key: arm.identity for arm in state.arms} | {key: each.identity for key, each in state.scorers.items()}
    for key, identity in keyed.items():
        missed = list(identity.code.newly_covered)
        if identity.code.mentions & {"walk", "scandir", "iterdir"}:
            missed.append("the folders that the code lists")
        if missed and (older_than := state.claims.older_than(key)):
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


def _from_caches(state: SweepState) -> Iterator[str]:
    """A record that was made on unseen content stays in doubt after the cache is gone."""
    if not any(identity.code.holders for identity in state.identities):
        return
    found = (record for row in state.rows for record in (row.call, *row.scores) if record)
    made = Counter(label for record in found for label in record.unseen)
    now = {each.cache.label for identity in state.identities for each in identity.code.caches if each.gap}
    for label in sorted(made.keys() - now):
        yield (
            f"{made[label]:,} stored outputs or scores were made while {label} held what no run had seen it read, "
            "so an edit to those files is not noticed. run(reset=True) makes them again."
        )


def stuck(state: SweepState) -> Iterator[str]:
    """A warning for each changed file that the last run found still in memory."""
    stale = {path for arm in state.arms for path in arm.stale.values()} | {s.stale for s in state.scorers.values()}
    for path in sorted(stuck_in(state.spec.root).intersection(stale)):
        yield (
            f"The old text of {path} was still in memory at the last run. Unless you have since re-run the cell "
            "that loads it, this run will stop on it too."
        )


def _from_files(state: SweepState) -> Iterator[str]:
    """Files that were read and are not followed, unless the user has covered them."""
    spec, marked = state.spec, dict[str, str]()
    for record in state.records():
        if record.files:
            marked |= {path: digest for path, digest in record.files.items() if digest in NOT_FOLLOWED}
        if record.held_too_many:
            yield (
                f"The code reads more than {MAX_HELD} files, so each call is tied only to those that it "
                "opened itself. If it keeps them in memory, list them in watch=."
            )
    if not marked or callable(spec.watch):
        return
    watched = watched_files(spec)
    paths = [path for path in sorted(marked) if path not in spec.ignore and not _is_watched(spec.root, path, watched)]
    for path in paths[:_MOST_NAMED]:
        if path.startswith(LISTING):
            folder = path.removeprefix(LISTING)
            yield f"{folder} is outside the project, so a new file there is not seen. List it in watch=."
        elif marked[path] == OUTSIDE:
            yield f"{path} is outside the project, so its content is not followed. List it in watch=."
        else:
            yield (
                f"{path} is both read and written by the code, so its content is not followed. "
                "If it cannot change an output, name it in ignore=."
            )
    if len(paths) > _MOST_NAMED:
        yield f"{len(paths) - _MOST_NAMED:,} more of the files that were read are not followed."


def _is_watched(root: Path, key: str, watched: set[Path]) -> bool:
    if key.startswith(LISTING):
        return any(fnmatch(file.as_posix(), key.removeprefix(LISTING).replace("**/", "*")) for file in watched)
    return (root / key).resolve() in watched


def _from_memory(state: SweepState) -> Iterator[str]:
    """A cache that the fingerprint does not recognise can pass a file from one arm to another unseen."""
    kept = _kept(state.spec.root, state.spec.name)
    known: list[set[str]] = [set() for _ in state.arms]
    for row in state.rows:
        if (call := row.call) is None or not (call.files or call.held):
            continue
        known[row.arm].update(call.files, call.held)
        if call.held:
            own = names_in([state.arms[row.arm].target.arm.cells, state.spec.cases[row.case].inputs])
            kept.update(path for path in call.held if own.isdisjoint(names_of(path)))
    for index, arm in enumerate(() if state.spec.watch else state.arms):
        unseen = sorted(kept - known[index])
        if unseen and any(row.answered for row in state.rows_of(index)):
            yield (
                f"{unseen[0]} may be kept in memory, and arm {arm.name} was not seen to open it. "
                "If that arm uses it, list it in watch=."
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
