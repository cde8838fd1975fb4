"""Finds names that differ only in how they were typed."""

import re
import unicodedata
from collections.abc import Iterable


def _normalise(name: str) -> str:
    """Remove differences of case, spacing, hyphens, Unicode form, a final full stop and a whole number's ".0"."""
    text = re.sub(r"[\s\u200b-\u200d\ufeff]+|(?<=[a-z])[-_](?=\w)", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^(-?\d+)\.0+$|(?<=[^.])[.\u3002]$", r"\1", text)


def near_duplicates(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return an (earlier, later) pair for each name that is a near duplicate of an earlier name."""
    first: dict[str, str] = {}
    return [
        (earlier, name)
        for name in dict.fromkeys(names)
        if (earlier := first.setdefault(_normalise(name), name)) != name
    ]
