"""Names that were meant to be one, and were typed in two ways."""

import re
import unicodedata
from collections.abc import Iterable


def normalised(name: str) -> str:
    """A name without its letter case, spacing or hyphens, final full stop, Unicode form, or a whole number's ".0"."""
    text = re.sub(r"[\s\u200b-\u200d\ufeff]+|(?<=[a-z])[-_](?=\w)", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^(-?\d+)\.0+$|(?<=[^.])[.\u3002]$", r"\1", text)


def two_spellings(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each name that is another spelling of an earlier one, after that one."""
    first: dict[str, str] = {}
    return [
        (other, name) for name in dict.fromkeys(names) if (other := first.setdefault(normalised(name), name)) != name
    ]
