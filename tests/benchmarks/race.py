"""What `race=True` saves, and how often it loses the best arm.

Run as `python -m tests.benchmarks.race`. The simulations drive the race's own test on arrays, and one real sweep
checks that the engine makes exactly the calls that they count. Exits with 1 if twelve arms take over 55% of the
calls, the best is dropped more than 1 time in 100, or the real sweep differs.
"""

import sys
import tempfile

import numpy as np
from pydantic_evals import Case

import oryxnb as ev
from oryxnb._stats import sequential
from oryxnb._stats.sequential import Standings

CASES, RACES = 1_000, 1_000
SPREAD = np.linspace(0.55, 0.85, 12)


def race(passes):
    """The cases that each arm runs, given arms by blocks of mean outcomes."""
    arms, size = passes.shape
    standings, ran, start = Standings(arms), np.full(arms, size), 0
    for stop in sequential.look_schedule(size):
        before = list(standings.running)
        for arm in before:
            standings.add(arm, passes[arm, start:stop] - passes[:, start:stop])
        standings.drop_beaten(lambda rival, arm: True)
        ran[[arm for arm in before if arm not in standings.running]] = start = stop
    return ran


def outcomes(random, rates):
    """The arms' outcomes are independent, which is the hardest case for a paired test."""
    return (random.random((len(rates), CASES)) < rates[:, np.newaxis]).astype(float)


def simulated(rates):
    """The share of calls made, and of races that drop the last arm."""
    random = np.random.default_rng(0)
    ran = np.array([race(outcomes(random, rates)) for _ in range(RACES)])
    return ran.mean() / CASES, (ran[:, -1] < CASES).mean()


async def target(inputs, prompt):
    return inputs["passes"][prompt]


def real_sweep():
    """The calls of a real race, and those that the simulation counts for its cases in the order that it took them."""
    passes = outcomes(np.random.default_rng(1), SPREAD)
    cases = [Case(name=str(n), inputs={"n": n, "passes": (each > 0).tolist()}) for n, each in enumerate(passes.T)]
    order = {}

    async def noting(inputs, prompt):
        order[inputs["n"]] = None
        return await target(inputs, prompt)

    options = {"metric": "output", "prompt": list(range(12)), "race": True, "concurrency": 1, "ignore": ["order"]}
    with tempfile.TemporaryDirectory() as store:
        result = ev.sweep(noting, cases=cases, store=store, confirm=False, **options)
    return result.new_calls, int(race(passes[:, list(order)]).sum())


def main():
    calls, lost = simulated(SPREAD)
    print(f"Twelve arms from 55% to 85%, {RACES:,} races: {calls:.1%} of calls made, the best dropped in {lost:.1%}")
    equal_calls, equal_lost = simulated(np.full(12, 0.7))
    print(f"Twelve arms at 70%: {equal_calls:.1%} of calls made, a given arm dropped in {equal_lost:.1%}")
    made, counted = real_sweep()
    print(f"A real sweep made {made:,} calls, where the simulation counts {counted:,}")
    return int(calls > 0.55 or max(lost, equal_lost) > 0.01 or made != counted)


if __name__ == "__main__":
    sys.exit(main())
