"""Recognises what a value holds besides text: pictures, and chat messages."""

import base64
import binascii
import re
from dataclasses import dataclass
from typing import Any

from oryxnb._gateway.providers import messages
from oryxnb._values.diffs import leaves

# SVG is left out, because it can hold scripts and links.
_SIGNATURES = {
    "png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "jpeg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8[79]a"),
    "webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
# Those signatures in base64, bare or in a data URL, and followed by enough to be a picture.
_ENCODED = re.compile(r"(?:data:image/[\w.+-]+;base64,)?(?=(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR).{30})")


@dataclass(frozen=True)
class Image:
    """`kind` is "png", "jpeg", "gif" or "webp", by the bytes themselves."""

    kind: str
    content: bytes


def picture_in(value: Any) -> Image | None:
    """The picture that these bytes, or this base64 text, are. A URL that would have to be fetched is none."""
    if isinstance(value, str) and (start := _ENCODED.match(value)):
        try:
            value = base64.b64decode(value[start.end() :], validate=True)
        except (binascii.Error, ValueError):
            return None
    if not isinstance(value, bytes):
        return None
    return next((Image(kind, value) for kind, signature in _SIGNATURES.items() if signature.match(value)), None)


@dataclass(frozen=True)
class Turn:
    """One message: who spoke, and each text, picture or other value in it."""

    role: str
    parts: tuple[Any, ...]


def _part(part: Any) -> list[Any]:
    """The text or the pictures in one part of a message, without the provider's wrapping."""
    if not isinstance(part, dict):
        return [part]
    if "text" in part and part.keys() <= {"type", "text"}:
        return [part["text"]]
    return [leaf for _, leaf in leaves(part) if picture_in(leaf)] or [part]


def _turn(message: dict[str, Any]) -> Turn:
    role, parts, rest = messages.split(message)
    shown = [each for part in parts for each in _part(part)]
    return Turn(role, (*shown, rest) if rest else tuple(shown))


def conversation_in(value: Any) -> list[Turn] | None:
    """The turns of a list of chat messages, with nothing left out."""
    return list(map(_turn, value)) if messages.is_conversation(value) else None
