"""Finds the credentials in plain data, such as the body of a model request."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from oryxnb._core import redaction
from oryxnb._core.redaction import KEY_NAMES, KEY_SHAPES, is_random

_FIELD = re.compile(r"(?:authorization[_-]?token|password|passwd|secret|session[_-]?token)$", re.IGNORECASE)
_VARIABLE = re.compile(r"(?:password|passwd|secret|_pass|_pwd)$", re.IGNORECASE)
_IN_URL = re.compile(r"""://(?P<pair>[^\s/:@]{0,200}:(?!\d+[?#])(?P<password>[^\s/"']{1,200}))@""")
_IN_QUERY = re.compile(r"[?&](?:api[_-]?)?(?:key|token|access_token)=([\w.-]{8,})")
_TEMPORARY_AWS_KEY = re.compile(r"\bASIA[A-Z0-9]{16}\b")
_PLACEHOLDER = re.compile(r"(?:my|your)?_?(?:pass(?:word)?|pwd|secret)|\$?[<{\[].*[>}\]]|\*+", re.IGNORECASE)
_FILE_LENGTH, _SHORTEST_PASSWORD = 1200, 6


def _texts(value: Any, name: str = "", in_headers: bool = False) -> Iterator[tuple[str, bool]]:
    """Each text, and whether the name of its field says that it is a credential."""
    if isinstance(value, str):
        yield value, bool(_is_secret_field(name) or (in_headers and redaction.sounds_secret(name)))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, str(key), name == "headers")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


@lru_cache(maxsize=1024)
def _is_secret_field(name: str) -> bool:
    return bool(KEY_NAMES.search(name) or _FIELD.search(name))


@lru_cache(maxsize=256)  # A system prompt, and each turn of a conversation, is sent many times.
def _by_shape(text: str) -> list[str]:
    found = [each for shape in (KEY_SHAPES, _TEMPORARY_AWS_KEY, _IN_QUERY) for each in shape.findall(text)]
    found = list(filter(is_random, found))
    for url in _IN_URL.finditer(text):
        if not _PLACEHOLDER.fullmatch(password := url["password"]):
            found.append(password if redaction.is_unusual(password) else url["pair"])
    return found


def found_in(value: Any) -> set[str]:
    """Those that a field's name or their own shape gives away."""
    found = set()
    for text, by_name in _texts(value):
        if by_name and len(bare := re.sub(r"^(?:Bearer|Basic) ", "", text)) >= _SHORTEST_PASSWORD:
            found.add(bare)
        elif " " in text or len(text) < _FILE_LENGTH:  # A file in base64 may hold any shape by chance.
            found.update(_by_shape(text))
    return found


def _spelled(found: set[str]) -> set[str]:
    return {spelling for secret in found for spelling in redaction.spellings_in_json(secret)}


def candidates(literals: Any) -> set[str]:
    """Those that some code may send, from its plain data and from the environment."""
    return _spelled(found_in([literals, list(os.environ.values())]) | _environment_passwords())


def learn_from(body: Any, is_data: Callable[[str], bool]) -> set[str]:
    """Every credential in a request's body. Those that cannot be ordinary text are blanked everywhere from now on.

    Args:
        is_data: Whether a text came from the case or from a model. It is then part of what is being measured, and
            is left as it is in outputs.
    """
    texts, found = [text for text, _ in _texts(body)], found_in(body)
    passwords = {each for each in _environment_passwords() if any(each in text for text in texts)}
    known = {secret for text in texts for secret in redaction.known_in(text)}
    suspected = passwords | {each for each in found if not is_data(each)}
    redaction.learn_sent(_spelled(known | set(filter(redaction.is_unusual, suspected))))
    return known | passwords | found


def _environment_passwords() -> set[str]:
    values = (os.environ.get(name, "").strip() for name in os.environ if _VARIABLE.search(name))
    return {value for value in values if len(value) >= _SHORTEST_PASSWORD}


def blanked(text: str, found: set[str]) -> str:
    """A request's JSON without these credentials or any known one."""
    for secret in sorted(_spelled(found), key=len, reverse=True):
        if secret in text:
            # Only as a whole word, since a password may be a plain one. An escape such as \n ends a word too.
            text = re.sub(rf"(?:(?<![\w\\])|(?<=\\[nrt])){re.escape(secret)}(?!\w)", redaction.HIDDEN, text)
    return redaction.redact_known(text)
