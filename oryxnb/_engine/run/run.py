"""One run: a bounded pool of workers over the rows that are due."""

import asyncio
import dataclasses
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Literal

from oryxnb._core import collector
from oryxnb._core.errors import StoreError
from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.failures import Failure
from oryxnb._engine.plan import last_run
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._engine.run.dispatch import POLL_S, Dispatcher
from oryxnb._engine.run.failure_limits import FailureLimits
from oryxnb._engine.run.open_store import Leased
from oryxnb._engine.run.progress import ArmProgress, Progress
from oryxnb._engine.run.recorder import Recorder


class Run:
    """Fills in a state's rows. `stop`, `abandon`, `close` and `progress` work from any thread.

    Args:
        purpose: Only a whole run sets records aside, minds the failure rate and runs report evaluators.
        after_row: Told of each finished row, and returns True to stop early.
    """

    def __init__(
        self,
        state: SweepState,
        rows: Sequence[Row],
        approval: Approval,
        *,
        purpose: Literal["run", "check", "probe"] = "run",
        after_row: Callable[[Row], bool] | None = None,
    ) -> None:
        spec = state.spec
        self.state = state
        self._billed, self._whole, self._after_row = approval.billed, purpose == "run", after_row
        self._queue, self._waiting = deque(rows), deque[Row]()
        self._dispatcher = Dispatcher(spec, approval)
        self._arms = [ArmProgress(name=arm.name) for arm in state.arms]
        self.purpose = purpose
        for row in rows:
            # A probe's bill counts judgements, and each of its rows has several.
            self._arms[row.arm].total += sum(map(row.owed, range(len(row.uses)))) if purpose == "probe" else 1
        self._noted = [i for i, arm in enumerate(self._arms) if self._whole or (purpose == "check" and arm.total)]
        self._limits = FailureLimits(state, mind_the_rate=self._whole)
        self._start, self._abandoned, self._closing = monotonic(), False, threading.Lock()
        self._closed = False
        self._paid_before: float | None = 0.0
        self.recorder = Recorder(state, self._dispatcher, approval)

    def take_over(self, paused: "Run") -> None:
        """Count what a run did before it paused to ask again."""
        self._paid_before, ours, theirs = paused.paid, self.recorder, paused.recorder
        ours.call_metrics[:0], ours.judge_metrics[:0] = theirs.call_metrics, theirs.judge_metrics
        ours.made.update(theirs.made)

    @property
    def asks_again(self) -> bool:
        """Whether it ended only because the rest needs approval."""
        return self.stopped is not None and self.stopped[0] == "limit"

    @property
    def notes(self) -> list[str]:
        """Warnings for the result."""
        return [*self._limits.notes, *self.recorder.requests.notes]

    @property
    def paid(self) -> float | None:
        """What it has really paid, if that is known."""
        paid = self._dispatcher.cap.paid
        return None if paid is None or self._paid_before is None else paid + self._paid_before

    @property
    def stopped(self) -> tuple[StopCause, str] | None:
        """Why the run ended before its plan did, and a sentence about it."""
        error = self.recorder.store.writer.error
        return ("store", str(error)) if error else self._dispatcher.stopped

    def stop(self, cause: StopCause = "stopped", detail: str = "") -> None:
        """Start no more calls. Those in flight finish and are stored."""
        self._dispatcher.stop(cause, detail)

    def abandon(self) -> None:
        """Stop, and do not wait for the calls in flight."""
        self.stop()
        self._abandoned = True

    def progress(self) -> Progress:
        throttle = self._dispatcher.throttle
        return Progress(
            arms=tuple(dataclasses.replace(arm) for arm in self._arms),
            elapsed=monotonic() - self._start,
            in_flight=throttle.in_flight,
            waiting=len(self._waiting),
            slowed_to=throttle.limit if throttle.limit < self.state.spec.concurrency else None,
            stopping=self._dispatcher.stopped is not None,
            last_error=self._limits.failures[-1].message if self._limits.failures else None,
            **self._dispatcher.status(),
        )

    async def execute(self) -> None:
        """Do the work on the current loop. Whatever ends it, all that has returned is stored."""
        work = asyncio.ensure_future(self._all())
        try:
            with tracing.instrumented(self._dispatcher.budget), collector.only_new_objects():
                while not (work.done() or self._abandoned):
                    await asyncio.wait([work], timeout=POLL_S)
                    self.recorder.store.release_committed()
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
                self.recorder.store.writer.put(list(last_run.updates(self.state, self._noted)))
                if held_back := self.recorder.close():
                    names = " and ".join(held_back)
                    self.stop("limit", f"{names} was billed as free and may call a model, so it was held back.")
                for identity in self.state.identities:
                    identity.code.settle()
                self.recorder.attempts.memory.close()

    async def _all(self) -> None:
        store = self.recorder.store
        for record in self.state.take_unsaved():
            store.keep(record)
        pointers = self.state.sharing.missing_pointers(store.stored)
        retirements = last_run.retirements(self.state) if self._whole else ()
        store.writer.put([*pointers, *retirements, *last_run.updates(self.state, self._noted)])
        await asyncio.wrap_future(self.recorder.store.writer.flushed())
        if self._queue and not self.stopped:
            self.recorder.attempts.memory.open()
        await self._reread_changed_files()
        workers = [
            asyncio.ensure_future(self._work()) for _ in range(min(self.state.spec.concurrency, len(self._queue)))
        ]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        if self.stopped and self.stopped[0] == "early":
            self._dispatcher.stopped = None  # The state itself says so, and the report evaluators are still to run.
        if self._whole and not self.stopped:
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
        if not row.settled:
            if self.state.closed(row):  # A race has dropped its arm since the run began.
                self._arms[row.arm].total -= 1
                return
            attempt = await self.recorder.call(row)
            if attempt is None and not row.settled:
                return
            self._count(row, attempt.failure if attempt and not row.wrong else None)
        if row.answered:
            await self._score(row)
            if self.state.pairs.judges:
                await self._judge_pairs(row)
        if self.purpose != "probe":
            self._arms[row.arm].done += 1
        if self._after_row and not self.stopped and self._after_row(row):
            self.stop("early")
        self.recorder.done_with(row)
        await self.recorder.store.keep_pace()

    def _count(self, row: Row, failure: Failure | None) -> None:
        self._arms[row.arm].errors += failure is not None
        if stop := self._limits.after_call(row, failure):
            self.stop(*stop)

    def _may_spend(self, judge: str) -> bool:
        return self._billed and not self.stopped and not self._limits.hopeless(judge)

    async def _score(self, row: Row) -> None:
        for place, use in enumerate(row.uses):
            gated = use.gates and (any(row.state(g) != "done" for g in use.gates) or row.state(place) == "skipped")
            if gated or not row.owed(place):
                continue
            billed = self.state.scorers[use.scorer].billed
            may_ask = not billed or (self._may_spend(use.name) and not self.state.closed(row))
            attempt = await self.recorder.score(row, place, may_ask=may_ask)
            if billed and attempt:
                self._limits.after_judge(use.name, attempt.failure)
            if self.purpose == "probe" and row.scores[place] is not None:
                self._arms[row.arm].done += 1

    async def _judge_pairs(self, row: Row) -> None:
        """Judge the pairs that this row completes. A check judges one, which is enough to show the price."""
        pairs = [pair for pair in self.state.pairs.of_row(row) if self.state.pairs.owed(pair)]
        for pair in pairs if self._whole else pairs[:1]:
            judge = pair.judge
            for showing in self.state.pairs.owed(pair):
                if judge.billed and (self.state.pair_closed(pair) or not self._may_spend(judge.name)):
                    break
                attempt = await self.recorder.judgement(judge, showing)
                if judge.billed and attempt:
                    self._limits.after_judge(judge.name, attempt.failure)

    async def _reread_changed_files(self) -> None:
        """If a file changed, first repeat the call that opened it: its old text may still be in memory."""
        for row in self.recorder.attempts.memory.first_rows(self._queue, whole=self._whole):
            if self.stopped:
                break
            with suppress(Leased):
                await self._finish(row)
                self._queue.remove(row)

    async def _analyse(self) -> None:
        for place, billing in enumerate(self.state.reporter_billings):
            if self._billed or not billing.billed:
                for arm in range(len(self.state.arms)):
                    await self.recorder.analysis(arm, place)
