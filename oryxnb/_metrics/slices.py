"""The metric, broken down by a metadata key or an input field."""

from dataclasses import dataclass

import numpy as np

from oryxnb._metrics import cells
from oryxnb._metrics.estimator import Difference, Estimate
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Codes

NO_VALUE = "(none)"


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The cases that share one value.

    Attributes:
        cases: The cases counted in some arm's estimate: not synthetic, held out or unscored throughout.
        differences: One for each of the result's pairs.
    """

    key: str
    value: str
    cases: tuple[str, ...]
    estimates: dict[str, Estimate]
    differences: dict[tuple[str, str], Difference]


def column_of(data: ResultData, key: str) -> str:
    """The column that a slice names. Raises ColumnError if there is none."""
    return cells.case_column(data.df, key, "A slice")


def groups_of(data: ResultData, key: str) -> tuple[Codes, list[str]]:
    """Each case's group, and each group's value, in order of appearance. A case's first row decides its group."""
    if data.df.empty:
        return cells.encode([])
    values = cells.by_case(data.df, data.case_codes, column_of(data, key))
    return cells.encode(NO_VALUE if value is None else value for value in values)


def compute_slices(measure: Measure, key: str) -> list[Slice]:
    """A slice for each value that has a measured case."""
    data = measure.data
    groups, values = groups_of(data, key)
    if not values:
        return []
    estimator = measure.estimator.grouped(groups, len(values))
    estimates = {arm: estimator.estimates(index) for index, arm in enumerate(data.arms)}
    differences = {pair: estimator.differences(*map(data.arms.index, pair)) for pair in data.pairs}
    members: list[list[str]] = [[] for _ in values]
    for case in np.flatnonzero((estimator.repeats > 0).any(axis=0)).tolist():
        members[groups[case]].append(data.cases[case])
    return [
        Slice(
            key=key,
            value=value,
            cases=tuple(members[group]),
            estimates={arm: by_group[group] for arm, by_group in estimates.items()},
            differences={pair: by_group[group] for pair, by_group in differences.items()},
        )
        for group, value in enumerate(values)
        if members[group]
    ]
