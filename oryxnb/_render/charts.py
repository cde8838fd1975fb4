"""Charts, as Vega-Lite specifications and as SVG that needs no network.

Drawing goes straight from the specification, so a view never pays for importing Altair.
"""

import datetime as dt
import json
import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.corrected import Correction, corrections
from oryxnb._analysis.slices import Slice
from oryxnb._analysis.study import Measure, Study
from oryxnb._render import labels, wording
from oryxnb._render.numbers import Scale, money
from oryxnb._render.style import arm_colours

Spec = dict[str, Any]

WIDTH = 380
MOST_SLICES = 30
_RUNS = 8

# In a notebook these three become the theme's own colours.
_INK, _MUTED, _GRID, _RED = "#212122", "#616162", "#e0e0e1", "#e5484d"
_THEMED = {_INK: "currentColor", _MUTED: "var(--oryx-muted)", _GRID: "var(--oryx-line)"}
# vl-convert measures labels in its own font, and the reader's sans-serif can be a seventh wider.
_PADDING = {"left": 28, "right": 28, "top": 4, "bottom": 4}
_CONFIG = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "concat": {"spacing": 20},
    "title": {
        "anchor": "start",
        "frame": "group",
        "color": _INK,
        "fontSize": 12,
        "fontWeight": 600,
        "limit": 560,
        "offset": 6,
    },
    "axis": {
        "labelColor": _MUTED,
        "titleColor": _MUTED,
        "titleFontWeight": 400,
        "gridColor": _GRID,
        "domain": False,
        "ticks": False,
        "labelFontSize": 11,
        "labelPadding": 6,
    },
}


@dataclass(frozen=True, kw_only=True)
class Picture:
    """Panels to stack, and what they show in words."""

    panels: list[Spec]
    description: str

    @property
    def spec(self) -> Spec:
        return {"vconcat": self.panels, "description": self.description, "config": _CONFIG, "padding": _PADDING}


@dataclass(frozen=True)
class Bar:
    """A point with its interval. `hollow` sets a second reading of the same arm apart."""

    name: str
    value: float
    low: float
    high: float
    _: KW_ONLY
    figure: str
    colour: str
    hollow: bool = False


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _axis(scale: Scale, *, difference: bool = False) -> Spec:
    if scale.is_rate:
        return (
            {"tickCount": 5, "labelExpr": "datum.value ? format(datum.value * 100, '+~g') : 0"}
            if difference
            else {"tickCount": 5, "format": "~%"}
        )
    return {"tickCount": 5, "title": _printable(scale.unit) if scale.unit else None}


def _domain(figures: Sequence[float], scale: Scale, *, difference: bool) -> list[float]:
    finite = [figure for figure in figures if math.isfinite(figure)] or [0.0, 1.0]
    low, high = min(finite), max(finite)
    room = (high - low) * 0.12 or abs(high) * 0.1 or 1.0
    if scale.is_rate and not difference:
        return [0.0, 1.0 if high > 0.6 else high + room]
    return [low - room, high + room]


def bar_panel(
    title: str,
    bars: Sequence[Bar],
    scale: Scale,
    *,
    budget: float | None = None,
    floor: bool = False,
    difference: bool = False,
) -> Spec:
    """A row for each bar, with its figure beside it; a budget's forbidden side is shaded."""
    marks = [0.0] * difference + ([] if budget is None else [budget])
    ends = _domain(
        [*marks, *(end for bar in bars for end in (bar.value, bar.low, bar.high))], scale, difference=difference
    )

    def inside(figure: float) -> float | None:
        return None if math.isnan(figure) else min(max(figure, ends[0]), ends[1])

    values = [
        {"row": row, "name": _printable(bar.name), "figure": _printable(bar.figure), "colour": bar.colour}
        | {"value": inside(bar.value), "low": inside(bar.low), "high": inside(bar.high)}
        | {"fill": "transparent" if bar.hollow else bar.colour}
        for row, bar in enumerate(bars)
    ]

    def x(field: str) -> Spec:
        axis = {"title": None} | _axis(scale, difference=difference)
        return {"field": field, "type": "quantitative", "scale": {"domain": ends, "nice": False}, "axis": axis}

    def layer(mark: Spec, data: list[Spec] = values, **encoding: Any) -> Spec:
        rows = {"y": {"field": "row", "type": "ordinal", "axis": None, "scale": {"domain": list(range(len(bars)))}}}
        return {"data": {"values": data}, "mark": mark, "encoding": (rows if data is values else {}) | encoding}

    def given(field: str) -> Spec:
        return {"field": field, "type": "nominal", "scale": None}

    def words(field: str, place: float, **style: Any) -> Spec:
        return layer(
            {"type": "text", "color": _INK, "fontSize": 12, **style},
            x={"value": place},
            text={"field": field, "type": "nominal"},
        )

    layers = [layer({"type": "rule", "color": _MUTED}, [{"at": 0}], x=x("at"))] if difference else []
    if budget is not None:
        edge = [{"at": budget, "end": ends[0 if floor else 1], "label": f"budget {scale.budget(budget)}"}]
        tag = {"type": "text", "color": _RED, "fontSize": 11, "baseline": "bottom", "dy": -2}
        layers += [
            layer({"type": "rect", "color": _RED, "opacity": 0.1}, edge, x=x("at"), x2={"field": "end"}),
            layer({"type": "rule", "color": _RED, "strokeDash": [4, 3], "strokeWidth": 1.5}, edge, x=x("at")),
            layer(tag, edge, x=x("at"), y={"value": 0}, text={"field": "label", "type": "nominal"}),
        ]
    layers += [
        layer(
            {"type": "rule", "strokeWidth": 3, "strokeCap": "round", "opacity": 0.75},
            x=x("low"),
            x2={"field": "high"},
            color=given("colour"),
        ),
        layer(
            {"type": "point", "size": 70, "opacity": 1, "strokeWidth": 2},
            x=x("value"),
            stroke=given("colour"),
            fill=given("fill"),
        ),
        words("name", -10, align="right", limit=170),
        words("figure", WIDTH + 12, align="left"),
    ]
    return {"title": _printable(title), "width": WIDTH, "height": 24 * max(len(bars), 1), "layer": layers}


def measure_panel(measure: Measure, budget: float | None, corrected: Correction | None = None) -> Spec:
    scale, metric, colours = wording.scale_of(measure), measure.metric, arm_colours(measure.study.arms)
    bars = []
    for arm, estimate in measure.estimates.items():
        bars.append(Bar(arm, *estimate[:3], figure=wording.estimate_text(scale, estimate), colour=colours[arm]))
        if corrected and not math.isnan((rate := corrected.rates[arm]).estimate.value):
            figure = labels.rate_text(rate) + ", pooled labels" * (rate.method != "own labels")
            bars.append(Bar(f"{arm}, corrected", *rate.estimate[:3], figure=figure, colour=colours[arm], hollow=True))
    title = metric.label + ("" if metric.higher_is_better else " (lower is better)")
    return bar_panel(title, bars, scale, budget=budget, floor=metric.higher_is_better)


def _difference_panel(measure: Measure, corrected: Correction | None) -> Spec:
    scale, colours = wording.scale_of(measure), arm_colours(measure.study.arms)
    both = [(each, False) for each in measure.comparisons] + [
        (c, True) for c in (corrected.comparisons if corrected else ())
    ]
    bars = [
        Bar(
            each.arm + ", corrected" * by_labels,
            *each.difference[:3],
            figure=f"{scale.difference(each.difference.value)}, {wording.call_of(each)}",
            colour=colours[each.arm],
            hollow=by_labels,
        )
        for each, by_labels in sorted(both, key=lambda pair: measure.study.arms.index(pair[0].arm))
    ]
    title = f"{measure.metric.label}: difference from {measure.study.reference}"
    return bar_panel(title, bars, scale, difference=True)


def _cost_panel(measure: Measure) -> list[Spec]:
    study = measure.study
    if _columns.COST not in study.df or measure.metric.column == _columns.COST:
        return []
    costs = cells.numbers(study.df[_columns.COST], "The column 'cost'")
    known = ~np.isnan(costs) & study.counted
    spent, calls, colours = study.per_arm(np.where(known, costs, 0)), study.per_arm(known), arm_colours(study.arms)
    points = [
        {"cost": cost, "value": e.value, "colour": colours[arm], "name": _printable(f"{arm}, {money(cost)}")}
        | {end: figure if math.isfinite(figure) else None for end, figure in (("low", e.low), ("high", e.high))}
        for arm, e in measure.estimates.items()
        if calls[arm] and e.n
        for cost in [spent[arm] / calls[arm]]
    ]
    if len(points) < 2:
        return []
    x = {"field": "cost", "type": "quantitative", "axis": {"title": "cost of a call", "format": "$~g", "tickCount": 4}}
    y = {"type": "quantitative", "scale": {"zero": False}, "axis": {"title": None} | _axis(wording.scale_of(measure))}
    colour = {"field": "colour", "type": "nominal", "scale": None}
    label = {"type": "text", "color": _INK, "align": "left", "dx": 9, "limit": 180}
    layers = [
        {
            "mark": {"type": "rule", "strokeWidth": 3, "opacity": 0.75},
            "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour},
        },
        {
            "mark": {"type": "circle", "size": 90, "opacity": 1},
            "encoding": {"x": x, "y": y | {"field": "value"}, "color": colour},
        },
        {
            "mark": label,
            "encoding": {"x": x, "y": y | {"field": "value"}, "text": {"field": "name", "type": "nominal"}},
        },
    ]
    title = _printable(f"{measure.metric.label} against cost")
    return [{"title": title, "width": WIDTH, "height": 130, "data": {"values": points}, "layer": layers}]


def described(measure: Measure) -> str:
    scale = wording.scale_of(measure)
    each = [f"{arm} {wording.estimate_text(scale, estimate)}" for arm, estimate in measure.estimates.items()]
    return _printable(f"{measure.metric.label}: {', '.join(each)}.")


def overview(study: Study) -> Picture | None:
    """Each metric by arm, the differences, and the metric against cost where that is known."""
    panels, corrected = [], {found.measure: found for found in corrections(study)}
    for measure in study.measures:
        panels.append(measure_panel(measure, measure.metric.budget, corrected.get(measure)))
        if measure is study.main and measure.comparisons:
            panels.append(_difference_panel(measure, corrected.get(measure)))
    panels += _cost_panel(study.main) if study.main else []
    return Picture(panels=panels, description=" ".join(map(described, study.measures))) if panels else None


def by_slice(measure: Measure, slices: Sequence[Slice], budget: float | None = None) -> Picture:
    """A row for each slice and arm."""
    scale, colours = wording.scale_of(measure), arm_colours(measure.study.arms)
    bars = [
        Bar(f"{each.value:.24} / {arm}", *e[:3], figure=wording.estimate_text(scale, e), colour=colours[arm])
        for each in slices[:MOST_SLICES]
        for arm, e in each.estimates.items()
    ]
    title = f"{measure.metric.label} by {slices[0].key}" + f", the first {MOST_SLICES}" * (len(slices) > MOST_SLICES)
    panel = bar_panel(title, bars, scale, budget=budget, floor=measure.metric.higher_is_better)
    return Picture(
        panels=[panel], description=_printable(f"{title}: {', '.join(f'{b.name} {b.figure}' for b in bars)}.")
    )


def over_runs(runs: Sequence[dict[str, Any]]) -> Picture | None:
    """The best arm's figure in each of the latest runs that measured today's metric, if there are two."""
    measured = [run for run in runs if run.get("arm") and run["metric"] == runs[-1].get("metric")][-_RUNS:]
    if len(measured) < 2:
        return None
    scale, bars = Scale(measured[-1]["is_rate"], measured[-1]["unit"]), []
    for run in measured:
        figures = run["figures"][run["arm"]]
        value, low, high = (math.nan if figures[end] is None else figures[end] for end in ("value", "low", "high"))
        when = f"{dt.datetime.fromisoformat(run['time']).astimezone():%d %b %H:%M}"
        figure = f"{scale.value(value)} ({run['changed']:.32})"
        colour = arm_colours(list(run["figures"]))[run["arm"]]
        name = f"{when}, {run['arm']}" if len(run["figures"]) > 1 else when
        bars.append(Bar(name, value, low, high, figure=figure, colour=colour, hollow=run is not runs[-1]))
    title = f"{measured[-1]['metric']} over runs"
    description = _printable(f"{title}: {'; '.join(bar.figure for bar in bars)}.")
    return Picture(panels=[bar_panel(title, bars, scale)], description=description)


@lru_cache(maxsize=32)
def _drawn(spec: str) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def svg(spec: Spec) -> str:
    """A file's worth of SVG, on white so that it reads on any page."""
    return _drawn(json.dumps(spec | {"background": "white"}))


def inline_svg(spec: Spec) -> Markup:
    """SVG for a notebook or a page, in the colours of the theme around it."""
    drawn = _drawn(json.dumps(spec | {"background": "transparent"}))
    # Only a style, not an attribute, can hold a CSS variable.
    drawn = re.sub(
        rf' (fill|stroke)="({"|".join(_THEMED)})"(?=[^<>]*>)', lambda m: f' style="{m[1]}: {_THEMED[m[2]]}"', drawn
    )
    return Markup('<div role="img" aria-label="{}">{}</div>').format(spec.get("description", ""), Markup(drawn))
