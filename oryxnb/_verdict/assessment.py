"""The rules of a verdict, one function each, and who wins by them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import power
from oryxnb._verdict import findings as f
from oryxnb._verdict.contests import Contest, about, by_labels, contests, leader_of, main_contest
from oryxnb._verdict.preferences.figures import PreferenceMeasure, deciding_preference
from oryxnb._verdict.preferences.preference_rules import preference_findings
from oryxnb._verdict.rules import accounting, judges, replies, sample, slice_rules, unscored
from oryxnb._verdict.rules.dropped_arms import dropped_arms


def _why_unmeasured(measure: Measure, arms: list[str]) -> str | None:
    data, statistic = measure.data, measure.metric.statistic
    if statistic and all(measure.estimator.known[data.arms.index(arm)].any() for arm in arms):
        return statistic.why_empty()
    return next((scorer.why_declined for scorer in data.scorers_of(measure.metric) if scorer.why_declined), None)


def _not_measured(contest: Contest, arms: list[str], absent: str | None, why: str | None) -> Iterator[f.Finding]:
    # An arm that was never measured could be the best, so it stands in the way of every other.
    blocks = isinstance(contest, PreferenceMeasure) or not contest.is_beside
    for arm in [None] if len(arms) == len(contest.data.arms) else arms:
        yield f.NotMeasured(level="serious", blocks=blocks, arm=arm, **about(contest), absent=absent, why=why)


def unmeasured(data: ResultData) -> Iterator[f.Finding]:
    for measure in data.deciding:
        lacking = [arm for arm, estimate in measure.estimates.items() if not estimate.n]
        yield from _not_measured(measure, lacking, measure.reading.absent, _why_unmeasured(measure, lacking))
    if preference := deciding_preference(data):
        lacking = [each.arm for each in preference.ranking if each.rank is None]
        lacking += [each.arm for each in preference.comparisons if not each.difference.n_clusters]
        yield from _not_measured(preference, list(dict.fromkeys(lacking)), None, "no pair has an answer")


def _clean_cases(measure: Measure, estimate: Estimate, budget: float) -> int | None:
    """The further cases without a failure that would demonstrate a budget. Clusters count as one case each."""
    if not measure.is_pass_rate:
        return None
    data, floor = measure.data, measure.metric.higher_is_better
    ceiling, share = (1 - budget, 1 - estimate.value) if floor else (budget, estimate.value)
    size = len(data.cases_in(data.counted)) / data.n_clusters if data.cluster else 1
    units = math.ceil(estimate.n_clusters / size)
    more = power.clean_cases_needed(ceiling, units, share * units)
    return more and math.ceil(more * size)


def budgets(data: ResultData) -> Iterator[f.Finding]:
    for measure in data.deciding:
        metric = measure.metric
        if (budget := metric.budget) is None:
            continue
        for arm, estimate in measure.estimates.items():
            state = measure.budget_state(arm)
            if state == "broken":
                bad = measure.failed & data.rows_of(arm) & data.counted
                yield f.OverBudget(
                    level="serious",
                    blocks=True,
                    arm=arm,
                    metric=metric.label,
                    **f.counting(data, bad),
                    estimate=estimate,
                    budget=budget,
                )
            elif state == "not demonstrated":
                clean = _clean_cases(measure, estimate, budget)
                yield f.NotDemonstrated(
                    level="warning", arm=arm, metric=metric.label, estimate=estimate, budget=budget, clean_cases=clean
                )


def _regression_level(contest: Contest, arm: str) -> f.Level:
    if isinstance(contest, PreferenceMeasure):
        return "serious" if contest.gates else "warning"
    if contest is contest.data.main or (contest.is_beside and contest.data.baseline is not None):
        return "serious"
    return "note" if contest.budget_state(arm) == "held" else "warning"


def _against_rivals(preference: PreferenceMeasure) -> list[Comparison]:
    """The leading arm's matchups with every arm that could be chosen in its place."""
    data = preference.data
    leader = preference.leader if preference.decides else data.leader
    rivals = [arm for arm in data.arms if not data.breaks(arm)]
    return [found for rival in rivals if leader and (found := preference.between(leader, rival))]


def regressions(data: ResultData) -> Iterator[f.Finding]:
    for contest in contests(data):
        comparisons, blocks = contest.comparisons, False
        if isinstance(contest, PreferenceMeasure) and data.baseline is None:
            # Preferences can run in a circle, so a leader that beats the runner-up may still lose to another arm.
            comparisons, blocks = _against_rivals(contest), contest.decides
        for comparison in (each for each in comparisons if each.worse):
            yield f.Regression(
                level=_regression_level(contest, comparison.arm),
                blocks=blocks,
                **about(contest, comparison),
                cases=contest.lost_cases(comparison),
                comparison=comparison,
            )


def _what_would_settle(contest: Contest, comparison: Comparison) -> f.Undecided:
    (cases, variance, within), delta, rate = contest.spread(comparison), comparison.gain, contest.is_rate
    detectable = more = repeats = None
    if not math.isnan(variance) and (rate or variance > 0):
        # Arms that never disagreed have not shown that they cannot: allow the interval's two extra cases.
        detectable = power.detectable(cases, variance or 2 / (cases + 2), rate=rate)
        if abs(delta) > 0:
            needed = power.cases_needed(delta, variance) if rate else power.cases_needed_for_mean(delta, variance)
            more = max(needed - cases, 1)
            factor = power.repeats_factor(delta, cases, variance, within, rate=rate)
            if factor and isinstance(contest, Measure):
                arms = [contest.data.arms.index(arm) for arm in (comparison.arm, comparison.versus)]
                now = int(contest.grid.repeats[arms].max())
                repeats = max(math.ceil(factor * now), now + 1)
    return f.Undecided(
        **about(contest, comparison), comparison=comparison, detectable=detectable, more_cases=more, repeats=repeats
    )


def undecided(data: ResultData) -> Iterator[f.Finding]:
    """Where labels correct a difference, the judge's own figures give no advice."""
    if contest := main_contest(data):
        for comparison in (each for each in contest.comparisons if not by_labels(contest, each)):
            if not comparison.significant and not comparison.untested and comparison.difference.n_clusters:
                yield _what_would_settle(contest, comparison)


def saturation(data: ResultData) -> Iterator[f.Finding]:
    """Cases that were picked may well all pass or all fail, so only a fair set is warned of."""
    for measure in [] if data.picked else data.deciding:
        values = {estimate.value for estimate in measure.estimates.values()}
        if not measure.is_rate or not measure.ranked or values not in ({0.0}, {1.0}):
            continue
        at_best = values == {float(measure.metric.higher_is_better)}
        inside = measure.budget_state(data.arms[0]) != "broken" if measure.metric.budget is not None else at_best
        if measure is data.main or not inside:
            lone = len(data.arms) == 1 and at_best
            yield f.Saturated(level="warning", metric=measure.metric.label, value=values.pop(), lone=lone)


def moved_denominator(data: ResultData) -> Iterator[f.Finding]:
    for measure in data.deciding:
        arms = [arm for arm in data.arms if measure.estimates[arm].n and arm not in data.facts.dropped]
        if not arms or measure.metric.by_people or measure.is_beside:
            continue
        places, estimator = list(map(data.arms.index, arms)), measure.estimator
        # A precision's or an F1's denominator is meant to move, so only what went unscored is news.
        expected = measure.is_rate and measure.metric.statistic is not None
        rows = (
            data.layout.totals(~(measure.reading.unscored | measure.reading.undecided))
            if expected
            else estimator.repeats
        )
        if (moved := (rows[places] != rows[places[0]]).any(axis=0)).any():
            yield f.MovedDenominator(
                level="warning",
                metric=measure.metric.label,
                cases=data.named(moved),
                rows={arm: e.n for arm, e in measure.estimates.items() if arm not in data.facts.dropped},
                by_output=measure.selective and not expected,
            )


def repeats(data: ResultData) -> Iterator[f.Finding]:
    if (measure := data.main) is None or not measure.is_pass_rate:
        return
    for arm, means, tries in zip(data.arms, measure.grid.means, measure.grid.repeats, strict=True):
        if (tries > 1).any():
            passes = np.round(np.nan_to_num(means if measure.metric.higher_is_better else 1 - means) * tries)
            flipped = (passes > 0) & (passes < tries)
            yield f.Repeats(
                arm=arm,
                metric=measure.metric.label,
                cases=data.named(flipped),
                flip_share=float(flipped.sum() / (tries > 1).sum()),
                pass_k=tuple(power.pass_power(passes, tries)),
            )


# Within a level, findings are shown in this order.
RULES: list[Callable[[ResultData], Iterable[f.Finding]]] = [
    accounting.case_count,
    sample.partial_set,
    replies.truncated,
    replies.refusals,
    replies.empty_answers,
    replies.bad_replies,
    accounting.not_scored,
    accounting.evaluator_crashes,
    accounting.evaluators_declined,
    accounting.no_verdict,
    accounting.set_apart,
    dropped_arms,
    unmeasured,
    regressions,
    budgets,
    unscored.fragile_leads,
    unscored.fragile_budgets,
    replies.earlier_errors,
    replies.fragile_guardrails,
    judges.corrected_claims,
    judges.corrected_budgets,
    judges.alignment,
    judges.within_noise,
    judges.about_the_labels,
    preference_findings,
    replies.near_misses,
    sample.clusters,
    sample.unbounded_quantiles,
    undecided,
    saturation,
    moved_denominator,
    slice_rules.slice_findings,
    repeats,
    accounting.about_the_run,
    accounting.usage,
]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """`obstacles` are the findings that keep the leading arm from a clean win."""

    data: ResultData
    findings: tuple[f.Finding, ...]
    obstacles: tuple[f.Finding, ...]
    winner: str | None


def assess(data: ResultData) -> Assessment:
    """With a baseline there is never a winner: mixed results need a written judgement."""
    order = get_args(f.Level)
    findings = sorted((found for rule in RULES for found in rule(data)), key=lambda found: order.index(found.level))
    main, leader = main_contest(data), leader_of(data)
    comparisons = main.comparisons if main and data.baseline is None else []
    leads = any(each.better and each.arm == leader for each in comparisons)

    def hinders(found: f.Finding) -> bool:
        unseen_rival = isinstance(found, f.NotMeasured) and main is not None and found.metric == main.name
        return found.blocks and (found.arm in (None, leader) or unseen_rival)

    obstacles = tuple(filter(hinders, findings))
    return Assessment(
        data=data, findings=tuple(findings), obstacles=obstacles, winner=leader if leads and not obstacles else None
    )
