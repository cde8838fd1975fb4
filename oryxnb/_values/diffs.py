"""Finds where two outputs differ: text by word, and structured values by key path."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal

from rapidfuzz.distance import Indel, Postfix, Prefix

Span = tuple[int, int]
Unmarked = Literal["too long", "unlike"]

MAX_DIFF_LENGTH = 30_000  # Characters, not counting the start and the end that two texts share.
_MIN_OVERLAP = 0.3
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words, so each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Python's \w leaves out combining marks, which are the vowels of Indic scripts.
_TOKEN = re.compile(rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+|\s+|.", re.DOTALL)


@dataclass(frozen=True)
class TextDiff:
    """The spans that only the first text has, and those that only the second has.

    Attributes:
        replaced: The same changes as (removed, added) pairs.
        unmarked: The reason why no spans were computed, if there is one.
    """

    removed: Sequence[Span] = ()
    added: Sequence[Span] = ()
    replaced: Sequence[tuple[Span, Span]] = ()
    unmarked: Unmarked | None = None


def _merge_adjacent(text: str, spans: list[Span]) -> list[Span]:
    """Merge changes that have at most a space between them, since they read better as one."""
    merged: list[Span] = []
    for start, end in spans:
        if merged and text[merged[-1][1] : start] in ("", " "):
            merged[-1] = merged[-1][0], end
        else:
            merged.append((start, end))
    return merged


@lru_cache(maxsize=16)
def word_diff(before: str, after: str) -> TextDiff:
    if before == after:
        return TextDiff()
    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    if max(len(before), len(after)) - head - tail > MAX_DIFF_LENGTH:
        return TextDiff(unmarked="too long")

    # The shared ends may stop in the middle of a word, so a little of each is compared again.
    head, tail = max(head - 100, 0), max(tail - 100, 0)
    old, new = (_TOKEN.findall(text[head : len(text) - tail]) for text in (before, after))
    old_offsets, new_offsets = (list(accumulate(map(len, tokens), initial=head)) for tokens in (old, new))
    token_ids: dict[str, int] = {}
    opcodes = Indel.opcodes(
        *([token_ids.setdefault(token, len(token_ids)) for token in tokens] for tokens in (old, new))
    )
    edits = [
        ((old_offsets[op.src_start], old_offsets[op.src_end]), (new_offsets[op.dest_start], new_offsets[op.dest_end]))
        for op in opcodes
        if op.tag != "equal"
    ]
    removed = _merge_adjacent(before, [(start, end) for (start, end), _ in edits if start < end])
    added = _merge_adjacent(after, [(start, end) for _, (start, end) in edits if start < end])

    common = min(
        len(text) - sum(end - start for start, end in spans) for text, spans in ((before, removed), (after, added))
    )
    is_extension = common >= max(20, 0.8 * min(len(before), len(after)))
    if common < _MIN_OVERLAP * (len(before) + len(after)) / 2 and not is_extension:
        return TextDiff(unmarked="unlike")
    replaced: list[tuple[Span, Span]] = []
    for old_span, new_span in edits:
        if replaced and before[replaced[-1][0][1] : old_span[0]] in ("", " "):
            (old_start, _), (new_start, _) = replaced.pop()
            old_span, new_span = (old_start, old_span[1]), (new_start, new_span[1])
        replaced.append((old_span, new_span))
    return TextDiff(removed, added, replaced)


def union(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar in a value with its key path, such as `items[0].price`. A bare scalar has the path ""."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            step = str(key) if isinstance(key, str) and re.fullmatch(r"[^.\[\]]+", key) else f"[{key!r}]"
            yield from leaves(item, f"{path}.{step}" if path and step[0] != "[" else path + step)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def as_text(value: Any) -> str:
    """Return a dict or list as JSON, and any other value as a string."""
    if isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, dict | list) else str(value)
