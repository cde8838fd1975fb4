"""A bar of wins, ties and losses for each pair of arms, with the score and its interval under it."""

from functools import partial
from typing import Any

from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.charts.parts import (
    CHARACTER_WIDTH,
    GRID,
    INK,
    MUTED,
    Panel,
    PanelLayout,
    Spec,
    printable,
    unscaled_field,
)
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.preferences.preference_measure import EVEN, PreferenceMeasure, matchup_score, preferences
from oryxnb._verdict.preferences.preference_text import outcome_text, outcomes, pair_name, score_text

_MAX_MATCHUPS = 15
_BAR, _LINE, _GAP, _NAME_LINE = 20, 18, 8, 14  # Heights in pixels.


def panels(data: ResultData) -> list[Panel]:
    """Return a panel for each preference that has a measured arm."""
    return [partial(panel, preference) for preference in preferences(data) if preference.contenders]


def describe(data: ResultData) -> str:
    """Describe the charts from `panels` in text."""
    sentences = [
        f"{preference.name}: {data.title(matchup.arm)} scores {score_text(matchup_score(matchup))}"
        f" against {data.title(matchup.versus)}."
        for preference in preferences(data)
        for matchup in _visible_matchups(preference)
    ]
    return printable(" ".join(sentences))


def _visible_matchups(preference: PreferenceMeasure) -> list[Comparison]:
    """Return every matchup or, if there are too many, only the baseline's or the leader's."""
    if len(preference.matchups) <= _MAX_MATCHUPS:
        return preference.matchups
    if preference.data.baseline is not None or (leader := preference.leader) is None:
        return preference.comparisons
    return [matchup for arm in preference.contenders if (matchup := preference.between(leader, arm))]


def _segments(preference: PreferenceMeasure, matchup: Comparison, top: float, width: int) -> list[Spec]:
    colours = arm_colours(preference.data.arms)
    wins, ties, losses = (int(pairs.sum()) for pairs in outcomes(preference, matchup).values())
    total, start, segments = wins + ties + losses, 0.0, []
    for pairs, word, colour in (
        (wins, "won", colours[matchup.arm]),
        (ties, "tied", MUTED),
        (losses, "lost", colours[matchup.versus]),
    ):
        if pairs:
            end = start + pairs / total
            room = (end - start) * width
            fitting = [text for text in (f"{pairs:,} {word}", f"{pairs:,}") if len(text) * CHARACTER_WIDTH <= room]
            position = {"start": start, "end": end, "middle": (start + end) / 2, "top": top, "bottom": top + _BAR}
            segments.append(position | {"y": top + _BAR / 2, "colour": colour, "text": next(iter(fitting), "")})
            start = end
    return segments


def _interval(matchup: Comparison, y: float, layout: PanelLayout, *, corrected: bool) -> Spec:
    score = matchup_score(matchup)
    ends = {"value": score.value, "low": score.low, "high": score.high}
    figure = f"{score_text(score)}, {outcome_text(matchup)}" if score.cases else score_text(score)
    return {name: end if score.cases else None for name, end in ends.items()} | {
        "y": y,
        "figure": layout.wrap_figure(figure),
        "fill": "transparent" if corrected else INK,
    }


def panel(preference: PreferenceMeasure, layout: PanelLayout) -> Spec:
    segments, intervals, names, top = [], [], [], 0.0
    for matchup in _visible_matchups(preference):
        name, start = layout.wrap_name(pair_name(preference.data, matchup)), top
        names.append({"y": top + _BAR / 2, "text": name})
        if preference.has_judge:
            segments += _segments(preference, matchup, top, layout.width)
            top += _BAR
        intervals.append(_interval(matchup, top + _LINE / 2, layout, corrected=False))
        top = max(top + _LINE * len(intervals[-1]["figure"]), start + _NAME_LINE * len(name) + 4)
        if labelled := preference.labelled_for(matchup):
            names.append({"y": top + _LINE / 2, "text": layout.wrap_name("corrected by people")})
            intervals.append(_interval(labelled, top + _LINE / 2, layout, corrected=True))
            top += _LINE * len(intervals[-1]["figure"])
        top += _GAP

    def x(field: str) -> Spec:
        axis = {"title": None, "format": "~%", "values": [0, 0.25, 0.5, 0.75, 1], "gridColor": GRID}
        return {"field": field, "type": "quantitative", "scale": {"domain": [0, 1]}, "axis": axis}

    def layer(values: list[Spec], mark: Spec, y: str = "y", **encoding: Any) -> Spec:
        pixels = {"field": y, "type": "quantitative", "scale": None, "axis": None}
        return {"data": {"values": values}, "mark": mark, "encoding": {"y": pixels, **encoding}}

    def text_layer(values: list[Spec], field: str, at: Spec, **style: Any) -> Spec:
        mark = {"type": "text", "color": INK, "fontSize": 12, **style}
        return layer(values, mark, x=at, text={"field": field, "type": "nominal"})

    bars = {"x": x("start"), "x2": {"field": "end"}, "y2": {"field": "bottom"}, "color": unscaled_field("colour")}
    even = [{"at": EVEN, "y": interval["y"] - _LINE / 2, "end": interval["y"] + _LINE / 2} for interval in intervals]
    point = {"type": "point", "size": 55, "opacity": 1, "strokeWidth": 2, "stroke": INK}
    layers = [
        layer(segments, {"type": "rect", "opacity": 0.45}, "top", **bars),
        text_layer(segments, "text", x("middle"), fontSize=11),
        layer(even, {"type": "rule", "color": MUTED, "strokeWidth": 1.5}, x=x("at"), y2={"field": "end"}),
        layer(intervals, {"type": "rule", "color": INK, "strokeWidth": 2}, x=x("low"), x2={"field": "high"}),
        layer(intervals, point, x=x("value"), fill=unscaled_field("fill")),
        text_layer(names, "text", {"value": -10}, align="right", lineHeight=_NAME_LINE),
        text_layer(intervals, "figure", {"value": layout.width + 12}, align="left", lineHeight=_NAME_LINE),
    ]
    subtitle = "pairs won, tied and lost, and the score" if preference.has_judge else "the score by people's answers"
    title = layout.wrap_title(f"{preference.name}: {subtitle} (50% is even)")
    return {"title": title, "width": layout.width, "height": top, "layer": layers}
