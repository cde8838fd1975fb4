"""The store, held open for one run: its writer, its leases, and a look at what other runs have added."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.stored import Stored
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import records
from oryxnb._store.disk import Reader
from oryxnb._store.leases import Leases
from oryxnb._store.work import WorkRecord
from oryxnb._store.writer import Writer

R = TypeVar("R", bound=WorkRecord)


class Leased(Exception):
    """Another run is making this call now."""


class OpenStore:
    """What a run needs of its store.

    Attributes:
        made: The keys of the records that this run made.
    """

    def __init__(self, state: SweepState) -> None:
        self.made: set[str] = set()
        self._state = state
        self._committed: list[int] = []
        self.writer = Writer(state.spec.store)
        try:
            self._leases, self.reader = Leases(state.spec.store), Reader(state.spec.store)
            self._up_to_date = all(self.reader.count(prefix) == n for prefix, n in state.scanned.items())
        except BaseException:
            self.writer.close()
            raise
        self.stored = Stored(self.reader, state.spec)

    def close(self) -> None:
        self.writer.close()
        self._leases.close()
        self.reader.close()

    @property
    def shared(self) -> bool:
        """Whether another run may have stored something since the state was read."""
        return not (self._up_to_date and self._leases.alone)

    def keep(self, record: R, others: Sequence[tuple[str, bytes]] = ()) -> R:
        """Store a record. What comes back has been through its stored form, so fresh and stored are the same."""
        item = record.packed()
        self.writer.put([*others, item])
        self.made.add(record.key)
        return record.of(record.key, records.as_stored(item))

    def keep_copy(self, record: R) -> R:
        """Store a record whose values are those of a stored one, and which can go on sharing them."""
        self.writer.put([record.packed()])
        self.made.add(record.key)
        return record

    def lease(self, key: str) -> int:
        """Claim a piece of work among all the runs on this store, or raise `Leased`."""
        self.release_committed()
        if (lease := self._leases.take(key)) is None:
            raise Leased
        return lease

    def let_go(self, lease: int | None) -> None:
        """Give a lease up, once everything that has been kept so far is on disk."""
        if lease is not None:
            self.writer.put((), partial(self._committed.append, lease))

    def release_committed(self) -> None:
        """The writer only lists the leases that may go: releasing them from its thread would hold up this one."""
        while self._committed:
            self._leases.release(self._committed.pop())

    def look_again(self, kind: type[R], row: Row, prefix: str) -> R | None:
        """An answer that another run has stored under `prefix`."""
        if not self.shared:
            return None
        return self._state.look_again(Stored(self.reader, self._state.spec), kind, row, prefix)

    async def keep_pace(self) -> None:
        """Wait for the disk when it is behind, so that little is ever only in memory."""
        if self.writer.behind:
            await asyncio.wrap_future(self.writer.flushed())
        else:
            await asyncio.sleep(0)  # Calls that never wait must still let Stop be heard.
