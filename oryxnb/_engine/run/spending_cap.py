"""Whether a run's limit allows one more call, and what calls spend where the gateway cannot see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._core import column_names
from oryxnb._core.run_info import Usage
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._gateway.budget import Budget


@dataclass(kw_only=True, eq=False)
class Account:
    """The calls of one arm or one evaluator.

    Attributes:
        billed: Whether they are expected to cost money. Those that are not start without waiting for room.
        dearest: The highest price measured. The limit plans on this rather than the mean.
        free_offline: Whether a call that uses no network and no process is known to cost nothing.
        priceless: Whether a call has succeeded and shown no price.
        held_back: Whether a call wanted to spend without approval, so that no more are made.
    """

    name: str
    declared: float | None
    dearest: float | None
    billed: bool = True
    is_judge: bool = False
    free_offline: bool = False
    in_flight: int = 0
    priceless: bool = False
    held_back: bool = False

    @property
    def estimate(self) -> float | None:
        return self.declared if self.dearest is None else max(self.dearest, self.declared or 0.0)


class SpendingCap:
    """The budget admits each request. This keeps calls from starting that could not finish under the limit.

    Args:
        strict: Whether the limit is a `max_cost`, so that nothing may run that it cannot count.

    Attributes:
        estimated: Whether some of the budget's `spent` was not measured.
        unpriced: Calls that succeeded with no price.
    """

    def __init__(self, budget: Budget, *, strict: bool) -> None:
        self.budget, self.strict = budget, strict
        self.unpriced = 0
        self.estimated = self._unsure = False
        self._accounts: set[Account] = set()

    @property
    def paid(self) -> float | None:
        """What was really paid, or None if any of it was not measured."""
        is_known = self.budget.is_exact and not (self.unpriced or self.estimated or self._unsure)
        return (self.budget.spent or 0.0) if is_known else None

    def allows(self, account: Account, *, has_replies: bool) -> Literal["yes", "wait", "over", "priceless"]:
        """Whether a call can start, given those in flight. One that `has_replies` to replay may cost nothing."""
        if self.budget.limit is None:
            return "yes"
        busy, left = [other for other in self._accounts if other.in_flight], self.budget.left
        if self.strict and (account.priceless or (self.budget.unpriced_outside and account.declared is None)):
            return "priceless"
        # A call of unknown price runs alone, since nothing can be set aside for it.
        if self.strict and busy and any(each.estimate is None for each in (account, *busy)):
            return "wait"
        reserved = sum((other.estimate or 0.0) * other.in_flight for other in busy)
        if left > reserved if account.estimate is None else reserved + account.estimate <= left + 1e-9:
            return "yes"
        if busy:
            return "wait"
        # A run that paused before its first call would only ask the same question again.
        return "yes" if has_replies or not (self.strict or self._accounts) else "over"

    def open(self, account: Account) -> None:
        self._accounts.add(account)
        account.in_flight += 1

    def close(self, account: Account) -> None:
        account.in_flight -= 1

    def settle(self, account: Account, attempt: Attempt) -> None:
        """Book what a finished attempt cost beyond its requests, which are in the budget already."""
        # The next call may have nothing to replay, so the limit plans on the whole price.
        if (price := attempt.metrics.get(column_names.COST)) is not None and not attempt.cut:
            account.dearest = max(account.dearest or 0.0, price)
        sent = [request for request in attempt.requests if not request.replayed]
        seen = sum(request.cost or 0.0 for request in sent)
        guesses = [request.set_aside for request in sent if request.set_aside is not None]
        unseen = max(0.0, (account.estimate or 0.0) - seen - sum(guesses))
        account.free_offline |= account.declared is None and bool(attempt.requests)
        was_offline = account.free_offline and not (attempt.connected or attempt.partial)
        if (paid := attempt.sent.get(column_names.COST)) is not None:
            # It stands for the requests that had no price. A shared worker's may be in it too, and so count twice.
            self.budget.add(max(0.0, paid - seen), set_aside=-sum(guesses), unpriced=-len(guesses))
            self.estimated |= attempt.shared
        elif not (guesses or attempt.unread) and (attempt.shared or was_offline):
            if attempt.failure is None:
                account.dearest = account.dearest or 0.0
        elif attempt.failure or attempt.cut:
            self._settle_failure(account, attempt, unseen)
        elif account.declared is not None or account.dearest:
            self.budget.add(unseen + sum(guesses), set_aside=-sum(guesses))
            self.estimated = True
        else:
            account.priceless = True
            self.unpriced += 1

    def _settle_failure(self, account: Account, attempt: Attempt, unseen: float) -> None:
        """The limit allows for what may have been billed out of the gateway's sight."""
        if attempt.requests and not attempt.partial:
            return
        if attempt.models or not (attempt.cut or (attempt.failure and attempt.failure.turned_away)):
            self.budget.add(set_aside=unseen)
            # A bug that came before any request, in code whose requests are seen, has bought nothing.
            self._unsure |= bool(attempt.models) or account.dearest is None


def usage(metrics: Sequence[Mapping[str, Any] | None]) -> Usage:
    """The sum of some calls' recorded metrics."""
    recorded = [entry for entry in metrics if entry]

    def found(name: str) -> list[Any]:
        return [entry[name] for entry in recorded if name in entry]

    costs, read, written = found(column_names.COST), found(column_names.INPUT_TOKENS), found(column_names.OUTPUT_TOKENS)
    total = found(column_names.TOTAL_TOKENS)
    return Usage(
        calls=len(metrics),
        priced_calls=len(costs),
        cost=float(sum(costs)) if costs else None,
        input_tokens=int(sum(read)) if read else None,
        output_tokens=int(sum(written)) if written else None,
        total_tokens=int(sum(total)) if total else None,
    )
