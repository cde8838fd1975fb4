"""How much a judge disagrees with itself. Each list holds one output's repeated scores."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, pstdev, variance

from oryxnb._core.errors import SetupError


def noise_ceiling(paired_deltas: Iterable[float], confidence_z: float = 1.96) -> float:
    """`mean(|d|) + z pstdev(|d|) / sqrt(n)`, over differences between judgements of the same output.

    It is neither a confidence interval nor a detectable effect. One value returns its magnitude.

    Args:
        paired_deltas: The differences.
        confidence_z: How many standard errors to add.

    Example:
        >>> noise_ceiling([-0.1, 0.1])
        0.1
    """
    sizes = [abs(float(delta)) for delta in paired_deltas]
    if not sizes or not all(map(math.isfinite, sizes)):
        raise SetupError("noise_ceiling needs at least one difference, and each must be a finite number.")
    if not 0 <= confidence_z < math.inf:
        raise SetupError(f"confidence_z must be a finite number, 0 or more, not {confidence_z!r}.")
    return fmean(sizes) + confidence_z * pstdev(sizes) / math.sqrt(len(sizes))


def deltas(scores: Iterable[Sequence[float]]) -> list[float]:
    """Return the difference between each judgement of an output and the next."""
    return [second - first for output in scores for first, second in pairwise(output)]


def output_sd(scores: Iterable[Sequence[float]]) -> float:
    """Return the standard deviation of one output's repeated scores, pooled over outputs that have two or more."""
    return math.sqrt(fmean(variance(output) for output in scores if len(output) > 1))


def difference_noise(sd: float, cases: int) -> float:
    """Return the standard deviation that judge noise alone gives a difference of two means over `cases` cases."""
    return sd * math.sqrt(2 / cases)


def relative_variability(scores: Iterable[Sequence[float]]) -> float:
    """Return the average of `pstdev / |mean|` over the outputs, each clipped to [0, 1]."""

    def variability(output: Sequence[float]) -> float:
        spread, size = pstdev(output), abs(fmean(output))
        if spread == 0:
            return 0.0
        return 1.0 if spread >= size else spread / size

    return fmean(map(variability, scores))


def flip_rate(verdicts: Iterable[Sequence[float]]) -> float:
    """Return the share of outputs whose pass or fail was not unanimous."""
    return fmean(len(set(output)) > 1 for output in verdicts)
