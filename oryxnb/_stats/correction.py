"""A judge's figures, corrected by people's labels on a random sample of the same arm.

The labels show what people say at each score of the judge's. That is then applied to the judge's mean over every case.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from oryxnb._stats.agreement import AgreementCounts, t_for
from oryxnb._stats.intervals import CONFIDENCE, Codes, Floats, z_for
from oryxnb._stats.power import power_factor


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """An estimate whose variance comes partly from the labels, and partly from the cases."""

    value: float
    from_labels: float
    from_cases: float
    freedom: int

    def interval(self, least: float, most: float) -> tuple[float, float]:
        half = t_for(self.freedom) * self._error
        low, high = np.clip([self.value - half, self.value + half], least, most).tolist()
        return low, high

    @property
    def p(self) -> float:
        """Against a true value of zero."""
        from scipy.special import stdtr

        return 2 * float(stdtr(self.freedom, -abs(self.value) / self._error))

    @property
    def _error(self) -> float:
        return math.sqrt(self.from_labels + self.from_cases)

    def labels_factor(self, gap: float) -> float:
        """By how much to multiply the labels to detect `gap` four times in five. Infinite if only cases can help."""
        room = gap**2 / power_factor() - self.from_cases
        return self.from_labels / room if room > 0 else math.inf

    def chance_to_settle(self, labelled: float, alpha: float) -> float:
        """The chance that the interval excludes zero once all is labelled, where a share `labelled` is now.

        The labels to come move the estimate, by the part of its variance that they remove.
        """
        if labelled >= 1:
            return 0.0
        final = NormalDist(self.value, math.sqrt(self.from_labels * (1 - labelled)))
        reach = z_for(1 - alpha) * math.sqrt(self.from_labels * labelled + self.from_cases)
        return final.cdf(-reach) + 1 - final.cdf(reach)


class Shares(NamedTuple):
    """How often people pass what the judge passes (`a`) and what it fails (`b`), with their variances."""

    a: float
    b: float
    var_a: float
    var_b: float

    @classmethod
    def of(cls, judge: Floats, people: Floats) -> "Shares":
        """Each share gets half a label each way."""
        table = AgreementCounts.of(judge, people)
        m1, m0 = table.both + table.judge_only + 1, table.people_only + table.neither + 1
        a, b = (table.both + 0.5) / m1, (table.people_only + 0.5) / m0
        return cls(a, b, a * (1 - a) / m1, b * (1 - b) / m0)

    @property
    def slope(self) -> float:
        return self.a - self.b

    @property
    def intercept(self) -> float:
        return self.b

    def variance(self, q: float) -> float:
        return q**2 * self.var_a + (1 - q) ** 2 * self.var_b

    def spread(self, verdicts: Floats) -> float:
        return float(verdicts.mean() * (1 - verdicts.mean()))


class LinearFit(NamedTuple):
    """People's grades regressed on the judge's scores.

    Attributes:
        residual: The variance of a grade about the line.
        centre: The mean of the labelled scores, and `squares` their squared distances from it.
    """

    intercept: float
    slope: float
    residual: float
    labels: int
    centre: float
    squares: float

    @classmethod
    def of(cls, judge: Floats, people: Floats, miss: float) -> "LinearFit":
        """A few labels that all lie on the line do not show that the next will, so one residual of `miss` is added."""
        centre, varies = float(judge.mean()), np.ptp(judge) > 1e-9
        squares = float(((judge - centre) ** 2).sum()) if varies else math.inf
        slope = float((judge - centre) @ people) / squares
        intercept = float(people.mean()) - slope * centre
        residuals = people - intercept - slope * judge
        residual = (float(residuals @ residuals) + miss**2) / (len(people) - 2)
        return cls(intercept, slope, residual, len(people), centre, squares)

    def variance(self, q: float) -> float:
        return self.residual * (1 / self.labels + (q - self.centre) ** 2 / self.squares)

    def spread(self, scores: Floats) -> float:
        return float(scores.var(ddof=1))


def _design_effect(values: Floats, clusters: Codes | None) -> float:
    """By how much clusters multiply the variance of a mean: at least 1. `values` has one for each case, or NaN."""
    kept = ~np.isnan(values)
    if clusters is None or kept.sum() < 2 or np.ptp(values[kept]) < 1e-12:
        return 1.0
    deviations, groups = values[kept] - values[kept].mean(), len(np.unique(clusters[kept]))
    if groups < 2:
        return float(kept.sum())
    together = groups / (groups - 1) * float((np.bincount(clusters[kept], deviations) ** 2).sum())
    return max(together / (len(deviations) * float(deviations.var(ddof=1))), 1.0)


def _pull(values: Floats) -> Floats:
    """How far each case moves the mean of these values. One that has none does not."""
    moved: Floats = np.nan_to_num((values - np.nanmean(values)) / np.count_nonzero(~np.isnan(values)))
    return moved


def _in_step(by_labels: Floats, by_cases: Floats, clusters: Codes | None) -> float:
    """The variance that is added where people grade above the line in the clusters that the judge scores high."""
    if clusters is None:
        return 0.0
    return max(2 * float(np.bincount(clusters, by_labels) @ np.bincount(clusters, by_cases)), 0.0)


class Sample:
    """What the labels on one arm show. Each array has a value for every case, or NaN.

    Args:
        judge: The judge's score of the output that `people` labelled.
        miss: For grades, as in `LinearFit.of`. None for a pass or fail.
        clusters: The cluster of each case, if there are any.
    """

    def __init__(self, judge: Floats, people: Floats, miss: float | None, clusters: Codes | None) -> None:
        kept = ~np.isnan(people)
        self.fit = (
            Shares.of(judge[kept], people[kept]) if miss is None else LinearFit.of(judge[kept], people[kept], miss)
        )
        residuals = people - self.fit.slope * judge
        self.clusters, self.pulls, self._effect = clusters, _pull(residuals), _design_effect(residuals, clusters)
        self.labels = int(kept.sum())
        self.groups = math.inf if clusters is None else len(np.unique(clusters[kept]))

    def value(self, q: float) -> float:
        """People's mean, where the judge's is `q`."""
        return self.fit.intercept + self.fit.slope * q

    def variance(self, q: float) -> float:
        return self.fit.variance(q) * self._effect


def _freedom(*samples: Sample) -> int:
    by_labels = sum(sample.labels - 2 for sample in samples)
    return int(max(min(by_labels, *(sample.groups - 1 for sample in samples)), 1))


def mean(scores: Floats, sample: Sample) -> Corrected:
    """One arm's rate or mean grade. `scores` is the judge's mean on each case, or NaN."""
    judged = scores[~np.isnan(scores)]
    q, slope = float(judged.mean()), sample.fit.slope
    of_scores = sample.fit.spread(judged) / len(judged) * _design_effect(scores, sample.clusters)
    return Corrected(
        value=sample.value(q),
        from_labels=sample.variance(q),
        from_cases=slope**2 * of_scores + _in_step(sample.pulls, slope * _pull(scores), sample.clusters),
        freedom=_freedom(sample),
    )


def difference(scores: Floats, sample: Sample, scores_versus: Floats, sample_versus: Sample) -> Corrected:
    """The first arm minus the second, each over the cases on which it has a score. Shared cases are paired."""
    q, q_versus = float(np.nanmean(scores)), float(np.nanmean(scores_versus))
    pulls = sample.fit.slope * _pull(scores) - sample_versus.fit.slope * _pull(scores_versus)
    in_step = _in_step(sample.pulls - sample_versus.pulls, pulls, sample.clusters)
    pulls[np.isnan(scores) & np.isnan(scores_versus)] = np.nan
    cases = np.count_nonzero(~np.isnan(pulls))
    return Corrected(
        value=sample.value(q) - sample_versus.value(q_versus),
        # A label that both arms share moves them the same way, so adding the variances errs on the safe side.
        from_labels=sample.variance(q) + sample_versus.variance(q_versus),
        from_cases=cases * float(np.nanvar(pulls, ddof=1)) * _design_effect(pulls, sample.clusters) + in_step,
        freedom=_freedom(sample, sample_versus),
    )


def lead(differs: Floats, leads: Floats, sample: Sample) -> Corrected:
    """People's preference for an arm, less 0.5. The sample's values are less 0.5 too.

    Equal outputs are a known tie and are never labelled, so the labels speak only for the pairs that differ.

    Args:
        differs: The share of each case's pairs whose outputs differ, or NaN.
        leads: The judge's mean score on each case, less 0.5. Zero where there is no judge.
    """
    share = float(np.nanmean(differs))
    predicted = sample.fit.intercept * differs + sample.fit.slope * leads
    of_cases = float(np.nanvar(predicted, ddof=1)) / np.count_nonzero(~np.isnan(predicted))
    in_step = _in_step(share * sample.pulls, _pull(predicted), sample.clusters)
    return Corrected(
        value=float(np.nanmean(predicted)),
        from_labels=share**2 * sample.variance(float(np.nanmean(leads)) / share),
        from_cases=float(of_cases) * _design_effect(predicted, sample.clusters) + in_step,
        freedom=_freedom(sample),
    )


def rogan_gladen(observed: float, tpr: float, tnr: float) -> float:
    """NaN where the judge is no better than chance."""
    skill = tpr + tnr - 1
    return float(np.clip((observed + tnr - 1) / skill, 0, 1)) if skill > 1e-12 else math.nan


def rogan_gladen_interval(observed: float, cases: int, table: AgreementCounts) -> tuple[float, float]:
    """By the delta method, with a pass and a failure added to each of the three proportions."""

    def variance(hits: float, n: float) -> float:
        p = (hits + 1) / (n + 2)
        return p * (1 - p) / (n + 2)

    passed, failed = table.both + table.people_only, table.judge_only + table.neither
    tpr, tnr = table.both / passed, table.neither / failed
    value = rogan_gladen(observed, tpr, tnr)
    spread = variance(observed * cases, cases) + value**2 * variance(table.both, passed)
    half = z_for(CONFIDENCE) * math.sqrt(spread + (1 - value) ** 2 * variance(table.neither, failed)) / (tpr + tnr - 1)
    return max(value - half, 0.0), min(value + half, 1.0)
