"""How often a series of tries gives a false win, and whether the holdout's interval covers the best try's true gain.

Run as `python -m tests.benchmarks.tries`. Results are built from arrays, and the first series also run as real sweeps,
which must give the same p-values and intervals. Exits with 1 if over 7% of series of 30 have a false win, the holdout
covers under 93%, or a real sweep differs.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from pydantic_evals import Case

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Tries

WORKING, HELD_OUT, RATE, TRIES = 150, 64, 0.7, 30
SERIES, REAL_SERIES = 4_000, 60


def draw(seed, gains):
    """The passes of the baseline and then of each try, by case. The held-out cases come last."""
    rates = RATE + np.array([0, *gains])
    return np.random.default_rng(seed).random((len(rates), WORKING + HELD_OUT)) < rates[:, np.newaxis]


def difference(baseline, new, tries=1):
    cases = len(baseline)
    df = pd.DataFrame({"arm": np.repeat(["baseline", "new"], cases), "case_name": np.tile(np.arange(cases), 2)})
    facts = RunInfo(tries=Tries(count=tries, versions=tries, numbers={"new": tries}))
    return (
        ev.EvalResult(df.assign(output=np.concatenate([baseline, new])), metric="output", facts=facts).deltas().iloc[0]
    )


def is_win(delta):
    return bool(delta.significant and delta.value > 0)


def first_false_wins(passes):
    """The first try that wins when tested alone, and the first that wins with the adjustment."""
    baseline, alone = passes[0, :WORKING], np.inf
    for number, new in enumerate(passes[1:, :WORKING], 1):
        # Under 1.8 standard errors no test gives a win, so the simulation skips building the result.
        if new.sum() - baseline.sum() > 1.8 * np.sqrt((new != baseline).sum()):
            if number < alone and is_win(difference(baseline, new)):
                alone = number
            if is_win(difference(baseline, new, number)):
                return alone, number
    return alone, np.inf


def best_of(passes):
    return int(passes[1:, :WORKING].sum(axis=1).argmax()) + 1


def coverage(seed, spread):
    """Whether each side's interval covers the true gain of the best try, and how far each side overstates it."""
    gains = np.random.default_rng([seed, 1]).normal(0, spread, TRIES)
    passes = draw(seed, gains)
    best, sides = best_of(passes), (slice(WORKING), slice(WORKING, None))
    deltas = [difference(passes[0, side], passes[best, side]) for side in sides]
    truth = gains[best - 1]
    return [*(delta.low <= truth <= delta.high for delta in deltas), *(delta.value - truth for delta in deltas)]


def power(tries):
    draws = (draw(seed, [0.15])[:, :WORKING] for seed in range(SERIES // 4))
    return np.mean([is_win(difference(*passes, tries)) for passes in draws])


def look_up(n, passes):
    return passes[n] == "1"


def real_series(seed):
    """Whether real sweeps agree with the arrays, whether one gave a false win, and whether the holdout covers zero."""
    passes = draw(seed, [0] * TRIES)
    texts = ["".join(map(str, row.astype(int))) for row in passes]
    cases = [Case(name=f"c{n}", inputs=n, metadata={"holdout": n >= WORKING}) for n in range(WORKING + HELD_OUT)]
    with tempfile.TemporaryDirectory() as store:
        sweeps = [
            ev.Sweep(look_up, cases=cases, metric="output", passes=ev.named(baseline=texts[0], new=text), store=store)
            for text in texts[1:]
        ]
        real = [sweep.run(confirm=False).deltas().iloc[0] for sweep in sweeps]
        best = best_of(passes)
        real.append(confirmed := sweeps[best - 1].run_holdout(confirm=False).deltas().iloc[0])
    simulated = [difference(passes[0, :WORKING], passes[n, :WORKING], n) for n in range(1, TRIES + 1)]
    simulated.append(difference(passes[0, WORKING:], passes[best, WORKING:]))
    figures = [[(delta.low, delta.high, delta.p) for delta in deltas] for deltas in (real, simulated)]
    return np.allclose(*figures), any(map(is_win, real[:-1])), confirmed.low <= 0 <= confirmed.high


def main():
    firsts = np.array([first_false_wins(draw(seed, [0] * 100)) for seed in range(SERIES)])
    for tries in (10, TRIES, 100):
        alone, adjusted = (firsts <= tries).mean(axis=0)
        print(f"{tries} tries: a false win in {alone:.1%} of series with no adjustment, and {adjusted:.1%} with it")
    failed = (firsts[:, 1] <= TRIES).mean() > 0.07
    print("A gain of 15 points is shown at try", ", ".join(f"{n}: {power(n):.0%}" for n in (1, 5, TRIES)))
    for spread in (0, 0.03):
        working, holdout, *excess = np.mean([coverage(seed, spread) for seed in range(SERIES)], axis=0)
        print(
            f"The best of {TRIES}, true gains spread by {100 * spread:.0f} points: covered by {working:.1%} of working "
            f"intervals and {holdout:.1%} of the holdout's; too high by {100 * excess[0]:.1f} and {100 * excess[1]:.1f}"
        )
        failed |= holdout < 0.93
    agreeing, false_wins, covered = np.sum([real_series(seed) for seed in range(REAL_SERIES)], axis=0)
    print(
        f"{REAL_SERIES} real series: {agreeing} agree with the arrays, {false_wins} have a false win, {covered} cover"
    )
    return int(failed or agreeing < REAL_SERIES)


if __name__ == "__main__":
    sys.exit(main())
