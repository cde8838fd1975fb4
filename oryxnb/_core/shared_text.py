"""Finds cases that share a long text, such as questions about one document. They rise and fall together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oryxnb._core.column_names import INPUT

# A field this long is a document and not a category. Fewer cases than this are no pattern.
_LONG_TEXT, _MANY_CASES = 200, 10
FEWEST_CLUSTERS = 5


@dataclass(frozen=True, kw_only=True)
class SharedText:
    """One input column.

    Attributes:
        texts: Each case's long text, or None where its value is short.
        sizes: For each text that several cases have, their number.
    """

    column: str
    texts: list[str | None]
    sizes: list[int]

    @classmethod
    def of(cls, column: str, values: Sequence[Any]) -> "SharedText":
        written = (str(value) if isinstance(value, str | list | dict) else "" for value in values)
        texts = [text if len(text) >= _LONG_TEXT else None for text in written]
        return cls(column=column, texts=texts, sizes=[n for n in Counter(filter(None, texts)).values() if n > 1])

    @property
    def field(self) -> str:
        return self.column.removeprefix(f"{INPUT}_")

    @property
    def makes_clusters(self) -> bool:
        """Fewer texts are more likely a few templates than a sample of documents."""
        return len(self.sizes) >= FEWEST_CLUSTERS


def shared_text(columns: Mapping[str, Sequence[Any]]) -> SharedText | None:
    """The column in which a third of the cases share long texts. Of several, the one with the largest clusters."""
    found = (SharedText.of(column, values) for column, values in columns.items())
    # One text for every case, such as a system prompt, sets no cases apart from the others.
    shared = [
        each for each in found if len(each.sizes) > 1 and sum(each.sizes) >= max(_MANY_CASES, len(each.texts) / 3)
    ]
    return max(shared, key=lambda each: (each.makes_clusters, sum(each.sizes) - len(each.sizes)), default=None)
