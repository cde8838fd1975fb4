"""Which files a record depends on, and whether they still hold what it saw.

A record depends on the files that its call opened. It also depends on those that other calls of the same
code opened, as these may be held in memory (`lru_cache`, a template loader), unless a file belongs to
one case: `docs/17.txt` for the input `17`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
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


@cache
def _in_cache(root: Path, holder: int | str) -> dict[str, tuple[str, set[str]]]:
    """The files that one cache has read: each one's digest, and the arm arguments that its name spells."""
    return {}


@dataclass(frozen=True)
class _Seen:
    digest: str
    slot: str
    by_case: bool


class ReadLog:
    """The files that one arm, or one evaluator, has opened in this process."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[str, _Seen] = {}
        self._by_name: dict[str, set[str]] = {}
        self._shared: set[str] = set()
        self._written: set[str] = set()

    def watching(self, slot: str, inputs: Any, holders: frozenset[int | str], arm: Any) -> Opens:
        """Where an attempt notes what it opens. Other calls learn of each file at once."""

        def seen(path: str, digest: str) -> None:
            names = names_in(inputs)
            self._seen[path] = _Seen(digest, slot, is_named(path, names))
            if self._seen[path].by_case:
                pure = PurePosixPath(path)
                for name in names & {pure.stem, *pure.parts}:
                    self._by_name.setdefault(name, set()).add(path)
            else:
                self._shared.add(path)
                for holder in opens.kept_by.get(path, ()):
                    _in_cache(self._root, holder)[path] = (
                        digest,
                        {name for name in names_in(arm) if name in _words(path)},
                    )

        opens = Opens(self._root, on_read=seen, holders=holders)
        return opens

    def dependencies(self, opens: Opens, inputs: Any, arm: Any) -> dict[str, Any]:
        """The fields of a record that say which files it rests on. What the code itself writes is state."""
        self._written |= opens.written
        # Another arm or evaluator may have filled a cache that this one then used without opening anything.
        cached = {
            path: digest
            for holder in opens.holders
            for path, (digest, owners) in tuple(_in_cache(self._root, holder).items())
            if owners <= names_in(arm) and digest == digest_of(self._root, path)
        }
        if not (self._seen or opens.read or cached):
            return {}
        shared = set(self._shared)
        own = {path for name in names_in(inputs) for path in tuple(self._by_name.get(name, ()))}
        held = (shared | own | cached.keys()) - opens.read.keys() - self._written
        fields: dict[str, Any] = {
            "files": {path: digest for path, digest in opens.read.items() if not self._is_state(path)},
            "held": {p: cached.get(p) or self._seen[p].digest for p in sorted(held)} if len(held) <= MAX_HELD else {},
            "held_too_many": len(held) > MAX_HELD,
        }
        return {name: value for name, value in fields.items() if value}

    def _is_state(self, key: str) -> bool:
        if not key.startswith(LISTING):
            return key in self._written
        return any(fnmatch(path, key.removeprefix(LISTING).replace("**/", "*")) for path in tuple(self._written))

    def outdated(self) -> dict[str, str]:
        """Shared files that changed since they were last opened, each with the call that opened it."""
        shared = self._shared - self._written
        seen = {path: self._seen[path] for path in sorted(shared)} if len(shared) <= MAX_HELD else {}
        return {path: was.slot for path, was in seen.items() if was.digest != digest_of(self._root, path)}

    def forget(self, path: str) -> None:
        self._shared.discard(path)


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
        for field in ("files", "held"):
            for path, digest in body.get(field, {}).items():
                if digest != OUTSIDE and digest != self._digest(path):
                    changed: str = path
                    return changed
        return None
