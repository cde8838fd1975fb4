"""Joins the engine to the analysis: a sweep's states, bills, runs and results."""

import asyncio
import copy
import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar

import pandas as pd

from oryxnb._core.errors import ColumnError, EvalFailureRateError, SetupError, StoreError, did_you_mean
from oryxnb._core.run_info import RunInfo, Subset
from oryxnb._engine.capture.failures import describe
from oryxnb._engine.capture.threads import in_thread
from oryxnb._engine.plan import last_run, notices, order, prompts
from oryxnb._engine.plan.approval import CHECKING, Approval
from oryxnb._engine.plan.bill import limit_for
from oryxnb._engine.plan.itemize import draw_up
from oryxnb._engine.run.checked_call import trial_of
from oryxnb._engine.run.outcome import as_stored, frame_and_facts
from oryxnb._engine.run.run import Run
from oryxnb._engine.spec import subset
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state import column_check, replay
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.stored import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint import redefined
from oryxnb._gateway.transcripts import Listing, StoredTranscripts
from oryxnb._metrics.settings import Settings
from oryxnb._result.basis import Basis, basis_of
from oryxnb._result.result import EvalResult, result_on
from oryxnb._store.writer import write
from oryxnb._sweep import index
from oryxnb._sweep.history import history
from oryxnb._sweep.history.past_runs import StoredRuns
from oryxnb._sweep.notebook_names import NotebookNames
from oryxnb._sweep.plan import CallCheck, Plan
from oryxnb._sweep.stopping import stopping
from oryxnb._sweep.verification import Verification, verification


@dataclasses.dataclass(kw_only=True, eq=False)
class Job:
    """A run or a check that is ready to go: await `work()`, then call `outcome()`.

    Attributes:
        afterwards: Called once the panels have the outcome, for work that they need not wait for.
    """

    run: Run
    outcome: Callable[[], Any]
    afterwards: Callable[[], None] | None = None
    before: Callable[[], Any] | None = None

    async def work(self) -> None:
        try:
            if self.before and inspect.isawaitable(answer := await in_thread(self.before)):
                await answer
        except Exception as error:
            self.run.stop("stopped", f"preflight() failed. {describe(error).message}")
        except asyncio.CancelledError:
            self.run.close()
            raise
        await self.run.execute()


@dataclasses.dataclass(frozen=True)
class Indexed:
    """What the index knows of a sweep. Its result is read when it is asked for, and is None if cases were added."""

    plan: Plan
    result: Callable[[], EvalResult | None]


def trial_job(run: Run, row: Row, preflight: Callable[[], Any] | None = None) -> Job:
    """A one-row run as a job that comes to a `CallCheck`."""
    return Job(run=run, outcome=lambda: CallCheck(**vars(trial_of(run, row))), before=preflight)


def _reader_of(listing: Listing) -> Callable[[], Listing] | None:
    return (lambda: listing) if listing else None


class Session:
    """Everything that a sweep can do, with no questions asked and nothing shown. It is a `Workload`."""

    purposes: ClassVar[tuple[str, ...]] = ("run", "verify", "check")

    def __init__(self, spec: Spec, settings: Settings, *, labels: Any, stop_early: bool) -> None:
        self.spec, self._labels = spec, labels
        self._names = NotebookNames(spec)
        self.settings = dataclasses.replace(settings, past_runs=StoredRuns(spec.store, spec.name, history.load_run))
        self._wanted = settings.columns_wanted(), settings.selectors()
        self._stopping = stopping.rule_for(spec, settings, stop_early=stop_early)
        self._has_index = index.applies(spec) and self._stopping is None
        column_check.before_any_call(spec, *self._wanted)
        for metric in settings.deciding:
            column_check.not_swapped(spec, metric.label, None if metric.by_people else metric.column)

    def narrowed(
        self, limit: int | None = None, only: Iterable[object] | None = None, picked: Subset | None = None
    ) -> "Session":
        """The session of a part of this sweep, with the same keys. `picked` says how `only` was chosen."""
        if limit is None and only is None:
            return self
        spec = subset.narrowed(self.spec, limit, only, picked)
        if spec is self.spec:
            return self
        part = copy.copy(self)
        # A test that stops a run is a claim about all of its cases, so a part has none.
        part.spec, part._stopping, part._has_index = spec, None, False
        return part

    def state(self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None) -> SweepState:
        state = SweepState(self.spec, redo, verify=verify, proof=proof)
        if self._stopping:
            self._stopping.assess(state)
        for warning in notices.damage(state):
            warnings.warn(warning, stacklevel=3)
        return state

    def plan(self, state: SweepState) -> Plan:
        return Plan(**vars(draw_up(state, self.settings.baseline)))

    def result(self, state: SweepState, run: Run | None = None) -> EvalResult:
        return self.result_of(*frame_and_facts(state, run), _reader_of(replay.listing(state)))

    def finished_result(self, state: SweepState, *, make_current: bool) -> EvalResult:
        return self.conclude(state) if make_current else history.identified(state, self.result(state))

    def stored(self) -> EvalResult:
        """The result of what is stored, whether or not that is proven current."""
        found = self.indexed()
        return (found and found.result()) or self.result(self.state(verify=False))

    def verify(self) -> Job:
        """All the work that can be done on recorded replies, as a job that comes to a `Verification`."""
        state = self.state(verify=True)

        def outcome() -> Verification:
            if not run.stopped:
                self.conclude(self.state(proof=state.freshness.proof) if self._stopping else state)
            return verification(run)

        run = Run(state, order.due(state, CHECKING), CHECKING, purpose="verify")
        return Job(run=run, outcome=outcome)

    def indexed(self) -> Indexed | None:
        """The bill and the result without reading the records, if the sweep is large and as its last run left it."""
        found = index.recall(self.spec) if self._has_index else None
        if found is None:
            return None
        return Indexed(Plan(**vars(found.bill)), lambda: self.result_of(*found.frame()) if found.block else None)

    def result_of(self, df: pd.DataFrame, known: RunInfo, listing: Callable[[], Listing] | None = None) -> EvalResult:
        transcripts = StoredTranscripts(self.spec.store, listing) if listing else None
        settings = dataclasses.replace(
            self.settings, name=self.spec.name, facts=known, transcripts=transcripts, cases=self.spec.cases
        )
        return result_on(Basis(df, settings, self._labels))

    def outdated(self) -> str | None:
        """What to do if something was replaced after the sweep was built, so that it would measure the old one."""
        subjects = [target.function for target in self.spec.targets] + [s.subject for s in self.spec.distinct_slots]
        subjects += [prefer.subject for prefer in self.spec.preferences]
        names = map(redefined, {id(s): s for s in subjects}.values())
        if name := next(filter(None, names), None) or self._names.rebound():
            return f"{name} was redefined: re-run this cell."
        return (
            f"{file} has changed since it was loaded. Load it again, and re-run this cell."
            if (file := self.spec.cases.stale())
            else None
        )

    def run(self, state: SweepState, approval: Approval) -> Job | None:
        """The run that fills the state as far as it is approved, or None if nothing is due."""
        rows = order.due(state, approval)
        # A test must not rest on rows that may be stale, so those come first, and it is then worked out again.
        proof = state.freshness.proof
        if self._stopping and not proof.checked_first and (unproven := order.to_check(state, approval)):
            proof.checked_first = True
            first = Run(state, [row for row in rows if row in unproven], approval, is_first_step=True)
            return Job(run=first, outcome=lambda: self._conclude(self.state(proof=proof), first)[0])
        if not (rows or state.reporters or state.unsaved):
            return None
        settled = any(column_check.settles(state, row, *self._wanted) for row in state.rows if row.call)
        slips: list[ColumnError] = []
        enough = self._stopping.watcher(state, rows) if self._stopping else None

        def after_row(row: Row) -> bool:
            nonlocal settled
            try:
                settled = settled or column_check.settles(state, row, *self._wanted)
            except ColumnError as error:
                slips.append(error)
                run.stop()
            return bool(enough and enough(row))

        def outcome() -> EvalResult:
            if slips:
                raise slips[0]
            result, job.afterwards = self._conclude(state, run)
            return result

        run = Run(state, rows, approval, after_row=after_row)
        job = Job(run=run, outcome=outcome)
        return job

    def conclude(self, state: SweepState) -> EvalResult:
        """The result of a sweep with nothing to run, which joins the history as a run's would."""
        result, write_index = self._conclude(state, None)
        write_index()
        return result

    def _conclude(self, state: SweepState, run: Run | None) -> tuple[EvalResult, Callable[[], None]]:
        """The result of a run that has ended, and what writes its index. A finished one joins the history."""
        notes = self._stopping.assess(state) if self._stopping and run else []
        df, known = frame_and_facts(state, run)
        listing = replay.listing(state)
        result = self.result_of(df, dataclasses.replace(known, notes=(*known.notes, *notes)), _reader_of(listing))
        cause, detail = (run and run.stopped) or (None, "")
        if run and cause == "failure_rate":
            lines = [detail, run.progress().advice, "Any calls that succeeded are stored; see `.result`."]
            raise EvalFailureRateError("\n".join(filter(None, lines)), result)
        if cause == "store":
            error = StoreError(f"{detail} The run has stopped; what it had is in this error's `.result`.")
            error.result = result
            raise error
        is_whole = state.spec.has_all_cases
        remembered = prompts.notes(state, finished=result.complete and is_whole)
        if result.complete:
            remembered += state.freshness.closing(whole=is_whole)
        if result.complete and is_whole and run is None:  # After an undo, no run notes that this version is back.
            remembered += last_run.updates(state, range(len(state.arms)))
        self._remember(remembered)
        if result.complete and is_whole:
            result = history.record(state, result)

        def write_index() -> None:
            if self._has_index and result.run_id:
                made = len(run.recorder.made) if run else 0
                index.remember(state, basis_of(result).bare.df, as_stored(result.facts, state), listing, made)

        return result, write_index

    def _remember(self, items: list[tuple[str, bytes]]) -> None:
        if items:
            with suppress(StoreError):  # The store may be read-only.
                write(self.spec.store, items)

    def check(self, state: SweepState, arm: str | None = None, case: str | None = None) -> Job:
        """One call, with its scores."""
        names = [each.name for each in state.arms]
        if arm is not None and arm not in names:
            raise SetupError(f"There is no arm {arm!r}; the arms are {names}.{did_you_mean(str(arm), names)}")
        place = None if case is None else subset.place_of(state.spec, case, "case=")
        row, is_due = order.for_check(state, None if arm is None else names.index(arm), place)
        bill = self.plan(state)
        known = [line.price for line in (bill.arms[row.arm], *bill.evaluators) if line.billed]
        approval = Approval(billed=True, limit=limit_for(None if None in known else sum(filter(None, known))))
        run = Run(state, [row] if is_due else [], approval, purpose="check")
        job = trial_job(run, row, state.arms[row.arm].target.preflight)
        job.afterwards = lambda: self._remember(prompts.notes(state, finished=False))
        return job
