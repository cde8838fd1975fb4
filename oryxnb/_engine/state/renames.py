"""Arms that have been given another name, and take their recorded replies with them."""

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


def owner(spec: Spec, key: str, name: str) -> tuple[str, bytes]:
    """The record that says what a sweep calls the code with this key."""
    return records.pack(_owner_key(spec, key), {"sweep": spec.name, "arm": name})


def save(reader: Reader, spec: Spec, arms: Sequence[ArmState]) -> None:
    """Note each rename as soon as it is seen: nothing is due after one, and an edit would hide it."""
    items = []
    for arm in arms:
        was = (records.read_one(reader, _owner_key(spec, arm.key)) or {}).get("arm", arm.name)
        if was != arm.name and reader.count(keys.under(keys.REPLAY, arm.key)):
            marker = keys.under(keys.REPLAY, arm.key, keys.digest("renamed", was, arm.name))
            body = {"name": arm.name, "was": was, "until": keys.new_id()}
            items += [records.pack(marker, body), owner(spec, arm.key, arm.name)]
    if items:
        with suppress(StoreError):  # The store may be read-only.
            write(spec.store, items)
