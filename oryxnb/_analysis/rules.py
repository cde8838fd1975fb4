"""The rules of a verdict, one function each, and who wins by them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from oryxnb._analysis import accounting, judge_rules
from oryxnb._analysis import findings as f
from oryxnb._analysis.slices import slice_findings
from oryxnb._analysis.study import Comparison, Measure, Study
from oryxnb._stats import power


def unmeasured(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        label, absent = measure.metric.label, measure.reading.absent
        lacking = [arm for arm, estimate in measure.estimates.items() if not estimate.n]
        # An arm that was never measured could be the best, so it stands in the way of every other.
        for arm in [None] if len(lacking) == len(study.arms) else lacking:
            yield f.NotMeasured(level="serious", blocks=True, arm=arm, metric=label, absent=absent)


def budgets(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        metric = measure.metric
        if (budget := metric.budget) is None:
            continue
        for arm, estimate in measure.estimates.items():
            state = measure.budget_state(arm)
            if state == "broken":
                bad = (metric.direction * (measure.reading.values - budget) < 0) & study.rows_of(arm) & study.counted
                yield f.OverBudget(
                    level="serious",
                    blocks=True,
                    arm=arm,
                    metric=metric.label,
                    cases=study.cases_in(bad),
                    estimate=estimate,
                    budget=budget,
                )
            elif state == "not demonstrated":
                ceiling, share = (
                    (1 - budget, 1 - estimate.value) if metric.higher_is_better else (budget, estimate.value)
                )
                cases = estimate.n_clusters
                clean = power.clean_cases_needed(ceiling, cases, share * cases) if measure.is_rate else None
                yield f.NotDemonstrated(
                    level="warning", arm=arm, metric=metric.label, estimate=estimate, budget=budget, clean_cases=clean
                )


def regressions(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        for comparison in measure.comparisons:
            if comparison.worse:
                gaps = np.subtract(
                    *(measure.grid.means[study.arms.index(a)] for a in (comparison.arm, comparison.versus))
                )
                yield f.Regression(
                    level="serious" if measure is study.main else "warning",
                    arm=comparison.arm,
                    metric=measure.metric.label,
                    cases=study.named(measure.metric.direction * gaps < 0),
                    comparison=comparison,
                )


def _what_would_settle(measure: Measure, comparison: Comparison) -> f.Undecided:
    arms, rate = [measure.study.arms.index(arm) for arm in (comparison.arm, comparison.versus)], measure.is_rate
    (variance, within), cases, delta = measure.grid.variances(*arms), comparison.difference.n_clusters, comparison.gain
    detectable = more = repeats = None
    if not math.isnan(variance) and (rate or variance > 0):
        # Arms that never disagreed have not shown that they cannot: allow the interval's two extra cases.
        detectable = power.detectable(cases, variance or 2 / (cases + 2), rate=rate)
        if abs(delta) > 0:
            needed = power.cases_needed(delta, variance) if rate else power.cases_needed_for_mean(delta, variance)
            more = max(needed - cases, 1)
            factor = power.repeats_factor(delta, cases, variance, within, rate=rate)
            now = int(measure.grid.repeats[arms].max())
            repeats = max(math.ceil(factor * now), now + 1) if factor else None
    return f.Undecided(
        arm=comparison.arm,
        metric=measure.metric.label,
        comparison=comparison,
        detectable=detectable,
        more_cases=more,
        repeats=repeats,
    )


def undecided(study: Study) -> Iterator[f.Finding]:
    if measure := study.main:
        for comparison in measure.comparisons:
            if not comparison.significant and comparison.difference.n_clusters:
                yield _what_would_settle(measure, comparison)


def fragile_lead(study: Study) -> Iterator[f.Finding]:
    """An arm may look better only because its hard cases went unscored."""
    if measure := study.main:
        for comparison in measure.comparisons:
            arm = comparison.arm
            if comparison.better and (worst := measure.pessimistic(arm)) and not worst.better:
                yield f.FragileLead(
                    level="serious",
                    blocks=True,
                    arm=arm,
                    metric=measure.metric.label,
                    cases=study.cases_in(measure.reading.unscored & study.counted & study.rows_of(arm)),
                    versus=comparison.versus,
                    rows=measure.unscored[arm],
                )


def saturation(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        values = {estimate.value for estimate in measure.estimates.values()}
        if not measure.is_rate or values not in ({0.0}, {1.0}):
            continue
        at_best = values == {float(measure.metric.higher_is_better)}
        inside = measure.budget_state(study.arms[0]) != "broken" if measure.metric.budget is not None else at_best
        if measure is study.main or not inside:
            lone = len(study.arms) == 1 and at_best
            yield f.Saturated(level="warning", metric=measure.metric.label, value=values.pop(), lone=lone)


def moved_denominator(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        repeats = measure.grid.repeats[[bool(estimate.n) for estimate in measure.estimates.values()]]
        if len(repeats) and not measure.metric.by_people and (moved := (repeats != repeats[0]).any(axis=0)).any():
            rows = {arm: estimate.n for arm, estimate in measure.estimates.items()}
            yield f.MovedDenominator(level="warning", metric=measure.metric.label, cases=study.named(moved), rows=rows)


def repeats(study: Study) -> Iterator[f.Finding]:
    if (measure := study.main) is None or not measure.is_rate:
        return
    for arm, means, tries in zip(study.arms, measure.grid.means, measure.grid.repeats, strict=True):
        if (tries > 1).any():
            passes = np.round(np.nan_to_num(means if measure.metric.higher_is_better else 1 - means) * tries)
            flipped = (passes > 0) & (passes < tries)
            yield f.Repeats(
                arm=arm,
                metric=measure.metric.label,
                cases=study.named(flipped),
                flip_share=float(flipped.sum() / (tries > 1).sum()),
                pass_k=tuple(power.pass_power(passes, tries)),
            )


# Within a level, findings are shown in this order.
RULES: list[Callable[[Study], Iterable[f.Finding]]] = [
    accounting.case_count,
    accounting.not_scored,
    accounting.evaluator_crashes,
    accounting.no_verdict,
    accounting.set_apart,
    unmeasured,
    regressions,
    budgets,
    fragile_lead,
    judge_rules.corrected_claims,
    judge_rules.alignment,
    judge_rules.within_noise,
    judge_rules.about_the_labels,
    undecided,
    saturation,
    moved_denominator,
    slice_findings,
    repeats,
    accounting.about_the_run,
    accounting.usage,
]


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """`obstacles` are the findings that keep the leading arm from a clean win."""

    study: Study
    findings: tuple[f.Finding, ...]
    obstacles: tuple[f.Finding, ...]
    winner: str | None


def judge(study: Study) -> Judgement:
    """With a baseline there is never a winner: mixed results need a written judgement."""
    order = get_args(f.Level)
    findings = sorted((found for rule in RULES for found in rule(study)), key=lambda found: order.index(found.level))
    measure = study.main
    leader = measure.ranked[0] if measure and measure.ranked else None

    def hinders(found: f.Finding) -> bool:
        unseen_rival = isinstance(found, f.NotMeasured) and measure is not None and found.metric == measure.metric.label
        return found.blocks and (found.arm in (None, leader) or unseen_rival)

    obstacles = tuple(filter(hinders, findings))
    leads = study.baseline is None and measure is not None and any(each.better for each in measure.comparisons)
    return Judgement(
        study=study, findings=tuple(findings), obstacles=obstacles, winner=leader if leads and not obstacles else None
    )
