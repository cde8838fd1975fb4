"""A spending limit on a whole process, for commands that load a file and must not trust its settings."""

import threading
from collections.abc import Iterable
from typing import ClassVar, Self

from oryxnb._core.errors import SetupError
from oryxnb._gateway.budget import Budget, Floor
from oryxnb._gateway.prices import Prices
from oryxnb._gateway.request_log import Recording, RequestLog, group_by_identity, merge_replies
from oryxnb._store.requests import Request


class Ceiling:
    """While it is installed, every run takes its budget from it, and so does every request outside a run.

    Args:
        recorded: What `outside_requests` returned in an earlier process. Their replies are replayed.

    Attributes:
        outside: The log of the requests that belong to no run, such as those that a file sends as it is imported.
        allows_runs: Whether a run may start.
    """

    current: ClassVar["Ceiling | None"] = None

    def __init__(self, limit: float = 0.0, floor: Floor | None = None, recorded: Iterable[Request] = ()) -> None:
        self._limit, self._floor, self.allows_runs = limit, floor or Floor(), False
        self._budgets = [Budget(limit, self._floor.prices, floor=self._floor)]
        self._used, self._closed = 0.0, 0
        self.outside = RequestLog(Recording(budget=self._budgets[0], replies=group_by_identity(recorded, ())))

    def install(self) -> Self:
        Ceiling.current = self
        return self

    def close(self) -> None:
        Ceiling.current = None

    def settle(self) -> float:
        """Close the budgets so far, and return the dollars that are spent or may be."""
        self._used += sum(budget.close() for budget in self._budgets[self._closed :])
        self._closed = len(self._budgets)
        return self._used

    def budget_for_run(self, limit: float | None, prices: Prices | None, *, approved: bool) -> Budget:
        """Return a budget with the run's own limit, or with what is left here if that is less."""
        if not self.allows_runs or threading.current_thread() is not threading.main_thread():
            raise SetupError(
                "The file starts a run of its own, which this command does not allow. "
                'Put run(), check() and ev.sweep() under `if __name__ == "__main__":`.'
            )
        left = max(0.0, self._limit - self.settle())  # Only one budget at a time may draw on what is left.
        budget = Budget(left if limit is None else min(limit, left), prices, approved=approved, floor=self._floor)
        self._budgets.append(budget)
        return budget

    @property
    def spent(self) -> float:
        """The dollars spent on work that has a known price."""
        return sum(budget.spent or 0.0 for budget in self._budgets)

    def highest_costs(self) -> dict[str, float]:
        """Return what this process adds to `Floor.last_cost`."""
        return {model: cost for budget in self._budgets for model, cost in budget.totals().highest_cost.items()}

    def outside_requests(self) -> list[Request]:
        """Return the answered requests that belonged to no run, with those that were recorded before."""
        answered = group_by_identity(self.outside.requests_to_store(), ())
        return [sent for group in merge_replies(self.outside.recording.replies, answered).values() for sent in group]
