"""The record that says which version of some code a key stands for."""

from typing import NamedTuple

from oryxnb._store import keys, records
from oryxnb._store.disk import Reader


class Claim(NamedTuple):
    """What a key stands for.

    Attributes:
        by: The code's full key.
        older_than: Records with a lower id were stored by oryxnb 26.12.25.
        was: For work of an earlier release, the code's full key in oryxnb 26.12.29; otherwise `by` will do.
            Only that release's own claims have None.
        libraries: The versions that work of an earlier release is taken to have run on.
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
    """All of a store's claims, by the key that each is on."""
    return {
        key.split("/")[1]: Claim(*map(body.get, Claim._fields))  # type: ignore[arg-type]
        for key, body in records.read(reader, f"{keys.CLAIM}/")
    }
