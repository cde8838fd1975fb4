"""Rules on whether a judge can be trusted, and their findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oryxnb._labels.correction.alignment import FEW_LABELS, AnyAlignment
from oryxnb._labels.correction.corrected import OWN_LABELS, Advice, correction_of, corrections, why_uncorrected
from oryxnb._labels.correction.corrected_pairs import pair_corrections
from oryxnb._labels.label_facts import LabelFacts, label_facts_of
from oryxnb._labels.output_pairs import preference_names
from oryxnb._labels.questions import HARMLESS_GAPS, group_of
from oryxnb._metrics.grid import Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.noise import difference_noise
from oryxnb._verdict.contests import Contest, about, by_labels, contests
from oryxnb._verdict.findings import Finding, Level, counting
from oryxnb._verdict.preferences.figures import PreferenceMeasure


@dataclass(frozen=True, kw_only=True)
class JudgeAlignment(Finding):
    alignment: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class UninformativeJudge(Finding):
    alignment: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class CorrectedDifference(Finding):
    """One that is not significant has the fields of its `Advice`."""

    judged: Comparison
    corrected: Comparison
    more_labels: int | None
    assumed: float | None
    chance: float | None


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
class RevisedLabels(Finding):
    labels: int


@dataclass(frozen=True, kw_only=True)
class SkippedLabels(Finding):
    outputs: int


@dataclass(frozen=True, kw_only=True)
class TiedLabels(Finding):
    outputs: int


@dataclass(frozen=True, kw_only=True)
class LabelsOnAnotherScale(Finding):
    outputs: int


@dataclass(frozen=True, kw_only=True)
class LabelsUnused(Finding):
    reason: str


@dataclass(frozen=True, kw_only=True)
class GappedSample(Finding):
    outputs: int


@dataclass(frozen=True, kw_only=True)
class UnreadableLabels(Finding):
    lines: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class AnnotatorAgreement(Finding):
    annotators: tuple[str, str]
    alignment: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class JudgeChanged(Finding):
    """The fields are those of `JudgeHistory`."""

    before: AnyAlignment
    now: AnyAlignment
    previous: bool
    fresh: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class WithinNoise(Finding):
    """`noise` is what the judge adds to a difference over these cases, and `ceiling` its noise on one output."""

    comparison: Comparison
    noise: float
    ceiling: float


def _judge_against(aligned: AnyAlignment, title: str, *, decides: bool, **disputed: Any) -> Finding:
    if aligned.n >= OWN_LABELS and aligned.varied and not aligned.informative:
        return UninformativeJudge(level="serious", blocks=decides, metric=title, alignment=aligned)
    return JudgeAlignment(metric=title, alignment=aligned, **disputed)


def _few_labels(title: str, labels: dict[str, int]) -> Iterator[Finding]:
    if lacking := {group: OWN_LABELS - have for group, have in labels.items() if have < OWN_LABELS}:
        yield FewLabels(level="warning", metric=title, lacking=lacking)


def alignment(data: ResultData) -> Iterator[Finding]:
    for found in corrections(data):
        label, wrong = found.measure.metric.label, np.zeros(len(data.df), dtype=bool)
        for row in np.flatnonzero(~np.isnan(found.sample)).tolist():
            wrong[row] = not found.answers.agree(found.scores[row], found.sample[row])
        decides = found.measure in data.deciding and not found.measure.is_beside
        yield _judge_against(found.alignment, label, decides=decides, **counting(data, wrong))
        yield from _few_labels(label, found.labels)
    for paired in pair_corrections(data):
        if paired.alignment.n:
            decides = data.main is None and paired.name == (data.settings.preference or preference_names(data)[0])
            yield _judge_against(paired.alignment, paired.name, decides=decides, cases=paired.disputed_cases)
        yield from _few_labels(paired.name, {group_of(x.arm, x.versus): x.n_labels for x in paired.figures})
    for measure in data.measures:
        labelled = measure.metric.criterion in data.df and not measure.metric.by_people
        if labelled and measure in data.deciding and (reason := why_uncorrected(measure)):
            yield LabelsUnused(metric=measure.metric.label, reason=reason)


def _weigh_disagreement(contest: Contest, corrected: Comparison) -> tuple[Level, bool]:
    """The level of a comparison on which the judge and the labels disagree, and whether it blocks a win."""
    if isinstance(contest, PreferenceMeasure):
        return "serious" if contest.gates else "warning", contest.decides
    matters = contest is contest.data.main or corrected.worse
    return "serious" if matters else "note", matters


def _advice(contest: Contest, judged: Comparison, corrected: Comparison) -> Advice:
    found = correction_of(contest) if isinstance(contest, Measure) else None
    return found.advice(judged, corrected) if found and not corrected.significant else Advice()


def corrected_claims(data: ResultData) -> Iterator[Finding]:
    """A claim stands only if the judge and the labels both support it. Rogan-Gladen has no say."""
    for contest in contests(data):
        for judged in (each for each in contest.comparisons if not each.untested):
            if (corrected := by_labels(contest, judged)) is None:
                continue
            fields = about(contest, judged) | _advice(contest, judged, corrected)._asdict()
            if (judged.better, judged.worse) == (corrected.better, corrected.worse):
                yield CorrectedDifference(judged=judged, corrected=corrected, **fields)
            else:
                level, blocks = _weigh_disagreement(contest, corrected)
                yield LabelsDisagree(level=level, blocks=blocks, judged=judged, corrected=corrected, **fields)


def corrected_budgets(data: ResultData) -> Iterator[Finding]:
    for found in (each for each in corrections(data) if each.measure in data.deciding):
        measure, label = found.measure, found.measure.metric.label
        for arm, rate in found.rates.items():
            if found.breaks_budget(arm) and measure.budget_state(arm) != "broken":
                yield CorrectedOverBudget(level="serious", blocks=True, arm=arm, metric=label, estimate=rate.estimate)


def _about(facts: LabelFacts) -> Iterator[Finding]:
    title = facts.title
    if history := facts.history:
        yield JudgeChanged(level="warning" if history.fresh.n < FEW_LABELS else "note", metric=title, **vars(history))
    if facts.tied:
        yield TiedLabels(level="warning", metric=title, cases=tuple(dict.fromkeys(facts.tied)), outputs=len(facts.tied))
    if facts.passed_over > HARMLESS_GAPS:
        yield GappedSample(level="warning", metric=title, outputs=facts.passed_over)
    if facts.unreadable:
        yield UnreadableLabels(level="warning", metric=title, lines=facts.unreadable)
    if facts.other_scale:
        yield LabelsOnAnotherScale(level="warning", metric=title, outputs=facts.other_scale)
    if facts.chosen:
        yield ChosenLabels(metric=title, labels=facts.chosen)
    if facts.revised:
        yield RevisedLabels(metric=title, labels=facts.revised)
    if facts.skipped:
        yield SkippedLabels(metric=title, outputs=facts.skipped)
    for one, other, aligned in facts.annotators:
        yield AnnotatorAgreement(metric=title, annotators=(one, other), alignment=aligned)


def about_the_labels(data: ResultData) -> Iterator[Finding]:
    for facts in label_facts_of(data):
        yield from _about(facts)


def within_noise(data: ResultData) -> Iterator[Finding]:
    """A mean over many cases is far steadier than one output's score, so it is compared with its own noise."""
    for measure in data.deciding:
        column = str(measure.metric.column)
        if not (sd := data.facts.judge_sd.get(column)) or measure.metric.statistic is not None:
            continue
        # The interval includes the judge's noise, so a significant difference is beyond it.
        for comparison in (each for each in measure.comparisons if each.difference.n_clusters and not each.significant):
            if by_labels(measure, comparison):
                continue
            noise = difference_noise(sd, comparison.difference.n_clusters)
            if abs(comparison.difference.value) <= noise and not comparison.untested:
                yield WithinNoise(
                    level="warning",
                    arm=comparison.arm,
                    metric=measure.metric.label,
                    comparison=comparison,
                    noise=noise,
                    ceiling=data.facts.judge_noise[column],
                )
