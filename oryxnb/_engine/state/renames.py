"""Detects renamed arms, so that they keep their recorded replies."""

from collections.abc import Sequence
from contextlib import suppress

from oryxnb._core.errors import StoreError
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.keyed import ArmState
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write


def _owner_key(spec: Spec, key: str) -> str:
    return keys.under(keys.OWNER, key, keys.digest(spec.name))


def owner_record(spec: Spec, key: str, name: str) -> tuple[str, bytes]:
    """Return the record that stores a sweep's name for the code with this key."""
    return records.pack(_owner_key(spec, key), {"sweep": spec.name, "arm": name})


def save(reader: Reader, spec: Spec, arms: Sequence[ArmState]) -> None:
    """Record each rename as soon as it is seen: a rename makes no work due, and a later edit would hide it."""
    items = []
    for arm in arms:
        old_name = (records.read_one(reader, _owner_key(spec, arm.key)) or {}).get("arm", arm.name)
        if old_name != arm.name and reader.count(keys.under(keys.REPLAY, arm.key)):
            marker = keys.under(keys.REPLAY, arm.key, keys.digest("renamed", old_name, arm.name))
            body = {"name": arm.name, "was": old_name, "until": keys.new_id()}
            items += [records.pack(marker, body), owner_record(spec, arm.key, arm.name)]
    if items:
        with suppress(StoreError):  # The store may be read-only.
            write(spec.store, items)
