"""Renders a case's values for the viewer, the annotator, a check and a report.

Text is always escaped, and nothing here makes a browser fetch anything. The styles are in `case.css`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from markupsafe import Markup

from oryxnb._core.typed_columns import to_plain_data
from oryxnb._ui.jinja import render_html
from oryxnb._values.blocks import build_block
from oryxnb._values.contents import Turn, parse_conversation
from oryxnb._values.diffs import leaves
from oryxnb._values.passages import are_passages, counterpart, match_passage, parse_passages
from oryxnb._values.turn_details import ChatSource, TurnDetails
from oryxnb.scorers._retrieval import RelevantPositions

# A long conversation shows this many turns from its start and from its end.
_FIRST_TURNS, _LAST_TURNS = 4, 10
# Later passages, and long ones, open in the page. Those past the maximum need a kernel, unless they are relevant.
_FIRST_PASSAGES, _MAX_PASSAGES = 5, 20
_LONG_PASSAGE, _MAX_DETAILS = 300, 8
_DRAWN = object()
_MARKDOWN = re.compile(r"[*`|]|\b_|~~|^\s*(#+|[-+>]|\d+[.)])\s", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class RenderOptions:
    """Options for rendering values.

    Attributes:
        whole: Fold nothing, however long.
        rendered: Read text as markdown, with raw HTML, links and images turned off.
        live: Whether a live view handles actions. Folded text then has a button whose action is "unfold".
        switchable: Render text that looks like markdown both ways, for a page that switches with no kernel.
    """

    whole: bool = False
    rendered: bool = False
    live: bool = False
    switchable: bool = False

    @property
    def unfold(self) -> str | None:
        return "unfold" if self.live else None


@dataclass(frozen=True)
class RenderedTurn:
    role: str
    parts: Sequence[Markup]
    note: str = ""
    details: TurnDetails = TurnDetails()  # noqa: RUF009  It is immutable.


def _fields_html(
    value: Any, options: RenderOptions, others: Sequence[Any], beside: Sequence[Any], baseline: bool
) -> Markup:
    def render(*, rendered: bool) -> Markup:
        block = build_block(value, others, beside=beside, baseline=baseline, whole=options.whole, rendered=rendered)
        return render_html("case_value", block=block, unfold=options.unfold)

    if options.switchable and any(isinstance(leaf, str) and _MARKDOWN.search(leaf) for _, leaf in leaves(value)):
        both = Markup('<div class="oryx-as-text">{}</div><div class="oryx-as-prose">{}</div>')
        return both.format(render(rendered=False), render(rendered=True))
    return render(rendered=options.rendered)


def render_turn(
    turn: Turn, options: RenderOptions, others: Sequence[Turn] = (), baseline: bool = False
) -> RenderedTurn:
    """Render one message, with each part marked where it differs from the same part of `others`."""
    parts = []
    for index, part in enumerate(turn.parts):
        other_parts = [other.parts[index] for other in others if index < len(other.parts)]
        parts.append(_fields_html(part, options, other_parts, (), baseline))
    return RenderedTurn(turn.role, parts)


def turns_html(turns: Sequence[RenderedTurn], options: RenderOptions) -> Markup:
    """Render messages under their roles. The middle of a long conversation folds, unless a turn there has a note."""
    middle = turns[_FIRST_TURNS:-_LAST_TURNS]
    if options.whole or len(middle) < 2 or any(turn.note for turn in middle):
        middle = []
    visible = [*turns[:_FIRST_TURNS], *turns[_FIRST_TURNS + len(middle) :]]
    return render_html("case_turns", turns=visible, left_out=len(middle), gap_at=_FIRST_TURNS, unfold=options.unfold)


def _chat_html(
    turns: Sequence[Turn], options: RenderOptions, others: Sequence[Any], baseline: bool, sources: Sequence[ChatSource]
) -> Markup:
    other_chats = [parse_conversation(other) or [] for other in others]
    details = sources[0].details(turns) if sources else [TurnDetails()] * len(turns)
    rendered = []
    for index, turn in enumerate(turns):
        other_turns = [chat[index] for chat in other_chats if index < len(chat)]
        rendered.append(replace(render_turn(turn, options, other_turns, baseline), details=details[index]))
    if len(sources) < 2 or not other_chats[0]:
        return turns_html(rendered, options)
    name, other_chat = sources[1].arm, other_chats[0]
    pairs = zip_longest(
        zip(turns, (detail.calls for detail in details), strict=True),
        zip(other_chat, (detail.calls for detail in sources[1].details(other_chat)), strict=True),
    )
    fork = next((index for index, (own, other) in enumerate(pairs) if own != other), None)
    if fork == len(turns):
        rendered[-1] = replace(rendered[-1], note=f"ends here, where {name} goes on")
    elif fork is not None:
        rendered[fork] = replace(rendered[fork], note=f"first differs from {name} here")
    return turns_html(rendered, options)


def _passages_html(
    value: Any, options: RenderOptions, others: Sequence[Any], baseline: bool, relevant: Collection[int]
) -> Markup:
    """Render numbered cards. Passages are compared with the same passage of another arm, whatever its rank there."""
    passages, other_lists = parse_passages(value) or [], [parse_passages(other) or [] for other in others]
    # A report holds everything, so it keeps the folds that need no kernel. "Show all" opens those too.
    is_open = options.whole and options.live
    cards = []
    for index, passage in enumerate(passages):
        if not (options.whole or index < _MAX_PASSAGES or index + 1 in relevant):
            continue
        match = match_passage(passage, index, other_lists, baseline=baseline)
        details = [(path, text, path in match.changed_details) for path, text in passage.details.items()]
        visible = details if options.whole else [d for d in details if len(d[1]) <= _LONG_PASSAGE][:_MAX_DETAILS]
        cards.append(
            {
                "number": index + 1,
                "source": passage.source,
                "relevant": index + 1 in relevant,
                "change": match.change,
                "text": _fields_html(passage.text, options, match.texts, (), baseline),
                "is_long": len(passage.text) > _LONG_PASSAGE and not is_open,
                "details": visible,
                "hidden_details": len(details) - len(visible),
            }
        )
    first = len(cards) if is_open else _FIRST_PASSAGES
    missing = [
        f"#{index + 1}"
        for other in ([] if baseline else other_lists)
        for index, passage in enumerate(other[:_MAX_PASSAGES])
        if counterpart(passage, index, passages) is None
    ]
    return render_html(
        "case_passages",
        first=cards[:first],
        later=cards[first:],
        left_out=len(passages) - len(cards),
        missing=", ".join(missing),
        unfold=options.unfold,
    )


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def value_html(
    value: Any,
    options: RenderOptions,
    others: Sequence[Any] = (),
    *,
    beside: Sequence[Any] = (),
    baseline: bool = False,
    relevant: RelevantPositions | None = None,
    sources: Sequence[ChatSource] = (),
) -> Markup:
    """Render an input, expected value, output or reason by key path, and then any conversations and passages in it.

    Args:
        others: The values to mark differences from.
        beside: Values that are shown near it, so that 1 can be told from "1".
        baseline: Mark what differs as removed, not as added.
        relevant: The passages to mark as relevant.
        sources: The call that returned the value, and then those of `others`, for the details of a conversation.
    """
    positions, sections = relevant or {}, list[Markup]()

    def draw_section(item: Any, peers: list[Any], path: str) -> Markup | None:
        if turns := parse_conversation(item):
            return _chat_html(turns, options, peers, baseline, sources)
        # An empty list, or one of short chunks, is drawn like the other arms' lists.
        if parse_passages(item) is not None and any(are_passages(v, scored=path in positions) for v in (item, *peers)):
            return _passages_html(item, options, peers, baseline, positions.get(path, ()))
        return None

    def take_sections(item: Any, peers: list[Any], steps: tuple[Any, ...]) -> list[Any]:
        """Draw the sections in `item`. Return what is left of it and of each peer, which is `_DRAWN` if nothing is."""
        path, count = ".".join(map(str, steps)), len(sections)
        if isinstance(item, list) and (html := draw_section(item, peers, path)):
            sections.append(Markup('<div class="oryx-path">{}</div>{}').format(path, html) if path else html)
            return [_DRAWN] * (1 + len(peers))
        remains = [dict(_children(member)) for member in (item, *peers)]
        for key, child in _children(item).items():
            if isinstance(child, dict | list):
                left = take_sections(child, [fields.get(key) for fields in remains[1:]], (*steps, key))
                for fields, rest in zip(remains, left, strict=True):
                    if rest is _DRAWN:
                        fields.pop(key, None)
                    elif key in fields:
                        fields[key] = rest
        return [item, *peers] if len(sections) == count else [fields or _DRAWN for fields in remains]

    rest, *other_rests = take_sections(to_plain_data(value), [to_plain_data(other) for other in others], ())
    other_rests = [{} if other is _DRAWN else other for other in other_rests]
    fields = Markup() if rest is _DRAWN else _fields_html(rest, options, other_rests, beside, baseline)
    return fields + Markup().join(sections)


def titled_html(title: str, body: Markup) -> Markup:
    """Render a row with a title such as "input" at its left."""
    return Markup('<div class="oryx-given"><div class="oryx-muted">{}</div><div>{}</div></div>').format(title, body)


def titled_values_html(values: Iterable[tuple[str, Any]], options: RenderOptions) -> Markup:
    """Render a titled row for each value that is not None, such as the input and the expected value."""
    return Markup().join(titled_html(title, value_html(value, options)) for title, value in values if value is not None)


def rendered_toggle(options: RenderOptions) -> Markup:
    """Render the "Rendered" checkbox. Its action is "rendered", with "1" or "0"."""
    checked = Markup(" checked") if options.rendered else ""
    box = Markup('<label class="oryx-toggle"><input type="checkbox" data-action="rendered"{}> Rendered</label>')
    return box.format(checked)
