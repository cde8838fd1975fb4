"""Rules on whether the cases are a sound sample: complete, independent and numerous enough."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._core.run_info import Subset
from oryxnb._metrics.phrases import format_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import shorten_message
from oryxnb._verdict.findings import Finding, GateEffect

FEW_CLUSTERS = 10


@dataclass(frozen=True, kw_only=True)
class PartialSet(Finding):
    """The cases are a subset of a larger set. The finding `blocks` unless they are a random sample."""

    subset: Subset

    def sentence(self, data: ResultData) -> str:
        subset = self.subset
        whole = "the whole set" if subset.of is None else f"all {count(subset.of, 'case')}"
        if subset.random:
            return f"A first look at a random sample. Run without limit= for {whole}; these calls are kept."
        full_run = f"Run {whole} for a verdict; these calls are kept."
        if subset.how == "only":
            return f"These cases were picked, so they are no random sample and may flatter an arm. {full_run}"
        detail = f" ({shorten_message(subset.detail)})" if subset.detail else ""
        return (
            f"These cases were picked for how an arm did on them{detail}. Such a set flatters: failures often pass on"
            f" a second try with nothing changed, and it cannot show what a change broke. {full_run}"
        )

    def obstacle(self, data: ResultData) -> str:
        return "the cases are no random sample"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "no pass" if self.blocks else None


def partial_set(data: ResultData) -> Iterator[Finding]:
    if subset := data.facts.subset:
        yield PartialSet(level="count", blocks=not subset.random, subset=subset)


@dataclass(frozen=True, kw_only=True)
class FewClusters(Finding):
    key: str
    clusters: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"There {'is' if self.clusters == 1 else 'are'} only {count(self.clusters, 'value')} of {self.key}, and"
            f" intervals from fewer than {FEW_CLUSTERS} clusters are rough. More of them help; more cases in each"
            " help little."
        )


@dataclass(frozen=True, kw_only=True)
class SharedInput(Finding):
    """`sharing` cases share `texts` long values of an input field, too few values to cluster on."""

    key: str
    sharing: int
    texts: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"{count(self.sharing, 'case')} share {count(self.texts, 'long text')} as their {self.key}. If cases on one"
            f" text rise and fall together, these intervals are too narrow: give cluster={self.key!r}."
        )


@dataclass(frozen=True, kw_only=True)
class ClusteredByInput(Finding):
    """No `cluster=` was given, so cases that share a long text in this input field form a cluster."""

    key: str

    def sentence(self, data: ResultData) -> str:
        return (
            f"Cases that share a long text as their {self.key} are taken to rise and fall together, so the intervals"
            " are clustered on it. If they are independent, give cluster=False."
        )


def clusters(data: ResultData) -> Iterator[Finding]:
    if not data.measures and not data.facts.pairs:
        return
    if (shared := data.shared_input) and data.cluster:
        yield ClusteredByInput(key=shared.field)
    elif shared:
        yield SharedInput(level="warning", key=shared.field, sharing=sum(shared.sizes), texts=len(shared.sizes))
    if data.cluster and 0 < data.n_clusters < FEW_CLUSTERS:
        yield FewClusters(level="warning", key=data.cluster, clusters=data.n_clusters)


@dataclass(frozen=True, kw_only=True)
class UnboundedQuantile(Finding):
    """A quantile whose interval is unbounded in `arms`. Bounding it takes `needed` independent cases."""

    needed: int

    def sentence(self, data: ResultData) -> str:
        where = "" if len(self.arms) == len(data.arms) else f" in {format_arms(data, self.arms)}"
        return (
            f"The interval of {self.metric} is open at one end{where}: it takes"
            f" {count(self.needed, 'independent case')} to bound this quantile."
        )


def unbounded_quantiles(data: ResultData) -> Iterator[Finding]:
    for measure in data.measures:
        statistic = measure.metric.statistic
        if statistic and (needed := statistic.cases_to_bound):
            arms = tuple(arm for arm, estimate in measure.estimates.items() if math.isinf(estimate.high - estimate.low))
            if arms:
                yield UnboundedQuantile(level="warning", metric=measure.name, arms=arms, needed=needed)
