"""One run: a bounded pool of workers over the rows that are due."""

import asyncio
import dataclasses
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Literal

from oryxnb._engine import capture, notes, reports
from oryxnb._engine.clerk import Clerk, Leased
from oryxnb._engine.dispatch import POLL_S, Dispatcher
from oryxnb._engine.failures import Failure
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.progress import ArmProgress, Progress
from oryxnb._engine.reads import read_log
from oryxnb._engine.sheet import Row
from oryxnb._errors import StoreError
from oryxnb._facts import StopCause
from oryxnb._store import keys

ENOUGH_TO_JUDGE = 10


class Run:
    """Fills in a ledger's rows. `stop`, `abandon`, `close` and `progress` work from any thread.

    Args:
        billed: Whether calls that cost money were approved.
        purpose: Only a whole run sets records aside, minds the failure rate and runs report evaluators.
        after_row: Told of each finished row, and returns True to stop early.

    Attributes:
        notes: Warnings for the result.
    """

    def __init__(
        self,
        ledger: Ledger,
        rows: Sequence[Row],
        *,
        billed: bool,
        purpose: Literal["run", "check", "probe"] = "run",
        after_row: Callable[[Row], bool] | None = None,
    ) -> None:
        spec = ledger.spec
        self.ledger = ledger
        self.notes: list[str] = []
        self._billed, self._whole, self._after_row = billed, purpose == "run", after_row
        self._queue, self._waiting = deque(rows), deque[Row]()
        self._dispatcher = Dispatcher(concurrency=spec.concurrency, max_cost=spec.max_cost, retries=spec.retries)
        self._arms = [ArmProgress(name=arm.name) for arm in ledger.arms]
        for row in rows:
            self._arms[row.arm].total += 1
        self._noted = [i for i, arm in enumerate(self._arms) if self._whole or (purpose == "check" and arm.total)]
        self._answered = self._answered_before = sum(row.answered for row in ledger.rows)
        self._failures: list[Failure] = []
        self._judge_crashes, self._sound_judges = Counter[str](), set[str]()
        self._start, self._abandoned, self._closing = monotonic(), False, threading.Lock()
        self._closed = False
        self.clerk = Clerk(ledger, self._dispatcher)

    @property
    def stopped(self) -> tuple[StopCause, str] | None:
        """Why the run ended before its plan did, and a sentence about it."""
        error = self.clerk.writer.error
        return ("store", str(error)) if error else self._dispatcher.stopped

    def stop(self, cause: StopCause = "stopped", detail: str = "") -> None:
        """Start no more calls. Those in flight finish and are stored."""
        self._dispatcher.stop(cause, detail)

    def abandon(self) -> None:
        """Stop, and do not wait for the calls in flight."""
        self.stop()
        self._abandoned = True

    def progress(self) -> Progress:
        throttle, budget = self._dispatcher.throttle, self._dispatcher.budget
        return Progress(
            arms=tuple(dataclasses.replace(arm) for arm in self._arms),
            elapsed=monotonic() - self._start,
            in_flight=throttle.in_flight,
            spent=budget.spent,
            unpriced=budget.unpriced,
            waiting=len(self._waiting),
            slowed_to=throttle.limit if throttle.limit < self.ledger.spec.concurrency else None,
            stopping=self._dispatcher.stopped is not None,
            last_error=self._failures[-1].message if self._failures else None,
        )

    async def execute(self) -> None:
        """Do the work on the current loop. Whatever ends it, all that has returned is stored."""
        work = asyncio.ensure_future(self._all())
        try:
            with capture.instrumented():
                while not (work.done() or self._abandoned):
                    await asyncio.wait([work], timeout=POLL_S)
                    self.clerk.release_committed()
                if work.done():
                    work.result()
        except StoreError as error:
            self.stop("store", str(error))
        finally:
            if not work.done():
                self.abandon()
            work.cancel()
            self.close()

    def close(self) -> None:
        """Finish writing, and give up the leases. It needs no help from the loop, which a call may be blocking."""
        with self._closing:
            if not self._closed:
                self._closed = True
                self.clerk.writer.put(list(notes.updates(self.ledger, self._noted)))
                self.clerk.close()
                for identity in self.ledger.identities:
                    identity.code.settle()
                self.clerk.memory.close()

    async def _all(self) -> None:
        retirements = notes.retirements(self.ledger) if self._whole else ()
        self.clerk.writer.put([*retirements, *notes.updates(self.ledger, self._noted)])
        await asyncio.wrap_future(self.clerk.writer.flushed())
        if self._queue and not self.stopped:
            self.clerk.memory.open(self.ledger.identities, self.ledger.spec.root)
        await self._reread_changed_files()
        workers = [
            asyncio.ensure_future(self._work()) for _ in range(min(self.ledger.spec.concurrency, len(self._queue)))
        ]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        if self._whole and (not self.stopped or self.stopped[0] == "early"):
            await self._analyse()

    async def _work(self) -> None:
        while not self.stopped and (self._queue or self._waiting):
            if not self._queue:
                await self._dispatcher.pause(5 * POLL_S)
                self._queue, self._waiting = self._queue + self._waiting, deque()
                continue
            row = self._queue.popleft()
            try:
                await self._finish(row)
            except Leased:
                self._waiting.append(row)

    async def _finish(self, row: Row) -> None:
        if not row.answered:
            attempt = await self.clerk.call(row)
            if attempt is None and not row.answered:
                return
            self._count(row, attempt.failure if attempt else None)
        for place, use in enumerate(row.uses if row.answered else ()):
            billed = self.ledger.scorers[use.scorer].billed
            gated = use.gates and (any(row.state(g) != "done" for g in use.gates) or row.state(place) == "skipped")
            if gated or not row.owed(place):
                continue
            if billed and (not self._billed or self.stopped or self._hopeless(use.name)):
                continue
            attempt = await self.clerk.score(row, place)
            if billed and attempt:
                self._count_judge(use.name, attempt.failure)
        self._arms[row.arm].done += 1
        if self._after_row and not self.stopped and self._after_row(row):
            self.stop("early")
        await self.clerk.done_with(row)

    def _count(self, row: Row, failure: Failure | None) -> None:
        if failure is None:
            self._answered += 1
        else:
            self._failures.append(failure)
            self._arms[row.arm].errors += 1
            if failure.kind == "unstorable":
                self.stop("store", f"Case {self.ledger.spec.cases[row.case].name!r}: {failure.message}")
        failed, limit = len(self._failures), self.ledger.spec.max_failure_rate
        tried = failed + self._answered
        # Calls stored while a key was good must not excuse a run in which it is refused every time.
        if failed == ENOUGH_TO_JUDGE and self._answered == self._answered_before:
            tried = failed if all(each.kind == "auth" for each in self._failures) else tried
        if self._whole and tried >= ENOUGH_TO_JUDGE and failed > limit * tried + 1e-9:
            message = Counter(each.message for each in self._failures).most_common(1)[0][0]
            self.stop(
                "failure_rate",
                f"{failed} of {tried} calls failed, more than max_failure_rate={limit:g}. Most often: {message}",
            )

    def _hopeless(self, judge: str) -> bool:
        never_worked = judge not in self._sound_judges and self.ledger.spec.max_failure_rate < 1
        return never_worked and self._judge_crashes[judge] >= ENOUGH_TO_JUDGE

    def _count_judge(self, judge: str, failure: Failure | None) -> None:
        if failure is None:
            self._sound_judges.add(judge)
        elif failure.kind == "auth":
            self._judge_crashes[judge] += 1
            if self._judge_crashes[judge] == ENOUGH_TO_JUDGE and self._hopeless(judge):
                self.notes.append(
                    f"{judge} was refused on its first {ENOUGH_TO_JUDGE} calls, so it was not tried further."
                )

    async def _reread_changed_files(self) -> None:
        """If a file changed, first repeat the call that opened it: its old text may still be in memory."""
        for index, arm in enumerate(self.ledger.arms):
            log = read_log(self.ledger.spec.root, arm.key)
            for path, slot in log.outdated().items():
                due = [row for row in self._queue if row.arm == index and not row.answered]
                row = next((row for row in due if self.ledger.slot(row) == slot), None)
                if self.stopped or not due or path not in log.outdated():
                    continue
                if row is None and self._whole:
                    log.forget(path)
                elif row is not None:
                    with suppress(Leased):
                        await self._finish(row)
                        self._queue.remove(row)
                    if row.answered and path in log.outdated():
                        row.call = None
                        self.clerk.stop_on_old_text(path)

    async def _analyse(self) -> None:
        for arm in range(len(self.ledger.arms)):
            for place in range(len(self.ledger.reporters)):
                prefix = reports.prefix(self.ledger, arm, place)
                stored = self.ledger.analyses.get(prefix)
                if (stored is None or stored.error) and (self._billed or not reports.billed(self.ledger, place)):
                    body = await reports.analyse(self.ledger, arm, place)
                    self.ledger.analyses[prefix] = self.clerk.keep(prefix + keys.new_id(), body)
