"""The CI gate, which decides whether a result lets a change through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from oryxnb._core.errors import SetupError
from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.phrases import difference_text, format_arms, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count, percent
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import Contest, contest_fields, corrected_comparison, main_contest
from oryxnb._verdict.findings import Finding, GateEffect
from oryxnb._verdict.preferences.preference_measure import EVEN, PreferenceMeasure, matchup_score, preferences
from oryxnb._verdict.preferences.preference_text import score_text
from oryxnb._verdict.rules.run_rules import Remark
from oryxnb._verdict.rules.sample import FEW_CLUSTERS, PartialSet
from oryxnb._verdict.rules.unscored import unscored_fields

PASSED, FAILED, UNDECIDED = 0, 1, 3


def check_margin(margin: float | None, baseline: str | None) -> None:
    if margin is not None and not 0 <= margin < math.inf:
        raise SetupError(f"The margin is an acceptable loss, such as 0.02 for two points, not {margin!r}.")
    if margin is not None and baseline is None:
        raise SetupError("A margin is a loss against the baseline, and there is none. Name one with baseline=.")


def gate(assessment: Assessment, margin: float | None) -> tuple[int, tuple[Finding, ...]]:
    """Return the exit code and the findings that caused it."""
    data, findings = assessment.data, assessment.findings
    check_margin(margin, data.baseline)
    if not data.deciding and main_contest(data) is None:
        return UNDECIDED, (Remark(text="There is no metric or guardrail to gate on."),)

    def with_effect(effect: GateEffect) -> list[Finding]:
        return [finding for finding in findings if finding.gate_effect(data) == effect]

    if unknown := with_effect("undecided"):
        return UNDECIDED, tuple(unknown)
    partial = [finding for finding in findings if isinstance(finding, PartialSet)]
    if failures := [*with_effect("fail"), *beyond_margin(data, margin)]:
        return FAILED, (*failures, *partial)
    hidden = [*hidden_losses(data, margin), *losses_if_independent(data)]
    if unresolved := [*with_effect("no pass"), *hidden]:
        return UNDECIDED, tuple(unresolved)
    if data.reference_arms or any(metric.budget is not None for metric in data.settings.deciding):
        return PASSED, tuple(partial)
    remark = "With no baseline to compare with and no budget, that shows only that the run is complete. Give it one."
    return PASSED, (Remark(text=remark), *partial)


@dataclass(frozen=True, kw_only=True)
class LossNotRuledOut(Finding):
    comparison: Comparison
    margin: float

    def sentence(self, data: ResultData) -> str:
        if self.of_preference:
            loss = f"a score under {percent(EVEN - self.margin)} against {data.title(self.versus)}"
            gap = score_text(matchup_score(self.comparison))
        else:
            scale = scale_of(self.measure(data))
            loss = f"a loss of more than {scale.gap(self.margin)}"
            gap = difference_text(scale, self.comparison.difference)
        return f"For {data.title(self.arm)}, {loss} on {self.metric} is not ruled out: {gap}."


def _may_lose(comparison: Comparison, contest: Contest, margin: float) -> bool:
    # A preference's margin is on its score, which moves half as far as the difference.
    factor = 0.5 if isinstance(contest, PreferenceMeasure) else contest.metric.direction
    ends = (factor * end for end in (comparison.difference.low, comparison.difference.high))
    return not comparison.untested and min(ends) < -margin


def _margin_comparisons(contest: Contest, judged: Comparison) -> list[Comparison]:
    """Return the comparisons that must be within the margin.

    A metric's corrected difference replaces the judge's if it is in the same unit. A preference must pass both.
    """
    if (corrected := corrected_comparison(contest, judged)) is None:
        return [judged]
    if isinstance(contest, PreferenceMeasure):
        return [judged, corrected]
    correction = correction_of(contest)
    return [corrected if correction and correction.same_scale else judged]


def beyond_margin(data: ResultData, margin: float | None) -> Iterator[Finding]:
    """Yield possible losses over the margin, which is in the unit of the main metric or preference score."""
    if margin is None or (contest := main_contest(data)) is None:
        return
    noun, limit = ("preference", EVEN) if isinstance(contest, PreferenceMeasure) else ("rate", 1)
    if margin >= limit and (isinstance(contest, PreferenceMeasure) or contest.is_share):
        raise SetupError(f"A margin of {margin:g} would let any {noun} through. Write two points as 0.02.")
    for judged in (c for c in contest.comparisons if not c.worse):
        if at_risk := [c for c in _margin_comparisons(contest, judged) if _may_lose(c, contest, margin)]:
            yield LossNotRuledOut(**contest_fields(contest, judged), comparison=at_risk[0], margin=margin)


@dataclass(frozen=True, kw_only=True)
class HiddenLoss(Finding):
    """An arm that would fail the gate if its unscored rows had failed, and those of the baseline had passed."""

    rows: int

    def sentence(self, data: ResultData) -> str:
        if self.of_preference:
            pairs, versus = count(self.rows, "unmeasured pair"), data.title(self.versus)
            return f"{data.title(self.arm)} has {pairs} on {self.metric}, which could hide a loss to {versus}."
        rows = count(self.rows, "unscored row")
        arms = self.arms or (str(self.arm),)
        have = "has" if len(arms) == 1 else "have"
        whose = "" if arms == (self.arm,) else f" of {data.title(self.arm)}"
        return f"{format_arms(data, arms)} {have} {rows} on {self.metric}, which could hide a regression{whose}."


def hidden_losses(data: ResultData, margin: float | None) -> Iterator[Finding]:
    """Check only rates and the main metric, since a failed call says nothing about its time or cost."""
    if data.baseline is None:
        return
    gating: list[Contest] = [*data.deciding, *(preference for preference in preferences(data) if preference.gates)]
    reported = set()
    for contest in (c for c in (*gating, *data.deciding_fields) if c.is_rate or c is data.main):
        for comparison in (c for c in contest.comparisons if not c.untested):
            if comparison.arm in reported and contest not in gating:
                continue  # The same rows are unscored on every field.
            worst, unscored = contest.pessimistic(comparison)
            past_margin = margin is not None and unscored.any() and _may_lose(worst, contest, margin)
            nothing_paired = not comparison.difference.n_clusters
            if worst.worse or (contest is main_contest(data) and (past_margin or nothing_paired)):
                reported.add(comparison.arm)
                yield HiddenLoss(**unscored_fields(contest, comparison.arm, comparison.versus, unscored))


@dataclass(frozen=True, kw_only=True)
class LossIfIndependent(Finding):
    """A regression that is significant only without the few clusters that were inferred from a shared input."""

    key: str

    def sentence(self, data: ResultData) -> str:
        return (
            f"{data.title(self.arm)} regresses on {self.metric} if the cases are independent, and not clearly if those"
            f" that share their {self.key} rise and fall together. Say which: cluster=False, or cluster={self.key!r}."
        )


def losses_if_independent(data: ResultData) -> Iterator[Finding]:
    if data.baseline is None or not (data.shared_input and data.cluster) or data.n_clusters >= FEW_CLUSTERS:
        return
    independent = ResultData(data.df, replace(data.settings, cluster=False))
    for measure in (*independent.deciding, *independent.deciding_fields):
        for comparison in (c for c in measure.comparisons if c.worse):
            yield LossIfIndependent(arm=comparison.arm, metric=measure.name, key=data.cluster)
