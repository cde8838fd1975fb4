"""Recognises a list of retrieved passages, and compares it with another arm's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rapidfuzz.distance import Indel

from oryxnb._values.contents import parse_image
from oryxnb._values.diffs import as_text, leaves

# Keys, in order of preference.
_TEXT_KEYS = ("page_content", "text", "content", "passage", "chunk", "document", "snippet")
_SOURCE_KEYS = ("source", "file_name", "filename", "url", "title", "doc_id", "id")
# Texts that are shorter on average, and come with no metadata, are labels, names or ids.
_MIN_LENGTH = 60
# A chunk that has doubled in size has a similarity of 2/3.
_MIN_SIMILARITY = 0.6
_MAX_COMPARED, _COMPARED_LENGTH = 50, 2_000


@dataclass(frozen=True)
class Passage:
    """A passage's text and source, and its other values by key path."""

    text: str
    source: str = ""
    details: dict[str, str] = field(default_factory=dict)
    has_metadata: bool = False


def _pop_first(values: dict[str, Any], keys: Sequence[str]) -> Any:
    """Remove and return the value of the first of these keys, at any depth outside a list."""
    for key in keys:
        for path in values:
            if path.rpartition(".")[2] == key and "[" not in path[1:]:
                return values.pop(path)
    return None


def _to_passage(item: Any) -> Passage | None:
    if isinstance(item, str):
        return None if parse_image(item) else Passage(item)
    values = {path: leaf for path, leaf in leaves(item) if not isinstance(leaf, dict | list | None)}
    is_message = "role" in values or values.get("type") == "text"
    has_metadata = any(re.search(r"\b(metadata|meta|source|page_content)\b", path) for path in values)
    text = _pop_first(values, _TEXT_KEYS)
    if is_message or not isinstance(text, str) or any(map(parse_image, (text, *values.values()))):
        return None
    source = _pop_first(values, _SOURCE_KEYS)
    # Every LangChain document has this type.
    details = {
        path: as_text(leaf) for path, leaf in values.items() if not (path.endswith("type") and leaf == "Document")
    }
    return Passage(text, "" if source is None else as_text(source), details, has_metadata)


def parse_passages(value: Any) -> list[Passage] | None:
    """Return a list's items as passages, if each is a text or an object with one. They may yet be mere labels."""
    if not isinstance(value, list):
        return None
    passages = []
    for item in value:
        if (passage := _to_passage(item)) is None:
            return None
        passages.append(passage)
    return passages


def are_passages(value: Any, *, scored: bool) -> bool:
    """Whether to draw a value as passages. `scored` is whether a retrieval scorer found relevant ids in it."""
    if not (passages := parse_passages(value)):
        return False
    if all(passage.has_metadata or (scored and passage.source) for passage in passages):
        return True
    # A long text with no spaces is a URL or a hash, unless its script has none.
    prose = [passage.text for passage in passages if " " in passage.text or not passage.text.isascii()]
    return sum(map(len, prose)) >= _MIN_LENGTH * len(passages)


def counterpart(passage: Passage, index: int, others: Sequence[Passage]) -> int | None:
    """Return the index in `others` of the same passage, or else of the most similar one from the same source."""
    if same := [at for at, other in enumerate(others) if other.text == passage.text]:
        return min(same, key=lambda at: (others[at].source != passage.source, abs(at - index)))
    similarity = {
        at: Indel.normalized_similarity(passage.text[:_COMPARED_LENGTH], other.text[:_COMPARED_LENGTH])
        for at, other in enumerate(others[:_MAX_COMPARED])
        if other.source == passage.source
    }
    return max((at for at in similarity if similarity[at] >= _MIN_SIMILARITY), key=similarity.__getitem__, default=None)


@dataclass(frozen=True)
class Match:
    """How a passage differs in the other arms: in a phrase, in its `texts` there, and in which of its details."""

    change: str
    texts: list[str]
    changed_details: set[str]


def match_passage(passage: Passage, index: int, lists: Sequence[Sequence[Passage]], *, baseline: bool) -> Match:
    """Compare the passage at `index` with the baseline's list or, for the baseline, with the other arms' lists."""
    found = [(at, others[at]) for others in lists if (at := counterpart(passage, index, others)) is not None]
    changes = []
    if len(found) < len(lists):
        changes.append(("not in every arm" if found else "dropped") if baseline else "added")
    if any((other.text, other.source) != (passage.text, passage.source) for _, other in found):
        changes.append("changed")
    if not baseline:
        changes += [f"was #{at + 1}" for at, _ in found if at != index]
    details = {path for _, other in found for path, text in passage.details.items() if other.details.get(path) != text}
    return Match(", ".join(changes), [other.text for _, other in found], details)
