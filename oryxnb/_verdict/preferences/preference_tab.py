"""The Preferences tab: each pair of arms' wins, ties and losses, followed by the judge's biases."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from markupsafe import Markup

from oryxnb._core.errors import ColumnError
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, percent
from oryxnb._ui.tables import Table
from oryxnb._verdict.preferences import preference_chart
from oryxnb._verdict.preferences.preference_measure import MeanScore, PreferenceMeasure, preferences
from oryxnb._verdict.preferences.preference_text import (
    matchup_table,
    outcomes,
    pair_name,
    ranking_table,
    score_text,
    span_text,
)
from oryxnb._verdict.tabs import Links, Tab

_MAX_SLICES = 30


def _matchups(preference: PreferenceMeasure, links: Links) -> Table:
    """Return the verdict's matchup table, with each count linked to its cases."""
    table = replace(matchup_table(preference), title="Each pair of arms")
    if not preference.has_judge:
        return table
    rows, title = [], preference.data.title
    for matchup, row in zip(preference.matchups, table.rows, strict=True):
        judged, cells = preference.judged(matchup)[0], list(row)
        verbs = zip(("beats", "ties with", "loses to"), outcomes(preference, matchup).values(), strict=True)
        for column, (verb, pairs) in enumerate(verbs, start=1):
            cases = judged.case_names_of(pairs)
            selection = Selection(cases=cases, arms=(matchup.arm,), baseline=matchup.versus)
            heading = f"{title(matchup.arm)} {verb} {title(matchup.versus)}"
            cells[column] = links.link(cells[column], heading, selection)
        rows.append(cells)
    return replace(table, rows=rows)


def _habits(preference: PreferenceMeasure, links: Links) -> Table:
    habits, changed = preference.habits, Selection(cases=preference.inconsistent_cases)

    def row(habit: str, share: Estimate, noun: str, remark: str) -> list[str]:
        if not share.n:
            return [habit, "-", "", ""]
        return [habit, f"{percent(share.value)} ({span_text(share)})", count(share.n, noun), remark]

    link = links.link(
        f"It differs on {count(len(changed), 'case')}", "The judge's answer changes with the order", changed
    )
    rows = [
        row("Answers alike in both orders", habits.consistency, "pair", link if changed else ""),
        row("Picks the first output", habits.first_rate, "answer", "50% is no habit"),
        row("Picks the longer output", habits.longer_rate, "answer", "The longer may also be the better"),
    ]
    return Table(title="The judge's habits", header=["habit", "share (95% interval)", "of", ""], rows=rows)


def _slices(preference: PreferenceMeasure, key: str, links: Links) -> Table:
    by_matchup = [preference.sliced(matchup, key) for matchup in preference.comparisons]
    rows = []
    for value, (_, cases) in list(by_matchup[0].items())[:_MAX_SLICES]:
        link = links.link(f"{len(cases):,}", f"{key} = {value}", Selection(cases=cases, by_outcome=False))
        rows.append([value, link, *(score_text(MeanScore.of(gaps[value][0])) for gaps in by_matchup)])
    title = f"By {key}" + (f", the first {_MAX_SLICES}" if len(by_matchup[0]) > _MAX_SLICES else "")
    return Table(
        title=title, header=[key, "cases", *(pair_name(preference.data, m) for m in preference.comparisons)], rows=rows
    )


def _section(preference: PreferenceMeasure, links: Links) -> dict[str, Any]:
    data, tables = preference.data, [_matchups(preference, links)]
    if preference.has_judge:
        tables.append(_habits(preference, links))
    if len(preference.matchups) > 1:
        tables.append(replace(ranking_table(preference), title="Ranking"))
    for key in data.settings.slices if preference.has_judge and preference.comparisons else ():
        with suppress(ColumnError):  # The verdict reports a slice that names no column.
            tables.append(_slices(preference, key, links))
    chart = Chart(panels=[partial(preference_chart.panel, preference)], description=preference_chart.describe(data))
    rubric = next((judge.rubric for judge in data.facts.preferences if judge.name == preference.name), None)
    return {"rubric": rubric, "chart": links.chart(chart) if preference.contenders else None, "tables": tables}


def _render(data: ResultData, links: Links, chosen: str) -> Markup:
    return render_html("preferences", sections=[_section(preference, links) for preference in preferences(data)])


PREFERENCES = Tab(name="Preferences", is_available=lambda data: bool(preferences(data)), render=_render)
