"""Rules on whether a judge can be trusted, and their findings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._analysis.alignment import Alignment
from oryxnb._analysis.corrected import OWN_LABELS, corrections
from oryxnb._analysis.findings import Finding
from oryxnb._analysis.grid import Estimate
from oryxnb._analysis.study import Comparison, Study, budget_state


@dataclass(frozen=True, kw_only=True)
class JudgeAlignment(Finding):
    alignment: Alignment


@dataclass(frozen=True, kw_only=True)
class UninformativeJudge(Finding):
    alignment: Alignment


@dataclass(frozen=True, kw_only=True)
class CorrectedDifference(Finding):
    """`more_labels`, for each arm, would settle one that is not significant. None if labels alone cannot."""

    judged: Comparison
    corrected: Comparison
    more_labels: int | None


@dataclass(frozen=True, kw_only=True)
class LabelsDisagree(CorrectedDifference):
    pass


@dataclass(frozen=True, kw_only=True)
class CorrectedOverBudget(Finding):
    estimate: Estimate


@dataclass(frozen=True, kw_only=True)
class FewLabels(Finding):
    """Labels that each arm lacks for a correction of its own."""

    lacking: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class ChosenLabels(Finding):
    labels: int


@dataclass(frozen=True, kw_only=True)
class GappedSample(Finding):
    outputs: int


@dataclass(frozen=True, kw_only=True)
class UnreadableLabels(Finding):
    lines: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class AnnotatorAgreement(Finding):
    annotators: tuple[str, str]
    alignment: Alignment


@dataclass(frozen=True, kw_only=True)
class JudgeChanged(Finding):
    before: Alignment
    now: Alignment


@dataclass(frozen=True, kw_only=True)
class WithinNoise(Finding):
    comparison: Comparison
    ceiling: float


def alignment(study: Study) -> Iterator[Finding]:
    for found in corrections(study):
        measure, aligned = found.measure, found.alignment
        label, both_classes = measure.metric.label, not math.isnan(aligned.tpr + aligned.tnr)
        if aligned.n >= OWN_LABELS and both_classes and not aligned.informative:
            yield UninformativeJudge(level="serious", blocks=measure in study.judged, metric=label, alignment=aligned)
        else:
            wrong = measure.reading.values == 1 - found.sample
            yield JudgeAlignment(metric=label, cases=study.cases_in(wrong), alignment=aligned)
        if lacking := {arm: OWN_LABELS - table.n for arm, table in found.tables.items() if table.n < OWN_LABELS}:
            yield FewLabels(level="warning", metric=label, lacking=lacking)


def corrected_claims(study: Study) -> Iterator[Finding]:
    """A claim stands only if the judge and the labels both support it. Rogan-Gladen has no say."""
    for found in corrections(study):
        measure, label = found.measure, found.measure.metric.label
        for corrected in found.comparisons if measure in study.judged else ():
            judged = next(each for each in measure.comparisons if each.arm == corrected.arm)
            more = None if corrected.significant else found.more_labels(judged)
            agree = (judged.better, judged.worse) == (corrected.better, corrected.worse)
            matters = not agree and (measure is study.main or corrected.worse)
            yield (CorrectedDifference if agree else LabelsDisagree)(
                level="serious" if matters else "note",
                blocks=matters,
                arm=corrected.arm,
                metric=label,
                judged=judged,
                corrected=corrected,
                more_labels=more,
            )
        for arm, rate in found.rates.items():
            hidden = budget_state(rate.estimate, measure.metric) == "broken" != measure.budget_state(arm)
            if hidden and rate.method == "own labels" and measure in study.judged:
                yield CorrectedOverBudget(level="serious", blocks=True, arm=arm, metric=label, estimate=rate.estimate)


def about_the_labels(study: Study) -> Iterator[Finding]:
    for metric in study.settings.metrics:
        if (facts := study.settings.labels.get(metric.criterion)) is None:
            continue
        label = metric.label
        if facts.earlier_judge:
            before, now = map(Alignment.of, facts.earlier_judge)
            yield JudgeChanged(level="warning", metric=label, before=before, now=now)
        if facts.passed_over > 2:  # Adding a case can reorder the last few.
            yield GappedSample(level="warning", metric=label, outputs=facts.passed_over)
        if facts.unreadable:
            yield UnreadableLabels(level="warning", metric=label, lines=facts.unreadable)
        if facts.chosen:
            yield ChosenLabels(metric=label, labels=facts.chosen)
        for one, other, table in facts.annotators:
            yield AnnotatorAgreement(metric=label, annotators=(one, other), alignment=Alignment.of(table))


def within_noise(study: Study) -> Iterator[Finding]:
    """Both sides are in the column's own unit. Relative variability has none, and is never compared."""
    for measure in study.judged:
        ceiling = study.facts.judge_noise.get(str(measure.metric.column), 0.0)
        for comparison in measure.comparisons if ceiling else ():
            if abs(comparison.difference.value) <= ceiling:
                yield WithinNoise(
                    level="warning",
                    arm=comparison.arm,
                    metric=measure.metric.label,
                    comparison=comparison,
                    ceiling=ceiling,
                )
