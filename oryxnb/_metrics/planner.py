"""The precision that a number of cases gives a rate or a mean, as rows of the Metric card."""

import numpy as np

from oryxnb._metrics.definition import MetricSpec, PlannerRows
from oryxnb._stats import intervals, power
from oryxnb._ui.numbers import Scale, count

_DISAGREEMENT = 0.2
_RATE = Scale(is_rate=True)


def mean_rows(cases: int) -> PlannerRows:
    n = np.array([float(cases)])
    sample = intervals.Moments(n=n, mean=n * 0, squares=n - 1, inverse_repeats=n)
    margin = float(intervals.mean_intervals(sample, 1.0).high[0])
    gap = power.detectable_difference(cases, 1.0, rate=False)
    return [
        ("95% interval", f"within {margin:.2f} standard deviations of the cases"),
        ("detectable difference", f"{gap:.2f} standard deviations of the paired differences"),
    ]


def rate_rows(metric: MetricSpec, cases: int) -> PlannerRows:
    low, high = intervals.proportion_bounds(0.5, cases)
    gap = _RATE.gap(power.detectable_difference(cases, _DISAGREEMENT))
    rows = [
        ("95% interval", f"{_RATE.span(low, high)} around 50%, where it is widest"),
        ("detectable difference", f"{gap}, if arms disagree on {_DISAGREEMENT:.0%} of cases"),
    ]
    if metric.budget is None:
        return rows
    clean = power.clean_cases_needed(1 - metric.budget if metric.higher_is_better else metric.budget)
    if clean is None:
        return [*rows, ("budget", "no number of cases can demonstrate it")]
    status = "enough" if cases >= clean else f"{clean - cases:,} short"
    return [*rows, ("budget", f"{count(clean, 'clean case')} would demonstrate it: {status}")]
