"""One run: a bounded pool of workers over the rows that are due."""

import asyncio
import dataclasses
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from time import monotonic
from typing import Literal

from oryxnb._core.errors import StoreError
from oryxnb._core.run_info import StopCause
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.failures import CallFailure
from oryxnb._engine.plan import last_run, order
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run.dispatch import POLL_S, Dispatcher
from oryxnb._engine.run.failure_limits import FailureLimits
from oryxnb._engine.run.open_store import Leased
from oryxnb._engine.run.progress import ArmProgress, Progress
from oryxnb._engine.run.recorder import Recorder
from oryxnb._engine.state.judge_pairs import CallPair, OrderedPair
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store.work import WorkRecord


class Run:
    """Fills in a state's rows. `stop`, `abandon`, `close` and `progress` work from any thread.

    Args:
        purpose: Only a whole run, or one that verifies, sets records aside, minds the failure rate and runs report
            evaluators.
        after_row: Told of each finished row, and returns True to stop early.
        is_first_step: Whether these rows are only what has to be checked before the rest can be planned.
    """

    def __init__(
        self,
        state: SweepState,
        rows: Sequence[Row],
        approval: Approval,
        *,
        purpose: Literal["run", "verify", "check", "probe"] = "run",
        after_row: Callable[[Row], bool] | None = None,
        is_first_step: bool = False,
    ) -> None:
        spec = state.spec
        self.state = state
        self._approval, self._whole, self._after_row = approval, purpose in ("run", "verify"), after_row
        self._is_first_step = is_first_step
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
        self._served_before: Mapping[str, Counter[str]] = {}
        self.recorder = Recorder(state, self._dispatcher, approval, goes_live=approval.unlisted or purpose == "check")

    def take_over(self, paused: "Run") -> None:
        """Count what a run did before it paused to ask again."""
        self._paid_before, ours, theirs = paused.paid, self.recorder, paused.recorder
        ours.call_metrics[:0], ours.judge_metrics[:0] = theirs.call_metrics, theirs.judge_metrics
        ours.made.update(theirs.made)
        self._served_before = theirs.requests.served

    @property
    def asks_again(self) -> bool:
        """Whether it ended only because the rest needs another bill."""
        return self.stopped[0] == "limit" if self.stopped else self._is_first_step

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
            with tracing.instrumented(self._dispatcher.budget):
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
                self._note_snapshots()
                self._note_changed_inputs()
                self.recorder.store.writer.put(list(last_run.updates(self.state, self._noted)))
                if held_back := self.recorder.close():
                    names = " and ".join(held_back)
                    self.stop("limit", f"{names} was billed as free and may call a model, so it was held back.")

    def _note_changed_inputs(self) -> None:
        """Code that changes its own inputs, or the files that it watches, keeps its key but is not fully read."""
        for code in self.recorder.codes:
            rewritten = code.identity.rewritten()
            self.recorder.store.writer.put(list(rewritten.values()))
            changes = code.identity.code.settle() | {
                glob: f"{glob} (which changes as the code runs)" for glob in rewritten
            }
            if changes:
                self.state.claims.note_changes(code.key, changes)
                self.state.freshness.note_unread(code.identity, changes)

    def _note_snapshots(self) -> None:
        """Make due what a model answered before its name moved to another snapshot."""
        store, served = self.recorder.store, dict(self.recorder.requests.served)
        if news := list(store.stored.snapshots.update(self.state.spec.name, served, self._served_before)):
            store.writer.put(news)
            if self._whole and (moved := next(filter(None, map(store.stored.moved, self.state.records())), None)):
                self.state.drop(store.stored.moved)
                self.stop("limit", f"What was stored is due again, because {moved} changed.")

    async def _all(self) -> None:
        store = self.recorder.store
        for record in self.state.take_unsaved():
            store.keep(record)
        pointers = self.state.sharing.missing_pointers(store.stored)
        retirements = last_run.retirements(self.state) if self._whole else ()
        opening = self.state.freshness.opening() if self._approval.billed and self._noted else ()
        store.writer.put([*pointers, *retirements, *opening, *last_run.updates(self.state, self._noted)])
        await asyncio.wrap_future(self.recorder.store.writer.flushed())
        for number, rows in enumerate(self._stages()):
            if self.stopped:
                break
            for code in self.recorder.codes:
                if rows and (problem := code.job.clear_caches(only_replies=number > 0)):
                    self.stop("stopped", problem)
            self._queue = deque(rows)
            workers = [asyncio.ensure_future(self._work()) for _ in range(min(self.state.spec.concurrency, len(rows)))]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
        if self.stopped and self.stopped[0] == "early":
            self._dispatcher.stopped = None  # The state itself says so, and the report evaluators are still to run.
        self._note_snapshots()
        if self._whole and not (self.stopped or self._is_first_step):
            if self.purpose == "run" or order.all_tried(self.state):
                await self._analyse()
            if self.purpose == "run" and self._left_work():
                self.stop("limit", "The check found changes, and what they need was not on the bill.")

    def _left_work(self) -> bool:
        """Whether what a check found has left work that this run could not do."""
        state = self.state
        analyses = (
            state.analysis(arm, place) for arm in range(len(state.arms)) for place in range(len(state.reporters))
        )
        return bool(self.recorder.checker.rows_changed) and not (order.all_tried(state) and all(analyses))

    def _stages(self) -> list[list[Row]]:
        """The rows; a repeat at a time where the code has caches, which would make a repeat a copy of another."""
        has_caches = any(identity.code.caches for identity in self.state.identities)
        if not has_caches or self.state.sequential or self.state.spec.race:
            return [list(self._queue)]
        return [list(rows) for _, rows in groupby(self._queue, key=lambda row: row.rep)] or [[]]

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

    def _is_to_run(self, record: WorkRecord | None) -> bool:
        return order.is_to_run(self.state, record, self._approval)

    async def _finish(self, row: Row) -> None:
        if not row.settled and self.state.closed(row):  # A race has dropped its arm since the run began.
            self._arms[row.arm].total -= 1
            return
        if not row.settled or self._is_to_run(row.call):
            attempt = await self.recorder.call(row, may_ask=self._approval.billed)
            if self.stopped and attempt is None and (not row.settled or self._is_to_run(row.call)):
                return
            if attempt or row.settled:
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

    def _count(self, row: Row, failure: CallFailure | None) -> None:
        self._arms[row.arm].errors += failure is not None
        if stop := self._limits.after_call(row, failure):
            self.stop(*stop)

    def _may_spend(self, judge: str, *rows: Row) -> bool:
        """Judging what a check has changed was not on the bill."""
        is_listed = self._approval.unlisted or self.recorder.checker.rows_changed.isdisjoint(rows)
        return self._approval.billed and is_listed and not self.stopped and not self._limits.hopeless(judge)

    async def _score(self, row: Row) -> None:
        for place, use in enumerate(row.uses):
            gated = use.gates and (any(row.state(g) != "done" for g in use.gates) or row.state(place) == "skipped")
            if gated or not (row.owed(place) or self._is_to_run(row.scores[place])):
                continue
            billed = self.state.scorers[use.scorer].billed
            may_ask = not billed or (self._may_spend(use.name, row) and not self.state.closed(row))
            attempt = await self.recorder.score(row, place, may_ask=may_ask)
            if billed and attempt:
                self._limits.after_judge(use.name, attempt.failure)
            if self.purpose == "probe" and row.scores[place] is not None:
                self._arms[row.arm].done += 1

    async def _judge_pairs(self, row: Row) -> None:
        """Judge the pairs that this row completes. A check judges one, which is enough to show the price."""
        pairs = self.state.pairs

        def to_run(pair: CallPair) -> list[OrderedPair]:
            # The other output may yet prove stale.
            if self._is_to_run(pair.row.call) or self._is_to_run(pair.versus.call):
                return []
            return [
                *pairs.owed(pair),
                *(s for s in pairs.showings(pair) if self._is_to_run(pairs.records.get(s.prefix))),
            ]

        for pair in list(filter(to_run, pairs.of_row(row)))[: None if self._whole else 1]:
            judge = pair.judge
            for showing in to_run(pair):
                is_open = not self.state.pair_closed(pair) and self._may_spend(judge.name, pair.row, pair.versus)
                attempt = await self.recorder.judgement(judge, showing, may_ask=is_open or not judge.billed)
                if judge.billed and attempt:
                    self._limits.after_judge(judge.name, attempt.failure)

    async def _analyse(self) -> None:
        if self.recorder.checker.rows_changed and not order.all_tried(self.state):
            return
        for place, billing in enumerate(self.state.reporter_billings):
            for arm in range(len(self.state.arms)):
                may_ask = not billing.billed or self._may_spend("", *self.state.rows_of(arm))
                await self.recorder.analysis(arm, place, may_ask=may_ask)
