"""Renders an edit to a prompt as one text, with removed words struck out and added words underlined."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup, escape

from oryxnb._core.redaction import redact_error
from oryxnb._core.steps import Edit
from oryxnb._ui.jinja import render_html
from oryxnb._values.blocks import GAP
from oryxnb._values.diffs import word_diff

_CONTEXT_LENGTH = 120
_MAX_CHANGE_LENGTH = 1_500
_MAX_CHANGES = 30


def _fold_middle(text: str, keep: int) -> Markup:
    return escape(text) if len(text) <= 3 * keep else GAP.join([text[:keep], text[-keep:]])


def _diff_html(edit: Edit) -> Markup:
    edit = Edit(*map(redact_error, edit))
    html, position = Markup(), 0
    diff = word_diff(edit.before, edit.after)
    changes = diff.replaced
    if diff.unmarked:
        changes = [((0, len(edit.before)), (0, len(edit.after)))]
    for removed, added in changes[:_MAX_CHANGES]:
        html += _fold_middle(edit.before[position : removed[0]], _CONTEXT_LENGTH)
        for tag, text in (("del", edit.before[slice(*removed)]), ("ins", edit.after[slice(*added)])):
            if text:
                html += Markup("<{0}>{1}</{0}>").format(tag, _fold_middle(text, _MAX_CHANGE_LENGTH))
        position = removed[1]
    if more := len(changes[_MAX_CHANGES:]):
        return html + GAP + Markup('<span class="oryx-hint">and {:,} more changes</span>').format(more)
    return html + _fold_middle(edit.before[position:], _CONTEXT_LENGTH)


def edits_html(edits: Mapping[str, Sequence[Edit]]) -> Markup:
    """Render a collapsed section for each name that has edits."""
    return render_html(
        "edits", edits={name: list(map(_diff_html, changes)) for name, changes in edits.items() if changes}
    )
