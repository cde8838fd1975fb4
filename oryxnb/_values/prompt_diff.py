"""An edit to a prompt as one text, with the words that went struck out and those that came underlined."""

from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup, escape

from oryxnb._core.redaction import redact_error
from oryxnb._core.steps import Edit
from oryxnb._ui.jinja import render_html
from oryxnb._values.diffs import Span, word_diff

_CONTEXT, _LONGEST_CHANGE, _MOST_CHANGES = 120, 1_500, 30
_GAP = Markup('<span class="oryx-gap" aria-label="folded text"></span>')


def _shortened(text: str, keep: int) -> Markup:
    return escape(text) if len(text) <= 3 * keep else _GAP.join([text[:keep], text[-keep:]])


def _changes(edit: Edit) -> Iterator[tuple[Span, Span]]:
    """Each stretch that went with the one that took its place. Either may be empty."""
    diff = word_diff(edit.before, edit.after)
    if diff.unmarked:
        yield (0, len(edit.before)), (0, len(edit.after))
    yield from diff.replaced


def _diff_html(edit: Edit) -> Markup:
    html, at, edit = Markup(), 0, Edit(*map(redact_error, edit))
    changes = list(_changes(edit))
    for went, came in changes[:_MOST_CHANGES]:
        html += _shortened(edit.before[at : went[0]], _CONTEXT)
        for tag, text in (("del", edit.before[slice(*went)]), ("ins", edit.after[slice(*came)])):
            if text:
                html += Markup("<{0}>{1}</{0}>").format(tag, _shortened(text, _LONGEST_CHANGE))
        at = went[1]
    if more := len(changes[_MOST_CHANGES:]):
        return html + _GAP + Markup('<span class="oryx-hint">and {:,} more changes</span>').format(more)
    return html + _shortened(edit.before[at:], _CONTEXT)


def edits_html(edits: Mapping[str, Sequence[Edit]]) -> Markup:
    """Each name that has edits, as a fold."""
    return render_html("edits", edits={name: list(map(_diff_html, found)) for name, found in edits.items() if found})
