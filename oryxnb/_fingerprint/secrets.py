"""Keeps API keys out of digests, records and messages."""

import os
import re

from oryxnb._fingerprint.syntax import KEY_NAMES, KEY_SHAPES

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(?:^|[\W_])(?:key|apikey|token|secret|password|passwd|credentials?)\W*$", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=[?&]key=)[\w-]{8,}|(?<=[?&]api[_-]key=)[\w-]{8,}")
# Keys have a long stretch with no separator, unlike names such as `claude-3-5-sonnet-20241022`.
_UNBROKEN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}|[A-Za-z]{16}")

_known: tuple[str, ...] = ()


def is_secret_variable(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or KEY_NAMES.search(name))


def holds_secret(variable: str) -> bool:
    """Whether an environment variable is one to keep out of keys. `PROMPT_KEY=short` names a prompt."""
    value = os.environ.get(variable)
    only_a_key = value and variable.upper().endswith("_KEY") and not KEY_NAMES.search(variable)
    return is_secret_variable(variable) and not (only_a_key and not _UNBROKEN.search(value or ""))


def _looks_random(value: str, least: int) -> bool:
    return len(value) >= least and bool(re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[\w.+=:/-]+", value)) and value[0] != "/"


def is_secret(name: str, value: str) -> bool:
    """Whether a variable holds a key. `STOP_TOKEN = "<end>"` and `SECRET = "the word is plum"` do not."""
    return bool(
        KEY_NAMES.search(name) or (_looks_random(value, 20) and _UNBROKEN.search(value) and _SECRET_NAME.search(name))
    )


def learn(value: object) -> None:
    """Blank this key from now on, unless it is a placeholder that could be ordinary text."""
    global _known
    if not isinstance(value, str) or (value := value.removeprefix("Bearer ")) in _known:
        return
    if _looks_random(value, 8) or (len(value) >= 16 and re.fullmatch(r"[\w.-]+", value)):
        _known = tuple(sorted({*_known, value}, key=len, reverse=True))


def learn_environment() -> None:
    for name, value in list(os.environ.items()):
        if holds_secret(name):
            learn(value)


def redact_known(text: str) -> str:
    """Blank the keys that have been met in the environment, in clients and in globals."""
    for secret in _known:
        if secret in text:
            text = text.replace(secret, HIDDEN)
    return text


def redact(text: str) -> str:
    """Blank known keys, and whatever is shaped like one."""
    return _IN_URL.sub(HIDDEN, KEY_SHAPES.sub(HIDDEN, redact_known(text)))
