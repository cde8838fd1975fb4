"""The viewer as part of a file: every case drawn beforehand, and a script that picks among them."""

import base64
import gzip
import hashlib
import io
import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from markupsafe import Markup

from oryxnb._analysis.compare.browse import DISPUTED, UNTAGGED
from oryxnb._analysis.compare.browser import Browser
from oryxnb._analysis.compare.failures import cases_with
from oryxnb._analysis.selection import Selection
from oryxnb._render import viewer
from oryxnb._render.jinja import render_html
from oryxnb._render.numbers import count
from oryxnb._render.viewer_case import OpenCase, Position
from oryxnb._stats.intervals import Mask

# The cases are compressed, and base64 adds a third. This leaves room in a file of 10 MB for the charts.
PACKED_BYTES = 6_900_000
# What a browser has to unpack and parse before it shows the first case.
DRAWN_BYTES = 30_000_000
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


def _record(browser: Browser, case: int, filters: list[str], slices: list[Mask], place: int) -> dict[str, Any]:
    index, kinds, tags = browser.index, browser.listing.kinds, browser.book.tags.now.by_row
    html = OpenCase(browser, case, Position(whole=True), "page").html()
    if len(html) > _CASE_BYTES:
        html = OpenCase(browser, case, Position(), "page").html()
    rows = [row for arm in browser.query.arms for row in index.parts.rows(case, index.data.arms.index(arm))]

    def tags_under(name: str) -> list[str]:
        return sorted({tag for row in rows if kinds.rows[name][row] for tag in tags.get(row, (UNTAGGED,))})

    return {
        "code": case,
        "place": place,
        "entry": viewer.entry_html(browser, case),
        "html": html,
        "filters": {name: tags_under(name) for name in filters if kinds.cases[name][case]},
        "slices": [at for at, members in enumerate(slices) if members[case]],
    }


def _lead(browser: Browser, title: str, selection: Selection) -> dict[str, Any]:
    data = browser.index.data
    arms = [selection.baseline, *selection.arms] if selection.arms else []
    return {
        "title": title,
        "cases": [data.case_places[name] for name in selection.cases if name in data.case_places],
        "arms": [data.arms.index(arm) for arm in arms if arm is not None],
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
    index, query, scope = browser.index, browser.query, browser.listing.scope
    filters = list(dict.fromkeys([*index.filters(query.arms), query.filter]))
    slices = [index.groups(key)[0] == index.groups(key)[1].index(value) for key, value in viewer.slice_choices(index)]
    places = np.argsort(browser.listing.kinds.order).tolist()
    whole = _line({"opening": query.filter, "leads": [_lead(browser, *lead) for lead in leads]})

    packed, kept = io.BytesIO(), []
    room = PACKED_BYTES - len(gzip.compress(whole))
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        for case in _by_worth(browser, scope):
            line = _line(_record(browser, case, filters, slices, places[case]))
            # At worst a case does not compress at all.
            if packed.tell() + len(line) <= room and file.tell() + len(line) <= DRAWN_BYTES:
                file.write(line + b"\n")
                kept.append(case)
            elif len(line) <= _CASE_BYTES:
                break
        file.write(whole)

    script = (files("oryxnb._render") / "templates" / "report.js").read_text("utf-8")
    frame = render_html(
        "viewer",
        failures=failures,
        controls=viewer.controls_html(browser, Position(), live=False),
        search=viewer.search_html(browser, live=False),
        list=render_html("viewer_list", entries=[], chosen=0, start=0, total=max(len(kept), 1), page=viewer.PAGE),
    )
    return PageViewer(
        frame=frame,
        cases=base64.b64encode(packed.getvalue()).decode(),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        left_out=_left_out(browser, scope, kept, filters),
    )
