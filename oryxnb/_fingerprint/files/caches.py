"""The caches in the user's code, and the files that were read to fill each one.

Their content is no part of a key, so a run empties those that it can. A call that reaches a cache may use all that is
in it without opening a file.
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

from oryxnb._fingerprint.files.digests import TOO_MANY, Files

_MOST_FILES = 20


class UserCache(NamedTuple):
    """One cache. One that cannot be cleared keeps its code from being fully read.

    Attributes:
        code: What is running while it is filled, on one of these `lines`.
        hits: How often it has answered, where it counts that.
    """

    label: str
    code: CodeType
    clear: Callable[[], Any] | None = None
    hits: Callable[[], int] | None = None
    lines: range = range(sys.maxsize)
    is_empty: bool = False


def of_function(function: "functools._lru_cache_wrapper[Any]", code: CodeType, label: str) -> UserCache:
    return UserCache(label, code, function.cache_clear, lambda: function.cache_info().hits)


def of_templates(environment: jinja2.Environment | None = None) -> UserCache:
    """The templates that a Jinja environment has loaded. One that the code builds for itself starts empty."""
    kept = environment.cache if environment and environment.cache is not None else {}
    return UserCache("jinja2", jinja2.BaseLoader.load.__code__, kept.clear)


@dataclass
class _Content:
    """The files that were read to fill a cache, and whether a model was asked."""

    files: dict[str, str] = field(default_factory=dict)
    has_replies: bool = False


# Process-wide, as the caches are. A cell that is run again makes equal code with another id, and a new cache.
_contents: dict[tuple[int, CodeType], _Content] = {}


def _content_of(code: CodeType) -> _Content:
    return _contents.setdefault((id(code), code), _Content())


def clear(caches: Sequence[UserCache], root: Path, *, only_replies: bool = False) -> str | None:
    """Empty those that can be emptied. Returns why no call may be made, if another holds a file that has changed."""
    for cache in caches:
        if (cache.clear or cache.is_empty) and (_content_of(cache.code).has_replies or not only_replies):
            _content_of(cache.code).files.clear()
            if cache.clear:
                cache.clear()
    for cache in caches:
        if file := Files(root).changed(_content_of(cache.code).files):
            return (
                f"{file} has changed, but its old text is still in memory, in {cache.label}. "
                "Re-run the cell that defines that, or restart the kernel."
            )
    return None


class CacheUse:
    """One attempt's use of the caches that its code reaches."""

    def __init__(self, caches: Sequence[UserCache]) -> None:
        self._caches = caches
        self._asked_in: set[CodeType] = set()
        self._hits = [cache.hits and cache.hits() for cache in caches]

    def _being_filled(self) -> set[CodeType]:
        stack = traceback.walk_stack(sys._getframe()) if self._caches else ()
        return {c.code for frame, line in stack for c in self._caches if frame.f_code is c.code and line in c.lines}

    def note_read(self, key: str, digest: str) -> None:
        for code in self._being_filled():
            _content_of(code).files[key] = digest

    def note_request(self) -> None:
        for code in self._being_filled():
            _content_of(code).has_replies = True
            self._asked_in.add(code)

    def files(self) -> dict[str, str]:
        """Those whose text it may have taken from a cache."""
        held: dict[str, str] = {}
        for cache in self._caches:
            files = _content_of(cache.code).files
            held |= files.copy() if len(files) <= _MOST_FILES else {cache.label: TOO_MANY}
        return held

    def served_by(self) -> UserCache | None:
        """A cache that may have given it a model's reply. Hits cannot be told apart by call."""
        for cache, hits in zip(self._caches, self._hits, strict=True):
            was_hit = cache.hits() != hits if cache.hits else cache.code not in self._asked_in
            if was_hit and _content_of(cache.code).has_replies:
                return cache
        return None
