"""What a run has spent, and whether its cap allows one more call."""

from dataclasses import dataclass
from typing import Any, Literal

from oryxnb import _columns
from oryxnb._facts import Usage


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


class Budget:
    """`spent` is measured where it can be and declared where not; None until some call has had a price."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent: float | None = None
        self.unpriced = 0
        self._accounts: set[Account] = set()

    def allows(self, account: Account) -> Literal["yes", "wait", "over", "priceless"]:
        """Whether a call can start without the cap being passed, given those in flight."""
        if self.cap is None:
            return "yes"
        busy = [other for other in self._accounts if other.in_flight]
        left = self.cap - (self.spent or 0.0)
        if account.estimate is None and account.priceless:
            return "priceless"
        # A call of unknown price runs alone, since nothing can be set aside for it.
        if any(other.estimate is None for other in busy):
            return "wait"
        if account.estimate is None:
            return "wait" if busy else "yes" if left > 0 else "over"
        reserved = sum((other.estimate or 0.0) * other.in_flight for other in busy)
        return "yes" if reserved + account.estimate <= left + 1e-9 else "wait" if busy else "over"

    def open(self, account: Account) -> None:
        self._accounts.add(account)
        account.in_flight += 1

    def settle(self, account: Account, measured: float | None, *, succeeded: bool, refused: bool) -> None:
        """Book a finished attempt. One that the provider `refused` costs only what was measured."""
        account.in_flight -= 1
        if measured is not None:
            account.dearest = max(account.dearest or 0.0, measured)
        price = measured if measured is not None or refused else account.estimate
        if price is not None:
            self.spent = (self.spent or 0.0) + price
        elif succeeded:
            account.priceless = True
            self.unpriced += 1


def usage(metrics: list[dict[str, Any] | None]) -> Usage:
    """The sum of some calls' recorded metrics."""
    recorded = [entry for entry in metrics if entry]

    def found(name: str) -> list[Any]:
        return [entry[name] for entry in recorded if name in entry]

    costs, read, written = found(_columns.COST), found(_columns.INPUT_TOKENS), found(_columns.OUTPUT_TOKENS)
    total = found(_columns.TOTAL_TOKENS)
    return Usage(
        calls=len(metrics),
        priced_calls=len(costs),
        cost=float(sum(costs)) if costs else None,
        input_tokens=int(sum(read)) if read else None,
        output_tokens=int(sum(written)) if written else None,
        total_tokens=int(sum(total)) if total else None,
    )
