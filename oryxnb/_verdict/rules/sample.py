"""Rules on what the cases can stand for: whether they are all there, independent, and enough."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._core.run_info import Subset
from oryxnb._metrics.quantile import Quantile
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.quantiles import cases_to_bound
from oryxnb._verdict.findings import Finding

FEW_CLUSTERS = 10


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
    """`sharing` cases have one of only `texts` long values of an input field, too few to make clusters."""

    key: str
    sharing: int
    texts: int


@dataclass(frozen=True, kw_only=True)
class ClusteredByInput(Finding):
    """No cluster was given, and the cases that share a long text in this input field count as one."""

    key: str


@dataclass(frozen=True, kw_only=True)
class UnboundedQuantile(Finding):
    """A quantile whose interval lacks an end in `arms`. It takes `needed` independent cases to have both."""

    needed: int


def partial_set(data: ResultData) -> Iterator[Finding]:
    if subset := data.facts.subset:
        yield PartialSet(level="count", blocks=not subset.random, subset=subset)


def clusters(data: ResultData) -> Iterator[Finding]:
    if not data.measures and not data.facts.pairs:
        return
    if (shared := data.shared_input) and data.cluster:
        yield ClusteredByInput(key=shared.field)
    elif shared:
        yield SharedInput(level="warning", key=shared.field, sharing=sum(shared.sizes), texts=len(shared.sizes))
    if data.cluster and 0 < data.n_clusters < FEW_CLUSTERS:
        yield FewClusters(level="warning", key=data.cluster, clusters=data.n_clusters)


def unbounded_quantiles(data: ResultData) -> Iterator[Finding]:
    for measure in data.measures:
        if isinstance(statistic := measure.metric.statistic, Quantile):
            arms = tuple(arm for arm, each in measure.estimates.items() if math.isinf(each.high - each.low))
            if arms:
                needed = cases_to_bound(statistic.q)
                yield UnboundedQuantile(level="warning", metric=measure.metric.label, arms=arms, needed=needed)
