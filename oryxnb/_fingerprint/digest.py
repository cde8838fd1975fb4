"""The one hash that fingerprints use."""

import json
from hashlib import blake2b
from typing import Any


def mix(*parts: Any) -> str:
    """A digest of some JSON values."""
    return blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()
