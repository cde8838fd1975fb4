"""The single thread that writes to a store. An interrupt goes to the main thread, never into a transaction."""

import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from time import monotonic

from oryxnb._core.errors import StoreError
from oryxnb._store import keys
from oryxnb._store.disk import Cache

Item = tuple[str, bytes | None]

_BEHIND_S = 0.1
# In a busy run, a batch grows for a moment before its commit, since each commit waits for the disk.
_BUSY_BATCH, _GATHER_S = 16, 0.05
_PAID_KINDS = {keys.CALL: "calls", keys.SCORE: "scores", keys.PAIR: "judgements of pairs"}


def _as_store_error(error: Exception, folder: Path) -> StoreError:
    if isinstance(error, StoreError):
        return error
    failure = StoreError(f"Could not write to the store at {folder}: {type(error).__name__}: {error}.")
    failure.__cause__ = error
    return failure


class _Batch:
    """The items of one transaction. `done` completes when they have been written, or the write has failed."""

    def __init__(self) -> None:
        self.items: dict[str, bytes | None] = {}
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()  # It has many waiters, so none of them may cancel it.


class Writer:
    """Commits whatever has queued up in one transaction.

    Attributes:
        failure: The first failure to write.
        error: That failure, with a count of what is stored. Code that spends money must check this and stop.
    """

    def __init__(self, folder: Path) -> None:
        self.error: StoreError | None = None
        self._queue = SimpleQueue[_Batch | None]()
        self._open_batch: _Batch | None = None
        self._batch_lock = threading.RLock()  # The collector may close an abandoned call, which calls `put`.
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

    def put(self, items: Sequence[Item]) -> Future[None]:
        """Queue items to be written together.

        Returns:
            A future that completes when these items and all earlier ones have been written, or have failed.
        """
        with self._batch_lock:
            if (batch := self._open_batch) is None:
                batch = _Batch()
                self._queue.put(batch)
                self._open_batch = batch
            batch.items.update(items)
        return batch.done

    def flushed(self) -> Future[None]:
        """Write everything queued without delay, and return the future of that write."""
        done = self.put(())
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
        while batch := self._queue.get():
            self._flush_requested.wait(gather_s)
            self._flush_requested.clear()
            with self._batch_lock:
                self._open_batch = None
            self._busy_since = monotonic()
            if batch.items:
                self._commit(cache, batch.items)
            self._busy_since = None
            gather_s = _GATHER_S if len(batch.items) > _BUSY_BATCH else 0.0
            batch.done.set_result(None)
        cache.close()

    def _commit(self, cache: Cache, items: dict[str, bytes | None]) -> None:
        tally = self._stored
        try:
            cache.commit(items)
        except Exception as error:  # If this thread died, the run would wait for it forever.
            self.failure = self.failure or _as_store_error(error, cache.folder)
            tally = self._lost
        tally.update(key.partition("/")[0] for key in items)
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
