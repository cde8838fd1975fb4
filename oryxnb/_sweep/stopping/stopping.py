"""The two ways in which a run may end before its plan: `stop_early=True` and `race=True`."""

from collections.abc import Callable, Collection
from typing import Protocol

from oryxnb._core.errors import SetupError
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.settings import Settings
from oryxnb._sweep.stopping.early_stop import EarlyStop
from oryxnb._sweep.stopping.race import Race


class StoppingRule(Protocol):
    """A rule for ending a run early.

    Each decision depends only on earlier cases in the seeded order, so a stored run always ends at the same case.
    """

    def assess(self, state: SweepState) -> list[str]:
        """Apply the rule to the finished rows, update the state, and return any warnings for the result."""

    def watcher(self, state: SweepState, due: Collection[Row]) -> Callable[[Row], bool]:
        """Return a callback for each row that a run finishes, which returns True once the whole run may stop."""


def rule_for(spec: Spec, settings: Settings, *, stop_early: bool) -> StoppingRule | None:
    """Return the sweep's stopping rule, if it has one. Raise `SetupError` if the rule cannot apply."""
    if spec.race and stop_early:
        raise SetupError(
            "race=True drops arms one by one, and stop_early=True stops them all at once. Choose one: "
            "a race suits many arms, and stopping early two or three."
        )
    if spec.race:
        return Race(spec, settings)
    return EarlyStop(spec, settings) if stop_early else None
