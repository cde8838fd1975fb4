"""The main metric within each value of a metadata key or input field."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.grid import Difference, Estimate, Grid
from oryxnb._analysis.metric import absence_explained
from oryxnb._analysis.study import Measure, Study

MISSING = "(missing)"


@dataclass(frozen=True, kw_only=True)
class SliceRow:
    """One arm in one slice. `difference` is against `versus`, where the study compares this arm."""

    key: str
    value: str
    arm: str
    estimate: Estimate
    versus: str | None
    difference: Difference | None
    cases: tuple[str, ...]


def slice_column(study: Study, key: str) -> str | None:
    """The column behind a slice, or None where the run has not produced it."""
    for name in (key, f"{_columns.INPUT}_{key}"):
        if name in study.df:
            return name
    if absence_explained(key, study.df, study.facts):
        return None
    raise cells.missing_column(study.df, key, "A slice")


def _memberships(series: pd.Series) -> tuple[list[int], list[str]]:
    # A list of tags puts its case in a slice for each.
    rows, values = [], []
    for row, (cell, gap) in enumerate(zip(series.tolist(), series.isna().tolist(), strict=True)):
        for value in dict.fromkeys(map(str, cell)) if isinstance(cell, list | tuple) and cell else (cell,):
            rows.append(row)
            values.append(MISSING if gap else str(value) or MISSING)
    return rows, values


def slice_rows(measure: Measure, key: str) -> list[SliceRow]:
    """A row for each value of `key` and each arm that was measured in it."""
    study = measure.study
    if (column := slice_column(study, key)) is None or study.df.empty:
        return []
    positions, labels = _memberships(study.df[column])
    rows, (codes, values) = np.array(positions), cells.encode(labels)
    units, unit_of_row = np.unique(codes * len(study.cases) + study.case_codes[rows], return_inverse=True)
    groups, cases = np.divmod(units, len(study.cases))
    grid = Grid.of(
        np.where(study.counted, measure.reading.values, np.nan)[rows],
        study.arm_codes[rows],
        unit_of_row,
        (len(study.arms), len(units)),
        is_rate=measure.is_rate,
        groups=groups,
    )
    members: list[list[str]] = [[] for _ in values]
    measured = grid.repeats.any(axis=0)
    for group, case in zip(groups[measured].tolist(), cases[measured].tolist(), strict=True):
        members[group].append(study.cases[case])
    versus, found = dict(study.pairs), []
    for i, arm in enumerate(study.arms):
        differences = grid.differences(i, study.arms.index(versus[arm])) if arm in versus else None
        found += [
            SliceRow(
                key=key,
                value=values[group],
                arm=arm,
                estimate=estimate,
                versus=versus.get(arm),
                difference=differences[group] if differences else None,
                cases=tuple(members[group]),
            )
            for group, estimate in enumerate(grid.estimates(i))
            if estimate.n
        ]
    return sorted(found, key=lambda row: row.value)
