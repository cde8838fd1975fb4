"""Which files a record depends on, and whether they still hold what it saw.

A record depends on the files that its call opened. It also depends on those that other calls of the same
code opened, as these may be held in memory (`lru_cache`, a template loader), unless a file belongs to
one case: `docs/17.txt` for the input `17`. Such a file counts only for the calls whose inputs name it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from oryxnb._engine.opens import LISTING, OUTSIDE, Opens, digest_of
from oryxnb._table import plain

MAX_HELD = 20


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str | int | Path) and len(text := str(value)) < 300:
        yield text


def names_in(value: Any) -> set[str]:
    """The file or folder names that some inputs, or an arm's arguments, could stand for."""
    return {PurePosixPath(leaf).name for leaf in _leaves(plain(value))}


def is_named(path: str, names: set[str]) -> bool:
    pure = PurePosixPath(path)
    return pure.stem in names or not names.isdisjoint(pure.parts)


def _words(path: str) -> set[str]:
    return {PurePosixPath(path).stem, *PurePosixPath(path).parts, *re.split(r"[\W_]+", path)}


@dataclass
class Kept:
    """The files that one cache has read.

    Attributes:
        named: Their paths, under the input that names them or else None, each with the arm arguments that it spells.
    """

    digests: dict[str, str] = field(default_factory=dict)
    named: dict[str | None, dict[str, set[str]]] = field(default_factory=dict)

    def outdated(self, root: Path) -> list[str]:
        return [path for path, digest in tuple(self.digests.items()) if digest != digest_of(root, path)]


@cache
def kept_in(root: Path, holder: str) -> Kept:
    return Kept()


@dataclass(frozen=True)
class _Seen:
    digest: str
    slot: str
    holders: Collection[str]


class ReadLog:
    """The files that one arm, or one evaluator, has opened in this process.

    Attributes:
        stuck: Changed files that a call failed to open again.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self.stuck: set[str] = set()
        self._seen: dict[str, _Seen] = {}
        self._by_name: dict[str, set[str]] = {}
        self._shared: set[str] = set()
        self._kept_by_case: set[str] = set()
        self._written: set[str] = set()

    def watching(self, slot: str, inputs: Any, holders: Mapping[str, str], arm: Any) -> Opens:
        """Where an attempt notes what it opens. Other calls learn of each file at once."""

        def seen(path: str, digest: str) -> None:
            pure = PurePosixPath(path)
            names = names_in(inputs) & {pure.stem, *pure.parts}
            self._seen[path] = _Seen(digest, slot, opens.kept_by.get(path, ()))
            self.stuck.discard(path)
            for name in names:
                self._by_name.setdefault(name, set()).add(path)
            if not names:
                self._shared.add(path)
            elif opens.kept_by.get(path):
                self._kept_by_case.add(path)
            for holder in opens.kept_by.get(path, ()):
                kept = kept_in(self._root, holder)
                kept.digests[path] = digest
                for under in names or [None]:
                    kept.named.setdefault(under, {})[path] = names_in(arm) & _words(path)

        opens = Opens(self._root, on_read=seen, holders=holders)
        return opens

    def dependencies(self, opens: Opens, inputs: Any, arm: Any) -> dict[str, Any]:
        """The fields of a record that say which files it rests on. What the code itself writes is state."""
        self._written |= opens.written
        # Another arm or evaluator may have filled a cache that this one then used without opening anything.
        cached = {
            path: digest
            for holder in opens.holders.values()
            if (kept := kept_in(self._root, holder)).digests
            for name in (None, *names_in(inputs))
            for path, owners in tuple(kept.named.get(name, {}).items())
            if owners <= names_in(arm) and (digest := kept.digests.get(path))
            if (name is not None or digest == digest_of(self._root, path))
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
