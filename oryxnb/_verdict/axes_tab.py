"""The Axes tab: a grid of arms as a heat map, with each axis's effect under it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from oryxnb._core.errors import SetupError
from oryxnb._metrics.axis_effects import ArmGrid, AxisEffects, Effect
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import difference_with_span, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, p_value
from oryxnb._ui.phrases import format_list, join_phrases
from oryxnb._ui.tables import Table
from oryxnb._verdict.tabs import Links, Tab


def _grid(data: ResultData) -> ArmGrid | None:
    """Return the grid if it can be drawn: it is full, and has a metric and two axes or more."""
    if data.settings.metric and len(data.facts.axes) > 1:
        with suppress(SetupError):
            return grid if len((grid := ArmGrid.of(data)).axes) > 1 else None
    return None


def cautions(effects: AxisEffects) -> Iterator[tuple[str, Selection]]:
    """Yield what qualifies the effects, each with the cases that it counts."""
    for axis, others in effects.depends_on.items():
        yield f"The best value of {axis} depends on {join_phrases(others)}, so it has no single effect.", Selection()
    if left_out := effects.data.case_names_of(effects.left_out):
        cases = f"{count(len(left_out), 'case')} that some arms did not measure ({format_list(left_out)})"
        yield f"The effects leave out {cases}.", Selection(cases=left_out)
    if fragile := [f"{effect.axis}={effect.value}" for effect in effects.effects if effect.fragile]:
        yield f"The effect of {format_list(fragile)} disappears with the unscored rows counted against it.", Selection()


def _outcome(effects: AxisEffects, effect: Effect) -> str:
    if effect.axis in effects.depends_on:
        return f"depends on {join_phrases(effects.depends_on[effect.axis])}"
    if effect.significant:
        return "better" if effects.measure.metric.direction * effect.difference.value > 0 else "worse"
    if effect.fragile:
        return "rests on unscored rows"
    return "not tested" if effects.data.picked else "not settled"


def _effects(data: ResultData) -> tuple[list[tuple[str, Selection]], list[Table]]:
    """Return the cautions and the table of effects, or else the reason why there is no table."""
    try:
        effects = data.once(AxisEffects)
    except SetupError as error:
        return [(str(error), Selection())], []
    scale = scale_of(effects.measure)
    rows = [
        [
            f"{effect.axis}={effect.value}",
            str(effect.versus),
            "-" if effect.axis in effects.depends_on else difference_with_span(scale.without_per, effect.difference),
            p_value(effect.p),
            _outcome(effects, effect),
        ]
        for effect in effects.effects
    ]
    title = (
        f"The effect of each axis on {effects.measure.name}{scale.per}, averaged over the others, with its 95% interval"
    )
    p = "p (Holm)" if data.tries.factor == 1 else f"p (Holm, {data.tries.factor:,} tries)"
    table = Table(title=title, header=["value", "against", "difference", p, "outcome"], rows=rows)
    return list(cautions(effects)), [table]


class _Square(NamedTuple):
    """One arm. `shade` runs from 0 for the worst value in the grid to 1 for the best."""

    value: str
    marks: str
    shade: float
    title: str
    action: str | None

    def __str__(self) -> str:
        return f"{self.value} ({self.marks})" if self.marks else self.value


class _HeatMap(NamedTuple):
    title: str
    columns: list[str]
    rows: list[tuple[str, list[_Square]]]


def _heat_maps(measure: Measure, grid: ArmGrid, links: Links) -> Iterator[_HeatMap]:
    """Yield a map of the first two axes for each setting of the others."""
    data, scale = measure.data, scale_of(measure)
    gains = measure.metric.direction * np.array([estimate.value for estimate in measure.estimates.values()])
    worst, best = (reduce(gains[grid.arms], axis=None) for reduce in (np.fmin.reduce, np.fmax.reduce))

    def square(index: int) -> _Square:
        arm = data.arms[index]
        estimate, shade = measure.estimates[arm], (gains[index] - worst) / (best - worst or 1)
        marks = {
            "baseline": arm == data.baseline,
            "highest" if measure.metric.higher_is_better else "lowest": worst < best == gains[index],
            "over budget": bool(data.broken_budgets(arm)),
            "dropped": arm in data.facts.dropped,
        }
        cases = Selection(cases=data.case_names_of(measure.estimator.measured(index)), arms=(arm,), by_outcome=False)
        return _Square(
            value=scale.without_per.value(estimate.value),
            marks=", ".join(mark for mark, applies in marks.items() if applies),
            shade=0.0 if math.isnan(shade) else shade,
            title=f"{arm}: {estimate_text(scale, estimate)}",
            action=links.action(f"scored in {arm}", cases),
        )

    down, across, *others = ([f"{axis}={value}" for value in values] for axis, values in grid.axes.items())
    for setting in np.ndindex(grid.arms.shape[2:]):
        title = [measure.name + scale.per, *(labels[at] for labels, at in zip(others, setting, strict=True))]
        arms = grid.arms[:, :, *setting].tolist()
        rows = [(label, list(map(square, row))) for label, row in zip(down, arms, strict=True)]
        yield _HeatMap(
            ", ".join(title + ([] if measure.metric.higher_is_better else ["lower is better"])), across, rows
        )


def blocks(data: ResultData) -> list[Table | str]:
    """Return the tab as tables and sentences, for markdown. It is empty for a result with no such tab."""
    if (grid := data.once(_grid)) is None:
        return []
    maps = [
        Table(title=title, header=["", *columns], rows=[[label, *map(str, squares)] for label, squares in rows])
        for title, columns, rows in _heat_maps(data.deciding[0], grid, Links(live=False))
    ]
    notes, tables = _effects(data)
    return [*maps, *(sentence for sentence, _ in notes), *tables]


def _render(data: ResultData, links: Links, _: str) -> Markup:
    grid, (notes, tables) = data.once(_grid), _effects(data)
    assert grid is not None
    return render_html(
        "axes",
        maps=list(_heat_maps(data.deciding[0], grid, links)),
        notes=[(sentence, links.action(sentence, cases), count(len(cases), "case")) for sentence, cases in notes],
        tables=tables,
    )


AXES = Tab(name="Axes", is_available=lambda data: data.once(_grid) is not None, render=_render)
