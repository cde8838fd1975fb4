"""Chart components as Vega-Lite specifications. Views use these directly, which avoids the slow import of Altair."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from oryxnb._ui.numbers import Scale

Spec = dict[str, Any]

_LINE_HEIGHT = 14  # The height of a line of a name, in pixels.
_OVERHANG = 8  # The characters by which a word may pass the end of a line before it is broken.
CHARACTER_WIDTH = 7.4  # The width of a character in pixels, in the widest sans-serif that a reader may have.

# In a notebook the first three are replaced by the theme's colours.
INK, MUTED, GRID, RED = "#212122", "#616162", "#e0e0e1", "#e5484d"
# vl-convert measures labels in its bundled font, and the reader's sans-serif can be a seventh wider.
PADDING = {"left": 34, "right": 34, "top": 4, "bottom": 4}
CONFIG = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "concat": {"spacing": 20},
    "title": {
        "anchor": "start",
        "frame": "group",
        "color": INK,
        "fontSize": 12,
        "fontWeight": 600,
        "offset": 6,
    },
    "axis": {
        "labelColor": MUTED,
        "titleColor": MUTED,
        "titleFontWeight": 400,
        "gridColor": GRID,
        "domain": False,
        "ticks": False,
        "labelFontSize": 11,
        "labelPadding": 6,
    },
}


@dataclass(frozen=True, kw_only=True)
class PanelLayout:
    """The space available to a panel.

    Attributes:
        width: The width of the plot in pixels, without the labels on each side.
        compact: Whether those labels wrap onto more lines, to leave the plot more room.
    """

    width: int = 300
    compact: bool = False

    def wrap_name(self, text: str) -> list[str]:
        return wrap_lines(text, 14 if self.compact else 26)

    def wrap_figure(self, text: str) -> list[str]:
        """Wrap a formatted value. In a compact layout its interval or outcome goes on the next line."""
        lines = re.split(r" (?=\()|, (?=\D)", printable(text), maxsplit=1) if self.compact else [text]
        return [part for line in lines for part in wrap_lines(line, 22 if self.compact else 60)]

    def wrap_title(self, text: str) -> str | list[str]:
        lines = wrap_lines(text, int((self.width + 130) / CHARACTER_WIDTH) if self.compact else 64)
        return lines if len(lines) > 1 else lines[0]


Panel = Callable[[PanelLayout], Spec]


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    """Panels that can be rendered at any width, with a text description."""

    panels: list[Panel]
    description: str

    def to_spec(self, layout: PanelLayout, columns: int = 1) -> Spec:
        panels = [panel(layout) for panel in self.panels]
        grid = {"concat": panels, "columns": columns, "spacing": {"row": 20, "column": 56}}
        common = {"description": self.description, "config": CONFIG, "padding": PADDING}
        return ({"vconcat": panels} if columns == 1 else grid) | common

    @property
    def spec(self) -> Spec:
        """The specification at the default width, which is used for files."""
        return self.to_spec(PanelLayout())


@dataclass(frozen=True)
class Bar:
    """A point with its interval. `hollow` distinguishes a second estimate for the same arm."""

    name: str
    value: float
    low: float
    high: float
    _: KW_ONLY
    figure: str
    colour: str
    hollow: bool = False


def printable(text: str) -> str:
    """Replace the characters that an SVG cannot contain with spaces."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text)


def wrap_lines(text: str, width: int) -> list[str]:
    """Wrap text into lines for Vega. Nothing is truncated, since names often differ only at the end."""
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return [part for line in lines for part in textwrap.wrap(line, width + _OVERHANG)] or [""]


def unscaled_field(field: str, kind: str = "nominal") -> Spec:
    """Return an encoding that uses a field's values without a scale, such as literal colours."""
    return {"field": field, "type": kind, "scale": None}


def value_axis(scale: Scale, *, difference: bool = False) -> Spec:
    """Return the axis for a metric's values, or for their differences."""
    if scale.unit == "$" and not scale.is_rate:
        dollars = f"datum.value * {scale.times}"
        has_cents = f"abs({dollars}) >= 0.1 && abs({dollars} - round({dollars})) > 1e-9"
        return {"tickCount": 4, "labelExpr": f"format({dollars}, {has_cents} ? '$,.2f' : '$,~r')"}
    if not scale.is_rate:
        return {"tickCount": 5, "title": printable(scale.unit) if scale.unit else None}
    if difference:
        return {"tickCount": 5, "labelExpr": "datum.value ? format(datum.value * 100, '+~g') : 0"}
    return {"tickCount": 5, "format": "~%"}


def _domain(figures: Sequence[float], scale: Scale, *, difference: bool) -> list[float]:
    finite = [figure for figure in figures if math.isfinite(figure)] or [0.0, 1.0]
    low, high = min(finite), max(finite)
    padding = (high - low) * 0.12 or abs(high) * 0.1 or 1.0  # The fallbacks are for a single value, and for zero.
    if scale.is_rate and not difference:
        return [0.0, 1.0 if high > 0.6 else high + padding]
    return [low - padding, high + padding]


def bar_panel(
    title: str,
    bars: Sequence[Bar],
    scale: Scale,
    layout: PanelLayout,
    *,
    budget: float | None = None,
    floor: bool = False,
    difference: bool = False,
) -> Spec:
    """Build a panel with a row for each bar and its value beside it. The failing side of a budget is shaded."""
    marks = [0.0] if difference else []
    if budget is not None:
        marks.append(budget)
    marks += [end for bar in bars for end in (bar.value, bar.low, bar.high)]
    domain = _domain(marks, scale, difference=difference)

    def clamp(figure: float) -> float | None:
        return None if math.isnan(figure) else min(max(figure, domain[0]), domain[1])

    names, figures = [layout.wrap_name(bar.name) for bar in bars], [layout.wrap_figure(bar.figure) for bar in bars]
    values = [
        {"row": row, "name": names[row], "figure": figures[row], "colour": bar.colour}
        | {
            f"{name}_lift": -_LINE_HEIGHT * (len(lines[row]) - 1) / 2
            for name, lines in (("name", names), ("figure", figures))
        }
        | {"value": clamp(bar.value), "low": clamp(bar.low), "high": clamp(bar.high)}
        | {"fill": "transparent" if bar.hollow else bar.colour}
        for row, bar in enumerate(bars)
    ]

    def x(field: str) -> Spec:
        axis = {"title": None, "labelSeparation": 14} | value_axis(scale, difference=difference)
        return {"field": field, "type": "quantitative", "scale": {"domain": domain, "nice": False}, "axis": axis}

    def layer(mark: Spec, points: list[Spec] = values, **encoding: Any) -> Spec:
        rows = {"y": {"field": "row", "type": "ordinal", "axis": None, "scale": {"domain": list(range(len(bars)))}}}
        return {"data": {"values": points}, "mark": mark, "encoding": (rows if points is values else {}) | encoding}

    def text_layer(field: str, offset: float, **style: Any) -> Spec:
        return layer(
            {
                "type": "text",
                "color": INK,
                "fontSize": 12,
                "lineHeight": _LINE_HEIGHT,
                "dy": {"expr": f"datum.{field}_lift"},
                **style,
            },
            x={"value": offset},
            text={"field": field, "type": "nominal"},
        )

    layers = [layer({"type": "rule", "color": MUTED}, [{"at": 0}], x=x("at"))] if difference else []
    if budget is not None:
        edge = [{"at": budget, "end": domain[0 if floor else 1], "label": f"budget {scale.without_per.budget(budget)}"}]
        tag = {"type": "text", "color": RED, "fontSize": 11, "baseline": "bottom", "dy": -2}
        layers += [
            layer({"type": "rect", "color": RED, "opacity": 0.1}, edge, x=x("at"), x2={"field": "end"}),
            layer({"type": "rule", "color": RED, "strokeDash": [4, 3], "strokeWidth": 1.5}, edge, x=x("at")),
            layer(tag, edge, x=x("at"), y={"value": 0}, text={"field": "label", "type": "nominal"}),
        ]
    layers += [
        layer(
            {"type": "rule", "strokeWidth": 3, "strokeCap": "round", "opacity": 0.75},
            x=x("low"),
            x2={"field": "high"},
            color=unscaled_field("colour"),
        ),
        layer(
            {"type": "point", "size": 70, "opacity": 1, "strokeWidth": 2},
            x=x("value"),
            stroke=unscaled_field("colour"),
            fill=unscaled_field("fill"),
        ),
        text_layer("name", -10, align="right"),
        text_layer("figure", layout.width + 12, align="left"),
    ]
    height = (10 + _LINE_HEIGHT * max(map(len, names + figures), default=1)) * max(len(bars), 1)
    return {"title": layout.wrap_title(title), "width": layout.width, "height": height, "layer": layers}
