"""Rules on what the cases can stand for: whether they are all there, independent, and enough."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oryxnb._analysis.metrics.quantile import Quantile
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.metrics.row_values import part_columns
from oryxnb._analysis.verdict.findings import Finding
from oryxnb._core import column_names
from oryxnb._core.run_info import Subset
from oryxnb._stats.quantiles import cases_to_bound

FEW_CLUSTERS = 10
# A field this long is a document and not a category. Fewer cases than this are no pattern.
_LONG_TEXT, _MANY_CASES = 200, 10


@dataclass(frozen=True, kw_only=True)
class PartialSet(Finding):
    """The cases are some of a larger set. It `blocks` unless they are a random sample of it."""

    subset: Subset


@dataclass(frozen=True, kw_only=True)
class FewClusters(Finding):
    key: str
    clusters: int


@dataclass(frozen=True, kw_only=True)
class SharedInput(Finding):
    """`sharing` cases have one of only `texts` long values of an input field, and no cluster is given."""

    key: str
    sharing: int
    texts: int


@dataclass(frozen=True, kw_only=True)
class UnboundedQuantile(Finding):
    """A quantile whose interval lacks an end in `arms`. It takes `needed` independent cases to have both."""

    needed: int


def partial_set(data: ResultData) -> Iterator[Finding]:
    if subset := data.facts.subset:
        yield PartialSet(level="count", blocks=not subset.random, subset=subset)


def _shared_inputs(data: ResultData) -> Iterator[Finding]:
    firsts = np.unique(data.case_codes, return_index=True)[1]
    for column in part_columns(data, column_names.INPUT):
        values = data.df[column].iloc[firsts].tolist() if column in data.df else []
        texts = Counter(value for value in values if isinstance(value, str) and len(value) >= _LONG_TEXT)
        shared = [cases for cases in texts.values() if cases > 1]
        # One text for every case, such as a system prompt, sets no cases apart from the others.
        if len(shared) > 1 and sum(shared) >= max(_MANY_CASES, len(values) / 3):
            key = column.removeprefix(f"{column_names.INPUT}_")
            yield SharedInput(level="warning", key=key, sharing=sum(shared), texts=len(shared))
            return


def clusters(data: ResultData) -> Iterator[Finding]:
    if not data.measures and not data.facts.pairs:
        return
    if (key := data.settings.cluster) is None:
        yield from _shared_inputs(data)
    elif 0 < (found := data.n_clusters) < FEW_CLUSTERS:
        yield FewClusters(level="warning", key=key, clusters=found)


def unbounded_quantiles(data: ResultData) -> Iterator[Finding]:
    for measure in data.measures:
        if isinstance(statistic := measure.metric.statistic, Quantile):
            arms = tuple(arm for arm, each in measure.estimates.items() if math.isinf(each.high - each.low))
            if arms:
                needed = cases_to_bound(statistic.q)
                yield UnboundedQuantile(level="warning", metric=measure.metric.label, arms=arms, needed=needed)
