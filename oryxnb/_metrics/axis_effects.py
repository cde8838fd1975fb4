"""A grid of arms, and the effect of each of its axes on the metric."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oryxnb._core.errors import SetupError
from oryxnb._metrics.estimator import Difference, Estimator
from oryxnb._metrics.grid import Grid
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import ALPHA, Floats, Mask, holm


@dataclass(frozen=True, kw_only=True)
class ArmGrid:
    """The arms of a full grid.

    Attributes:
        axes: The values of each axis that has more than one.
        arms: The index of the arm at each point, with a dimension for each axis.
    """

    axes: dict[str, list[Any]]
    arms: NDArray[np.intp]

    @classmethod
    def of(cls, data: ResultData) -> "ArmGrid":
        """Raises SetupError unless there is exactly one arm for each combination of values."""
        names = [axis for axis in data.facts.axes if axis in data.df]
        codes, first_rows = np.unique(data.arm_codes, return_index=True)
        if absent := [arm for code, arm in enumerate(data.arms) if code not in codes]:
            raise SetupError(f"The grid is incomplete: the arm {absent[0]!r} has no calls yet. Finish the run.")
        rows = data.df[names].iloc[first_rows].astype(object)
        points = {
            code: [None if pd.isna(cell) else cell for cell in row] for code, row in enumerate(rows.to_numpy().tolist())
        }
        # An arm that was given no axis at all, such as logged outputs, is beside the grid. None shows in an arm's name.
        points = {c: p for c, p in points.items() if any(cell is not None for cell in p) or "None" in data.arms[c]}
        # Values are told apart by their repr, since True == 1.
        values = [{repr(point[i]): point[i] for point in points.values()} for i in range(len(names))]
        if not (varying := [i for i in range(len(names)) if len(values[i]) > 1]):
            raise SetupError("This result has no axis with two values. Sweep one, as in Sweep(..., k=[3, 10]).")
        by_point: dict[tuple[str, ...], int] = {}
        for code, point in points.items():
            if (other := by_point.setdefault(tuple(repr(point[i]) for i in varying), code)) != code:
                raise SetupError(
                    f"The arms {data.arms[other]!r} and {data.arms[code]!r} have the same value on every axis, so they"
                    " are not one grid. Use the result of one sweep, whose arms differ only on its axes."
                )
        arms = []
        for key in product(*(values[i] for i in varying)):
            if key not in by_point:
                point_text = ", ".join(f"{names[i]}={text}" for i, text in zip(varying, key, strict=True))
                raise SetupError(f"The grid is incomplete: no arm has {point_text}. Sweep every combination.")
            arms.append(by_point[key])
        axes = {names[i]: list(values[i].values()) for i in varying}
        return cls(axes=axes, arms=np.reshape(arms, [len(axis) for axis in axes.values()]))


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The difference between two values of an axis, averaged over the other axes.

    Attributes:
        p: Holm-adjusted over every effect, or multiplied by the tries if that is more.
        fragile: Whether it would be significant, but not with the unscored rows counted against it.
    """

    axis: str
    value: Any
    versus: Any
    difference: Difference
    p: float
    significant: bool
    fragile: bool = False


def _averaged_measure(data: ResultData) -> Measure:
    """Return the metric, or raise SetupError if its effects cannot be estimated."""
    if (measure := data.main) is None:
        raise SetupError("The effect of an axis needs a metric that is a rate or a mean. Give one with metric=.")
    if measure.metric.statistic is not None or measure.cases_differ_by_arm:
        why = "is computed from all the cases at once"
        if measure.metric.statistic is None:
            why = "counts different cases in different arms"
        raise SetupError(
            f"The effect of an axis averages each case over arms, and {measure.name!r} is no such average: it {why}."
            " Use a rate or a mean over all the cases."
        )
    if data.facts.dropped or data.facts.stop == "early":
        raise SetupError(
            "The grid is incomplete: the run ended early for some arms because of their scores, which would bias the"
            " effects. Run it without race= or stop_early=. The stored calls are not paid for again."
        )
    return measure


class AxisEffects:
    """The effects in one result. Raises SetupError, with the reason, if it has none.

    Attributes:
        cases: The cases that every arm of the grid measured. Only these are used, so that each arm has equal weight.
        left_out: The cases that only some of the arms measured.
    """

    def __init__(self, data: ResultData) -> None:
        self.data, self.grid, self.measure = data, ArmGrid.of(data), _averaged_measure(data)
        measured = self.measure.grid.repeats[self.grid.arms.ravel()] > 0
        self.cases: Mask = np.logical_and.reduce(measured)
        self.left_out: Mask = np.logical_or.reduce(measured) & ~self.cases
        if not self.cases.any():
            raise SetupError(f"The grid is incomplete: no case has a value of {self.measure.name!r} in every arm.")

    def _scores(self, estimator: Estimator) -> Floats:
        """Each case's score, with a dimension for each axis and then one for the cases. NaN where any arm has none."""
        assert isinstance(estimator, Grid)
        scores = estimator.means[self.grid.arms]
        return np.where(np.isnan(scores).any(axis=tuple(range(scores.ndim - 1))), np.nan, scores)

    def _difference(self, estimator: Estimator, axis: int, value: int, versus: int) -> Difference:
        scores = self._scores(estimator)
        gaps = scores.take(value, axis) - scores.take(versus, axis)
        return self.measure.grid.paired(gaps.reshape(-1, len(self.cases)).mean(axis=0))[0]

    def _pessimistic(self, axis: int, worse: int) -> Estimator:
        """Count the unscored rows of the `worse` value as passed, and the others as failed."""
        data, measure = self.data, self.measure
        unscored = measure.missing if measure.metric.is_human_rated else measure.reading.unscored & data.counted
        unscored = unscored & (self.cases | self.left_out)[data.case_codes]
        on_worse = np.isin(data.arm_codes, self.grid.arms.take(worse, axis))
        # The axis's other values are not in this difference. They are filled in only so that their cases count.
        return measure.estimator_assuming(unscored & ~on_worse, unscored & measure.missing & on_worse)

    def _has_no_best_value(self, axis: int, others: tuple[int, ...], alpha: float) -> bool:
        """Whether every value of the axis is clearly beaten at some setting of the `others`.

        If one value is really best throughout, it must be beaten by chance, so only its own tests need adjusting for.
        """
        measure = self.measure
        gains = np.moveaxis(
            measure.metric.direction * self._scores(measure.grid), (axis, *others), range(1 + len(others))
        )
        values, settings = gains.shape[0], math.prod(gains.shape[1 : 1 + len(others)])
        gains = gains.reshape(values, settings, -1, len(self.cases)).mean(axis=2)
        means = gains[..., self.cases].mean(axis=2)

        def is_beaten(value: int) -> bool:
            return any(
                measure.grid.paired(gains[rival, at] - gains[value, at])[0].p / 2 < alpha / (settings * (values - 1))
                for rival, at in np.argwhere(means > means[value])
            )

        return all(map(is_beaten, np.argsort(-means.mean(axis=1))))

    @cached_property
    def depends_on(self) -> dict[str, list[str]]:
        """The axes whose best value depends on others, each with those others."""
        names, tests = list(self.grid.axes), list[tuple[int, tuple[int, ...]]]()
        for axis in range(len(names)):
            rest = tuple(other for other in range(len(names)) if other != axis)
            tests += [(axis, others) for others in dict.fromkeys([*((other,) for other in rest), rest]) if others]
        found: dict[str, list[str]] = {}
        for axis, others in [] if self.data.picked else tests:
            if names[axis] not in found and self._has_no_best_value(axis, others, ALPHA / len(tests)):
                found[names[axis]] = [names[other] for other in others]
        return found

    @cached_property
    def effects(self) -> list[Effect]:
        """Each value against the baseline's, or else the first. The figures are NaN for an axis in `depends_on`."""
        data, measure, names = self.data, self.measure, list(self.grid.axes)
        at_baseline = np.argwhere(self.grid.arms == (data.arms.index(data.baseline) if data.baseline else -1))
        reference = at_baseline[0].tolist() if len(at_baseline) else [0] * len(names)
        rows = [
            (axis, value, versus)
            for axis, versus in enumerate(reference)
            for value in range(self.grid.arms.shape[axis])
            if value != versus
        ]
        differences = [self._difference(measure.grid, *row) for row in rows]
        p_values = np.array([math.nan if data.picked else difference.p for difference in differences])

        def adjusted(index: int, p: float, is_gain: bool) -> float:
            holm_p = holm(np.where(np.arange(len(rows)) == index, p, p_values))[index]
            tries = data.tries.factor if is_gain or not len(at_baseline) else 1
            return float(np.maximum(holm_p, min(tries * p, 1.0)))

        effects = []
        for index, ((axis, value, versus), difference) in enumerate(zip(rows, differences, strict=True)):
            is_gain = measure.metric.direction * difference.value > 0
            p = adjusted(index, p_values[index], is_gain)
            if names[axis] in self.depends_on:
                difference, p = Difference(math.nan, math.nan, math.nan, math.nan, 0, spans_zero=True), math.nan
            holds = p < ALPHA
            if holds and measure.reading.unscored.any():
                pessimistic = self._pessimistic(axis, versus if is_gain else value)
                worst = self._difference(pessimistic, axis, value, versus)
                holds = worst.value * difference.value > 0 and adjusted(index, worst.p, is_gain) < ALPHA
            labels = self.grid.axes[names[axis]]
            effects.append(
                Effect(
                    axis=names[axis],
                    value=labels[value],
                    versus=labels[versus],
                    difference=difference,
                    p=p,
                    significant=holds,
                    fragile=p < ALPHA and not holds,
                )
            )
        return effects
