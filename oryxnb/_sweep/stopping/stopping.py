"""The two ways in which a run may end before its plan: `stop_early=True` and `race=True`.

Each decision depends only on earlier cases in the seeded order, so a stored run always ends at the same case.
"""

from functools import partial

from oryxnb._core.errors import SetupError
from oryxnb._engine.spec.spec import Spec
from oryxnb._metrics.settings import Settings
from oryxnb._sweep.stopping.early_stop import EarlyStop
from oryxnb._sweep.stopping.race import Race


def _check_comparison(option: str, spec: Spec, settings: Settings) -> None:
    """Raise `SetupError` unless a sequential test on each case's pass or failure can settle the sweep."""
    metric = settings.metric
    if metric is None or len(spec.targets) < 2:
        raise SetupError(f"{option} settles a comparison, so it needs a metric and two or more arms.")
    if metric.statistic is not None:
        raise SetupError(
            f"{option} bets on each case's pass or failure, and {metric.label!r} is computed from all the cases at "
            "once. Remove the option, or make a pass rate the metric and this a guardrail."
        )
    if metric.unit is not None or metric.scale is not None:
        raise SetupError(f"{option} needs a pass rate, and {metric.label!r} is a mean. Remove one.")
    if metric.is_human_rated:
        raise SetupError(f"{option} decides during the run, and people label {metric.label!r} after it. Remove one.")


def rule_for(spec: Spec, settings: Settings, *, stop_early: bool) -> partial[Race] | partial[EarlyStop] | None:
    """Return a function that starts the sweep's sequential test on a state, or None if the sweep has no test."""
    if spec.race and stop_early:
        raise SetupError(
            "race=True drops arms one by one, and stop_early=True stops them all at once. Choose one: "
            "a race suits many arms, and stopping early two or three."
        )
    if spec.race:
        _check_comparison("race=True", spec, settings)
        return partial(Race, settings)
    if stop_early:
        _check_comparison("stop_early=True", spec, settings)
        return partial(EarlyStop, settings)
    return None
