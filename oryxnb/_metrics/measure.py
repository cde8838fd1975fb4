"""One metric in a result: each arm's estimate and budget state, and the comparisons between arms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Difference, Estimate, Estimator, Spread
from oryxnb._metrics.grid import Grid, estimator_of
from oryxnb._metrics.reading import Reading, read
from oryxnb._stats.intervals import ALPHA, Mask, holm

if TYPE_CHECKING:
    from oryxnb._metrics.result_data import ResultData

Untested = Literal["unchanged", "picked"]
BudgetState = Literal["unmeasured", "unbudgeted", "broken", "not demonstrated", "held"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The paired difference `arm - versus` on one metric or preference.

    Attributes:
        p: The difference's p-value, Holm-adjusted over its family of comparisons, or multiplied by `tries` if more.
        tries: The number of tries that the test of a gain allows for. It is 1 for a loss, and on a first try.
        discounted: Whether the difference would be significant but for those tries.
        gain: The difference, signed so that more is better.
        untested: Why no test was made: the arm is "unchanged" from `versus`, or the cases were "picked".
    """

    arm: str
    versus: str
    difference: Difference
    p: float
    significant: bool
    gain: float
    untested: Untested | None = None
    tries: int = 1
    discounted: bool = False

    @property
    def may_be_luck(self) -> bool:
        return self.discounted and self.gain > 0

    @property
    def better(self) -> bool:
        return self.significant and self.gain > 0

    @property
    def worse(self) -> bool:
        return self.significant and self.gain < 0

    def from_side_of(self, arm: str) -> "Comparison":
        """Return this comparison from the side of `arm`, which must be one of its two arms."""
        if arm == self.arm:
            return self
        gap = self.difference
        opposite = gap._replace(value=-gap.value, low=-gap.high, high=-gap.low)
        return replace(self, arm=arm, versus=self.arm, difference=opposite, gain=-self.gain)


def comparisons_of(
    data: "ResultData",
    differences: Mapping[tuple[str, str], Difference],
    direction: int = 1,
    is_significant: Callable[[tuple[str, str], float, int], bool] = lambda _, p, tries: p < ALPHA,
    *,
    symmetric: bool = False,
    others: Sequence[Sequence[float]] = (),
) -> list[Comparison]:
    """Test a family of differences, keyed by (arm, versus), with Holm's adjustment, and gains also for the tries.

    Args:
        is_significant: Takes a pair, its adjusted p-value, and the tries to allow for.
        symmetric: Whether a pair's order means nothing, so that a lead of any arm but the baseline is a gain.
        others: The p-values of each other measure in the family.
    """
    unchanged = {pair for pair in data.pairs if pair[0] in data.settings.unchanged}
    default: Untested | None = "picked" if data.picked else None
    untested: list[Untested | None] = ["unchanged" if pair in unchanged else default for pair in differences]
    tested = [math.nan if why else gap.p for gap, why in zip(differences.values(), untested, strict=True)]
    adjusted = holm(np.concatenate([tested, *others]))[: len(tested)].tolist()
    comparisons = []
    for ((arm, versus), difference), holm_p, why in zip(differences.items(), adjusted, untested, strict=True):
        gain = direction * difference.value
        is_gain = (gain > 0 and arm != data.baseline) or (symmetric and gain < 0 and versus != data.baseline)
        tries = data.tries.factor if is_gain and not why else 1
        chances = tries * (1 + len(others)) if tries > 1 else 1  # Each try could have gained on any of the measures.
        p = max(holm_p, min(chances * difference.p, 1.0))
        significant = not why and is_significant((arm, versus), p, tries)
        comparisons.append(
            Comparison(
                arm=arm,
                versus=versus,
                difference=difference,
                p=difference.p if why == "unchanged" else p,
                significant=significant,
                gain=gain,
                untested=why,
                tries=tries,
                discounted=tries > 1 and not significant and is_significant((arm, versus), holm_p, 1),
            )
        )
    return comparisons


class Measure:
    """One metric's estimates and comparisons in a result.

    Attributes:
        is_rate: Whether it is estimated as a rate, which includes F1.
        estimator: Computes its estimates and differences, also by slice.
    """

    def __init__(self, data: "ResultData", metric: MetricSpec, reading: Reading | None = None) -> None:
        self.data, self.metric, self.name = data, metric, metric.label
        self.is_guardrail = data.settings.is_only_guardrail(metric)
        self.reading = reading or read(metric, data.df, data.facts, guardrail=self.is_guardrail)
        self.is_rate = self.reading.is_rate
        self.estimator = estimator_of(metric, self.reading, data.layout)
        self.estimates = {arm: self.estimator.estimates(index)[0] for index, arm in enumerate(data.arms)}
        self.unscored = {arm: int(n) for arm, n in data.per_arm(self.reading.unscored & data.counted).items()}

    @property
    def is_secondary(self) -> bool:
        """Whether the metric is a later entry of `metric=`, and neither the main metric nor a guardrail."""
        settings = self.data.settings
        return self.metric in settings.beside and self.metric not in (settings.metric, *settings.guardrails)

    @property
    def is_share(self) -> bool:
        """Whether it is shown in percent and points: a rate, or the mean share of fields that are right."""
        return self.is_rate or self.reading.is_field_share

    @property
    def is_pass_rate(self) -> bool:
        """Whether it is the share of outputs that pass, which early stopping, pass^k and a judge's correction need."""
        return self.is_rate and self.metric.statistic is None

    @cached_property
    def grid(self) -> Grid:
        """The mean of the rows' values, by arm and case. Only for a rate or a mean is that also the estimator."""
        if isinstance(self.estimator, Grid):
            return self.estimator
        return self.data.grid(self.reading.values, self.data.counted, is_rate=self.is_rate)

    @cached_property
    def cases_differ_by_arm(self) -> bool:
        """Whether the arms differ in which cases count, as they do where `where` depends on the output."""
        measured = self.estimator.repeats > 0
        return bool((measured.any(axis=0) & (self.estimator.known & ~measured).any(axis=0)).any())

    @cached_property
    def failure_threshold(self) -> float:
        """The threshold past which a row counts as a failure. NaN if nothing was measured.

        For amounts it is the budget, else the middle of the scale, else where the worst quarter begins.
        An output with any wrong field is a failure.
        """
        metric, values = self.metric, self.reading.values[~np.isnan(self.reading.values)]
        if self.is_rate:
            return 0.5
        if self.reading.is_field_share:
            return 1.0
        if metric.budget is not None:
            return metric.budget
        if metric.scale is not None:
            return sum(metric.scale) / 2
        if not len(values):
            return math.nan
        gains = metric.direction * values
        # Many rows may share the value at the quartile, so the threshold is the next better value.
        better = gains[gains > np.quantile(gains, 0.25, method="lower")]
        return float(metric.direction * (better.min() if len(better) else gains.min()))

    @cached_property
    def failed(self) -> Mask:
        """The rows with the bad outcome, synthetic ones included. An unscored row is never one."""
        return (self.metric.direction * (self.reading.values - self.failure_threshold) < 0) & ~self.data.excluded

    @cached_property
    def ranked(self) -> list[str]:
        """The measured arms, best first. Arms that a race dropped come last, in reverse order of dropping."""
        dropped = self.data.facts.dropped

        def rank(arm: str) -> tuple[float, float]:
            return -dropped.get(arm, math.inf), -self.metric.direction * self.estimates[arm].value

        return sorted((arm for arm, estimate in self.estimates.items() if estimate.n), key=rank)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.compare(self.estimator)

    def differences(self, estimator: Estimator) -> dict[tuple[str, str], Difference]:
        return {pair: estimator.differences(*map(self.data.arms.index, pair))[0] for pair in self.data.pairs}

    def compare(self, estimator: Estimator) -> list[Comparison]:
        """Test the result's pairs of arms on an estimator."""
        is_significant = partial(self._significant, is_observed=estimator is self.estimator)
        return comparisons_of(self.data, self.differences(estimator), self.metric.direction, is_significant)

    def _significant(self, pair: tuple[str, str], p: float, tries: int, *, is_observed: bool) -> bool:
        test = self.data.facts.sequential
        if test is None or self.metric != self.data.settings.metric:
            return p < ALPHA
        if test.stopped and is_observed:
            needed = max(test.threshold, tries / ALPHA)  # The inverse of an e-value is a p-value.
            return any({a, b} == set(pair) and e >= needed for a, b, e in test.evidence)
        return p < test.final_alpha

    def beats(self, leader: str, rival: str) -> bool:
        """Whether the leader is shown to be better than an arm that it was not compared with."""
        gap = self.estimator.differences(self.data.arms.index(leader), self.data.arms.index(rival))[0]
        # The leader was picked for its value, so correct for every pair of arms that could have differed.
        chances = max(math.comb(len(self.ranked), 2), self.data.tries.factor)
        return gap.p < ALPHA / chances and self.metric.direction * gap.value > 0

    def spread(self, comparison: Comparison) -> Spread:
        return self.estimator.spread(self.data.arms.index(comparison.arm), self.data.arms.index(comparison.versus))

    def lost_cases(self, comparison: Comparison) -> tuple[str, ...]:
        return self.data.case_names_of(self.worse_cases(comparison.arm, comparison.versus))

    @cached_property
    def missing(self) -> Mask:
        """The unscored rows that a retry could score, unlike those that were declined or had an unusable reply."""
        data = self.data
        on_purpose = self.metric.is_human_rated or any(s.declined or s.skipped for s in data.evaluators_of(self.metric))
        failed = data.errored | (cells.crashed(data.df) & (not self.metric.is_human_rated))
        return self.reading.unscored & data.counted & ~data.bad_replies & (failed | (not on_purpose))

    def unscored_against(self, arm: str, versus: str) -> tuple[Mask, Mask]:
        """The unscored rows of `arm`, and of `versus`, that could make `arm` look better than it is.

        A case that neither arm has a value for favours neither.
        """
        data, known = self.data, self.estimator.known
        # The rest of a random sample hides nothing, and an unusable reply does not break a guardrail.
        unscored = (
            self.missing if self.metric.is_human_rated or self.is_guardrail else self.reading.unscored & data.counted
        )
        either = (known[data.arms.index(arm)] | known[data.arms.index(versus)])[data.case_codes]
        return unscored & data.rows_of(arm) & either, self.missing & data.rows_of(versus) & either

    def pessimistic(self, comparison: Comparison) -> tuple[Comparison, Mask]:
        """Redo a comparison with both arms' unscored rows counted against its `arm`. Also return those rows."""
        failed, passed = self.unscored_against(comparison.arm, comparison.versus)
        rows = failed | passed
        if not rows.any() or not self.estimates[comparison.arm].n:
            return comparison, rows
        return self.compare(self.estimator_assuming(failed, passed))[self.comparisons.index(comparison)], rows

    def estimator_assuming(self, failed: Mask, passed: Mask | None = None) -> Estimator:
        """Build an estimator in which the `failed` rows have the worst value, and the `passed` rows the best.

        For an amount, these are the worst and the best observed values.
        """
        sign = self.metric.direction
        gains = sign * (np.array([0.0, 1.0]) if self.is_rate else self.reading.values[self.data.counted])
        reading = self.reading.with_value(failed, sign * float(np.fmin.reduce(gains, initial=np.nan)))
        if passed is not None:
            reading = reading.with_value(passed, sign * float(np.fmax.reduce(gains, initial=np.nan)))
        return estimator_of(self.metric, reading, self.data.layout)

    def worse_cases(self, arm: str, versus: str) -> Mask:
        """The cases on which `arm` did worse than `versus`.

        A case that counts in only one of the arms is included if it fails in `arm`, or passes in `versus`.
        """
        indices = [self.data.arms.index(arm), self.data.arms.index(versus)]
        arm_means, versus_means = np.nan_to_num(self.grid.means[indices], nan=self.failure_threshold)
        worse: Mask = self.metric.direction * (arm_means - versus_means) < -self.grid.scale * 1e-12
        return worse & self.estimator.compared(*indices)

    def budget_state(self, arm: str) -> BudgetState:
        return budget_state(self.estimates[arm], self.metric)


def budget_state(estimate: Estimate, metric: MetricSpec) -> BudgetState:
    """Compare an estimate with the metric's budget. "held" requires the whole interval to be within it."""
    if not estimate.n:
        return "unmeasured"
    if metric.budget is None:
        return "unbudgeted"
    sign = metric.direction
    if sign * estimate.value < sign * metric.budget and not math.isclose(estimate.value, metric.budget):
        return "broken"
    return "held" if min(sign * estimate.low, sign * estimate.high) >= sign * metric.budget else "not demonstrated"
