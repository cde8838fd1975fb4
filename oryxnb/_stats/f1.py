"""F1 of one class, and the mean over the classes of precision, recall or F1."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oryxnb._stats import intervals
from oryxnb._stats.intervals import Bounds, Codes, Floats, totals
from oryxnb._stats.ratios import GroupStatistic
from oryxnb._stats.sampling import Sampling


def from_jaccard(jaccard: GroupStatistic) -> GroupStatistic:
    """Compute F1 from TP / (TP + FP + FN), a plain proportion. F1 rises with it, so its interval carries over."""

    def to_f1(share: Floats) -> Floats:
        return 2 * share / (1 + share)

    def bounds(z: Floats | float) -> Bounds:
        low, high = jaccard.bounds(z)
        return to_f1(low), to_f1(high)

    return replace(jaccard, value=to_f1(jaccard.value), bounds=bounds)


def _entries(classes: Codes, members: Sequence[tuple[int, ...]]) -> tuple[Codes, Codes]:
    """Expand each row's class into its labels, and return the row index and the label of every entry."""
    sizes = np.fromiter(map(len, members), np.intp)
    labels = np.array([label for class_labels in members for label in class_labels], dtype=np.intp)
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
    score_of_counts: Callable[[Floats, Floats, Floats], Floats],
) -> GroupStatistic:
    """Return the mean score over the actual labels, given each row's two classes and its case.

    Args:
        members: The labels in each class: one, or any number where rows have sets of labels.
        score_of_counts: A label's score, from its hits, its actual rows and its predicted rows. 0 of 0 counts as 0.
    """

    def score(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
        return np.nan_to_num(score_of_counts(hits, actual, predicted))

    actual_rows, actual_labels = _entries(actual, members)
    predicted_rows, predicted_labels = _entries(predicted, members)
    width = int(max(actual_labels.max(initial=0), predicted_labels.max(initial=0))) + 1
    is_hit = np.isin(actual_rows * width + actual_labels, predicted_rows * width + predicted_labels)
    # An entry is one case's counts for one label, and a cell is one group's. Only those that occur are kept.
    keys = [cases[actual_rows] * width + actual_labels, cases[predicted_rows] * width + predicted_labels]
    entries, entry_of = np.unique(np.concatenate(keys), return_inverse=True)
    as_actual, as_predicted = entry_of[: len(actual_labels)], entry_of[len(actual_labels) :]
    case_of = entries // width
    cells, cell_of = np.unique(sampling.groups[case_of] * width + entries % width, return_inverse=True)
    case_counts = [totals(rows, len(entries)) for rows in (as_actual[is_hit], as_actual, as_predicted)]
    group_counts = [totals(cell_of, len(cells), counts) for counts in case_counts]

    scores, occurs = score(*group_counts), group_counts[1] > 0
    total, classes = (totals(cells // width, sampling.n_groups, per_cell) for per_cell in (scores, occurs))
    value = total / classes

    # Leaving a case out changes only the classes that it touches, and may remove one.
    remaining = [all_cases[cell_of] - counts for all_cases, counts in zip(group_counts, case_counts, strict=True)]
    size = len(sampling.groups)
    total_without = total[sampling.groups] + totals(case_of, size, score(*remaining) - scores[cell_of])
    classes_without = classes[sampling.groups] - totals(case_of, size, occurs[cell_of] & (remaining[1] == 0))
    rows = totals(cases, size)
    influence = np.where(
        (rows > 0) & (classes_without > 0), value[sampling.groups] - total_without / classes_without, 0.0
    )

    n = sampling.totals(rows > 0)
    residuals = np.where(rows > 0, influence - (sampling.totals(influence) / n)[sampling.groups], 0.0)
    jackknife = sampling.totals(residuals**2) * (n - 1) / n
    effective = np.minimum(n, (value * (1 - value) + 0.5 / n) / (jackknife + 0.5 / n**2))
    design = sampling.design(residuals, np.minimum(rows, 1))
    return GroupStatistic(
        value=value,
        bounds=lambda z: intervals.agresti_coull(value, effective, z, design),
        rows=rows,
        influence=influence,
    )
