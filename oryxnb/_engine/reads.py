"""Which files a record depends on, and whether they still hold what it saw.

A record depends on the files that its call opened. It also depends on those that other calls of the same
code opened, as these may be held in memory (`lru_cache`, a template loader), unless a file belongs to
one case: `docs/17.txt` for the input `17`. Such a file counts only for the calls whose inputs name it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from oryxnb._engine.kept import User, kept_in, names_in, stuck_in
from oryxnb._engine.opens import LISTING, OUTSIDE, Opens, digest_of

MAX_HELD = 20


def is_named(path: str, names: set[str]) -> bool:
    pure = PurePosixPath(path)
    return pure.stem in names or not names.isdisjoint(pure.parts)


@dataclass(frozen=True)
class _Seen:
    digest: str
    slot: str
    holders: Collection[str]


class ReadLog:
    """The files that one arm, or one evaluator, has opened in this process."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[str, _Seen] = {}
        self._by_name: dict[str, set[str]] = {}
        self._shared: set[str] = set()
        self._kept_by_case: set[str] = set()
        self._written: set[str] = set()

    def watching(self, slot: str, inputs: Any, user: User) -> Opens:
        """Where an attempt notes what it opens. Other calls learn of each file at once."""

        def seen(path: str, digest: str) -> None:
            pure = PurePosixPath(path)
            names = names_in(inputs) & {pure.stem, *pure.parts}
            self._seen[path] = _Seen(digest, slot, opens.kept_by.get(path, ()))
            stuck_in(self._root).discard(path)
            for name in names:
                self._by_name.setdefault(name, set()).add(path)
            if not names:
                self._shared.add(path)
            elif opens.kept_by.get(path):
                self._kept_by_case.add(path)
            user.note(opens.kept_by.get(path, ()), path, digest, names)

        opens = Opens(self._root, on_read=seen, holders=user.holders)
        return opens

    def dependencies(self, opens: Opens, inputs: Any, user: User) -> dict[str, Any]:
        """The fields of a record that say which files it rests on. What the code itself writes is state."""
        self._written |= opens.written
        # Another arm or evaluator may have filled a cache that this one then used without opening anything.
        cached = {
            each.path: each.digest
            for each in user.could_use(inputs)
            if each.named or each.digest == digest_of(self._root, each.path)
        }
        if not (self._seen or opens.read or cached):
            return {}
        shared = set(self._shared)
        own = {path for name in names_in(inputs) for path in tuple(self._by_name.get(name, ()))}
        held = (shared | own | cached.keys()) - opens.read.keys() - self._written
        fields: dict[str, Any] = {
            "files": {path: digest for path, digest in opens.read.items() if not self._is_state(path)},
            "held": {p: cached.get(p) or self._in_memory(p) for p in sorted(held)} if len(held) <= MAX_HELD else {},
            "held_too_many": len(held) > MAX_HELD,
        }
        return {name: value for name, value in fields.items() if value}

    def _in_memory(self, path: str) -> str:
        """The digest that this code last saw, unless other code has since refilled every cache that kept the file."""
        seen = self._seen[path]
        now = {kept_in(self._root, holder).digests.get(path, seen.digest) for holder in seen.holders}
        return now.pop() if len(now) == 1 else seen.digest

    def _is_state(self, key: str) -> bool:
        if not key.startswith(LISTING):
            return key in self._written
        return any(fnmatch(path, key.removeprefix(LISTING).replace("**/", "*")) for path in tuple(self._written))

    def outdated(self) -> dict[str, str]:
        """Files that may be in memory and have changed since they were opened, each with the call that did so."""
        shared = self._shared - self._written
        paths = sorted((shared if len(shared) <= MAX_HELD else set()) | (self._kept_by_case - self._written))
        changed = (path for path in paths if self._in_memory(path) != digest_of(self._root, path))
        return {path: self._seen[path].slot for path in islice(changed, MAX_HELD)}

    def forget(self, path: str) -> None:
        self._shared.discard(path)
        self._kept_by_case.discard(path)


@cache
def read_log(root: Path, key: str) -> ReadLog:
    """The log of the arm or evaluator with this key. It lasts as long as anything held in memory could."""
    return ReadLog(root)


class Files:
    """The project's files as they are now, each read at most once."""

    def __init__(self, root: Path) -> None:
        self._digest = cache(lambda path: digest_of(root, path))

    def changed(self, body: dict[str, Any]) -> str | None:
        """A file that no longer holds what this record saw, if there is one."""
        for part in ("files", "held"):
            for path, digest in body.get(part, {}).items():
                if digest != OUTSIDE and digest != self._digest(path):
                    changed: str = path
                    return changed
        return None
