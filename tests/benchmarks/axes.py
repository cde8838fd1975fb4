"""Coverage and error rates of `by_axis()`, and of its rule on a best value that depends on another axis.

Run as `python -m tests.benchmarks.axes`. Every sample goes through a real result. Exits with 1 if coverage is under
93%, or a false claim is made in more than 6.5% of samples, which is two standard errors over 5%.
"""

import sys
import warnings

import numpy as np
from scipy.special import ndtri

from tests.support.grids import grid_result

SAMPLES = 1000
EQUAL, ADDITIVE = np.full((3, 3), 0.7), np.add.outer([0.55, 0.6, 0.7], [0, 0.05, 0.2])
# The hardest truths for the rule: a best value throughout, which only ties with the others at most settings.
ONE_GOOD_ARM = [np.where(np.arange(np.prod(shape)).reshape(shape), 0.6, 0.9) for shape in ((2, 2), (3, 3), (2, 2, 2))]
DESIGNS = [
    {"cases": 30},
    {"cases": 200},
    {"cases": 50, "repeats": 3},
    {"cases": 200, "cluster": 10},
    {"cases": 100, "missing": 0.02},
]


def effects(random, truth, cases, *, is_rate=True, repeats=1, cluster=1, missing=0.0):
    """Half of the variance is the case's difficulty. The rest is split between an arm on a cluster, and the call."""
    shared = random.normal(size=(*truth.shape, cases // cluster, 1)).repeat(cluster, axis=-2)
    noise = (
        random.normal(size=(cases, 1)) * 0.5**0.5 + shared / 2 + random.normal(size=(*truth.shape, cases, repeats)) / 2
    )
    scores = noise < ndtri(truth)[..., None, None] if is_rate else truth[..., None, None] + 0.4 * noise
    scores = np.where(random.random(scores.shape) < missing, np.nan, scores)
    axes = {f"axis{index}": range(size) for index, size in enumerate(truth.shape)}
    return grid_result(scores, axes, np.arange(cases) // cluster if cluster > 1 else None).by_axis()


def simulate(truth, **design):
    """The lowest coverage of any row, and the shares of samples with a significant effect and with a dependence."""
    random, means = np.random.default_rng(0), [np.moveaxis(truth, axis, 0) for axis in range(truth.ndim)]
    true = np.array([(value - values[0]).mean() for values in means for value in values[1:]])
    frames = [effects(random, truth, **design) for _ in range(SAMPLES)]
    low, high, significant = (np.array([df[name] for df in frames]) for name in ("low", "high", "significant"))
    named = ~np.isnan(low)
    coverage = ((low <= true) & (true <= high)).sum(axis=0) / named.sum(axis=0).clip(1)
    return coverage.min(), significant.any(axis=1).mean(), (~named).any(axis=1).mean()


def main():
    warnings.simplefilter("ignore", UserWarning)
    passed = True
    for is_rate in (True, False):
        coverage = min(simulate(ADDITIVE, is_rate=is_rate, **design)[0] for design in DESIGNS)
        false_effect = max(simulate(EQUAL, is_rate=is_rate, **design)[1] for design in DESIGNS)
        false_dependence = max(simulate(truth, is_rate=is_rate, cases=200)[2] for truth in ONE_GOOD_ARM)
        print(
            f"{'A rate' if is_rate else 'A mean'}: coverage {coverage:.3f}, a false effect in {false_effect:.1%},"
            f" a false dependence in {false_dependence:.1%}"
        )
        passed &= coverage >= 0.93 and max(false_effect, false_dependence) <= 0.065
    for gap, cases in ((0.1, 100), (0.1, 500), (0.2, 100), (0.2, 200)):
        found = simulate(0.6 + gap * np.eye(2), cases=cases)[2]
        print(f"A best value that reverses by {gap:.0%} each way, {cases} cases: found in {found:.1%}")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
