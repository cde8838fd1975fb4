"""Agreement between two raters, on pass or fail or on a grade. The second rater is treated as the truth."""

import math
from typing import NamedTuple

import numpy as np

from oryxnb._stats.intervals import CONFIDENCE, Floats, proportion_bounds, z_for


class AgreementCounts(NamedTuple):
    """Counts of the rows that both raters passed, only the judge passed, only humans passed, and both failed."""

    both: float
    judge_only: float
    people_only: float
    neither: float

    @classmethod
    def of(cls, judge: Floats, human: Floats) -> "AgreementCounts":
        """Count the rows that have both ratings. A value of 0.5 counts as half a pass and half a failure."""
        rated = ~np.isnan(judge + human)
        judge, human = judge[rated], human[rated]
        counts = (round(float(verdict @ truth), 9) for verdict in (judge, 1 - judge) for truth in (human, 1 - human))
        return cls(*(int(count) if count.is_integer() else count for count in counts))

    @property
    def n(self) -> int:
        return round(sum(self))


def proportion_with_interval(hits: float, n: float) -> tuple[float, tuple[float, float]]:
    """Return a proportion with its Agresti-Coull interval, or NaN if `n` is zero."""
    if not n:
        return math.nan, (math.nan, math.nan)
    return hits / n, proportion_bounds(hits / n, n)


def _kappa(table: AgreementCounts) -> tuple[float, float]:
    """Return Cohen's kappa, and its large-sample standard error by Fleiss, Cohen and Everitt."""
    cells = np.array(table, dtype=np.float64).reshape(2, 2) / sum(table)
    rows, columns = cells.sum(axis=1), cells.sum(axis=0)
    chance = float(rows @ columns)
    if math.isclose(chance, 1):
        return math.nan, math.nan
    value = (float(np.trace(cells)) - chance) / (1 - chance)
    influence = np.eye(2) - (1 - value) * np.add.outer(columns, rows)
    variance = (cells * influence**2).sum() - (cells * influence).sum() ** 2
    return value, math.sqrt(max(variance, 0) / sum(table)) / (1 - chance)


def kappa(table: AgreementCounts) -> tuple[float, tuple[float, float]]:
    """Return kappa with an interval, or NaN if both raters gave the same single answer throughout."""
    if not table.n or math.isnan(value := _kappa(table)[0]):
        return math.nan, (math.nan, math.nan)
    # Half a row in each cell keeps perfect agreement on a few rows from looking certain.
    centre, error = _kappa(AgreementCounts(*(cell + 0.5 for cell in table)))
    half_width = z_for(CONFIDENCE) * error
    return value, (max(min(centre - half_width, value), -1.0), min(max(centre + half_width, value), 1.0))


def weighted_kappa(judge: Floats, human: Floats, miss: float) -> tuple[float, tuple[float, float]]:
    """Return quadratic-weighted kappa with an interval. `miss` is the size of a large gap between two answers.

    Kappa is 1 minus the ratio of the mean squared gap to that expected by chance, so a score may lie between grades.
    """
    n = len(human)
    if n < 2 or np.ptp([judge, human]) == 0:
        return math.nan, (math.nan, math.nan)
    gaps = (judge - human) ** 2
    chance = float(judge.var() + human.var() + (judge.mean() - human.mean()) ** 2)
    value = 1 - float(gaps.mean()) / chance
    by_chance = (judge - human.mean()) ** 2 + (human - judge.mean()) ** 2

    def bounds(gaps: Floats, by_chance: Floats) -> tuple[float, float]:
        """Compute the interval by the delta method, on the logarithm of the ratio."""
        if not (ratio := float(gaps.mean()) / chance):
            return 1.0, 1.0
        influence = gaps / gaps.mean() - by_chance / by_chance.mean()
        factor = math.exp(t_for(n - 1) * float(influence.std(ddof=1)) / math.sqrt(n))
        return 1 - ratio * factor, 1 - ratio / factor

    # Rare large gaps decide kappa, and a sample can lack them. So the lower end allows for one more row that has one.
    low, high = bounds(gaps, by_chance)
    cautious_low = bounds(np.append(gaps, miss**2), np.append(by_chance, by_chance.mean()))[0]
    return value, (max(min(low, cautious_low), -1.0), high)


def t_for(dof: float) -> float:
    """Return Student's quantile for a two-sided 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(dof, (1 + CONFIDENCE) / 2))
