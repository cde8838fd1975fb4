"""Keeps users' and models' text from acting on a terminal or breaking a kernel message."""

import re

# Every control character but tab and line ends. A carriage return alone would overwrite a terminal's line.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def escape_unprintable(text: str) -> str:
    """Escape terminal control characters, and lone surrogates, which no kernel message or UTF-8 file can carry."""
    escaped = _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
    return escaped.encode("utf-8", "backslashreplace").decode("utf-8")
