"""Keeps API keys out of digests, records and messages.

The more it would cost to alter a text, the narrower its rule:

- `redact_known`, for outputs and all else that is stored: only the API keys that this process has met, and the
  credentials that it has sent to a model.
- `redact`, for names, notes, reasons and spans: also whatever is shaped like a key.
- `redact_error`, for exceptions: also passwords, and anything that stands where a credential could.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from oryxnb._core.digest import digest

# Text that starts as providers' API keys do. It is one, wherever it appears, if it also `is_random`.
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

# In each of these, the first group is kept and the rest of the match is blanked.
_STRONG_NAME = r"(?:api[_-]?key|subscription[_-]key|[_-]token|[_-]secret|authorization|cookie|password|passwd|pwd)"
_GIVEN = r"""(?:\\*['"]\s?[:,]|\s?[:=])\s?b?"""
_SHAPES_ANYWHERE = KEY_SHAPES.pattern.removeprefix(r"\b")
_IN_ERRORS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A URL's user and password, and every value in its query or fragment.
        r"""(://)(?:[^\s/:'"]{0,200}:(?!\d+/)[^\s'"]{1,500}|[^\s/'"]{1,500})(?=@)""",
        r"""((?:[?&#]|&amp;)[\w.%-]{1,60}=|%(?:3F|26)[\w.-]{1,60}%3D)[^\s&#'"<>)\\]+""",
        # A header or an argument, by its name or its scheme.
        r"((?:Bearer|Basic)(?: |%20|\+))(?=[a-z]{0,15}[\d_=-]|[a-z]{16})[\w.~+/=%-]{8,}",
        rf"""((?:{_STRONG_NAME}{_GIVEN}|header value:? b?)\\*['"])[^'"\n]*[^'"\n\\]""",
        rf"((?:{_STRONG_NAME}|key|token|secret){_GIVEN}\\*['\"]?)(?=[a-z.+/_-]{{0,60}}\d)[\w.~+/=%-]{{12,}}",
        r"""((?:password|passwd|pwd)=)[^\s;,&'")]+""",
        # A key's shape straight after an escape, where no word starts.
        rf"(%[\dA-F]{{2}}|\\[nrt])(?-i:{_SHAPES_ANYWHERE})",
        # Any long run of letters and digits, but the request id that a provider's support asks for.
        r"()(?<![a-z\d])(?<!req_)(?=[a-z]{0,31}\d)(?=\d{0,31}[a-z])[a-z\d]{32,}",
    )
]

# Longest first, so that one which holds another is blanked whole. Each is replaced, never changed in place.
_given: tuple[str, ...] = ()  # Just as they were given, for the hash version of oryxnb 26.12.25.
_keys: tuple[str, ...] = ()  # Each spelling of those that are API keys.
_credentials: tuple[str, ...] = ()  # Each spelling of all of them.
# Each spelling of those that stood in a request's body. They are found during a run, so no digest depends on them.
_sent: tuple[str, ...] = ()
_learning = threading.Lock()


def is_random(text: str) -> bool:
    """Whether some of it was drawn at random, unlike `hf_llama_finetune_checkpoint_v1`."""
    return bool(UNBROKEN.search(text)) or len(re.findall("[a-z][A-Z]", text)) >= 4


def could_be_key(text: str) -> bool:
    """Whether a text under a name such as `api_key` is one. A prompt, a word and a model's name are not."""
    token = text.strip().removeprefix("Bearer ").removeprefix("Basic ")
    if not re.fullmatch(r"[\w.~+/=:|$%-]+", token, re.ASCII):
        return False
    return token.startswith("sk-") or (len(token) >= 16 and is_random(token))


def without_keys(text: str, mark: str) -> str:
    """The text with `mark` in place of each thing that is plainly an API key."""
    return KEY_SHAPES.sub(lambda found: mark if is_random(found[0]) else found[0], text)


def sounds_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or KEY_NAMES.search(name))


def holds_secret(variable: str) -> bool:
    """Whether an environment variable is one to keep out of keys. Set or not, a key must give the same digest."""
    if not sounds_secret(variable):
        return False
    value = os.environ.get(variable, "").strip()
    if not value or is_random(value) or _PASSWORD_NAME.search(variable):
        return True
    names_an_entry = variable.upper().endswith("_KEY") and not KEY_NAMES.search(variable)  # PROMPT_KEY=short
    is_text = " " in value.removeprefix("Bearer ") or value.startswith("<")  # STOP_TOKEN=<end>
    return not (names_an_entry or is_text)


def looks_random(value: str, least: int) -> bool:
    return len(value) >= least and bool(re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[\w.+=:/-]+", value)) and value[0] != "/"


def is_secret(name: str, value: str) -> bool:
    """Whether a variable holds a key. It takes both a name and a value that say so."""
    if not sounds_secret(name):
        return False
    if value.strip() in _credentials or (KEY_NAMES.search(name) and could_be_key(value)):
        return True
    return looks_random(value, 20) and bool(UNBROKEN.search(value))


def without_secrets(value: Any, name: str, left_out: dict[str, None], label: str | None = None) -> Any:
    """What plain data is digested as. The label of each value that loses a key is entered in `left_out`."""
    label = label or name
    if type(value) is dict and len(value) < 100:
        return {key: without_secrets(item, key, left_out, f'{label}["{key:.40}"]') for key, item in value.items()}
    if type(value) is not str:
        return value
    if is_secret(name, value):
        learn(value, api_key=bool(KEY_NAMES.search(name)))
        kept = HIDDEN
    else:
        kept = _without_shapes(_blanked(value, _keys)) if len(value) < 500 else value
    if kept != value:
        left_out[redact(label)] = None
    return kept


def _is_distinctive(value: str) -> bool:
    """Whether this is more than a placeholder, such as "none" or "ollama"."""
    return looks_random(value, 8) or (len(value) >= 16 and bool(re.fullmatch(r"[\w.-]+", value)))


def _with(known: tuple[str, ...], *more: str) -> tuple[str, ...]:
    if all(each in known for each in more):
        return known
    return tuple(sorted({*known, *more}, key=lambda each: (-len(each), each)))


def note_given(value: str) -> None:
    global _given
    if _is_distinctive(value := value.removeprefix("Bearer ")):
        with _learning:
            _given = _with(_given, value)


def learn(value: object, *, api_key: bool = True) -> None:
    """Blank this from now on. Unless it is an `api_key`, or too random to be ordinary text, only in errors."""
    global _keys, _credentials
    if not isinstance(value, str):
        return
    note_given(value)
    bare = value.removeprefix("Bearer ").strip().strip("'\"")
    spellings = (bare, quote(bare, errors="replace"), quote(bare, safe="", errors="replace"))
    is_plain = bare.isascii() and not bare.isdigit() and _is_distinctive(bare)
    with _learning:
        if is_plain and (api_key or could_be_key(bare)):
            _keys = _with(_keys, *spellings)
        if is_unusual(bare):
            _credentials = _with(_credentials, *spellings)


def is_unusual(value: str) -> bool:
    """Whether a credential is unlikely to turn up as ordinary text."""
    return _is_distinctive(value) or (len(value) >= 8 and bool(re.search(r"[^\w\s/.<>|-]", value)))


def spellings_in_json(secret: str) -> set[str]:
    return {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}


def learn_sent(credentials: Iterable[str]) -> None:
    """Blank these from now on, wherever they turn up: a model may repeat what it was sent."""
    global _sent
    with _learning:
        _sent = _with(_sent, *credentials)


def sent() -> tuple[str, ...]:
    return _sent


def known_in(text: str) -> list[str]:
    """The credentials from the environment, from clients and from globals that a text holds."""
    return [credential for credential in _credentials if credential in text]


def learn_environment() -> None:
    for name, value in list(os.environ.items()):
        if holds_secret(name):
            learn(value, api_key=bool(KEY_NAMES.search(name)))


def _blanked(text: str, known: Iterable[str]) -> str:
    for secret in known:
        if secret in text:
            text = text.replace(secret, HIDDEN)
    return text


def _stored_blanked() -> tuple[str, ...]:
    return _with(_keys, *_sent)


def redact_known(text: str) -> str:
    """Blank the API keys that have been met in the environment, in clients and in globals, and what was `sent`."""
    return _blanked(text, _stored_blanked())


def redact(text: str) -> str:
    """Blank known keys, and whatever is plainly a key or a URL's password."""
    return _without_shapes(redact_known(text))


def _without_shapes(text: str) -> str:
    text = without_keys(text, HIDDEN)
    text = _URL_KEY.sub(lambda found: HIDDEN if is_random(found[0]) else found[0], text)
    return _URL_PASSWORD.sub(HIDDEN, text)


def without_given(text: str) -> str:
    return _blanked(text, _given)


def redact_error(text: str) -> str:
    """Blank all that could be a credential in an exception's text. Doing so twice changes nothing."""
    return str(redact_errors([text])[0])


def redact_errors(texts: Iterable[Any]) -> list[Any]:
    """`redact_error` for many, such as stored errors on their way to being shown. What is not text is kept."""
    texts = list(texts)
    distinct = {text for text in texts if isinstance(text, str) and text}
    if distinct:
        learn_environment()  # The call itself may have loaded a .env file.
    blanked = {text: _without_credentials(text) for text in distinct}
    return [blanked.get(text, text) if isinstance(text, str) else text for text in texts]


def _without_credentials(text: str) -> str:
    text = KEY_SHAPES.sub(HIDDEN, _blanked(text, _with(_credentials, *_sent)))
    for pattern in _IN_ERRORS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def _tag(key: str) -> str:
    """Enough to pick a key from those at hand, and far too little to find it by."""
    return digest(key)[:6]


def hidden_in(text: str) -> list[str]:
    """A tag for each `[hidden]` that this text will hold once stored: of the key, or of those very letters."""
    spellings = "|".join(map(re.escape, (*_stored_blanked(), HIDDEN)))
    return [_tag(found) for found in re.findall(spellings, text)]


def holds_key(tags: Sequence[str]) -> bool:
    """Whether any of these tags stands for a key."""
    return any(tag != _tag(HIDDEN) for tag in tags)


def revealed(text: str, tags: Sequence[str], candidates: Iterable[str] = ()) -> str:
    """A stored text as it was before blanking. `candidates` are tried beside the credentials that are known.

    Raises:
        LookupError: If this process has not met one of the keys, or the tags are not this text's.
    """
    at_hand = {_tag(key): key for key in (*candidates, *_credentials, *_keys, *_sent, HIDDEN)}
    first, *rest = text.split(HIDDEN)
    if len(rest) != len(tags):
        raise LookupError("It is not known what was blanked.")
    return first + "".join(at_hand[tag] + piece for tag, piece in zip(tags, rest, strict=True))
