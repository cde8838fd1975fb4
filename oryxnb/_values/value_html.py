"""Renders a case's values for the viewer, the annotator, a check and a report.

Text is always escaped, and nothing here makes a browser fetch anything. The styles are in `case.css`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from oryxnb._core.typed_columns import to_plain_data
from oryxnb._ui.jinja import render_html
from oryxnb._values.blocks import build_block
from oryxnb._values.contents import Turn, parse_conversation
from oryxnb._values.diffs import leaves

# A long conversation shows this many turns from its start and from its end.
_FIRST_TURNS, _LAST_TURNS = 4, 10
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


def value_html(
    value: Any,
    options: RenderOptions,
    others: Sequence[Any] = (),
    *,
    beside: Sequence[Any] = (),
    baseline: bool = False,
) -> Markup:
    """Render an input, expected value, output or reason: a conversation by role, and anything else by key path.

    Args:
        others: The values to mark differences from.
        beside: Values that are shown near it, so that 1 can be told from "1".
        baseline: Mark what differs as removed, not as added.
    """
    value, others = to_plain_data(value), [to_plain_data(other) for other in others]
    if turns := parse_conversation(value):
        other_chats = [parse_conversation(other) or [] for other in others]
        rendered = []
        for index, turn in enumerate(turns):
            other_turns = [chat[index] for chat in other_chats if index < len(chat)]
            rendered.append(render_turn(turn, options, other_turns, baseline))
        return turns_html(rendered, options)
    chat_keys = [key for key, item in value.items() if parse_conversation(item)] if isinstance(value, dict) else []
    if not chat_keys:
        return _fields_html(value, options, others, beside, baseline)

    def without_chats(fields: dict[Any, Any]) -> dict[Any, Any]:
        return {key: item for key, item in fields.items() if key not in chat_keys}

    others, html = [other for other in others if isinstance(other, dict)], Markup()
    if rest := without_chats(value):
        html += _fields_html(rest, options, [without_chats(other) for other in others], (), baseline)
    for key in chat_keys:
        chat = value_html(value[key], options, [other.get(key) for other in others], baseline=baseline)
        html += Markup('<div class="oryx-path">{}</div>{}').format(key, chat)
    return html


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
