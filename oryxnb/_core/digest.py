"""The one hash behind every key and fingerprint. Its values are stored, so changing it would re-bill everyone."""

import json
from hashlib import blake2b
from typing import Any


def _hashed(parts: tuple[Any, ...], size: int) -> str:
    return blake2b(json.dumps(parts).encode(), digest_size=size).hexdigest()


def mix(*parts: Any) -> str:
    """A digest of some JSON values, as fingerprints use."""
    return _hashed(parts, 16)


def digest(*parts: Any) -> str:
    """A shorter one, for a segment of a key."""
    return _hashed(parts, 12)
