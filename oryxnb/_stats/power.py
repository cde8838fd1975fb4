"""Sample sizes, statistical power, and reliability over repeats."""

import math
from bisect import bisect_left
from statistics import NormalDist

import numpy as np

from oryxnb._core.errors import SetupError
from oryxnb._stats.intervals import CONFIDENCE, Floats, proportion_bounds, z_for

_MAX_CASES = 10**7


def power_factor(power: float = 0.8) -> float:
    return (z_for(CONFIDENCE) + NormalDist().inv_cdf(power)) ** 2


def variance_factor(tries: int) -> float:
    """Return the factor on a variance that stands for a test whose p-value is multiplied by `tries`."""
    return (z_for(1 - (1 - CONFIDENCE) / tries) + NormalDist().inv_cdf(0.8)) ** 2 / power_factor() if tries > 1 else 1.0


def cases_needed(delta: float, variance: float, power: float = 0.8) -> int:
    """Return the number of paired cases needed to detect a difference between two rates, at alpha 0.05.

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
    """Like `cases_needed`, but without the continuity term, which only makes sense for counts."""
    return math.ceil(power_factor() * variance / delta**2)


def detectable_difference(cases: int, variance: float, *, rate: bool = True) -> float:
    """Return the smallest difference that this many paired cases detect with 80% power."""
    spread = power_factor() * variance * cases
    return (1 + math.sqrt(1 + spread)) / cases if rate else math.sqrt(spread) / cases


def repeats_factor(delta: float, cases: int, variance: float, within: float, *, rate: bool) -> float | None:
    """Return the factor on the repeats that detects `delta`, or None if more cases are needed instead.

    `within` is the part of `variance` that comes from repeats of one case disagreeing.
    """
    within = min(within, variance)
    allowed_variance = (cases - (2 / abs(delta) if rate else 0)) * delta**2 / power_factor()
    allowed_within = allowed_variance - (variance - within)
    return within / allowed_within if within > variance / 2 and allowed_within > 0 else None


def clean_cases_needed(ceiling: float, cases: int = 0, failures: float = 0) -> int | None:
    """Return how many more cases without a failure bring a rate's interval under `ceiling`, or None if none do."""

    def is_enough(more: int) -> bool:
        size = cases + more
        return proportion_bounds(failures / size, size)[1] <= ceiling

    more = bisect_left(range(_MAX_CASES), True, lo=1, key=is_enough)
    return more if more < _MAX_CASES else None


def pass_hat_k(passes: Floats, repeats: Floats) -> list[float]:
    """Return pass^k for k = 1, 2, ...: the chance that k repeats of a case all pass, over cases with k repeats."""
    chance, chances = np.ones_like(passes), []
    for k in range(int(repeats.max(initial=0))):
        has_repeat = repeats > k
        passes, repeats = passes[has_repeat], repeats[has_repeat]
        chance = chance[has_repeat] * np.maximum(passes - k, 0) / (repeats - k)
        chances.append(float(chance.mean()))
    return chances
