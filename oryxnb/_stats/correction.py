"""A judge's estimates, corrected by human labels on a random sample of the same arm.

The labels give the expected human rating for each judge score. That fit is applied to the judge's mean over all cases.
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
    dof: int

    def interval(self, minimum: float, maximum: float) -> tuple[float, float]:
        half_width = t_for(self.dof) * self._standard_error
        low, high = np.clip([self.value - half_width, self.value + half_width], minimum, maximum).tolist()
        return low, high

    @property
    def p(self) -> float:
        """The two-sided p-value against a true value of zero."""
        from scipy.special import stdtr

        return 2 * float(stdtr(self.dof, -abs(self.value) / self._standard_error))

    @property
    def _standard_error(self) -> float:
        return math.sqrt(self.from_labels + self.from_cases)

    def labels_factor(self, gap: float) -> float:
        """Return the factor on the label count that detects `gap` with 80% power, or inf if only more cases can."""
        allowed_variance = gap**2 / power_factor() - self.from_cases
        return self.from_labels / allowed_variance if allowed_variance > 0 else math.inf

    def chance_to_settle(self, labelled: float, alpha: float) -> float:
        """Return the chance that the interval excludes zero once the share `labelled` has grown to 1.

        The remaining labels move the estimate by the part of its variance that they remove.
        """
        if labelled >= 1:
            return 0.0
        final = NormalDist(self.value, math.sqrt(self.from_labels * (1 - labelled)))
        half_width = z_for(1 - alpha) * math.sqrt(self.from_labels * labelled + self.from_cases)
        return final.cdf(-half_width) + 1 - final.cdf(half_width)


class PassRates(NamedTuple):
    """The human pass rates where the judge passes (`a`) and where it fails (`b`), with their variances."""

    a: float
    b: float
    var_a: float
    var_b: float

    @classmethod
    def of(cls, judge: Floats, human: Floats) -> "PassRates":
        """Estimate both rates, each smoothed with half a pass and half a failure."""
        table = AgreementCounts.of(judge, human)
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
    """Human grades regressed on the judge's scores.

    Attributes:
        residual: The variance of a grade about the line.
        centre: The mean of the labelled scores. `squares` is the sum of their squared distances from it.
    """

    intercept: float
    slope: float
    residual: float
    labels: int
    centre: float
    squares: float

    @classmethod
    def of(cls, judge: Floats, human: Floats, miss: float) -> "LinearFit":
        """Fit the line, with one extra residual of `miss`, since a few labels may all lie on it by chance."""
        centre, varies = float(judge.mean()), np.ptp(judge) > 1e-9
        squares = float(((judge - centre) ** 2).sum()) if varies else math.inf
        slope = float((judge - centre) @ human) / squares
        intercept = float(human.mean()) - slope * centre
        residuals = human - intercept - slope * judge
        residual = (float(residuals @ residuals) + miss**2) / (len(human) - 2)
        return cls(intercept, slope, residual, len(human), centre, squares)

    def variance(self, q: float) -> float:
        return self.residual * (1 / self.labels + (q - self.centre) ** 2 / self.squares)

    def spread(self, scores: Floats) -> float:
        return float(scores.var(ddof=1))


def _design_effect(values: Floats, clusters: Codes | None) -> float:
    """Return the factor, at least 1, by which clusters inflate a mean's variance. `values` is by case, or NaN."""
    present = ~np.isnan(values)
    if clusters is None or present.sum() < 2 or np.ptp(values[present]) < 1e-12:
        return 1.0
    deviations, groups = values[present] - values[present].mean(), len(np.unique(clusters[present]))
    if groups < 2:
        return float(present.sum())
    clustered = groups / (groups - 1) * float((np.bincount(clusters[present], deviations) ** 2).sum())
    return max(clustered / (len(deviations) * float(deviations.var(ddof=1))), 1.0)


def _influence(values: Floats) -> Floats:
    """Return how far each case moves the mean of `values`, which is zero for a case with no value."""
    shifts: Floats = np.nan_to_num((values - np.nanmean(values)) / np.count_nonzero(~np.isnan(values)))
    return shifts


def _cluster_covariance(by_labels: Floats, by_cases: Floats, clusters: Codes | None) -> float:
    """Return the extra variance where humans grade above the line in the clusters that the judge scores high."""
    if clusters is None:
        return 0.0
    return max(2 * float(np.bincount(clusters, by_labels) @ np.bincount(clusters, by_cases)), 0.0)


class Sample:
    """The fit of one arm's human labels to the judge's scores. Each array has a value for every case, or NaN.

    Args:
        judge: The judge's score of the output whose label is in `human`.
        miss: For grades, as in `LinearFit.of`. None for a pass or fail.
        clusters: The cluster of each case, if there are any.
    """

    def __init__(self, judge: Floats, human: Floats, miss: float | None, clusters: Codes | None) -> None:
        labelled = ~np.isnan(human)
        self.fit: PassRates | LinearFit
        if miss is None:
            self.fit = PassRates.of(judge[labelled], human[labelled])
        else:
            self.fit = LinearFit.of(judge[labelled], human[labelled], miss)
        residuals = human - self.fit.slope * judge
        self.clusters = clusters
        self.influence = _influence(residuals)
        self._effect = _design_effect(residuals, clusters)
        self.labels = int(labelled.sum())
        self.groups = math.inf if clusters is None else len(np.unique(clusters[labelled]))

    def value(self, q: float) -> float:
        """Return the expected human mean when the judge's mean is `q`."""
        return self.fit.intercept + self.fit.slope * q

    def variance(self, q: float) -> float:
        return self.fit.variance(q) * self._effect


def _degrees_of_freedom(*samples: Sample) -> int:
    by_labels = sum(sample.labels - 2 for sample in samples)
    return int(max(min(by_labels, *(sample.groups - 1 for sample in samples)), 1))


def mean(scores: Floats, sample: Sample) -> Corrected:
    """Correct one arm's rate or mean grade. `scores` is the judge's mean on each case, or NaN."""
    judged = scores[~np.isnan(scores)]
    q, slope = float(judged.mean()), sample.fit.slope
    score_variance = sample.fit.spread(judged) / len(judged) * _design_effect(scores, sample.clusters)
    return Corrected(
        value=sample.value(q),
        from_labels=sample.variance(q),
        from_cases=slope**2 * score_variance
        + _cluster_covariance(sample.influence, slope * _influence(scores), sample.clusters),
        dof=_degrees_of_freedom(sample),
    )


def difference(scores: Floats, sample: Sample, scores_versus: Floats, sample_versus: Sample) -> Corrected:
    """Estimate the first arm minus the second, each over the cases where it has a score. Shared cases are paired."""
    q, q_versus = float(np.nanmean(scores)), float(np.nanmean(scores_versus))
    influence = sample.fit.slope * _influence(scores) - sample_versus.fit.slope * _influence(scores_versus)
    covariance = _cluster_covariance(sample.influence - sample_versus.influence, influence, sample.clusters)
    influence[np.isnan(scores) & np.isnan(scores_versus)] = np.nan
    cases = np.count_nonzero(~np.isnan(influence))
    return Corrected(
        value=sample.value(q) - sample_versus.value(q_versus),
        # A label that both arms share moves them the same way, so adding the variances errs on the safe side.
        from_labels=sample.variance(q) + sample_versus.variance(q_versus),
        from_cases=cases * float(np.nanvar(influence, ddof=1)) * _design_effect(influence, sample.clusters)
        + covariance,
        dof=_degrees_of_freedom(sample, sample_versus),
    )


def preference_margin(differs: Floats, leads: Floats, sample: Sample) -> Corrected:
    """Estimate the human preference for an arm, minus 0.5. The sample's values must also have 0.5 subtracted.

    Equal outputs are a known tie and are never labelled, so the labels apply only to the pairs that differ.

    Args:
        differs: The share of each case's pairs whose outputs differ, or NaN.
        leads: The judge's mean score on each case, minus 0.5. Zero where there is no judge.
    """
    share = float(np.nanmean(differs))
    predicted = sample.fit.intercept * differs + sample.fit.slope * leads
    case_variance = float(np.nanvar(predicted, ddof=1)) / np.count_nonzero(~np.isnan(predicted))
    covariance = _cluster_covariance(share * sample.influence, _influence(predicted), sample.clusters)
    return Corrected(
        value=float(np.nanmean(predicted)),
        from_labels=share**2 * sample.variance(float(np.nanmean(leads)) / share),
        from_cases=float(case_variance) * _design_effect(predicted, sample.clusters) + covariance,
        dof=_degrees_of_freedom(sample),
    )


def rogan_gladen(observed: float, tpr: float, tnr: float) -> float:
    """Return the Rogan-Gladen corrected rate, or NaN if the judge is no better than chance."""
    skill = tpr + tnr - 1
    return float(np.clip((observed + tnr - 1) / skill, 0, 1)) if skill > 1e-12 else math.nan


def rogan_gladen_interval(observed: float, cases: int, table: AgreementCounts) -> tuple[float, float]:
    """Compute the interval by the delta method, with a pass and a failure added to each of the three proportions."""

    def variance(hits: float, n: float) -> float:
        p = (hits + 1) / (n + 2)
        return p * (1 - p) / (n + 2)

    passed, failed = table.both + table.people_only, table.judge_only + table.neither
    tpr, tnr = table.both / passed, table.neither / failed
    value = rogan_gladen(observed, tpr, tnr)
    total_variance = variance(observed * cases, cases) + value**2 * variance(table.both, passed)
    total_variance += (1 - value) ** 2 * variance(table.neither, failed)
    half_width = z_for(CONFIDENCE) * math.sqrt(total_variance) / (tpr + tnr - 1)
    return max(value - half_width, 0.0), min(value + half_width, 1.0)
