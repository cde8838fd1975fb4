"""The fields that `scorers.fields` scored. Each is a rate, and their comparisons are one family of tests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Estimator
from oryxnb._metrics.measure import Comparison, Measure, comparisons_of
from oryxnb._metrics.reading import Reading, read
from oryxnb._stats.intervals import Mask, totals

if TYPE_CHECKING:
    from oryxnb._metrics.result_data import ResultData


class FieldMeasure(Measure):
    """One field. Holm's adjustment covers every arm on every field in `family`, which includes this one."""

    def __init__(self, data: "ResultData", metric: MetricSpec, reading: Reading, family: Sequence["FieldMeasure"]):
        super().__init__(data, metric, reading)
        self._family = family

    @property
    def is_secondary(self) -> bool:
        return True

    @cached_property
    def _p_values(self) -> list[float]:
        unchanged = self.data.settings.unchanged
        return [gap.p for (arm, _), gap in self.differences(self.estimator).items() if arm not in unchanged]

    def compare(self, estimator: Estimator) -> list[Comparison]:
        others = [field._p_values for field in self._family if field is not self]
        return comparisons_of(self.data, self.differences(estimator), others=others)


def _reading(data: "ResultData", metric: MetricSpec, scored: Mask) -> Reading:
    """Read a field on the rows whose case expects it. `scored` are the rows that have any field.

    A row with no scores, such as a failed call, does not show what its case expects. It is taken to expect a field
    that another of its case's rows has, or that every scored row has.
    """
    has_value = data.df[metric.label].notna().to_numpy()
    in_case = (totals(data.case_codes, len(data.cases), has_value) > 0)[data.case_codes]
    unanswered = data.errored | data.bad_replies | cells.crashed(data.df)
    applies = has_value | (~scored & (in_case | (unanswered & has_value[scored].all())))
    reading = read(metric, data.df, data.facts)
    return replace(
        reading,
        values=np.where(applies, reading.values, np.nan),
        eligible=reading.eligible & applies,
        unscored=reading.unscored & applies,
        undecided=reading.undecided | ~applies,  # So that a difference uses only the cases that both arms have.
    )


def field_measures(data: "ResultData") -> list[Measure]:
    """Return a measure for each field. One that is a metric or a guardrail in its own right is tested as that."""
    if not (columns := cells.field_columns(data.df, data.facts)):
        return []
    wheres = [measure.metric.where for measure in data.deciding if measure.reading.is_field_share]
    where = wheres[0] if wheres and all(other == wheres[0] for other in wheres) else None
    measures = {
        str(measure.metric.column): measure
        for measure in data.deciding
        if measure.metric.column in columns
        and (measure.is_pass_rate and measure.metric.higher_is_better and measure.metric.where == where)
    }
    scored, family = data.df[columns].notna().any(axis=1).to_numpy(), list[FieldMeasure]()
    for metric in (MetricSpec(column, column, where) for column in columns if column not in measures):
        family.append(FieldMeasure(data, metric, _reading(data, metric, scored), family))
        measures[metric.label] = family[-1]
    return [measures[column] for column in columns]
