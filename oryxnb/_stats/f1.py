"""F1 of one class, and its mean over the classes."""

from dataclasses import replace

import numpy as np

from oryxnb._stats import intervals
from oryxnb._stats.figures import Figure
from oryxnb._stats.intervals import Bounds, Codes, Floats, totals
from oryxnb._stats.sampling import Sampling


def from_jaccard(jaccard: Figure) -> Figure:
    """F1 from TP / (TP + FP + FN). That is a plain share, and F1 rises with it, so its interval carries over."""

    def mapped(share: Floats) -> Floats:
        return 2 * share / (1 + share)

    def bounds(z: Floats | float) -> Bounds:
        low, high = jaccard.bounds(z)
        return mapped(low), mapped(high)

    return replace(jaccard, value=mapped(jaccard.value), bounds=bounds)


def _f1(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
    """Zero for a class that no row has, which the mean leaves out."""
    scores: Floats = np.divide(2 * hits, actual + predicted, out=np.zeros_like(hits), where=actual > 0)
    return scores


@np.errstate(invalid="ignore", divide="ignore")
def macro(predicted: Codes, actual: Codes, cases: Codes, sampling: Sampling) -> Figure:
    """The mean F1 of the actual classes, given each row's two classes and its case."""
    width = int(max(predicted.max(initial=0), actual.max(initial=0))) + 1
    # An entry is one case's counts for one class, and a cell one group's. Only those that occur are kept.
    entries, entry_of = np.unique(
        np.concatenate([cases * width + actual, cases * width + predicted]), return_inverse=True
    )
    as_actual, as_predicted = entry_of[: len(cases)], entry_of[len(cases) :]
    case_of = entries // width
    cells, cell_of = np.unique(sampling.groups[case_of] * width + entries % width, return_inverse=True)
    own = [totals(rows, len(entries)) for rows in (as_actual[predicted == actual], as_actual, as_predicted)]
    whole = [totals(cell_of, len(cells), counts) for counts in own]

    scores, occurs = _f1(*whole), whole[1] > 0
    total, classes = (totals(cells // width, sampling.n_groups, each) for each in (scores, occurs))
    value = total / classes

    # Leaving a case out changes only the classes that it touches, and may remove one.
    rest = [all_cases[cell_of] - counts for all_cases, counts in zip(whole, own, strict=True)]
    size = len(sampling.groups)
    total_without = total[sampling.groups] + totals(case_of, size, _f1(*rest) - scores[cell_of])
    classes_without = classes[sampling.groups] - totals(case_of, size, occurs[cell_of] & (rest[1] == 0))
    rows = totals(cases, size)
    moved = np.where((rows > 0) & (classes_without > 0), value[sampling.groups] - total_without / classes_without, 0.0)

    n = sampling.totals(rows > 0)
    residuals = np.where(rows > 0, moved - (sampling.totals(moved) / n)[sampling.groups], 0.0)
    jackknife = sampling.totals(residuals**2) * (n - 1) / n
    effective = np.minimum(n, (value * (1 - value) + 0.5 / n) / (jackknife + 0.5 / n**2))
    design = sampling.design(residuals, np.minimum(rows, 1))
    return Figure(
        value=value, bounds=lambda z: intervals.agresti_coull(value, effective, z, design), rows=rows, influence=moved
    )
