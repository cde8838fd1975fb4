"""The viewer as part of a file: every case drawn beforehand, and a script that picks among them.

What each link, filter, slice and tag selects is worked out here, by the notebook's own code, and sent as sets of
cases and rows. The script only intersects them.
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
from oryxnb._review.viewer.browse import DISPUTED, Query
from oryxnb._review.viewer.browser import Browser, query_for
from oryxnb._review.viewer.viewer_case import OpenCase, Position
from oryxnb._review.wrong_rows import by_tag, cases_with, tagged_rows
from oryxnb._stats.intervals import Mask
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.template_files import source_of

# The cases are compressed, and base64 adds a third. This leaves room in a file of 10 MB for the charts.
PACKED_BYTES = 6_900_000
# What a browser has to unpack and parse before it shows the first case.
DRAWN_BYTES = 50_000_000
# A case that is longer than this is drawn folded, so that it does not crowd out many others.
_CASE_BYTES = 1_500_000
# What a page keeps when it cannot keep everything, first to last.
_WORTH = ("worse", "regressions", "losses", DISPUTED, "tagged", "errors", "failures", "disagreements", "wins")


@dataclass(frozen=True, kw_only=True)
class PageViewer:
    """`cases` is base64 of gzipped lines of JSON. `left_out` is a sentence, or empty."""

    frame: Markup
    cases: str
    script: Markup
    script_hash: str
    left_out: str


def _by_worth(browser: Browser, scope: Mask) -> list[int]:
    kinds, data = browser.listing.kinds, browser.index.data
    tagged = np.isin(np.arange(len(data.df)), list(browser.book.tags.now.by_row)) & kinds.rows["all"]
    worth = kinds.cases | {"tagged": cases_with(data, tagged)}
    order = kinds.order[scope[kinds.order]]
    return list(order[np.lexsort([~worth[name][order] for name in reversed(_WORTH)])].tolist())


def _bits(mask: Mask) -> str:
    return base64.b64encode(np.packbits(mask, bitorder="little").tobytes()).decode()


@cache
def _case_folding() -> dict[str, str]:
    """`str.casefold` as a table, since JavaScript has none. No character past the first two planes has a case."""
    return {letter: folded for letter in map(chr, range(0x20000)) if (folded := letter.casefold()) != letter}


def _searched(texts: dict[int, str]) -> list[tuple[list[int], str]]:
    """The lines of some rows' texts, each once, grouped by the rows that have them. A search is of one line."""
    rows_with: dict[str, list[int]] = {}
    for row, text in texts.items():
        for line in dict.fromkeys(text[:_CASE_BYTES].split("\n")):
            rows_with.setdefault(line, []).append(row)
    groups: dict[tuple[int, ...], list[str]] = {}
    for line, rows in rows_with.items():
        groups.setdefault(tuple(rows), []).append(line)
    return [(list(rows), "\n".join(lines)) for rows, lines in groups.items()]


def _record(browser: Browser, case: int) -> dict[str, Any]:
    index, tags = browser.index, browser.book.tags.now.by_row
    html = OpenCase(browser, case, Position(whole=True), "page").html()
    if len(html) > _CASE_BYTES:
        html = OpenCase(browser, case, Position(), "page").html()
    by_arm = [index.parts.rows(case, index.data.arms.index(arm)) for arm in browser.query.arms]
    rows = [row for repeats in by_arm for row in repeats]
    return {
        "code": case,
        "entry": viewer_html.entry_html(browser, case),
        "html": html,
        "repeats": by_arm,
        "texts": _searched({row: index.searched_text(row, tags) for row in rows}),
        "transcripts": _searched({row: index.texts.transcript(row) for row in rows}),
    }


def _view(browser: Browser, query: Query) -> dict[str, Any]:
    """What the notebook would list for a query, under each filter."""
    index, data, tags = browser.index, browser.index.data, browser.book.tags.now.by_row
    listing = index.listing(query, tags)
    kinds, nothing = listing.kinds, np.zeros(len(data.df), dtype=bool)
    return {
        "arms": [data.arms.index(arm) for arm in query.arms],
        "rows": _bits(kinds.rows["all"]),
        "order": kinds.order.tolist(),
        "kinds": [viewer_html.kind_of(kinds, case) for case in range(len(data.cases))],
        "interest": "".join(map(str, kinds.interest.tolist())),
        # The differences were marked once, between the arms that the page opens with.
        "marked": bool(kinds.versus) and kinds.versus.items() <= browser.listing.kinds.versus.items(),
        "filters": {
            name: {
                "cases": _bits(listing.listed[name]),
                "rows": _bits(listing.rows[name]),
                "untagged": _bits(by_tag(data, tags, kinds.rows[name]).get(None, nothing)),
            }
            for name in viewer_html.offered_filters(index, query)
        },
    }


def _selections(browser: Browser, leads: list[tuple[str, Selection]]) -> dict[str, Any]:
    """The page's views, of which it opens on the first; and the links, slices and tags that narrow them."""
    index, data = browser.index, browser.index.data
    queries = [query_for(index, *lead) for lead in leads]
    views = list(dict.fromkeys([browser.query, *(Query(arms=query.arms, filter="all") for query in queries)]))
    slices = [
        index.groups(key)[0] == index.groups(key)[1].index(value) for key, value in viewer_html.slice_choices(index)
    ]
    return {
        "opening": browser.query.filter,
        "views": [_view(browser, query) for query in views],
        "leads": [
            {
                "title": query.title,
                "view": views.index(Query(arms=query.arms, filter="all")),
                "filter": query.filter,
                "cases": sorted(data.case_places[name] for name in query.only or () if name in data.case_places),
                "rows": query.rows,
            }
            for query in queries
        ],
        "slices": list(map(_bits, slices)),
        "tags": [(tag, _bits(rows)) for tag, rows in tagged_rows(data, browser.book.tags.now.by_row).items()],
        "folding": _case_folding(),
    }


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _left_out(browser: Browser, scope: Mask, kept: list[int], filters: list[str]) -> str:
    lost = scope.copy()
    lost[kept] = False
    if not lost.any():
        return ""
    kinds = browser.listing.kinds.cases
    among = [
        f"{number:,} of the {name}" for name in filters if name != "all" and (number := (lost & kinds[name]).sum())
    ]
    return (
        f"To stay under 10 MB and open quickly, this file holds {len(kept):,} of {count(int(scope.sum()), 'case')}: "
        "regressions, tagged cases, errors and failures first. "
        f"It leaves out {int(lost.sum()):,}, among them {', '.join(among) or 'none that any filter but All lists'}. "
        "The figures are from every case."
    )


def page_viewer(browser: Browser, leads: list[tuple[str, Selection]], failures: Markup) -> PageViewer:
    """The browser's cases under every filter. Its search, slice, tag and chosen cases narrow what the page holds.

    Args:
        leads: What the page's links open, by their numbers.
        failures: The summary to stand above the controls.
    """
    scope, whole = browser.listing.listed["all"], _line(_selections(browser, leads))

    packed, kept = io.BytesIO(), []
    room = PACKED_BYTES - len(gzip.compress(whole))
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        for case in _by_worth(browser, scope):
            line = _line(_record(browser, case))
            # At worst a case does not compress at all.
            if packed.tell() + len(line) <= room and file.tell() + len(line) <= DRAWN_BYTES:
                file.write(line + b"\n")
                kept.append(case)
            elif len(line) <= _CASE_BYTES:
                break
        file.write(whole)

    script = source_of("report.js")
    frame = render_html(
        "viewer",
        failures=failures,
        controls=viewer_html.controls_html(browser, Position(), live=False),
        search=viewer_html.search_html(browser, live=False),
        list=render_html("viewer_list", entries=[], chosen=0, start=0, total=max(len(kept), 1), page=viewer_html.PAGE),
    )
    return PageViewer(
        frame=frame,
        cases=base64.b64encode(packed.getvalue()).decode(),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        left_out=_left_out(browser, scope, kept, viewer_html.offered_filters(browser.index, browser.query)),
    )
