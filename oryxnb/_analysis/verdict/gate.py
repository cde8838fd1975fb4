"""Whether a result should let a change through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from oryxnb._analysis.labels.corrected import correction_of
from oryxnb._analysis.metrics.measure import Comparison, Measure
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences import gate as preference_gate
from oryxnb._analysis.preferences.figures import deciding_preference
from oryxnb._analysis.verdict import findings as f
from oryxnb._analysis.verdict.judge_rules import CorrectedOverBudget, LabelsDisagree, UninformativeJudge
from oryxnb._analysis.verdict.outputs import EarlierErrors, FragileGuardrail
from oryxnb._analysis.verdict.rules import Assessment
from oryxnb._analysis.verdict.sample import FEW_CLUSTERS, PartialSet
from oryxnb._analysis.verdict.unscored import FragileBudget
from oryxnb._core.errors import SetupError

PASSED, FAILED, UNDECIDED = 0, 1, 3


@dataclass(frozen=True, kw_only=True)
class LossNotRuledOut(f.Finding):
    comparison: Comparison
    margin: float


@dataclass(frozen=True, kw_only=True)
class HiddenLoss(f.Finding):
    """An arm that would fail the gate if its unscored rows had failed, and those of the baseline had passed."""

    rows: int


@dataclass(frozen=True, kw_only=True)
class LossIfIndependent(f.Finding):
    """A regression but for a few clusters that nobody named, and that may be no clusters at all."""

    key: str


def check_margin(margin: float | None, baseline: str | None) -> None:
    if margin is not None and not 0 <= margin < math.inf:
        raise SetupError(f"The margin is a loss that can be borne, such as 0.02 for two points, not {margin!r}.")
    if margin is not None and baseline is None:
        raise SetupError("A margin is a loss against the baseline, and there is none. Name one with baseline=.")


def _may_lose(measure: Measure, comparison: Comparison, margin: float) -> bool:
    ends = (measure.metric.direction * end for end in (comparison.difference.low, comparison.difference.high))
    return not comparison.untested and min(ends) < -margin


def _beyond_margin(data: ResultData, margin: float | None) -> Iterator[f.Finding]:
    """The margin is in the unit of the first metric. Where labels correct that, it holds the corrected difference."""
    if margin is None or (measure := data.main) is None:
        return
    if measure.is_rate and margin >= 1:
        raise SetupError(f"A margin of {margin:g} would let any rate through. Write two points as 0.02.")
    labels = correction_of(measure)
    for judged in (each for each in measure.comparisons if not each.worse):
        corrected = labels.comparison_of(judged.arm, judged.versus) if labels and labels.same_scale else None
        if _may_lose(measure, comparison := corrected or judged, margin):
            yield LossNotRuledOut(arm=judged.arm, metric=measure.metric.label, comparison=comparison, margin=margin)


def _hidden_losses(data: ResultData, margin: float | None) -> Iterator[f.Finding]:
    """For rates and the first metric. A failed call does not show how its time or cost would have compared."""
    if data.baseline is None:
        return
    for measure in (each for each in data.deciding if each.is_rate or each is data.main):
        for comparison in (each for each in measure.comparisons if not each.untested):
            worst, rows = measure.pessimistic(comparison)
            past_margin = margin is not None and rows.any() and _may_lose(measure, worst, margin)
            nothing_paired = not comparison.difference.n_clusters
            if worst.worse or (measure is data.main and (past_margin or nothing_paired)):
                label, arms = measure.metric.label, data.arms_in(rows)
                yield HiddenLoss(arm=comparison.arm, arms=arms, metric=label, rows=int(rows.sum()))


def _losses_if_independent(data: ResultData) -> Iterator[f.Finding]:
    if data.baseline is None or not (data.shared_input and data.cluster) or data.n_clusters >= FEW_CLUSTERS:
        return
    for measure in ResultData(data.df, replace(data.settings, cluster=False)).deciding:
        for comparison in (each for each in measure.comparisons if each.worse):
            yield LossIfIndependent(arm=comparison.arm, metric=measure.metric.label, key=data.cluster)


def _regresses(found: f.Finding) -> bool:
    by_labels = isinstance(found, LabelsDisagree) and found.corrected.worse
    return isinstance(found, f.Regression) or by_labels or preference_gate.regresses(found)


def _fails(found: f.Finding, data: ResultData) -> bool:
    """A baseline's own broken budget holds up no change."""
    if isinstance(found, f.OverBudget | CorrectedOverBudget):
        return found.arm not in data.yardsticks
    return data.baseline is not None and not data.picked and _regresses(found)


def _leaves_open(found: f.Finding, data: ResultData) -> bool:
    """Whether a finding puts a failure in as much doubt as a pass."""
    if isinstance(found, EarlierErrors):  # The baseline was helped, so a regression from it may not be real.
        return found.blocks and found.arm in data.yardsticks
    return isinstance(found, f.Incomplete | f.Unchecked | f.NotMeasured | UninformativeJudge)


def _doubts_a_pass(found: f.Finding) -> bool:
    return isinstance(found, EarlierErrors | FragileGuardrail | FragileBudget | PartialSet | f.Changed) and found.blocks


def gate(assessment: Assessment, margin: float | None) -> tuple[int, tuple[f.Finding, ...]]:
    """The exit code, and the findings that led to it."""
    data, findings = assessment.data, assessment.findings
    check_margin(margin, data.baseline)
    if not data.deciding and deciding_preference(data) is None:
        return UNDECIDED, (f.Remark(text="There is no metric or guardrail to gate on."),)
    if unknown := [found for found in findings if _leaves_open(found, data)]:
        return UNDECIDED, tuple(unknown)
    partial = [found for found in findings if isinstance(found, PartialSet)]
    failures = [found for found in findings if _fails(found, data)]
    if failures := [*failures, *_beyond_margin(data, margin), *preference_gate.beyond_margin(data, margin)]:
        return FAILED, (*failures, *partial)
    hidden = [*_hidden_losses(data, margin), *preference_gate.hidden_losses(data), *_losses_if_independent(data)]
    if doubts := [*filter(_doubts_a_pass, findings), *hidden]:
        return UNDECIDED, tuple(doubts)
    if data.yardsticks or any(metric.budget is not None for metric in data.settings.deciding):
        return PASSED, tuple(partial)
    told = "With no baseline to compare with and no budget, that shows only that the run is complete. Give it one."
    return PASSED, (f.Remark(text=told), *partial)
