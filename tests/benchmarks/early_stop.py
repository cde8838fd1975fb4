"""What `stop_early=True` saves, and how often it finds a difference that is not there, in real sweeps.

Run as `python -m tests.benchmarks.early_stop`. Exits with 1 if under half the calls are saved at a 10-point gap,
or false differences pass 5%.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from pydantic_evals import Case

import oryxnb as ev

CASES, WITH_GAP, WITHOUT = 1_000, 100, 500


async def target(inputs, side):
    return inputs[side]


def sweep(seed, gap):
    """The arms' outcomes are independent, which is the hardest case for a paired test."""
    outcomes = (np.random.default_rng(seed).random((CASES, 2)) < [0.7, 0.7 + gap]).tolist()
    cases = [Case(name=f"c{n}", inputs={"n": n, "old": old, "new": new}) for n, (old, new) in enumerate(outcomes)]
    options = {"metric": ev.Metric("rate", "output"), "side": ["old", "new"], "stop_early": True, "confirm": False}
    with tempfile.TemporaryDirectory() as store:
        result = ev.sweep(target, cases=cases, store=store, **options)
    return 1 - result.new_calls / (2 * CASES), result.verdict().winner is not None


def main():
    with ProcessPoolExecutor() as pool:
        saved, found = np.mean(list(pool.map(sweep, range(WITH_GAP), [0.1] * WITH_GAP)), axis=0)
        _, false = np.mean(list(pool.map(sweep, range(WITHOUT), [0.0] * WITHOUT)), axis=0)
    print(f"70% against 80%, {WITH_GAP} sweeps: {saved:.0%} of calls saved, a winner in {found:.0%}")
    print(f"70% against 70%, {WITHOUT} sweeps: a false difference in {false:.1%}")
    return int(saved < 0.5 or false > 0.05)


if __name__ == "__main__":
    sys.exit(main())
