"""Where two outputs differ: text by word, and structured values by key path."""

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

MAX_DIFF = 30_000  # Characters, not counting the start and the end that two texts share.
_LEAST_OVERLAP = 0.3
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words, so each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Python's \w leaves out combining marks, which are the vowels of Indic scripts.
_TOKEN = re.compile(rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+|\s+|.", re.DOTALL)


@dataclass(frozen=True)
class TextDiff:
    """The stretches that only the first text has, and those that only the second has.

    Attributes:
        replaced: The same in pairs, each of what went and what took its place.
    """

    removed: Sequence[Span] = ()
    added: Sequence[Span] = ()
    replaced: Sequence[tuple[Span, Span]] = ()
    unmarked: Unmarked | None = None


def _joined(text: str, spans: list[Span]) -> list[Span]:
    """Changes with only a space between them read better as one."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and text[joined[-1][1] : start] in ("", " "):
            joined[-1] = joined[-1][0], end
        else:
            joined.append((start, end))
    return joined


@lru_cache(maxsize=16)
def word_diff(before: str, after: str) -> TextDiff:
    if before == after:
        return TextDiff()
    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    if max(len(before), len(after)) - head - tail > MAX_DIFF:
        return TextDiff(unmarked="too long")

    # The shared ends may stop in the middle of a word, so a little of each is compared again.
    head, tail = max(head - 100, 0), max(tail - 100, 0)
    old, new = (_TOKEN.findall(text[head : len(text) - tail]) for text in (before, after))
    old_at, new_at = (list(accumulate(map(len, tokens), initial=head)) for tokens in (old, new))
    numbers: dict[str, int] = {}
    steps = Indel.opcodes(*([numbers.setdefault(token, len(numbers)) for token in tokens] for tokens in (old, new)))
    removed = _joined(before, [(old_at[s.src_start], old_at[s.src_end]) for s in steps if s.tag == "delete"])
    added = _joined(after, [(new_at[s.dest_start], new_at[s.dest_end]) for s in steps if s.tag == "insert"])

    kept = min(
        len(text) - sum(end - start for start, end in spans) for text, spans in ((before, removed), (after, added))
    )
    extended = kept >= max(20, 0.8 * min(len(before), len(after)))
    if kept < _LEAST_OVERLAP * (len(before) + len(after)) / 2 and not extended:
        return TextDiff(unmarked="unlike")
    replaced: list[tuple[Span, Span]] = []
    for step in (step for step in steps if step.tag != "equal"):
        went, came = (old_at[step.src_start], old_at[step.src_end]), (new_at[step.dest_start], new_at[step.dest_end])
        if replaced and before[replaced[-1][0][1] : went[0]] in ("", " "):
            (went_from, _), (came_from, _) = replaced.pop()
            went, came = (went_from, went[1]), (came_from, came[1])
        replaced.append((went, came))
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
    """Each scalar in a value with its key path, such as `items[0].price`. A bare scalar has the path ""."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            step = str(key) if isinstance(key, str) and re.fullmatch(r"[^.\[\]]+", key) else f"[{key!r}]"
            yield from leaves(item, f"{path}.{step}" if path and step[0] != "[" else path + step)
    elif isinstance(value, list) and value:
        for place, item in enumerate(value):
            yield from leaves(item, f"{path}[{place}]")
    else:
        yield path, value


def as_text(value: Any) -> str:
    """Text as it is, and anything else as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value) if isinstance(value, dict | list) else str(value)
