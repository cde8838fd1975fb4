"""A value as HTML, letter for letter, with its differences marked and its length held down."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from oryxnb._values.contents import Image, picture_in
from oryxnb._values.diffs import MAX_DIFF, Span, as_text, leaves, union, word_diff

FOLD = 1_500
_CONTEXT = 200
_FIELDS = 40
_MISSING_FIELDS = 10
_PICTURE_BYTES = 1_000_000
_TYPES = {str: "text", int: "number", float: "number", bool: "boolean"}
_WHY = {
    "too long": f"Not highlighted: the texts differ over more than {MAX_DIFF:,} characters.",
    "unlike": "Not highlighted: the texts barely overlap.",
}


@dataclass(frozen=True, kw_only=True)
class Field:
    """One key path.

    Attributes:
        change: "changed", "added", "missing" or "".
        hint: What the letters alone would not show, such as that they are a number, or that there are none.
        form: "text" is letter for letter; the others are "prose", from markdown, and "picture".
    """

    path: str
    html: Markup
    change: str = ""
    hint: str = ""
    form: str = "text"


@dataclass(kw_only=True)
class Block:
    """A value's fields. `hidden` counts the characters that folding left out, and `pictures` the pictures."""

    fields: list[Field] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hidden: int = 0
    pictures: int = 0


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


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference"])


def _picture_html(picture: Image) -> Markup:
    encoded = base64.b64encode(picture.content).decode()
    told = f"{picture.kind.upper()} picture, {len(picture.content):,} bytes"
    return Markup('<img src="data:image/{};base64,{}" alt="{}">').format(picture.kind, encoded, told)


def _same(one: Any, other: Any) -> bool:
    return as_text(one) == as_text(other) and isinstance(one, str) == isinstance(other, str)


def _hint(leaf: Any, peers: Sequence[Any]) -> str:
    if isinstance(leaf, str) and not leaf.strip():
        return "only white space" if leaf else "empty text"
    own = _TYPES.get(type(leaf), "")
    text = as_text(leaf)
    lookalike = any(isinstance(peer, str) != isinstance(leaf, str) and as_text(peer) == text for peer in peers)
    return own if lookalike else ""


def _spans(text: str, others: Sequence[Any], *, baseline: bool) -> tuple[list[Span], list[str]]:
    """The stretches to mark, and why there are none where a reader would look for some."""
    spans: list[Span] = []
    notes = []
    for other in others:
        if not isinstance(other, str):
            continue
        diff = word_diff(text, other) if baseline else word_diff(other, text)
        spans += diff.removed if baseline else diff.added
        # That two short answers are unlike is plain to see.
        if diff.unmarked and not baseline and (diff.unmarked == "too long" or len(text) > 60):
            notes = [_WHY[diff.unmarked]]
    return union(spans), notes


def block(
    value: Any,
    others: Sequence[Any] = (),
    *,
    beside: Sequence[Any] = (),
    baseline: bool = False,
    whole: bool = False,
    rendered: bool = False,
) -> Block:
    """Mark what `value` has and any of `others` lacks: as removed in the baseline, and elsewhere as added.

    Args:
        beside: Values that are shown near it and not compared, so that 1 can be told from "1" there too.
        whole: Fold nothing.
        rendered: Read text as markdown, in which nothing is marked.
    """
    own, theirs = dict(leaves(value)), [dict(leaves(other)) for other in others]
    near = theirs + [dict(leaves(other)) for other in beside]
    changed = {path for path in own if any(path not in each or not _same(own[path], each[path]) for each in theirs)}
    kept = own.keys() if whole else set(sorted(own, key=lambda path: path not in changed)[:_FIELDS])
    result, room = Block(), 2 * FOLD
    for path, leaf in own.items():
        change = "changed" if path in changed else ""
        if not baseline and any(path not in each for each in theirs):
            change = "added"
        if picture := picture_in(leaf):
            if path in kept and (whole or len(picture.content) <= _PICTURE_BYTES):
                result.fields.append(Field(path=path, html=_picture_html(picture), change=change, form="picture"))
            else:
                result.pictures += 1
            continue
        text, limit = as_text(leaf), None if whole else min(FOLD, room)
        if path not in kept:
            result.hidden += len(text) or 1
            continue
        if rendered and isinstance(leaf, str):
            form, html, shown = "prose", Markup(_markdown().render(text[:limit])), len(text[:limit])
        else:
            rivals = [each[path] for each in theirs if path in each] if change and isinstance(leaf, str) else []
            spans, notes = _spans(text, rivals, baseline=baseline)
            result.notes = notes or result.notes
            form, (html, shown) = "text", _html(text, spans, "del" if baseline else "ins", limit)
        room = max(room - shown, 80)
        result.hidden += len(text) - shown
        hint = _hint(leaf, [each[path] for each in near if path in each])
        result.fields.append(Field(path=path, html=html, change=change, hint=hint, form=form))
    if not baseline:
        lacking = list(dict.fromkeys(path for each in theirs for path in each if path and path not in own))
        shown_lacking = lacking if whole else lacking[:_MISSING_FIELDS]
        result.fields += [Field(path=path, html=Markup(), change="missing") for path in shown_lacking]
    return result
