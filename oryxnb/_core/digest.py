"""The hash behind every key and fingerprint. Its values are stored, so changing it would bill every user again."""

import json
from hashlib import blake2b
from typing import Any


def _hash(parts: tuple[Any, ...], size: int) -> str:
    return blake2b(json.dumps(parts).encode(), digest_size=size).hexdigest()


def mix(*parts: Any) -> str:
    """Return a 16-byte digest of JSON values, for a fingerprint."""
    return _hash(parts, 16)


def digest(*parts: Any) -> str:
    """Return a 12-byte digest of JSON values, for a segment of a key."""
    return _hash(parts, 12)
