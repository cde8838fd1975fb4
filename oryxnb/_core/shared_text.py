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
        texts: For each case, the long text in its value that most others have too. None where it has none.
        sizes: For each text that several cases have, their number.
    """

    column: str
    texts: list[str | None]
    sizes: list[int]

    @classmethod
    def of(cls, column: str, values: Sequence[Any]) -> "SharedText":
        by_case = [_long_texts(value) for value in values]
        cases = Counter(text for found in by_case for text in found)

        def rank(text: str) -> tuple[bool, int, str]:
            """What most of the cases have, such as a system prompt, comes after what sets groups of them apart."""
            return 1 < cases[text] <= len(values) / 2, cases[text], text

        texts = [max((t for t in found if cases[t] < len(values)), key=rank, default=None) for found in by_case]
        return cls(column=column, texts=texts, sizes=[n for n in Counter(filter(None, texts)).values() if n > 1])

    @property
    def field(self) -> str:
        return self.column.removeprefix(f"{INPUT}_")

    @property
    def makes_clusters(self) -> bool:
        """Fewer texts are more likely a few templates than a sample of documents."""
        return len(self.sizes) >= FEWEST_CLUSTERS


def _long_texts(value: Any) -> set[str]:
    """Those at any depth, whole and by paragraph, since a document may be pasted into a prompt or a message."""
    if isinstance(value, str):
        return {text for text in (value, *value.split("\n\n")) if len(text) >= _LONG_TEXT}
    if isinstance(value, dict | list):
        return set().union(*map(_long_texts, value.values() if isinstance(value, dict) else value))
    return set()


def shared_text(columns: Mapping[str, Sequence[Any]]) -> SharedText | None:
    """The column in which a third of the cases share long texts. Of several, the one with the largest clusters."""
    found = (SharedText.of(column, values) for column, values in columns.items())
    shared = [
        each for each in found if len(each.sizes) > 1 and sum(each.sizes) >= max(_MANY_CASES, len(each.texts) / 3)
    ]
    return max(shared, key=lambda each: (each.makes_clusters, sum(each.sizes) - len(each.sizes)), default=None)
