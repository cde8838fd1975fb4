"""HTML for each arm's failures by tag, and for how many of them an edit fixed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import scale_of
from oryxnb._review.viewer.viewer_state import ViewerState
from oryxnb._review.wrong_rows import Fixes, cases_with, group_by_tag, scored_rows
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import shorten_message
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict.tabs import Links

_MAX_TAGS = 20
_MAX_CONCENTRATIONS = 3


def _describe_failure(measure: Measure) -> str:
    """Return "wrong" for a rate, or a phrase such as "under 0.4 on quality" for a score."""
    metric = measure.metric
    if measure.is_rate:
        return "wrong" if metric.higher_is_better else f"with {metric.label}"
    side = "under" if metric.higher_is_better else "over"
    return f"{side} {scale_of(measure).value(measure.failure_threshold)} on {metric.label}"


def _arm_line(state: ViewerState, measure: Measure, arm: str, links: Links) -> dict[str, Any]:
    """Summarise an arm's failures. A case is wrong if any of its repeats is, and a crash is not a wrong answer."""
    data = state.index.data
    in_arm = data.rows_of(arm)
    failed = measure.failed & in_arm
    wrong, crashed = data.select(failed, "failures"), data.select(in_arm & state.index.crashed)
    scored = cases_with(data, scored_rows(data, measure) & in_arm).sum()
    title = f"failures in {arm}"
    tags = []
    for tag, rows in group_by_tag(data, state.row_tags, failed).items():
        cases = data.select(rows, "failures")
        label = "untagged" if tag is None else f"tagged {tag}"
        tags.append((tag, links.link(f"{tag or 'untagged'} {len(cases):,}", f"{title}, {label}", cases)))
    tag_links = [link for tag, link in tags if tag is not None]
    concentrations = []
    for group in state.index.concentrations(measure, arm)[:_MAX_CONCENTRATIONS]:
        where = f"{group.key} = {shorten_message(group.value)}"
        text = f"{where} ({len(group.wrong):,} of {group.scored:,})"
        concentrations.append(links.link(text, f"{title}, {where}", group.wrong))
    headline = f"{len(wrong):,} of {scored:,} {_describe_failure(measure)}"
    return {
        "arm": arm,
        "headline": links.link(headline, title, wrong) if scored else "nothing scored",
        "repeated": in_arm.sum() > cases_with(data, in_arm).sum(),
        "synthetic": cases_with(data, failed & data.synthetic).sum(),
        "tags": [*tag_links[:_MAX_TAGS], *(link for tag, link in tags if tag is None)] if tag_links else [],
        "more_tags": max(len(tag_links) - _MAX_TAGS, 0),
        "concentrations": concentrations,
        "crashed": links.link(count(len(crashed), "case"), f"errors in {arm}", crashed) if crashed else None,
    }


def failures_html(state: ViewerState, links: Links, arms: Sequence[str]) -> Markup:
    """Render how many cases each arm got wrong, their tags, and where they concentrate."""
    index = state.index
    if (measure := index.data.main) is None:
        return Markup()
    lines = [_arm_line(state, measure, arm, links) for arm in arms]
    near_misses = []
    for finding in index.near_misses:
        if set(finding.arms) & set(arms):
            selection = replace(finding.selection, filter="failures")
            link = links.link(f"See {count(len(finding.cases), 'case')}", "near misses", selection)
            near_misses.append((finding.marked_sentence(index.data), link))
    return render_html("failures", lines=lines, near_misses=near_misses, colours=arm_colours(index.data.arms))


def fixes_tables(fixed: Sequence[Fixes], links: Links) -> list[Table]:
    """Build a table for each arm whose baseline has tagged failures."""
    tables = []
    for pair in fixed:
        rows = []
        for outcome in pair.tag_outcomes:
            name = "untagged" if outcome.tag is None else outcome.tag
            cells = {
                f"wrong in {pair.versus}": outcome.were_wrong,
                f"fixed in {pair.arm}": outcome.fixed,
                f"still wrong in {pair.arm}": outcome.still_wrong,
                f"not measured in {pair.arm}": outcome.unmeasured,
            }
            counts = [links.link(f"{len(cases):,}", f"{name}, {label}", cases) for label, cases in cells.items()]
            rows.append([name, *counts])
        broken = links.link(count(len(pair.broken), "case"), f"newly wrong in {pair.arm}", pair.broken)
        tables.append(
            Table(
                title=f"Failures by tag, from {pair.versus} to {pair.arm}",
                header=["tag", "were wrong", "fixed", "still wrong", "not measured"],
                rows=rows,
                footer=("Newly wrong", broken),
            )
        )
    return tables


def fixes_html(fixed: Sequence[Fixes], links: Links) -> Markup:
    return render_html("fixes", tables=fixes_tables(fixed, links)) if fixed else Markup()
