"""Finds the work that an earlier release stored for some code.

An old key can only be computed from the live code. It covered less, so several versions of the code can have the same
old key. The first version that finds the key claims it, and keeps using it.
"""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Literal, Protocol

from oryxnb._fingerprint import Fingerprint
from oryxnb._store import keys
from oryxnb._store.claim_records import Claim
from oryxnb._store.disk import Reader
from oryxnb._store.migrations import v26_12_25, v26_12_29

Role = Literal["arm", "scorer", "reporter", "pair judge"]


class KeyParts(Protocol):
    """An arm or an evaluator: its fingerprint, and the digests of its variables, versions and watched files."""

    code: Fingerprint
    extras: dict[str, str]

    def __hash__(self) -> int: ...


class OldKeys:
    """The old keys of one sweep. The reader must be open while `adopt` is called.

    Args:
        claims: The store's claims, by key. The caller keeps this up to date.
        claimed: The claimed key of each full key. The caller keeps this up to date too.

    Attributes:
        not_covered: The dependencies of each arm or evaluator that oryxnb 26.12.25 did not track, if it used the store.
    """

    def __init__(self, reader: Reader, claims: Mapping[str, Claim], claimed: Mapping[str, str]) -> None:
        self._reader, self._claims, self._claimed = reader, claims, claimed
        self._has_claims_of_29 = any(claim.was is None for claim in claims.values())
        self._keys_in_25 = cache(lambda parts: v26_12_25.keys_of(parts.code, parts.extras))
        self._key_in_29 = cache(lambda parts: v26_12_29.key_of(parts.code, parts.extras))
        self.not_covered: dict[KeyParts, list[str]] = {}

    def adopt(self, role: Role, group: Sequence[KeyParts], index: int, full: str) -> tuple[str, Claim] | None:
        """Return the key of old work for `group[index]`, whose full key is `full`, and the claim to put on that key."""
        if not (self._old_arms or self._has_claims_of_29):
            return None
        # This walk also finds the credentials that 26.12.25 redacted, so it comes before any of that release's keys.
        for parts in group if self._old_arms else ():
            if parts not in self.not_covered:
                self.not_covered[parts] = v26_12_25.not_covered(parts.code)
        is_new = full not in self._claimed
        if not is_new and self._claims[self._claimed[full]].was is not None:
            return None
        key_in_29, libraries = self._full_key_in_29(role, group, index), group[index].code.libraries
        if (key := self._claimed.get(key_in_29)) and self._claims[key].was is None and (is_new or full == key_in_29):
            return key, self._claims[key]._replace(by=full, was=key_in_29, libraries=libraries)
        if is_new and self._old_arms:
            # 26.12.29 put no claim on a pair judge's key, and 26.12.25 had no such judges.
            earlier = [key_in_29] if role == "pair judge" else self._full_keys_in_25(role, group, index)
            for key in (full, *earlier):
                if key not in self._claims and self._has_work(role, key):
                    return key, Claim(full, keys.new_id(), key_in_29, libraries)
        return None

    def _full_key_in_29(self, role: Role, group: Sequence[KeyParts], index: int) -> str:
        *before, key = map(self._key_in_29, group[: index + 1])
        return keys.digest(key, before.count(key)) if role in ("arm", "scorer") else key

    def _full_keys_in_25(self, role: Role, group: Sequence[KeyParts], index: int) -> list[str]:
        *before, candidates = map(self._keys_in_25, group[: index + 1])
        if role == "reporter":
            return candidates
        return [keys.digest(key, sum(key in earlier_keys for earlier_keys in before)) for key in candidates]

    @cached_property
    def _old_arms(self) -> set[str]:
        """The arms and pair judges with work from before their keys were claimed."""
        arms = {key.split("/")[1] for key, _ in self._reader.sizes(f"{keys.OWNER}/")}
        return {arm for arm in arms if arm not in self._claims or self._claims[arm].older_than}

    def _has_work(self, role: Role, key: str) -> bool:
        if role == "scorer":
            return self._any_under(keys.SCORE, f"{key}/")
        if role == "reporter":
            # A report evaluator's key is only hashed into its records' keys, so any old analysis may belong to it.
            return self._any_under(keys.ANALYSIS, "")
        return key in self._old_arms

    def _any_under(self, kind: str, name: str) -> bool:
        return any(self._reader.count(keys.under(kind, arm, name)) for arm in self._old_arms)
