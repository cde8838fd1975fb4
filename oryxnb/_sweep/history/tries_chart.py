"""The chart of a sweep's tries in order, with the holdout's figure where there is one."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oryxnb._store import records, runs
from oryxnb._store.case_sets import CaseSets
from oryxnb._store.confirmations import Confirmation, read_confirmations
from oryxnb._store.runs import RunRecord
from oryxnb._store.tries import Lineup, Series, runs_on
from oryxnb._ui.charts.parts import INK, MUTED, Chart, PanelLayout, Spec, printable, unscaled_field, value_axis
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours

_HEIGHT = 150
_WORKING, _HOLDOUT = "working cases", "holdout"


class _Point(NamedTuple):
    """One try's figure on the working cases or on the holdout. `rival` is the other arm's value on the holdout."""

    number: int
    cases: str
    value: float
    low: float | None
    high: float | None
    colour: str
    is_current: bool
    rival: float | None


def _points(
    series: Series, current: RunRecord, on_holdout: Sequence[tuple[Confirmation, RunRecord]]
) -> Iterator[_Point]:
    """Yield each try's latest figure on the current metric, and that of its latest run on the holdout."""
    colours = arm_colours(list(current.arms))
    for attempt in series.tries:
        measured = [(run, arm) for run, arm in attempt.runs if run.metric == current.metric and arm in run.figures]
        if not measured:
            continue
        is_current = attempt in series.present.values()
        run, arm = next(((run, arm) for run, arm in measured if run.run_id == current.run_id), measured[-1])
        colour = colours.get(arm, MUTED) if len(colours) > 1 else next(iter(colours.values()))
        sides = [(_WORKING, run.figures[arm], None)]
        for tested, holdout in on_holdout:
            if tested.tested(attempt.version):
                rival = holdout.figures.get(str(tested.versus), {}).get("value")
                sides.append((_HOLDOUT, holdout.figures.get(tested.arm, {}), rival))
                break
        for cases, figure, rival in sides:
            if figure.get("value") is not None:
                ends = figure["value"], figure["low"], figure["high"]
                yield _Point(attempt.number, cases, *ends, colour, is_current, rival)


def _panel(
    title: str, points: list[_Point], baseline: tuple[str, float] | None, scale: Scale, layout: PanelLayout
) -> Spec:
    first, last = points[0].number, points[-1].number
    values = [
        point._asdict()
        | {"at": point.number + (0.35 if point.cases == _HOLDOUT else 0)}
        | {"fill": point.colour if point.is_current and point.cases == _WORKING else "transparent"}
        for point in points
    ]
    ticks = list(range(last, first - 1, -math.ceil((last - first + 1) * 30 / layout.width)))
    x = {
        "field": "at",
        "type": "quantitative",
        "scale": {"domain": [first - 0.7, last + 0.9], "nice": False, "zero": False},
        "axis": {"title": None, "grid": False, "values": ticks, "format": "d"},
    }

    def y(field: str) -> Spec:
        axis = {"title": None} | value_axis(scale)
        return {"field": field, "type": "quantitative", "scale": {"zero": False}, "axis": axis}

    def layer(mark: Spec, cases: str, **encoding: Any) -> Spec:
        data = [value for value in values if value["cases"] == cases]
        return {"data": {"values": data}, "mark": mark, "encoding": {"x": x, **encoding}}

    colour, rule, point = unscaled_field("colour"), {"type": "rule", "strokeWidth": 2}, {"type": "point", "opacity": 1}
    layers = [
        layer(rule | {"opacity": 0.45}, _WORKING, y=y("low"), y2={"field": "high"}, color=colour),
        layer(point | {"size": 36}, _WORKING, y=y("value"), stroke=colour, fill=unscaled_field("fill")),
    ]
    legend = ["Filled: the current version."]
    if baseline:
        mark = {"type": "rule", "color": MUTED, "strokeDash": [4, 3], "strokeWidth": 1.5}
        layers.insert(0, {"data": {"values": [{"value": baseline[1]}]}, "mark": mark, "encoding": {"y": y("value")}})
        legend.append(f"Dashed: {baseline[0]}.")
    if held_out := [point for point in points if point.cases == _HOLDOUT]:
        diamond = point | {"shape": "diamond", "size": 90, "filled": True, "color": INK}
        layers += [
            layer(rule | {"color": INK, "opacity": 0.6}, _HOLDOUT, y=y("low"), y2={"field": "high"}),
            layer(diamond, _HOLDOUT, y=y("value")),
        ]
        legend.append(f"Diamond: {_describe_holdout(held_out, scale)}.")
    subtitle = layout.wrap_title(" ".join(legend))
    heading = {"text": layout.wrap_title(title), "subtitle": subtitle, "subtitleColor": MUTED, "subtitleFontSize": 11}
    return {"title": heading, "width": layout.width, "height": _HEIGHT, "layer": layers}


def _describe_holdout(points: list[_Point], scale: Scale) -> str:
    figures = (
        f"try {point.number} at {scale.without_per.value(point.value)}"
        + ("" if point.rival is None else f" against {scale.without_per.value(point.rival)}")
        for point in points[-3:]
    )
    return f"the holdout, {', '.join(figures)}"


def tries_chart(store: Path, current: RunRecord, baseline: str | None) -> Chart | None:
    """Chart every try on a run's cases. Return None if that adds nothing to the run's own chart."""
    with records.reading(store) as reader:
        sets, recorded = CaseSets(reader, current.name), runs.read_runs(reader, current.name)
        on_these_cases = runs_on(sets.of(current).inputs, recorded, sets)
        by_id = {run.run_id: run for run in recorded}
        on_holdout = [
            (tested, run)
            for tested in read_confirmations(reader, current.name)
            if (run := by_id.get(tested.run_id)) and run.metric == current.metric and not current.held_out
        ]
    series = Series(on_these_cases, Lineup(Lineup.of(current).arms, baseline), is_whole=True)
    points = list(_points(series, current, on_holdout))
    if all(point.is_current and point.cases == _WORKING for point in points):
        return None
    scale = Scale.for_values(current.is_rate, current.unit, (point.value for point in points))
    reference = None
    if baseline is not None and (value := current.figures.get(baseline, {}).get("value")) is not None:
        reference = baseline, value
    title = f"{current.metric}{scale.per} over tries"
    figures = (f"try {p.number}{' on the holdout' * (p.cases == _HOLDOUT)}, {scale.value(p.value)}" for p in points)
    description = printable(f"{title}: {'; '.join(figures)}.")
    return Chart(panels=[partial(_panel, title, points, reference, scale)], description=description)
