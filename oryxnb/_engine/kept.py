"""The files that each of the user's caches has read, and which calls could be using them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from oryxnb._engine.opens import digest_of
from oryxnb._table import plain


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str | int | PurePath) and len(text := str(value)) < 300:
        yield text


def names_in(value: Any) -> set[str]:
    """The file or folder names that some inputs, or an arm's arguments, could stand for."""
    return {PurePosixPath(leaf).name for leaf in _leaves(plain(value))}


@dataclass
class Kept:
    """The files that one cache has read.

    Attributes:
        named: Their paths, under the input that names them or else None. Each has the arm arguments that it
            spells, and the stem by which an evaluator's own code asked for it.
    """

    digests: dict[str, str] = field(default_factory=dict)
    named: dict[str | None, dict[str, tuple[set[str], str | None]]] = field(default_factory=dict)

    def outdated(self, root: Path) -> dict[str, str]:
        return {path: digest for path, digest in tuple(self.digests.items()) if digest != digest_of(root, path)}


@cache
def kept_in(root: Path, holder: str) -> Kept:
    return Kept()


@cache
def stuck_in(root: Path) -> set[str]:
    """Changed files whose old text stopped a run, until a call opens them again."""
    return set()


class Held(NamedTuple):
    """A file in a cache. `named` is whether the call's inputs name it."""

    holder: str
    path: str
    digest: str
    named: bool


@dataclass(kw_only=True)
class User:
    """A target, or an evaluator, as it uses caches in one arm."""

    root: Path
    holders: Mapping[str, str]
    arm: Any
    literals: list[Any]
    scores: bool

    @cached_property
    def _arm_names(self) -> set[str]:
        return names_in(self.arm)

    @cached_property
    def _spelled(self) -> set[str]:
        return {PurePosixPath(leaf).stem for leaf in _leaves(self.literals)}

    def note(self, holders: Iterable[str], path: str, digest: str, names: set[str]) -> None:
        """It has read a file into these caches, for inputs that name it so."""
        pure = PurePosixPath(path)
        for holder in holders:
            owners = self._arm_names & {pure.stem, *pure.parts, *re.split(r"[\W_]+", path)}
            # A rubric that an evaluator asks a shared loader for is nothing to code that never names it.
            stem = pure.stem if self.scores and not names and pure.stem in self._spelled else None
            kept = kept_in(self.root, holder)
            kept.digests[path] = digest
            for under in names or [None]:
                kept.named.setdefault(under, {})[path] = owners, stem

    def could_use(self, inputs: Any) -> Iterator[Held]:
        """What a call on these inputs could take from its caches, whoever filled them."""
        filled = {holder: kept for holder in self.holders.values() if (kept := kept_in(self.root, holder)).digests}
        if not filled:
            return
        names = names_in(inputs)
        for holder, kept in filled.items():
            for name in (None, *names):
                for path, (owners, stem) in tuple(kept.named.get(name, {}).items()):
                    known = owners <= self._arm_names and (stem is None or self._asks_for(stem, names))
                    if known and (digest := kept.digests.get(path)):
                        yield Held(holder, path, digest, name is not None)

    def _asks_for(self, stem: str, names: set[str]) -> bool:
        return stem in self._spelled or any(PurePosixPath(name).stem == stem for name in names | self._arm_names)
