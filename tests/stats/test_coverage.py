"""The benchmark's smallest settings, where intervals are the likeliest to miss."""

from functools import cache

import numpy as np

import oryxnb as ev
from tests.benchmarks.coverage import SETTINGS, peers, simulated
from tests.support.sweeps import ACCURACY, frame, passes

SMALL = [(cases, repeats, rate) for cases, repeats, rate in SETTINGS if cases * repeats <= 100]


@cache
def interval(hits_by_case, repeats):
    found = ev.rate_ci(frame(a=[passes(hits, repeats) for hits in hits_by_case]), ACCURACY)
    return found.low, found.high


def test_the_interval_of_a_rate_covers_92_percent_from_ten_cases_up_where_walds_does_not():
    ours, wald = {}, {}
    for setting in SMALL:
        _, repeats, rate = setting
        draws, _, (samples, _) = simulated(*setting)
        # The order of the cases does not matter, so most samples share an interval with another.
        hits = np.sort(samples.sum(axis=2)).tolist()
        low, high = np.transpose([interval(tuple(sample), repeats) for sample in hits])
        ours[setting] = np.mean((low <= rate) & (rate <= high))
        wald[setting], _ = peers(draws, samples, rate)
    assert min(ours.values()) >= 0.92, ours
    assert min(wald.values()) < 0.92
