"""The one drawing of a case's values, for the viewer, the annotator, a check and a report.

Text stays text, and nothing here makes a browser fetch anything. The styles are in `case.css`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from oryxnb._core.typed_columns import plain
from oryxnb._ui.jinja import render_html
from oryxnb._values.contents import Turn, conversation_in
from oryxnb._values.diffs import leaves
from oryxnb._values.marked import block

# A long conversation shows this many turns from its start and from its end.
_FIRST_TURNS, _LAST_TURNS = 4, 10
_MARKDOWN = re.compile(r"[*`|]|\b_|~~|^\s*(#+|[-+>]|\d+[.)])\s", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Look:
    """How values are drawn.

    Attributes:
        whole: Fold nothing, however long.
        rendered: Read text as markdown, with raw HTML, links and images turned off.
        live: Whether a view listens. Folded text then has a button whose action is "unfold".
        switchable: Draw what looks like markdown both ways, for a page that switches with no kernel.
    """

    whole: bool = False
    rendered: bool = False
    live: bool = False
    switchable: bool = False

    @property
    def unfold(self) -> str | None:
        return "unfold" if self.live else None


@dataclass(frozen=True)
class DrawnTurn:
    role: str
    parts: Sequence[Markup]
    note: str = ""


def _fields_html(value: Any, look: Look, others: Sequence[Any], beside: Sequence[Any], baseline: bool) -> Markup:
    def drawn(*, rendered: bool) -> Markup:
        marked = block(value, others, beside=beside, baseline=baseline, whole=look.whole, rendered=rendered)
        return render_html("case_value", block=marked, unfold=look.unfold)

    if look.switchable and any(isinstance(leaf, str) and _MARKDOWN.search(leaf) for _, leaf in leaves(value)):
        both = Markup('<div class="oryx-as-text">{}</div><div class="oryx-as-prose">{}</div>')
        return both.format(drawn(rendered=False), drawn(rendered=True))
    return drawn(rendered=look.rendered)


def drawn_turn(turn: Turn, look: Look, others: Sequence[Turn] = (), baseline: bool = False) -> DrawnTurn:
    """One message, with each part marked against the same part of `others`."""
    parts = []
    for place, part in enumerate(turn.parts):
        rivals = [other.parts[place] for other in others if place < len(other.parts)]
        parts.append(_fields_html(part, look, rivals, (), baseline))
    return DrawnTurn(turn.role, parts)


def turns_html(turns: Sequence[DrawnTurn], look: Look) -> Markup:
    """Messages under their roles. The middle of a long conversation folds, unless a turn there has a note."""
    middle = turns[_FIRST_TURNS:-_LAST_TURNS]
    if look.whole or len(middle) < 2 or any(turn.note for turn in middle):
        middle = []
    shown = [*turns[:_FIRST_TURNS], *turns[_FIRST_TURNS + len(middle) :]]
    return render_html("case_turns", turns=shown, left_out=len(middle), gap_at=_FIRST_TURNS, unfold=look.unfold)


def value_html(
    value: Any, look: Look, others: Sequence[Any] = (), *, beside: Sequence[Any] = (), baseline: bool = False
) -> Markup:
    """Any input, expected value, output or reason: a conversation with its roles, or else by key path.

    Args:
        others: The values to mark differences from.
        beside: Values that are shown near it, so that 1 can be told from "1".
        baseline: Mark what differs as removed, not as added.
    """
    value, others = plain(value), [plain(other) for other in others]
    if turns := conversation_in(value):
        theirs = [conversation_in(other) or [] for other in others]
        drawn = [
            drawn_turn(turn, look, [each[place] for each in theirs if place < len(each)], baseline)
            for place, turn in enumerate(turns)
        ]
        return turns_html(drawn, look)
    chats = [key for key, item in value.items() if conversation_in(item)] if isinstance(value, dict) else []
    if not chats:
        return _fields_html(value, look, others, beside, baseline)

    def without_chats(fields: dict[Any, Any]) -> dict[Any, Any]:
        return {key: item for key, item in fields.items() if key not in chats}

    others, html = [other for other in others if isinstance(other, dict)], Markup()
    if rest := without_chats(value):
        html += _fields_html(rest, look, [without_chats(other) for other in others], (), baseline)
    for key in chats:
        chat = value_html(value[key], look, [other.get(key) for other in others], baseline=baseline)
        html += Markup('<div class="oryx-path">{}</div>{}').format(key, chat)
    return html


def titled_html(title: str, body: Markup) -> Markup:
    """A row with a title such as "input" at its left."""
    return Markup('<div class="oryx-given"><div class="oryx-muted">{}</div><div>{}</div></div>').format(title, body)


def given_html(values: Iterable[tuple[str, Any]], look: Look) -> Markup:
    """A titled row for each value, such as the input and the expected value. None has no row."""
    return Markup().join(titled_html(title, value_html(value, look)) for title, value in values if value is not None)


def rendered_toggle(look: Look) -> Markup:
    """The Rendered box. Its action is "rendered", with "1" or "0"."""
    checked = Markup(" checked") if look.rendered else ""
    box = Markup('<label class="oryx-toggle"><input type="checkbox" data-action="rendered"{}> Rendered</label>')
    return box.format(checked)
