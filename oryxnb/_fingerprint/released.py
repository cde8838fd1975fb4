"""How oryxnb 26.12.25 spelled digests, so that what it stored can still be found. Nothing here may change.

It left more out of a key than is right. `Identity.earlier` offers the keys that it would have given.
"""

import os
import re
from enum import Enum
from typing import Any

from oryxnb._fingerprint import secrets
from oryxnb._fingerprint.syntax import KEY_NAMES, KEY_SHAPES, UNBROKEN

_IN_URL = re.compile(r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=[?&]key=)[\w-]{8,}|(?<=[?&]api[_-]key=)[\w-]{8,}")
# The headers and query values that are in the fingerprints of version 1 of request records.
STEERS = re.compile(r"^(?!x-stainless|x-goog-api-client).*(?:beta|model|version|provider|config|deployment)|^alt$")


class Spelling(Enum):
    """Whose digests a walk makes. Those of oryxnb 26.12.25 differed between Pythons."""

    CURRENT = "current"
    RELEASED = "26.12.25, on this Python"
    RELEASED_311 = "26.12.25, on Python 3.11"
    LAST_RELEASED = "26.12.29, which left out all that ignore= named, and a report evaluator's code"

    @property
    def is_recent(self) -> bool:
        return self in (Spelling.CURRENT, Spelling.LAST_RELEASED)


def without_secrets(value: Any, name: str) -> Any:
    """What plain data was digested as."""
    if type(value) is dict and len(value) < 100:
        return {key: without_secrets(item, key) for key, item in value.items()}
    if type(value) is not str:
        return value
    is_random = secrets.SECRET_NAME.search(name) and secrets.looks_random(value, 20) and UNBROKEN.search(value)
    if KEY_NAMES.search(name) or is_random:
        secrets.note_given(value)
        return secrets.HIDDEN
    if len(value) >= 500:
        return value
    return _IN_URL.sub(secrets.HIDDEN, KEY_SHAPES.sub(secrets.HIDDEN, secrets.without_given(value)))


def holds_secret(variable: str) -> bool:
    """Whether an environment variable was left out."""
    value = os.environ.get(variable)
    only_a_key = value and variable.upper().endswith("_KEY") and not KEY_NAMES.search(variable)
    return secrets.sounds_secret(variable) and not (only_a_key and not UNBROKEN.search(value or ""))
