"""Rules on human labels: whether they bear out a judge, and the estimates that they correct."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.correction.corrected import (
    MIN_ARM_LABELS,
    LabellingAdvice,
    correction_of,
    corrections,
    uncorrectable_reason,
)
from oryxnb._labels.correction.corrected_pairs import pair_corrections
from oryxnb._labels.output_pairs import preference_names
from oryxnb._labels.phrases import describe_alignment, format_tenths, human_scale
from oryxnb._labels.questions import arm_pair_name
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import comparison_outcome_text, difference_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.noise import difference_noise
from oryxnb._ui.names import strip_marks
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list
from oryxnb._verdict.claim_wording import MetricWords, PreferenceWords
from oryxnb._verdict.contests import Contest, contest_fields, contests, corrected_comparison
from oryxnb._verdict.findings import Finding, GateEffect, Level, row_fields
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure, matchup_score
from oryxnb._verdict.preferences.preference_text import score_text
from oryxnb._verdict.rules.budgets import budget_effect
from oryxnb._verdict.rules.comparisons import loss_effect


def subject_of(finding: Finding, data: ResultData) -> MetricSpec | str:
    """Return the metric that a finding is about, or else the name of its preference."""
    label = strip_marks(str(finding.metric))
    return next((metric for metric in data.settings.metrics if metric.label == label), label)


@dataclass(frozen=True, kw_only=True)
class JudgeAlignment(Finding):
    alignment: AnyAlignment

    def sentence(self, data: ResultData) -> str:
        aligned = self.alignment
        kappa, *others = (f"{name} {text}" for name, text in aligned.figures.items())
        figures = "; ".join([f"{kappa}, the one to read", *others])
        text = f"The judge of {self.metric} against {count(aligned.n, 'label')}: {figures}."
        return " ".join(filter(None, [text, describe_alignment(aligned, subject_of(self, data)), *aligned.warnings]))


@dataclass(frozen=True, kw_only=True)
class UninformativeJudge(Finding):
    alignment: AnyAlignment

    def sentence(self, data: ResultData) -> str:
        figures = ", ".join(f"{name} {text}" for name, text in self.alignment.figures.items())
        return (
            f"The judge of {self.metric} does no better than chance on {count(self.alignment.n, 'label')}: "
            f"{figures}. Fix the judge before reading its figures."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"the judge of {self.metric} does no better than chance"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "undecided"


@dataclass(frozen=True, kw_only=True)
class FewLabels(Finding):
    """How many more labels each arm needs to be corrected separately."""

    lacking: dict[str, int]

    def sentence(self, data: ResultData) -> str:
        lacking = format_list([f"{more} more in {data.title(group)}" for group, more in self.lacking.items()])
        return f"The labels give no figure of their own for {self.metric} until there are {lacking}."


@dataclass(frozen=True, kw_only=True)
class LabelsUnused(Finding):
    reason: str

    def sentence(self, data: ResultData) -> str:
        return f"The labels do not correct {self.metric}. {self.reason}"


def _alignment_finding(aligned: AnyAlignment, title: str, *, decides: bool, **disputed: Any) -> Finding:
    if aligned.n >= MIN_ARM_LABELS and aligned.varied and not aligned.informative:
        return UninformativeJudge(level="serious", blocks=decides, metric=title, alignment=aligned)
    return JudgeAlignment(metric=title, alignment=aligned, **disputed)


def _few_labels(title: str, labels: dict[str, int]) -> Iterator[Finding]:
    if lacking := {group: MIN_ARM_LABELS - have for group, have in labels.items() if have < MIN_ARM_LABELS}:
        yield FewLabels(level="warning", metric=title, lacking=lacking)


def alignment(data: ResultData) -> Iterator[Finding]:
    for correction in corrections(data):
        label, disputed = correction.measure.name, np.zeros(len(data.df), dtype=bool)
        for row in np.flatnonzero(~np.isnan(correction.sample)).tolist():
            disputed[row] = not correction.answers.agree(correction.scores[row], correction.sample[row])
        decides = correction.measure in data.deciding and not correction.measure.is_secondary
        yield _alignment_finding(correction.alignment, label, decides=decides, **row_fields(data, disputed))
        yield from _few_labels(label, correction.label_counts)
    for paired in pair_corrections(data):
        if paired.alignment.n:
            decides = data.main is None and paired.name == (data.settings.preference or preference_names(data)[0])
            yield _alignment_finding(paired.alignment, paired.name, decides=decides, cases=paired.disputed_cases)
        yield from _few_labels(
            paired.name, {arm_pair_name(pair.arm, pair.versus): pair.n_labels for pair in paired.figures}
        )
    for measure in data.measures:
        labelled = measure.metric.criterion in data.df and not measure.metric.is_human_rated
        if labelled and measure in data.deciding and (reason := uncorrectable_reason(measure)):
            yield LabelsUnused(metric=measure.name, reason=reason)


def _label_all_advice(chance: float) -> str:
    if not chance:
        return "Every output is labelled, so settling it takes more cases."
    more_cases = ", so more cases may be needed too" if chance < 0.5 else ""
    odds = ("about " if 0.05 < chance < 0.95 else "") + format_tenths(min(chance, 0.99))
    return f"The chance that labelling every output would settle it is {odds}{more_cases}."


@dataclass(frozen=True, kw_only=True)
class CorrectedDifference(Finding):
    """A label-corrected difference. If it is not significant, it has the fields of its `LabellingAdvice`."""

    preference_kind: ClassVar[str] = "corrected_preference"

    judged: Comparison
    corrected: Comparison
    more_labels: int | None
    assumed: float | None
    chance: float | None

    def sentence(self, data: ResultData) -> str:
        if self.of_preference:
            verb = "do not bear" if isinstance(self, LabelsDisagree) else "bear"
            by_judge, by_people = (score_text(matchup_score(c)) for c in (self.judged, self.corrected))
            return (
                f"People's answers {verb} out the judge on {data.title(self.arm)} against {data.title(self.versus)}:"
                f" it scores {by_judge} by the judge, and {by_people} once corrected."
            )
        measure, corrected = self.measure(data), self.corrected
        scale = human_scale(measure.metric)
        text = (
            f"Corrected by labels, {data.title(self.arm)} against {data.title(corrected.versus)} on {self.metric} is "
            f"{comparison_outcome_text(corrected)}: {difference_text(scale, corrected.difference)}."
        )
        if isinstance(self, LabelsDisagree):
            claimed = scale_of(measure).difference(self.judged.difference.value)
            text += f" The judge alone has it {comparison_outcome_text(self.judged)}, at {claimed}."
        if self.assumed is None:
            return text
        if self.more_labels is None:
            return f"{text} {_label_all_advice(self.chance or 0.0)}"
        return (
            f"{text} If the true difference is {scale.gap(self.assumed)}, about "
            f"{count(self.more_labels, 'more label')} in each arm would have four chances in five of showing it."
        )

    def scores(self, data: ResultData) -> dict[str, Any]:
        return super().scores(data) | {"corrected": matchup_score(self.corrected)}


class LabelsDisagree(CorrectedDifference):
    preference_kind: ClassVar[str] = "preference_labels_disagree"

    def obstacle(self, data: ResultData) -> str:
        words = PreferenceWords if self.of_preference else MetricWords
        return f"{words.labels} do not bear out the judge on {data.title(self.arm)}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return loss_effect(self, data) if self.corrected.worse else None

    def scores(self, data: ResultData) -> dict[str, Any]:
        return super().scores(data) | {"loses": self.corrected.worse}


def _weigh_disagreement(contest: Contest, corrected: Comparison) -> tuple[Level, bool]:
    """Return the level of a disagreement between the judge and the labels, and whether it blocks a win."""
    if isinstance(contest, PreferenceMeasure):
        return "serious" if contest.gates else "warning", contest.decides
    matters = contest is contest.data.main or corrected.worse
    return "serious" if matters else "note", matters


def _advice(contest: Contest, judged: Comparison, corrected: Comparison) -> LabellingAdvice:
    correction = correction_of(contest) if isinstance(contest, Measure) else None
    return correction.advice(judged, corrected) if correction and not corrected.significant else LabellingAdvice()


def corrected_claims(data: ResultData) -> Iterator[Finding]:
    """A claim is valid only if the judge and the labels both support it. The Rogan-Gladen estimate is not used."""
    for contest in contests(data):
        for judged in contest.comparisons:
            if judged.untested or (corrected := corrected_comparison(contest, judged)) is None:
                continue
            fields = contest_fields(contest, judged) | _advice(contest, judged, corrected)._asdict()
            if (judged.better, judged.worse) == (corrected.better, corrected.worse):
                yield CorrectedDifference(judged=judged, corrected=corrected, **fields)
            else:
                level, blocks = _weigh_disagreement(contest, corrected)
                yield LabelsDisagree(level=level, blocks=blocks, judged=judged, corrected=corrected, **fields)


@dataclass(frozen=True, kw_only=True)
class CorrectedOverBudget(Finding):
    estimate: Estimate

    def sentence(self, data: ResultData) -> str:
        figure = estimate_text(human_scale(self.measure(data).metric), self.estimate)
        return f"Corrected by labels, {data.title(self.arm)} breaks its budget on {self.metric}: {figure}."

    def obstacle(self, data: ResultData) -> str:
        return f"by the labels, {data.title(self.arm)} breaks its budget on {self.metric}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return budget_effect(self, data)


def corrected_budgets(data: ResultData) -> Iterator[Finding]:
    for correction in (c for c in corrections(data) if c.measure in data.deciding):
        measure, label = correction.measure, correction.measure.name
        for arm, rate in correction.rates.items():
            if correction.breaks_budget(arm) and measure.budget_state(arm) != "broken":
                yield CorrectedOverBudget(level="serious", blocks=True, arm=arm, metric=label, estimate=rate.estimate)


@dataclass(frozen=True, kw_only=True)
class WithinNoise(Finding):
    """`noise` is the judge's noise in a difference over these cases, and `ceiling` its noise on one output."""

    comparison: Comparison
    noise: float
    ceiling: float

    def sentence(self, data: ResultData) -> str:
        scale, difference = scale_of(self.measure(data)), self.comparison.difference
        return (
            f"The difference between {data.title(self.arm)} and {data.title(self.comparison.versus)} on {self.metric} "
            f"({scale.gap(difference.value)}) is within the judge's own noise over "
            f"{count(difference.n_clusters, 'case')} (about {scale.gap(self.noise)}). "
            "Its interval already allows for that."
        )


def within_noise(data: ResultData) -> Iterator[Finding]:
    """Compare each difference with the judge's noise in a mean, which is far less than in one score."""
    for measure in data.deciding:
        column = str(measure.metric.column)
        if not (sd := data.facts.judge_sd.get(column)) or measure.metric.statistic is not None:
            continue
        for comparison in measure.comparisons:
            # The interval includes the judge's noise, so a significant difference exceeds the noise.
            if comparison.significant or comparison.untested or not comparison.difference.n_clusters:
                continue
            noise = difference_noise(sd, comparison.difference.n_clusters)
            if abs(comparison.difference.value) <= noise and not corrected_comparison(measure, comparison):
                yield WithinNoise(
                    level="warning",
                    arm=comparison.arm,
                    metric=measure.name,
                    comparison=comparison,
                    noise=noise,
                    ceiling=data.facts.judge_noise[column],
                )
