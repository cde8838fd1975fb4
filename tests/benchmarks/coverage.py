"""How often the 95% intervals hold the truth, beside Wald's and the bootstrap's, through the public functions.

Run as `python -m tests.benchmarks.coverage`. Exits with 1 if a rate or a difference is covered under 92% of the
time in any setting, or ten equal arms differ more than 5% of the time.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import oryxnb as ev

RUNS = 2_000
RATE, MEAN = ev.Metric("rate", "value"), ev.Metric("mean", "value", unit="s")
SETTINGS = list(product([10, 30, 100, 500], [1, 3, 5], [0.02, 0.1, 0.5, 0.9, 0.98]))


def layout(arms, cases, repeats):
    rows = pd.MultiIndex.from_product([map(str, range(arms)), map(str, range(cases)), range(repeats)])
    return rows.to_frame(index=False, name=["arm", "case_name", "rep"])


def outcomes(draws, rates, cases, repeats):
    """Cases differ in difficulty, so that repeats are correlated (0.5), and so are arms."""
    difficulty = draws.beta(rates[0], 1 - rates[0], cases)
    chances = [difficulty + (rate - rates[0]) * (1 - difficulty) / (1 - rates[0]) for rate in rates]
    return draws.random((len(rates), cases, repeats)) < np.array(chances)[:, :, None]


def peers(draws, by_case, rows, truth):
    wald = abs(rows.mean() - truth) <= 1.96 * rows.std() / np.sqrt(rows.size)
    low, high = np.quantile(draws.choice(by_case, (200, len(by_case))).mean(axis=1), [0.025, 0.975])
    return wald, low <= truth <= high


def rates(setting):
    (cases, repeats, rate), hits = setting, []
    draws, df, gap = (
        np.random.default_rng([cases, repeats, round(100 * rate)]),
        layout(2, cases, repeats),
        (1 - rate) / 5,
    )
    for _ in range(RUNS):
        values = outcomes(draws, [rate, rate + gap], cases, repeats)
        df["value"], paired = values.ravel(), values[1] * 1.0 - values[0]
        one, delta = ev.rate_ci(df[: cases * repeats], RATE), ev.delta_ci(df, RATE, "1", "0")
        hits.append([one.low <= rate <= one.high, *peers(draws, values[0].mean(axis=1), values[0], rate)])
        hits[-1] += [delta.low <= gap <= delta.high, *peers(draws, paired.mean(axis=1), paired, gap)]
    return np.mean(hits, axis=0)


def equal_arms(cases):
    draws, df, found = np.random.default_rng(cases), layout(10, cases, 1), []
    for _ in range(RUNS):
        df["value"] = outcomes(draws, [0.7] * 10, cases, 1).ravel()
        found.append([ev.EvalResult(df, metric=RATE, baseline=b).deltas()["significant"].any() for b in ("0", None)])
    return np.mean(found, axis=0)


def means(setting):
    (cases, sigma), hits = setting, []
    draws, df, truth = np.random.default_rng(cases), layout(2, cases, 1), np.exp(sigma**2 / 2)
    for _ in range(RUNS):
        df["value"] = (draws.lognormal(0, sigma, (2, cases)) * [[1], [1.2]]).ravel()
        one, delta = ev.rate_ci(df[:cases], MEAN), ev.delta_ci(df, MEAN, "1", "0")
        hits.append([one.low <= truth <= one.high, delta.low <= 0.2 * truth <= delta.high])
    return np.mean(hits, axis=0)


def main():
    sizes, skewed = [30, 100, 500], list(product([10, 30, 100, 500], [0.5, 1.0, 1.5]))
    with ProcessPoolExecutor() as pool:
        worst = np.min(list(pool.map(rates, SETTINGS)), axis=0)
        false = np.max(list(pool.map(equal_arms, sizes)), axis=0)
        of_means = list(pool.map(means, skewed))
    for what, (ours, wald, bootstrap) in (("rate", worst[:3]), ("difference", worst[3:])):
        print(f"worst coverage of a {what}: oryxnb {ours:.3f}, Wald on rows {wald:.3f}, bootstrap {bootstrap:.3f}")
    print(f"ten equal arms differ: against a baseline {false[0]:.1%}, leader against runner-up {false[1]:.1%}")
    for (cases, sigma), (mean, difference) in zip(skewed, of_means, strict=True):
        print(f"log-normal, sigma {sigma}, {cases:3} cases: mean {mean:.3f}, difference {difference:.3f}")
    return int(min(worst[0], worst[3]) < 0.92 or false.max() > 0.05)


if __name__ == "__main__":
    sys.exit(main())
