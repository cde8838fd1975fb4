"""Which key some code's work is stored under.

The keys of earlier releases covered less, so one of them can stand for several versions of the code. The first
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
    """What a key stands for.

    Attributes:
        by: The code's full key, and `was` the one that oryxnb 26.12.29 gave it. That release stored no `was`.
        older_than: Records with a lower id were stored by oryxnb 26.12.25.
        libraries: The versions that work of an earlier release is taken to have run on.
        changes: The inputs that the code was seen to change as it ran, each with its description.
    """

    by: str
    older_than: str | None = None
    was: str | None = None
    libraries: str | None = None
    changes: dict[str, str] | None = None


class Claims:
    """Gives out the keys of one sweep. The reader must be open while it does."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._claims = {
            key.split("/")[1]: Claim(*map(body.get, Claim._fields))  # type: ignore[arg-type]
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
        has_work = lambda _: self._any_under(keys.ANALYSIS, "")  # noqa: E731
        return self._key(identity, identity.key, identity.last_released, lambda: identity.earlier, has_work)

    def for_pair_judge(self, identity: Identity) -> str:
        was = identity.last_released
        return self._key(identity, identity.key, was, lambda: [was], lambda key: key in self._old_arms)

    def __getitem__(self, key: str) -> Claim:
        return self._claims[key]

    def note_changes(self, key: str, changes: dict[str, str]) -> None:
        self._claims[key] = self._claims[key]._replace(changes=(self._claims[key].changes or {}) | changes)
        self._unsaved.append(key)

    def save_adopted(self) -> None:
        """Claim old work as soon as it is seen, since an edit may come before the next run."""
        if adopted := [key for key in self._unsaved if self._claims[key].libraries is not None]:
            with suppress(StoreError):  # A read-only store is still read.
                write(self._reader.folder, list(map(self._packed, adopted)))
                self._unsaved = [key for key in self._unsaved if key not in adopted]

    def take_unsaved(self) -> Iterator[tuple[str, bytes]]:
        """The claims for a run to store before its work."""
        taken, self._unsaved = self._unsaved, []
        return map(self._packed, taken)

    def _packed(self, key: str) -> tuple[str, bytes]:
        return records.pack(keys.under(keys.CLAIM, key), self._claims[key]._asdict())

    @cached_property
    def _old_arms(self) -> set[str]:
        arms = {key.split("/")[1] for key, _ in self._reader.sizes(f"{keys.OWNER}/")}
        return {arm for arm in arms if arm not in self._claims or self._claims[arm].older_than}

    def _any_under(self, kind: str, name: str) -> bool:
        return any(self._reader.stamp(keys.under(kind, arm, name))[0] for arm in self._old_arms)

    def _numbered(self, identities: Sequence[Identity], has_work: Callable[[str], bool]) -> list[str]:
        """Two that are alike are an A/A test, and need separate keys."""
        alike, were_alike, found = Counter[str](), Counter[str](), []
        for place, identity in enumerate(identities):

            def earlier(place: int = place) -> list[str]:
                before = [each.earlier for each in identities[:place]]
                return [keys.digest(key, sum(key in each for each in before)) for key in identities[place].earlier]

            was = keys.digest(identity.last_released, were_alike[identity.last_released])
            found.append(self._key(identity, keys.digest(identity.key, alike[identity.key]), was, earlier, has_work))
            alike[identity.key] += 1
            were_alike[identity.last_released] += 1
        return found

    def _key(
        self, identity: Identity, full: str, was: str, earlier: Callable[[], list[str]], has_work: Callable[[str], bool]
    ) -> str:
        libraries = identity.code.libraries
        if was in self._keys and self._claims[self._keys[was]].was is None and (full == was or full not in self._keys):
            key = self._keys[full] = self._keys.pop(was)
            self._claims[key] = self._claims[key]._replace(by=full, was=was, libraries=libraries)
            self._unsaved.append(key)
        elif full not in self._keys:
            # Working out the earlier keys takes further walks, which a store with no old work is spared.
            candidates = [full, *earlier()] if self._old_arms else []
            old = next((key for key in candidates if key not in self._claims and has_work(key)), None)
            own = keys.digest(full, "apart") if full in self._claims else full
            key = self._keys[full] = old or own
            self._claims[key] = Claim(full, keys.new_id(), was, libraries) if old else Claim(full, was=was)
            self._unsaved.append(key)
        return self._keys[full]
