"""The metric, broken down by a metadata key or an input field."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.findings import Finding, SliceRegression, WeakestSlices
from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.study import Measure, Study
from oryxnb._stats.intervals import ALPHA, Codes, holm

NO_VALUE = "(none)"
_WEAKEST = 3


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The cases that share one value. `differences` has one for each of the study's pairs."""

    key: str
    value: str
    cases: tuple[str, ...]
    estimates: dict[str, Estimate]
    differences: dict[tuple[str, str], Difference]


def column_of(study: Study, key: str) -> str:
    for name in (key, f"{_columns.INPUT}_{key}"):
        if name in study.df:
            return name
    raise cells.missing_column(study.df, key, "A slice")


def groups_of(study: Study, key: str) -> tuple[Codes, list[str]]:
    """Each case's group, and each group's value, in order of appearance. A case goes by its first row."""
    if study.df.empty:
        return cells.encode([])
    column = study.df[column_of(study, key)].iloc[np.unique(study.case_codes, return_index=True)[1]]
    gaps = column.isna().tolist()
    return cells.encode(NO_VALUE if gap else str(v) for v, gap in zip(column.tolist(), gaps, strict=True))


def sliced(measure: Measure, key: str) -> list[Slice]:
    """A slice for each value."""
    study = measure.study
    groups, values = groups_of(study, key)
    grid = replace(measure.grid, groups=groups, n_groups=len(values))
    estimates = {arm: grid.estimates(index) for index, arm in enumerate(study.arms)}
    differences = {pair: grid.differences(*map(study.arms.index, pair)) for pair in study.pairs}
    members: list[list[str]] = [[] for _ in values]
    for name, group in zip(study.cases, groups.tolist(), strict=True):
        members[group].append(name)
    return [
        Slice(
            key=key,
            value=value,
            cases=tuple(members[group]),
            estimates={arm: found[group] for arm, found in estimates.items()},
            differences={pair: found[group] for pair, found in differences.items()},
        )
        for group, value in enumerate(values)
    ]


def slice_findings(study: Study) -> Iterator[Finding]:
    """Slices that regress, and each arm's weakest."""
    if (measure := study.main) is None:
        return
    found = [each for key in study.settings.slices for each in sliced(measure, key)]
    sign, label = measure.metric.direction, measure.metric.label
    for pair in study.pairs:
        adjusted = holm(np.array([each.differences[pair].p for each in found], dtype=np.float64))
        for each, p in zip(found, adjusted.tolist(), strict=True):
            difference = each.differences[pair]
            if not difference.spans_zero and sign * difference.value < 0:
                yield SliceRegression(
                    level="warning",
                    arm=pair[0],
                    metric=label,
                    cases=each.cases,
                    key=each.key,
                    value=each.value,
                    versus=pair[1],
                    difference=difference,
                    adjusted=p < ALPHA,
                )
    for arm, overall in measure.estimates.items():
        below = [each for each in found if sign * (each.estimates[arm].value - overall.value) < -1e-9]
        if weakest := sorted(below, key=lambda each: sign * each.estimates[arm].value)[:_WEAKEST]:
            yield WeakestSlices(
                arm=arm,
                metric=label,
                cases=tuple(dict.fromkeys(name for each in weakest for name in each.cases)),
                slices=tuple((each.key, each.value, each.estimates[arm]) for each in weakest),
            )
