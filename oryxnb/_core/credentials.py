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
_MIN_FILE_LENGTH = 1200
_MIN_PASSWORD_LENGTH = 6


def _strings(value: Any, name: str = "", in_headers: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each string in `value`, and whether its field name marks it as a credential."""
    if isinstance(value, str):
        yield value, bool(_is_secret_field(name) or (in_headers and redaction.sounds_secret(name)))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, str(key), name == "headers")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)


@lru_cache(maxsize=1024)
def _is_secret_field(name: str) -> bool:
    return bool(KEY_NAMES.search(name) or _FIELD.search(name))


@lru_cache(maxsize=256)  # A system prompt, and each turn of a conversation, is sent many times.
def _find_by_pattern(text: str) -> list[str]:
    patterns = (KEY_SHAPES, _TEMPORARY_AWS_KEY, _IN_QUERY)
    secrets = [match for pattern in patterns for match in pattern.findall(text) if is_random(match)]
    for url in _IN_URL.finditer(text):
        if not _PLACEHOLDER.fullmatch(password := url["password"]):
            secrets.append(password if redaction.is_unusual(password) else url["pair"])
    return secrets


def find_credentials(value: Any) -> set[str]:
    """Return the credentials in `value` that can be recognised by their field name or their format."""
    secrets = set()
    for text, by_name in _strings(value):
        if by_name and len(token := re.sub(r"^(?:Bearer|Basic) ", "", text)) >= _MIN_PASSWORD_LENGTH:
            secrets.add(token)
        elif " " in text or len(text) < _MIN_FILE_LENGTH:  # A base64 file may match any pattern by chance.
            secrets.update(_find_by_pattern(text))
    return secrets


def _json_forms(secrets: set[str]) -> set[str]:
    return {form for secret in secrets for form in redaction.spellings_in_json(secret)}


def candidates(literals: Any) -> set[str]:
    """Return the credentials that code with these literals may send, including those in the environment."""
    return _json_forms(find_credentials([literals, list(os.environ.values())]) | _environment_passwords())


def learn_from(body: Any, is_data: Callable[[str], bool]) -> set[str]:
    """Return every credential in a request body, and redact from now on those that cannot be ordinary text.

    Args:
        is_data: Whether a text came from the case or from a model. It is then part of what is being measured, and
            is left as it is in outputs.
    """
    texts = [text for text, _ in _strings(body)]
    detected = find_credentials(body)
    passwords = {password for password in _environment_passwords() if any(password in text for text in texts)}
    learned = {secret for text in texts for secret in redaction.known_in(text)}
    suspected = passwords | {secret for secret in detected if not is_data(secret)}
    redaction.learn_sent(_json_forms(learned | set(filter(redaction.is_unusual, suspected))))
    return learned | passwords | detected


def _environment_passwords() -> set[str]:
    values = (os.environ.get(name, "").strip() for name in os.environ if _VARIABLE.search(name))
    return {value for value in values if len(value) >= _MIN_PASSWORD_LENGTH}


def redact_request(text: str, secrets: set[str]) -> str:
    """Redact `secrets`, and every known API key, in a request's JSON."""
    for secret in sorted(_json_forms(secrets), key=len, reverse=True):
        if secret in text:
            # Match whole words only, since a password may be an ordinary word. An escape such as \n ends a word too.
            text = re.sub(rf"(?:(?<![\w\\])|(?<=\\[nrt])){re.escape(secret)}(?!\w)", redaction.HIDDEN, text)
    return redaction.redact_known(text)
