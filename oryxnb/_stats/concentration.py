"""Whether failures gather in one group beyond chance."""

import numpy as np
from scipy.special import gammaln

from oryxnb._stats.intervals import Floats


def _log_choose(n: int, k: Floats | int) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def excess_p(wrong_in_group: int, group: int, wrong: int, total: int) -> float:
    """Fisher's exact test, one-sided: the chance of a group of this size holding so many of the failures, or more."""
    at_least = np.arange(wrong_in_group, min(group, wrong) + 1, dtype=np.float64)
    ways = _log_choose(wrong, at_least) + _log_choose(total - wrong, group - at_least)
    return min(float(np.exp(ways - _log_choose(total, group)).sum()), 1.0)
