"""The one thread that writes to a store. An interrupt lands on the main thread, never in a transaction."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from time import monotonic

from oryxnb._core.errors import StoreError
from oryxnb._store import keys
from oryxnb._store.disk import Cache

Item = tuple[str, bytes | None]

_BEHIND_S = 0.1
# In a busy run, a group grows for a moment before its commit, since each commit waits for the disk.
_BUSY_GROUP, _GATHER_S = 16, 0.05
_PAID = {keys.CALL: "calls", keys.SCORE: "scores", keys.PAIR: "judgements of pairs"}


def _as_store_error(error: Exception, folder: Path) -> StoreError:
    if isinstance(error, StoreError):
        return error
    failure = StoreError(f"Could not write to the store at {folder}: {type(error).__name__}: {error}.")
    failure.__cause__ = error
    return failure


class Writer:
    """Commits whatever has queued up in one transaction.

    Attributes:
        failure: The first failure to write.
        error: The same, with a count of what is stored. Whoever is spending must look here and stop.
    """

    def __init__(self, folder: Path) -> None:
        self.error: StoreError | None = None
        self._queue: SimpleQueue[tuple[Sequence[Item], Callable[[], object] | None] | None] = SimpleQueue()
        self._busy_since: float | None = None
        self._awaited = threading.Event()
        self.failure: StoreError | None = None
        self._stored, self._lost = Counter[str](), Counter[str]()
        opened: Future[None] = Future()
        self._thread = threading.Thread(target=self._work, args=(folder, opened), name="oryxnb-store")
        self._thread.daemon = True
        self._thread.start()
        opened.result()

    @property
    def behind(self) -> bool:
        """Whether the disk is holding things up."""
        since = self._busy_since
        return since is not None and monotonic() - since > _BEHIND_S

    def put(self, items: Sequence[Item], then: Callable[[], object] | None = None) -> None:
        """Queue items to be written together. `then` is called once the attempt is over."""
        self._queue.put((items, then))

    def flushed(self) -> Future[None]:
        """A future that ends when all that is queued has been written, or has failed to be."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self.put((), lambda: done.set_result(None))
        self._awaited.set()
        return done

    def close(self) -> None:
        self._queue.put(None)
        self._awaited.set()
        self._thread.join()

    def _work(self, folder: Path, opened: Future[None]) -> None:
        try:
            cache = Cache(folder)
        except Exception as error:
            opened.set_exception(error)
            return
        opened.set_result(None)
        gathering = 0.0
        while True:
            taken = [self._queue.get()]
            self._awaited.wait(gathering)
            self._awaited.clear()
            self._busy_since = monotonic()
            taken += [self._queue.get() for _ in range(self._queue.qsize())]
            jobs = [job for job in taken if job is not None]
            if items := [item for job_items, _ in jobs for item in job_items]:
                self._commit(cache, items)
            self._busy_since = None
            gathering = _GATHER_S if len(jobs) > _BUSY_GROUP else 0.0
            for _, then in jobs:
                if then:
                    then()
            if len(jobs) < len(taken):
                cache.close()
                return

    def _commit(self, cache: Cache, items: list[Item]) -> None:
        tally = self._stored
        try:
            cache.commit(items)
        except Exception as error:  # If this thread died, the run would wait for it forever.
            self.failure, tally = self.failure or _as_store_error(error, cache.folder), self._lost
        tally.update(key.partition("/")[0] for key, _ in items)
        if self.failure:
            counted = StoreError(f"{self.failure} {self._account()}".rstrip())
            counted.__cause__ = self.failure.__cause__
            self.error = counted

    def _account(self) -> str:
        shares = [
            f"{self._stored[kind]:,} of {made:,} {noun}"
            for kind, noun in _PAID.items()
            if (made := self._stored[kind] + self._lost[kind])
        ]
        if not shares:
            return ""
        again = " The others will be made again." if any(self._lost[kind] for kind in _PAID) else ""
        return f"Of this run's work, {' and '.join(shares)} reached the store.{again}"


def write(folder: Path, items: Sequence[Item]) -> None:
    """Write items in one transaction and wait for it."""
    writer = Writer(folder)
    writer.put(items)
    writer.close()
    if writer.failure:
        raise writer.failure
