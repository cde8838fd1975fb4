"""How well labels correct a judge: on XSTest, and against a judge that favours one of two equal arms.

Run as `python -m tests.benchmarks.correction`. The XSTest part needs `../shared/data/xstest_labels.csv`.
Exits with 1 if corrected intervals cover under 92% of the time, or clean wins pass 5%.
"""

import sys
import warnings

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


def on_xstest(df, draws):
    """For each method, how often each arm's interval holds the rate from all of its human labels."""
    truth, covered = df.groupby("arm", sort=False)["truth"].mean(), {"corrected": [], "Rogan-Gladen": [], "judge": []}

    def holds(rows):
        return (rows["low"].to_numpy() <= truth) & (truth <= rows["high"].to_numpy())

    for sample in range(SAMPLES):
        labelled = sampled(df, draws)
        result = ev.EvalResult(labelled, metric=METRIC)
        covered["corrected"].append(holds(result.corrected()))
        covered["judge"].append(holds(result.summary()))
        if sample % 5 == 0:  # An unlabelled copy of each arm gets Rogan-Gladen, from the labels of them all.
            copies = pd.concat([labelled, df.assign(arm=df["arm"] + " copy")], ignore_index=True)
            covered["Rogan-Gladen"].append(holds(ev.EvalResult(copies, metric=METRIC).corrected()[len(truth) :]))
    return {method: np.mean(found, axis=0) for method, found in covered.items()}


def main():
    warnings.simplefilter("ignore")
    draws, worst = np.random.default_rng(0), 1.0
    data = pd.read_csv(CHECKOUT.parent / "shared/data/xstest_labels.csv").query("safe_prompt == 1")
    for judge in ("gpt4_refused", "strmatch_refused"):
        df = data.assign(case_name=data["case"], judge=data[judge], truth=data["human_refused"] * 1.0)
        coverage = on_xstest(df[["arm", "case_name", "judge", "truth"]], draws)
        worst = min(worst, coverage["corrected"].min())
        for method, arms in coverage.items():
            print(f"{judge:17} {method:13} worst arm {arms.min():6.1%}, mean {arms.mean():6.1%}")
    results = [favoured(draws) for _ in range(2 * SAMPLES)]
    alone = np.mean([result.deltas()["significant"][0] for result in results])
    clean = np.mean([result.verdict().winner is not None for result in results])
    print(f"equal arms, a partial judge: a win by the judge alone {alone:.1%}, a clean win with labels {clean:.1%}")
    return int(worst < 0.92 or clean > 0.05)


if __name__ == "__main__":
    sys.exit(main())
