"""A spending limit on a whole process, for commands that load a file and must not trust its settings."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from oryxnb._core.errors import SetupError
from oryxnb._gateway.budget import Budget, Floor
from oryxnb._gateway.prices import Prices
from oryxnb._gateway.request_log import Recording, RequestLog, group_by_identity, merge_replies
from oryxnb._store.requests import Request

# A forecast rests on at least this many calls, and has to pass what is left by this factor to stop a run.
_FORECAST_CALLS, _FORECAST_MARGIN = 3, 1.5


@dataclass(kw_only=True)
class Grant:
    """What a run is allowed, from its bill.

    Attributes:
        limit: The dollars at which the run stops.
        left: The dollars that were left in all when it was granted.
        due: The billed calls, by the name of the arm or evaluator.
        billed_call: As in `Floor`.
    """

    limit: float = math.inf
    left: float = math.inf
    due: Mapping[str, int] = field(default_factory=dict)
    billed_call: float | None = None
    _made: Counter[str] = field(default_factory=Counter)
    _paid: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def shortfall_after(self, name: str, paid: float) -> float | None:
        """Count a finished call. Return the forecast cost of the calls still due, if they clearly do not fit."""
        self._made[name] += 1
        self._paid[name] += paid
        rest = sum(
            self._paid[line] / made * max(0, self.due.get(line, 0) - made)
            for line, made in self._made.items()
            if made >= _FORECAST_CALLS
        )
        return rest if rest > _FORECAST_MARGIN * max(0.0, self.left - sum(self._paid.values())) else None


class Ceiling:
    """While it is installed, every run takes its budget from it, and so does every request outside a run.

    Args:
        recorded: What `outside_requests` returned in an earlier process. Their replies are replayed.
        mark: As for `Budget`.

    Attributes:
        outside: The log of the requests that belong to no run, such as those that a file sends as it is imported.
        allows_runs: Whether a run may start.
        grant: What the next run is allowed.
    """

    current: ClassVar["Ceiling | None"] = None

    def __init__(
        self, limit: float = 0.0, floor: Floor | None = None, recorded: Iterable[Request] = (), mark: Path | None = None
    ) -> None:
        self._limit, self.floor, self.allows_runs = limit, floor or Floor(), False
        self._mark, self.grant = mark, Grant()
        self._budgets = [Budget(limit, self.floor.prices, floor=self.floor, mark=mark)]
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

    def take_left(self) -> float:
        """Return the dollars that are left. It closes the budgets so far, since only one at a time may draw on them."""
        return max(0.0, self._limit - self.settle())

    def budget_for_run(
        self, limit: float | None, max_cost: float | None, prices: Prices | None, *, approved: bool
    ) -> Budget:
        """Return a budget with the least of the approved limit, the grant, `max_cost` and what is left here."""
        if not self.allows_runs or threading.current_thread() is not threading.main_thread():
            raise SetupError(
                "The file starts a run of its own, which this command does not allow. "
                'Put run(), check() and ev.sweep() under `if __name__ == "__main__":`.'
            )
        limit = self.floor.widen(min(limit or math.inf, self.grant.limit), self.take_left())
        limit = limit if max_cost is None else min(limit, max_cost)
        floor = replace(self.floor, billed_call=self.grant.billed_call)
        budget = Budget(limit, prices, approved=approved, floor=floor, mark=self._mark)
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
