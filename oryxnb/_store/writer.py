"""The single thread that writes to a store. An interrupt goes to the main thread, never into a transaction."""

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
_PAID_KINDS = {keys.CALL: "calls", keys.SCORE: "scores", keys.PAIR: "judgements of pairs"}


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
        error: That failure, with a count of what is stored. Code that spends money must check this and stop.
    """

    def __init__(self, folder: Path) -> None:
        self.error: StoreError | None = None
        self._queue: SimpleQueue[tuple[Sequence[Item], Callable[[], object] | None] | None] = SimpleQueue()
        self._busy_since: float | None = None
        self._flush_requested = threading.Event()
        self.failure: StoreError | None = None
        self._stored, self._lost = Counter[str](), Counter[str]()
        opened: Future[None] = Future()
        self._thread = threading.Thread(target=self._work, args=(folder, opened), name="oryxnb-store", daemon=True)
        self._thread.start()
        opened.result()

    @property
    def is_behind(self) -> bool:
        """Whether the current commit is taking long enough to delay the run."""
        since = self._busy_since
        return since is not None and monotonic() - since > _BEHIND_S

    def put(self, items: Sequence[Item], then: Callable[[], object] | None = None) -> None:
        """Queue items to be written together. `then` is called after the write, even if it failed."""
        self._queue.put((items, then))

    def flushed(self) -> Future[None]:
        """Return a future that completes when everything queued has been written, or has failed."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self.put((), lambda: done.set_result(None))
        self._flush_requested.set()
        return done

    def close(self) -> None:
        self._queue.put(None)
        self._flush_requested.set()
        self._thread.join()

    def _work(self, folder: Path, opened: Future[None]) -> None:
        try:
            cache = Cache(folder)
        except Exception as error:
            opened.set_exception(error)
            return
        opened.set_result(None)
        gather_s = 0.0
        while True:
            dequeued = [self._queue.get()]
            self._flush_requested.wait(gather_s)
            self._flush_requested.clear()
            self._busy_since = monotonic()
            dequeued += [self._queue.get() for _ in range(self._queue.qsize())]
            jobs = [job for job in dequeued if job is not None]
            if items := [item for job_items, _ in jobs for item in job_items]:
                self._commit(cache, items)
            self._busy_since = None
            gather_s = _GATHER_S if len(jobs) > _BUSY_GROUP else 0.0
            for _, then in jobs:
                if then:
                    then()
            if len(jobs) < len(dequeued):
                cache.close()
                return

    def _commit(self, cache: Cache, items: list[Item]) -> None:
        tally = self._stored
        try:
            cache.commit(items)
        except Exception as error:  # If this thread died, the run would wait for it forever.
            self.failure = self.failure or _as_store_error(error, cache.folder)
            tally = self._lost
        tally.update(key.partition("/")[0] for key, _ in items)
        if self.failure:
            detailed = StoreError(f"{self.failure} {self._describe_losses()}".rstrip())
            detailed.__cause__ = self.failure.__cause__
            self.error = detailed

    def _describe_losses(self) -> str:
        shares = [
            f"{self._stored[kind]:,} of {total:,} {noun}"
            for kind, noun in _PAID_KINDS.items()
            if (total := self._stored[kind] + self._lost[kind])
        ]
        if not shares:
            return ""
        retry_notice = " The others will be made again." if any(self._lost[kind] for kind in _PAID_KINDS) else ""
        return f"Of this run's work, {' and '.join(shares)} reached the store.{retry_notice}"


def write(folder: Path, items: Sequence[Item]) -> None:
    """Write items in one transaction and wait for it."""
    writer = Writer(folder)
    writer.put(items)
    writer.close()
    if writer.failure:
        raise writer.failure
