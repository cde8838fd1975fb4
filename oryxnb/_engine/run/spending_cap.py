"""Decides whether a run's limit allows another call, and accounts for spending that the gateway cannot see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from oryxnb._core import column_names
from oryxnb._core.run_info import Usage
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.estimate import measured_costs
from oryxnb._gateway import charges
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.exchange import Exchange
from oryxnb._store.work import WorkRecord, full_cost

# A batch cannot be stopped, so beyond this many calls it needs that many prices, or else a margin.
_FEW_CALLS, _MARGIN = 8, 3.0


@dataclass(kw_only=True, eq=False)
class Account:
    """The spending state of one arm or one evaluator.

    Attributes:
        declared: The `cost_per_call` that the user declared.
        highest_cost: The highest measured cost of a call. The limit plans with this rather than the mean.
        mean_cost: The mean cost of its stored calls.
        priced_calls: How many of its calls, stored or new, have had a price.
        models: The models that those calls used.
        billed: Whether calls are expected to cost money. If not, they start without waiting for room in the budget.
        free_offline: Whether a call that uses no network and starts no process is known to cost nothing.
        has_unpriced_call: Whether a call has succeeded without showing a price.
        held_back: Whether a call tried to spend without approval. If so, no more calls are made.
        uses_batches: Whether a call has waited for a batch, which is held to the limit when it is submitted.
    """

    name: str
    declared: float | None
    highest_cost: float | None = None
    mean_cost: float | None = None
    priced_calls: int = 0
    models: set[str] = field(default_factory=set)
    billed: bool = True
    is_judge: bool = False
    free_offline: bool = False
    in_flight: int = 0
    has_unpriced_call: bool = False
    held_back: bool = False
    uses_batches: bool = False

    def learn_prices(self, stored: Iterable[WorkRecord | None]) -> None:
        work = [record for record in stored if record]
        if costs := measured_costs(work):
            self.highest_cost, self.mean_cost, self.priced_calls = max(costs), fmean(costs), len(costs)
            self.models = {model for record in work if record.error is None for model in record.models}

    @property
    def estimate(self) -> float | None:
        return self.declared if self.highest_cost is None else max(self.highest_cost, self.declared or 0.0)


class SpendingCap:
    """Keeps calls from starting if they could not finish under the limit. `Budget` admits the individual requests.

    Args:
        strict: Whether the limit is a `max_cost`, in which case nothing may run whose cost cannot be counted.

    Attributes:
        estimated: Whether part of the budget's `spent` was estimated rather than measured.
        unpriced: The number of calls that succeeded with no price.
    """

    def __init__(self, budget: Budget, *, strict: bool) -> None:
        self.budget, self.strict = budget, strict
        self.unpriced = 0
        self.estimated = self._has_unmeasured_failure = False
        self._accounts: set[Account] = set()

    @property
    def paid(self) -> float | None:
        """The dollars actually paid, or None if any part was not measured."""
        is_known = self.budget.is_exact and not (self.unpriced or self.estimated or self._has_unmeasured_failure)
        return (self.budget.spent or 0.0) if is_known else None

    def allows(self, account: Account, *, has_replies: bool) -> Literal["yes", "wait", "over", "unpriced"]:
        """Decide whether a call can start, given the calls in flight.

        Args:
            has_replies: Whether the call has recorded replies to replay, in which case it may cost nothing.
        """
        if self.budget.limit is None:
            return "yes"
        busy, remaining = [active for active in self._accounts if active.in_flight], self.budget.remaining
        if self.strict and (
            account.has_unpriced_call or (self.budget.unpriced_without_call and account.declared is None)
        ):
            return "unpriced"
        if account.uses_batches:
            return "yes"
        # A call of unknown price runs alone, since no amount can be reserved for it.
        if self.strict and busy and any(candidate.estimate is None for candidate in (account, *busy)):
            return "wait"
        reserved = sum((active.estimate or 0.0) * active.in_flight for active in busy)
        fits = remaining > reserved if account.estimate is None else reserved + account.estimate <= remaining + 1e-9
        if fits:
            return "yes"
        if busy:
            return "wait"
        # A run that paused before its first call would only ask for the same approval again.
        return "yes" if has_replies or not (self.strict or self._accounts) else "over"

    def expected_cost(self, account: Account) -> float | None:
        """Return the price of a call in a batch, before the discount. An approved bill was estimated from the mean."""
        return account.estimate if self.strict else account.declared or account.mean_cost or account.estimate

    def reserve_for(self, account: Account, request: Exchange, answered: Sequence[Exchange]) -> float:
        """Return the least to reserve for a request in a batch, before the discount. It follows those `answered`."""
        if self.budget.limit is None:
            return 0.0
        # The price of earlier calls says nothing about a model that they did not use.
        is_priced = account.declared is not None or request.model in account.models
        expected = self.expected_cost(account) if is_priced else None
        if self.strict or expected is None or expected <= sum(earlier.cost or 0.0 for earlier in answered):
            return self.budget.reserve_for(request, expected)
        return charges.estimate(request, charges.estimate_input_tokens(request), 0, self.budget.prices) or 0.0

    def margin(self, account: Account, submitted: int) -> float:
        """Return the factor on the reserve of a call that follows `submitted` others of its account into a round."""
        is_unsure = self.strict and account.declared is None and account.priced_calls < _FEW_CALLS <= submitted
        return _MARGIN if is_unsure else 1.0

    def open(self, account: Account) -> None:
        if account.estimate:  # It may spend where the gateway cannot see.
            self.budget.mark_spending()
        self._accounts.add(account)
        account.in_flight += 1

    def close(self, account: Account) -> None:
        account.in_flight -= 1

    def settle(self, account: Account, attempt: Attempt) -> None:
        """Add what a finished attempt cost beyond its requests, which the budget has already counted."""
        # The next call may have nothing to replay, so plan with the full price, including replayed requests.
        if (price := full_cost(attempt.metrics, attempt.roles)) is not None and not attempt.cut_reason:
            account.highest_cost = max(account.highest_cost or 0.0, price)
            account.priced_calls += 1
            account.models.update(attempt.models)
        if attempt.batch and attempt.batch.new:
            account.uses_batches = True
        measured, reserves = 0.0, []
        for request in attempt.requests:
            if not request.replayed:
                measured += request.cost or 0.0
                if request.set_aside is not None:
                    reserves.append(request.set_aside)
        unaccounted = max(0.0, (account.estimate or 0.0) - measured - sum(reserves))
        account.free_offline |= account.declared is None and bool(attempt.requests)
        was_offline = account.free_offline and not (attempt.connected or attempt.partial)
        if (paid := attempt.sent.get(column_names.COST)) is not None:
            # The reported cost replaces the reserves of unpriced requests. It may include a shared worker's requests,
            # which are then counted twice.
            self.budget.add(max(0.0, paid - measured), set_aside=-sum(reserves), unpriced=-len(reserves))
            self.estimated |= attempt.shared
        elif not (reserves or attempt.unread) and (attempt.shared or was_offline):
            if not (attempt.failure or attempt.cut_reason):
                account.highest_cost = account.highest_cost or 0.0
        elif attempt.failure or attempt.cut_reason:
            self._settle_failure(account, attempt, unaccounted)
        elif account.declared is not None or account.highest_cost:
            self.budget.add(unaccounted + sum(reserves), set_aside=-sum(reserves))
            self.estimated = True
        else:
            account.has_unpriced_call = True
            self.unpriced += 1

    def _settle_failure(self, account: Account, attempt: Attempt, unaccounted: float) -> None:
        """Reserve an amount for what a failed attempt may have been billed outside the gateway."""
        if attempt.requests and not attempt.partial:
            return
        if attempt.models or not (attempt.cut_reason or (attempt.failure and attempt.failure.is_error_response)):
            self.budget.add(set_aside=unaccounted)
            # If the code's requests are visible and it failed before sending any, nothing was paid.
            self._has_unmeasured_failure |= bool(attempt.models) or account.highest_cost is None


def usage(metrics: Sequence[Mapping[str, Any] | None]) -> Usage:
    """Sum the recorded metrics of several calls."""
    recorded = [entry for entry in metrics if entry]

    def values_of(name: str) -> list[Any]:
        return [entry[name] for entry in recorded if name in entry]

    costs = values_of(column_names.COST)
    input_tokens, output_tokens = values_of(column_names.INPUT_TOKENS), values_of(column_names.OUTPUT_TOKENS)
    total_tokens = values_of(column_names.TOTAL_TOKENS)
    return Usage(
        calls=len(metrics),
        priced_calls=len(costs),
        cost=float(sum(costs)) if costs else None,
        input_tokens=int(sum(input_tokens)) if input_tokens else None,
        output_tokens=int(sum(output_tokens)) if output_tokens else None,
        total_tokens=int(sum(total_tokens)) if total_tokens else None,
    )
