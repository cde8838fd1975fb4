"""Rules on budgets that are broken, or not yet demonstrated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import budget_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import power
from oryxnb._ui.numbers import count
from oryxnb._verdict.findings import Finding, GateEffect, is_attainable, row_fields


@dataclass(frozen=True, kw_only=True)
class OverBudget(Finding):
    estimate: Estimate
    budget: float

    def sentence(self, data: ResultData) -> str:
        measure = self.measure(data)
        scale, side = scale_of(measure), "under its floor" if measure.metric.higher_is_better else "over budget"
        figures = f"{estimate_text(scale, self.estimate)} against {budget_text(scale, measure.metric)}"
        return f"{data.title(self.arm)} is {side} on {self.metric}: {figures}."

    def obstacle(self, data: ResultData) -> str:
        return f"{data.title(self.arm)} breaks its budget on {self.metric}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return budget_effect(self, data)


def budget_effect(finding: Finding, data: ResultData) -> GateEffect:
    """A broken budget fails the gate, unless the arm is a baseline."""
    return None if finding.arm in data.reference_arms else "fail"


@dataclass(frozen=True, kw_only=True)
class NotDemonstrated(Finding):
    estimate: Estimate
    budget: float
    clean_cases: int | None

    def sentence(self, data: ResultData) -> str:
        measure = self.measure(data)
        scale, more = scale_of(measure), self.clean_cases
        text = (
            f"For {data.title(self.arm)}, {self.metric} of {budget_text(scale, measure.metric)} is not demonstrated: "
            f"{estimate_text(scale, self.estimate)}."
        )
        if more and is_attainable(more, self.estimate.n_clusters):
            text += f" {count(more, 'more clean case')} would show it."
        return text


def _clean_cases_needed(measure: Measure, estimate: Estimate, budget: float) -> int | None:
    """Return how many more passing cases would demonstrate a budget. Each cluster counts as one observation."""
    if not measure.is_pass_rate:
        return None
    data, is_floor = measure.data, measure.metric.higher_is_better
    ceiling, share = (1 - budget, 1 - estimate.value) if is_floor else (budget, estimate.value)
    cluster_size = len(data.cases_in(data.counted)) / data.n_clusters if data.cluster else 1
    units = math.ceil(estimate.n_clusters / cluster_size)
    more = power.clean_cases_needed(ceiling, units, share * units)
    return more and math.ceil(more * cluster_size)


def budgets(data: ResultData) -> Iterator[Finding]:
    for measure in data.deciding:
        metric = measure.metric
        if (budget := metric.budget) is None:
            continue
        for arm, estimate in measure.estimates.items():
            state = measure.budget_state(arm)
            if state == "broken":
                failed = measure.failed & data.rows_of(arm) & data.counted
                yield OverBudget(
                    level="serious",
                    blocks=True,
                    arm=arm,
                    metric=metric.label,
                    **row_fields(data, failed),
                    estimate=estimate,
                    budget=budget,
                )
            elif state == "not demonstrated":
                clean = _clean_cases_needed(measure, estimate, budget)
                yield NotDemonstrated(
                    level="warning", arm=arm, metric=metric.label, estimate=estimate, budget=budget, clean_cases=clean
                )
