"""Recognises images and chat messages in a value."""

import base64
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
# Those signatures in base64, bare or in a data URL, and followed by enough data to be an image.
_ENCODED = re.compile(r"(?:data:image/[\w.+-]+;base64,)?(?=(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR).{30})")


@dataclass(frozen=True)
class Image:
    """An image. `kind` is "png", "jpeg", "gif" or "webp", as detected from the bytes."""

    kind: str
    content: bytes


def parse_image(value: Any) -> Image | None:
    """Return the image in these bytes or this base64 text, if there is one. A URL is never fetched."""
    if isinstance(value, str) and (start := _ENCODED.match(value)):
        try:
            value = base64.b64decode(value[start.end() :], validate=True)
        except ValueError:
            return None
    if not isinstance(value, bytes):
        return None
    return next((Image(kind, value) for kind, signature in _SIGNATURES.items() if signature.match(value)), None)


@dataclass(frozen=True)
class Turn:
    """One message: its role, and each text, image or other value in it."""

    role: str
    parts: tuple[Any, ...]


def _unwrap_part(part: Any) -> list[Any]:
    """Return the text or the images in one part of a message, without the provider's wrapping."""
    if not isinstance(part, dict):
        return [part]
    if "text" in part and part.keys() <= {"type", "text"}:
        return [part["text"]]
    return [leaf for _, leaf in leaves(part) if parse_image(leaf)] or [part]


def _to_turn(message: dict[str, Any]) -> Turn:
    role, parts, rest = messages.split(message)
    contents = [content for part in parts for content in _unwrap_part(part)]
    return Turn(role, (*contents, rest) if rest else tuple(contents))


def parse_conversation(value: Any) -> list[Turn] | None:
    """Return every turn of a list of chat messages, or None if the value is not such a list."""
    return list(map(_to_turn, value)) if messages.is_conversation(value) else None
