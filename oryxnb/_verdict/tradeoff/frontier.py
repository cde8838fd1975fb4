"""The metric against what it costs: the frontier, and the cheapest arm that is good enough."""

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
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.rules.comparisons import Regression

_RULING_OUT = ("over_budget", "corrected_over_budget", "not_measured", "fragile_guardrail")
_KNOWN = {
    column_names.COST: MetricSpec("cost", column_names.COST, unit="$"),
    column_names.TASK_DURATION: MetricSpec("latency", column_names.TASK_DURATION, unit="s"),
    column_names.TOTAL_TOKENS: MetricSpec("tokens", column_names.TOTAL_TOKENS, unit="tokens"),
}


def usual_prices(data: ResultData) -> dict[str, str]:
    """Of cost, latency and tokens, those that the result has measured: each one's column, and its name."""
    own = data.settings.metric and data.settings.metric.column
    present = [column for column in _KNOWN if column in data.df and column != own]
    return {column: _KNOWN[column].label for column in present if data.df[column].notna().any()}


def _price_metric(data: ResultData, against: str | MetricSpec) -> MetricSpec:
    if isinstance(against, MetricSpec):
        return against
    if not isinstance(against, str):
        raise ArgumentError(f"against= is 'cost', 'latency', a numeric column or a Metric, not {against!r:.80}.")
    if against not in data.df:
        if shown := next((each for each in data.settings.metrics if each.label == against), None):
            return shown
        against = next((column for column, metric in _KNOWN.items() if metric.label == against), against)
    if against == column_names.COST and (against not in data.df or data.df[against].isna().all()):
        raise SetupError(
            "No call has a measured cost; cost_per_call= only estimates the bill. Give the sweep prices=, have the"
            " target call increment_eval_metric('cost', dollars), or use tradeoff(against='latency')."
        )
    return _KNOWN.get(against) or MetricSpec(against, against, unit="")


def price_of(data: ResultData, against: str | MetricSpec) -> Measure:
    """What each arm pays, as a figure of which less is better."""
    return Measure(data, replace(_price_metric(data, against), higher_is_better=False, budget=None, coverage=None))


@dataclass(frozen=True, kw_only=True)
class Point:
    """One arm. `price` is NaN where it is unknown.

    Attributes:
        frontier: Whether no other arm is at least as good and as cheap, and better or cheaper.
        breaks: Whether it breaks a budget, which rules it out.
    """

    arm: str
    estimate: Estimate
    price: float
    frontier: bool
    breaks: bool

    @property
    def placed(self) -> bool:
        return bool(self.estimate.n) and not math.isnan(self.price)


def points_of(quality: Measure, price: Measure) -> list[Point]:
    data = quality.data
    prices = {arm: each.value if each.n else math.nan for arm, each in price.estimates.items()}
    places = {
        arm: (round(-quality.metric.direction * each.value, 12), round(prices[arm], 12))
        for arm, each in quality.estimates.items()
        if each.n and not math.isnan(prices[arm])
    }

    def beaten(own: tuple[float, float]) -> bool:
        return any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in places.values())

    return [
        Point(
            arm=arm,
            estimate=estimate,
            price=prices[arm],
            frontier=arm in places and not beaten(places[arm]),
            breaks=bool(data.breaks(arm)),
        )
        for arm, estimate in quality.estimates.items()
    ]


@dataclass(frozen=True, kw_only=True)
class ChoiceRestsOnUnscored(Finding):
    """`arm` would be chosen, but `versus` may be better by more than the margin, for all that its `rows` have shown."""

    rows: int

    def sentence(self, data: ResultData) -> str:
        rival, rows = data.title(self.versus), count(self.rows, "unscored row")
        return f"{rival} has {rows}, which could put it well ahead of {data.title(self.arm)}. Retry them."


class Choice:
    """The cheapest arm that is good enough, and what stands in the way of naming one.

    Attributes:
        obstacles: The findings that rule out any choice, such as a run that is incomplete.
        ruled_out: For each arm that has one, a finding that rules it out, such as a broken guardrail.
        best: The best of the other arms, and `cheapest` the one to choose.
    """

    def __init__(self, assessment: Assessment, against: str | MetricSpec, margin: float) -> None:
        data = assessment.data
        if data.main is None:
            raise SetupError("tradeoff() needs a metric. Give the sweep or result one with metric=.")
        self.quality, self.margin = data.main, _checked_margin(margin, data.main)
        self.price = price_of(data, against)
        self.points = {point.arm: point for point in points_of(self.quality, self.price)}
        blocking = [found for found in assessment.findings if found.blocks]
        # Where people's labels overturn the judge, the figures that a choice would rest on are in doubt.
        self.obstacles = [found for found in blocking if found.arm is None or found.kind == "labels_disagree"]
        self.ruled_out: dict[str | None, Finding] = {
            found.arm: found for found in reversed(blocking) if found.kind in _RULING_OUT
        }
        self.ruled_out = {found.arm: found for found in self._worse_beside()} | self.ruled_out
        self._eligible = sorted((arm for arm in self.quality.ranked if arm not in self.ruled_out), key=self._rank)
        self.best = next(iter(self._eligible), None)
        self.cheapest = next((arm for arm in self.cheaper if self.worst_loss(arm) <= self.margin), self.best)
        if self.cheapest is not None:
            self.obstacles += self._unscored_obstacles(self.cheapest, blocking)
        if self.obstacles:
            self.cheapest = None

    def _worse_beside(self) -> Iterator[Finding]:
        """The arms that are shown to be worse than the baseline, or else the leader, on a later entry of `metric=`."""
        data = self.quality.data
        if not data.settings.beside or (versus := data.baseline or data.leader) is None:
            return
        pairs = data.settings.pairs or tuple((arm, versus) for arm in data.arms if arm != versus)
        for measure in ResultData(data.df, replace(data.settings, pairs=pairs)).deciding:
            if measure.is_beside and measure.metric.column != self.price.metric.column:
                for each in (each for each in measure.comparisons if each.worse):
                    label = measure.metric.label
                    yield Regression(level="warning", arm=each.arm, versus=each.versus, metric=label, comparison=each)

    def _unscored_obstacles(self, arm: str, blocking: list[Finding]) -> Iterator[Finding]:
        """An arm is not good enough just because a better one was not measured."""
        quality, data = self.quality, self.quality.data
        for found in blocking:
            unseen = found.kind == "not_measured" and not data.breaks(str(found.arm))
            # A guardrail that one arm never had a value for rules that arm out. The metric cannot.
            if (unseen and found.metric == quality.metric.label) or (found.kind, found.arm) == ("fragile_budget", arm):
                yield found
        for rival in (each for each in self._eligible if each != arm):
            if not (passed := quality.unscored_against(arm, rival)[1]).any():
                continue
            gap = self._gap(quality.assuming(self.doubtful & data.rows_of(arm), passed), arm, rival)
            # The best arm is named by its value, and any that ranks lower by its interval.
            is_behind = self._eligible.index(rival) < self._eligible.index(arm)
            if (self._loss(gap) if is_behind else -quality.metric.direction * gap.value) > self.margin:
                label, cases = quality.metric.label, data.cases_in(passed)
                yield ChoiceRestsOnUnscored(arm=arm, versus=rival, metric=label, cases=cases, rows=int(passed.sum()))

    @cached_property
    def doubtful(self) -> Mask:
        """The rows that may flatter an arm: those left unscored, and those that answered only when run again."""
        quality, data = self.quality, self.quality.data
        unscored = quality.reading.unscored & (data.errored | (not quality.metric.by_people))
        return (unscored | cells.added_flag(data.df, data.facts, column_names.EARLIER_ERRORS)) & data.counted

    def _at_worst(self, arm: str) -> Estimator:
        rows = self.doubtful & self.quality.data.rows_of(arm)
        return self.quality.assuming(rows) if rows.any() else self.quality.estimator

    @cached_property
    def _by_labels(self) -> dict[str, float]:
        """Each arm's corrected value, if they all have labels enough."""
        labels = correction_of(self.quality)
        found = {arm: each.value for arm in self.quality.ranked if labels and (each := labels.as_judged(arm))}
        return found if len(found) == len(self.quality.ranked) else {}

    def _rank(self, arm: str) -> tuple[bool, float, float]:
        """No arm is the best by its doubtful rows. Of arms with one value, the cheaper is the better."""
        point, data = self.points[arm], self.quality.data
        value = self._at_worst(arm).estimates(data.arms.index(arm))[0].value
        value = self._by_labels.get(arm, value)
        gain = round(self.quality.metric.direction * value, 12)
        return arm in data.facts.dropped, -gain, point.price if point.placed else math.inf

    @property
    def corrected(self) -> bool:
        """Whether people's labels rank the arms."""
        return bool(self._by_labels)

    @cached_property
    def cheaper(self) -> list[str]:
        """The eligible arms that cost less than the best, cheapest first."""
        if self.best is None:
            return []
        found = [arm for arm in self._eligible if self.points[arm].price < self.points[self.best].price]
        return sorted(found, key=lambda arm: self.points[arm].price)

    def _gap(self, estimator: Estimator, arm: str, rival: str) -> Difference:
        arms = self.quality.data.arms
        # Each cheaper arm is one more chance for a poor one to pass by luck, so together they get 5%, one-sided.
        confidence = 1 - min(ALPHA, 2 * ALPHA / max(len(self.cheaper), 1))
        return estimator.differences(arms.index(arm), arms.index(rival), confidence)[0]

    def _loss(self, gap: Difference) -> float:
        loss = -gap.low if self.quality.metric.higher_is_better else gap.high
        return math.inf if math.isnan(loss) else loss

    def worst_loss(self, arm: str) -> float:
        """The most that `arm` may be behind any arm ranked above it, with its doubtful rows as failures.

        It is at least as far behind as people's labels put it.
        """
        estimator, labelled = self._at_worst(arm), self._by_labels
        rivals = self._eligible[: self._eligible.index(arm)]
        losses = [self._loss(self._gap(estimator, arm, rival)) for rival in rivals]
        losses += [self.quality.metric.direction * (labelled[rival] - labelled[arm]) for rival in rivals if labelled]
        return max(losses, default=-math.inf)


def _checked_margin(margin: float, quality: Measure) -> float:
    if isinstance(margin, bool) or not isinstance(margin, int | float | np.number) or not 0 <= margin < math.inf:
        raise ArgumentError(f"margin= is a loss that can be borne, such as 0.02 for two points, not {margin!r:.80}.")
    if quality.is_rate and margin >= 1:
        raise SetupError(f"A margin of {margin:g} would let any rate through. Write two points as 0.02.")
    return float(margin)
