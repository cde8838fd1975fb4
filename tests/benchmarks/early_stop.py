"""What `stop_early=True` saves, and how often it finds a difference that is not there, with and without clusters.

Run as `python -m tests.benchmarks.early_stop`. The simulations drive the test on arrays, and a real sweep of each
kind checks that the engine stops where they do. Exits with 1 if under half the calls are saved at a 10-point gap,
false differences pass 5%, or a real sweep differs.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from pydantic_evals import Case

import oryxnb as ev
from oryxnb._stats import sequential

CASES, RUNS, CLUSTER = 1_000, 2_000, 10
RATE = ev.Metric("rate", "output")


def outcomes(random, rates, size):
    """Arms by clusters by cases. Arms are independent, and in clusters each has its good ones and its bad."""
    rates = np.array(rates)[:, np.newaxis, np.newaxis]
    if size > 1:
        rates = random.beta(2 * rates, 2 * (1 - rates), (2, CASES // size, 1))  # Cases correlate at a third.
    return (random.random((2, CASES // size, size)) < rates).astype(float)


def stop_of(gaps):
    """The number of blocks after which the test stops, or None."""
    looks = sequential.look_schedule(len(gaps))
    return next(
        (at for at in looks if sequential.e_value(gaps[:at], -gaps[:at]) >= sequential.EVIDENCE_THRESHOLD), None
    )


def run(passes):
    """The share of calls saved, and whether a difference is found at a stop or else at the end."""
    _, blocks, size = passes.shape
    if at := stop_of((passes[0] - passes[1]).mean(axis=1)):
        return 1 - at / blocks, True
    cases = np.tile(np.arange(CASES), 2)
    df = pd.DataFrame({"arm": np.repeat(["a", "b"], CASES), "case_name": cases, "output": passes.ravel()})
    found = ev.delta_ci(df.assign(document=cases // size), RATE, "a", "b", cluster="document" if size > 1 else None)
    return 0.0, found.p < sequential.FINAL_ALPHA


def simulated(rates, size):
    random = np.random.default_rng(0)
    return np.mean([run(outcomes(random, rates, size)) for _ in range(RUNS)], axis=0)


def real_sweep_agrees(size):
    passes = outcomes(np.random.default_rng(1), (0.5, 0.8), size).reshape(2, CASES)
    order = {}

    async def target(n, side):
        order[n] = None
        return bool(passes[side, n])

    cases = [Case(name=f"c{n}", inputs=n, metadata={"document": n // size}) for n in range(CASES)]
    options = {"metric": RATE, "side": [0, 1], "cluster": "document" if size > 1 else None, "ignore": ["order"]}
    with tempfile.TemporaryDirectory() as store:
        result = ev.sweep(target, cases=cases, store=store, stop_early=True, concurrency=1, confirm=False, **options)
    taken = passes[:, [*order, *(n for n in range(CASES) if n not in order)]]
    return result.new_calls == 2 * size * stop_of((taken[0] - taken[1]).reshape(-1, size).mean(axis=1))


def main():
    failed = False
    for size, cases, worse in ((1, "independent cases", 0.7), (CLUSTER, f"clusters of {CLUSTER}", 0.5)):
        (saved, found), (_, false) = simulated((worse, 0.8), size), simulated((0.7, 0.7), size)
        agrees = real_sweep_agrees(size)
        print(f"{cases}, {worse:.0%} against 80%: {saved:.0%} of calls saved, a difference in {found:.0%}")
        print(f"{cases}, 70% against 70%: a false difference in {false:.1%}. A real sweep agrees: {agrees}")
        failed |= saved < 0.5 or false > 0.05 or not agrees
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
