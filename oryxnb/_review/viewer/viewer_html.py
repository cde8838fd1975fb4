"""The viewer around its open case: the controls, a page of the list, and what it says of the whole."""

import re
from collections.abc import Sequence
from itertools import islice

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.errors import ColumnError
from oryxnb._review.failures_html import failures_html
from oryxnb._review.viewer.browse import UNTAGGED, Index, Kinds, Query
from oryxnb._review.viewer.browser import Browser
from oryxnb._review.viewer.case_view import standing
from oryxnb._review.viewer.viewer_case import SIGNS, OpenCase, Position, standing_text
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import brief, listed
from oryxnb._ui.style import arm_colours
from oryxnb._values.contents import conversation_in, picture_in
from oryxnb._values.diffs import as_text, leaves
from oryxnb._values.drawing import Look, rendered_toggle
from oryxnb._verdict.tabs import Links

PAGE = 20
_STATIC_CASES = 3
_SLICE_VALUES = 100
_KINDS = {"worse": "worse", "regressions": "guardrail", "errors": "error", "better": "better"}


def slice_choices(index: Index) -> list[tuple[str, str]]:
    choices = []
    for key in index.data.settings.slices:
        try:
            choices += [(key, value) for value in index.groups(key)[1][:_SLICE_VALUES]]
        except ColumnError:  # The verdict names a misspelt slice.
            continue
    return choices


def offered_filters(index: Index, query: Query) -> list[str]:
    return list(dict.fromkeys([*index.filters(query.arms), query.filter]))


def controls_html(browser: Browser, position: Position, *, live: bool = True) -> Markup:
    """A page that is not `live` cannot change its arms, since it holds their differences ready drawn."""
    index, query, listing = browser.index, browser.query, browser.listing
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
        rendered=rendered_toggle(Look(rendered=position.rendered)),
        live=live,
    )


def search_html(browser: Browser, *, live: bool = True) -> Markup:
    offers_transcripts = browser.book.bare.settings.transcripts is not None and (browser.query.search or not live)
    return render_html("viewer_search", query=browser.query, transcripts=offers_transcripts)


def _recognisable(index: Index, case: int) -> str:
    """A case that was named from a hash goes by its input, and a conversation by what the user said last."""
    name = index.data.cases[case]
    if not re.fullmatch(r"case-[0-9a-f]{10}(-\d+)?", name):
        return name
    inputs = index.parts.value(column_names.INPUT, index.parts.first_row(case))
    for value in inputs.values() if isinstance(inputs, dict) else [inputs]:
        asked = [list(turn.parts) for turn in conversation_in(value) or () if turn.role == "user"]
        inputs = asked[-1] if asked else inputs
    texts = (as_text(leaf)[:200] for _, leaf in leaves(inputs) if leaf is not None and not picture_in(leaf))
    return ", ".join(islice(texts, 3)) or name


def kind_of(kinds: Kinds, case: int) -> str:
    """The word beside a case in the list, if it has one."""
    return next((word for kind, word in _KINDS.items() if kinds.cases[kind][case]), "")


def entry_html(browser: Browser, case: int) -> Markup:
    """What the list shows of one case."""
    index, by_row = browser.index, browser.book.tags.now.by_row
    codes = [index.data.arms.index(arm) for arm in browser.query.arms]
    marks = [(code, index.data.arms[code], standing(index, index.parts.rows(case, code))) for code in codes]
    tags: dict[str, list[int]] = {}
    for code in codes:
        for tag in (tag for row in index.parts.rows(case, code) for tag in by_row.get(row, ())):
            tags.setdefault(tag, []).append(code)
    return render_html(
        "viewer_entry",
        name=brief(_recognisable(index, case)),
        kind=kind_of(browser.listing.kinds, case),
        tags=tags,
        marks=marks if any(found.state != "none" for *_, found in marks) else [],
        signs=SIGNS,
        said=standing_text,
    )


def list_html(browser: Browser, position: Position) -> Markup:
    cases, start = browser.listing.cases, position.place // PAGE * PAGE
    entries = [entry_html(browser, case) for case in cases[start : start + PAGE].tolist()]
    return render_html("viewer_list", entries=entries, chosen=position.place, start=start, total=len(cases), page=PAGE)


def tagger_html(browser: Browser, opened: OpenCase | None, offered: Sequence[str]) -> Markup:
    """The box for a new tag, and the tags so far, each on a digit's key; and whose name they go under."""
    arm = opened.tagging if opened else None
    if opened is None or arm is None:
        return Markup()
    tags = browser.book.tags
    return render_html(
        "viewer_tagger",
        arm=arm if len(browser.query.arms) > 1 else None,
        annotator=browser.book.annotator,
        labels=browser.index.given is not None,
        offered=offered,
        has=opened.chosen[arm].tags,
        unreadable=listed([str(line) for line in tags.now.unreadable]),
        file=tags.path.name,
    )


def empty_html(browser: Browser) -> Markup:
    return Markup('<div class="oryx-muted oryx-empty">{}</div>').format(nothing_text(browser))


def nothing_text(browser: Browser) -> str:
    """Why nothing is listed. It speaks only of the arms that are shown."""
    query, data = browser.query, browser.book.bare
    if not data.cases:
        return "No call has been made."
    names, some = listed(query.arms), len(query.arms) < len(data.arms)
    if query.narrowed or query.filter not in ("disagreements", "failures"):
        return "No case matches."
    if query.filter == "failures":
        return f"No scored answer is wrong in {names}."
    if len(query.arms) > 1:
        return f"{names if some else 'The arms'} agree on every case, and no call failed."
    return f"No call failed in {names}." if some else "No call failed."


def summary_text(browser: Browser) -> str:
    """ "3 of 200 cases: failures."."""
    query, listing = browser.query, browser.listing
    what = {"disagreements": "disagreements and errors", "all": "no filter"}.get(query.filter, query.filter)
    if query.narrowed:
        what = browser.narrowing if query.filter == "all" else f"{what}, {browser.narrowing}"
    told = f"{len(listing.cases):,} of {count(len(browser.book.bare.cases), 'case')}: {what}."
    if query.filter == "failures" and listing.counts["errors"]:
        told += f" Listed apart: {count(listing.counts['errors'], 'case')} with errors."
    return told


def static_html(browser: Browser) -> Markup:
    """The first few cases, for a saved notebook."""
    cases = browser.listing.cases
    more = f" The first {_STATIC_CASES} are shown." if len(cases) > _STATIC_CASES else ""
    html = Markup('<div class="oryx-muted">Side by side, {}{}</div>').format(summary_text(browser), more)
    if browser.query.filter == "failures":
        html += failures_html(browser, Links(live=False), browser.query.arms)
    drawn = [OpenCase(browser, case, Position(), "still").html() for case in cases[:_STATIC_CASES].tolist()]
    return html + Markup().join(drawn or [empty_html(browser)])
