"""The list of rules, and the winner that their findings leave."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import get_args

from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.contests import leader_of, main_contest
from oryxnb._verdict.findings import Finding, Level
from oryxnb._verdict.rules import (
    accounting,
    budgets,
    comparisons,
    judges,
    labels,
    measurement,
    pairwise,
    replies,
    run,
    sample,
    slice_rules,
    unscored,
)

# Within a level, findings are shown in this order.
RULES: list[Callable[[ResultData], Iterable[Finding]]] = [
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
    run.dropped_arms,
    measurement.unmeasured,
    comparisons.regressions,
    budgets.budgets,
    unscored.fragile_leads,
    unscored.fragile_budgets,
    replies.earlier_errors,
    replies.fragile_guardrails,
    judges.corrected_claims,
    judges.corrected_budgets,
    judges.alignment,
    judges.within_noise,
    labels.about_the_labels,
    pairwise.preference_findings,
    replies.near_misses,
    sample.clusters,
    sample.unbounded_quantiles,
    comparisons.undecided,
    measurement.saturation,
    measurement.moved_denominator,
    slice_rules.slice_findings,
    measurement.repeats,
    run.about_the_run,
    run.usage,
]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """`obstacles` are the findings that keep the leading arm from a clean win."""

    data: ResultData
    findings: tuple[Finding, ...]
    obstacles: tuple[Finding, ...]
    winner: str | None


def assess(data: ResultData) -> Assessment:
    """With a baseline there is never a winner: mixed results need a written judgement."""
    order = get_args(Level)
    findings = sorted((found for rule in RULES for found in rule(data)), key=lambda found: order.index(found.level))
    main, leader = main_contest(data), leader_of(data)
    comparisons = main.comparisons if main and data.baseline is None else []
    leads = any(each.better and each.arm == leader for each in comparisons)

    def hinders(found: Finding) -> bool:
        unseen_rival = isinstance(found, measurement.NotMeasured) and main is not None and found.metric == main.name
        return found.blocks and (found.arm in (None, leader) or unseen_rival)

    obstacles = tuple(filter(hinders, findings))
    return Assessment(
        data=data, findings=tuple(findings), obstacles=obstacles, winner=leader if leads and not obstacles else None
    )
