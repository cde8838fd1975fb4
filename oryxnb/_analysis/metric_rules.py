"""Rules about the figures."""

import math
from collections.abc import Iterator

import numpy as np

from oryxnb._analysis import findings as f
from oryxnb._analysis.slices import SliceRow
from oryxnb._analysis.study import Study
from oryxnb._stats import power
from oryxnb._stats.intervals import ALPHA, holm

_WEAKEST_SHOWN = 3


def not_measured(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        arms = [arm for arm in study.arms if not measure.estimates[arm].n]
        for arm in [None] if len(arms) == len(study.arms) else arms:
            yield f.NotMeasured(
                severity="serious", arm=arm, metric=measure.metric.label, absent=measure.reading.absent
            )


def budgets(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        metric = measure.metric
        for arm, estimate in measure.estimates.items():
            state = measure.budget_state(arm)
            if metric.budget is None or state not in ("broken", "not demonstrated"):
                continue
            clean, cases = None, ()
            if measure.is_rate:
                best = float(metric.higher_is_better)
                cases = study.named(np.abs(measure.grid.means[study.arms.index(arm)] - best) > 0)
                if state == "not demonstrated":
                    failures = abs(best - estimate.value) * estimate.n_clusters
                    clean = power.clean_cases_needed(abs(best - metric.budget), estimate.n_clusters, failures)
            yield f.Budget(
                severity="serious" if state == "broken" else "warning",
                arm=arm,
                metric=metric.label,
                cases=cases,
                state=state,
                estimate=estimate,
                budget=metric.budget,
                clean_cases=clean,
            )


def regressions(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        # A guardrail's budget, where it has one, says how much worse is too much.
        allowed = measure is not study.main and measure.metric.budget is not None
        for comparison in measure.comparisons:
            if comparison.worse:
                arm, versus = (
                    measure.grid.means[study.arms.index(a)] for a in (comparison.arm, comparison.versus)
                )
                yield f.Regression(
                    severity="warning" if allowed else "serious",
                    arm=comparison.arm,
                    metric=measure.metric.label,
                    cases=study.named(measure.metric.direction * (arm - versus) < 0),
                    comparison=comparison,
                )


def fragile_leads(study: Study) -> Iterator[f.Finding]:
    if (main := study.main) is None:
        return
    for comparison in main.comparisons:
        worst = main.pessimistic(comparison.arm) if comparison.better else None
        if worst and not worst.better:
            yield f.Fragile(
                severity="serious",
                arm=worst.arm,
                metric=main.metric.label,
                cases=study.cases_in(main.reading.unscored & study.counted & study.rows_of(worst.arm)),
                rows=main.unscored[worst.arm],
                comparison=worst,
            )


def unsettled(study: Study) -> Iterator[f.Finding]:
    if (main := study.main) is None:
        return
    for comparison in main.comparisons:
        delta, n = comparison.difference.value, comparison.difference.n_clusters
        if comparison.significant or not n:
            continue
        pair = [study.arms.index(comparison.arm), study.arms.index(comparison.versus)]
        variance, within = main.grid.variances(*pair)
        known = n > 1 and (main.is_rate or variance > 0)
        more = repeats = None
        if known and delta:
            needed = (power.cases_needed if main.is_rate else power.cases_needed_for_mean)(delta, variance)
            more = max(needed - n, 1)
            if factor := power.repeats_factor(delta, n, variance, within, rate=main.is_rate):
                now = int(main.grid.repeats[pair].max())
                repeats = max(math.ceil(now * factor), now + 1)
        yield f.Unsettled(
            arm=comparison.arm,
            metric=main.metric.label,
            comparison=comparison,
            detectable=power.detectable(n, variance, rate=main.is_rate) if known else None,
            more_cases=more,
            repeats=repeats,
        )


def saturation(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        values = {measure.estimates[arm].value for arm in measure.ranked}
        if not measure.is_rate or values not in ({0.0}, {1.0}):
            continue
        inside = measure.budget_state(measure.ranked[0]) in ("held", "not demonstrated")
        if measure is study.main or not inside:
            yield f.Saturated(metric=measure.metric.label, value=values.pop())


def moved_denominators(study: Study) -> Iterator[f.Finding]:
    for measure in study.judged:
        repeats = measure.grid.repeats[measure.grid.repeats.any(axis=1)]
        if (moved := (repeats != repeats[:1]).any(axis=0)).any():
            rows = {arm: estimate.n for arm, estimate in measure.estimates.items()}
            yield f.MovedDenominator(metric=measure.metric.label, cases=study.named(moved), rows=rows)


def judge_noise(study: Study) -> Iterator[f.Finding]:
    main = study.main
    if main and isinstance(column := main.metric.column, str) and column in study.facts.judge_noise:
        ceiling = study.facts.judge_noise[column]
        for comparison in main.comparisons:
            if 0 < abs(comparison.gain) <= ceiling:
                yield f.JudgeNoise(
                    arm=comparison.arm, metric=main.metric.label, comparison=comparison, ceiling=ceiling
                )


def reliability(study: Study) -> Iterator[f.Finding]:
    if (main := study.main) is None or not main.is_rate:
        return
    for arm, means, repeats in zip(study.arms, main.grid.means, main.grid.repeats, strict=True):
        if repeated := int((repeats > 1).sum()):
            good = np.nan_to_num(means if main.metric.higher_is_better else 1 - means)
            yield f.Reliability(
                severity="info",
                arm=arm,
                metric=main.metric.label,
                cases=study.named((means > 0) & (means < 1)),
                repeated=repeated,
                pass_k=tuple(power.pass_power(np.round(good * repeats), repeats)),
            )


def slice_findings(study: Study, rows: list[SliceRow]) -> Iterator[f.Finding]:
    """Slices that regress, then each arm's weakest."""
    if (main := study.main) is None:
        return
    label, sign = main.metric.label, main.metric.direction
    tested = [(row, row.difference) for row in rows if row.difference]
    adjusted = holm(np.array([difference.p for _, difference in tested], dtype=np.float64)).tolist()
    for (row, difference), p in sorted(zip(tested, adjusted, strict=True), key=lambda t: t[0][1].p):
        if sign * difference.value < 0 and not difference.spans_zero:
            yield f.SliceRegression(
                arm=row.arm, metric=label, cases=row.cases, row=row, significant=p < ALPHA
            )
    for arm, own in main.estimates.items():
        below = [r for r in rows if r.arm == arm and sign * (own.value - r.estimate.value) > 1e-12]
        if weakest := sorted(below, key=lambda row: sign * row.estimate.value)[:_WEAKEST_SHOWN]:
            cases = tuple(dict.fromkeys(case for row in weakest for case in row.cases))
            yield f.WeakSlices(severity="info", arm=arm, metric=label, cases=cases, rows=tuple(weakest))
