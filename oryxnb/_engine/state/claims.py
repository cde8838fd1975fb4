"""Assigns the key under which the work of an arm or an evaluator is stored.

That is the code's full key, unless an earlier release stored its work under a different key. A *claim* is a record of
which version of the code a key belongs to. A run claims each key that it uses, so that its work is never mistaken for
an earlier release's.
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
    """Assigns the keys of one sweep. The reader must stay open while keys are assigned."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._claims = read_claims(reader)
        # An import can give one version of the code two keys. The key of the older work sorts last, so it is used.
        in_order = sorted(self._claims.items(), key=lambda item: item[1].older_than is not None)
        self._keys = {claim.by: key for key, claim in in_order}
        self._unsaved: list[str] = []
        self.old_keys = OldKeys(reader, self._claims, self._keys)

    def __getitem__(self, key: str) -> Claim:
        return self._claims[key]

    def record_changes(self, key: str, changes: dict[str, str]) -> None:
        """Add to a key's claim the inputs that its code was seen to modify while running."""
        self._claims[key] = self._claims[key]._replace(changes=(self._claims[key].changes or {}) | changes)
        self._unsaved.append(key)

    def save_adopted(self) -> None:
        """Store the claims on an earlier release's work at once, since an edit may precede the next run."""
        if adopted := [key for key in self._unsaved if self._claims[key].libraries is not None]:
            with suppress(StoreError):  # A read-only store must still open.
                write(self._reader.folder, [self._claims[key].packed(key) for key in adopted])
                self._unsaved = [key for key in self._unsaved if key not in adopted]

    def take_unsaved(self) -> Iterator[tuple[str, bytes]]:
        """Return the claims that a run must store before its work, and mark them as saved."""
        taken, self._unsaved = self._unsaved, []
        return (self._claims[key].packed(key) for key in taken)

    def assign_keys(self, role: Role, identities: Sequence[Identity]) -> list[str]:
        """Assign a key to each identity. Two identical ones are an A/A test, and need separate keys."""
        occurrences, assigned = Counter[str](), []
        for index, identity in enumerate(identities):
            full_key = keys.digest(identity.key, occurrences[identity.key])
            assigned.append(self._assign(role, identities, index, full_key))
            occurrences[identity.key] += 1
        return assigned

    def assign_key(self, role: Role, identity: Identity) -> str:
        """Assign the key of a report evaluator or a pairwise judge. Identical ones share a key."""
        return self._assign(role, [identity], 0, identity.key)

    def _assign(self, role: Role, group: Sequence[Identity], index: int, full_key: str) -> str:
        if adopted := self.old_keys.adopt(role, group, index, full_key):
            self._set_claim(*adopted)
        elif full_key not in self._keys:
            # Other code may have claimed this very key for its old work.
            key = keys.digest(full_key, "apart") if full_key in self._claims else full_key
            self._set_claim(key, Claim(full_key, was=full_key))
        return self._keys[full_key]

    def _set_claim(self, key: str, claim: Claim) -> None:
        if replaced := self._claims.get(key):
            self._keys.pop(replaced.by, None)
        self._claims[key], self._keys[claim.by] = claim, key
        self._unsaved.append(key)
