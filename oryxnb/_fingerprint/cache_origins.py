"""Who filled each cache: which version of the code, and whether a run was there to see the files that it read."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from oryxnb._fingerprint.places import CONTAINERS
from oryxnb._fingerprint.user_caches import Cache, reads_files

_LOADERS = re.compile(r"load(_\w+)?")


@dataclass
class _Vintage:
    digest: str
    content: Any
    keep: Cache
    size: int = 0
    seen: bool = True


class Review(NamedTuple):
    """What is known of a cache's content.

    Attributes:
        older: The digest of other code that filled it, if any did.
        unseen: Whether it may rest on files that no run saw it open.
        gap: A sentence on what is in doubt. There is none if a run can empty the cache first.
    """

    cache: Cache
    older: str | None = None
    unseen: bool = False
    gap: str | None = None


_vintages: dict[Hashable, _Vintage] = {}
# How many runs are looking out for each holder now.
watched = Counter[str]()


def review(cache: Cache, digest: str, mentions: Collection[str]) -> Review:
    """`digest` and `mentions` are those of the code that would fill the cache now."""
    known = _vintages.get(cache.key)
    if known is None or cache.content is None or not (known.content is None or known.content is cache.content):
        known = _vintages[cache.key] = _Vintage(digest, cache.content, cache)
    known.seen &= cache.size <= known.size or watched[cache.holder.id] > 0
    known.content, known.size = cache.content, cache.size
    if known.digest != digest:
        gap = (
            f"{cache.label} was filled before the last edit, so it may hand back what the old code made. "
            "Re-run the cell that defines it, or restart the kernel."
        )
        return Review(cache, older=known.digest, gap=gap)
    if known.seen:
        return Review(cache)
    if isinstance(cache.content, ModuleType):
        fix = "Import what you use of it at the top, and not inside a function."
        return Review(cache, unseen=True, gap=f"{cache.label} was imported outside a run, and may keep files. {fix}")
    names = {*cache.names, *mentions}
    # What is loaded, rather than read, may be a model that is too dear to load twice.
    if cache.clear and reads_files(names):
        return Review(cache, unseen=True)
    if reads_files(names) or any(map(_LOADERS.fullmatch, names)) or isinstance(cache.content, CONTAINERS):
        gap = (
            f"{cache.label} was filled outside a run, so what it holds is not followed. "
            "Empty it before the run, or cover it with watch= or version= and name it in ignore=."
        )
        return Review(cache, unseen=True, gap=gap)
    return Review(cache)


def empty(cache: Cache) -> None:
    assert cache.clear
    cache.clear()
    _vintages.pop(cache.key, None)
