"""Sees to it that no call of a run uses the old text of a file that has changed.

A cache that can be emptied is. For any other file that may be in memory, the call that opened it goes first.
A call that could use such a file, while nothing has opened it again, stops the run.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from oryxnb._engine.files.dependencies import MAX_HELD, Call, Keeper, KeptFile, Reads, keeper, stuck_in
from oryxnb._engine.files.digests import Files
from oryxnb._engine.files.opens import Opens
from oryxnb._engine.plan.identity import Identity
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._fingerprint import cache_origins


class Memory:
    """Whatever fills a cache between `open` and `close` is taken to be the run."""

    def __init__(self, state: SweepState) -> None:
        self._state, self._root = state, state.spec.root
        self._cases = list(state.spec.cases)
        self._reads: dict[tuple[str, int], Reads] = {}
        self._holders: Counter[str] | None = None
        self._users: list[Identity] = []
        # For each arm or evaluator, the caches that were filled outside a run and could not be emptied.
        self._unseen: dict[Identity, list[str]] = {}
        # Changed files that a cache is known to hold, and those that may or may not be in memory.
        self._old: set[KeptFile] = set()
        self._doubtful: dict[KeptFile, tuple[Keeper, str]] = {}

    def open(self) -> None:
        """Empty each cache that can be, if its files have changed or were read with no run to see them."""
        if self._holders is not None:
            return
        self._users = [identity for identity in self._state.identities if identity.code.holders]
        now = {identity: identity.live() for identity in self._users}
        self._holders = Counter(holder for code in now.values() for holder in code.holders.values())
        files, own = Files(self._root), [*(arm.key for arm in self._state.arms), *self._state.scorers]
        changed = {key: self._changed(key, files) for key in (*self._holders, *own)}
        reviews = {review.cache.key: review for code in now.values() for review in code.caches}.values()
        filled = set()
        for cache, older, unseen, gap in reviews:
            # A cache that older code filled is part of the key, which must not move under the run.
            if cache.clear and not older and ((unseen and not gap) or changed[cache.holder.id]):
                cache_origins.empty(cache)
            elif cache.content is not None:
                filled.add(cache.holder.id)
        # A worker's copy of a cache is out of sight.
        empty = set() if self._state.spec.executor else {review.cache.holder.id for review in reviews} - filled
        for key, outdated in changed.items():
            kept = keeper(self._root, key)
            for path, file in outdated.items():
                if key in filled:
                    self._old.add(file)
                elif key in empty:
                    kept.forget(path)
                elif key in self._holders or _is_shared(kept, path):
                    self._doubtful[file] = kept, path
        for identity, code in now.items():
            # An edit that the key could not see, in a `TaskEval`'s instance, is a doubt as well.
            keyed = identity.code.untracked
            doubted = (each.cache for each in code.caches if each.gap and (each.unseen or each.gap not in keyed))
            if labels := sorted({cache.label for cache in doubted if cache.holder.id in filled}):
                self._unseen[identity] = labels
        cache_origins.watched.update(self._holders)

    def _changed(self, key: str, files: Files) -> dict[str, KeptFile]:
        kept = tuple(keeper(self._root, key).files.items())
        return {path: file for path, file in kept if files.changed({path: file.digest})}

    def first_rows(self, due: Iterable[Row], *, whole: bool) -> Iterator[Row]:
        """The rows to finish first, one by one. A `whole` run forgets a file if the call that opened it is not due."""
        rows = {(self._state.arms[row.arm].key, self._state.slot(row)): row for row in due} if self._doubtful else {}
        repeated: set[tuple[str, str]] = set()
        for file, (kept, path) in self._doubtful.items():
            if kept.files.get(path) is not file or file.opened_by[:2] in repeated:
                continue
            arm, slot, scores = file.opened_by
            row = rows.get((arm, slot))
            if row is not None and (scores or not row.settled):
                repeated.add((arm, slot))
                its_files = {each for each in self._doubtful if each.opened_by[:2] == (arm, slot)}
                self._old |= its_files
                yield row
                self._old -= its_files
            elif whole:
                kept.forget(path)

    def watching(self, identity: Identity, key: str, row: Row) -> Opens:
        """Where one attempt of this code notes what it opens."""
        arm = self._state.arms[row.arm]
        if (key, row.arm) not in self._reads:
            self._reads[key, row.arm] = self._reads_of(identity, key, row.arm)
        call = Call(arm.key, self._state.slot(row), scores=identity is not arm.identity)
        return self._reads[key, row.arm].watching(call, self._cases[row.case].inputs)

    def aside(self, index: int) -> Opens:
        """Where an arm's own set-up notes what it opens. Only what it leaves in a cache counts for the calls."""
        self.open()
        reads = self._reads_of(self._state.arms[index].identity, "set-up", index)
        return reads.watching(Call("", "", scores=False), None)

    def _reads_of(self, identity: Identity, key: str, index: int) -> Reads:
        cells, code = self._state.arms[index].target.arm.cells, identity.code
        return Reads(root=self._root, key=key, holders=code.holders, arm=cells, literals=code.literals)

    def fields(self, identity: Identity, key: str, row: Row, opens: Opens) -> dict[str, Any]:
        """What the record of an attempt says of files and caches."""
        found = self._reads[key, row.arm].dependencies(opens, self._cases[row.case].inputs)
        if identity in self._unseen:
            found["unseen"] = self._unseen[identity]
        return found

    def old_text(self, key: str, row: Row, *, failed: bool) -> str | None:
        """Why the run must stop, if an attempt could have used the old text of a file."""
        in_reach = self._reads[key, row.arm].could_use(self._cases[row.case].inputs) if self._old else ()
        for path, file in in_reach:
            # A call that failed may not have come as far as a file that it would have opened.
            if file in self._old and not (failed and file in self._doubtful):
                stuck_in(self._root).add(path)
                return (
                    f"{path} has changed, but the code did not open it again, so its old text is still in memory. "
                    "Re-run the cell that loads it, or restart the kernel."
                )
        return None

    def close(self) -> None:
        for identity in self._users:
            identity.live()  # A last look, so that what the run put in each cache is known to be its own.
        cache_origins.watched.subtract(self._holders)


def _is_shared(kept: Keeper, path: str) -> bool:
    """Whether code that was seen to fill no cache may keep this file: one of few, and no one case's."""
    shared = kept.by_input.get(None, ())
    return path in shared and len(shared) <= MAX_HELD
