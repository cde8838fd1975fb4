"""The options that `EvalResult` and `Sweep` share, as users give them."""

from collections.abc import Collection, Sequence

from oryxnb._core.errors import ArgumentError
from oryxnb._core.run_info import RunInfo
from oryxnb._metrics.definition import MetricSpec, usual_options
from oryxnb._metrics.estimator import Cluster
from oryxnb._metrics.metric import Metric
from oryxnb._metrics.settings import Settings, as_tuple

Metrics = MetricSpec | str | Sequence[MetricSpec | str] | None
Guardrails = MetricSpec | Sequence[MetricSpec] | None


def _metric(given: object) -> MetricSpec:
    if isinstance(given, str) and given.strip():
        return Metric(given, given, **usual_options(given))
    if not isinstance(given, MetricSpec):
        raise ArgumentError(
            "metric= takes a column name, a Metric such as Metric('accuracy', 'correct'), or a list of those,"
            f" not {given!r:.80}."
        )
    return given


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
    """Checked settings. `preferences` names the `prefer` evaluators, where there are no `facts` yet to do so."""
    facts = facts or RunInfo()
    preferences = {*preferences, *(each.name for each in facts.preferences)}
    given = as_tuple(metric)
    metrics = [_metric(each) for each in given if not (isinstance(each, str) and each in preferences)]
    preference = next((each for each in given[:1] if isinstance(each, str) and each in preferences), None)
    deciding = metrics.pop(0) if metrics and preference is None else None
    return Settings(
        metric=deciding,
        preference=preference,
        beside=tuple(metrics),
        listed_preferences=tuple(each for each in given[1:] if isinstance(each, str) and each in preferences),
        guardrails=as_tuple(guardrail),
        slices=as_tuple(slices),
        cluster=cluster,
        baseline=None if baseline is None else str(baseline),
        name=name,
        facts=facts,
    )
