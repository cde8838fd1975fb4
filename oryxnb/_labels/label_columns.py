"""People's labels as columns of a result's frame."""

from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._labels.correction.alignment import TIED_SUFFIX, verdicts
from oryxnb._labels.label_file import IN_QUEUE, Label
from oryxnb._labels.queue import LabelQueue
from oryxnb._labels.scales import answers_for, people_in
from oryxnb._labels.votes import tally
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.result_data import ResultData


def label_columns(
    data: ResultData, items: LabelQueue, metric: MetricSpec, labels: list[Label]
) -> dict[str, "pd.Series[Any]"]:
    """The criterion's column, whether each row is in the random sample and, if any is, whether it is a tie.

    The labels are laid over those that the frame brought with it.
    """
    df, name = data.df, metric.criterion
    votes = tally((label for label in labels if label.item in items.rows), answers_for(metric))
    if not votes and (name in df or not metric.by_people):
        return {}
    values, mark = people_in(df, metric), name + column_names.SAMPLED_SUFFIX
    sampled = verdicts(df, mark, "Labels") == 1 if mark in df else ~np.isnan(values)
    for item, vote in votes.items():
        for row in items.rows[item]:
            values[row] = vote.value
            sampled[row] |= any(_samples(data, items, label, row) for label in vote.random)

    def column(cells: np.ndarray, dtype: Any = "boolean") -> "pd.Series[Any]":
        return pd.Series(cells, index=df.index).astype(dtype)

    in_sample = {mark: column(items.firsts(sampled & ~np.isnan(values)))}
    if metric.scale:
        return {name: column(values, "Float64")} | in_sample
    tied = values == 0.5
    ties = {name + TIED_SUFFIX: column(tied)} if tied.any() or name + TIED_SUFFIX in df else {}
    return {name: column(np.where(tied, np.nan, values))} | in_sample | ties


def _samples(data: ResultData, items: LabelQueue, label: Label, row: int) -> bool:
    if label.source in IN_QUEUE:
        return bool(items.sampled[row])
    # An imported sample of one arm is no sample of another that happens to share some outputs.
    return label.arm not in data.arms or label.arm == data.arms[data.arm_codes[row]]
