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
from oryxnb._ui.charts.parts import CHARACTER, INK, MUTED, Chart, Frame, Panel, Spec, given, printable, value_axis
from oryxnb._ui.style import arm_colours
from oryxnb._verdict.tradeoff.frontier import Choice, Point, points_of, price_of, usual_prices

_LOG_ABOVE = 20  # Prices this many times apart would crowd the cheap arms against the axis.
_LINE, _DOT = 15, 8  # The height of a line of a label, and the room that a point takes on each side, in pixels.


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "_Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def beside(self, x: float) -> tuple[float, float]:
        """The middle of the side that faces a point."""
        return self.left if self.left > x else self.right, (self.top + self.bottom) / 2


def price_title(price: Measure) -> str:
    """ "cost of a call"; a quantile or the like goes by its own label."""
    return price.metric.label + (scale_of(price).per or ("" if price.metric.statistic else " of a call"))


def picture(choice: Choice) -> Chart:
    points = [point for point in choice.points.values() if point.placed]
    quality, price = scale_of(choice.quality), scale_of(choice.price)
    each = [
        f"{choice.quality.data.title(p.arm)} {estimate_text(quality, p.estimate)} at {price.value(p.price)}"
        for p in points
    ]
    title = printable(f"{_title(choice.quality, choice.price)}: {', '.join(each)}.")

    def panel(frame: Frame) -> Spec:
        return _Plot(choice.quality, choice.price, points, frame, height=260).panel(choice)

    return Chart(panels=[panel], description=title)


def _title(quality: Measure, price: Measure) -> str:
    lower = "" if quality.metric.higher_is_better else " (lower is better)"
    return f"{quality.metric.label}{lower} against {price.metric.label}"


def cost_panels(data: ResultData) -> list[Panel]:
    """For the verdict's chart: the metric against cost, where two arms or more have one."""
    if (main := data.main) is None or column_names.COST not in usual_prices(data):
        return []
    price = price_of(data, column_names.COST)
    points = [point for point in points_of(main, price) if point.placed]
    return [lambda frame: _Plot(main, price, points, frame, height=140).panel()] if len(points) > 1 else []


def _padded(figures: Sequence[float], share: float) -> list[float]:
    low, high = min(figures, default=0.0), max(figures, default=1.0)
    room = (high - low) * share or abs(high) * 0.1 or 1.0
    return [low - room, high + room]


class _Plot:
    """Knows its own scales, so that it can keep the labels off each other."""

    def __init__(self, quality: Measure, price: Measure, points: list[Point], frame: Frame, *, height: int) -> None:
        self._quality, self._price, self._frame = quality, price, frame
        self._width, self._height = frame.width, max(height, (_LINE + 5) * len(points))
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
        """Each as near to its point as it can be while clear of the points, the intervals and the other labels."""
        along = math.log if self._log else float
        (left, right), (bottom, top) = map(along, self._xs), self._ys

        def y_of(value: float) -> float:
            return (top - self._inside(value)) / (top - bottom) * self._height

        spots, taken, labels = dict[str, tuple[float, float]](), list[_Box](), []
        for point in self._points:
            x, (y, low, high) = (
                (along(point.price) - left) / (right - left) * self._width,
                map(y_of, point.estimate[:3]),
            )
            spots[point.arm] = x, y
            taken += [_Box(x - _DOT, y - _DOT, x + _DOT, y + _DOT), _Box(x - 2, high, x + 2, low)]

        def is_far(box: _Box, spot: tuple[float, float]) -> bool:
            return math.dist(spot, box.beside(spot[0])) > 2 * _LINE

        def fits(box: _Box, spot: tuple[float, float]) -> bool:
            """A label that is far away gets a line to its point. One without must not be nearer to another."""
            nearest = min(spots.values(), key=partial(math.dist, box.beside(spot[0])))
            return (nearest == spot or is_far(box, spot)) and not any(map(box.overlaps, taken))

        for point in sorted(self._points, key=lambda each: -each.estimate.value):
            marks = ", over budget" * point.breaks + ", the choice" * (point.arm == chosen)
            lines, (x, y) = self._frame.name(self._quality.data.title(point.arm) + marks), spots[point.arm]
            places = self._places(x, y, max(map(len, lines)) * CHARACTER, len(lines) * _LINE)
            taken.append(box := next(box for box in places if fits(box, (x, y))))
            edge, middle = box.beside(x)
            labels.append(
                {"x": edge, "y": box.top + _LINE / 2, "text": lines, "align": "left" if edge > x else "right"}
                | {"middle": middle, "point_x": x, "point_y": y, "is_far": is_far(box, (x, y))}
            )
        return labels

    def _places(self, x: float, y: float, width: float, height: float) -> Iterator[_Box]:
        """Where a label could stand, the nearest first. To the right of the plot there is always room in the end."""
        for reach in count(0, _LINE // 3):
            for top in (y + 2 + reach, y - 2 - reach - height):
                if 0 <= top <= self._height - height or reach > 2 * self._height:
                    lefts = [x + _DOT + 1, x - _DOT - 1 - width, x + _DOT + 1 + 3 * reach]
                    yield from (_Box(left, top, left + width, top + height) for left in lefts if left >= 0)

    def _x(self) -> Spec:
        unit = self._price.metric.unit
        title = price_title(self._price) + (f" ({unit})" if unit and unit not in ("$", "tokens") else "")
        axis = {"title": printable(title + ", log scale" * self._log), "tickCount": 4}
        axis["format"] = "~%" if self._price.is_rate else ",~r"
        if unit == "$":
            axis |= value_axis(scale_of(self._price))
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
        colours, labels = arm_colours(self._quality.data.arms), self._labels(choice.cheapest if choice else None)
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
            layer(
                [label for label in labels if label["is_far"]],
                {"type": "rule", "color": MUTED, "strokeWidth": 0.5},
                x=pixels["x"],
                y=given("middle", "quantitative"),
                x2={"field": "point_x"},
                y2={"field": "point_y"},
            ),
            layer(values, {"type": "rule", "strokeWidth": 2, "opacity": 0.6}, **interval),
            layer(values, dot, **place, stroke=given("colour"), fill=given("fill")),
            layer(
                labels,
                {"type": "text", "color": INK, "fontSize": 12, "align": {"expr": "datum.align"}, "lineHeight": _LINE},
                text={"field": "text", "type": "nominal"},
                **pixels,
            ),
        ]
        title = self._frame.title(_title(self._quality, self._price))
        return {"title": title, "width": self._width, "height": self._height, "layer": layers}
