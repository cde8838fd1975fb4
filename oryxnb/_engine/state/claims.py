"""Which key some code's work is stored under.

That is its full key, unless an earlier release stored its work under another. Each key that a run uses is claimed,
so that its work is never taken for older work.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from oryxnb._core.errors import StoreError
from oryxnb._engine.state.identity import Identity
from oryxnb._store import keys
from oryxnb._store.claim_records import Claim, read_claims
from oryxnb._store.disk import Reader
from oryxnb._store.migrations.old_keys import OldKeys, Role
from oryxnb._store.writer import write


class Claims:
    """Gives out the keys of one sweep. The reader must be open while it does."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._claims = read_claims(reader)
        # An import can give one version of the code two keys. That of the old work comes last, and so is used.
        in_order = sorted(self._claims.items(), key=lambda item: item[1].older_than is not None)
        self._keys = {claim.by: key for key, claim in in_order}
        self._unsaved: list[str] = []
        self.old_keys = OldKeys(reader, self._claims, self._keys)

    def for_arms(self, identities: Sequence[Identity]) -> list[str]:
        return self._numbered("arm", identities)

    def for_scorers(self, identities: Sequence[Identity]) -> list[str]:
        return self._numbered("scorer", identities)

    def for_reporter(self, identity: Identity) -> str:
        return self._key("reporter", [identity], 0, identity.key)

    def for_pair_judge(self, identity: Identity) -> str:
        return self._key("pair judge", [identity], 0, identity.key)

    def __getitem__(self, key: str) -> Claim:
        return self._claims[key]

    def note_changes(self, key: str, changes: dict[str, str]) -> None:
        self._claims[key] = self._claims[key]._replace(changes=(self._claims[key].changes or {}) | changes)
        self._unsaved.append(key)

    def save_adopted(self) -> None:
        """Claim old work as soon as it is seen, since an edit may come before the next run."""
        if adopted := [key for key in self._unsaved if self._claims[key].libraries is not None]:
            with suppress(StoreError):  # A read-only store is still read.
                write(self._reader.folder, [self._claims[key].packed(key) for key in adopted])
                self._unsaved = [key for key in self._unsaved if key not in adopted]

    def take_unsaved(self) -> Iterator[tuple[str, bytes]]:
        """The claims for a run to store before its work."""
        taken, self._unsaved = self._unsaved, []
        return (self._claims[key].packed(key) for key in taken)

    def _numbered(self, role: Role, identities: Sequence[Identity]) -> list[str]:
        """Two that are alike are an A/A test, and need separate keys."""
        alike, found = Counter[str](), []
        for index, identity in enumerate(identities):
            found.append(self._key(role, identities, index, keys.digest(identity.key, alike[identity.key])))
            alike[identity.key] += 1
        return found

    def _key(self, role: Role, group: Sequence[Identity], index: int, full: str) -> str:
        if adopted := self.old_keys.adopt(role, group, index, full):
            self._put(*adopted)
        elif full not in self._keys:
            # Other code may have claimed this very key for its old work.
            self._put(keys.digest(full, "apart") if full in self._claims else full, Claim(full, was=full))
        return self._keys[full]

    def _put(self, key: str, claim: Claim) -> None:
        if replaced := self._claims.get(key):
            self._keys.pop(replaced.by, None)
        self._claims[key], self._keys[claim.by] = claim, key
        self._unsaved.append(key)
