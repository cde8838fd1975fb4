"""How much data a question takes, and what repeats say about reliability."""

import math
from bisect import bisect_left
from statistics import NormalDist

import numpy as np

from oryxnb._core.errors import SetupError
from oryxnb._stats.intervals import CONFIDENCE, Floats, Moments, rate_intervals, z_for

_MOST_CASES = 10**7


def power_factor(power: float = 0.8) -> float:
    return (z_for(CONFIDENCE) + NormalDist().inv_cdf(power)) ** 2


def cases_needed(delta: float, variance: float, power: float = 0.8) -> int:
    """The paired cases that it takes to detect a difference between two rates, at alpha 0.05.

    Args:
        delta: The difference to detect, such as 0.05 for five points.
        variance: The variance of the per-case differences. With one repeat, this is about the
            share of cases on which the arms disagree.
        power: The chance of detecting the difference if it is real.

    Example:
        >>> cases_needed(0.1, 0.2)
        177
    """
    if delta == 0 or not math.isfinite(delta):
        raise SetupError(f"delta={delta!r} cannot be detected. Give the smallest difference that matters.")
    if not 0 <= variance < math.inf:
        raise SetupError(f"variance={variance!r} must be a finite number, zero or more.")
    if not 0 < power < 1:
        raise SetupError(f"power={power!r} must lie between 0 and 1, such as 0.8.")
    return math.ceil(power_factor(power) * variance / delta**2 + 2 / abs(delta))


def cases_needed_for_mean(delta: float, variance: float) -> int:
    """As `cases_needed`, without its continuity term, which only makes sense for counts."""
    return math.ceil(power_factor() * variance / delta**2)


def detectable(cases: int, variance: float, *, rate: bool = True) -> float:
    """The smallest difference that this many paired cases find four times in five."""
    spread = power_factor() * variance * cases
    return (1 + math.sqrt(1 + spread)) / cases if rate else math.sqrt(spread) / cases


def repeats_factor(delta: float, cases: int, variance: float, within: float, *, rate: bool) -> float | None:
    """By how much to multiply the repeats to detect `delta`, or None where more cases are the way.

    `within` is the part of `variance` that comes from repeats of one case disagreeing.
    """
    within = min(within, variance)
    affordable = (cases - (2 / abs(delta) if rate else 0)) * delta**2 / power_factor()
    room = affordable - (variance - within)
    return within / room if within > variance / 2 and room > 0 else None


def clean_cases_needed(ceiling: float, cases: int = 0, failures: float = 0) -> int | None:
    """How many more cases without a failure bring a rate's interval under `ceiling`. None if none do."""

    def enough(more: int) -> bool:
        n = np.array([cases + more], dtype=np.float64)
        p = failures / n
        sample = Moments(n=n, mean=p, squares=n * p * (1 - p), inverse_repeats=n)
        return bool(rate_intervals(sample).high[0] <= ceiling)

    more = bisect_left(range(_MOST_CASES), True, lo=1, key=enough)
    return more if more < _MOST_CASES else None


def pass_power(passes: Floats, repeats: Floats) -> list[float]:
    """pass^k for k = 1, 2, ...: the chance that k repeats of a case all pass, over cases with k repeats."""
    chance, found = np.ones_like(passes), []
    for k in range(int(repeats.max(initial=0))):
        kept = repeats > k
        passes, repeats = passes[kept], repeats[kept]
        chance = chance[kept] * np.maximum(passes - k, 0) / (repeats - k)
        found.append(float(chance.mean()))
    return found
