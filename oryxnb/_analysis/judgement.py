"""Runs the rules over a study and draws the conclusion and the gate from what they find."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oryxnb._analysis import findings as f
from oryxnb._analysis import metric_rules, run_rules
from oryxnb._analysis.slices import SliceRow, slice_rows
from oryxnb._analysis.study import Study
from oryxnb._errors import SetupError

Outcome = Literal["no_metric", "not_measured", "single", "baseline", "no_winner", "not_clean", "winner"]

# Findings of one severity are shown in this order.
RULES: list[Callable[[Study], Iterable[f.Finding]]] = [
    run_rules.incomplete,
    run_rules.not_scored,
    run_rules.evaluator_crashes,
    run_rules.evaluator_gaps,
    run_rules.no_verdict,
    metric_rules.not_measured,
    metric_rules.budgets,
    metric_rules.regressions,
    metric_rules.fragile_leads,
    run_rules.changes,
    run_rules.sequential,
    metric_rules.unsettled,
    metric_rules.saturation,
    metric_rules.moved_denominators,
    metric_rules.judge_noise,
    run_rules.notes,
    run_rules.synthetic,
    run_rules.holdout,
    metric_rules.reliability,
    run_rules.report_evaluators,
    run_rules.arm_usage,
    run_rules.run_usage,
]


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """A study's findings, most serious first, and what follows from them.

    Attributes:
        blockers: The findings that keep `leader` from a clean win.
        scored_cases: Cases, of the `cases` in the headline, that no arm failed to score.
    """

    study: Study
    outcome: Outcome
    leader: str | None
    findings: tuple[f.Finding, ...]
    blockers: tuple[f.Finding, ...]
    slices: list[SliceRow]
    cases: int
    scored_cases: int


def judge(study: Study) -> Judgement:
    """Apply every rule."""
    main = study.main
    slices = [row for key in study.settings.slices for row in slice_rows(main, key)] if main else []
    found = [*metric_rules.slice_findings(study, slices), *(item for rule in RULES for item in rule(study))]
    found.sort(key=lambda finding: f.SEVERITIES.index(finding.severity))
    leader = main.ranked[0] if main and main.ranked else None
    blockers = [
        finding
        for finding in found
        if finding.severity == "serious"
        # An arm that was never measured might have been the best.
        and (
            finding.arm in (None, leader)
            or (isinstance(finding, f.NotMeasured) and main and finding.metric == main.metric.label)
        )
    ]
    outcome: Outcome
    if main is None:
        outcome = "no_metric"
    elif leader is None:
        outcome = "not_measured"
    elif len(study.arms) == 1:
        outcome = "single"
    elif study.baseline is not None:
        outcome = "baseline"
    elif not any(comparison.better for comparison in main.comparisons):
        outcome = "no_winner"
    else:
        outcome = "not_clean" if blockers else "winner"
    unscored = main.reading.unscored if main else study.errored
    cases = len(np.unique(study.case_codes[study.counted]))
    return Judgement(
        study=study,
        outcome=outcome,
        leader=leader,
        findings=tuple(found),
        blockers=tuple(blockers),
        slices=slices,
        cases=cases,
        scored_cases=cases - len(study.cases_in(unscored & study.counted)),
    )


@dataclass(frozen=True, kw_only=True)
class Doubt(f.Finding):
    """A reason of the gate's own. `bound` is the loss that the interval still allows."""

    kind = "gate"
    why: Literal["no_metric", "no_baseline", "unpaired", "unscored", "margin"]
    bound: float = math.nan
    margin: float = math.nan


def gate(judgement: Judgement, margin: float | None) -> tuple[Literal[0, 1, 3], list[f.Finding]]:
    """The exit code, and the findings behind it."""
    study, main = judgement.study, judgement.study.main
    if margin is not None and not (0 <= margin < (1 if main and main.is_rate else math.inf)):
        raise SetupError(f"margin={margin!r} must be the loss that you accept, such as 0.02 for 2 points.")
    compared = study.baseline is not None and bool(study.pairs)
    # A baseline over budget must not block the change that repairs it.
    serious = [x for x in judgement.findings if x.severity == "serious"]
    failed: list[f.Finding] = [
        x
        for x in serious
        if (isinstance(x, f.Budget) and not (compared and x.arm == study.baseline))
        or (isinstance(x, f.Regression) and compared)
    ]
    unknown: list[f.Finding] = [x for x in serious if isinstance(x, f.Incomplete | f.NotMeasured)]
    if not study.judged:
        unknown.append(Doubt(why="no_metric"))
    elif margin is not None and not (compared and main):
        unknown.append(Doubt(why="no_baseline"))
    if main and compared:
        label = main.metric.label
        for comparison in main.comparisons:
            arm, difference = comparison.arm, comparison.difference
            loss = -difference.low if main.metric.higher_is_better else difference.high
            if not difference.n_clusters:
                unknown.append(Doubt(why="unpaired", arm=arm, metric=label))
            elif margin is not None and loss > margin:
                failed.append(Doubt(why="margin", arm=arm, metric=label, bound=loss, margin=margin))
            elif not comparison.worse and (worst := main.pessimistic(arm)) and worst.worse:
                unknown.append(Doubt(why="unscored", arm=arm, metric=label))
    if failed and not any(isinstance(x, f.Incomplete) for x in unknown):
        return 1, [*failed, *unknown]
    return (3, [*unknown, *failed]) if unknown else (0, [])
