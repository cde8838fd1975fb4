"""F1 of one class, and the mean over the classes of precision, recall or F1."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oryxnb._stats import intervals
from oryxnb._stats.intervals import Bounds, Codes, Floats, totals
from oryxnb._stats.ratios import Figure
from oryxnb._stats.sampling import Sampling


def from_jaccard(jaccard: Figure) -> Figure:
    """F1 from TP / (TP + FP + FN). That is a plain share, and F1 rises with it, so its interval carries over."""

    def mapped(share: Floats) -> Floats:
        return 2 * share / (1 + share)

    def bounds(z: Floats | float) -> Bounds:
        low, high = jaccard.bounds(z)
        return mapped(low), mapped(high)

    return replace(jaccard, value=mapped(jaccard.value), bounds=bounds)


def _entries(classes: Codes, members: Sequence[tuple[int, ...]]) -> tuple[Codes, Codes]:
    """The row and the label of every label that these rows' classes stand for."""
    sizes = np.fromiter(map(len, members), np.intp)
    labels = np.array([label for each in members for label in each], dtype=np.intp)
    rows = np.repeat(np.arange(len(classes)), sizes[classes])
    within = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return rows, labels[(np.cumsum(sizes) - sizes)[classes][rows] + within]


@np.errstate(invalid="ignore", divide="ignore")
def macro(
    predicted: Codes,
    actual: Codes,
    members: Sequence[tuple[int, ...]],
    cases: Codes,
    sampling: Sampling,
    of_counts: Callable[[Floats, Floats, Floats], Floats],
) -> Figure:
    """The mean score of the actual labels, given each row's two classes and its case.

    Args:
        members: The labels that each class stands for: one, or any number where rows have sets of labels.
        of_counts: A label's score, from its hits, its actual rows and its predicted rows. 0 of 0 counts as 0.
    """

    def score(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return np.nan_to_num(of_counts(hits, actual, predicted))

    (true_rows, true), (said_rows, said) = _entries(actual, members), _entries(predicted, members)
    width = int(max(true.max(initial=0), said.max(initial=0))) + 1
    is_hit = np.isin(true_rows * width + true, said_rows * width + said)
    # An entry is one case's counts for one label, and a cell one group's. Only those that occur are kept.
    entries, entry_of = np.unique(
        np.concatenate([cases[true_rows] * width + true, cases[said_rows] * width + said]), return_inverse=True
    )
    as_actual, as_predicted = entry_of[: len(true)], entry_of[len(true) :]
    case_of = entries // width
    cells, cell_of = np.unique(sampling.groups[case_of] * width + entries % width, return_inverse=True)
    own = [totals(rows, len(entries)) for rows in (as_actual[is_hit], as_actual, as_predicted)]
    whole = [totals(cell_of, len(cells), counts) for counts in own]

    scores, occurs = score(*whole), whole[1] > 0
    total, classes = (totals(cells // width, sampling.n_groups, each) for each in (scores, occurs))
    value = total / classes

    # Leaving a case out changes only the classes that it touches, and may remove one.
    rest = [all_cases[cell_of] - counts for all_cases, counts in zip(whole, own, strict=True)]
    size = len(sampling.groups)
    total_without = total[sampling.groups] + totals(case_of, size, score(*rest) - scores[cell_of])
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
