"""The one thread that writes to a store. An interrupt lands on the main thread, never in a transaction."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from time import monotonic, sleep

from oryxnb._errors import StoreError
from oryxnb._store.disk import Cache

Item = tuple[str, bytes | None]

_CROWD, _GATHER_S, _BEHIND_S = 16, 0.02, 0.1


class Writer:
    """Commits whatever has queued up in one transaction, as soon as the last one ends.

    Attributes:
        error: The first failure to write. Whoever is spending must look here and stop.
    """

    def __init__(self, folder: Path) -> None:
        self.error: StoreError | None = None
        self._queue: SimpleQueue[tuple[Sequence[Item], Callable[[], object] | None] | None] = SimpleQueue()
        self._busy_since: float | None = None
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
        return done

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _work(self, folder: Path, opened: Future[None]) -> None:
        try:
            cache = Cache(folder)
        except Exception as error:
            opened.set_exception(error)
            return
        opened.set_result(None)
        crowded = False
        while True:
            taken = [self._queue.get()]
            self._busy_since = monotonic()
            if crowded:  # Calls are returning faster than commits end, and a larger group costs less for each.
                sleep(_GATHER_S)
            taken += [self._queue.get() for _ in range(self._queue.qsize())]
            jobs = [job for job in taken if job is not None]
            try:
                if items := [item for job_items, _ in jobs for item in job_items]:
                    cache.commit(items)
            except StoreError as error:
                self.error = self.error or error
            self._busy_since, crowded = None, len(jobs) > _CROWD
            for _, then in jobs:
                if then:
                    then()
            if len(jobs) < len(taken):
                cache.close()
                return


def write(folder: Path, items: Sequence[Item]) -> None:
    """Write items in one transaction and wait for it."""
    writer = Writer(folder)
    writer.put(items)
    writer.close()
    if writer.error:
        raise writer.error
