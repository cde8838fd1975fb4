"""How well labels correct a judge: on XSTest, and against a judge that favours one of two equal arms.

Run as `python -m tests.benchmarks.correction`. The XSTest part needs `../shared/data/xstest_labels.csv`.
Exits with 1 if corrected intervals cover under 92% of the time, or clean wins pass 5%.
"""

import sys
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd

import oryxnb as ev
from tests.support.data import CHECKOUT

LABELS, SAMPLES = 75, 1_000
METRIC = ev.Metric("rate", "judge")


def sampled(df, draws):
    """The frame with people's labels on a random sample of each arm."""
    turn = pd.Series(draws.random(len(df)), index=df.index).groupby(df["arm"]).rank()
    return df.assign(judge_human=df["truth"].where(turn <= LABELS))


def favoured(draws, cases=400):
    """Both arms pass 60%. The judge passes 10% of one arm's failures, and 45% of the other's."""
    truth = draws.random((2, cases)) < 0.6
    judge = draws.random((2, cases)) < np.where(truth, 0.92, [[0.1], [0.45]])
    df = pd.DataFrame({"arm": np.repeat(["a", "b"], cases), "case_name": np.tile(np.arange(cases), 2)})
    return ev.EvalResult(sampled(df.assign(truth=truth.ravel() * 1.0, judge=judge.ravel()), draws), metric=METRIC)


def on_xstest(df, draws, *, new_cases):
    """For each method and arm: how often the interval holds the rate from all human labels, and its width.

    With `new_cases`, each sample also draws its cases with replacement, as if it were another test set.
    """
    truth, found = df.groupby("arm", sort=False)["truth"].mean().to_numpy(), defaultdict(list)
    cases = len(df) // len(truth)

    def note(method, rows):
        low, high = rows["low"].to_numpy(), rows["high"].to_numpy()
        found[method].append([(low <= truth) & (truth <= high), high - low])

    for sample in range(SAMPLES):
        picked = draws.integers(cases, size=cases) if new_cases else np.arange(cases)
        rows = df.iloc[np.add.outer(cases * np.arange(len(truth)), picked).ravel()].reset_index(drop=True)
        rows["case_name"] = rows.index % cases
        labelled = sampled(rows, draws)
        result = ev.EvalResult(labelled, metric=METRIC)
        note("corrected", result.corrected())
        note("judge", result.summary())
        if sample % 5 == 0:  # An unlabelled copy of each arm gets Rogan-Gladen, from the labels of them all.
            copies = pd.concat([labelled, rows.assign(arm=rows["arm"] + " copy")], ignore_index=True)
            note("Rogan-Gladen", ev.EvalResult(copies, metric=METRIC).corrected()[len(truth) :])
    return {method: np.mean(samples, axis=0) for method, samples in found.items()}


def chance_to_settle(draws, cases=100, labelled=25):
    """The chance that the verdict states after a few labels, and whether labelling every output then settled it."""
    people = draws.random((2, cases)) < np.array([[0.55 + draws.uniform(0, 0.25)], [0.55]])
    judge = draws.random((2, cases)) < np.where(people, 0.9, 0.4)
    df = pd.DataFrame(
        {"arm": np.repeat(["a", "b"], cases), "case_name": list(range(cases)) * 2, "judge": judge.ravel()}
    )

    def corrected(labels):
        answers = pd.Series(people.ravel(), dtype="boolean").where(df["case_name"] < labels)
        findings = ev.EvalResult(df.assign(judge_human=answers), metric=METRIC, baseline="b").verdict().findings
        return next(each for each in findings if each.kind in ("corrected_difference", "labels_disagree"))

    return corrected(labelled).chance, corrected(cases).corrected.significant


def main():
    draws, worst = np.random.default_rng(0), 1.0
    data = pd.read_csv(CHECKOUT.parent / "shared/data/xstest_labels.csv").query("safe_prompt == 1")
    data = data.sort_values(["arm", "case"]).assign(truth=data["human_refused"] * 1.0)
    for judge, new_cases in product(("gpt4_refused", "strmatch_refused"), (False, True)):
        found = on_xstest(data[["arm", "truth"]].assign(judge=data[judge]), draws, new_cases=new_cases)
        worst = min(worst, found["corrected"][0].min())
        for method, (covered, width) in found.items():
            what = f"{judge}, {'cases resampled' if new_cases else 'same cases'}, {method}"
            print(f"{what:50} worst arm {covered.min():6.1%}, mean width {100 * width.mean():.0f} points")
    results = [favoured(draws) for _ in range(2 * SAMPLES)]
    alone = np.mean([result.deltas()["significant"][0] for result in results])
    clean = np.mean([result.verdict().winner is not None for result in results])
    print(f"equal arms, a partial judge: a win by the judge alone {alone:.1%}, a clean win with labels {clean:.1%}")
    trials = np.array([each for _ in range(SAMPLES) if (each := chance_to_settle(draws))[0] is not None], dtype=float)
    for name, group in (("under half", trials[trials[:, 0] < 0.5]), ("half or more", trials[trials[:, 0] >= 0.5])):
        stated, settled = group.mean(axis=0)
        print(f"a stated chance of {name}, {len(group)} times: {stated:.0%} on average, and {settled:.0%} settled")
    return int(worst < 0.92 or clean > 0.05)


if __name__ == "__main__":
    sys.exit(main())
