"""How often the intervals for corrected grades, weighted kappa and people's preferences hold the truth.

Run as `python -m tests.benchmarks.corrected_grades`. Exits with 1 if a corrected figure covers under 93% of the time.
It calls the estimators on arrays, as `Correction` does, since a frame for each draw would take an hour.
"""

import sys
from collections import defaultdict
from itertools import product

import numpy as np

from oryxnb._labels.scales import Grades, PreferenceScale
from oryxnb._stats import correction
from oryxnb._stats.agreement import weighted_kappa

CASES, DRAWS, LABELS, FLOOR = 300, 1_000, (10, 30, 100), 0.93
CLUSTER = 10
GRADES = Grades((1, 5))
# People's grades as the mean and spread of a hidden quality; the judge's bias and noise; how often it is at random.
JUDGES = {
    "close": (3.2, 1.1, 0.3, 0.45, 0),
    "loose": (3.2, 1.1, 0.0, 1.2, 0),
    "nearly all fives": (5.0, 1.0, 0.5, 0.6, 0),
    "exact, with blunders": (3.8, 1.1, 0.0, 0.0, 0.08),
}


def graded(draws, shape, judge, shift=0.0, clustered=False):
    """People's grades and the judge's. A cluster shares half of the variance of both quality and the judge's error."""
    mean, spread, bias, noise, blunders = JUDGES[judge]

    def normal():
        own = draws.normal(size=shape)
        return (own + np.repeat(draws.normal(size=shape)[:, ::CLUSTER], CLUSTER, axis=1)) / 2**0.5 if clustered else own

    quality = mean + shift + spread * normal()
    people, scores = (np.clip(np.round(x), 1, 5) for x in (quality, quality + bias + noise * normal()))
    return people, np.where(draws.random(shape) < blunders, draws.integers(1, 6, shape), scores)


def sample(draws, scores, people, labels, miss, clusters=None, among=None):
    kept = np.full(len(people), np.nan)
    picked = draws.permutation(len(people) if among is None else np.flatnonzero(among))[:labels]
    kept[picked] = people[picked]
    return correction.Sample(scores, kept, miss, clusters)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def grades(draws, judge, labels, clustered):
    (people, scores), (others, other_scores) = (graded(draws, (DRAWS, CASES), judge, by, clustered) for by in (0, -0.3))
    kappa = weighted_kappa(scores.ravel(), people.ravel(), GRADES.miss)[0]
    truth, gap = people.mean(), people.mean() - others.mean()
    clusters, found = np.arange(CASES) // CLUSTER if clustered else None, defaultdict(list)
    for y, j, other_y, other_j in zip(people, scores, others, other_scores, strict=True):
        one, other = (sample(draws, *arm, labels, GRADES.miss, clusters) for arm in ((j, y), (other_j, other_y)))
        where = ", clustered" if clustered else ""
        found["mean" + where].append(holds(correction.mean(j, one).interval(1, 5), truth))
        found["difference" + where].append(holds(correction.difference(j, one, other_j, other).interval(-4, 4), gap))
        # Kappa is shown with a warning under 30 labels.
        if labels >= 30 and not clustered:
            found["weighted kappa"].append(holds(weighted_kappa(j[:labels], y[:labels], GRADES.miss)[1], kappa))
    return found


def preferences(draws, wins, right, equal, labels):
    """People prefer the arm on a share `wins` of the pairs that differ. The judge copies them on a share `right`."""
    shape, found = (DRAWS, CASES), []
    differs = draws.random(shape) >= equal
    people = np.where(draws.random(shape) < wins, 0.5, -0.5) * (draws.random(shape) > 0.1) * differs
    leads = np.where(draws.random(shape) < (right or 0), people, draws.choice([0.5, 0.5, 0, -0.5], shape)) * differs
    for d, y, j in zip(differs, people, leads * (right is not None), strict=True):
        estimate = correction.preference_margin(d * 1.0, j, sample(draws, j, y, labels, PreferenceScale.miss, among=d))
        found.append(holds(estimate.interval(-0.5, 0.5), (wins - 0.5) * 0.9 * (1 - equal)))
    return {"preference, people alone" if right is None else "preference, corrected": found}


def main():
    draws, covered = np.random.default_rng(0), defaultdict(list)
    runs = [(grades, each) for each in product(JUDGES, LABELS, (False, True))]
    runs += [(preferences, each) for each in product((0.5, 0.8), (None, 0.5, 0.9), (0, 0.5), LABELS)]
    for simulate, setting in runs:
        for figure, held in simulate(draws, *setting).items():
            covered[figure].append((np.mean(held), str(setting)))
    for figure, found in covered.items():
        print(f"{figure:26} worst {min(found)[0]:.1%} at {min(found)[1]}, best {max(found)[0]:.1%}")
    del covered["weighted kappa"]  # It decides no verdict.
    return int(min(min(found)[0] for found in covered.values()) < FLOOR)


if __name__ == "__main__":
    sys.exit(main())
