"""The options that `EvalResult` and `Sweep` share, as users give them."""

from collections.abc import Collection, Sequence

from oryxnb._core.errors import ArgumentError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.shared_text import Cluster
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.metric import Metric
from oryxnb._metrics.settings import Settings, as_tuple

Metrics = MetricSpec | str | Sequence[MetricSpec | str] | None
Guardrails = MetricSpec | Sequence[MetricSpec] | None


def _metric(entry: object) -> MetricSpec:
    if isinstance(entry, str) and entry.strip():
        return Metric(entry, entry)
    if not isinstance(entry, MetricSpec):
        raise ArgumentError(
            "metric= takes a column name, a Metric such as Metric('accuracy', 'correct'), or a list of those,"
            f" not {entry!r:.80}."
        )
    return entry


def settings_from(
    *,
    metric: Metrics = None,
    guardrail: Guardrails = None,
    slices: str | Sequence[str] = (),
    baseline: object = None,
    cluster: Cluster = None,
    name: str | None = None,
    facts: RunInfo | None = None,
    preferences: Collection[str] = (),
) -> Settings:
    """Build validated settings. `preferences` names the `prefer` evaluators when there are no `facts` yet."""
    facts = facts or RunInfo()
    preferences = {*preferences, *(preference.name for preference in facts.preferences)}

    def is_preference(entry: object) -> bool:
        return isinstance(entry, str) and entry in preferences

    entries = as_tuple(metric)
    metrics = [_metric(entry) for entry in entries if not is_preference(entry)]
    preference = next(filter(is_preference, entries[:1]), None)
    deciding = metrics.pop(0) if metrics and preference is None else None
    return Settings(
        metric=deciding,
        preference=preference,
        beside=tuple(metrics),
        listed_preferences=tuple(filter(is_preference, entries[1:])),
        guardrails=as_tuple(guardrail),
        slices=as_tuple(slices),
        cluster=cluster,
        baseline=None if baseline is None else str(baseline),
        name=name,
        facts=facts,
    )
