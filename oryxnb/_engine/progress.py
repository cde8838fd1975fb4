"""A run's state at one moment. The panel, the terminal and tests all poll for this."""

from dataclasses import dataclass


@dataclass(kw_only=True)
class ArmProgress:
    """Rows of one arm that this run has to finish, and has."""

    name: str
    total: int = 0
    done: int = 0
    errors: int = 0


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A snapshot.

    Attributes:
        spent: Dollars, or None while no call has had a price. `unpriced` calls are not in it.
        waiting: Calls that another process is making.
        slowed_to: The concurrency, where rate limits have lowered it.
    """

    arms: tuple[ArmProgress, ...]
    elapsed: float
    in_flight: int
    spent: float | None
    unpriced: int
    waiting: int
    slowed_to: int | None
    stopping: bool
    last_error: str | None

    @property
    def done(self) -> int:
        return sum(arm.done for arm in self.arms)

    @property
    def total(self) -> int:
        return sum(arm.total for arm in self.arms)

    @property
    def errors(self) -> int:
        return sum(arm.errors for arm in self.arms)

    @property
    def seconds_left(self) -> float | None:
        return self.elapsed / self.done * (self.total - self.done) if self.done >= 3 else None
