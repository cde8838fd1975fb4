"""The metric against its price: a point and an interval for each arm, with the frontier joined."""

import math
from collections.abc import Sequence
from typing import Any

from oryxnb._analysis.compare.tradeoff import Choice, Point, points_of, price_of, usual_prices
from oryxnb._analysis.metrics.measure import Measure
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._core import column_names
from oryxnb._render.chart_parts import INK, MUTED, WIDTH, Picture, Spec, given, printable, value_axis, wrapped
from oryxnb._render.style import arm_colours
from oryxnb._render.wording import estimate_text, scale_of

_LOG_ABOVE = 20  # Prices this many times apart would crowd the cheap arms against the axis.
_CHARACTER, _LINE = 6.6, 13  # Of a label, in pixels.
_LABEL_WIDTH = 32  # In characters.


def price_title(price: Measure) -> str:
    """ "cost of a call"; a quantile or the like goes by its own label."""
    return price.metric.label + ("" if price.metric.statistic else " of a call")


def picture(choice: Choice) -> Picture:
    points = [point for point in choice.points.values() if point.placed]
    quality, price = scale_of(choice.quality), scale_of(choice.price)
    each = [
        f"{choice.quality.data.title(p.arm)} {estimate_text(quality, p.estimate)} at {price.value(p.price)}"
        for p in points
    ]
    drawn = _Plot(choice.quality, choice.price, points, width=WIDTH + 100, height=260).panel(choice)
    return Picture(panels=[drawn], description=printable(f"{drawn['title']}: {', '.join(each)}."))


def cost_panels(data: ResultData) -> list[Spec]:
    """For the verdict's chart: the metric against cost, where two arms or more have one."""
    if data.main is None or column_names.COST not in usual_prices(data):
        return []
    price = price_of(data, column_names.COST)
    points = [point for point in points_of(data.main, price) if point.placed]
    return [_Plot(data.main, price, points, width=WIDTH, height=160).panel()] if len(points) > 1 else []


def _padded(figures: Sequence[float], share: float) -> list[float]:
    low, high = min(figures, default=0.0), max(figures, default=1.0)
    room = (high - low) * share or abs(high) * 0.1 or 1.0
    return [low - room, high + room]


class _Plot:
    """Knows its own scales, so that it can keep the labels off each other."""

    def __init__(self, quality: Measure, price: Measure, points: list[Point], *, width: int, height: int) -> None:
        self._quality, self._price, self._width, self._height = quality, price, width, height
        self._points = sorted(points, key=lambda point: point.price)
        prices = [point.price for point in self._points]
        self._log = bool(prices) and prices[0] > 0 and prices[-1] > _LOG_ABOVE * prices[0]
        if self._log:
            self._xs = [math.exp(end) for end in _padded([math.log(each) for each in prices], 0.08)]
        else:
            self._xs = _padded([0.0, *prices], 0.08)
            self._xs[0] = 0.0 if min(prices, default=0) >= 0 else self._xs[0]
        self._ys = _padded([end for point in points for end in point.estimate[:3] if math.isfinite(end)], 0.08)
        if quality.is_rate:
            self._ys = [max(self._ys[0], 0.0), min(self._ys[1], 1.0)]

    def _inside(self, value: float) -> float:
        return min(max(value, self._ys[0]), self._ys[1])

    def _labels(self, chosen: str | None) -> list[Spec]:
        """Each beside its point, and moved down until it is clear of those before it."""
        along = math.log if self._log else float
        left, right = map(along, self._xs)
        (bottom, top), labels = self._ys, list[Spec]()
        for point in sorted(self._points, key=lambda each: -each.estimate.value):
            marks = ", over budget" * point.breaks + ", the choice" * (point.arm == chosen)
            lines = wrapped(self._quality.data.title(point.arm) + marks, _LABEL_WIDTH)
            x = (along(point.price) - left) / (right - left) * self._width + 9
            y = (top - point.estimate.value) / (top - bottom) * self._height + 9
            end, height = x + max(map(len, lines)) * _CHARACTER, len(lines) * _LINE
            beside = [each for each in labels if x < each["end"] and each["x"] < end]
            while any(each["y"] - height < y < each["y"] + each["height"] for each in beside):
                y += 1
            labels.append({"x": x, "y": y, "end": end, "height": height, "text": lines})
        return labels

    def _x(self) -> Spec:
        unit = self._price.metric.unit
        title = price_title(self._price) + (f" ({unit})" if unit and unit not in ("$", "tokens") else "")
        axis = {"title": printable(title + ", log scale" * self._log), "tickCount": 4}
        axis["format"] = "$~r" if unit == "$" else "~%" if self._price.is_rate else ",~r"
        if self._log:
            powers = range(math.floor(math.log10(self._xs[0])), math.ceil(math.log10(self._xs[1])) + 1)
            steps = (1, 3) if len(powers) <= 5 else (1,)
            ticks = [step * 10.0**power for power in powers for step in steps]
            axis["values"] = [tick for tick in ticks if self._xs[0] <= tick <= self._xs[1]]
        scale = {"type": "log" if self._log else "linear", "domain": self._xs, "nice": False}
        return {"field": "price", "type": "quantitative", "scale": scale, "axis": axis}

    def _y(self, field: str) -> Spec:
        axis = {"title": None} | value_axis(scale_of(self._quality))
        return {"field": field, "type": "quantitative", "scale": {"domain": self._ys, "nice": False}, "axis": axis}

    def panel(self, choice: Choice | None = None) -> Spec:
        metric, colours = self._quality.metric, arm_colours(self._quality.data.arms)
        values = [
            {
                "price": point.price,
                "value": point.estimate.value,
                "low": self._inside(point.estimate.low),
                "high": self._inside(point.estimate.high),
                "colour": colours[point.arm],
                "fill": "transparent" if point.breaks else colours[point.arm],
                "frontier": point.frontier,
            }
            for point in self._points
        ]

        def layer(rows: list[Spec], mark: Spec, **encoding: Any) -> Spec:
            return {"data": {"values": rows}, "mark": mark, "encoding": encoding}

        place: Spec = {"x": self._x(), "y": self._y("value")}
        interval: Spec = {"x": self._x(), "y": self._y("low"), "y2": {"field": "high"}, "color": given("colour")}
        pixels: Spec = {axis: given(axis, "quantitative") for axis in "xy"}
        dot = {"type": "point", "size": 110, "opacity": 1, "strokeWidth": 2}
        layers = [
            layer(
                [each for each in values if each["frontier"]],
                {"type": "line", "color": MUTED, "strokeWidth": 1.5, "strokeDash": [4, 3]},
                **place,
            ),
            layer(values, {"type": "rule", "strokeWidth": 2, "opacity": 0.6}, **interval),
            layer(values, dot, **place, stroke=given("colour"), fill=given("fill")),
            layer(
                self._labels(choice.cheapest if choice else None),
                {"type": "text", "color": INK, "fontSize": 12, "align": "left", "lineHeight": _LINE},
                text={"field": "text", "type": "nominal"},
                **pixels,
            ),
        ]
        lower = "" if metric.higher_is_better else " (lower is better)"
        title = printable(f"{metric.label}{lower} against {self._price.metric.label}")
        return {"title": title, "width": self._width, "height": self._height, "layer": layers}
