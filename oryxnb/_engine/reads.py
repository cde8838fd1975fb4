"""Which files a record depends on, and whether they still hold what it saw.

A record depends on the files that its call opened. It also depends on those that other calls of the same
code opened, as these may be held in memory (`lru_cache`, a template loader), unless a file belongs to
one case: `docs/17.txt` for the input `17`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from oryxnb._engine.opens import OUTSIDE, Opens, content_digest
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

    def watching(self, slot: str, inputs: Any) -> Opens:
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

        return Opens(self._root, on_read=seen)

    def dependencies(self, opens: Opens, inputs: Any) -> dict[str, Any]:
        """The fields of a record that say which files it rests on. What the code itself writes is state."""
        self._written |= opens.written
        if not self._seen and not opens.read:
            return {}
        shared = set(self._shared)
        own = {path for name in names_in(inputs) for path in tuple(self._by_name.get(name, ()))}
        held = (shared | own) - opens.read.keys() - self._written
        fields: dict[str, Any] = {
            "files": {path: digest for path, digest in opens.read.items() if path not in self._written},
            "held": {path: self._seen[path].digest for path in sorted(held)} if len(held) <= MAX_HELD else {},
            "held_too_many": len(held) > MAX_HELD,
        }
        return {name: value for name, value in fields.items() if value}

    def outdated(self) -> dict[str, str]:
        """Shared files that changed since they were last opened, each with the call that opened it."""
        shared = self._shared - self._written
        seen = {path: self._seen[path] for path in sorted(shared)} if len(shared) <= MAX_HELD else {}
        return {path: was.slot for path, was in seen.items() if was.digest != content_digest(self._root / path)}

    def forget(self, path: str) -> None:
        self._shared.discard(path)


@cache
def read_log(root: Path, key: str) -> ReadLog:
    """The log of the arm or evaluator with this key. It lasts as long as anything held in memory could."""
    return ReadLog(root)


class Files:
    """The project's files as they are now, each read at most once."""

    def __init__(self, root: Path) -> None:
        self._digest = cache(lambda path: content_digest(root / path))

    def changed(self, body: dict[str, Any]) -> str | None:
        """A file that no longer holds what this record saw, if there is one."""
        for field in ("files", "held"):
            for path, digest in body.get(field, {}).items():
                if digest != OUTSIDE and digest != self._digest(path):
                    changed: str = path
                    return changed
        return None
