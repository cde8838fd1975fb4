"""Readies the user's caches for a run, so that the files behind them are seen and are current."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from oryxnb._engine.identity import Identity
from oryxnb._engine.reads import kept_in
from oryxnb._fingerprint import vintages


class Memory:
    """Whatever fills a cache between `open` and `close` is taken to be the run.

    Attributes:
        unseen: For each arm or evaluator, the caches that were filled outside a run and could not be emptied.
    """

    def __init__(self) -> None:
        self.unseen: dict[Identity, list[str]] = {}
        self._holders = Counter[str]()

    def open(self, identities: Sequence[Identity], root: Path) -> None:
        """Empty each `functools` cache whose files have changed, or were read with no run to see them."""
        now = {identity: identity.code.again() for identity in identities if identity.code.holders}
        reviews = {review.cache.key: review for code in now.values() for review in code.caches}.values()
        outdated = {id_: kept_in(root, id_).outdated(root) for id_ in {each.cache.holder.id for each in reviews}}
        filled = set()
        for cache, older, unseen, gap in reviews:
            # A cache that older code filled is part of the key, which must not move under the run.
            if cache.clear and not older and ((unseen and not gap) or outdated[cache.holder.id]):
                vintages.empty(cache)
            elif cache.content is not None:
                filled.add(cache.holder.id)
        for holder in outdated.keys() - filled:
            for path in outdated[holder]:
                kept_in(root, holder).digests.pop(path, None)
        for identity, code in now.items():
            doubted = (each.cache for each in code.caches if each.unseen and each.gap)
            if labels := sorted({cache.label for cache in doubted if cache.holder.id in filled}):
                self.unseen[identity] = labels
        self._holders = Counter(holder for code in now.values() for holder in code.holders.values())
        vintages.watched.update(self._holders)

    def close(self) -> None:
        vintages.watched.subtract(self._holders)
