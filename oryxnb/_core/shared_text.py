"""Finds cases that share a long text, such as questions about one document. Their results are correlated."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._core.column_names import INPUT

_MIN_TEXT_LENGTH = 200  # A text this long is a document and not a category.
_MIN_CASES = 10  # Fewer cases than this may share texts by coincidence.
MIN_CLUSTERS = 5

# A `cluster=` argument: a column, False for no clusters, or None for any long text that the cases share.
Cluster = str | Literal[False] | None


@dataclass(frozen=True, kw_only=True)
class SharedText:
    """The long texts that cases share in one input column.

    Attributes:
        texts: For each case, the long text in its value that the most other cases share, or None.
        sizes: The case count of each text that several cases share.
    """

    column: str
    texts: list[str | None]
    sizes: list[int]

    @classmethod
    def of(cls, column: str, values: Sequence[Any]) -> "SharedText":
        by_case = [_long_texts(value) for value in values]
        case_counts = Counter(text for case_texts in by_case for text in case_texts)

        def rank(text: str) -> tuple[bool, int, str]:
            """Rank a text that most cases have, such as a system prompt, below one that distinguishes a group."""
            return 1 < case_counts[text] <= len(values) / 2, case_counts[text], text

        texts = [
            max((t for t in case_texts if case_counts[t] < len(values)), key=rank, default=None)
            for case_texts in by_case
        ]
        return cls(column=column, texts=texts, sizes=[n for n in Counter(filter(None, texts)).values() if n > 1])

    @property
    def field(self) -> str:
        return self.column.removeprefix(f"{INPUT}_")

    @property
    def makes_clusters(self) -> bool:
        """Whether there are enough texts to be a sample of documents, and not just a few templates."""
        return len(self.sizes) >= MIN_CLUSTERS


def _long_texts(value: Any) -> set[str]:
    """Return the long texts and paragraphs at any depth, since a document may be pasted into a prompt."""
    if isinstance(value, str):
        return {text for text in (value, *value.split("\n\n")) if len(text) >= _MIN_TEXT_LENGTH}
    if isinstance(value, dict | list):
        return set().union(*map(_long_texts, value.values() if isinstance(value, dict) else value))
    return set()


def shared_text(columns: Mapping[str, Sequence[Any]], min_share: float = 1 / 3) -> SharedText | None:
    """Return the column in which at least `min_share` of the cases share long texts, preferring larger clusters."""
    candidates = (SharedText.of(column, values) for column, values in columns.items())
    shared = [
        candidate
        for candidate in candidates
        if len(candidate.sizes) > 1 and sum(candidate.sizes) >= max(_MIN_CASES, len(candidate.texts) * min_share)
    ]
    return max(
        shared,
        key=lambda candidate: (candidate.makes_clusters, sum(candidate.sizes) - len(candidate.sizes)),
        default=None,
    )
