"""Does each piece of work once, under a lease, and stores its record as soon as it returns."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import Any

from oryxnb._core.codec import decode
from oryxnb._core.stored_classes import Classes
from oryxnb._engine.capture.attempt import Attempt, Invocation
from oryxnb._engine.capture.call_values import copy_input
from oryxnb._engine.capture.tool_trace import ToolTrace
from oryxnb._engine.plan import order
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run.attempt_runner import AttemptRunner, Runnable
from oryxnb._engine.run.batching.rounds import Rounds
from oryxnb._engine.run.checker import Checker, score_results
from oryxnb._engine.run.dispatch import Dispatcher
from oryxnb._engine.run.executors import build_runner
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._engine.run.request_recorder import RequestRecorder
from oryxnb._engine.run.spending_cap import Account
from oryxnb._engine.run.work import Work
from oryxnb._engine.spec.case_keys import explicit_name
from oryxnb._engine.state import redacted_outputs, report_evaluators, score_sharing
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.judge_pairs import OrderedPair, PairJudge
from oryxnb._engine.state.key_states import EvaluatorState, KeyedEvaluator
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.contexts import ALL_CONTEXT_FIELDS
from oryxnb._gateway.budget import Floor
from oryxnb._store import keys, records
from oryxnb._store.work import AnalysisRecord, CallRecord, ScoreRecord, WorkRecord
from oryxnb.checks import Check

_NO_LOCK = nullcontext()


def _account_for(evaluator: KeyedEvaluator, stored: Iterable[WorkRecord | None]) -> Account:
    """Create an evaluator's account. `stored` is read only if the evaluator is billed."""
    account = Account(
        name=evaluator.name,
        declared=evaluator.declared_cost,
        billed=evaluator.billed,
        is_judge=True,
        free_offline=not evaluator.billing.declared,
    )
    account.learn_prices(stored if evaluator.billed else ())
    return account


class Recorder:
    """Runs and stores a `call`, a `score`, a `judgement` of a pair, or an `analysis`, for a run's workers.

    The first three return the attempt if this run made one, and None if the answer was already stored or the run has
    stopped. Stored work that is not proven current is checked, and keeps its record if it passes. They raise
    `Deferred` if the work is waiting for a batch.
    """

    def __init__(self, state: SweepState, dispatcher: Dispatcher, approval: Approval, *, is_check: bool) -> None:
        self._state, self._cases, self._approval = state, list(state.spec.cases), approval
        self._classes = [Classes(arm.identity.code.classes) for arm in state.arms]
        self._new_spans: dict[str, list[dict[str, Any]]] = {}
        self._unstored_tools: dict[str, ToolTrace] = {}
        self._in_progress: dict[str, asyncio.Event] = {}
        # An evaluator that keeps per-row state in its attributes must score one row at a time.
        self._evaluator_locks = {
            key: asyncio.Lock()
            for key, evaluator in state.evaluators.items()
            if evaluator.identity.code.mutated_attributes
        }
        self._accounts: dict[tuple[str, bool], Account] = {}
        self.store = OpenStore(state)
        try:
            runner = AttemptRunner(state, dispatcher, self.store.writer)
            self.requests = RequestRecorder(state, self.store, dispatcher.budget, approval)
            self.rounds = Rounds(state, self.store, self.requests, dispatcher, approval, waits=not is_check)
            may_send = approval.unlisted or is_check
            self.checker = Checker(state, self.store, runner, self.requests, self.rounds, approval, may_send=may_send)
            self._targets = [self._target_runnable(index, dispatcher.budget.floor) for index in range(len(state.arms))]
            self._evaluators = {key: self._evaluator_runnable(evaluator) for key, evaluator in state.evaluators.items()}
            self._pair_judges = {judge: self._pair_judge_runnable(judge) for judge in state.pairs.judges}
            self._reporters = {reporter: self._reporter_runnable(reporter) for reporter in state.reporters}
        except BaseException:
            self.store.close()
            raise
        self.new_keys = self.store.new_keys
        self.rounds.judges = [*self._accounts.values(), *(judge.account for judge in self._pair_judges.values())]

    def _invocation(
        self, function: Callable[..., Any], params: Mapping[str, Any], identity: Identity, *, scores: bool = False
    ) -> Invocation:
        fingerprint = identity.live if identity.code.caches else None
        return Invocation(function, params, self._state.spec.root, fingerprint, scores=scores)

    def _target_runnable(self, index: int, floor: Floor | None) -> Runnable:
        state, spec, arm = self._state, self._state.spec, self._state.arms[index]
        invocation = self._invocation(arm.target.function, arm.target.params, arm.identity)
        declared = spec.declared_cost(arm.name)
        if floor and floor.call_price:
            declared = max(declared or 0.0, floor.call_price)
        account = Account(name=arm.name, declared=declared)
        account.learn_prices(row.call for row in state.rows_of(index))
        # If nothing visible costs money, a cap suggests that the user knows of a hidden cost, so offline calls are not
        # assumed to be free. A ceiling suggests nothing, since it is not the sweep's own.
        code, evaluators = arm.identity.code, (*state.evaluators.values(), *state.pairs.judges)
        sees_cost = code.paid or any(evaluator.billed for evaluator in evaluators)
        has_only_ceiling = floor is not None and spec.max_cost is None
        account.free_offline = declared is None and not code.unread_code and (sees_cost or has_only_ceiling)
        return Runnable(invocation, build_runner(invocation, spec.name, spec), arm.identity, arm.key, account)

    def _evaluator_runnable(self, evaluator: EvaluatorState) -> Runnable:
        column = evaluator.name, evaluator.billed
        if column not in self._accounts:  # The evaluators of many cases may fill one column.
            stored = (row.scores[index] for row, index in self._state.scores_by_name.get(evaluator.name, ()))
            self._accounts[column] = _account_for(evaluator, stored)
        invocation = self._invocation(evaluator.slot.function, {}, evaluator.identity, scores=True)
        runner, account = build_runner(invocation, evaluator.name, self._state.spec), self._accounts[column]
        return Runnable(invocation, runner, evaluator.identity, evaluator.key, account, evaluator.billing)

    def _pair_judge_runnable(self, judge: PairJudge) -> Runnable:
        invocation = self._invocation(judge.prefer.judge_function, {}, judge.identity)
        account = _account_for(judge, self._state.pairs.records_in_use(judge) if judge.billed else [])
        runner = build_runner(invocation, judge.name, self._state.spec)
        return Runnable(invocation, runner, judge.identity, judge.key, account, judge.billing)

    def _reporter_runnable(self, reporter: KeyedEvaluator) -> Runnable:
        account = _account_for(reporter, self._state.analyses_by(reporter) if reporter.billed else [])
        # A report evaluator reads every row, so it runs in this process even if calls go to an executor.
        invocation = self._invocation(partial(report_evaluators.analyse, self._state, reporter), {}, reporter.identity)
        return Runnable(invocation, invocation, reporter.identity, reporter.key, account, reporter.billing)

    @property
    def runnables(self) -> list[Runnable]:
        return [*self._targets, *self._evaluators.values(), *self._pair_judges.values(), *self._reporters.values()]

    def close(self) -> list[str]:
        """Store what remains. Return the names of the evaluators that were assumed free and were held back."""
        self.requests.abandon()
        held_back = []
        for code in self.runnables:
            if code.billing and (updates := code.billing.update(code.reached)):
                self.store.writer.put(updates)
                if code.account.held_back:
                    held_back.append(code.account.name)
        self.store.close()
        return list(dict.fromkeys(held_back))

    def invalidate_new_work(self) -> None:
        """Invalidate the calls, scores and judgements that this run has made. Their requests can still be replayed."""
        given = {row.call.key for row in self._state.rows if row.call and row.call.given}
        ids = {key[-records.ID_LENGTH :] for key in self.new_keys - given}
        marker = {"ids": sorted(ids)}
        self.store.writer.put(
            [records.pack(keys.under(keys.RETIRED, arm.key, keys.new_id()), marker) for arm in self._state.arms]
        )
        self._state.drop(lambda record: record.id in ids)

    def _is_stale(self, work: Work) -> bool:
        """Return whether a check has invalidated the work's previous record."""
        return work.previous is not None and work.previous.id in self._state.arms[work.row.arm].invalidated

    async def call(self, row: Row, *, may_call_model: bool) -> Attempt | None:
        """Call the target for a row."""
        prefix = self._state.call_prefix(row)
        lease = self.store.lease(prefix) if may_call_model else None
        try:
            if other_run_record := self.store.find_from_other_run(CallRecord, row, prefix):
                self._state.set_call(row, other_run_record)
                return None
            case, start = self._cases[row.case], perf_counter()
            work = Work(self._targets[row.arm], row, prefix, row.call, self.requests.requester_for(row.arm))
            result = await self.checker.run(work, case.inputs, may_call_model=may_call_model)
            if self._is_stale(work):
                self._state.set_call(row, None)
            if result is None:
                self.rounds.raise_if_unfinished(work)
                return None
            attempt, fields = result
            record_id = keys.new_id()
            fields |= {
                "case": explicit_name(case),
                "output": attempt.value,
                "attributes": attempt.attributes,
                "total": perf_counter() - start,
                "earlier_errors": row.call.earlier_errors + row.call.has_app_error if row.call else 0,
                "timeout": self._state.spec.timeout,
                "untimed": attempt.untimed,
                "cached": attempt.cached,
            }
            if tools := attempt.tools:
                if tools.calls and tools.source != "spans" and not self._state.spec.record:
                    # They are the text of requests, so only this run's evaluators see them.
                    self._unstored_tools[record_id], tools = tools, ToolTrace(source="unknown")
                fields |= {"tools": tools.calls, "tool_source": tools.source}
            span_items = []
            if attempt.spans:
                fields["traced"] = True
                span_items.append(self._pack_spans(row, record_id, attempt.spans))
            self._state.set_call(row, self.store.save(CallRecord, prefix + record_id, fields, span_items))
            return attempt
        finally:
            self.store.release_after_commit(lease)

    def _pack_spans(self, row: Row, call_id: str, spans: list[dict[str, Any]]) -> tuple[str, bytes]:
        """Return the store item that contains a call's spans, and keep them in memory for its evaluators."""
        item = records.pack(keys.under(keys.SPANS, self._state.arms[row.arm].key, call_id), {"spans": spans})
        self._new_spans[call_id] = records.as_stored(item)["spans"]
        return item

    async def score(self, row: Row, index: int, *, may_call_model: bool) -> Attempt | None:
        """Score a row's stored output.

        Without `may_call_model`, the score can only come from an equal output's score or from recorded replies.
        """
        evaluator = self._state.evaluators[row.evaluators[index].evaluator_key]
        prefix, pointer = self._state.score_prefix(row, index), self._state.sharing.pointer(row, index)
        work_key = pointer or prefix
        while finished := self._in_progress.get(work_key):
            await finished.wait()
        is_scored = self._copy_score(row, index, prefix, pointer, latest=False)
        if is_scored or not (may_call_model or self._approval.allows_checks):
            return None
        lease = self.store.lease(work_key) if evaluator.billed else None
        self._in_progress[work_key] = asyncio.Event()
        try:
            if evaluator.billed and self.store.is_shared:
                if other_run_record := self.store.find_from_other_run(ScoreRecord, row, prefix):
                    row.scores[index] = other_run_record
                    return None
                if self._copy_score(row, index, prefix, pointer, latest=True):
                    return None
            async with self._evaluator_locks.get(evaluator.key, _NO_LOCK):
                return await self._run_evaluator(row, index, prefix, pointer, may_call_model=may_call_model)
        finally:
            self._in_progress.pop(work_key).set()
            self.store.release_after_commit(lease)

    def _copy_score(self, row: Row, index: int, prefix: str, pointer: str | None, *, latest: bool) -> bool:
        """Give a row the score of an equal output, if there is one. Return whether the row needs no further scoring."""
        freshness, current = self._state.freshness, row.scores[index]
        match = self._state.equal_score(self.store.stored, row, index, pointer, latest=latest) if pointer else None
        if match is None or (match[1] and freshness.action_for(current)):
            return False
        equal_score, unproven = match
        if current and freshness.action_for(current):  # The equal output's score has just been checked or made.
            work = Work(self._evaluators[row.evaluators[index].evaluator_key], row, prefix, current)
            if current.results == equal_score.results:
                self.checker.mark_current(work)
                return True
            self.checker.mark_stale(work, "its output")
        copy = self.store.save_copy(ScoreRecord, prefix + keys.new_id(), score_sharing.fields_of_copy(equal_score))
        row.scores[index] = copy
        if unproven:
            freshness.unproven[copy.id] = unproven
        return unproven != "check"

    async def _run_evaluator(
        self, row: Row, index: int, prefix: str, pointer: str | None, *, may_call_model: bool
    ) -> Attempt | None:
        assert row.call is not None
        call, entry = row.call, row.evaluators[index]
        evaluator = self._state.evaluators[entry.evaluator_key]
        if (values := self._unredacted(row, evaluator.reads)) is None:
            row.scores[index] = self._save_score(prefix, error=redacted_outputs.NOT_SCORED)
            return None
        if (call.cached or call.untimed) and "duration" in evaluator.reads and evaluator.reads != ALL_CONTEXT_FIELDS:
            row.scores[index] = self._save_score(prefix, unmeasured="the call's time was not measured")
            return None
        context = self._context_fields(row, call, evaluator, *values)
        # A probe measures how much the judge's replies vary, so each has to be a new one.
        is_probe = keys.PROBE_MARK in entry.context
        requester = None if is_probe else self.requests.requester_for(row.arm, entry.name, evaluator.identity)
        work = Work(self._evaluators[evaluator.key], row, prefix, row.scores[index], requester, pointer)
        result = await self.checker.run(work, context, may_call_model=may_call_model)
        if self._is_stale(work):
            row.scores[index] = None
        if result is None:
            self.rounds.raise_if_unfinished(work)
            return None
        attempt, fields = result
        if isinstance(evaluator.slot.evaluator, (*JUDGES, Check)):
            fields["named"] = evaluator.slot.evaluator.get_default_evaluation_name()
        record = self._save_score(prefix, results=attempt.value, unmeasured=attempt.unmeasured, **fields)
        if pointer and record.error is None:
            self.store.writer.put([self._state.sharing.remember(pointer, record)])
        row.scores[index] = record
        return attempt

    async def judgement(self, judge: PairJudge, ordering: OrderedPair, *, may_call_model: bool) -> Attempt | None:
        """Judge a pair of outputs in one order."""
        prefix, pairs = ordering.prefix, self._state.pairs
        while finished := self._in_progress.get(prefix):
            await finished.wait()
        stored = pairs.records.get(prefix)
        if stored and (stored.key in self.new_keys or self._is_settled(stored)):
            return None
        lease = self.store.lease(prefix)
        self._in_progress[prefix] = asyncio.Event()
        try:
            other_run_record = self.store.find_from_other_run(ScoreRecord, ordering.first, prefix)
            if other_run_record and not (self._state.redo and other_run_record.id < self._state.redo.before):
                pairs.records[prefix] = other_run_record
                return None
            return await self._run_pair_judge(judge, ordering, may_call_model=may_call_model)
        finally:
            self._in_progress.pop(prefix).set()
            self.store.release_after_commit(lease)

    async def _run_pair_judge(self, judge: PairJudge, ordering: OrderedPair, *, may_call_model: bool) -> Attempt | None:
        (prefix, first, second), pairs = ordering, self._state.pairs
        arguments = [self._cases[first.case].inputs]
        for row in (first, second):
            if (values := self._unredacted(row, {"output"})) is None:
                pairs.records[prefix] = self._save_score(prefix, error=redacted_outputs.NOT_SCORED)
                return None
            arguments.append(decode(values[0], self._classes[row.arm]))
        # Replies are stored under the judge's key, so an interrupted judgement resumes and an edited judge starts over.
        requester = self.requests.requester_for(first.arm, judge.key, judge.identity)
        work = Work(self._pair_judges[judge], first, prefix, pairs.records.get(prefix), requester, prefix)
        result = await self.checker.run(work, tuple(arguments), may_call_model=may_call_model)
        if self._is_stale(work):
            del pairs.records[prefix]
        if result is None:
            self.rounds.raise_if_unfinished(work)
            return None
        attempt, fields = result
        pairs.records[prefix] = self._save_score(prefix, results=score_results(attempt), **fields)
        return attempt

    async def analysis(self, arm: int, reporter: KeyedEvaluator, *, may_call_model: bool) -> None:
        """Run one report evaluator on all of an arm's rows, unless its answer is stored and current."""
        prefix = report_evaluators.prefix(self._state, arm, reporter)
        stored = self._state.analyses.get(prefix)
        if stored and self._is_settled(stored):
            return
        work = Work(self._reporters[reporter], self._state.rows_of(arm)[0], prefix, stored)
        work.code.invocation.clear_caches()
        result = await self.checker.run(work, arm, may_call_model=may_call_model)
        if self._is_stale(work):
            del self._state.analyses[prefix]
        if result:
            attempt, fields = result
            fields["analyses"] = decode(attempt.value or [])
            self._state.analyses[prefix] = self.store.save(AnalysisRecord, prefix + keys.new_id(), fields)

    def _is_settled(self, record: WorkRecord) -> bool:
        return not (record.error or order.should_verify(self._state, record, self._approval))

    def _save_score(self, prefix: str, **fields: Any) -> ScoreRecord:
        return self.store.save(ScoreRecord, prefix + keys.new_id(), fields)

    def _unredacted(self, row: Row, reads: Collection[str]) -> tuple[Any, Any] | None:
        assert row.call is not None
        return redacted_outputs.unredacted_values(row.call, reads, self._state.arms[row.arm].identity.code.literals)

    def release_spans(self, row: Row) -> None:
        """Free the spans and tool calls that were kept in memory for a row's evaluators."""
        if (self._new_spans or self._unstored_tools) and row.call is not None:
            self._new_spans.pop(row.call.id, None)
            self._unstored_tools.pop(row.call.id, None)

    def _context_fields(
        self, row: Row, call: CallRecord, evaluator: EvaluatorState, output: Any, attributes: Any
    ) -> dict[str, Any]:
        """Return the fields of an evaluator's context. Each evaluator gets its own copy of the fields that it reads."""
        case, classes, reads = self._cases[row.case], self._classes[row.arm], evaluator.reads
        fields = {
            "name": case.name,
            "output": decode(output, classes),
            "duration": call.duration,
            "metrics": dict(call.metrics),
            "attributes": decode(attributes, classes) if attributes else {},
            "spans": self._spans(row, call) if call.traced and "span_tree" in reads else [],
            "tools": self._tools(row, call, evaluator) if "tools" in reads else None,
        }
        for part in ("inputs", "expected_output", "metadata"):
            value = getattr(case, part)
            fields[part] = copy_input(value) if part in reads else value
        return fields

    def _tools(self, row: Row, call: CallRecord, evaluator: EvaluatorState) -> ToolTrace:
        calls, source = self._unstored_tools.get(call.id) or (call.tools, call.tool_source)
        # A call that showed no model may have used one behind a cache or a service. A check reads the output then.
        may_be_hidden = call.given or call.cached or self._state.arms[row.arm].identity.code.unread
        if may_be_hidden and not (source or call.traced or isinstance(evaluator.subject, Check)):
            source = "unknown"
        return ToolTrace(copy_input(calls), source) if calls else ToolTrace(source=source)

    def _spans(self, row: Row, call: CallRecord) -> list[dict[str, Any]]:
        if call.id in self._new_spans:
            return self._new_spans[call.id]
        body = records.read_one(self.store.reader, keys.under(keys.SPANS, self._state.arms[row.arm].key, call.id))
        return body["spans"] if body else []
