"""Which key some code's work is stored under.

The keys of oryxnb 26.12.25 covered less, so one of them can stand for several versions of the code. The first
version to meet it claims it, and goes on using it. Every other version then has a key of its own. Each key that
a run uses is claimed too, so that its work is never taken for older work.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from oryxnb._core.errors import StoreError
from oryxnb._engine.plan.identity import Identity
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write


class Claim(NamedTuple):
    """`by` is the code's full key. Records with an id below `older_than`, if it has one, were there before."""

    by: str
    older_than: str | None = None


class Claims:
    """Gives out the keys of one sweep. The reader must be open while it does."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._claims = {
            key.split("/")[1]: Claim(body["by"], body.get("older_than"))
            for key, body in records.read(reader, f"{keys.CLAIM}/")
        }
        # An import can give one version of the code two keys. That of the old work comes last, and so is used.
        in_order = sorted(self._claims.items(), key=lambda item: item[1].older_than is not None)
        self._keys = {claim.by: key for key, claim in in_order}
        self._unsaved: list[str] = []

    def for_arms(self, identities: Sequence[Identity]) -> list[str]:
        return self._numbered(identities, lambda key: key in self._old_arms)

    def for_scorers(self, identities: Sequence[Identity]) -> list[str]:
        return self._numbered(identities, lambda key: self._any_under(keys.SCORE, f"{key}/"))

    def for_reporter(self, identity: Identity) -> str:
        # Its key is only an ingredient of its records' keys, so any old analysis may be its own.
        return self._key(identity.key, lambda: identity.earlier, lambda _: self._any_under(keys.ANALYSIS, ""))

    def older_than(self, key: str) -> str | None:
        """Under this key, records with a lower id were stored by oryxnb 26.12.25."""
        return self._claims[key].older_than

    def save_adopted(self) -> None:
        """Claim old work as soon as it is seen, since an edit may come before the next run."""
        if adopted := [key for key in self._unsaved if self.older_than(key)]:
            with suppress(StoreError):  # A read-only store is still read, and the bill names the doubt.
                write(self._reader.folder, list(map(self._packed, adopted)))
                self._unsaved = [key for key in self._unsaved if not self.older_than(key)]

    def take_unsaved(self) -> Iterator[tuple[str, bytes]]:
        """The claims for a run to store before its work."""
        taken, self._unsaved = self._unsaved, []
        return map(self._packed, taken)

    def _packed(self, key: str) -> tuple[str, bytes]:
        return records.pack(keys.under(keys.CLAIM, key), self._claims[key]._asdict())

    @cached_property
    def _old_arms(self) -> set[str]:
        arms = {key.split("/")[1] for key, _ in self._reader.sizes(f"{keys.OWNER}/")}
        return {arm for arm in arms if arm not in self._claims or self.older_than(arm)}

    def _any_under(self, kind: str, name: str) -> bool:
        return any(self._reader.stamp(keys.under(kind, arm, name))[0] for arm in self._old_arms)

    def _numbered(self, identities: Sequence[Identity], has_work: Callable[[str], bool]) -> list[str]:
        """Two that are alike are an A/A test, and need separate keys."""
        alike, found = Counter[str](), []
        for place, identity in enumerate(identities):

            def earlier(place: int = place) -> list[str]:
                before = [each.earlier for each in identities[:place]]
                return [keys.digest(key, sum(key in each for each in before)) for key in identities[place].earlier]

            found.append(self._key(keys.digest(identity.key, alike[identity.key]), earlier, has_work))
            alike[identity.key] += 1
        return found

    def _key(self, full: str, earlier: Callable[[], list[str]], has_work: Callable[[str], bool]) -> str:
        if full not in self._keys:
            # Working out the earlier keys takes further walks, which a store with no old work is spared.
            candidates = [full, *earlier()] if self._old_arms else []
            old = next((key for key in candidates if key not in self._claims and has_work(key)), None)
            own = keys.digest(full, "apart") if full in self._claims else full
            key = self._keys[full] = old or own
            self._claims[key] = Claim(full, keys.new_id() if old else None)
            self._unsaved.append(key)
        return self._keys[full]
