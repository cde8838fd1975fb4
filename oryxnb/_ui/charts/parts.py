"""What charts are made of, as Vega-Lite specifications. A view draws from these, and never pays to import Altair."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from oryxnb._ui.numbers import Scale

Spec = dict[str, Any]

_LINE = 14  # The height of a line of a name, in pixels.
_OVERHANG = 8  # The characters by which a word may pass the end of a line before it is broken.
CHARACTER = 7.4  # The width of one, in the widest sans-serif that a reader may have.

# In a notebook the first three become the theme's own colours.
INK, MUTED, GRID, RED = "#212122", "#616162", "#e0e0e1", "#e5484d"
# vl-convert measures labels in its own font, and the reader's sans-serif can be a seventh wider.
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
class Frame:
    """The room that a panel has.

    Attributes:
        width: Of its plot in pixels, without the words on each side.
        compact: Whether those words take more lines, to leave the plot more room.
    """

    width: int = 300
    compact: bool = False

    def name(self, text: str) -> list[str]:
        return wrapped(text, 14 if self.compact else 26)

    def figure(self, text: str) -> list[str]:
        """A figure, with its interval or its outcome under it if there is little room."""
        lines = re.split(r" (?=\()|, (?=\D)", printable(text), maxsplit=1) if self.compact else [text]
        return [each for line in lines for each in wrapped(line, 22 if self.compact else 60)]

    def title(self, text: str) -> str | list[str]:
        lines = wrapped(text, int((self.width + 130) / CHARACTER) if self.compact else 64)
        return lines if len(lines) > 1 else lines[0]


Panel = Callable[[Frame], Spec]


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    """Panels that can be drawn at any width, and what they show in words."""

    panels: list[Panel]
    description: str

    def drawn_in(self, frame: Frame, columns: int = 1) -> Spec:
        panels = [panel(frame) for panel in self.panels]
        layout = {"concat": panels, "columns": columns, "spacing": {"row": 20, "column": 56}}
        whole = {"description": self.description, "config": CONFIG, "padding": PADDING}
        return ({"vconcat": panels} if columns == 1 else layout) | whole

    @property
    def spec(self) -> Spec:
        """At the width of a file."""
        return self.drawn_in(Frame())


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


def printable(text: str) -> str:
    """Text that an SVG can hold."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text)


def wrapped(text: str, width: int) -> list[str]:
    """A name as lines, which Vega draws one under another. None is cut short: names often differ only at the end."""
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return [part for line in lines for part in textwrap.wrap(line, width + _OVERHANG)] or [""]


def given(field: str, kind: str = "nominal") -> Spec:
    """An encoding that takes a field's values as they are, such as colours."""
    return {"field": field, "type": kind, "scale": None}


def value_axis(scale: Scale, *, difference: bool = False) -> Spec:
    """The axis of a metric's values, or of their differences."""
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
    room = (high - low) * 0.12 or abs(high) * 0.1 or 1.0
    if scale.is_rate and not difference:
        return [0.0, 1.0 if high > 0.6 else high + room]
    return [low - room, high + room]


def bar_panel(
    title: str,
    bars: Sequence[Bar],
    scale: Scale,
    frame: Frame,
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

    names, figures = [frame.name(bar.name) for bar in bars], [frame.figure(bar.figure) for bar in bars]
    values = [
        {"row": row, "name": names[row], "figure": figures[row], "colour": bar.colour}
        | {f"{name}_lift": -_LINE * (len(lines[row]) - 1) / 2 for name, lines in (("name", names), ("figure", figures))}
        | {"value": inside(bar.value), "low": inside(bar.low), "high": inside(bar.high)}
        | {"fill": "transparent" if bar.hollow else bar.colour}
        for row, bar in enumerate(bars)
    ]

    def x(field: str) -> Spec:
        axis = {"title": None, "labelSeparation": 14} | value_axis(scale, difference=difference)
        return {"field": field, "type": "quantitative", "scale": {"domain": ends, "nice": False}, "axis": axis}

    def layer(mark: Spec, points: list[Spec] = values, **encoding: Any) -> Spec:
        rows = {"y": {"field": "row", "type": "ordinal", "axis": None, "scale": {"domain": list(range(len(bars)))}}}
        return {"data": {"values": points}, "mark": mark, "encoding": (rows if points is values else {}) | encoding}

    def words(field: str, place: float, **style: Any) -> Spec:
        return layer(
            {
                "type": "text",
                "color": INK,
                "fontSize": 12,
                "lineHeight": _LINE,
                "dy": {"expr": f"datum.{field}_lift"},
                **style,
            },
            x={"value": place},
            text={"field": field, "type": "nominal"},
        )

    layers = [layer({"type": "rule", "color": MUTED}, [{"at": 0}], x=x("at"))] if difference else []
    if budget is not None:
        edge = [{"at": budget, "end": ends[0 if floor else 1], "label": f"budget {scale.bare.budget(budget)}"}]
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
            color=given("colour"),
        ),
        layer(
            {"type": "point", "size": 70, "opacity": 1, "strokeWidth": 2},
            x=x("value"),
            stroke=given("colour"),
            fill=given("fill"),
        ),
        words("name", -10, align="right"),
        words("figure", frame.width + 12, align="left"),
    ]
    height = (10 + _LINE * max(map(len, names + figures), default=1)) * max(len(bars), 1)
    return {"title": frame.title(title), "width": frame.width, "height": height, "layer": layers}
