"""What a run has spent, and whether its cap allows one more call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._core import column_names
from oryxnb._core.run_info import Usage
from oryxnb._engine.capture.attempt import Attempt


@dataclass(kw_only=True, eq=False)
class Account:
    """The calls of one arm or one judge.

    Attributes:
        dearest: The highest price measured. The cap plans on this rather than the mean.
        priceless: Whether a call has succeeded and shown no price.
    """

    name: str
    declared: float | None
    dearest: float | None
    in_flight: int = 0
    priceless: bool = False

    @property
    def estimate(self) -> float | None:
        return self.declared if self.dearest is None else max(self.dearest, self.declared or 0.0)


class SpendingCap:
    """The money of one run.

    Attributes:
        spent: Measured where it can be, and `estimated` where not. None until some call has had a price.
        unpriced: Calls that succeeded with no price, and are not in `spent`.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent: float | None = None
        self.unpriced = 0
        self.estimated = False
        # What failed attempts may have been billed. The cap must allow for it, but it is not known to be spent.
        self._doubtful = 0.0
        self._unsure = False
        self._accounts: set[Account] = set()

    @property
    def paid(self) -> float | None:
        """What was really paid, or None if any of it was not measured."""
        return None if self.unpriced or self.estimated or self._unsure else self.spent or 0.0

    def allows(self, account: Account) -> Literal["yes", "wait", "over", "priceless"]:
        """Whether a call can start without the cap being passed, given those in flight."""
        if self.cap is None:
            return "yes"
        busy = [other for other in self._accounts if other.in_flight]
        left = self.cap - (self.spent or 0.0) - self._doubtful
        if account.estimate is None and account.priceless:
            return "priceless"
        # A call of unknown price runs alone, since nothing can be set aside for it.
        if any(other.estimate is None for other in busy):
            return "wait"
        if account.estimate is None:
            fits = left > 0 and not busy
        else:
            reserved = sum((other.estimate or 0.0) * other.in_flight for other in busy)
            fits = reserved + account.estimate <= left + 1e-9
        if fits:
            return "yes"
        return "wait" if busy else "over"

    def open(self, account: Account) -> None:
        self._accounts.add(account)
        account.in_flight += 1

    def settle(self, account: Account, attempt: Attempt) -> None:
        """Book a finished attempt."""
        account.in_flight -= 1
        # The next call may have nothing to replay, so the cap plans on the whole price.
        if (price := attempt.metrics.get(column_names.COST)) is not None:
            account.dearest = max(account.dearest or 0.0, price)
        paid, failure = attempt.sent.get(column_names.COST), attempt.failure
        if paid is not None:
            self.spent = (self.spent or 0.0) + paid
        elif failure is None and account.estimate is not None:
            self.spent, self.estimated = (self.spent or 0.0) + account.estimate, True
        elif failure is None:
            account.priceless = True
            self.unpriced += 1
        if failure is None:
            return
        may_have_run = bool(attempt.models) or not failure.turned_away
        if (paid is None and may_have_run) or any(request.lost for request in attempt.requests):
            self._doubtful += max(0.0, (account.estimate or 0.0) - (paid or 0.0))
            # A bug that came before any request, in code whose requests are seen, has bought nothing.
            self._unsure |= bool(attempt.requests or attempt.models) or account.dearest is None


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
