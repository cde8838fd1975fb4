"""The metric against its price: a point and an interval for each arm, with the frontier joined."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from oryxnb._core import column_names
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.charts.parts import (
    CHARACTER_WIDTH,
    INK,
    MUTED,
    Chart,
    Panel,
    PanelLayout,
    Spec,
    printable,
    unscaled_field,
    value_axis,
)
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.tradeoff.frontier import Choice, Point, available_prices, points_of, price_of

_LOG_ABOVE = 20  # Prices this many times apart would crowd the cheap arms against the axis.
_LINE, _DOT = 15, 8  # The height of a line of a label, and the padding around a point, in pixels.


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "_Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def anchor(self, x: float) -> tuple[float, float]:
        """Return the midpoint of the side that faces a point at `x`."""
        return self.left if self.left > x else self.right, (self.top + self.bottom) / 2


def price_title(price: Measure) -> str:
    """Return a title such as "cost of a call". A statistic such as a quantile uses its label alone."""
    return price.name + (scale_of(price).per or ("" if price.metric.statistic else " of a call"))


def build_chart(choice: Choice) -> Chart:
    points = [point for point in choice.points.values() if point.is_plottable]
    quality, price = scale_of(choice.quality), scale_of(choice.price)
    arms = [
        f"{choice.quality.data.title(p.arm)} {estimate_text(quality, p.estimate)} at {price.value(p.price)}"
        for p in points
    ]
    description = printable(f"{_title(choice.quality, choice.price)}: {', '.join(arms)}.")

    def panel(layout: PanelLayout) -> Spec:
        return _Plot(choice.quality, choice.price, points, layout, height=260).panel(choice)

    return Chart(panels=[panel], description=description)


def _title(quality: Measure, price: Measure) -> str:
    lower = "" if quality.metric.higher_is_better else " (lower is better)"
    return f"{quality.name}{lower} against {price.name}"


def cost_panels(data: ResultData) -> list[Panel]:
    """Return the verdict's panel of the metric against cost, if at least two arms have a cost."""
    if (main := data.main) is None or column_names.COST not in available_prices(data):
        return []
    price = price_of(data, column_names.COST)
    points = [point for point in points_of(main, price) if point.is_plottable]
    return [lambda layout: _Plot(main, price, points, layout, height=140).panel()] if len(points) > 1 else []


def _padded_range(values: Sequence[float], share: float) -> list[float]:
    low, high = min(values, default=0.0), max(values, default=1.0)
    padding = (high - low) * share or abs(high) * 0.1 or 1.0
    return [low - padding, high + padding]


class _Plot:
    """A scatter plot that computes its scales itself, so that it can place labels without overlap."""

    def __init__(
        self, quality: Measure, price: Measure, points: list[Point], layout: PanelLayout, *, height: int
    ) -> None:
        self._quality, self._price, self._layout = quality, price, layout
        self._width, self._height = layout.width, max(height, (_LINE + 5) * len(points))
        self._points = sorted(points, key=lambda point: point.price)
        prices = [point.price for point in self._points]
        self._log = bool(prices) and prices[0] > 0 and prices[-1] > _LOG_ABOVE * prices[0]
        if self._log:
            self._x_range = [math.exp(end) for end in _padded_range(list(map(math.log, prices)), 0.08)]
        else:
            self._x_range = _padded_range([0.0, *prices], 0.08)
            if min(prices, default=0) >= 0:
                self._x_range[0] = 0.0
        self._y_range = _padded_range(
            [end for point in points for end in point.estimate[:3] if math.isfinite(end)], 0.08
        )
        if quality.is_share:
            self._y_range = [max(self._y_range[0], 0.0), min(self._y_range[1], 1.0)]

    def _clamp(self, value: float) -> float:
        return min(max(value, self._y_range[0]), self._y_range[1])

    def _labels(self, chosen: str | None) -> list[Spec]:
        """Place each label as close to its point as possible, clear of the points, intervals and other labels."""
        transform = math.log if self._log else float
        (left, right), (bottom, top) = map(transform, self._x_range), self._y_range

        def y_of(value: float) -> float:
            return (top - self._clamp(value)) / (top - bottom) * self._height

        spots, taken, labels = dict[str, tuple[float, float]](), list[_Box](), []
        for point in self._points:
            x = (transform(point.price) - left) / (right - left) * self._width
            y, low, high = map(y_of, point.estimate[:3])
            spots[point.arm] = x, y
            taken += [_Box(x - _DOT, y - _DOT, x + _DOT, y + _DOT), _Box(x - 2, high, x + 2, low)]

        def is_far(box: _Box, spot: tuple[float, float]) -> bool:
            return math.dist(spot, box.anchor(spot[0])) > 2 * _LINE

        def fits(box: _Box, spot: tuple[float, float]) -> bool:
            """A distant label gets a line to its point, so only a nearby label must be closest to its own point."""
            nearest = min(spots.values(), key=partial(math.dist, box.anchor(spot[0])))
            return (nearest == spot or is_far(box, spot)) and not any(map(box.overlaps, taken))

        for point in sorted(self._points, key=lambda p: -p.estimate.value):
            marks = (", over budget" if point.breaks else "") + (", the choice" if point.arm == chosen else "")
            lines, (x, y) = self._layout.wrap_name(self._quality.data.title(point.arm) + marks), spots[point.arm]
            candidates = self._candidate_boxes(x, y, max(map(len, lines)) * CHARACTER_WIDTH, len(lines) * _LINE)
            taken.append(box := next(box for box in candidates if fits(box, (x, y))))
            edge, middle = box.anchor(x)
            labels.append(
                {"x": edge, "y": box.top + _LINE / 2, "text": lines, "align": "left" if edge > x else "right"}
                | {"middle": middle, "point_x": x, "point_y": y, "is_far": is_far(box, (x, y))}
            )
        return labels

    def _candidate_boxes(self, x: float, y: float, width: float, height: float) -> Iterator[_Box]:
        """Yield candidate boxes for a label, nearest first. There is always room eventually, right of the plot."""
        for offset in count(0, _LINE // 3):
            for top in (y + 2 + offset, y - 2 - offset - height):
                if 0 <= top <= self._height - height or offset > 2 * self._height:
                    lefts = [x + _DOT + 1, x - _DOT - 1 - width, x + _DOT + 1 + 3 * offset]
                    yield from (_Box(left, top, left + width, top + height) for left in lefts if left >= 0)

    def _x(self) -> Spec:
        unit = self._price.metric.unit
        title = price_title(self._price) + (f" ({unit})" if unit and unit not in ("$", "tokens") else "")
        axis = {"title": printable(f"{title}, log scale" if self._log else title), "tickCount": 4}
        axis["format"] = "~%" if self._price.is_rate else ",~r"
        if unit == "$":
            axis |= value_axis(scale_of(self._price))
        if self._log:
            powers = range(math.floor(math.log10(self._x_range[0])), math.ceil(math.log10(self._x_range[1])) + 1)
            steps = (1, 3) if len(powers) <= 5 else (1,)
            ticks = [step * 10.0**power for power in powers for step in steps]
            axis["values"] = [tick for tick in ticks if self._x_range[0] <= tick <= self._x_range[1]]
        scale = {"type": "log" if self._log else "linear", "domain": self._x_range, "nice": False}
        return {"field": "price", "type": "quantitative", "scale": scale, "axis": axis}

    def _y(self, field: str) -> Spec:
        axis = {"title": None} | value_axis(scale_of(self._quality))
        return {"field": field, "type": "quantitative", "scale": {"domain": self._y_range, "nice": False}, "axis": axis}

    def panel(self, choice: Choice | None = None) -> Spec:
        colours, labels = arm_colours(self._quality.data.arms), self._labels(choice.cheapest if choice else None)
        values = [
            {
                "price": point.price,
                "value": point.estimate.value,
                "low": self._clamp(point.estimate.low),
                "high": self._clamp(point.estimate.high),
                "colour": colours[point.arm],
                "fill": "transparent" if point.breaks else colours[point.arm],
                "frontier": point.frontier,
            }
            for point in self._points
        ]

        def layer(rows: list[Spec], mark: Spec, **encoding: Any) -> Spec:
            return {"data": {"values": rows}, "mark": mark, "encoding": encoding}

        position: Spec = {"x": self._x(), "y": self._y("value")}
        interval: Spec = {
            "x": self._x(),
            "y": self._y("low"),
            "y2": {"field": "high"},
            "color": unscaled_field("colour"),
        }
        pixels: Spec = {axis: unscaled_field(axis, "quantitative") for axis in "xy"}
        dot = {"type": "point", "size": 110, "opacity": 1, "strokeWidth": 2}
        layers = [
            layer(
                [row for row in values if row["frontier"]],
                {"type": "line", "color": MUTED, "strokeWidth": 1.5, "strokeDash": [4, 3]},
                **position,
            ),
            layer(
                [label for label in labels if label["is_far"]],
                {"type": "rule", "color": MUTED, "strokeWidth": 0.5},
                x=pixels["x"],
                y=unscaled_field("middle", "quantitative"),
                x2={"field": "point_x"},
                y2={"field": "point_y"},
            ),
            layer(values, {"type": "rule", "strokeWidth": 2, "opacity": 0.6}, **interval),
            layer(values, dot, **position, stroke=unscaled_field("colour"), fill=unscaled_field("fill")),
            layer(
                labels,
                {"type": "text", "color": INK, "fontSize": 12, "align": {"expr": "datum.align"}, "lineHeight": _LINE},
                text={"field": "text", "type": "nominal"},
                **pixels,
            ),
        ]
        title = self._layout.wrap_title(_title(self._quality, self._price))
        return {"title": title, "width": self._width, "height": self._height, "layer": layers}
