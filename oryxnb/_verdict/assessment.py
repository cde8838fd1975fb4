"""Run every rule on a result, and decide the winner from the findings."""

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
    fields,
    judges,
    labels,
    measurement,
    pairwise,
    replies,
    run_rules,
    sample,
    slice_rules,
    tries,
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
    tries.holdout_cases,
    accounting.synthetic_cases,
    run_rules.dropped_arms,
    measurement.unmeasured,
    fields.misspelt_fields,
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
    labels.label_findings,
    pairwise.preference_findings,
    replies.near_misses,
    sample.clusters,
    sample.unbounded_quantiles,
    tries.many_tries,
    comparisons.undecided,
    measurement.saturation,
    measurement.moved_denominator,
    slice_rules.slice_findings,
    measurement.repeats,
    run_rules.run_findings,
    run_rules.usage,
]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """A result's findings and winner. `obstacles` are the findings that block a clean win for the leading arm."""

    data: ResultData
    findings: tuple[Finding, ...]
    obstacles: tuple[Finding, ...]
    winner: str | None


def assess(data: ResultData) -> Assessment:
    """Run the rules. With a baseline there is never a winner, since mixed results need a written judgement."""
    order = get_args(Level)
    findings = [finding for rule in RULES for finding in rule(data)]
    findings.sort(key=lambda finding: order.index(finding.level))
    main, leader = main_contest(data), leader_of(data)
    comparisons = main.comparisons if main and data.baseline is None else []
    leads = any(comparison.better and comparison.arm == leader for comparison in comparisons)

    def blocks_leader(finding: Finding) -> bool:
        is_unmeasured = main and isinstance(finding, measurement.NotMeasured) and finding.metric == main.name
        return finding.blocks and (finding.arm in (None, leader) or bool(is_unmeasured))

    obstacles = tuple(filter(blocks_leader, findings))
    return Assessment(
        data=data, findings=tuple(findings), obstacles=obstacles, winner=leader if leads and not obstacles else None
    )
