"""Human labels as columns of a result's frame."""

from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._labels.correction.alignment import TIED_SUFFIX, read_pass_fail
from oryxnb._labels.label_file import QUEUE_SOURCES, Label
from oryxnb._labels.queue import LabelItems
from oryxnb._labels.scales import answer_scale_for, human_labels
from oryxnb._labels.votes import tally
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.result_data import ResultData


def label_columns(
    data: ResultData, items: LabelItems, metric: MetricSpec, labels: list[Label]
) -> dict[str, "pd.Series[Any]"]:
    """Build a criterion's columns: the labels, whether each row is in the random sample, and any ties.

    Labels from the file override those already in the frame.
    """
    df, name = data.df, metric.criterion
    votes = tally((label for label in labels if label.item in items.rows), answer_scale_for(metric))
    if not votes and (name in df or not metric.is_human_rated):
        return {}
    values = human_labels(df, metric)
    sampled_column = name + column_names.SAMPLED_SUFFIX
    sampled = read_pass_fail(df, sampled_column, "Labels") == 1 if sampled_column in df else ~np.isnan(values)
    for item, vote in votes.items():
        for row in items.rows[item]:
            values[row] = vote.value
            sampled[row] |= any(_samples_row(data, items, label, row) for label in vote.random_labels)

    def column(cells: np.ndarray, dtype: Any = "boolean") -> "pd.Series[Any]":
        return pd.Series(cells, index=df.index).astype(dtype)

    in_sample = {sampled_column: column(items.first_repeats(sampled & ~np.isnan(values)))}
    if metric.scale:
        return {name: column(values, "Float64")} | in_sample
    tied = values == 0.5
    ties = {name + TIED_SUFFIX: column(tied)} if tied.any() or name + TIED_SUFFIX in df else {}
    return {name: column(np.where(tied, np.nan, values))} | in_sample | ties


def _samples_row(data: ResultData, items: LabelItems, label: Label, row: int) -> bool:
    """Whether a random label puts this row in the sample of the row's arm."""
    if label.source in QUEUE_SOURCES:
        return bool(items.sampled[row])
    # An imported sample of one arm is not a sample of another arm that happens to share some outputs.
    return label.arm not in data.arms or label.arm == data.arms[data.arm_codes[row]]
