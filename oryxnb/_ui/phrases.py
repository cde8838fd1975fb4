"""Lists and long texts, cut to fit a sentence."""

from collections.abc import Sequence

_NAMED = 5


def listed(names: Sequence[str], most: int = _NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def joined(phrases: Sequence[str], word: str = "and") -> str:
    """ "a, b and c"."""
    return f"{', '.join(phrases[:-1])} {word} {phrases[-1]}" if len(phrases) > 1 else "".join(phrases)


def brief(message: str) -> str:
    line = " ".join(message.split())
    return line if len(line) <= 200 else f"{line[:200]}..."
