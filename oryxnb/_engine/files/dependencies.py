"""Which files a record depends on.

There is one rule: a file that has been read may still be in memory. Its keeper is the cache that was being filled
at the time, or else the code that read it. It counts for every call that reaches its keeper, unless its name
belongs to another case (`docs/17.txt`, for the input `17`), another arm or another evaluator.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, cached_property, partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from oryxnb._core.typed_columns import plain
from oryxnb._engine.files.digests import ABSENT, LISTING, OUTSIDE, REWRITTEN, is_cleared_away
from oryxnb._engine.files.opens import Opens

MAX_HELD = 20


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str | int | PurePath) and len(text := str(value)) < 300:
        yield text


def names_in(value: Any) -> set[str]:
    """The file or folder names that some inputs, or an arm's arguments, could stand for."""
    return {PurePosixPath(leaf).name for leaf in _leaves(plain(value))}


def names_of(path: str) -> set[str]:
    """The names by which code could ask for a file."""
    pure = PurePosixPath(path.removeprefix(LISTING))
    return {pure.stem, *pure.parts}


class Call(NamedTuple):
    """Enough to make a call again: its arm's key, its slot, and whether it was an evaluator's."""

    arm: str
    slot: str
    scores: bool


@dataclass(kw_only=True, eq=False)
class KeptFile:
    """A file as it was last read.

    Attributes:
        readers: The keys of the code that has read it, which can use it whatever its name.
        arm_names: The arm's arguments that its path spells.
        stem: The name by which an evaluator's own code asked for it, if one did.
    """

    digest: str
    opened_by: Call
    readers: set[str]
    arm_names: set[str]
    stem: str | None


@dataclass
class Keeper:
    """A cache, or a target or an evaluator itself.

    Attributes:
        by_input: The paths of its files, under the input that names them or else None.
        written: The files that the code writes. They are its state, and no input.
    """

    files: dict[str, KeptFile] = field(default_factory=dict)
    by_input: dict[str | None, set[str]] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    def forget(self, path: str) -> None:
        self.files.pop(path, None)
        for name in (None, *names_of(path)):
            self.by_input.get(name, set()).discard(path)


@cache
def keeper(root: Path, key: str) -> Keeper:
    """The keeper with this key. It lasts as long as anything held in memory could."""
    return Keeper()


@cache
def stuck_in(root: Path) -> set[str]:
    """Changed files whose old text stopped a run, until a call opens them again."""
    return set()


@dataclass(kw_only=True)
class Reads:
    """A target, or an evaluator, as it reads files in one arm.

    Attributes:
        holders: The ids of the caches that it reaches, as `Opens` takes them.
        arm: The arm's arguments, and `literals` the plain data in the code.
    """

    root: Path
    key: str
    holders: Mapping[str, str]
    arm: Any
    literals: list[Any]

    @cached_property
    def _keepers(self) -> list[Keeper]:
        return [keeper(self.root, key) for key in (self.key, *self.holders.values())]

    @cached_property
    def _arm_names(self) -> set[str]:
        return names_in(self.arm)

    @cached_property
    def _spelled(self) -> set[str]:
        return {PurePosixPath(leaf).stem for leaf in _leaves(self.literals)}

    def watching(self, call: Call, inputs: Any) -> Opens:
        """Where an attempt notes what it opens. Other calls learn of each file at once."""
        return Opens(self.root, on_read=partial(self._note, call, inputs), holders=self.holders)

    def _note(self, call: Call, inputs: Any, opens: Opens, path: str, digest: str) -> None:
        stuck_in(self.root).discard(path)
        names, stem = names_in(inputs) & names_of(path), PurePosixPath(path).stem
        for key in opens.kept_by.get(path) or [self.key]:
            kept = keeper(self.root, key)
            kept.files[path] = KeptFile(
                digest=digest,
                opened_by=call,
                readers={self.key} | (before.readers if (before := kept.files.get(path)) else set()),
                arm_names=self._arm_names & (names_of(path) | {*re.split(r"[\W_]+", path)}),
                # A rubric that an evaluator asks a shared loader for is nothing to code that never names it.
                stem=stem if call.scores and not names and stem in self._spelled else None,
            )
            for name in names or [None]:
                kept.by_input.setdefault(name, set()).add(path)

    def could_use(self, inputs: Any) -> Iterator[tuple[str, KeptFile]]:
        """The files that a call on these inputs could take from memory, whoever read them."""
        if not (keepers := [kept for kept in self._keepers if kept.files]):
            return
        names = names_in(inputs)
        for kept in keepers:
            for path in {path for name in (None, *names) for path in tuple(kept.by_input.get(name, ()))}:
                if (file := kept.files.get(path)) and self._can_reach(file, names) and not self.writes(path):
                    yield path, file

    def _can_reach(self, file: KeptFile, names: set[str]) -> bool:
        if self.key in file.readers:
            return True
        stems = {PurePosixPath(name).stem for name in names | self._arm_names}
        return file.arm_names <= self._arm_names and (file.stem is None or file.stem in self._spelled | stems)

    def writes(self, key: str) -> bool:
        """Whether the code writes this file, or a file in this listing."""
        written = self._keepers[0].written
        if not key.startswith(LISTING):
            return key in written
        pattern = key.removeprefix(LISTING).replace("**/", "*")
        return any(fnmatch(path, pattern) for path in tuple(written))

    def dependencies(self, opens: Opens, inputs: Any) -> dict[str, Any]:
        """The fields of a record that say which files it rests on."""
        own = self._keepers[0]
        if not (opens.read or opens.written or any(kept.files for kept in self._keepers)):
            return {}
        own.written |= opens.written
        files = {}
        for path, digest in tuple(opens.read.items()):
            if is_cleared_away(path):
                own.forget(path)
            elif digest == OUTSIDE or not self.writes(path):
                files[path] = digest
            elif digest != ABSENT and not path.startswith(LISTING):
                files[path] = REWRITTEN
        held = {path: file.digest for path, file in self.could_use(inputs) if path not in opens.read}
        fields: dict[str, Any] = {"files": files} if files else {}
        if len(held) > MAX_HELD:
            fields["held_too_many"] = True
        elif held:
            fields["held"] = dict(sorted(held.items()))
        return fields
