"""HTML for the viewer's controls, case list and summary."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError
from oryxnb._review.failures_html import failures_html
from oryxnb._review.viewer.case_html import SIGNS, OpenCase, Position, status_text
from oryxnb._review.viewer.case_listing import UNTAGGED, CaseIndex, CaseKinds, Query
from oryxnb._review.viewer.case_view import metric_status
from oryxnb._review.viewer.viewer_state import ViewerState
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list, shorten_message
from oryxnb._ui.style import arm_colours
from oryxnb._values.contents import parse_conversation, parse_image
from oryxnb._values.diffs import as_text, leaves
from oryxnb._values.value_html import RenderOptions, rendered_toggle
from oryxnb._verdict.tabs import Links

PAGE = 20
_MAX_STATIC_CASES = 3
_MAX_SLICE_VALUES = 100
_KIND_LABELS = {"worse": "worse", "regressions": "guardrail", "errors": "error", "better": "better"}


def slice_choices(index: CaseIndex) -> list[tuple[str, str]]:
    choices = []
    for key in index.data.settings.slices:
        with suppress(ColumnError):  # The verdict already reports a misspelt slice.
            choices += [(key, value) for value in index.groups(key)[1][:_MAX_SLICE_VALUES]]
    return choices


def offered_filters(index: CaseIndex, query: Query) -> list[str]:
    return list(dict.fromkeys([*index.filters(query.arms), query.filter]))


def controls_html(state: ViewerState, position: Position, *, live: bool = True) -> Markup:
    """Render the controls. A page that is not `live` cannot change arms, since its differences are pre-rendered."""
    index, query, listing = state.index, state.query, state.listing
    arms, slices = index.data.arms, slice_choices(index)
    tags = listing.tags if query.tag is None else {query.tag: 0} | listing.tags
    return render_html(
        "viewer_controls",
        query=query,
        counts=listing.counts,
        filters=offered_filters(index, query),
        arms=arms if live else [],
        colours=arm_colours(arms),
        slices=list(dict.fromkeys([*slices, query.slice])) if query.slice else slices,
        tags=tags,
        untagged=UNTAGGED,
        highlight=position.highlight,
        rendered=rendered_toggle(RenderOptions(rendered=position.rendered)),
        live=live,
    )


def search_html(state: ViewerState, *, live: bool = True) -> Markup:
    offers_transcripts = state.book.unlabelled.settings.transcripts is not None and (state.query.search or not live)
    return render_html("viewer_search", query=state.query, transcripts=offers_transcripts)


def _display_name(index: CaseIndex, case: int) -> str:
    """Return a case's name or, if that is a hash, its input. A conversation is named by its last user turn."""
    name = index.data.cases[case]
    if not re.fullmatch(r"case-[0-9a-f]{10}(-\d+)?", name):
        return name
    inputs = index.row_values.value(column_names.INPUT, index.row_values.first_row(case))
    for value in inputs.values() if isinstance(inputs, dict) else [inputs]:
        user_turns = [list(turn.parts) for turn in parse_conversation(value) or () if turn.role == "user"]
        inputs = user_turns[-1] if user_turns else inputs
    texts = (as_text(leaf)[:200] for _, leaf in leaves(inputs) if leaf is not None and not parse_image(leaf))
    return ", ".join(islice(texts, 3)) or name


def kind_of(kinds: CaseKinds, case: int) -> str:
    """Return the label beside a case in the list, or an empty string."""
    return next((label for kind, label in _KIND_LABELS.items() if kinds.cases[kind][case]), "")


def entry_html(state: ViewerState, case: int) -> Markup:
    """Render a case's entry in the list."""
    index, by_row = state.index, state.row_tags
    marks, tags = [], dict[str, list[int]]()
    for arm in state.query.arms:
        code, rows = index.data.arms.index(arm), index.case_rows(case, arm)
        marks.append((code, arm, metric_status(index, rows)))
        for tag in (tag for row in rows for tag in by_row.get(row, ())):
            tags.setdefault(tag, []).append(code)
    return render_html(
        "viewer_entry",
        name=shorten_message(_display_name(index, case)),
        kind=kind_of(state.listing.kinds, case),
        tags=tags,
        marks=marks if any(status.state != "none" for *_, status in marks) else [],
        signs=SIGNS,
        status_text=status_text,
    )


def list_html(state: ViewerState, position: Position) -> Markup:
    cases, start = state.listing.cases, position.index // PAGE * PAGE
    entries = [entry_html(state, case) for case in cases[start : start + PAGE].tolist()]
    return render_html("viewer_list", entries=entries, chosen=position.index, start=start, total=len(cases), page=PAGE)


def tagger_html(state: ViewerState, open_case: OpenCase | None, offered: Sequence[str]) -> Markup:
    """Render the input for a new tag, the existing tags with their digit shortcuts, and the annotator's name."""
    arm = open_case.tagging if open_case else None
    if open_case is None or arm is None:
        return Markup()
    tags = state.book.tags
    return render_html(
        "viewer_tagger",
        arm=arm if len(state.query.arms) > 1 else None,
        annotator=state.book.annotator,
        labels=state.index.annotator_labels is not None,
        offered=offered,
        applied=open_case.chosen[arm].tags,
        unreadable=format_list([str(line) for line in tags.current.unreadable]),
        file=tags.path.name,
    )


def empty_html(state: ViewerState) -> Markup:
    return Markup('<div class="oryx-muted oryx-empty">{}</div>').format(empty_text(state))


def empty_text(state: ViewerState) -> str:
    """Explain why no case is listed, referring only to the displayed arms."""
    query, data = state.query, state.book.unlabelled
    if not data.cases:
        return "No call has been made."
    names, some_hidden = format_list(query.arms), len(query.arms) < len(data.arms)
    if query.narrowed or query.filter not in ("disagreements", "failures"):
        return "No case matches."
    if query.filter == "failures":
        return f"No scored answer is wrong in {names}."
    if len(query.arms) > 1:
        return f"{names if some_hidden else 'The arms'} agree on every case, and no call failed."
    return f"No call failed in {names}." if some_hidden else "No call failed."


def summary_text(state: ViewerState) -> str:
    """Summarise the list, such as "3 of 200 cases: failures"."""
    query, listing = state.query, state.listing
    description = {"disagreements": "disagreements and errors", "all": "no filter"}.get(query.filter, query.filter)
    if query.narrowed:
        description = state.narrowing_text if query.filter == "all" else f"{description}, {state.narrowing_text}"
    text = f"{len(listing.cases):,} of {count(len(state.book.unlabelled.cases), 'case')}: {description}."
    if query.filter == "failures" and listing.counts["errors"]:
        text += f" Listed apart: {count(listing.counts['errors'], 'case')} with errors."
    return text


def static_html(state: ViewerState) -> Markup:
    """Render the first few cases, for a saved notebook."""
    cases = state.listing.cases
    more = f" The first {_MAX_STATIC_CASES} are shown." if len(cases) > _MAX_STATIC_CASES else ""
    html = Markup('<div class="oryx-muted">Side by side, {}{}</div>').format(summary_text(state), more)
    if state.query.filter == "failures":
        html += failures_html(state, Links(live=False), state.query.arms)
    rendered = [OpenCase(state, case, Position(), "static").html() for case in cases[:_MAX_STATIC_CASES].tolist()]
    return html + Markup().join(rendered or [empty_html(state)])
