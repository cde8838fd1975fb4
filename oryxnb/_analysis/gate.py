"""Whether a result should let a change through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._analysis import findings as f
from oryxnb._analysis.judge_rules import CorrectedOverBudget, LabelsDisagree, UninformativeJudge
from oryxnb._analysis.rules import Judgement
from oryxnb._analysis.study import Comparison, Study
from oryxnb._errors import SetupError

PASSED, FAILED, UNDECIDED = 0, 1, 3


@dataclass(frozen=True, kw_only=True)
class LossNotRuledOut(f.Finding):
    comparison: Comparison
    margin: float


@dataclass(frozen=True, kw_only=True)
class HiddenLoss(f.Finding):
    """An arm that would be a regression if its unscored rows were failures."""

    rows: int


def check_margin(margin: float | None, baseline: str | None) -> None:
    if margin is not None and not 0 <= margin < math.inf:
        raise SetupError(f"The margin is a loss that can be borne, such as 0.02 for two points, not {margin!r}.")
    if margin is not None and baseline is None:
        raise SetupError("A margin is a loss against the baseline, and there is none. Name one with baseline=.")


def _beyond_margin(study: Study, margin: float | None) -> Iterator[f.Finding]:
    if margin is not None and (measure := study.main):
        if measure.is_rate and margin >= 1:
            raise SetupError(f"A margin of {margin:g} would let any rate through. Write two points as 0.02.")
        for comparison in measure.comparisons:
            ends = (measure.metric.direction * end for end in (comparison.difference.low, comparison.difference.high))
            if not comparison.worse and min(ends) < -margin:
                yield LossNotRuledOut(
                    arm=comparison.arm, metric=measure.metric.label, comparison=comparison, margin=margin
                )


def _hidden_losses(study: Study) -> Iterator[f.Finding]:
    if study.baseline is not None and (measure := study.main):
        for comparison in measure.comparisons:
            worst = measure.pessimistic(comparison.arm)
            if not comparison.difference.n_clusters or (worst and worst.worse and not comparison.worse):
                yield HiddenLoss(arm=comparison.arm, metric=measure.metric.label, rows=measure.unscored[comparison.arm])


def _regresses(found: f.Finding) -> bool:
    return isinstance(found, f.Regression) or (isinstance(found, LabelsDisagree) and found.corrected.worse)


def gate(judgement: Judgement, margin: float | None) -> tuple[int, tuple[f.Finding, ...]]:
    """The exit code, and the findings that led to it. A baseline's own broken budget holds up no change."""
    study, findings = judgement.study, judgement.findings
    check_margin(margin, study.baseline)
    if not study.judged:
        return UNDECIDED, (f.Remark(text="There is no metric or guardrail to gate on."),)
    if open_ := [found for found in findings if isinstance(found, f.Incomplete | f.NotMeasured | UninformativeJudge)]:
        return UNDECIDED, tuple(open_)
    failures: list[f.Finding] = [
        found
        for found in findings
        if (isinstance(found, f.OverBudget | CorrectedOverBudget) and found.arm not in study.yardsticks)
        or (study.baseline is not None and _regresses(found))
    ]
    if failures := [*failures, *_beyond_margin(study, margin)]:
        return FAILED, tuple(failures)
    hidden = tuple(_hidden_losses(study))
    if study.yardsticks or any(metric.budget is not None for metric in study.settings.judged):
        return (UNDECIDED if hidden else PASSED), hidden
    told = "With no baseline to compare with and no budget, that shows only that the run is complete. Give it one."
    return PASSED, (f.Remark(text=told),)
