"""Does each kind of work once, under a lease, and stores its record the moment it returns."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import Any

from oryxnb._core.codec import decode
from oryxnb._core.stored_classes import Classes
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.attempt import Attempt, Invocation
from oryxnb._engine.capture.call_values import own_copy
from oryxnb._engine.plan import order
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run.attempt_runner import Attempts, Made, Runnable, account
from oryxnb._engine.run.checker import Checker, Work, results_of
from oryxnb._engine.run.dispatch import Dispatcher
from oryxnb._engine.run.executors import placed
from oryxnb._engine.run.kept_requests import KeptRequests
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._engine.run.spending_cap import Account
from oryxnb._engine.spec import billing
from oryxnb._engine.spec.case_keys import own_name
from oryxnb._engine.state import redacted_outputs, report_evaluators, sharing
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.judge_pairs import OrderedPair, PairJudge
from oryxnb._engine.state.keyed import Scorer
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.contexts import EVERYTHING
from oryxnb._store import keys, records
from oryxnb._store.work import AnalysisRecord, CallRecord, ScoreRecord
from oryxnb.checks import Check
from oryxnb.checks._tools import RECORDED

_ANY_TIME = nullcontext()


class Recorder:
    """A run's workers ask it for a `call`, a `score`, a `judgement` of a pair, or an `analysis`.

    Each returns the attempt if this run made one, and None if the answer was there already or the run has stopped.
    Work that is not proven current is checked, and keeps its record if it passes.

    Attributes:
        call_metrics: What each target call of this run really sent, kept or not; `judge_metrics` likewise.
    """

    def __init__(self, state: SweepState, dispatcher: Dispatcher, approval: Approval, *, goes_live: bool) -> None:
        self.call_metrics: list[Mapping[str, Any] | None] = []
        self.judge_metrics: list[Mapping[str, Any] | None] = []
        self._state, self._cases, self._approval = state, list(state.spec.cases), approval
        self._classes = [Classes(arm.identity.code.classes) for arm in state.arms]
        self._fresh_spans: dict[str, list[dict[str, Any]]] = {}
        self._asking: dict[str, asyncio.Event] = {}
        # An evaluator that keeps a row's working in its own attributes is given one row at a time.
        self._turns = {key: asyncio.Lock() for key, each in state.scorers.items() if each.identity.code.own_state}
        self._accounts: dict[tuple[str, bool], Account] = {}
        self.store = OpenStore(state)
        try:
            self.attempts = Attempts(state, dispatcher, self.store.writer)
            self.requests = KeptRequests(state, self.store, dispatcher.budget, approval)
            self.checker = Checker(state, self.store, self.attempts, self.requests, approval, goes_live=goes_live)
            self._targets = [self._target_code(index) for index in range(len(state.arms))]
            self._evaluators = {key: self._evaluator_code(scorer) for key, scorer in state.scorers.items()}
            self._pair_judges = {judge: self._pair_judge_code(judge) for judge in state.pairs.judges}
            self._reporters = [self._reporter_code(place) for place in range(len(state.reporters))]
        except BaseException:
            self.store.close()
            raise
        self.made = self.store.made

    def _job(
        self, function: Callable[..., Any], params: Mapping[str, Any], identity: Identity, *, scores: bool
    ) -> Invocation:
        return Invocation(
            function, params, self._state.spec.root, identity.live if identity.code.caches else None, scores=scores
        )

    def _target_code(self, index: int) -> Runnable:
        spec, arm = self._state.spec, self._state.arms[index]
        job = self._job(arm.target.function, arm.target.params, arm.identity, scores=False)
        spending = account(arm.name, spec.declared_cost(arm.name), [row.call for row in self._state.rows_of(index)])
        # Where nothing at all is seen to cost money, a cap means that the user knows of something that is not seen.
        code, judges = arm.identity.code, self._state.pairs.judges
        sees_cost = code.paid or any(s.billed for s in self._state.scorers.values()) or any(j.billed for j in judges)
        spending.free_offline = spending.declared is None and not code.foreign and sees_cost
        return Runnable(job, placed(job, spec.name, spec), arm.identity, arm.key, spending)

    def _evaluator_code(self, scorer: Scorer) -> Runnable:
        slot, column = scorer.slot, (scorer.slot.name, scorer.billed)
        if column not in self._accounts:  # The evaluators of many cases may fill one column.
            stored = (row.scores[place] for row, place in self._state.scores_by_name.get(slot.name, ()))
            self._accounts[column] = account(slot.name, slot.declared_cost, stored, scorer.billing)
        job = self._job(slot.function, {}, scorer.identity, scores=True)
        runner = placed(job, slot.name, self._state.spec)
        return Runnable(job, runner, scorer.identity, scorer.key, self._accounts[column], scorer.billing)

    def _pair_judge_code(self, judge: PairJudge) -> Runnable:
        job = self._job(judge.prefer.ask, {}, judge.identity, scores=False)
        stored = self._state.pairs.used(judge) if judge.billed else []
        spending = account(judge.name, judge.prefer.declared_cost, stored, judge.billing)
        return Runnable(
            job, placed(job, judge.name, self._state.spec), judge.identity, judge.key, spending, judge.billing
        )

    def _reporter_code(self, place: int) -> Runnable:
        state, evaluator = self._state, self._state.spec.report_evaluators[place]
        identity, own = state.reporters[place], state.reporter_billings[place]
        stored = (state.analysis(arm, place) for arm in range(len(state.arms)))
        spending = account(evaluator.get_serialization_name(), billing.declared_cost(evaluator), stored, own)
        # It reads every row, so it runs here even where calls go to an executor.
        job = self._job(partial(report_evaluators.analyse, state, place), {}, identity, scores=False)
        return Runnable(job, job, identity, identity.key, spending, own)

    @property
    def codes(self) -> list[Runnable]:
        return [*self._targets, *self._evaluators.values(), *self._pair_judges.values(), *self._reporters]

    def close(self) -> list[str]:
        """Store what is left. Returns the names of the evaluators that were taken to be free, and were held back."""
        self.requests.abandon()
        held_back = []
        for code in self.codes:
            if code.billing and (news := code.billing.update(code.reached)):
                self.store.writer.put(news)
                held_back += [code.account.name] * code.account.held_back
        self.store.close()
        return list(dict.fromkeys(held_back))

    async def _make(self, work: Work, argument: Any, *, may_ask: bool) -> Made | None:
        """An attempt that was not cut short, if one was made."""
        made, code = await self.checker.make(work, argument, may_ask=may_ask), work.code
        if made and made.attempt.cut:
            return None
        # One that is billed only until it proves free is no judge unless it asks a model.
        if made and code.billing and (code.billing.is_judge or made.attempt.requests or made.attempt.unread):
            self.judge_metrics.append(made.attempt.sent)
        return made

    def _is_stale(self, work: Work) -> bool:
        """Whether a check has set the record in use aside."""
        return work.before is not None and work.before.id in self._state.arms[work.row.arm].retired

    async def call(self, row: Row, *, may_ask: bool) -> Attempt | None:
        """Call the target for a row."""
        prefix = self._state.call_prefix(row)
        lease = self.store.lease(prefix) if may_ask else None
        try:
            if theirs := self.store.look_again(CallRecord, row, prefix):
                self._state.set_call(row, theirs)
                return None
            case, start = self._cases[row.case], perf_counter()
            work = Work(self._targets[row.arm], row, prefix, row.call, self.requests.asker(row.arm))
            made = await self._make(work, case.inputs, may_ask=may_ask)
            if self._is_stale(work):
                self._state.set_call(row, None)
            if made is None:
                return None
            attempt, fields = made
            self.call_metrics.append(attempt.sent or None)
            if fields is None:
                return None
            record = CallRecord(
                key=prefix + keys.new_id(),
                case=own_name(case),
                output=attempt.value,
                attributes=attempt.attributes,
                total=perf_counter() - start,
                earlier_errors=row.call.earlier_errors + row.call.own_error if row.call else 0,
                timeout=self._state.spec.timeout,
                untimed=attempt.untimed,
                cached=attempt.cached,
                **fields,
            )
            self._state.set_call(row, self.store.keep(record, self._with_spans(row, record, attempt.spans)))
            return attempt
        finally:
            self.store.let_go(lease)

    def _with_spans(self, row: Row, record: CallRecord, spans: list[dict[str, Any]]) -> list[tuple[str, bytes]]:
        """Mark a call as traced, and return the record of its spans."""
        if not spans:
            return []
        item = records.pack(keys.under(keys.SPANS, self._state.arms[row.arm].key, record.id), {"spans": spans})
        record.traced, record.tools = True, tracing.tool_calls(spans)
        self._fresh_spans[record.id] = records.as_stored(item)["spans"]
        return [item]

    async def score(self, row: Row, place: int, *, may_ask: bool) -> Attempt | None:
        """Score a row's stored output. Without `may_ask`, only from an equal one's score or from recorded replies."""
        scorer = self._state.scorers[row.uses[place].scorer]
        prefix, pointer = self._state.score_prefix(row, place), self._state.sharing.pointer(row, place)
        work = pointer or prefix
        while asking := self._asking.get(work):
            await asking.wait()
        if self._copy_score(row, place, prefix, pointer, latest=False) or not (may_ask or self._approval.checks):
            return None
        lease = self.store.lease(work) if scorer.billed else None
        self._asking[work] = asyncio.Event()
        try:
            if scorer.billed and self.store.shared:
                if theirs := self.store.look_again(ScoreRecord, row, prefix):
                    self._state.set_score(row, place, theirs)
                    return None
                if self._copy_score(row, place, prefix, pointer, latest=True):
                    return None
            async with self._turns.get(scorer.key, _ANY_TIME):
                return await self._ask(row, place, prefix, pointer, may_ask=may_ask)
        finally:
            self._asking.pop(work).set()
            self.store.let_go(lease)

    def _copy_score(self, row: Row, place: int, prefix: str, pointer: str | None, *, latest: bool) -> bool:
        """Give a row the score of an equal output, if there is one. Returns whether the row needs no more."""
        freshness, own = self._state.freshness, row.scores[place]
        found = self._state.equal_score(self.store.stored, row, place, pointer, latest=latest) if pointer else None
        if found is None or (found[1] and freshness.doubt(own)):
            return False
        given, doubt = found
        if own and freshness.doubt(own):  # The equal output's score has just been checked or made.
            work = Work(self._evaluators[row.uses[place].scorer], row, prefix, own)
            if own.results == given.results:
                self.checker.passed(work)
                return True
            self.checker.replace(work, "its output")
        copy = self.store.keep_copy(sharing.copied(given, prefix + keys.new_id()))
        self._state.set_score(row, place, copy)
        if doubt:
            freshness.doubts[copy.id] = doubt
        return doubt != "check"

    async def _ask(self, row: Row, place: int, prefix: str, pointer: str | None, *, may_ask: bool) -> Attempt | None:
        assert row.call is not None
        scorer = self._state.scorers[row.uses[place].scorer]
        if (values := redacted_outputs.true_values(row.call, scorer.reads, self._literals(row))) is None:
            lost = ScoreRecord(key=prefix + keys.new_id(), error=redacted_outputs.NOT_SCORED)
            self._state.set_score(row, place, self.store.keep(lost))
            return None
        if (row.call.cached or row.call.untimed) and "duration" in scorer.reads and scorer.reads != EVERYTHING:
            untimed = ScoreRecord(key=prefix + keys.new_id(), unmeasured="the call's time was not measured")
            self._state.set_score(row, place, self.store.keep(untimed))
            return None
        context = self._context(row, scorer, *values)
        use = row.uses[place]
        # A probe measures how much the judge's replies vary, so each has to be a new one.
        asker = None if keys.PROBE_MARK in use.context else self.requests.asker(row.arm, use.name, scorer.identity)
        work = Work(self._evaluators[scorer.key], row, prefix, row.scores[place], asker)
        made = await self._make(work, context, may_ask=may_ask)
        if self._is_stale(work):
            self._state.set_score(row, place, None)
        if made is None or made.fields is None:
            return None
        attempt, fields = made.attempt, made.fields
        key = prefix + keys.new_id()
        record = ScoreRecord(key=key, results=attempt.value or (), unmeasured=attempt.unmeasured, **fields)
        if isinstance(scorer.slot.evaluator, (*JUDGES, Check)):
            record.named = scorer.slot.evaluator.get_default_evaluation_name()
        record = self.store.keep(record)
        if pointer and record.error is None:
            self.store.writer.put([self._state.sharing.remember(pointer, record)])
        self._state.set_score(row, place, record)
        return attempt

    async def judgement(self, judge: PairJudge, showing: OrderedPair, *, may_ask: bool) -> Attempt | None:
        """Have one order of a pair judged."""
        prefix = showing.prefix
        while asking := self._asking.get(prefix):
            await asking.wait()
        known = self._state.pairs.records.get(prefix)
        if known and (
            known.key in self.made or not (known.error or order.is_to_run(self._state, known, self._approval))
        ):
            return None
        lease = self.store.lease(prefix)
        self._asking[prefix] = asyncio.Event()
        try:
            theirs = self.store.look_again(ScoreRecord, showing.first, prefix)
            if theirs and not (self._state.redo and theirs.id < self._state.redo.before):
                self._state.set_judgement(theirs)
                return None
            return await self._ask_pair(judge, showing, may_ask=may_ask)
        finally:
            self._asking.pop(prefix).set()
            self.store.let_go(lease)

    async def _ask_pair(self, judge: PairJudge, showing: OrderedPair, *, may_ask: bool) -> Attempt | None:
        shown = [self._cases[showing.first.case].inputs]
        for row in (showing.first, showing.second):
            assert row.call is not None
            if (values := redacted_outputs.true_values(row.call, {"output"}, self._literals(row))) is None:
                lost = ScoreRecord(key=showing.prefix + keys.new_id(), error=redacted_outputs.NOT_SCORED)
                self._state.set_judgement(self.store.keep(lost))
                return None
            shown.append(decode(values[0], self._classes[row.arm]))
        # Under its key, so that a judgement which was cut short resumes, and an edited judge asks afresh.
        asker = self.requests.asker(showing.first.arm, judge.key, judge.identity)
        before = self._state.pairs.records.get(showing.prefix)
        work = Work(self._pair_judges[judge], showing.first, showing.prefix, before, asker)
        made = await self._make(work, tuple(shown), may_ask=may_ask)
        if self._is_stale(work):
            del self._state.pairs.records[showing.prefix]
        if made is None or made.fields is None:
            return None
        record = ScoreRecord(key=showing.prefix + keys.new_id(), results=results_of(made.attempt), **made.fields)
        self._state.set_judgement(self.store.keep(record))
        return made.attempt

    async def analysis(self, arm: int, place: int, *, may_ask: bool) -> None:
        """Run one report evaluator on all of an arm's rows, unless its answer is stored and current."""
        prefix = report_evaluators.prefix(self._state, arm, place)
        stored = self._state.analyses.get(prefix)
        if stored and not (stored.error or order.is_to_run(self._state, stored, self._approval)):
            return
        work = Work(self._reporters[place], self._state.rows_of(arm)[0], prefix, stored)
        work.code.job.clear_caches()
        made = await self._make(work, arm, may_ask=may_ask)
        if self._is_stale(work):
            del self._state.analyses[prefix]
        if made and made.fields is not None:
            analyses = decode(made.attempt.value or [])
            self._state.set_analysis(
                self.store.keep(AnalysisRecord(key=prefix + keys.new_id(), analyses=analyses, **made.fields))
            )

    def _literals(self, row: Row) -> list[Any]:
        return self._state.arms[row.arm].identity.code.literals

    def done_with(self, row: Row) -> None:
        """Let go of what was kept in memory for a row's evaluators."""
        if self._fresh_spans and row.call is not None:
            self._fresh_spans.pop(row.call.id, None)

    def _context(self, row: Row, scorer: Scorer, output: Any, attributes: Any) -> dict[str, Any]:
        """The fields of an evaluator's context. Each evaluator gets its own copy of what it reads."""
        assert row.call is not None
        case, call, classes = self._cases[row.case], row.call, self._classes[row.arm]
        fields = {
            "name": case.name,
            "output": decode(output, classes),
            "duration": call.duration,
            "metrics": dict(call.metrics),
            "attributes": decode(attributes, classes) if attributes else {},
            "spans": self._spans(row, call) if call.traced and "span_tree" in scorer.reads else [],
        }
        if "tools" in scorer.reads:
            fields["attributes"] = {RECORDED: call.tools}
        for part in ("inputs", "expected_output", "metadata"):
            value = getattr(case, part)
            fields[part] = own_copy(value) if part in scorer.reads else value
        return fields

    def _spans(self, row: Row, call: CallRecord) -> list[dict[str, Any]]:
        if call.id in self._fresh_spans:
            return self._fresh_spans[call.id]
        body = records.read_one(self.store.reader, keys.under(keys.SPANS, self._state.arms[row.arm].key, call.id))
        return body["spans"] if body else []
