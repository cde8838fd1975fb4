"""Corrects a judge's pass rate or mean grade with human labels, to estimate what people would have scored."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from oryxnb._core import column_names
from oryxnb._labels.correction.alignment import Alignment, deduplicate, read_pass_fail
from oryxnb._labels.items import LabelItems
from oryxnb._labels.scales import Grades, answer_scale_for, human_labels
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Difference, Estimate
from oryxnb._metrics.measure import Comparison, Measure, budget_state, comparisons_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import correction
from oryxnb._stats.intervals import ALPHA, Codes, Floats

# The labels that an arm needs to be corrected from its labels alone.
MIN_ARM_LABELS = 10
Method = Literal["own labels", "Rogan-Gladen, assuming the judge errs alike on every arm", "refused", "no labels"]


@dataclass(frozen=True, kw_only=True)
class ArmRate:
    """An arm's rate or mean grade, as judged and as corrected. `estimate.n` is the number of labels on the arm."""

    metric: MetricSpec
    observed: float
    estimate: Estimate
    method: Method


class LabellingAdvice(NamedTuple):
    """How much more labelling would make a corrected difference significant.

    Attributes:
        more_labels: The additional labels in each arm for 80% power to detect a true difference of `assumed`. None if
            there are too few outputs for that.
        chance: The probability of a significant difference if every output is labelled.
    """

    more_labels: int | None = None
    assumed: float | None = None
    chance: float | None = None


def uncorrectable_reason(measure: Measure) -> str | None:
    """Return the reason why labels cannot correct a metric, or None if they can."""
    metric = measure.metric
    if metric.statistic is not None:
        return (
            f"Labels correct a pass rate or a mean grade, and {metric.label!r} is neither: "
            "it is not an average of one judgement for each output."
        )
    if metric.is_human_rated:
        return f"People alone score {metric.label!r}, so there is no judge to correct."
    if not (measure.is_rate or metric.scale):
        return (
            f"The judge of {metric.label!r} gives scores. Give the metric a scale on which people grade, such as "
            "scale=(1, 5), or make it a pass or fail, such as score >= 0.7."
        )
    return None


def score_transform(measure: Measure) -> tuple[float, float]:
    """Return the factor and offset that map judge scores between 0 and 1 onto the human grading scale."""
    scale, scores = measure.metric.scale, measure.reading.values
    if scale is None or ((scores < 0) | (scores > 1)).any():
        return 1.0, 0.0
    if cells.all_binary(scores) and Grades(scale).contains(scores):
        return 1.0, 0.0
    return scale[1] - scale[0], scale[0]


def _sampled_labels(measure: Measure) -> Floats:
    """Return the human labels of the random sample, at most one for each case and arm, and NaN on other rows."""
    data, sampled_column = measure.data, measure.metric.criterion + column_names.SAMPLED_SUFFIX
    sample = np.full(len(data.df), np.nan)
    if uncorrectable_reason(measure):
        return sample
    labels = human_labels(data.df, measure.metric)
    usable = ~np.isnan(labels) & ~np.isnan(measure.reading.values) & data.counted
    if sampled_column in data.df:
        usable &= read_pass_fail(data.df, sampled_column, "The correction") == 1
    rows = np.flatnonzero(usable)
    rows = rows[np.unique((data.case_codes * len(data.arms) + data.arm_codes)[rows], return_index=True)[1]]
    sample[rows] = labels[rows]
    return sample


class Correction:
    """Corrects a metric for each arm with that arm's labels, since a judge's errors differ between arms.

    Attributes:
        sample: The human label on each row of the random sample, and NaN on other rows.
        scores: The judge's score on each row, mapped onto the human scale where possible.
        alignment: Pooled over all arms. A label on an output that several arms share counts once.
        label_counts: The number of labels on each arm.
    """

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.sample = _sampled_labels(measure)
        self.answers = answer_scale_for(measure.metric)
        data, rows = measure.data, np.flatnonzero(~np.isnan(self.sample))
        self._factor, self._offset = score_transform(measure)
        self.scores = measure.reading.values * self._factor + self._offset
        outputs = self._output_keys(rows)
        self.alignment = self.answers.alignment(*deduplicate(outputs, self.scores[rows], self.sample[rows]))
        # Two cases with one input and one output share a label too.
        keys = zip(data.arm_codes[rows].tolist(), outputs, self.sample[rows].tolist(), strict=True)
        distinct = rows[np.unique(cells.encode(keys)[0], return_index=True)[1]]
        self._rows = {arm: distinct[data.arm_codes[distinct] == code] for code, arm in enumerate(data.arms)}
        self.label_counts = {arm: len(arm_rows) for arm, arm_rows in self._rows.items()}

    def _output_keys(self, rows: Codes) -> Sequence[Hashable]:
        """Return a key for each row that is equal for rows with the same input and output."""
        items = LabelItems(self.measure.data)
        if len(rows) and items.has_outputs:
            return [items.item_at(row) for row in rows.tolist()]
        return [int(row) for row in rows]

    @property
    def _on_scale(self) -> bool:
        return not isinstance(self.answers, Grades) or self.answers.contains(self.scores)

    @property
    def same_scale(self) -> bool:
        """Whether the judged and the corrected estimates can share a chart axis."""
        graded_rate = self.measure.is_rate and isinstance(self.answers, Grades)
        return self._on_scale and (self._factor, self._offset) == (1, 0) and not graded_rate

    def _case_scores(self, arm: str) -> Floats:
        means: Floats = self.measure.grid.means[self.measure.data.arms.index(arm)] * self._factor + self._offset
        return means

    @cached_property
    def _samples(self) -> dict[str, correction.Sample]:
        """The labelled sample of each arm that has enough labels."""
        data, samples = self.measure.data, {}
        clusters = data.layout.sampling.clusters
        for arm, rows in self._rows.items():
            if len(rows) >= MIN_ARM_LABELS:
                judge, human = np.full((2, len(data.cases)), np.nan)
                judge[data.case_codes[rows]], human[data.case_codes[rows]] = self.scores[rows], self.sample[rows]
                samples[arm] = correction.Sample(judge, human, self.answers.miss, clusters)
        return samples

    def _rate(self, arm: str) -> ArmRate:
        observed, pooled, answers = self.measure.estimates[arm], self.alignment, self.answers
        method: Method = "refused" if pooled.n else "no labels"
        value, interval = math.nan, (math.nan, math.nan)
        if arm in self._samples:
            corrected = correction.mean(self._case_scores(arm), self._samples[arm])
            method, interval = "own labels", corrected.interval(answers.low, answers.high)
            value = min(max(corrected.value, answers.low), answers.high)
        # Rogan-Gladen's interval takes the cases to be independent.
        elif isinstance(pooled, Alignment) and pooled.informative and observed.n and not self._clustered:
            method = "Rogan-Gladen, assuming the judge errs alike on every arm"
            value = correction.rogan_gladen(observed.value, pooled.tpr, pooled.tnr)
            interval = correction.rogan_gladen_interval(observed.value, observed.n_clusters, pooled.table)
        estimate = Estimate(value, *interval, self.label_counts[arm], observed.n_clusters)
        return ArmRate(metric=self.measure.metric, observed=observed.value, estimate=estimate, method=method)

    @property
    def _clustered(self) -> bool:
        return self.measure.data.cluster is not None

    @cached_property
    def rates(self) -> dict[str, ArmRate]:
        return {arm: self._rate(arm) for arm in self.label_counts}

    def estimate_in_judge_units(self, arm: str) -> Estimate | None:
        """Return an arm's estimate from its labels alone, with the value converted back to the judge's units."""
        rate = self.rates[arm]
        if rate.method != "own labels" or not self._on_scale:
            return None
        return rate.estimate._replace(value=(rate.estimate.value - self._offset) / self._factor)

    def breaks_budget(self, arm: str) -> bool:
        estimate = self.estimate_in_judge_units(arm)
        return estimate is not None and budget_state(estimate, self.measure.metric) == "broken"

    def _paired_scores(self, arm: str, versus: str) -> tuple[Floats, Floats]:
        """Return two arms' case scores for comparison. A case that is unscored in either arm is dropped from both.

        A case that `where` keeps in only one arm stays in that arm, so that the difference matches the arms' values.
        """
        data, reading = self.measure.data, self.measure.reading
        excluded = reading.excluded
        arm_scores, versus_scores = self._case_scores(arm), self._case_scores(versus)
        keep = np.ones(len(data.cases), dtype=bool)
        for name, scores in ((arm, arm_scores), (versus, versus_scores)):
            filtered_out = np.bincount(data.case_codes[excluded & data.rows_of(name)], minlength=len(data.cases)) > 0
            keep &= filtered_out | ~np.isnan(scores)
        return np.where(keep, arm_scores, np.nan), np.where(keep, versus_scores, np.nan)

    @cached_property
    def _differences(self) -> dict[tuple[str, str], tuple[correction.Corrected, int]]:
        """The corrected difference and its case count, for each pair of arms that both have enough labels."""
        differences = {}
        for arm, versus in self.measure.data.pairs:
            if arm not in self._samples or versus not in self._samples:
                continue
            arm_scores, versus_scores = self._paired_scores(arm, versus)
            cases = int(min(np.count_nonzero(~np.isnan(scores)) for scores in (arm_scores, versus_scores)))
            if cases > 1:
                difference = correction.difference(arm_scores, self._samples[arm], versus_scores, self._samples[versus])
                differences[arm, versus] = difference, cases
        return differences

    @cached_property
    def comparisons(self) -> list[Comparison]:
        scale_range = self.answers.high - self.answers.low
        differences = {}
        for pair, (corrected, cases) in self._differences.items():
            low, high = corrected.interval(-scale_range, scale_range)
            differences[pair] = Difference(corrected.value, low, high, corrected.p, cases, low <= 0 <= high)
        return comparisons_of(self.measure.data, differences, self.measure.metric.direction)

    def advice(self, judged: Comparison, corrected: Comparison) -> LabellingAdvice:
        """Estimate what more labels would do for a corrected difference that is not significant."""
        difference, cases = self._differences[judged.arm, judged.versus]
        label_count = (self.label_counts[judged.arm] + self.label_counts[judged.versus]) / 2
        chance = difference.chance_to_settle(label_count / cases, ALPHA / len(self._differences))
        # If no number of labels could detect the corrected difference, they may still test the judge's claimed one.
        claimed = judged.difference.value * self._factor
        claim_is_plausible = (
            judged.significant and self._on_scale and corrected.difference.low < claimed < corrected.difference.high
        )
        testable = [difference.value]
        if claim_is_plausible and difference.labels_factor(claimed) > 1:
            testable.append(claimed)
        for assumed in testable:
            if (needed := label_count * difference.labels_factor(assumed)) <= cases:
                return LabellingAdvice(max(math.ceil(needed - label_count), 1), assumed, chance)
        return LabellingAdvice(None, difference.value, chance)


def corrections(data: ResultData) -> list[Correction]:
    """Return a correction for each metric that has a judge and a sample of labels."""
    return data.once(_corrections)


def correction_of(measure: Measure) -> Correction | None:
    return next((candidate for candidate in corrections(measure.data) if candidate.measure is measure), None)


def _corrections(data: ResultData) -> list[Correction]:
    labelled = [measure for measure in data.measures if measure.metric.criterion in data.df]
    return [candidate for candidate in map(Correction, labelled) if candidate.alignment.n]
