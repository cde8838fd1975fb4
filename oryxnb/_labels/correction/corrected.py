"""A judged rate or grade as people would have scored it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from oryxnb._core import column_names
from oryxnb._labels.correction.alignment import Alignment, once_each, verdicts
from oryxnb._labels.queue import LabelQueue
from oryxnb._labels.scales import Grades, answers_for, people_in
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.grid import Difference, Estimate
from oryxnb._metrics.measure import Comparison, Measure, budget_state, comparisons_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import correction
from oryxnb._stats.intervals import ALPHA, Codes, Floats

OWN_LABELS = 10
Method = Literal["own labels", "Rogan-Gladen, assuming the judge errs alike on every arm", "refused", "no labels"]


@dataclass(frozen=True, kw_only=True)
class ArmRate:
    """An arm's rate or mean grade, by the judge and as corrected. `estimate.n` is the arm's own labels."""

    metric: MetricSpec
    observed: float
    estimate: Estimate
    method: Method


class Advice(NamedTuple):
    """What would settle a corrected difference.

    Attributes:
        more_labels: In each arm, for four chances in five of showing a true difference of `assumed`. None if there are
            too few outputs for that.
        chance: That of settling it by labelling every output.
    """

    more_labels: int | None = None
    assumed: float | None = None
    chance: float | None = None


def why_uncorrected(measure: Measure) -> str | None:
    """Why labels cannot correct a metric, or None if they can."""
    metric = measure.metric
    if metric.statistic is not None:
        return (
            f"Labels correct a pass rate or a mean grade, and {metric.label!r} is neither: "
            "it is no average of one judgement for each output."
        )
    if metric.by_people:
        return f"People alone score {metric.label!r}, so there is no judge to correct."
    if not (measure.is_rate or metric.scale):
        return (
            f"The judge of {metric.label!r} gives scores. Give the metric a scale on which people grade, such as "
            "scale=(1, 5), or make it a pass or fail, such as score >= 0.7."
        )
    return None


def stretch_of(measure: Measure) -> tuple[float, float]:
    """What to multiply the judge's scores by, and then add, to put scores from 0 to 1 on people's scale."""
    scale, scores = measure.metric.scale, measure.reading.values
    if scale is None or ((scores < 0) | (scores > 1)).any():
        return 1.0, 0.0
    if cells.all_binary(scores) and Grades(scale).holds(scores):
        return 1.0, 0.0
    return scale[1] - scale[0], scale[0]


def sample_of(measure: Measure) -> Floats:
    """People's labels on the random sample, at most one for each case and arm. NaN on every other row."""
    data, mark = measure.data, measure.metric.criterion + column_names.SAMPLED_SUFFIX
    sample = np.full(len(data.df), np.nan)
    if why_uncorrected(measure):
        return sample
    labels = people_in(data.df, measure.metric)
    usable = ~np.isnan(labels) & ~np.isnan(measure.reading.values) & data.counted
    if mark in data.df:
        usable &= verdicts(data.df, mark, "The correction") == 1
    rows = np.flatnonzero(usable)
    rows = rows[np.unique((data.case_codes * len(data.arms) + data.arm_codes)[rows], return_index=True)[1]]
    sample[rows] = labels[rows]
    return sample


class Correction:
    """Each arm is corrected with its own labels, since a judge errs differently on different arms.

    Attributes:
        sample: People's answer on each row of the random sample.
        scores: The judge's on each row, on people's scale where it can be put there.
        alignment: Over every arm. A label on an output that several arms gave counts once.
        labels: How many each arm has.
    """

    def __init__(self, measure: Measure) -> None:
        self.measure, self.sample, self.answers = measure, sample_of(measure), answers_for(measure.metric)
        data, rows = measure.data, np.flatnonzero(~np.isnan(self.sample))
        self._factor, self._offset = stretch_of(measure)
        self.scores = measure.reading.values * self._factor + self._offset
        outputs = self._outputs(rows)
        self.alignment = self.answers.alignment(*once_each(outputs, self.scores[rows], self.sample[rows]))
        # Two cases with one input and one output share a label too.
        keys = zip(data.arm_codes[rows].tolist(), outputs, self.sample[rows].tolist(), strict=True)
        own = rows[np.unique(cells.encode(keys)[0], return_index=True)[1]]
        self._rows = {arm: own[data.arm_codes[own] == code] for code, arm in enumerate(data.arms)}
        self.labels = {arm: len(found) for arm, found in self._rows.items()}

    def _outputs(self, rows: Codes) -> Sequence[Hashable]:
        items = LabelQueue(self.measure.data)
        known = len(rows) and items.parts.has(column_names.OUTPUT)
        return [items.of(row) if known else row for row in rows.tolist()]

    @property
    def _on_scale(self) -> bool:
        return not isinstance(self.answers, Grades) or self.answers.holds(self.scores)

    @property
    def same_scale(self) -> bool:
        """Whether the judge's own figures and the corrected ones can share an axis."""
        graded_rate = self.measure.is_rate and isinstance(self.answers, Grades)
        return self._on_scale and (self._factor, self._offset) == (1, 0) and not graded_rate

    def _case_scores(self, arm: str) -> Floats:
        means: Floats = self.measure.grid.means[self.measure.data.arms.index(arm)] * self._factor + self._offset
        return means

    @cached_property
    def _samples(self) -> dict[str, correction.Sample]:
        """For the arms that have enough labels."""
        data, found = self.measure.data, {}
        clusters = data.layout.sampling.clusters
        for arm, rows in self._rows.items():
            if len(rows) >= OWN_LABELS:
                judge, people = np.full((2, len(data.cases)), np.nan)
                judge[data.case_codes[rows]], people[data.case_codes[rows]] = self.scores[rows], self.sample[rows]
                found[arm] = correction.Sample(judge, people, self.answers.miss, clusters)
        return found

    def _rate(self, arm: str) -> ArmRate:
        observed, pooled, answers = self.measure.estimates[arm], self.alignment, self.answers
        method: Method = "refused" if pooled.n else "no labels"
        value, ends = math.nan, (math.nan, math.nan)
        if arm in self._samples:
            own = correction.mean(self._case_scores(arm), self._samples[arm])
            method, ends = "own labels", own.interval(answers.low, answers.high)
            value = min(max(own.value, answers.low), answers.high)
        # Rogan-Gladen's interval takes the cases to be independent.
        elif isinstance(pooled, Alignment) and pooled.informative and observed.n and not self._clustered:
            method = "Rogan-Gladen, assuming the judge errs alike on every arm"
            value = correction.rogan_gladen(observed.value, pooled.tpr, pooled.tnr)
            ends = correction.rogan_gladen_interval(observed.value, observed.n_clusters, pooled.table)
        estimate = Estimate(value, *ends, self.labels[arm], observed.n_clusters)
        return ArmRate(metric=self.measure.metric, observed=observed.value, estimate=estimate, method=method)

    @property
    def _clustered(self) -> bool:
        return self.measure.data.cluster is not None

    @cached_property
    def rates(self) -> dict[str, ArmRate]:
        return {arm: self._rate(arm) for arm in self.labels}

    def as_judged(self, arm: str) -> Estimate | None:
        """An arm's estimate by its own labels, with the value put back into the judge's units."""
        rate = self.rates[arm]
        if rate.method != "own labels" or not self._on_scale:
            return None
        return rate.estimate._replace(value=(rate.estimate.value - self._offset) / self._factor)

    def breaks_budget(self, arm: str) -> bool:
        estimate = self.as_judged(arm)
        return estimate is not None and budget_state(estimate, self.measure.metric) == "broken"

    def _compared(self, arm: str, versus: str) -> tuple[Floats, Floats]:
        """Two arms' scores on the cases that both were asked. A case that one could not be scored on leaves both.

        A case that `where` keeps in one arm only stays in that arm, or the difference would not be that of the values.
        """
        data, reading = self.measure.data, self.measure.reading
        left_out = reading.excluded
        one, other = self._case_scores(arm), self._case_scores(versus)
        asked = np.ones(len(data.cases), dtype=bool)
        for name, scores in ((arm, one), (versus, other)):
            by_where = np.bincount(data.case_codes[left_out & data.rows_of(name)], minlength=len(data.cases)) > 0
            asked &= by_where | ~np.isnan(scores)
        return np.where(asked, one, np.nan), np.where(asked, other, np.nan)

    @cached_property
    def gaps(self) -> dict[tuple[str, str], tuple[correction.Corrected, int]]:
        """For each pair with enough labels on both sides: the difference, and the cases that it rests on."""
        found = {}
        for arm, versus in self.measure.data.pairs:
            if arm not in self._samples or versus not in self._samples:
                continue
            one, other = self._compared(arm, versus)
            if (cases := int(min(np.count_nonzero(~np.isnan(scores)) for scores in (one, other)))) > 1:
                found[arm, versus] = correction.difference(one, self._samples[arm], other, self._samples[versus]), cases
        return found

    @cached_property
    def comparisons(self) -> list[Comparison]:
        widest, differences = self.answers.high - self.answers.low, {}
        for pair, (gap, cases) in self.gaps.items():
            low, high = gap.interval(-widest, widest)
            differences[pair] = Difference(gap.value, low, high, gap.p, cases, low <= 0 <= high)
        return comparisons_of(self.measure.data, differences, self.measure.metric.direction)

    def advice(self, judged: Comparison, corrected: Comparison) -> Advice:
        """What more labels would do for a corrected difference that is not settled."""
        gap, cases = self.gaps[judged.arm, judged.versus]
        have = (self.labels[judged.arm] + self.labels[judged.versus]) / 2
        chance = gap.chance_to_settle(have / cases, ALPHA / len(self.gaps))
        # Where no number of labels would show their own difference, they can still test one that they leave open.
        claimed = judged.difference.value * self._factor
        is_open = (
            judged.significant and self._on_scale and corrected.difference.low < claimed < corrected.difference.high
        )
        testable = [gap.value]
        if is_open and gap.labels_factor(claimed) > 1:
            testable.append(claimed)
        for assumed in testable:
            if (needed := have * gap.labels_factor(assumed)) <= cases:
                return Advice(max(math.ceil(needed - have), 1), assumed, chance)
        return Advice(None, gap.value, chance)


def corrections(data: ResultData) -> list[Correction]:
    """One for each metric that has a judge and a sample of labels."""
    return data.once(_corrections)


def correction_of(measure: Measure) -> Correction | None:
    return next((each for each in corrections(measure.data) if each.measure is measure), None)


def _corrections(data: ResultData) -> list[Correction]:
    labelled = [measure for measure in data.measures if measure.metric.criterion in data.df]
    return [found for found in map(Correction, labelled) if found.alignment.n]
