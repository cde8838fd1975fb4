"""A judged metric as people would have scored it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oryxnb import _columns
from oryxnb._analysis.alignment import Alignment, verdicts
from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.study import Comparison, Measure, Study
from oryxnb._stats import correction
from oryxnb._stats.agreement import Confusion
from oryxnb._stats.intervals import ALPHA, Floats, holm

OWN_LABELS = 10
Method = Literal["own labels", "Rogan-Gladen, assuming the judge errs alike on every arm", "refused", "no labels"]


@dataclass(frozen=True, kw_only=True)
class ArmRate:
    """`estimate.n` is the arm's own labels."""

    observed: float
    estimate: Estimate
    method: Method


def sample_of(measure: Measure) -> Floats:
    """People's labels on the random sample, at most one for each case and arm. NaN on every other row."""
    study, name = measure.study, measure.metric.criterion
    if name not in study.df or not measure.is_rate or measure.metric.by_people:
        return np.full(len(study.df), np.nan)
    labels, mark = verdicts(study.df, name, "The correction"), name + _columns.SAMPLED_SUFFIX
    usable = ~np.isnan(labels) & ~np.isnan(measure.reading.values) & study.counted
    rows = np.flatnonzero(usable & (verdicts(study.df, mark, "The correction") == 1 if mark in study.df else True))
    rows = rows[np.unique((study.case_codes * len(study.arms) + study.arm_codes)[rows], return_index=True)[1]]
    sample = np.full(len(labels), np.nan)
    sample[rows] = labels[rows]
    return sample


class Correction:
    """Each arm is corrected with its own labels, since a judge errs differently on different arms."""

    def __init__(self, measure: Measure) -> None:
        self.measure, self.sample = measure, sample_of(measure)
        study, judged = measure.study, measure.reading.values
        self.tables = {
            arm: Confusion.of(judged[rows], self.sample[rows]) for arm in study.arms for rows in [study.rows_of(arm)]
        }
        self.alignment = Alignment.of(Confusion.of(judged, self.sample))

    def _judged(self, arm: str) -> Floats:
        means: Floats = self.measure.grid.means[self.measure.study.arms.index(arm)]
        return means

    def _rate(self, arm: str) -> ArmRate:
        observed, table, pooled = self.measure.estimates[arm], self.tables[arm], self.alignment
        method: Method = "refused" if pooled.n else "no labels"
        value, ends = math.nan, (math.nan, math.nan)
        if table.n >= OWN_LABELS:
            own = correction.rate(self._judged(arm)[~np.isnan(self._judged(arm))], table)
            method, value, ends = "own labels", own.value, own.interval(0.0)
        elif pooled.informative and observed.n:
            method = "Rogan-Gladen, assuming the judge errs alike on every arm"
            value = correction.rogan_gladen(observed.value, pooled.tpr, pooled.tnr)
            ends = correction.rogan_gladen_interval(observed.value, observed.n_clusters, pooled.table)
        estimate = Estimate(value, *ends, table.n, observed.n_clusters)
        return ArmRate(observed=observed.value, estimate=estimate, method=method)

    @cached_property
    def rates(self) -> dict[str, ArmRate]:
        return {arm: self._rate(arm) for arm in self.tables}

    @cached_property
    def gaps(self) -> dict[tuple[str, str], tuple[correction.Corrected, int]]:
        """For each pair with enough labels on both sides: the difference, and the cases that it rests on."""
        found = {}
        for arm, versus in self.measure.study.pairs:
            one, other = self._judged(arm), self._judged(versus)
            both = ~np.isnan(one - other)
            if min(self.tables[arm].n, self.tables[versus].n) >= OWN_LABELS and both.sum() > 1:
                gap = correction.difference(one[both], self.tables[arm], other[both], self.tables[versus])
                found[arm, versus] = gap, int(both.sum())
        return found

    @cached_property
    def comparisons(self) -> list[Comparison]:
        adjusted = holm(np.array([gap.p for gap, _ in self.gaps.values()], dtype=np.float64)).tolist()
        return [
            Comparison(
                arm=arm,
                versus=versus,
                difference=Difference(gap.value, low, high, gap.p, cases, low <= 0 <= high),
                p=p,
                significant=p < ALPHA,
                gain=self.measure.metric.direction * gap.value,
            )
            for ((arm, versus), (gap, cases)), p in zip(self.gaps.items(), adjusted, strict=True)
            for low, high in [gap.interval(-1.0)]
        ]

    def more_labels(self, judged: Comparison) -> int | None:
        """Labels to add in each arm to tell the claimed difference from none. None if there are too few outputs."""
        gap, cases = self.gaps[judged.arm, judged.versus]
        have = (self.tables[judged.arm].n + self.tables[judged.versus].n) / 2
        factor = gap.labels_factor(judged.difference.value) if judged.significant else 0.0
        # Where these labels could have shown the judge's gap and did not, what is left to settle is their own.
        needed = have * (factor if factor > 1 else gap.labels_factor(gap.value))
        return max(math.ceil(needed - have), 1) if needed <= cases else None


def corrections(study: Study) -> list[Correction]:
    """One for each metric that has a judge and a sample of labels."""
    labelled = [measure for measure in study.measures if measure.metric.criterion in study.df]
    return [found for found in map(Correction, labelled) if found.alignment.n]
