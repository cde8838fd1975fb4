"""The record that says which version of some code a key belongs to."""

from typing import NamedTuple

from oryxnb._store import keys, records
from oryxnb._store.disk import Reader


class Claim(NamedTuple):
    """Which version of some code a key belongs to. The field names are stored.

    Attributes:
        by: The code's full key.
        older_than: Records with a lower id were stored by oryxnb 26.12.25.
        was: The code's full key in oryxnb 26.12.29 for work of an earlier release, and otherwise the same as `by`.
            It is None only in claims that 26.12.29 wrote.
        libraries: The library versions that work of an earlier release is assumed to have run on.
        changes: The inputs that the code was seen to change as it ran, each with its description.
    """

    by: str
    older_than: str | None = None
    was: str | None = None
    libraries: str | None = None
    changes: dict[str, str] | None = None

    def packed(self, key: str) -> tuple[str, bytes]:
        return records.pack(keys.under(keys.CLAIM, key), self._asdict())


def read_claims(reader: Reader) -> dict[str, Claim]:
    """Return all of a store's claims, by the key that is claimed."""
    return {
        key.split("/")[1]: Claim(*map(body.get, Claim._fields))  # type: ignore[arg-type]
        for key, body in records.read(reader, f"{keys.CLAIM}/")
    }
