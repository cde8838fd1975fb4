"""How many billed calls may be in flight now."""

from time import monotonic

_ALONE_S = 0.1
_CAUTIOUS_S = 5.0  # A client's first call can spend seconds on imports and connecting before it is refused.
_CAUTIOUS_CALLS = 8


class Throttle:
    """Starts with care, halves when the provider objects, and creeps back up.

    The first call goes alone for a moment, and few follow until one succeeds: a wrong key, or an
    output that cannot be stored, then costs a handful of calls whatever the concurrency.
    """

    def __init__(self, concurrency: int) -> None:
        self.limit = self._ceiling = concurrency
        self.in_flight = 0
        self._started: float | None = None
        self._lowered = 0.0
        self._successes = 0
        self._proven = self._failed = False

    def has_room(self) -> bool:
        if self._proven or self._started is None:
            return self.in_flight < self.limit
        waited = monotonic() - self._started
        if waited < _ALONE_S and not self._failed:
            return not self.in_flight
        cautious = self._failed or waited < _CAUTIOUS_S
        return self.in_flight < (min(self.limit, _CAUTIOUS_CALLS) if cautious else self.limit)

    def enter(self) -> float:
        """Count a call as in flight, and return when that was."""
        self.in_flight += 1
        now = monotonic()
        self._started = self._started or now
        return now

    def leave(self, entered: float, *, succeeded: bool, rate_limited: bool) -> None:
        # Calls that set out before the limit last fell say nothing about the new one.
        if rate_limited and entered >= self._lowered:
            self.limit = max(1, min(self.limit, self.in_flight) // 2)
            self._lowered, self._successes = monotonic(), 0
        self.in_flight -= 1
        self._proven |= succeeded
        self._failed |= not succeeded
        self._successes += succeeded
        if self.limit < self._ceiling and self._successes >= 4 * self.limit:
            self.limit, self._successes = self.limit + 1, 0
