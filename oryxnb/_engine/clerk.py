"""Makes one call or one score, under a lease, and stores it the moment it returns."""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import Any

from oryxnb._engine import capture
from oryxnb._engine.attempt import Attempt, Job, own_copy
from oryxnb._engine.bill import costs, scores_by_name
from oryxnb._engine.budget import Account
from oryxnb._engine.dispatch import Dispatcher
from oryxnb._engine.executors import Runner, placed
from oryxnb._engine.identity import Identity
from oryxnb._engine.kept import User, stuck_in
from oryxnb._engine.ledger import ArmState, Ledger, Scorer
from oryxnb._engine.memory import Memory
from oryxnb._engine.opens import Opens
from oryxnb._engine.reads import ReadLog, read_log
from oryxnb._engine.sheet import Row
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._store import keys, records
from oryxnb._store.classes import Classes
from oryxnb._store.codec import decode
from oryxnb._store.disk import Reader
from oryxnb._store.leases import Leases
from oryxnb._store.records import Record
from oryxnb._store.writer import Writer
from oryxnb.checks import Check


class Leased(Exception):
    """Another run is making this call now."""


class Clerk:
    """Holds the store open for one run. Workers call `call` and `score`.

    Attributes:
        made: Ids of the records that this run made.
        call_metrics: What each target call of this run used, kept or not; `judge_metrics` likewise.
    """

    def __init__(self, ledger: Ledger, dispatcher: Dispatcher) -> None:
        self.made: set[str] = set()
        self.memory = Memory()
        self.call_metrics: list[dict[str, Any] | None] = []
        self.judge_metrics: list[dict[str, Any] | None] = []
        self._ledger, self._spec, self._dispatcher = ledger, ledger.spec, dispatcher
        self._committed: list[int] = []
        self._cases = list(ledger.spec.cases)
        self._next_turn = 0.0
        self._edited: set[Identity] = set()
        self._fresh_spans: dict[str, list[dict[str, Any]]] = {}
        executor = ledger.spec.executor
        self._targets = [
            placed(Job(arm.target.function, arm.target.params, scores=False), ledger.spec.name, executor)
            for arm in ledger.arms
        ]
        self._evaluators = {
            key: placed(Job(scorer.slot.function, {}, scores=True, free=not scorer.billed), scorer.slot.name, executor)
            for key, scorer in ledger.scorers.items()
        }
        self._classes = [Classes(arm.identity.code.classes) for arm in ledger.arms]
        self._arm_accounts = [
            _account(arm.name, ledger.spec.declared_cost(arm.name), [row.call for row in ledger.rows_of(index)])
            for index, arm in enumerate(ledger.arms)
        ]
        self._judge_account, self._user = cache(self._open_judge_account), cache(self._user_of)
        self.writer = Writer(ledger.spec.store)
        try:
            self._leases, self._reader = Leases(ledger.spec.store), Reader(ledger.spec.store)
            self._up_to_date = all(self._reader.stamp(prefix)[0] == n for prefix, n in ledger.scanned.items())
        except BaseException:
            self.writer.close()
            raise

    def close(self) -> None:
        self.writer.close()
        self._leases.close()
        self._reader.close()

    def _open_judge_account(self, name: str, declared: float | None) -> Account:
        return _account(name, declared, [row.scores[place] for row, place in scores_by_name(self._ledger)[name]])

    def _user_of(self, identity: Identity, index: int) -> User:
        arm, code = self._ledger.arms[index], identity.code
        return User(
            root=self._spec.root,
            holders=code.holders,
            arm=arm.target.arm.cells,
            literals=code.literals,
            scores=identity is not arm.identity,
        )

    def aside(self, index: int) -> Opens:
        """Where an arm's own set-up notes what it opens. Only what it leaves in a cache counts for the calls."""
        self.memory.open(self._ledger.identities, self._spec.root)
        return ReadLog(self._spec.root).watching("", None, self._user(self._ledger.arms[index].identity, index))

    def stop_on_old_text(self, path: str) -> None:
        stuck_in(self._spec.root).add(path)
        self._dispatcher.stop(
            "stopped",
            f"{path} has changed, but the code did not open it again, so its old text is still in memory. "
            "Re-run the cell that loads it, or restart the kernel.",
        )

    async def call(self, row: Row) -> Attempt | None:
        """Call the target for a row, unless another run has. Returns the attempt if this run made one."""
        arm, inputs = self._ledger.arms[row.arm], self._cases[row.case].inputs
        prefix = self._ledger.call_prefix(row)
        release = self._lease(prefix)
        try:
            if theirs := self._look_again(arm, prefix):
                row.call, row.scores = theirs, [None] * len(row.uses)
                return None
            runner, account = self._targets[row.arm], self._arm_accounts[row.arm]
            attempt, body = await self._attempt(runner, inputs, row, arm.identity, arm.key, account)
            if attempt is not None:
                self.call_metrics.append(attempt.metrics)
            if attempt is None or not self._holds(arm.identity):
                return None
            if attempt.failure is None:
                body["output"] = attempt.value
            record_id, others = keys.new_id(), []
            if attempt.spans:
                others = [records.pack(keys.under(keys.SPANS, arm.key, record_id), {"spans": attempt.spans})]
                body |= _present(traced=True, tools=capture.tool_calls(attempt.spans))
                self._fresh_spans[record_id] = records.as_stored(others[0]).body["spans"]
            row.call = self.keep(prefix + record_id, body | _present(attributes=attempt.attributes), others)
            row.scores = [None] * len(row.uses)
            return attempt
        finally:
            self.writer.put((), release)

    async def score(self, row: Row, place: int) -> Attempt | None:
        """Run one evaluator on a row's stored output, unless another run has."""
        arm, scorer = self._ledger.arms[row.arm], self._ledger.scorers[row.uses[place].scorer]
        prefix, account, release = self._ledger.score_prefix(row, place), None, None
        if scorer.billed:
            account, release = (
                self._judge_account(row.uses[place].name, scorer.slot.declared_cost),
                self._lease(prefix),
            )
        try:
            if scorer.billed and (theirs := self._look_again(arm, prefix)):
                row.scores[place] = theirs
                return None
            runner, fields = self._evaluators[scorer.key], self._context(row, scorer)
            attempt, body = await self._attempt(runner, fields, row, scorer.identity, scorer.key, account)
            if attempt is not None and scorer.billed:
                self.judge_metrics.append(attempt.metrics)
            if attempt is None or not self._holds(scorer.identity):
                return None
            del body["total"]
            if attempt.failure is None:
                body["results"] = attempt.value
            if isinstance(scorer.slot.evaluator, (*JUDGES, Check)):
                body["as"] = scorer.slot.evaluator.get_default_evaluation_name()
            row.scores[place] = self.keep(prefix + keys.new_id(), body)
            return attempt
        finally:
            if release:
                self.writer.put((), release)

    async def done_with(self, row: Row) -> None:
        """Let go of a row. Waits for the disk when it is behind, so that little is ever only in memory."""
        if row.call is not None:
            self._fresh_spans.pop(row.call.id, None)
        if self.writer.behind:
            await asyncio.wrap_future(self.writer.flushed())
        elif (now := perf_counter()) > self._next_turn:  # Calls that never wait must still let Stop be heard.
            self._next_turn = now + 0.002
            await asyncio.sleep(0)

    def keep(self, key: str, body: dict[str, Any], others: list[tuple[str, bytes]] | None = None) -> Record:
        """Store a record. What comes back has been through its stored form, so fresh and stored are the same."""
        item = records.pack(key, body)
        self.writer.put([*(others or ()), item])
        record = records.as_stored(item)
        self.made.add(record.id)
        return record

    def _lease(self, prefix: str) -> Callable[[], None]:
        self.release_committed()
        if (lease := self._leases.take(prefix)) is None:
            raise Leased
        return partial(self._committed.append, lease)

    def _look_again(self, arm: ArmState, prefix: str) -> Record | None:
        """Another run may have stored this since the ledger was read, unless there has been none."""
        return None if self._up_to_date and self._leases.alone else self._ledger.look_again(self._reader, arm, prefix)

    def release_committed(self) -> None:
        """The writer only lists the leases that may go: releasing them from its thread would hold up this one."""
        while self._committed:
            self._leases.release(self._committed.pop())

    def _holds(self, identity: Identity) -> bool:
        """Whether the code is still what its key says. If not, a call that overlapped the edit has no true key."""
        if identity not in self._edited and (name := identity.edited()):
            self._edited.add(identity)
            self._dispatcher.stop(
                "stopped", f"{name} changed during the run. Calls that overlapped the change were dropped."
            )
        return identity not in self._edited

    def _ready(self, identity: Identity) -> bool:
        if self.writer.error:
            self._dispatcher.stop("store", str(self.writer.error))
        return self._holds(identity)

    async def _attempt(
        self, runner: Runner, argument: Any, row: Row, identity: Identity, key: str, account: Account | None
    ) -> tuple[Attempt | None, dict[str, Any]]:
        log, inputs = read_log(self._spec.root, key), self._cases[row.case].inputs
        user = self._user(identity, row.arm)
        opens, start = log.watching(self._ledger.slot(row), inputs, user), perf_counter()
        attempt = await self._dispatcher.call(
            lambda: runner(argument, opens, self._spec.timeout),
            account,
            lambda: self._ready(identity) and not (account and self._dispatcher.stopped),
        )
        if attempt is None:
            return None, {}
        if attempt.failure and attempt.failure.kind == "interrupt":
            self._dispatcher.stop("interrupted", "The run was interrupted.")
            return None, {}
        body: dict[str, Any] = {"duration": attempt.duration, "total": perf_counter() - start}
        if attempt.failure:
            body |= {"error": attempt.failure.message, "frames": attempt.failure.frames}
        if attempt.metrics or attempt.retried:
            body |= _present(metrics=attempt.metrics, retried=attempt.retried)
        if path := self.memory.old_text(user, inputs):
            self._edited.add(identity)
            self.stop_on_old_text(path)
        if identity in self.memory.unseen:
            body["unseen"] = self.memory.unseen[identity]
        return attempt, body | log.dependencies(opens, inputs, user)

    def _context(self, row: Row, scorer: Scorer) -> dict[str, Any]:
        """The fields of an evaluator's context. Each evaluator gets its own copy of what it reads."""
        assert row.call is not None
        case, body, classes = self._cases[row.case], row.call.body, self._classes[row.arm]
        spans = self._fresh_spans.get(row.call.id)
        if spans is None and "traced" in body and "span_tree" in scorer.reads:
            key = keys.under(keys.SPANS, self._ledger.arms[row.arm].key, row.call.id)
            spans = (records.read_one(self._reader, key) or {}).get("spans")
        return {
            "name": case.name,
            "output": decode(body["output"], classes),
            "duration": body["duration"],
            "metrics": dict(body.get("metrics", ())),
            "attributes": decode(body["attributes"], classes) if "attributes" in body else {},
            "spans": spans if spans and "span_tree" in scorer.reads else [],
        } | {
            part: own_copy(getattr(case, part)) if part in scorer.reads else getattr(case, part)
            for part in ("inputs", "expected_output", "metadata")
        }


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _account(name: str, declared: float | None, stored: list[Record | None]) -> Account:
    return Account(name=name, declared=declared, dearest=max(costs(stored), default=None))
