"""A frame with its settings, and the figures that follow from them. Each is computed once, when first used."""

import math
import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from oryxnb._analysis.metrics import cells
from oryxnb._analysis.metrics.estimator import Difference, Estimate, Estimator, Layout
from oryxnb._analysis.metrics.grid import Grid, estimator_of
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._analysis.metrics.reading import Reading, read
from oryxnb._analysis.metrics.score_columns import score_metrics
from oryxnb._analysis.metrics.settings import Settings
from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, BaselineError, SetupError, did_you_mean
from oryxnb._core.run_info import ScorerInfo
from oryxnb._core.shared_text import SharedText
from oryxnb._stats.intervals import ALPHA, Floats, Mask, holm, totals
from oryxnb._stats.sampling import Sampling

T = TypeVar("T")
Untested = Literal["unchanged", "picked"]
BudgetState = Literal["unmeasured", "unbudgeted", "broken", "not demonstrated", "held"]

# An arm's name that says nothing by itself, perhaps after the name of one of several combined results.
_VALUE = re.compile(r"(?P<result>\w+: )?(?P<value>-?[\d.]+(e[+-]?\d+)?|True|False|None)")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The paired difference `arm - versus` on one metric.

    Attributes:
        p: The difference's p, Holm-adjusted over the comparisons that were made with it.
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

    @property
    def better(self) -> bool:
        return self.significant and self.gain > 0

    @property
    def worse(self) -> bool:
        return self.significant and self.gain < 0


class ResultData:
    """One result's rows, indexed by arm and case.

    Attributes:
        counted: The rows behind the headline figures: not synthetic, held out, or past an early stop.
    """

    def __init__(self, df: pd.DataFrame, settings: Settings) -> None:
        if not isinstance(df, pd.DataFrame):
            raise ArgumentError(f"A result is built from a pandas DataFrame, not {type(df).__name__}.")
        if df.columns.has_duplicates:
            raise SetupError(f"The frame has two columns called {df.columns[df.columns.duplicated()][0]!r}.")
        self.df, self.settings, self.facts = df, settings, settings.facts
        self.arm_codes, self.arms = cells.names(df, column_names.ARM, self.facts.arms)
        self.case_codes, self.cases = cells.names(df, column_names.CASE)
        self._found: dict[Callable[[ResultData], Any], Any] = {}
        self.baseline = settings.baseline
        if self.baseline is None and "baseline" in self.arms:
            self.baseline = "baseline"
        if self.baseline is not None and self.arms and self.baseline not in self.arms:
            raise BaselineError(
                f"The baseline {self.baseline!r} is not one of the arms {self.arms}."
                + did_you_mean(self.baseline, self.arms)
            )

    def once(self, find: Callable[["ResultData"], T]) -> T:
        """`find(self)`, computed when it is first asked for."""
        if find not in self._found:
            self._found[find] = find(self)
        found: T = self._found[find]
        return found

    def title(self, arm: str | None) -> str:
        """An arm's name for a sentence. One that is only a value is named with its axis, as in "k=50"."""
        return "" if arm is None else self._titles.get(arm, arm)

    @cached_property
    def _titles(self) -> dict[str, str]:
        return _with_axis(self)

    def retitled(self, titles: dict[str, str]) -> "ResultData":
        """The same figures, with these arms called otherwise."""
        same = copy(self)
        same._titles = self._titles | titles
        return same

    @property
    def picked(self) -> bool:
        """Whether the cases were picked from a larger set, so that no difference on them can be tested."""
        return self.facts.subset is not None and not self.facts.subset.random

    @cached_property
    def n_clusters(self) -> int:
        """The independent units behind the figures: clusters, or else cases."""
        return int(self.layout.sampling.units(totals(self.case_codes, len(self.cases), self.counted) > 0)[0])

    @cached_property
    def case_places(self) -> dict[str, int]:
        """The code of each case, by name."""
        return {name: code for code, name in enumerate(self.cases)}

    @cached_property
    def holdout(self) -> Mask:
        return cells.flag(self.df, column_names.HOLDOUT)

    @cached_property
    def synthetic(self) -> Mask:
        return cells.flag(self.df, column_names.SYNTHETIC) & ~self.holdout

    @cached_property
    def set_aside(self) -> Mask:
        """The rows that no view counts: those held out, and those of cases that were under way at an early stop."""
        late = set(self.facts.sequential.unused_cases if self.facts.sequential else ())
        is_late: Mask = np.array([name in late for name in self.cases], dtype=bool)[self.case_codes]
        return self.holdout | is_late

    @cached_property
    def counted(self) -> Mask:
        return ~(self.synthetic | self.set_aside)

    @cached_property
    def errored(self) -> Mask:
        return cells.errored(self.df) & ~self.holdout

    @cached_property
    def bad_replies(self) -> Mask:
        """The rows whose call raised an exception that `count_as_wrong` names."""
        return cells.bad_replies(self.df, self.facts) & ~self.holdout

    @cached_property
    def shared_input(self) -> SharedText | None:
        """The input field whose long texts the cases share, unless `cluster=` was given."""
        if self.settings.cluster is not None or self.df.empty:
            return None
        return cells.shared_input(self.df, self.facts, self.case_codes, self.settings.shared_column)

    @cached_property
    def _clustered_by(self) -> str | SharedText | None:
        if (shared := self.shared_input) and (shared.makes_clusters or self.settings.shared_column):
            return shared
        return self.settings.cluster or None

    @property
    def cluster(self) -> str | None:
        """The name of the metadata key or input field whose cases count as clusters."""
        return by.field if isinstance(by := self._clustered_by, SharedText) else by

    @cached_property
    def layout(self) -> Layout:
        """The counted rows, by arm, case and cluster."""
        clusters = cells.clusters(self.df, self.case_codes, self._clustered_by)
        return Layout(
            arms=self.arm_codes,
            cases=self.case_codes,
            n_arms=len(self.arms),
            counted=self.counted,
            sampling=Sampling.whole(len(self.cases), clusters),
        )

    @cached_property
    def measures(self) -> list["Measure"]:
        """Every metric's figures, in the order shown. With no metric, those of every score column."""
        return [Measure(self, metric) for metric in (*score_metrics(self.df, self.settings), *self.settings.metrics)]

    @cached_property
    def deciding(self) -> list["Measure"]:
        """The figures of the metrics and the guardrails, without their coverages."""
        by_label = {measure.metric.label: measure for measure in self.measures}
        return [by_label[metric.label] for metric in self.settings.deciding]

    @property
    def main(self) -> "Measure | None":
        return self.deciding[0] if self.settings.metric else None

    def breaks(self, arm: str) -> list["Measure"]:
        """The metric and the guardrails whose budgets this arm breaks."""
        return [measure for measure in self.deciding if measure.budget_state(arm) == "broken"]

    @cached_property
    def contenders(self) -> list[str]:
        """The measured arms that could be chosen, best first: they break no budget, and no race dropped them."""
        ranked = self.main.ranked if self.main else []
        return [arm for arm in ranked if not self.breaks(arm) and arm not in self.facts.dropped]

    @property
    def leader(self) -> str | None:
        """The best of the contenders or, where there is none, of all the measured arms."""
        return next(iter(self.contenders or (self.main.ranked if self.main else [])), None)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The comparisons to make: every arm with the baseline, or else the two best arms.

        Those are the two best contenders. A lone contender is compared with the best of the rest.
        """
        if self.settings.pairs:
            return list(self.settings.pairs)
        if self.baseline is not None:
            return [(arm, self.baseline) for arm in self.arms if arm != self.baseline]
        ranked = self.main.ranked if self.main else []
        chosen = sorted(ranked, key=lambda arm: arm not in self.contenders)[:2]
        chosen.sort(key=ranked.index)
        return [(chosen[0], chosen[1])] if len(chosen) == 2 else []

    @property
    def reference(self) -> str:
        """What the differences are from, by name."""
        return self.settings.reference or next((versus for _, versus in self.pairs), "")

    @cached_property
    def yardsticks(self) -> set[str]:
        """The arms that are only there to be compared with, so that their faults hold up no change."""
        return set(self.arms) - {arm for arm, _ in self.pairs} if self.baseline is not None and self.pairs else set()

    def scorers_of(self, metric: MetricSpec) -> list[ScorerInfo]:
        """The evaluators behind a metric's column. A function could read any, so it is taken to read the judges."""
        if not isinstance(metric.column, str):
            return [scorer for scorer in self.facts.scorers if scorer.billed]
        return [scorer for scorer in self.facts.scorers if metric.column in (scorer.name, *scorer.columns)]

    def judge_of(self, metric: MetricSpec) -> str | None:
        """A short fingerprint of those evaluators, if they have one."""
        return "".join(scorer.fingerprint[:12] for scorer in self.scorers_of(metric)) or None

    def grid(self, values: Floats, rows: Mask, *, is_rate: bool) -> Grid:
        """Gather a value per row into arms by cases, using only `rows`."""
        return Grid.of(values, replace(self.layout, counted=rows), is_rate=is_rate)

    def per_arm(self, values: Floats | Mask) -> dict[str, float]:
        """Each arm's sum of a value per row."""
        return dict(zip(self.arms, totals(self.arm_codes, len(self.arms), values).tolist(), strict=True))

    def rows_of(self, arm: str) -> Mask:
        return np.equal(self.arm_codes, self.arms.index(arm))

    def arms_in(self, rows: Mask) -> tuple[str, ...]:
        """The arms that have one of these rows."""
        return tuple(arm for arm, count in self.per_arm(rows).items() if count)

    def cases_in(self, rows: Mask) -> tuple[str, ...]:
        """The names of the cases that have one of these rows."""
        return self.named(totals(self.case_codes, len(self.cases), rows) > 0)

    def named(self, cases: Mask) -> tuple[str, ...]:
        """The names of the cases that a mask over cases selects."""
        return tuple(self.cases[code] for code in np.flatnonzero(cases).tolist())


def _with_axis(data: ResultData) -> dict[str, str]:
    values = {arm: found for arm in data.arms if (found := _VALUE.fullmatch(arm))}
    axes = [axis for axis in data.facts.axes if axis in data.df]
    if values and len(axes) > 1:  # Arms take their names from the only axis that varies.
        axes = [axis for axis in axes if len(set(map(str, data.df[axis].tolist()))) > 1]
    if len(axes) != 1:
        return {}
    return {arm: f"{found['result'] or ''}{axes[0]}={found['value']}" for arm, found in values.items()}


class Measure:
    """One metric's headline figures in a result.

    Attributes:
        is_rate: Whether its figures read as percentages, as an F1's do too.
        estimator: What gives its estimates and differences, also by slice.
    """

    def __init__(self, data: ResultData, metric: MetricSpec) -> None:
        self.data, self.metric = data, metric
        self.is_guardrail = data.settings.guards(metric)
        self.reading: Reading = read(metric, data.df, data.facts, guardrail=self.is_guardrail)
        self.is_rate = self.reading.is_rate
        self.estimator = estimator_of(metric, self.reading, data.layout)
        self.estimates = {arm: self.estimator.estimates(place)[0] for place, arm in enumerate(data.arms)}
        self.unscored = {arm: int(n) for arm, n in data.per_arm(self.reading.unscored & data.counted).items()}

    @property
    def is_beside(self) -> bool:
        """Whether it is only one of the later entries of `metric=`."""
        settings = self.data.settings
        return self.metric in settings.beside and self.metric not in (settings.metric, *settings.guardrails)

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
    def selective(self) -> bool:
        """Whether the arms differ in which cases count, as they do where `where` depends on the output."""
        measured = self.estimator.repeats > 0
        return bool((measured.any(axis=0) & (self.estimator.known & ~measured).any(axis=0)).any())

    @cached_property
    def failure_line(self) -> float:
        """The value on whose wrong side a row has the bad outcome. NaN if nothing was measured.

        For amounts it is the budget, else the middle of the scale, else where the worst quarter begins.
        """
        metric, values = self.metric, self.reading.values[~np.isnan(self.reading.values)]
        if self.is_rate:
            return 0.5
        if metric.budget is not None:
            return metric.budget
        if metric.scale is not None:
            return sum(metric.scale) / 2
        if not len(values):
            return math.nan
        gains = metric.direction * values
        # Many rows may share the value at the quartile, so the line is drawn at the next better one.
        better = gains[gains > np.quantile(gains, 0.25, method="lower")]
        return float(metric.direction * (better.min() if len(better) else gains.min()))

    @cached_property
    def failed(self) -> Mask:
        """The rows with the bad outcome, synthetic ones included. An unscored row is never one."""
        return (self.metric.direction * (self.reading.values - self.failure_line) < 0) & ~self.data.set_aside

    @cached_property
    def ranked(self) -> list[str]:
        """The measured arms, best first. Those that a race dropped come last, and the first to go last of all."""
        dropped = self.data.facts.dropped

        def rank(arm: str) -> tuple[float, float]:
            return -dropped.get(arm, math.inf), -self.metric.direction * self.estimates[arm].value

        return sorted((arm for arm, estimate in self.estimates.items() if estimate.n), key=rank)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.compare(self.estimator)

    def compare(self, estimator: Estimator) -> list[Comparison]:
        """Test the result's pairs of arms on an estimator."""
        data = self.data
        differences = [estimator.differences(*map(data.arms.index, pair))[0] for pair in data.pairs]
        untested: list[Untested | None] = [
            "unchanged" if arm in data.settings.unchanged else "picked" if data.picked else None
            for arm, _ in data.pairs
        ]
        tested = [math.nan if why else each.p for each, why in zip(differences, untested, strict=True)]
        adjusted = holm(np.array(tested, dtype=np.float64)).tolist()
        on_own_data = estimator is self.estimator
        return [
            Comparison(
                arm=arm,
                versus=versus,
                difference=difference,
                p=difference.p if why == "unchanged" else p,
                significant=not why and self._significant({arm, versus}, p, on_own_data=on_own_data),
                gain=self.metric.direction * difference.value,
                untested=why,
            )
            for (arm, versus), difference, p, why in zip(data.pairs, differences, adjusted, untested, strict=True)
        ]

    def _significant(self, pair: set[str], p: float, *, on_own_data: bool) -> bool:
        test = self.data.facts.sequential
        if test is None or self.metric != self.data.settings.metric:
            return p < ALPHA
        if test.stopped and on_own_data:
            return any({a, b} == pair and e >= test.threshold for a, b, e in test.evidence)
        return p < test.final_alpha

    @cached_property
    def missing(self) -> Mask:
        """The unscored rows that another try could score, unlike a declined one or an unusable reply."""
        data = self.data
        on_purpose = self.metric.by_people or any(s.declined or s.skipped for s in data.scorers_of(self.metric))
        failed = data.errored | (cells.crashed(data.df) & (not self.metric.by_people))
        return self.reading.unscored & data.counted & ~data.bad_replies & (failed | (not on_purpose))

    def unscored_against(self, arm: str, versus: str) -> tuple[Mask, Mask]:
        """The rows that could hide `arm` being worse than it looks beside `versus`: its own, and those of `versus`.

        A case that neither arm has a value for favours neither.
        """
        data, known = self.data, self.estimator.known
        # The rest of a random sample hides nothing, and an unusable reply does not break a guardrail.
        own = self.missing if self.metric.by_people or self.is_guardrail else self.reading.unscored & data.counted
        either = (known[data.arms.index(arm)] | known[data.arms.index(versus)])[data.case_codes]
        return own & data.rows_of(arm) & either, self.missing & data.rows_of(versus) & either

    def pessimistic(self, comparison: Comparison) -> tuple[Comparison, Mask]:
        """A comparison once unscored rows count against its arm, on both sides; and those rows."""
        failed, passed = self.unscored_against(comparison.arm, comparison.versus)
        rows = failed | passed
        if not rows.any() or not self.estimates[comparison.arm].n:
            return comparison, rows
        return self.compare(self.assuming(failed, passed))[self.comparisons.index(comparison)], rows

    def assuming(self, failed: Mask, passed: Mask | None = None) -> Estimator:
        """The estimator that there would be if some rows had the worst value, and others the best.

        For an amount, those are the worst and the best that were seen.
        """
        sign = self.metric.direction
        seen = sign * (np.array([0.0, 1.0]) if self.is_rate else self.reading.values[self.data.counted])
        reading = self.reading.with_value(failed, sign * float(np.fmin.reduce(seen, initial=np.nan)))
        if passed is not None:
            reading = reading.with_value(passed, sign * float(np.fmax.reduce(seen, initial=np.nan)))
        return estimator_of(self.metric, reading, self.data.layout)

    def worse_cases(self, arm: str, versus: str) -> Mask:
        """The cases on which `arm` did worse than `versus`.

        A case that counts in only one of them is one if it fails in `arm`, or passes in `versus`.
        """
        places = [self.data.arms.index(arm), self.data.arms.index(versus)]
        ours, theirs = np.nan_to_num(self.grid.means[places], nan=self.failure_line)
        worse: Mask = self.metric.direction * (ours - theirs) < -self.grid.scale * 1e-12
        return worse & self.estimator.compared(*places)

    def budget_state(self, arm: str) -> BudgetState:
        return budget_state(self.estimates[arm], self.metric)


def budget_state(estimate: Estimate, metric: MetricSpec) -> BudgetState:
    """Where an estimate stands. "held" needs the whole interval inside the budget."""
    if not estimate.n:
        return "unmeasured"
    if metric.budget is None:
        return "unbudgeted"
    sign = metric.direction
    if sign * estimate.value < sign * metric.budget and not math.isclose(estimate.value, metric.budget):
        return "broken"
    return "held" if min(sign * estimate.low, sign * estimate.high) >= sign * metric.budget else "not demonstrated"
