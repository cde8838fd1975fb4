"""Joins the engine to the analysis: a sweep's ledgers, bills, runs and results."""

import asyncio
import dataclasses
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd

from oryxnb import _history, _index
from oryxnb._analysis.settings import Settings
from oryxnb._early_stop import EarlyStop
from oryxnb._engine import foresee, gaps, order
from oryxnb._engine.bill import draw_up
from oryxnb._engine.facts import as_stored, frame_and_facts
from oryxnb._engine.failures import describe
from oryxnb._engine.ledger import Ledger, Redo
from oryxnb._engine.opens import watching
from oryxnb._engine.run import Run
from oryxnb._engine.sheet import Row
from oryxnb._engine.spec import Spec
from oryxnb._engine.threads import in_thread
from oryxnb._engine.trial import trial_of
from oryxnb._errors import ColumnError, EvalFailureRateError, SetupError, StoreError, did_you_mean
from oryxnb._facts import RunFacts
from oryxnb._fingerprint import redefined
from oryxnb._plan import CallCheck, Plan
from oryxnb._result import EvalResult


@dataclasses.dataclass(kw_only=True, eq=False)
class Job:
    """A run or a check that is ready to go: await `work()`, then call `outcome()`."""

    run: Run
    outcome: Callable[[], Any]
    before: Callable[[], Any] | None = None
    arm: int = 0

    async def work(self) -> None:
        try:
            if self.before:
                with watching(self.run.clerk.aside(self.arm)):
                    if inspect.isawaitable(answer := await in_thread(self.before)):
                        await answer
        except Exception as error:
            self.run.stop("stopped", f"preflight() failed. {describe(error).message}")
        except asyncio.CancelledError:
            self.run.close()
            raise
        await self.run.execute()


class Session:
    """Everything that a sweep can do, with no questions asked and nothing shown."""

    def __init__(self, spec: Spec, settings: Settings, *, labels: Any, stop_early: bool) -> None:
        self.spec, self.settings, self._labels = spec, settings, labels
        self._wanted = [(c, f"The metric {m.label!r}") for m in settings.judged for c in m.columns_named()]
        self._wanted = [each for each in self._wanted if each[0] not in {m.criterion for m in settings.metrics}]
        self._wanted += [(key, "A slice") for key in settings.slices]
        self._early = EarlyStop(spec, settings) if stop_early else None
        self._indexed = _index.applies(spec) and not stop_early
        foresee.before_any_call(spec, self._wanted)
        for metric in settings.judged:
            foresee.not_swapped(spec, metric.label, None if metric.by_people else metric.column)

    def ledger(self, redo: Redo | None = None) -> Ledger:
        ledger = Ledger(self.spec, redo)
        if self._early:
            self._early.assess(ledger)
        for warning in gaps.damage(ledger):
            warnings.warn(warning, stacklevel=3)
        return ledger

    def plan(self, ledger: Ledger) -> Plan:
        return Plan(**vars(draw_up(ledger, self.settings.baseline)))

    def result(self, ledger: Ledger, run: Run | None = None) -> EvalResult:
        return self._result(*frame_and_facts(ledger, run))

    def recall(self) -> EvalResult | None:
        """The result, if it is large, finished and unchanged, without reading its records."""
        found = _index.recall(self.spec) if self._indexed else None
        return self._result(*found) if found else None

    def _result(self, df: pd.DataFrame, known: RunFacts) -> EvalResult:
        return EvalResult(
            df,
            metric=self.settings.metric,
            guardrail=self.settings.guardrails,
            slices=self.settings.slices,
            baseline=self.settings.baseline,
            name=self.spec.name,
            labels=self._labels,
            facts=known,
        )

    def outdated(self) -> str | None:
        """What to do if something was replaced after the sweep was built, so that it would measure the old one."""
        subjects = [target.function for target in self.spec.targets] + [s.subject for s in self.spec.distinct_slots]
        if name := next(filter(None, map(redefined, {id(s): s for s in subjects}.values())), None):
            return f"{name} was redefined: re-run this cell."
        return (
            f"{file} has changed since it was loaded. Load it again, and re-run this cell."
            if (file := self.spec.cases.stale())
            else None
        )

    def run(self, ledger: Ledger, *, billed: bool) -> Job | None:
        """The run that fills the ledger, or None if nothing is due. Without `billed`, only what is free."""
        rows = order.due(ledger, billed=billed)
        if not rows and not ledger.reporters:
            return None
        settled = any(foresee.settles(ledger, row, self._wanted) for row in ledger.rows)
        slips: list[ColumnError] = []
        enough = self._early.watcher(ledger) if self._early else None

        def after_row(row: Row) -> bool:
            nonlocal settled
            try:
                settled = settled or foresee.settles(ledger, row, self._wanted)
            except ColumnError as error:
                slips.append(error)
                run.stop()
            return bool(enough and enough())

        def outcome() -> EvalResult:
            if slips:
                raise slips[0]
            return self.conclude(ledger, run)

        run = Run(ledger, rows, billed=billed, after_row=after_row)
        return Job(run=run, outcome=outcome)

    def conclude(self, ledger: Ledger, run: Run | None) -> EvalResult:
        """The result of a run that has ended. A finished one joins the history."""
        if self._early and run:
            self._early.assess(ledger)
        result = self.result(ledger, run)
        cause, detail = (run and run.stopped) or (None, "")
        if cause == "failure_rate":
            raise EvalFailureRateError(f"{detail}\nAny calls that succeeded are stored; see `.result`.", result)
        if cause == "store":
            error = StoreError(f"{detail} The run has stopped; what it had is in this error's `.result`.")
            error.result = result
            raise error
        if result.complete:
            result = _history.record(ledger, result)
            if self._indexed and result.run_id and not order.due(ledger, billed=True):
                made = len(run.clerk.made) if run else 0
                _index.remember(ledger, result._book.bare.df, as_stored(result.facts, ledger), made)
        return result

    def check(self, ledger: Ledger, arm: str | None = None) -> Job:
        """One call, with its scores."""
        names = [each.name for each in ledger.arms]
        if arm is not None and arm not in names:
            raise SetupError(f"There is no arm {arm!r}; the arms are {names}.{did_you_mean(str(arm), names)}")
        row = order.for_check(ledger, None if arm is None else names.index(arm))
        run = Run(ledger, [row] if row in order.due(ledger, billed=True) else [], billed=True, purpose="check")
        return self.trial(run, row, ledger.arms[row.arm].target.preflight)

    def trial(self, run: Run, row: Row, preflight: Callable[[], Any] | None = None) -> Job:
        """A one-row run as a job that comes to a `CallCheck`."""
        return Job(run=run, outcome=lambda: CallCheck(**vars(trial_of(run, row))), before=preflight, arm=row.arm)
