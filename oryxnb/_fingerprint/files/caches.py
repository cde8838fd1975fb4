"""The caches in the user's code, and the files that were read to fill each one.

A cache's content is not part of any key, so a run empties the caches that it can. A call that reaches a cache may use
anything in it without opening a file.
"""

import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import jinja2

from oryxnb._fingerprint.files.digests import TOO_MANY, FileDigests

_MAX_FILES = 20


class UserCache(NamedTuple):
    """A cache in the user's code. A cache that cannot be cleared keeps its code from being fully read.

    Attributes:
        code: The code that fills the cache, on one of `lines`.
        hits: Returns the number of hits, if the cache counts them.
    """

    label: str
    code: CodeType
    clear: Callable[[], Any] | None = None
    hits: Callable[[], int] | None = None
    lines: range = range(sys.maxsize)
    is_empty: bool = False


def function_cache(function: "functools._lru_cache_wrapper[Any]", code: CodeType, label: str) -> UserCache:
    return UserCache(label, code, function.cache_clear, lambda: function.cache_info().hits)


def template_cache(environment: jinja2.Environment | None = None) -> UserCache:
    """Return the cache of a Jinja environment's templates. An environment that the code builds starts empty."""
    templates = environment.cache if environment and environment.cache is not None else {}
    return UserCache("jinja2", jinja2.BaseLoader.load.__code__, templates.clear)


@dataclass
class _CacheSources:
    """The files that were read to fill a cache, and whether a model was called."""

    files: dict[str, str] = field(default_factory=dict)
    has_replies: bool = False


# Process-wide, as the caches are. A cell that is run again makes equal code with another id, and a new cache.
_sources: dict[tuple[int, CodeType], _CacheSources] = {}


def _sources_of(code: CodeType) -> _CacheSources:
    return _sources.setdefault((id(code), code), _CacheSources())


def clear(caches: Sequence[UserCache], root: Path, *, only_replies: bool = False) -> str | None:
    """Empty the caches that can be emptied. If another holds a changed file, return why no call may be made."""
    for cache in caches:
        if (cache.clear or cache.is_empty) and (_sources_of(cache.code).has_replies or not only_replies):
            _sources_of(cache.code).files.clear()
            if cache.clear:
                cache.clear()
    for cache in caches:
        if file := FileDigests(root).changed(_sources_of(cache.code).files):
            return (
                f"{file} has changed, but its old text is still in memory, in {cache.label}. "
                "Re-run the cell that defines that, or restart the kernel."
            )
    return None


class CacheUse:
    """One attempt's use of the caches that its code reaches."""

    def __init__(self, caches: Sequence[UserCache]) -> None:
        self._caches = caches
        self._requested_in: set[CodeType] = set()
        self._hits = [cache.hits and cache.hits() for cache in caches]

    def _being_filled(self) -> set[CodeType]:
        stack = traceback.walk_stack(sys._getframe()) if self._caches else ()
        return {c.code for frame, line in stack for c in self._caches if frame.f_code is c.code and line in c.lines}

    def record_read(self, key: str, digest: str) -> None:
        for code in self._being_filled():
            _sources_of(code).files[key] = digest

    def record_request(self) -> None:
        for code in self._being_filled():
            _sources_of(code).has_replies = True
            self._requested_in.add(code)

    def files(self) -> dict[str, str]:
        """Return the files whose text the attempt may have taken from a cache."""
        digests: dict[str, str] = {}
        for cache in self._caches:
            files = _sources_of(cache.code).files
            digests |= files.copy() if len(files) <= _MAX_FILES else {cache.label: TOO_MANY}
        return digests

    def served_by(self) -> UserCache | None:
        """Return a cache that may have served the attempt a model's reply. Hits cannot be attributed to one call."""
        for cache, hits in zip(self._caches, self._hits, strict=True):
            was_hit = cache.hits() != hits if cache.hits else cache.code not in self._requested_in
            if was_hit and _sources_of(cache.code).has_replies:
                return cache
        return None
