"""The trade-off between a metric and its cost: the Pareto frontier, and the cheapest arm that is good enough."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Difference, Estimate, Estimator
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import ALPHA, Mask
from oryxnb._ui.numbers import count
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import contest_fields
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.rules.comparisons import Regression

_DISQUALIFYING_KINDS = ("over_budget", "corrected_over_budget", "not_measured", "fragile_guardrail")
_PRICE_METRICS = {
    column_names.COST: MetricSpec("cost", column_names.COST, unit="$"),
    column_names.TASK_DURATION: MetricSpec("latency", column_names.TASK_DURATION, unit="s"),
    column_names.TOTAL_TOKENS: MetricSpec("tokens", column_names.TOTAL_TOKENS, unit="tokens"),
}


def available_prices(data: ResultData) -> dict[str, str]:
    """Return the label of each of the cost, latency and token columns that the result has measured."""
    main_column = data.settings.metric and data.settings.metric.column
    present = [column for column in _PRICE_METRICS if column in data.df and column != main_column]
    return {column: _PRICE_METRICS[column].label for column in present if data.df[column].notna().any()}


def _price_metric(data: ResultData, against: str | MetricSpec) -> MetricSpec:
    if isinstance(against, MetricSpec):
        return against
    if not isinstance(against, str):
        raise ArgumentError(f"against= is 'cost', 'latency', a numeric column or a Metric, not {against!r:.80}.")
    if against not in data.df:
        if declared := next((metric for metric in data.settings.metrics if metric.label == against), None):
            return declared
        against = next((column for column, metric in _PRICE_METRICS.items() if metric.label == against), against)
    if against == column_names.COST and (against not in data.df or data.df[against].isna().all()):
        raise SetupError(
            "No call has a measured cost; cost_per_call= only estimates the bill. Give the sweep prices=, have the"
            " target call increment_eval_metric('cost', dollars), or use tradeoff(against='latency')."
        )
    return _PRICE_METRICS.get(against) or MetricSpec(against, against, unit="")


def price_of(data: ResultData, against: str | MetricSpec) -> Measure:
    """Return each arm's price as a measure where lower is better."""
    return Measure(data, replace(_price_metric(data, against), higher_is_better=False, budget=None, coverage=None))


@dataclass(frozen=True, kw_only=True)
class Point:
    """One arm's quality and price. `price` is NaN if unknown.

    Attributes:
        frontier: Whether no other arm is at least as good and as cheap, and better or cheaper.
        breaks: Whether the arm breaks a budget, which rules it out.
    """

    arm: str
    estimate: Estimate
    price: float
    frontier: bool
    breaks: bool

    @property
    def is_plottable(self) -> bool:
        return bool(self.estimate.n) and not math.isnan(self.price)


def _is_known(price: Measure, arm: str) -> bool:
    """Whether an arm's price was measured on half of its answers or more. A few may be nothing like the rest."""
    reading, data = price.reading, price.data
    answered = reading.eligible & data.rows_of(arm) & data.counted & ~data.errored
    return bool(price.estimates[arm].n and 2 * (answered & reading.unscored).sum() <= answered.sum())


def points_of(quality: Measure, price: Measure) -> list[Point]:
    data = quality.data
    prices = {arm: estimate.value if _is_known(price, arm) else math.nan for arm, estimate in price.estimates.items()}
    positions = {
        arm: (round(-quality.metric.direction * estimate.value, 12), round(prices[arm], 12))
        for arm, estimate in quality.estimates.items()
        if estimate.n and not math.isnan(prices[arm])
    }

    def is_dominated(point: tuple[float, float]) -> bool:
        return any(rival != point and rival[0] <= point[0] and rival[1] <= point[1] for rival in positions.values())

    return [
        Point(
            arm=arm,
            estimate=estimate,
            price=prices[arm],
            frontier=arm in positions and not is_dominated(positions[arm]),
            breaks=bool(data.broken_budgets(arm)),
        )
        for arm, estimate in quality.estimates.items()
    ]


@dataclass(frozen=True, kw_only=True)
class ChoiceRestsOnUnscored(Finding):
    """`arm` would be chosen, but the unscored `rows` of `versus` could put it ahead by more than the margin."""

    rows: int

    def sentence(self, data: ResultData) -> str:
        rival, rows = data.title(self.versus), count(self.rows, "unscored row")
        return f"{rival} has {rows}, which could put it well ahead of {data.title(self.arm)}. Retry them."


class Choice:
    """The cheapest arm that is good enough, and any obstacles to naming it.

    Attributes:
        obstacles: The findings that rule out any choice, such as a run that is incomplete.
        ruled_out: The finding that disqualifies each ruled-out arm, such as a broken guardrail.
        best: The best arm that is not ruled out.
        cheapest: The arm to choose, or None if there is an obstacle.
    """

    def __init__(self, assessment: Assessment, against: str | MetricSpec, margin: float) -> None:
        data = assessment.data
        if data.main is None:
            raise SetupError("tradeoff() needs a metric. Give the sweep or result one with metric=.")
        self.quality, self.margin = data.main, _validate_margin(margin, data.main)
        self.price = price_of(data, against)
        self.points = {point.arm: point for point in points_of(self.quality, self.price)}
        blocking = [finding for finding in assessment.findings if finding.blocks]
        # If human labels contradict the judge, the scores behind any choice are unreliable.
        self.obstacles = [finding for finding in blocking if finding.arm is None or finding.kind == "labels_disagree"]
        self.ruled_out: dict[str | None, Finding] = {
            finding.arm: finding for finding in reversed(blocking) if finding.kind in _DISQUALIFYING_KINDS
        }
        self.ruled_out = {finding.arm: finding for finding in self._secondary_regressions()} | self.ruled_out
        self._eligible = sorted((arm for arm in self.quality.ranked if arm not in self.ruled_out), key=self._rank_key)
        self.best = next(iter(self._eligible), None)
        self.cheapest = next((arm for arm in self.cheaper if self.worst_loss(arm) <= self.margin), self.best)
        if self.cheapest is not None:
            self.obstacles += self._unscored_obstacles(self.cheapest, blocking)
        if self.obstacles:
            self.cheapest = None

    def _secondary_regressions(self) -> Iterator[Finding]:
        """Yield significant regressions on secondary metrics and fields against the baseline, or else the leader."""
        data = self.quality.data
        if not (data.settings.beside or data.deciding_fields) or (versus := data.baseline or data.leader) is None:
            return
        pairs = data.settings.pairs or tuple((arm, versus) for arm in data.arms if arm != versus)
        paired = ResultData(data.df, replace(data.settings, pairs=pairs))
        for measure in (*paired.deciding, *paired.deciding_fields):
            if measure.is_secondary and measure.metric.column != self.price.metric.column:
                for loss in (comparison for comparison in measure.comparisons if comparison.worse):
                    yield Regression(level="warning", **contest_fields(measure, loss), comparison=loss)

    def _unscored_obstacles(self, arm: str, blocking: list[Finding]) -> Iterator[Finding]:
        """Yield the findings which show that `arm` may look good enough only because of unscored rows."""
        quality, data = self.quality, self.quality.data
        for finding in blocking:
            unmeasured = finding.kind == "not_measured" and not data.broken_budgets(str(finding.arm))
            is_fragile = finding.kind == "fragile_budget" and finding.arm == arm
            # An unmeasured guardrail rules out only that arm, but an unmeasured main metric blocks any choice.
            if (unmeasured and finding.metric == quality.name) or is_fragile:
                yield finding
        for rival in self._eligible:
            if rival == arm or not (passed := quality.unscored_against(arm, rival)[1]).any():
                continue
            gap = self._gap(quality.estimator_assuming(self.suspect_rows & data.rows_of(arm), passed), arm, rival)
            # Compare with a higher-ranked rival by the interval, and with a lower-ranked one by the value.
            is_behind = self._eligible.index(rival) < self._eligible.index(arm)
            if (self._loss(gap) if is_behind else -quality.metric.direction * gap.value) > self.margin:
                label, cases = quality.name, data.cases_in(passed)
                yield ChoiceRestsOnUnscored(arm=arm, versus=rival, metric=label, cases=cases, rows=int(passed.sum()))

    @cached_property
    def suspect_rows(self) -> Mask:
        """The rows that may inflate an arm's score: unscored rows, and rows that were answered only on a retry."""
        quality, data = self.quality, self.quality.data
        unscored = quality.reading.unscored & (data.errored | (not quality.metric.is_human_rated))
        return (unscored | cells.added_flag(data.df, data.facts, column_names.EARLIER_ERRORS)) & data.counted

    def _pessimistic_estimator(self, arm: str) -> Estimator:
        rows = self.suspect_rows & self.quality.data.rows_of(arm)
        return self.quality.estimator_assuming(rows) if rows.any() else self.quality.estimator

    @cached_property
    def _corrected_values(self) -> dict[str, float]:
        """Each arm's label-corrected value. Empty unless every arm has enough labels."""
        correction = correction_of(self.quality)
        values = {
            arm: e.value for arm in self.quality.ranked if correction and (e := correction.estimate_in_judge_units(arm))
        }
        return values if len(values) == len(self.quality.ranked) else {}

    def _rank_key(self, arm: str) -> tuple[bool, float, float]:
        """Return the sort key: the pessimistic or label-corrected value, with ties going to the cheaper arm."""
        point, data = self.points[arm], self.quality.data
        value = self._pessimistic_estimator(arm).estimates(data.arms.index(arm))[0].value
        value = self._corrected_values.get(arm, value)
        gain = round(self.quality.metric.direction * value, 12)
        return arm in data.facts.dropped, -gain, point.price if point.is_plottable else math.inf

    @property
    def corrected(self) -> bool:
        """Whether the arms are ranked by their label-corrected values."""
        return bool(self._corrected_values)

    @cached_property
    def cheaper(self) -> list[str]:
        """The eligible arms that cost less than the best, cheapest first."""
        if self.best is None:
            return []
        arms = [arm for arm in self._eligible if self.points[arm].price < self.points[self.best].price]
        return sorted(arms, key=lambda arm: self.points[arm].price)

    def _gap(self, estimator: Estimator, arm: str, rival: str) -> Difference:
        arms = self.quality.data.arms
        # Each cheaper arm is one more chance for a poor one to pass by luck, so together they get 5%, one-sided.
        confidence = 1 - min(ALPHA, 2 * ALPHA / max(len(self.cheaper), 1))
        return estimator.differences(arms.index(arm), arms.index(rival), confidence)[0]

    def _loss(self, gap: Difference) -> float:
        loss = -gap.low if self.quality.metric.higher_is_better else gap.high
        return math.inf if math.isnan(loss) else loss

    def worst_loss(self, arm: str) -> float:
        """Return the most that `arm` may trail any higher-ranked arm, with its suspect rows counted as failures.

        The result is never less than the gap between the label-corrected values.
        """
        estimator, labelled = self._pessimistic_estimator(arm), self._corrected_values
        rivals = self._eligible[: self._eligible.index(arm)]
        losses = [self._loss(self._gap(estimator, arm, rival)) for rival in rivals]
        losses += [self.quality.metric.direction * (labelled[rival] - labelled[arm]) for rival in rivals if labelled]
        return max(losses, default=-math.inf)


def _validate_margin(margin: float, quality: Measure) -> float:
    if isinstance(margin, bool) or not isinstance(margin, int | float | np.number) or not 0 <= margin < math.inf:
        raise ArgumentError(f"margin= is an acceptable loss, such as 0.02 for two points, not {margin!r:.80}.")
    if quality.is_share and margin >= 1:
        raise SetupError(f"A margin of {margin:g} would let any rate through. Write two points as 0.02.")
    return float(margin)
