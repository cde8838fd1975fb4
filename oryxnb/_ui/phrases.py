"""Formats lists and long texts to fit in a sentence."""

from collections.abc import Sequence

_MAX_NAMES = 5


def format_list(names: Sequence[str], most: int = _MAX_NAMES) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def join_phrases(phrases: Sequence[str], conjunction: str = "and") -> str:
    """Join phrases as "a, b and c"."""
    return f"{', '.join(phrases[:-1])} {conjunction} {phrases[-1]}" if len(phrases) > 1 else "".join(phrases)


def shorten_message(message: str) -> str:
    line = " ".join(message.split())
    return line if len(line) <= 200 else f"{line[:200]}..."
