"""How well two raters agree on pass or fail. The second is taken as the truth."""

import math
from typing import NamedTuple

import numpy as np

from oryxnb._stats.intervals import CONFIDENCE, Floats, Moments, rate_intervals, z_for


class Confusion(NamedTuple):
    """Rows that both passed, that only the judge passed, that only people passed, and that both failed."""

    both: float
    judge_only: float
    people_only: float
    neither: float

    @classmethod
    def of(cls, judge: Floats, people: Floats) -> "Confusion":
        """Rows on which either is missing are left out."""
        return cls(*(int(((judge == said) & (people == truth)).sum()) for said in (1, 0) for truth in (1, 0)))

    @property
    def n(self) -> int:
        return int(sum(self))


def share(hits: float, n: float) -> tuple[float, tuple[float, float]]:
    """A proportion with its Agresti-Coull interval. NaN where there is nothing to count."""
    if not n:
        return math.nan, (math.nan, math.nan)
    size, p = np.array([float(n)]), np.array([hits / n])
    low, high, _ = rate_intervals(Moments(n=size, mean=p, squares=size * p * (1 - p), inverse_repeats=size))
    return hits / n, (float(low[0]), float(high[0]))


def _kappa(table: Confusion) -> tuple[float, float]:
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


def kappa(table: Confusion) -> tuple[float, tuple[float, float]]:
    """Kappa with an interval. NaN where both raters only ever give one and the same answer."""
    if not table.n or math.isnan(value := _kappa(table)[0]):
        return math.nan, (math.nan, math.nan)
    # Half a row in each cell keeps perfect agreement on a few rows from looking certain.
    centre, error = _kappa(Confusion(*(cell + 0.5 for cell in table)))
    half = z_for(CONFIDENCE) * error
    return value, (max(min(centre - half, value), -1.0), min(max(centre + half, value), 1.0))
