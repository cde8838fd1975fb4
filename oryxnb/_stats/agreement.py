"""How well two raters agree, on pass or fail or on a grade. The second is taken as the truth."""

import math
from typing import NamedTuple

import numpy as np

from oryxnb._stats.intervals import CONFIDENCE, Floats, Moments, rate_intervals, z_for


class AgreementCounts(NamedTuple):
    """Rows that both passed, that only the judge passed, that only people passed, and that both failed."""

    both: float
    judge_only: float
    people_only: float
    neither: float

    @classmethod
    def of(cls, judge: Floats, people: Floats) -> "AgreementCounts":
        """Rows on which either is missing are left out. A value of 0.5 counts as half a row each way."""
        kept = ~np.isnan(judge + people)
        judge, people = judge[kept], people[kept]
        counts = (round(float(said @ truth), 9) for said in (judge, 1 - judge) for truth in (people, 1 - people))
        return cls(*(int(count) if count.is_integer() else count for count in counts))

    @property
    def n(self) -> int:
        return round(sum(self))


def share(hits: float, n: float) -> tuple[float, tuple[float, float]]:
    """A proportion with its Agresti-Coull interval. NaN where there is nothing to count."""
    if not n:
        return math.nan, (math.nan, math.nan)
    size, p = np.array([float(n)]), np.array([hits / n])
    low, high, _ = rate_intervals(Moments(n=size, mean=p, squares=size * p * (1 - p), inverse_repeats=size))
    return hits / n, (float(low[0]), float(high[0]))


def _kappa(table: AgreementCounts) -> tuple[float, float]:
    """Cohen's kappa, and its large-sample standard error by Fleiss, Cohen and Everitt."""
    cells = np.array(table, dtype=np.float64).reshape(2, 2) / sum(table)
    rows, columns = cells.sum(axis=1), cells.sum(axis=0)
    chance = float(rows @ columns)
    if math.isclose(chance, 1):
        return math.nan, math.nan
    value = (float(np.trace(cells)) - chance) / (1 - chance)
    influence = np.eye(2) - (1 - value) * np.add.outer(columns, rows)
    spread = (cells * influence**2).sum() - (cells * influence).sum() ** 2
    return value, math.sqrt(max(spread, 0) / sum(table)) / (1 - chance)


def kappa(table: AgreementCounts) -> tuple[float, tuple[float, float]]:
    """Kappa with an interval. NaN where both raters only ever give one and the same answer."""
    if not table.n or math.isnan(value := _kappa(table)[0]):
        return math.nan, (math.nan, math.nan)
    # Half a row in each cell keeps perfect agreement on a few rows from looking certain.
    centre, error = _kappa(AgreementCounts(*(cell + 0.5 for cell in table)))
    half = z_for(CONFIDENCE) * error
    return value, (max(min(centre - half, value), -1.0), min(max(centre + half, value), 1.0))


def weighted_kappa(judge: Floats, people: Floats, miss: float) -> tuple[float, tuple[float, float]]:
    """Quadratic-weighted kappa with an interval. `miss` is a large gap between two answers.

    It is 1 minus the mean squared gap over the gap to be expected by chance, so a score may lie between two grades.
    """
    n = len(people)
    if n < 2 or np.ptp([judge, people]) == 0:
        return math.nan, (math.nan, math.nan)
    gaps = (judge - people) ** 2
    chance = float(judge.var() + people.var() + (judge.mean() - people.mean()) ** 2)
    value = 1 - float(gaps.mean()) / chance
    by_chance = (judge - people.mean()) ** 2 + (people - judge.mean()) ** 2

    def ends(gaps: Floats, by_chance: Floats) -> tuple[float, float]:
        """By the delta method, on the logarithm of that ratio."""
        if not (ratio := float(gaps.mean()) / chance):
            return 1.0, 1.0
        influence = gaps / gaps.mean() - by_chance / by_chance.mean()
        factor = math.exp(t_for(n - 1) * float(influence.std(ddof=1)) / math.sqrt(n))
        return 1 - ratio * factor, 1 - ratio / factor

    # Rare large gaps decide kappa, and a sample can lack them. So the lower end allows for one more row that has one.
    low, high = ends(gaps, by_chance)
    wary = ends(np.append(gaps, miss**2), np.append(by_chance, by_chance.mean()))[0]
    return value, (max(min(low, wary), -1.0), high)


def t_for(freedom: float) -> float:
    """Student's quantile for a two-sided 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
