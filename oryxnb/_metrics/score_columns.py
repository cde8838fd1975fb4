"""The metrics that a result shows when it is given none."""

import pandas as pd

from oryxnb._core import column_names
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.settings import Settings

_PARTS = (column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT)


def _candidates(df: pd.DataFrame, settings: Settings) -> list[str]:
    """The evaluators' columns. An external frame does not identify them, so any column with no other use may be one."""
    facts = settings.facts
    if facts.scorers or any(facts.parts.values()):
        return list(dict.fromkeys(name for evaluator in facts.scorers for name in evaluator.columns if name in df))
    names = [name for name in df.columns if isinstance(name, str) and name.strip()]
    claimed = {*column_names.RESERVED, *column_names.RENAMEABLE, column_names.SYNTHETIC, column_names.HOLDOUT}
    claimed |= {*settings.slices, *(name for part in _PARTS for name in column_names.fields_of(part, names))}
    return [
        name
        for name in names
        if name not in claimed and name != settings.cluster and column_names.HUMAN_SUFFIX not in name
    ]


def score_metrics(df: pd.DataFrame, settings: Settings) -> list[MetricSpec]:
    """A metric for each score column that holds numbers or booleans, and that no guardrail shows already."""
    if settings.metric or settings.beside:
        return []
    in_use = {name for metric in settings.metrics for name in (metric.label, *metric.columns_named())}
    kinds = ("boolean", "integer", "floating", "mixed-integer-float")
    return [
        MetricSpec(name, name)
        for name in _candidates(df, settings)
        if name not in in_use and pd.api.types.infer_dtype(df[name]) in kinds
    ]
