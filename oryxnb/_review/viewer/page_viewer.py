"""The viewer in an HTML file: pre-rendered cases, and a script that chooses among them.

The cases and rows that each link, filter, slice and tag selects are computed here, by the same code as in a notebook.
The script only intersects those sets.
"""

import base64
import gzip
import hashlib
import io
import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from markupsafe import Markup

from oryxnb._metrics.selection import Selection
from oryxnb._review.viewer import viewer_html
from oryxnb._review.viewer.case_html import OpenCase, Position
from oryxnb._review.viewer.case_listing import DISPUTED, Query
from oryxnb._review.viewer.viewer_state import ViewerState, query_for
from oryxnb._review.wrong_rows import cases_with, group_by_tag, tagged_rows
from oryxnb._stats.intervals import Mask
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.template_files import source_of

# The cases are compressed, and base64 adds a third. This leaves room in a file of 10 MB for the charts.
_MAX_PACKED_BYTES = 6_900_000
# A browser must unpack and parse all of this before it shows the first case.
_MAX_UNPACKED_BYTES = 50_000_000
# A case that is longer than this is rendered folded, so that it does not crowd out many others.
_MAX_CASE_BYTES = 1_500_000
# The kinds of case that a page keeps first when not all cases fit.
_PRIORITY = ("worse", "regressions", "losses", DISPUTED, "tagged", "errors", "failures", "disagreements", "wins")


@dataclass(frozen=True, kw_only=True)
class PageViewer:
    """The viewer's parts in a page. `cases` is gzipped JSON Lines in base64, and `omission_note` may be empty."""

    frame: Markup
    cases: str
    script: Markup
    script_hash: str
    omission_note: str


def _cases_by_priority(state: ViewerState, scope: Mask) -> list[int]:
    kinds, data = state.listing.kinds, state.index.data
    tagged = state.index.row_mask(list(state.row_tags)) & kinds.rows["all"]
    masks = kinds.cases | {"tagged": cases_with(data, tagged)}
    order = kinds.order[scope[kinds.order]]
    return list(order[np.lexsort([~masks[name][order] for name in reversed(_PRIORITY)])].tolist())


def _bits(mask: Mask) -> str:
    return base64.b64encode(np.packbits(mask, bitorder="little").tobytes()).decode()


@cache
def _case_folding() -> dict[str, str]:
    """Return `str.casefold` as a table, since JavaScript lacks it. Only the first two planes have cased letters."""
    return {letter: folded for letter in map(chr, range(0x20000)) if (folded := letter.casefold()) != letter}


def _search_lines(texts: dict[int, str]) -> list[tuple[list[int], str]]:
    """Group the distinct lines of these texts by the rows that contain them. A search never spans lines."""
    rows_with: dict[str, list[int]] = {}
    for row, text in texts.items():
        for line in dict.fromkeys(text[:_MAX_CASE_BYTES].split("\n")):
            rows_with.setdefault(line, []).append(row)
    groups: dict[tuple[int, ...], list[str]] = {}
    for line, rows in rows_with.items():
        groups.setdefault(tuple(rows), []).append(line)
    return [(list(rows), "\n".join(lines)) for rows, lines in groups.items()]


def _case_record(state: ViewerState, case: int) -> dict[str, Any]:
    index, tags = state.index, state.row_tags
    html = OpenCase(state, case, Position(unfolded=True), "page").html()
    if len(html) > _MAX_CASE_BYTES:
        html = OpenCase(state, case, Position(), "page").html()
    by_arm = [index.case_rows(case, arm) for arm in state.query.arms]
    rows = index.case_rows(case, *state.query.arms)
    return {
        "code": case,
        "entry": viewer_html.entry_html(state, case),
        "html": html,
        "repeats": by_arm,
        "texts": _search_lines({row: index.searched_text(row, tags) for row in rows}),
        "transcripts": _search_lines({row: index.texts.transcript(row) for row in rows}),
    }


def _view(state: ViewerState, query: Query) -> dict[str, Any]:
    """Encode what the notebook viewer would list for a query, under each filter."""
    index, data, tags = state.index, state.index.data, state.row_tags
    listing = index.listing(query, tags)
    kinds, nothing = listing.kinds, np.zeros(len(data.df), dtype=bool)
    return {
        "arms": [data.arms.index(arm) for arm in query.arms],
        "rows": _bits(kinds.rows["all"]),
        "order": kinds.order.tolist(),
        "kinds": [viewer_html.kind_of(kinds, case) for case in range(len(data.cases))],
        "interest": "".join(map(str, kinds.interest.tolist())),
        # Differences are pre-rendered between the page's initial arms, and are invalid for other pairs.
        "marked": bool(kinds.versus) and kinds.versus.items() <= state.listing.kinds.versus.items(),
        "filters": {
            name: {
                "cases": _bits(listing.matches[name]),
                "rows": _bits(listing.rows[name]),
                "untagged": _bits(group_by_tag(data, tags, kinds.rows[name]).get(None, nothing)),
            }
            for name in viewer_html.offered_filters(index, query)
        },
    }


def _selections(state: ViewerState, links: list[tuple[str, Selection]]) -> dict[str, Any]:
    """Encode the page's views, the initial one first, and the links, slices and tags that narrow them."""
    index, data = state.index, state.index.data
    queries = [query_for(index, *link) for link in links]
    views = list(dict.fromkeys([state.query, *(Query(arms=query.arms, filter="all") for query in queries)]))
    return {
        "initialFilter": state.query.filter,
        "views": [_view(state, query) for query in views],
        "links": [
            {
                "title": query.title,
                "view": views.index(Query(arms=query.arms, filter="all")),
                "filter": query.filter,
                "cases": sorted(data.case_indices[name] for name in query.only or () if name in data.case_indices),
                "rows": query.rows,
            }
            for query in queries
        ],
        "slices": [_bits(index.slice_mask(*choice)) for choice in viewer_html.slice_choices(index)],
        "tags": [(tag, _bits(rows)) for tag, rows in tagged_rows(data, state.row_tags).items()],
        "folding": _case_folding(),
    }


def _json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _omission_note(state: ViewerState, scope: Mask, included: list[int], filters: list[str]) -> str:
    omitted = scope.copy()
    omitted[included] = False
    if not omitted.any():
        return ""
    kinds, total = state.listing.kinds.cases, int(scope.sum())
    counts = {name: (omitted & kinds[name]).sum() for name in filters if name != "all"}
    among = ", ".join(f"{number:,} of the {name}" for name, number in counts.items() if number)
    return (
        f"To stay under 10 MB and open quickly, this file holds {len(included):,} of {count(total, 'case')}: "
        "regressions, tagged cases, errors and failures first. "
        f"It leaves out {int(omitted.sum()):,}, among them {among or 'none that any filter but All lists'}. "
        "The figures are from every case."
    )


def page_viewer(state: ViewerState, links: list[tuple[str, Selection]], failures: Markup) -> PageViewer:
    """Pack the cases of every filter into a page, keeping those that match the rest of the query.

    Args:
        links: The title and selection that each link on the page opens, by link number.
        failures: The summary to show above the controls.
    """
    scope, selections = state.listing.matches["all"], _json_line(_selections(state, links))

    packed, included = io.BytesIO(), []
    room = _MAX_PACKED_BYTES - len(gzip.compress(selections))
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        for case in _cases_by_priority(state, scope):
            line = _json_line(_case_record(state, case))
            # At worst a case does not compress at all.
            if packed.tell() + len(line) <= room and file.tell() + len(line) <= _MAX_UNPACKED_BYTES:
                file.write(line + b"\n")
                included.append(case)
            elif len(line) <= _MAX_CASE_BYTES:
                break
        file.write(selections)

    script = source_of("report.js")
    frame = render_html(
        "viewer",
        failures=failures,
        controls=viewer_html.controls_html(state, Position(), live=False),
        search=viewer_html.search_html(state, live=False),
        list=render_html("viewer_list", entries=[], chosen=0, start=0, total=len(included) or 1, page=viewer_html.PAGE),
    )
    return PageViewer(
        frame=frame,
        cases=base64.b64encode(packed.getvalue()).decode(),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        omission_note=_omission_note(state, scope, included, viewer_html.offered_filters(state.index, state.query)),
    )
