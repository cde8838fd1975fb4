"""A value as HTML, letter for letter, with its differences marked and its length held down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup, escape

from oryxnb._analysis.diffs import MAX_DIFF, Span, as_text, leaves, union, word_diff

FOLD = 1_500
_CONTEXT = 200
_FIELDS = 40
_WHY = {
    "too long": f"Not highlighted: the texts differ over more than {MAX_DIFF:,} characters.",
    "unlike": "Not highlighted: the texts barely overlap.",
}


@dataclass(frozen=True, kw_only=True)
class Field:
    """One key path. `change` is "changed", "added", "missing" or ""."""

    path: str
    html: Markup
    change: str = ""


@dataclass(kw_only=True)
class Block:
    """`hidden` counts the characters that folding left out."""

    fields: list[Field] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hidden: int = 0


def _literal(text: str) -> Markup:
    # A parser would turn a bare carriage return into a line feed, and drop a NUL.
    return escape(text).replace("\r", Markup("&#13;")).replace("\0", "\u2400")


def _pieces(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, bool]]:
    at = 0
    for start, end in spans:
        yield text[at:start], False
        yield text[start:end], True
        at = end
    yield text[at:], False


def _html(text: str, spans: Sequence[Span], tag: str, room: int | None) -> tuple[Markup, int]:
    """The HTML, and how many characters it shows. Unchanged stretches fold first, so that changes stay in view."""
    if room is not None and len(text) <= room:
        room = None
    gap, out, shown = Markup('<span class="oryx-gap" aria-label="folded text"></span>'), [], 0
    for piece, marked in _pieces(text, spans):
        parts = [piece]
        if room is not None and spans and not marked and len(piece) > 3 * _CONTEXT:
            parts = [piece[:_CONTEXT], piece[-_CONTEXT:]]
        cut = room is not None and shown + sum(map(len, parts)) > room
        if room is not None and cut:
            parts = [piece[: room - shown], ""]
        shown += sum(map(len, parts))
        body = gap.join(map(_literal, parts))
        out.append(Markup("<{0}>{1}</{0}>").format(tag, body) if marked else body)
        if cut:
            break
    return Markup().join(out), shown


def _same(one: Any, other: Any) -> bool:
    return as_text(one) == as_text(other) and isinstance(one, str) == isinstance(other, str)


def block(value: Any, others: Sequence[Any] = (), *, baseline: bool = False, whole: bool = False) -> Block:
    """Mark what `value` has and any of `others` lacks: as removed in the baseline, and elsewhere as added."""
    own, theirs = dict(leaves(value)), [dict(leaves(other)) for other in others]
    result, room = Block(), 2 * FOLD
    changed = {path for path in own if any(path not in each or not _same(own[path], each[path]) for each in theirs)}
    kept = own.keys() if whole else set(sorted(own, key=lambda path: path not in changed)[:_FIELDS])
    for path, leaf in own.items():
        text, spans = as_text(leaf), list[Span]()
        if path not in kept:
            result.hidden += len(text) or 1
            continue
        for other in (each[path] for each in theirs if path in each and path in changed):
            if isinstance(leaf, str) and isinstance(other, str):
                diff = word_diff(leaf, other) if baseline else word_diff(other, leaf)
                spans += diff.removed if baseline else diff.added
                if diff.unmarked and (diff.unmarked == "too long" or len(text) > 60) and not baseline:
                    result.notes = [_WHY[diff.unmarked]]
        html, shown = _html(text, union(spans), "del" if baseline else "ins", None if whole else min(FOLD, room))
        room, result.hidden = max(room - shown, 80), result.hidden + len(text) - shown
        lone = not baseline and any(path not in each for each in theirs)
        result.fields.append(Field(path=path, html=html, change="added" if lone else "changed" * (path in changed)))
    lacking = [] if baseline else [path for each in theirs for path in each if path and path not in own]
    result.fields += [Field(path=path, html=Markup(), change="missing") for path in lacking[: None if whole else 10]]
    return result
