"""Interval charts. A `Panel` is plain data; Altair is loaded only to draw one."""

import math
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup, escape

from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.judgement import Judgement
from oryxnb._analysis.run_rules import arm_usage
from oryxnb._analysis.slices import SliceRow
from oryxnb._analysis.study import Measure, budget_state
from oryxnb._render import wording
from oryxnb._render.document import arm_label
from oryxnb._render.numbers import money
from oryxnb._render.style import arm_colours
from oryxnb._render.text import printable

_WIDTH, _ROW, _RED = 240, 24, "#e5484d"
SLICE_ROWS = 60


@dataclass(frozen=True)
class Row:
    label: str
    colour: str
    figure: Estimate | Difference
    text: str
    cost: float = math.nan


@dataclass(frozen=True, kw_only=True)
class Panel:
    """`line` is a budget, or zero for differences. `forbidden` is the side to shade: -1, 1, or 0 for none."""

    title: str
    rows: list[Row]
    is_rate: bool
    line: float | None = None
    line_label: str = ""
    forbidden: int = 0
    by_cost: bool = False

    @property
    def alt(self) -> str:
        rows = "; ".join(f"{row.label} {row.text}" for row in self.rows)
        return printable(f"{self.title}{self.line_label and f', {self.line_label}'}: {rows}.")


def metric_panel(measure: Measure, budget: float | None, slices: list[SliceRow] | None = None) -> Panel:
    """A row for each arm, or for each arm in each slice, against `budget`."""
    study, scale, metric = measure.study, wording.scale_of(measure), replace(measure.metric, budget=budget)
    colours = arm_colours(study.arms)

    def row(label: str, arm: str, estimate: Estimate) -> Row:
        broken = budget_state(estimate, metric) == "broken"
        text = wording.estimated(scale, estimate) + (f", {wording.beyond(metric)}" if broken else "")
        return Row(label, colours[arm], estimate, text)

    if slices:
        rows = [row(f"{s.value}: {s.arm}", s.arm, s.estimate) for s in slices[:SLICE_ROWS]]
    else:
        rows = [row(arm_label(study, arm), arm, estimate) for arm, estimate in measure.estimates.items()]
    title = metric.label + (f" by {slices[0].key}" if slices else "")
    title += f", first {SLICE_ROWS} rows" if slices and len(slices) > SLICE_ROWS else ""
    return Panel(
        title=title + ("" if metric.higher_is_better else " (lower is better)"),
        rows=rows,
        is_rate=measure.is_rate,
        line=budget,
        line_label="" if budget is None else f"budget {scale.budget(budget)}",
        forbidden=-metric.direction,
    )


def panels(judgement: Judgement) -> list[Panel]:
    """Each metric; the main one is followed by its differences, and last comes cost."""
    study, found, last = judgement.study, [], []
    colours = arm_colours(study.arms)
    for measure in study.measures if study.arms else ():
        found.append(metric_panel(measure, measure.metric.budget))
        if measure is not study.main:
            continue
        scale, label = wording.scale_of(measure), measure.metric.label
        if rows := [
            Row(c.arm, colours[c.arm], c.difference, wording.differed(scale, c.difference))
            for c in measure.comparisons
            if c.difference.n_clusters
        ]:
            title = f"{label}: difference from {study.pairs[0][1]}"
            found.append(Panel(title=title, rows=rows, is_rate=measure.is_rate, line=0))
        costs = {
            s.arm: s.usage.cost / s.usage.priced_calls for s in arm_usage(study) if s.usage.cost is not None
        }
        rows = [
            Row(arm, colours[arm], e, f"{scale.value(e.value)} at {money(costs[arm])}", costs[arm])
            for arm, e in measure.estimates.items()
            if e.n and arm in costs
        ]
        if len(rows) > 1:
            last = [
                Panel(
                    title=f"{label} against cost per call", rows=rows, is_rate=measure.is_rate, by_cost=True
                )
            ]
    return found + last


def _domain(panel: Panel) -> tuple[float, float]:
    ends = [end for row in panel.rows for end in row.figure[:3] if math.isfinite(end)]
    ends += [0] if panel.line is None else [0, panel.line]
    low, high = min(ends), max(ends)
    pad = (high - low) * 0.08 or 1
    if panel.is_rate and all(isinstance(row.figure, Estimate) for row in panel.rows):
        return 0, 1 if high > 0.5 else high + pad
    return low - pad if low < 0 else 0, high + pad


def _draw(panel: Panel, ink: str) -> Any:
    import altair as alt

    low, high = _domain(panel)
    rows = [
        {"row": i, "label": printable(row.label), "text": printable(row.text), "colour": row.colour}
        | ({"cost": row.cost, "note": printable(f"{row.label}: {row.text}")} if panel.by_cost else {})
        | (
            {"value": row.figure.value, "low": max(row.figure.low, low), "high": min(row.figure.high, high)}
            if row.figure.n_clusters
            else dict.fromkeys(("value", "low", "high"))
        )
        for i, row in enumerate(panel.rows)
    ]
    axis = {"format": "~%" if panel.is_rate else "~g", "tickCount": 4, "title": None}
    scale = {"domain": [low, high], "nice": False}

    def along(field: str) -> dict[str, Any]:
        return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}

    def layer(mark: dict[str, Any], data: list[dict[str, Any]] = rows, **encoding: Any) -> Any:
        return alt.Chart(
            alt.InlineData(values=data),
            mark={"aria": False, **mark},
            encoding=alt.FacetedEncoding(**encoding),
        )

    colour = {"field": "colour", "type": "nominal", "scale": None}
    bar = {"type": "rule", "strokeWidth": 3, "strokeCap": "round", "opacity": 0.6}
    dot = {"type": "circle", "size": 90, "opacity": 1}
    words = {"type": "text", "color": ink, "fontSize": 12, "align": "left", "dx": 10}
    if panel.by_cost:
        height = 160
        x = {
            "field": "cost",
            "type": "quantitative",
            "axis": {"format": "$~g", "tickCount": 4, "title": None},
        }
        layers = [
            layer(bar, x=x, y=along("low"), y2={"field": "high"}, color=colour),
            layer(dot, x=x, y=along("value"), color=colour),
            layer(words, x=x, y=along("value"), text={"field": "note"}),
        ]
    else:
        height, layers = _ROW * len(rows), []
        y = {"field": "row", "type": "ordinal", "axis": {"labels": False, "title": None, "minExtent": 120}}
        if panel.line is not None:
            mark = [
                {
                    "line": panel.line,
                    "end": high if panel.forbidden > 0 else low,
                    "text": printable(panel.line_label),
                }
            ]
            if panel.forbidden:
                shade = {"type": "rect", "color": _RED, "opacity": 0.12}
                label = words | {"align": "center", "dx": 0, "fontSize": 11}
                layers.append(layer(shade, mark, x=along("line"), x2={"field": "end"}))
                layers.append(layer(label, mark, x=along("line"), y={"value": -8}, text={"field": "text"}))
            rule = {"type": "rule", "color": ink, "strokeDash": [4, 3] if panel.forbidden else [1, 0]}
            layers.append(layer(rule, mark, x=along("line")))
        layers += [
            layer(bar, y=y, x=along("low"), x2={"field": "high"}, color=colour),
            layer(dot, y=y, x=along("value"), color=colour),
            layer(
                words | {"align": "right", "dx": -10, "limit": 240},
                y=y,
                x={"value": 0},
                text={"field": "label"},
            ),
            layer(words, y=y, x={"value": _WIDTH}, text={"field": "text"}),
        ]
    title = {"text": printable(panel.title), "anchor": "start", "color": ink, "fontSize": 13, "limit": 560}
    return alt.LayerChart(layer=layers, title=title, width=_WIDTH, height=height)


def chart(found: list[Panel], *, inline: bool = False) -> Any:
    """The panels as one Altair chart: in the page's own text colour if `inline`, else dark on white."""
    import altair as alt

    ink = "currentColor" if inline else "#24292f"
    axis = {
        "labelColor": ink,
        "gridColor": ink,
        "gridOpacity": 0.12,
        "domain": False,
        "ticks": False,
        "labelPadding": 6,
    }
    return alt.VConcatChart(
        vconcat=[_draw(panel, ink) for panel in found],
        background="transparent" if inline else "white",
        description=" ".join(panel.alt for panel in found),
        padding=4 if inline else 14,
        config={"axis": axis, "view": {"stroke": None}},
    )


def svg(found: list[Panel], *, inline: bool = False) -> Markup:
    """The panels as an image with a text alternative."""
    import altair as alt
    import vl_convert

    # The specification is ours, and checking it against the schema takes longer than drawing it.
    with alt.utils.schemapi.debug_mode(False):
        spec = chart(found, inline=inline).to_dict(validate=False)
    label = f'<svg role="img" aria-label="{escape(spec["description"])}" '
    return Markup(vl_convert.vegalite_to_svg(spec).replace("<svg ", label, 1))


def inline_svgs(found: list[Panel]) -> list[Markup]:
    """An image for each panel, so that they wrap to the width of the page."""
    return [svg([panel], inline=True) for panel in found]
