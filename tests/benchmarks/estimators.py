"""How often the 95% intervals of precision, recall, F1, quantiles, clustered rates and skewed means hold the truth.

Run as `python -m tests.benchmarks.estimators`. Each simulated sample is one slice of a large result, so a setting
takes one pass through the product's own code. Exits with 1 if a figure that has a target misses it.
"""

import sys
import time
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

import oryxnb as ev
from oryxnb._result.result_state import result_state

RUNS = 2_000
LEAST_COVERAGE, MOST_TIME = 0.92, 3


def frame(shape, **columns):
    """Two arms. A column is an array that broadcasts to (2, samples, cases, repeats)."""
    arm, sample, case, _ = np.indices(shape).reshape(4, -1)
    cells = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    return pd.DataFrame({"arm": arm, "case_name": sample * shape[2] + case, **cells})


def covered(df, metric, truths, **options):
    """The share of samples that hold the first arm's truth, and that hold the true difference."""
    measure = result_state(ev.EvalResult(df, metric=metric, **options)).data.main
    cases = len(measure.data.cases)
    samples = measure.estimator.grouped(np.arange(cases) // (cases // RUNS), RUNS)
    values = np.array([each[1:3] for each in samples.estimates(0) if each.n])
    gaps = np.array([each[1:3] for each in samples.differences(1, 0) if each.n_clusters])

    def holding(bounds, truth):
        return np.mean((bounds[:, 0] <= truth + 1e-9) & (truth - 1e-9 <= bounds[:, 1]))

    return holding(values, truths[0]), holding(gaps, truths[1] - truths[0])


def correlated(draws, shape, between_arms=0.5):
    """Standard normal values. Cases differ in difficulty, so that arms go together, and so do repeats."""
    difficulty = draws.normal(size=(1, *shape[1:3], 1))
    return np.sqrt(between_arms) * difficulty + np.sqrt(1 - between_arms) * draws.normal(size=shape)


def binary():
    skills = [((0.9, 0.9), (0.9, 0.9)), ((0.7, 0.95), (0.85, 0.85)), ((0.6, 0.7), (0.5, 0.8))]
    sizes = [(20, 1), (50, 1), (200, 1), (30, 3)]
    for (cases, repeats), share, arms in product(sizes, [0.15, 0.5], skills):
        draws, shape = np.random.default_rng(cases), (2, RUNS, cases, repeats)
        actual = draws.random((1, RUNS, cases, 1)) < share
        recall, specificity = np.array(arms).T
        chance = np.where(actual, recall.reshape(2, 1, 1, 1), specificity.reshape(2, 1, 1, 1))
        df = frame(shape, output=(special.ndtr(correlated(draws, shape, 0.7)) < chance) == actual, expected=actual)
        hits, false_alarms = share * recall, (1 - share) * (1 - specificity)
        yield "precision", covered(df, ev.Metric.precision("m"), hits / (hits + false_alarms))
        yield "recall", covered(df, ev.Metric.recall("m"), recall)
        yield "binary F1", covered(df, ev.Metric.f1("m", positive=True), 2 * hits / (hits + false_alarms + share))


def macro():
    for cases, (classes, skew), skills in product([20, 50, 200], [(3, 0), (5, 1), (10, 1)], [(0.8, 0.8), (0.6, 0.75)]):
        draws, shape = np.random.default_rng(cases), (2, RUNS, cases, 1)
        shares = np.arange(1.0, classes + 1) ** -skew
        shares /= shares.sum()
        actual, skill = draws.choice(classes, (1, RUNS, cases, 1), p=shares), np.array(skills)
        knows = special.ndtr(correlated(draws, shape)) < skill.reshape(2, 1, 1, 1)
        df = frame(shape, output=np.where(knows, actual, draws.integers(classes, size=shape)), expected=actual)
        guessed = (1 - skill[:, None]) / classes
        truths = (2 * shares * (skill[:, None] + guessed) / (shares + shares * skill[:, None] + guessed)).mean(axis=1)
        yield f"macro F1, {cases} cases", covered(df, ev.Metric.f1("m"), truths)


def label_sets():
    """Each of five labels is on a case by its own share, and an arm finds it, or adds it, by chances of its own."""
    shares, names = np.array([0.5, 0.4, 0.3, 0.2, 0.15]), np.array(list("abcde"))
    for cases, (found, added) in product([20, 50, 200], [((0.8, 0.8), (0.05, 0.05)), ((0.6, 0.8), (0.05, 0.15))]):
        draws, shape = np.random.default_rng(cases), (2, RUNS, cases, len(shares))
        actual = draws.random((1, *shape[1:])) < shares
        chance = np.where(actual, np.reshape(found, (2, 1, 1, 1)), np.reshape(added, (2, 1, 1, 1)))
        columns = {
            "output": special.ndtr(correlated(draws, shape)) < chance,
            "expected": np.broadcast_to(actual, shape),
        }
        lists = {name: [names[row].tolist() for row in on.reshape(-1, len(shares))] for name, on in columns.items()}
        df = frame((*shape[:3], 1)).assign(**lists)
        hits, false_alarms = np.outer(found, shares), np.outer(added, 1 - shares)
        truths = {
            ev.Metric.precision: hits / (hits + false_alarms),
            ev.Metric.recall: hits / shares,
            ev.Metric.f1: 2 * hits / (hits + false_alarms + shares),
        }
        for metric, truth in truths.items():
            yield f"{metric.__name__} of label sets, {cases} cases", covered(df, metric("m"), truth.mean(axis=1))


def quantile():
    for (cases, repeats), q, factor in product([(20, 1), (80, 1), (250, 1), (60, 3)], [0.5, 0.9, 0.95], [1, 1.3]):
        draws, shape, scales = np.random.default_rng(cases), (2, RUNS, cases, repeats), np.array([1, factor])
        df = frame(shape, seconds=np.exp(correlated(draws, shape)) * scales.reshape(2, 1, 1, 1))
        yield "quantile", covered(df, ev.Metric.quantile("m", "seconds", q), np.exp(stats.norm.ppf(q)) * scales)


def clustered():
    """Each arm has a luck of its own with each cluster, so that differences are clustered too."""
    layouts = [[10] * 10, [5] * 30, [2, 4, 8, 26] * 5]
    for sizes, together, rates in product(layouts, [0.1, 0.5], [(0.5, 0.5), (0.7, 0.8), (0.95, 0.95)]):
        cluster = np.repeat(range(len(sizes)), sizes)
        draws, shape = np.random.default_rng(len(sizes)), (2, RUNS, len(cluster), 1)
        luck = correlated(draws, (2, RUNS, len(sizes), 1))[:, :, cluster]
        latent = np.sqrt(together) * luck + np.sqrt(1 - together) * correlated(draws, shape)
        columns = {"ok": special.ndtr(latent) < np.reshape(rates, (2, 1, 1, 1)), "document": cluster[:, None]}
        df = frame(shape, seconds=np.exp(latent / 2), **columns)
        yield "clustered rate", covered(df, "ok", rates, cluster="document")
        yield "the same, with clusters ignored", covered(df, "ok", rates)
        if rates[0] == 0.5:
            yield "clustered mean", covered(df, "seconds", [np.exp(1 / 8)] * 2, cluster="document")
            yield "clustered median", covered(df, ev.Metric.quantile("m", "seconds", 0.5), [1, 1], cluster="document")
            df = df.assign(expected=df["case_name"] % 2 == 0).assign(output=lambda df: df["expected"] == df["ok"])
            share = np.mean(np.arange(len(cluster)) % 2 == 0)
            truths = [share / (share + 0.5)] * 2
            yield "clustered F1", covered(df, ev.Metric.f1("m", positive=True), truths, cluster="document")


def skewed():
    for cases, sigma in product([10, 30, 100, 500], [0.5, 1.0, 1.5]):
        draws, shape, scales = np.random.default_rng(cases), (2, RUNS, cases, 1), np.array([1, 1.2])
        df = frame(shape, seconds=draws.lognormal(0, sigma, shape) * scales.reshape(2, 1, 1, 1))
        yield f"log-normal mean, {cases} cases, sigma {sigma}", covered(df, "seconds", np.exp(sigma**2 / 2) * scales)


def time_of_macro_f1():
    """The CPU time of a verdict on 50 classes, 10 arms and 10,000 cases, over that of a pass rate's."""
    draws, names = np.random.default_rng(0), np.array([f"class {n}" for n in range(50)], dtype=object)
    actual = np.tile(draws.integers(50, size=10_000), 10)
    predicted = np.where(draws.random(100_000) < 0.7, actual, draws.integers(50, size=100_000))
    df = pd.DataFrame(
        {"arm": np.repeat(list("abcdefghij"), 10_000), "case_name": [f"c{n}" for n in range(10_000)] * 10}
    )
    df = df.assign(output=names[predicted], expected=names[actual], correct=predicted == actual)

    def seconds(metric):
        start = time.process_time()
        str(ev.EvalResult(df, metric=metric, baseline="a").verdict())
        return time.process_time() - start

    rate, f1 = np.min([[seconds("correct"), seconds(ev.Metric.f1("macro F1"))] for _ in range(5)], axis=0)
    return f1 / rate


def main(families=(binary, macro, label_sets, quantile, clustered, skewed)):
    worst = {}
    for family in families:
        for name, coverage in family():
            worst[name] = np.minimum(worst.get(name, 1), coverage)
    for name, (value, difference) in worst.items():
        print(f"{name}: worst coverage {value:.3f}, of a difference {difference:.3f}")
    ratio = time_of_macro_f1()
    print(f"a verdict on macro F1 takes {ratio:.1f} times as long as one on a pass rate")
    targets = ("precision", "recall", "binary F1", "quantile", "clustered rate")
    missed = [name for name in targets if name in worst and min(worst[name]) < LEAST_COVERAGE]
    return int(bool(missed) or ratio > MOST_TIME)


if __name__ == "__main__":
    sys.exit(main())
