"""A frame with its settings, and the figures that follow from them. Each is computed once, when first used."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.grid import Difference, Estimate, Grid
from oryxnb._analysis.metric import MetricSpec, Reading, read
from oryxnb._analysis.settings import Settings
from oryxnb._errors import ArgumentError, BaselineError, SetupError, did_you_mean
from oryxnb._facts import ScorerFacts
from oryxnb._stats.intervals import ALPHA, Floats, Mask, holm, totals

BudgetState = Literal["unmeasured", "unbudgeted", "broken", "not demonstrated", "held"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The paired difference `arm - versus` on one metric.

    Attributes:
        p: The difference's p, Holm-adjusted over the comparisons that were made with it.
        gain: The difference, signed so that more is better.
    """

    arm: str
    versus: str
    difference: Difference
    p: float
    significant: bool
    gain: float

    @property
    def better(self) -> bool:
        return self.significant and self.gain > 0

    @property
    def worse(self) -> bool:
        return self.significant and self.gain < 0


class Study:
    """One result's rows, indexed by arm and case.

    Attributes:
        counted: The rows behind the headline figures: neither synthetic nor held out.
    """

    def __init__(self, df: pd.DataFrame, settings: Settings) -> None:
        if not isinstance(df, pd.DataFrame):
            raise ArgumentError(f"A result is built from a pandas DataFrame, not {type(df).__name__}.")
        if df.columns.has_duplicates:
            raise SetupError(f"The frame has two columns called {df.columns[df.columns.duplicated()][0]!r}.")
        self.df, self.settings, self.facts = df, settings, settings.facts
        self.arm_codes, self.arms = cells.names(df, _columns.ARM, self.facts.arms)
        self.case_codes, self.cases = cells.names(df, _columns.CASE)
        self.baseline = settings.baseline
        if self.baseline is None and "baseline" in self.arms:
            self.baseline = "baseline"
        if self.baseline is not None and self.arms and self.baseline not in self.arms:
            raise BaselineError(
                f"The baseline {self.baseline!r} is not one of the arms {self.arms}."
                + did_you_mean(self.baseline, self.arms)
            )

    @cached_property
    def holdout(self) -> Mask:
        return cells.flag(self.df, _columns.HOLDOUT)

    @cached_property
    def synthetic(self) -> Mask:
        return cells.flag(self.df, _columns.SYNTHETIC) & ~self.holdout

    @cached_property
    def counted(self) -> Mask:
        return ~(self.synthetic | self.holdout)

    @cached_property
    def errored(self) -> Mask:
        return cells.errored(self.df) & ~self.holdout

    @cached_property
    def measures(self) -> list["Measure"]:
        """Every metric's figures, in the order shown."""
        return [Measure(self, metric) for metric in self.settings.metrics]

    @cached_property
    def judged(self) -> list["Measure"]:
        """The figures of the metric and the guardrails, without their coverages."""
        by_label = {measure.metric.label: measure for measure in self.measures}
        return [by_label[metric.label] for metric in self.settings.judged]

    @property
    def main(self) -> "Measure | None":
        return self.judged[0] if self.settings.metric else None

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The comparisons to make: every arm with the baseline, or else the leader with the runner-up."""
        if self.settings.pairs:
            return list(self.settings.pairs)
        if self.baseline is not None:
            return [(arm, self.baseline) for arm in self.arms if arm != self.baseline]
        ranked = self.main.ranked if self.main else []
        return [(ranked[0], ranked[1])] if len(ranked) > 1 else []

    @property
    def reference(self) -> str:
        """What the differences are from, by name."""
        return self.settings.reference or next((versus for _, versus in self.pairs), "")

    @cached_property
    def yardsticks(self) -> set[str]:
        """The arms that are only there to be compared with, so that their faults hold up no change."""
        return set(self.arms) - {arm for arm, _ in self.pairs} if self.baseline is not None and self.pairs else set()

    def scorers_of(self, metric: MetricSpec) -> list[ScorerFacts]:
        """The evaluators behind a metric's column. A function could read any, so it is taken to read the judges."""
        if not isinstance(metric.column, str):
            return [scorer for scorer in self.facts.scorers if scorer.billed]
        return [scorer for scorer in self.facts.scorers if metric.column in (scorer.name, *scorer.columns)]

    def judge_of(self, metric: MetricSpec) -> str | None:
        """A short fingerprint of those evaluators, if they have one."""
        return "".join(scorer.fingerprint[:12] for scorer in self.scorers_of(metric)) or None

    def grid(self, values: Floats, rows: Mask, *, is_rate: bool) -> Grid:
        """Gather a value per row into arms by cases, using only `rows`."""
        shape = len(self.arms), len(self.cases)
        return Grid.of(np.where(rows, values, np.nan), self.arm_codes, self.case_codes, shape, is_rate=is_rate)

    def per_arm(self, values: Floats | Mask) -> dict[str, float]:
        """Each arm's sum of a value per row."""
        return dict(zip(self.arms, totals(self.arm_codes, len(self.arms), values).tolist(), strict=True))

    def rows_of(self, arm: str) -> Mask:
        return np.equal(self.arm_codes, self.arms.index(arm))

    def cases_in(self, rows: Mask) -> tuple[str, ...]:
        """The names of the cases that have one of these rows."""
        return self.named(totals(self.case_codes, len(self.cases), rows) > 0)

    def named(self, cases: Mask) -> tuple[str, ...]:
        """The names of the cases that a mask over cases selects."""
        return tuple(self.cases[code] for code in np.flatnonzero(cases).tolist())


class Measure:
    """One metric's headline figures in a study."""

    def __init__(self, study: Study, metric: MetricSpec) -> None:
        self.study, self.metric = study, metric
        self.reading: Reading = read(metric, study.df, study.facts)
        self.is_rate = self.reading.is_rate
        self.grid = study.grid(self.reading.values, study.counted, is_rate=self.is_rate)
        self.estimates = {arm: self.grid.estimates(i)[0] for i, arm in enumerate(study.arms)}
        self.unscored = {arm: int(n) for arm, n in study.per_arm(self.reading.unscored & study.counted).items()}

    @cached_property
    def ranked(self) -> list[str]:
        """The measured arms, best first."""
        measured = [arm for arm, estimate in self.estimates.items() if estimate.n]
        return sorted(measured, key=lambda arm: -self.metric.direction * self.estimates[arm].value)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.compare(self.grid)

    def compare(self, grid: Grid) -> list[Comparison]:
        """Test the study's pairs of arms on `grid`."""
        study = self.study
        differences = [grid.differences(*map(study.arms.index, pair))[0] for pair in study.pairs]
        adjusted = holm(np.array([difference.p for difference in differences], dtype=np.float64)).tolist()
        return [
            Comparison(
                arm=arm,
                versus=versus,
                difference=difference,
                p=p,
                significant=self._significant({arm, versus}, p, on_own_data=grid is self.grid),
                gain=self.metric.direction * difference.value,
            )
            for (arm, versus), difference, p in zip(study.pairs, differences, adjusted, strict=True)
        ]

    def _significant(self, pair: set[str], p: float, *, on_own_data: bool) -> bool:
        test = self.study.facts.sequential
        if test is None or self.metric != self.study.settings.metric:
            return p < ALPHA
        if test.stopped and on_own_data:
            return any({a, b} == pair and e >= test.threshold for a, b, e in test.evidence)
        return p < test.final_alpha

    def pessimistic(self, arm: str) -> Comparison | None:
        """An arm's comparison once its unscored rows count as failures, or as the worst value seen."""
        rows = self.reading.unscored & self.study.counted & self.study.rows_of(arm)
        rows &= self.study.errored | (not self.metric.by_people)  # The rest of a random sample hides nothing.
        if not rows.any() or not self.estimates[arm].n:
            return None
        sign, values = self.metric.direction, self.reading.values
        worst = float(sign < 0) if self.is_rate else sign * np.nanmin(sign * values[self.study.counted])
        grid = self.study.grid(np.where(rows, worst, values), self.study.counted, is_rate=self.is_rate)
        return next((comparison for comparison in self.compare(grid) if comparison.arm == arm), None)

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


def guardrail_decided(df: pd.DataFrame, guardrail: MetricSpec, arms: tuple[str, ...] = ()) -> bool:
    """Whether every arm's interval lies wholly on one side of the guardrail's budget.

    A guardrail without a budget is decided once it is measured. `arms` adds those with no rows yet.
    """
    try:
        estimates = Measure(Study(df, Settings()), guardrail).estimates
    except cells.MissingColumn:
        return False
    budget = guardrail.budget
    return (
        bool(estimates)
        and set(arms) <= set(estimates)
        and all(
            e.n and (budget is None or not e.low < budget < e.high) and budget_state(e, guardrail) != "not demonstrated"
            for e in estimates.values()
        )
    )
