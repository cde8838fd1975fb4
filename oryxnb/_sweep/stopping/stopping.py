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
    """Each decision depends only on the cases before it in the seeded order, so a stored run ends where it did."""

    def assess(self, state: SweepState) -> list[str]:
        """Tell the state what its finished rows decide. Returns any warnings for the result."""

    def watcher(self, state: SweepState, due: Collection[Row]) -> Callable[[Row], bool]:
        """A function to call with each row that a run finishes. It returns True once the whole run may stop."""


def rule_for(spec: Spec, settings: Settings, *, stop_early: bool) -> StoppingRule | None:
    """The sweep's rule, if it has one. Raises `SetupError` where it cannot apply."""
    if spec.race and stop_early:
        raise SetupError(
            "race=True drops arms one by one, and stop_early=True stops them all at once. Choose one: "
            "a race suits many arms, and stopping early two or three."
        )
    if spec.race:
        return Race(spec, settings)
    return EarlyStop(spec, settings) if stop_early else None
