"""How often a judge's liking for the first position gets a winner named between two equal arms.

Run as `python -m tests.benchmarks.preferences`. The verdict depends only on the counts of wins and losses, so each
figure is exact: the chance of every count at which a real verdict names a winner. Exits with 1 if that passes 5%.
"""

import sys
from bisect import bisect_left

import numpy as np
from scipy.stats import binom

from tests.support.pairs import judged

FIRST = 0.8


def names_a_winner(wins, losses, cases):
    return judged(b_a="W" * wins + "L" * losses + "F" * (cases - wins - losses)).verdict().winner == "b"


def false_winners(cases):
    """Each order is a separate draw. A pair is won where the judge picks the first output and then the second."""
    win = FIRST * (1 - FIRST)
    chance, needed = 0.0, 0
    for losses in range(int(binom.isf(1e-7, cases, win)) + 1):
        # More losses never take fewer wins, so the search starts where the last one ended.
        counts = range(needed, min(needed + 12, cases - losses + 1))
        needed += bisect_left(counts, True, key=lambda wins, losses=losses: names_a_winner(wins, losses, cases))
        chance += binom.pmf(losses, cases, win) * binom.sf(needed - 1, cases - losses, win / (1 - win))
    return 2 * chance


def main():
    found = {cases: false_winners(cases) for cases in (20, 50, 100, 200, 500)}
    for cases, chance in found.items():
        print(f"{cases} cases: a winner in {chance:.2%}")
    return int(np.max(list(found.values())) > 0.05)


if __name__ == "__main__":
    sys.exit(main())
