"""A judge's rates, corrected by people's labels on a random sample of the same arm."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oryxnb._stats.agreement import Confusion
from oryxnb._stats.intervals import CONFIDENCE, Floats, z_for
from oryxnb._stats.power import power_factor


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """An estimate whose variance comes partly from the labels, and partly from the cases."""

    value: float
    from_labels: float
    from_cases: float
    freedom: int

    def interval(self, least: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        half = float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2)) * self._error
        return max(self.value - half, least), min(self.value + half, 1.0)

    @property
    def p(self) -> float:
        from scipy.special import stdtr

        return 2 * float(stdtr(self.freedom, -abs(self.value) / self._error))

    @property
    def _error(self) -> float:
        return math.sqrt(self.from_labels + self.from_cases)

    def labels_factor(self, gap: float) -> float:
        """By how much to multiply the labels to detect `gap` four times in five. Infinite if only cases can help."""
        room = gap**2 / power_factor() - self.from_cases
        return self.from_labels / room if room > 0 else math.inf


class _Calibration(NamedTuple):
    """How often people pass what the judge passes (`a`) and what it fails (`b`), with their variances."""

    a: float
    b: float
    var_a: float
    var_b: float

    @classmethod
    def of(cls, table: Confusion) -> "_Calibration":
        m1, m0 = table.both + table.judge_only + 1, table.people_only + table.neither + 1
        a, b = (table.both + 0.5) / m1, (table.people_only + 0.5) / m0
        return cls(a, b, a * (1 - a) / m1, b * (1 - b) / m0)

    def rate(self, q: float) -> float:
        return q * self.a + (1 - q) * self.b

    def variance(self, q: float) -> float:
        return q**2 * self.var_a + (1 - q) ** 2 * self.var_b


def rate(judged: Floats, table: Confusion) -> Corrected:
    """`judged` is the judge's mean verdict on each case."""
    own, q = _Calibration.of(table), float(judged.mean())
    from_cases = (own.a - own.b) ** 2 * q * (1 - q) / len(judged)
    return Corrected(value=own.rate(q), from_labels=own.variance(q), from_cases=from_cases, freedom=table.n - 2)


def difference(judged: Floats, table: Confusion, judged_versus: Floats, table_versus: Confusion) -> Corrected:
    """The first arm minus the second, over the same cases."""
    one, other = _Calibration.of(table), _Calibration.of(table_versus)
    q, q_versus = float(judged.mean()), float(judged_versus.mean())
    gaps = (one.a - one.b) * judged - (other.a - other.b) * judged_versus
    return Corrected(
        value=one.rate(q) - other.rate(q_versus),
        from_labels=one.variance(q) + other.variance(q_versus),
        from_cases=float(np.var(gaps, ddof=1)) / len(gaps),
        freedom=table.n + table_versus.n - 4,
    )


def rogan_gladen(observed: float, tpr: float, tnr: float) -> float:
    """NaN where the judge is no better than chance."""
    skill = tpr + tnr - 1
    return float(np.clip((observed + tnr - 1) / skill, 0, 1)) if skill > 1e-12 else math.nan


def rogan_gladen_interval(observed: float, cases: int, table: Confusion) -> tuple[float, float]:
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
