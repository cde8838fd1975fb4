"""Renders a value verbatim as HTML, with its differences marked and long parts folded."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from oryxnb._values.contents import Image, parse_image
from oryxnb._values.diffs import MAX_DIFF_LENGTH, Span, as_text, leaves, union, word_diff

_FOLD_LENGTH = 1_500
_CONTEXT_LENGTH = 200
_MAX_FIELDS = 40
_MAX_MISSING_FIELDS = 10
_MAX_IMAGE_BYTES = 1_000_000
GAP = Markup('<span class="oryx-gap" aria-label="folded text"></span>')
_TYPES = {str: "text", int: "number", float: "number", bool: "boolean"}
_UNMARKED_NOTES = {
    "too long": f"Not highlighted: the texts differ over more than {MAX_DIFF_LENGTH:,} characters.",
    "unlike": "Not highlighted: the texts barely overlap.",
}


@dataclass(frozen=True, kw_only=True)
class Field:
    """The rendered value at one key path.

    Attributes:
        change: "changed", "added", "missing" or "".
        hint: What the text alone would not show, such as that it is a number, or that it is empty.
        form: "text" for verbatim text, "prose" for rendered markdown, or "picture".
    """

    path: str
    html: Markup
    change: str = ""
    hint: str = ""
    form: str = "text"


@dataclass(kw_only=True)
class Block:
    """A value's rendered fields. `hidden` counts the folded characters, and `images` the folded images."""

    fields: list[Field] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hidden: int = 0
    images: int = 0


def _literal(text: str) -> Markup:
    # A parser would turn a bare carriage return into a line feed, and drop a NUL.
    return escape(text).replace("\r", Markup("&#13;")).replace("\0", "\u2400")


def _split_at_spans(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, bool]]:
    position = 0
    for start, end in spans:
        yield text[position:start], False
        yield text[start:end], True
        position = end
    yield text[position:], False


def _marked_html(text: str, spans: Sequence[Span], tag: str, limit: int | None) -> tuple[Markup, int]:
    """Return the HTML and the number of characters shown. Unchanged text folds first, to keep changes in view."""
    if limit is not None and len(text) <= limit:
        limit = None
    chunks = []
    length = 0
    for piece, is_marked in _split_at_spans(text, spans):
        parts = [piece]
        if limit is not None and spans and not is_marked and len(piece) > 3 * _CONTEXT_LENGTH:
            parts = [piece[:_CONTEXT_LENGTH], piece[-_CONTEXT_LENGTH:]]
        is_cut = limit is not None and length + sum(map(len, parts)) > limit
        if limit is not None and is_cut:
            parts = [piece[: limit - length], ""]
        length += sum(map(len, parts))
        body = GAP.join(map(_literal, parts))
        chunks.append(Markup("<{0}>{1}</{0}>").format(tag, body) if is_marked else body)
        if is_cut:
            break
    return Markup().join(chunks), length


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference"])


def _image_html(image: Image) -> Markup:
    encoded = base64.b64encode(image.content).decode()
    alt_text = f"{image.kind.upper()} picture, {len(image.content):,} bytes"
    return Markup('<img src="data:image/{};base64,{}" alt="{}">').format(image.kind, encoded, alt_text)


def _is_same(first: Any, second: Any) -> bool:
    return as_text(first) == as_text(second) and isinstance(first, str) == isinstance(second, str)


def _hint(leaf: Any, peers: Sequence[Any]) -> str:
    if isinstance(leaf, str) and not leaf.strip():
        return "only white space" if leaf else "empty text"
    type_name = _TYPES.get(type(leaf), "")
    text = as_text(leaf)
    lookalike = any(isinstance(peer, str) != isinstance(leaf, str) and as_text(peer) == text for peer in peers)
    return type_name if lookalike else ""


def _spans(text: str, others: Sequence[Any], *, baseline: bool) -> tuple[list[Span], list[str]]:
    """Return the spans to mark, and a note on why there are none where a reader would expect some."""
    spans: list[Span] = []
    notes = []
    for other in others:
        if not isinstance(other, str):
            continue
        diff = word_diff(text, other) if baseline else word_diff(other, text)
        spans += diff.removed if baseline else diff.added
        # Two short answers that barely overlap need no note.
        if diff.unmarked and not baseline and (diff.unmarked == "too long" or len(text) > 60):
            notes = [_UNMARKED_NOTES[diff.unmarked]]
    return union(spans), notes


def build_block(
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
    by_path = dict(leaves(value))
    compared = [dict(leaves(other)) for other in others]
    nearby = compared + [dict(leaves(other)) for other in beside]
    changed = {
        path
        for path in by_path
        if any(path not in other or not _is_same(by_path[path], other[path]) for other in compared)
    }
    visible = by_path.keys() if whole else set(sorted(by_path, key=lambda path: path not in changed)[:_MAX_FIELDS])
    result, remaining = Block(), 2 * _FOLD_LENGTH
    for path, leaf in by_path.items():
        change = "changed" if path in changed else ""
        if not baseline and any(path not in other for other in compared):
            change = "added"
        if image := parse_image(leaf):
            if path in visible and (whole or len(image.content) <= _MAX_IMAGE_BYTES):
                result.fields.append(Field(path=path, html=_image_html(image), change=change, form="picture"))
            else:
                result.images += 1
            continue
        text, limit = as_text(leaf), None if whole else min(_FOLD_LENGTH, remaining)
        if path not in visible:
            result.hidden += len(text) or 1
            continue
        if rendered and isinstance(leaf, str):
            form, html, length = "prose", Markup(_markdown().render(text[:limit])), len(text[:limit])
        else:
            should_diff = change and isinstance(leaf, str)
            other_values = [other[path] for other in compared if path in other] if should_diff else []
            spans, notes = _spans(text, other_values, baseline=baseline)
            result.notes = notes or result.notes
            form = "text"
            html, length = _marked_html(text, spans, "del" if baseline else "ins", limit)
        remaining = max(remaining - length, 80)
        result.hidden += len(text) - length
        hint = _hint(leaf, [other[path] for other in nearby if path in other])
        result.fields.append(Field(path=path, html=html, change=change, hint=hint, form=form))
    if not baseline:
        missing = list(dict.fromkeys(path for other in compared for path in other if path and path not in by_path))
        visible_missing = missing if whole else missing[:_MAX_MISSING_FIELDS]
        result.fields += [Field(path=path, html=Markup(), change="missing") for path in visible_missing]
    return result
