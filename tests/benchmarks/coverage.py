"""How often the 95% intervals of rates hold the truth, beside Wald's and the bootstrap's.

Run as `python -m tests.benchmarks.coverage`. Exits with 1 if a rate or a difference is covered under 92% of the
time in any setting, or ten equal arms differ more than 5% of the time.
"""

import sys
from itertools import product

import numpy as np

import oryxnb as ev
from tests.benchmarks.estimators import LEAST_COVERAGE, RUNS, covered, frame

SETTINGS = list(product([10, 30, 100, 300], [1, 4], [0.02, 0.1, 0.5, 0.9, 0.98]))
RESAMPLES, VERDICTS = 200, 1_000


def outcomes(draws, rates, shape):
    """Arms by samples by cases by repeats. Cases differ in difficulty, so repeats correlate (0.5), and so do arms."""
    difficulty = draws.beta(rates[0], 1 - rates[0], (*shape[1:3], 1))
    chances = [difficulty + (rate - rates[0]) * (1 - difficulty) / (1 - rates[0]) for rate in rates]
    return draws.random(shape) < np.array(chances)


def peers(draws, values, truth):
    """The coverage of Wald's interval on the rows, and of the bootstrap on the cases."""
    rows, by_case = values.reshape(RUNS, -1), values.mean(axis=2)
    wald = abs(rows.mean(axis=1) - truth) <= 1.96 * rows.std(axis=1) / np.sqrt(rows.shape[1])
    cases = by_case.shape[1]
    resamples = draws.multinomial(cases, np.full(cases, 1 / cases), RESAMPLES) / cases
    low, high = np.quantile(resamples @ by_case.T, [0.025, 0.975], axis=0)
    return wald.mean(), np.mean((low <= truth) & (truth <= high))


def simulated(cases, repeats, rate):
    """A setting's seeded generator, the gap by which the second arm is better, and both arms' outcomes."""
    draws, gap = np.random.default_rng([cases, repeats, round(100 * rate)]), (1 - rate) / 5
    return draws, gap, outcomes(draws, [rate, rate + gap], (2, RUNS, cases, repeats))


def rates(cases, repeats, rate):
    draws, gap, values = simulated(cases, repeats, rate)
    one, difference = covered(frame(values.shape, ok=values), "ok", [rate, rate + gap])
    return [one, *peers(draws, values[0], rate), difference, *peers(draws, values[1] * 1.0 - values[0], gap)]


def equal_arms(cases):
    draws, shape, found = np.random.default_rng(cases), (10, 1, cases, 1), []
    for _ in range(VERDICTS):
        df = frame(shape, ok=outcomes(draws, [0.7] * 10, shape))
        found.append([ev.EvalResult(df, metric="ok", baseline=b).deltas()["significant"].any() for b in ("0", None)])
    return np.mean(found, axis=0)


def main():
    worst = np.min([rates(*setting) for setting in SETTINGS], axis=0)
    for what, (ours, wald, bootstrap) in (("rate", worst[:3]), ("difference", worst[3:])):
        print(f"worst coverage of a {what}: oryxnb {ours:.3f}, Wald on rows {wald:.3f}, bootstrap {bootstrap:.3f}")
    false = np.max([equal_arms(cases) for cases in (30, 100, 300)], axis=0)
    print(f"ten equal arms differ: against a baseline {false[0]:.1%}, leader against runner-up {false[1]:.1%}")
    return int(min(worst[0], worst[3]) < LEAST_COVERAGE or false.max() > 0.05)


if __name__ == "__main__":
    sys.exit(main())
