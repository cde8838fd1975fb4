"""What each arm got wrong, by tag, and how many of each tag's failures an edit fixed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import scale_of
from oryxnb._review.viewer.browser import Browser
from oryxnb._review.wrong_rows import ArmFailures, Fixes, by_tag
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import brief
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict.tabs import Links

_MOST_TAGS = 20
_MOST_CONCENTRATIONS = 3


def _badness(measure: Measure) -> str:
    """ "wrong", or for a score "under 0.4 on quality"."""
    metric = measure.metric
    if measure.is_rate:
        return "wrong" if metric.higher_is_better else f"with {metric.label}"
    side = "under" if metric.higher_is_better else "over"
    return f"{side} {scale_of(measure).value(measure.failure_line)} on {metric.label}"


def _arm_line(browser: Browser, measure: Measure, found: ArmFailures, links: Links) -> dict[str, Any]:
    data, arm = browser.index.data, found.arm
    title = f"failures in {arm}"
    tags = []
    for tag, rows in by_tag(data, browser.book.tags.now.by_row, measure.failed & data.rows_of(arm)).items():
        cases = data.select(rows, "failures")
        which = "untagged" if tag is None else f"tagged {tag}"
        tags.append((tag, links.link(f"{tag or 'untagged'} {len(cases):,}", f"{title}, {which}", cases)))
    named = [link for tag, link in tags if tag is not None]
    concentrations = []
    for each in found.concentrations[:_MOST_CONCENTRATIONS]:
        where = f"{each.key} = {brief(each.value)}"
        concentrations.append(
            links.link(f"{where} ({len(each.wrong):,} of {each.scored:,})", f"{title}, {where}", each.wrong)
        )
    headline = f"{len(found.wrong):,} of {found.scored:,} {_badness(measure)}"
    return {
        "arm": arm,
        "headline": links.link(headline, title, found.wrong) if found.scored else "nothing scored",
        "repeated": found.repeated,
        "synthetic": found.synthetic,
        "tags": [*named[:_MOST_TAGS], *(link for tag, link in tags if tag is None)] if named else [],
        "more_tags": max(len(named) - _MOST_TAGS, 0),
        "concentrations": concentrations,
        "crashed": found.crashed and links.link(count(len(found.crashed), "case"), f"errors in {arm}", found.crashed),
    }


def failures_html(browser: Browser, links: Links, arms: Sequence[str]) -> Markup:
    """For each of these arms: how many cases are wrong, by tag, and where they concentrate."""
    index = browser.index
    if (measure := index.data.main) is None:
        return Markup()
    lines = [_arm_line(browser, measure, index.failures(arm), links) for arm in arms]
    near_misses = []
    for found in index.near_misses:
        if set(found.arms) & set(arms):
            link = links.link(
                f"See {count(len(found.cases), 'case')}", "near misses", replace(found.selection, filter="failures")
            )
            near_misses.append((found.marked_sentence(index.data), link))
    return render_html("failures", lines=lines, near_misses=near_misses, colours=arm_colours(index.data.arms))


def fixes_tables(fixed: Sequence[Fixes], links: Links) -> list[Table]:
    """A table for each arm whose baseline has tagged failures."""
    tables = []
    for each in fixed:
        rows = []
        for fate in each.fates:
            name = "untagged" if fate.tag is None else fate.tag
            cells = {
                f"wrong in {each.versus}": fate.were_wrong,
                f"fixed in {each.arm}": fate.fixed,
                f"still wrong in {each.arm}": fate.still_wrong,
                f"not measured in {each.arm}": fate.unmeasured,
            }
            rows.append(
                [name, *(links.link(f"{len(cases):,}", f"{name}, {what}", cases) for what, cases in cells.items())]
            )
        broken = links.link(count(len(each.broken), "case"), f"newly wrong in {each.arm}", each.broken)
        tables.append(
            Table(
                title=f"Failures by tag, from {each.versus} to {each.arm}",
                header=["tag", "were wrong", "fixed", "still wrong", "not measured"],
                rows=rows,
                footer=("Newly wrong", broken),
            )
        )
    return tables


def fixes_html(fixed: Sequence[Fixes], links: Links) -> Markup:
    return render_html("fixes", tables=fixes_tables(fixed, links)) if fixed else Markup()
