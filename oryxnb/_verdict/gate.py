"""Whether a result should let a change through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from oryxnb._core.errors import SetupError
from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict import findings as f
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import Contest, about, by_labels, gating_contests, main_contest
from oryxnb._verdict.preferences.figures import EVEN, PreferenceMeasure
from oryxnb._verdict.rules.judges import CorrectedOverBudget, LabelsDisagree, UninformativeJudge
from oryxnb._verdict.rules.replies import EarlierErrors, FragileGuardrail
from oryxnb._verdict.rules.sample import FEW_CLUSTERS, PartialSet
from oryxnb._verdict.rules.unscored import FragileBudget, unscored_fields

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


def _may_lose(comparison: Comparison, contest: Contest, margin: float) -> bool:
    # A preference's margin is on its score, which moves half as far as the difference.
    factor = 0.5 if isinstance(contest, PreferenceMeasure) else contest.metric.direction
    ends = (factor * end for end in (comparison.difference.low, comparison.difference.high))
    return not comparison.untested and min(ends) < -margin


def _held_to_margin(contest: Contest, judged: Comparison) -> list[Comparison]:
    """A metric's corrected difference replaces the judge's, if it is in the same unit. A preference must pass both."""
    if (corrected := by_labels(contest, judged)) is None:
        return [judged]
    if isinstance(contest, PreferenceMeasure):
        return [judged, corrected]
    labels = correction_of(contest)
    return [corrected if labels and labels.same_scale else judged]


def _beyond_margin(data: ResultData, margin: float | None) -> Iterator[f.Finding]:
    """The margin is in the unit of the first metric, or on the score of the preference that decides."""
    if margin is None or (contest := main_contest(data)) is None:
        return
    what, most = ("preference", EVEN) if isinstance(contest, PreferenceMeasure) else ("rate", 1)
    if contest.is_rate and margin >= most:
        raise SetupError(f"A margin of {margin:g} would let any {what} through. Write two points as 0.02.")
    for judged in (each for each in contest.comparisons if not each.worse):
        if doubtful := [each for each in _held_to_margin(contest, judged) if _may_lose(each, contest, margin)]:
            yield LossNotRuledOut(**about(contest, judged), comparison=doubtful[0], margin=margin)


def _hidden_losses(data: ResultData, margin: float | None) -> Iterator[f.Finding]:
    """For rates and the first metric. A failed call does not show how its time or cost would have compared."""
    if data.baseline is None:
        return
    for contest in (each for each in gating_contests(data) if each.is_rate or each is data.main):
        for comparison in (each for each in contest.comparisons if not each.untested):
            worst, unscored = contest.pessimistic(comparison)
            past_margin = margin is not None and unscored.any() and _may_lose(worst, contest, margin)
            nothing_paired = not comparison.difference.n_clusters
            if worst.worse or (contest is data.main and (past_margin or nothing_paired)):
                yield HiddenLoss(**unscored_fields(contest, comparison.arm, comparison.versus, unscored))


def _losses_if_independent(data: ResultData) -> Iterator[f.Finding]:
    if data.baseline is None or not (data.shared_input and data.cluster) or data.n_clusters >= FEW_CLUSTERS:
        return
    for measure in ResultData(data.df, replace(data.settings, cluster=False)).deciding:
        for comparison in (each for each in measure.comparisons if each.worse):
            yield LossIfIndependent(arm=comparison.arm, metric=measure.metric.label, key=data.cluster)


def _regresses(found: f.Finding) -> bool:
    loses = isinstance(found, f.Regression) or (isinstance(found, LabelsDisagree) and found.corrected.worse)
    return loses and (found.level == "serious" or not found.of_preference)  # Any other preference only warns.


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
    if not data.deciding and main_contest(data) is None:
        return UNDECIDED, (f.Remark(text="There is no metric or guardrail to gate on."),)
    if unknown := [found for found in findings if _leaves_open(found, data)]:
        return UNDECIDED, tuple(unknown)
    partial = [found for found in findings if isinstance(found, PartialSet)]
    failures = [found for found in findings if _fails(found, data)]
    if failures := [*failures, *_beyond_margin(data, margin)]:
        return FAILED, (*failures, *partial)
    hidden = [*_hidden_losses(data, margin), *_losses_if_independent(data)]
    if doubts := [*filter(_doubts_a_pass, findings), *hidden]:
        return UNDECIDED, tuple(doubts)
    if data.yardsticks or any(metric.budget is not None for metric in data.settings.deciding):
        return PASSED, tuple(partial)
    told = "With no baseline to compare with and no budget, that shows only that the run is complete. Give it one."
    return PASSED, (f.Remark(text=told), *partial)
