"""Readies the user's caches for a run, so that the files behind them are seen and are current."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oryxnb._engine.identity import Identity
from oryxnb._engine.kept import User, kept_in
from oryxnb._fingerprint import vintages


class Memory:
    """Whatever fills a cache between `open` and `close` is taken to be the run.

    Attributes:
        unseen: For each arm or evaluator, the caches that were filled outside a run and could not be emptied.
    """

    def __init__(self) -> None:
        self.unseen: dict[Identity, list[str]] = {}
        self._holders: Counter[str] | None = None
        self._users: list[Identity] = []
        self._old: dict[str, dict[str, str]] = {}

    def open(self, identities: Sequence[Identity], root: Path) -> None:
        """Empty each cache that can be, if its files have changed or were read with no run to see them."""
        if self._holders is not None:
            return
        self._users = [identity for identity in identities if identity.code.holders]
        now = {identity: identity.live() for identity in self._users}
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
        self._old = {holder: files for holder, files in outdated.items() if files and holder in filled}
        for identity, code in now.items():
            # An edit that the key could not see, in a `TaskEval`'s instance, is a doubt as well.
            keyed = identity.code.untracked
            doubted = (each.cache for each in code.caches if each.gap and (each.unseen or each.gap not in keyed))
            if labels := sorted({cache.label for cache in doubted if cache.holder.id in filled}):
                self.unseen[identity] = labels
        self._holders = Counter(holder for code in now.values() for holder in code.holders.values())
        vintages.watched.update(self._holders)

    def old_text(self, user: User, inputs: Any) -> str | None:
        """A changed file whose old text is still in a cache that this call could use."""
        held = user.could_use(inputs) if self._old else ()
        return next((each.path for each in held if self._old.get(each.holder, {}).get(each.path) == each.digest), None)

    def close(self) -> None:
        for identity in self._users:
            identity.live()  # A last look, so that what the run put in each cache is known to be its own.
        vintages.watched.subtract(self._holders)
