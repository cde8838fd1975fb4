"""Keeps API keys out of digests, records and messages.

The more harm it would do to alter a text, the narrower the rule for redacting it:

- `redact_known`, for outputs and other stored data: only the API keys that this process has seen, and the
  credentials that it has sent to a model.
- `redact`, for names, notes, reasons and spans: also anything that has the format of a key.
- `redact_error`, for exceptions: also passwords, and anything in a position where a credential could be.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from oryxnb._core.digest import digest

# The formats of providers' API keys. A match counts as a key, wherever it appears, if it also passes `is_random`.
KEY_SHAPES = re.compile(
    r"\b(?:sk-[\w-]{12,}|gsk_\w{20,}|hf_\w{20,}|xai-\w{20,}|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30,})"
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
)
KEY_NAMES = re.compile(
    r"(?:^|[\W_])(?:api[_-]?key|(?:access|auth|api|bearer)[_-]?token|(?:secret|access)[_-]?key|client[_-]?secret"
    r"|authorization)\W*$",
    re.IGNORECASE,
)
# Keys have a long stretch with no separator, unlike names such as `claude-3-5-sonnet-20241022`.
UNBROKEN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}|[A-Za-z]{16}")

HIDDEN = "[hidden]"

SECRET_NAME = re.compile(r"(?:^|[\W_])(?:key|apikey|token|secret|password|passwd|credentials?)\W*$", re.IGNORECASE)
_PASSWORD_NAME = re.compile("password|passwd", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)")
_URL_KEY = re.compile(r"(?<=[?&]key=)[\w-]{8,}|(?<=[?&]api[_-]key=)[\w-]{8,}")

# In each of these, the first group is kept and the rest of the match is redacted.
_STRONG_NAME = r"(?:api[_-]?key|subscription[_-]key|[_-]token|[_-]secret|authorization|cookie|password|passwd|pwd)"
_ASSIGNMENT = r"""(?:\\*['"]\s?[:,]|\s?[:=])\s?b?"""
_SHAPES_ANYWHERE = KEY_SHAPES.pattern.removeprefix(r"\b")
_IN_ERRORS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A URL's user and password, and every value in its query or fragment.
        r"""(://)(?:[^\s/:'"]{0,200}:(?!\d+/)[^\s'"]{1,500}|[^\s/'"]{1,500})(?=@)""",
        r"""((?:[?&#]|&amp;)[\w.%-]{1,60}=|%(?:3F|26)[\w.-]{1,60}%3D)[^\s&#'"<>)\\]+""",
        # A header or an argument, by its name or its scheme.
        r"((?:Bearer|Basic)(?: |%20|\+))(?=[a-z]{0,15}[\d_=-]|[a-z]{16})[\w.~+/=%-]{8,}",
        rf"""((?:{_STRONG_NAME}{_ASSIGNMENT}|header value:? b?)\\*['"])[^'"\n]*[^'"\n\\]""",
        rf"((?:{_STRONG_NAME}|key|token|secret){_ASSIGNMENT}\\*['\"]?)(?=[a-z.+/_-]{{0,60}}\d)[\w.~+/=%-]{{12,}}",
        r"""((?:password|passwd|pwd)=)[^\s;,&'")]+""",
        # A key directly after an escape sequence, where there is no word boundary.
        rf"(%[\dA-F]{{2}}|\\[nrt])(?-i:{_SHAPES_ANYWHERE})",
        # Any long run of letters and digits, except the request id that a provider's support asks for.
        r"()(?<![a-z\d])(?<!req_)(?=[a-z]{0,31}\d)(?=\d{0,31}[a-z])[a-z\d]{32,}",
    )
]


class _SecretRegistry:
    """The secrets that this process has seen.

    Each tuple is replaced and never mutated, so reading one needs no lock.

    Attributes:
        verbatim: The values exactly as they were passed in, for the hash version of oryxnb 26.12.25.
        keys: The API keys, plain and URL-encoded.
        credentials: Credentials of any kind, plain and URL-encoded.
        sent: The credentials found in request bodies, plain and JSON-escaped. These are found during a run, so no
            digest depends on them.
        unstorable: `keys` and `sent` together, which no record may contain.
    """

    def __init__(self) -> None:
        self.verbatim: tuple[str, ...] = ()
        self.keys: tuple[str, ...] = ()
        self.credentials: tuple[str, ...] = ()
        self.sent: tuple[str, ...] = ()
        self.unstorable: tuple[str, ...] = ()
        self._lock = threading.Lock()

    def add(
        self,
        *,
        verbatim: Iterable[str] = (),
        keys: Iterable[str] = (),
        credentials: Iterable[str] = (),
        sent: Iterable[str] = (),
    ) -> None:
        with self._lock:
            self.verbatim = _merge(self.verbatim, *verbatim)
            self.keys = _merge(self.keys, *keys)
            self.credentials = _merge(self.credentials, *credentials)
            self.sent = _merge(self.sent, *sent)
            self.unstorable = _merge(self.keys, *self.sent)


_registry = _SecretRegistry()


def is_random(text: str) -> bool:
    """Return whether part of `text` looks randomly generated, unlike `hf_llama_finetune_checkpoint_v1`."""
    return bool(UNBROKEN.search(text)) or len(re.findall("[a-z][A-Z]", text)) >= 4


def could_be_key(text: str) -> bool:
    """Return whether a value under a name such as `api_key` could be a key, unlike a prompt or a model name."""
    token = text.strip().removeprefix("Bearer ").removeprefix("Basic ")
    if not re.fullmatch(r"[\w.~+/=:|$%-]+", token, re.ASCII):
        return False
    return token.startswith("sk-") or (len(token) >= 16 and is_random(token))


def without_keys(text: str, placeholder: str) -> str:
    """Replace everything in `text` that is clearly an API key with `placeholder`."""
    return KEY_SHAPES.sub(lambda match: placeholder if is_random(match[0]) else match[0], text)


def sounds_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or KEY_NAMES.search(name))


def holds_secret(variable: str) -> bool:
    """Return whether to keep an environment variable out of digests. A key must give the same digest, set or not."""
    if not sounds_secret(variable):
        return False
    value = os.environ.get(variable, "").strip()
    if not value or is_random(value) or _PASSWORD_NAME.search(variable):
        return True
    names_an_entry = variable.upper().endswith("_KEY") and not KEY_NAMES.search(variable)  # PROMPT_KEY=short
    is_text = " " in value.removeprefix("Bearer ") or value.startswith("<")  # STOP_TOKEN=<end>
    return not (names_an_entry or is_text)


def looks_random(value: str, min_length: int) -> bool:
    if len(value) < min_length or value.startswith("/"):
        return False
    return bool(re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[\w.+=:/-]+", value))


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable contains a key. Both its name and its value must suggest so."""
    if not sounds_secret(name):
        return False
    if value.strip() in _registry.credentials or (KEY_NAMES.search(name) and could_be_key(value)):
        return True
    return looks_random(value, 20) and bool(UNBROKEN.search(value))


def without_secrets(value: Any, name: str, left_out: dict[str, None], label: str | None = None) -> Any:
    """Return plain data with its keys redacted, for hashing. Adds the label of each redacted value to `left_out`."""
    label = label or name
    if type(value) is dict and len(value) < 100:
        return {key: without_secrets(item, key, left_out, f'{label}["{key:.40}"]') for key, item in value.items()}
    if type(value) is not str:
        return value
    if is_secret(name, value):
        learn(value, api_key=bool(KEY_NAMES.search(name)))
        redacted = HIDDEN
    else:
        redacted = _redact_by_pattern(_redact_secrets(value, _registry.keys)) if len(value) < 500 else value
    if redacted != value:
        left_out[redact(label)] = None
    return redacted


def _is_distinctive(value: str) -> bool:
    """Return whether `value` is more than a placeholder such as "none" or "ollama"."""
    return looks_random(value, 8) or (len(value) >= 16 and bool(re.fullmatch(r"[\w.-]+", value)))


def _merge(secrets: tuple[str, ...], *added: str) -> tuple[str, ...]:
    """Return the union, longest first, so that a secret which contains another is redacted whole."""
    if all(secret in secrets for secret in added):
        return secrets
    return tuple(sorted({*secrets, *added}, key=lambda secret: (-len(secret), secret)))


def note_given(value: str) -> None:
    """Record a secret verbatim, for `without_given`."""
    if _is_distinctive(value := value.removeprefix("Bearer ")):
        _registry.add(verbatim=[value])


def learn(value: object, *, api_key: bool = True) -> None:
    """Redact `value` from now on: everywhere if it is an `api_key` or looks like one, and otherwise only in errors."""
    if not isinstance(value, str):
        return
    note_given(value)
    secret = value.removeprefix("Bearer ").strip().strip("'\"")
    forms = (secret, quote(secret, errors="replace"), quote(secret, safe="", errors="replace"))
    is_token = secret.isascii() and not secret.isdigit() and _is_distinctive(secret)
    if is_token and (api_key or could_be_key(secret)):
        _registry.add(keys=forms)
    if is_unusual(secret):
        _registry.add(credentials=forms)


def is_unusual(value: str) -> bool:
    """Return whether a credential is unlikely to appear as ordinary text."""
    return _is_distinctive(value) or (len(value) >= 8 and bool(re.search(r"[^\w\s/.<>|-]", value)))


def spellings_in_json(secret: str) -> set[str]:
    return {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}


def learn_sent(credentials: Iterable[str]) -> None:
    """Redact these credentials everywhere from now on, since a model may repeat what it was sent."""
    _registry.add(sent=credentials)


def sent() -> tuple[str, ...]:
    return _registry.sent


def known_in(text: str) -> list[str]:
    """Return the credentials in `text` that were learned from the environment, clients or globals."""
    return [credential for credential in _registry.credentials if credential in text]


def learn_environment() -> None:
    for name, value in list(os.environ.items()):
        if holds_secret(name):
            learn(value, api_key=bool(KEY_NAMES.search(name)))


def _redact_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, HIDDEN)
    return text


def redact_known(text: str) -> str:
    """Redact the API keys learned from the environment, clients and globals, and the credentials sent to models."""
    return _redact_secrets(text, _registry.unstorable)


def redact(text: str) -> str:
    """Redact known keys, and anything that is clearly a key or a URL's password."""
    return _redact_by_pattern(redact_known(text))


def _redact_by_pattern(text: str) -> str:
    text = without_keys(text, HIDDEN)
    text = _URL_KEY.sub(lambda match: HIDDEN if is_random(match[0]) else match[0], text)
    return _URL_PASSWORD.sub(HIDDEN, text)


def without_given(text: str) -> str:
    return _redact_secrets(text, _registry.verbatim)


def redact_error(text: str) -> str:
    """Redact anything that could be a credential in an exception's text. This is idempotent."""
    return str(redact_errors([text])[0])


def redact_errors(texts: Iterable[Any]) -> list[Any]:
    """Apply `redact_error` to many values, such as stored errors about to be shown. Non-strings are unchanged."""
    texts = list(texts)
    distinct = {text for text in texts if isinstance(text, str) and text}
    if distinct:
        learn_environment()  # The call itself may have loaded a .env file.
    redacted = {text: _redact_credentials(text) for text in distinct}
    return [redacted.get(text, text) if isinstance(text, str) else text for text in texts]


def _redact_credentials(text: str) -> str:
    text = KEY_SHAPES.sub(HIDDEN, _redact_secrets(text, _merge(_registry.credentials, *_registry.sent)))
    for pattern in _IN_ERRORS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def _tag(key: str) -> str:
    """Return a digest long enough to pick a key from the known ones, and far too short to recover the key from."""
    return digest(key)[:6]


def hidden_in(text: str) -> list[str]:
    """Return a tag for each `[hidden]` that `text` will contain once stored: of the key, or of a literal `[hidden]`."""
    pattern = "|".join(map(re.escape, (*_registry.unstorable, HIDDEN)))
    return [_tag(match) for match in re.findall(pattern, text)]


def holds_key(tags: Sequence[str]) -> bool:
    """Return whether any of these tags identifies a key, and not a literal `[hidden]`."""
    return any(tag != _tag(HIDDEN) for tag in tags)


def revealed(text: str, tags: Sequence[str], candidates: Iterable[str] = ()) -> str:
    """Restore a stored text to its form before redaction. `candidates` are tried as well as the known credentials.

    Raises:
        LookupError: If this process has not seen one of the keys, or the tags do not belong to this text.
    """
    secrets = (*candidates, *_registry.credentials, *_registry.keys, *_registry.sent, HIDDEN)
    secret_by_tag = {_tag(secret): secret for secret in secrets}
    first, *rest = text.split(HIDDEN)
    if len(rest) != len(tags):
        raise LookupError("The tags do not match the redacted parts of the text.")
    return first + "".join(secret_by_tag[tag] + piece for tag, piece in zip(tags, rest, strict=True))
