"""The state behind a sweep's panel: the bill on offer, the job under way, and what came of it."""

import concurrent.futures
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from markupsafe import Markup

from oryxnb._analysis.settings import Settings
from oryxnb._analysis.study import Study
from oryxnb._display import Displayable, front_end_attached
from oryxnb._engine.failures import explain
from oryxnb._engine.frame import to_frame
from oryxnb._engine.ledger import Ledger, Redo
from oryxnb._errors import OryxError
from oryxnb._foreground import REDRAW_S
from oryxnb._history import content, earlier, load_run
from oryxnb._loop import submit
from oryxnb._plan import CallCheck, Plan
from oryxnb._probe import JudgeProbe, Probe
from oryxnb._render.bill import bill_html, note_html
from oryxnb._render.charts import Picture, over_runs
from oryxnb._render.jinja import styled
from oryxnb._render.wording import scale_of
from oryxnb._result import EvalResult, combine
from oryxnb._session import Job, Session
from oryxnb._store import keys


@dataclass(frozen=True)
class _Started:
    job: Job
    future: concurrent.futures.Future[None]


# By store and name, so that running a sweep's cell again finds its run and can still stop it.
_under_way: dict[tuple[Path, str, type], _Started] = {}
_used_up: set[str] = set()
_guard = threading.RLock()


def _redo_key(ledger: Ledger, redo: Redo) -> str:
    scorers = [] if redo.calls else list(ledger.scorers)
    return keys.digest(str(ledger.spec.store), [arm.key for arm in ledger.arms], scorers, redo.calls)


def used_up(ledger: Ledger) -> bool:
    """Whether this ledger's reset or rescore has been confirmed in a panel already."""
    return ledger.redo is not None and _redo_key(ledger, ledger.redo) in _used_up


class Desk(Displayable):
    """Views draw this and call its methods, none of which raise: an error becomes `message`.

    Attributes:
        plan: The bill as it was drawn. A click approves this one and no other.
        blocked: Why nothing may be spent from here.
        rates: Each arm's figure so far, while a run is under way.
        previous: The id of the run before the one shown. `comparison` has the two paired, while that is asked for.
        probe: The desk of a noise probe, once one is asked for.
        on_change: Called, from any thread, whenever there is something new to draw.
    """

    def __init__(self, session: Session | Probe, redo: Redo | None = None) -> None:
        self.session, self._redo = session, redo
        self.plan: Plan | None = None
        self.result: EvalResult | None = None
        self.extra: Any = None
        self.message: tuple[str, str] | None = None
        self.blocked: str | None = None
        self.job: Job | None = None
        self.rates: dict[str, str] = {}
        self.on_change: list[Callable[[], None]] = []
        self.view: Any = None
        self._displays: list[Any] = []
        self._place = (session.spec.store, session.spec.name, type(session))
        self.trend: Picture | None = None
        self.previous: str | None = None
        self.comparison: EvalResult | None = None
        self.probe: Desk | None = None
        self._judged = False

    @property
    def finished(self) -> bool:
        """Whether the result is what there is to see, rather than the bill."""
        if isinstance(self.extra, JudgeProbe):
            return True
        return bool(self.plan and self.result is not None and self.result.complete and not self.plan.new_scores)

    def refresh(self) -> None:
        """Draw up the bill again, or follow the run that is under way."""
        with _guard, self._reporting():
            if self.job is None:
                self.message = None
                self._draw_up()
                if started := _under_way.get(self._place):
                    self._follow(started, ours=False)

    def run(self) -> None:
        self.start(lambda ledger: self.session.run(ledger, billed=True), whole=True)

    def check(self) -> None:
        self.start(self.session.check)

    def compare(self) -> None:
        """Show this run against the previous one, or go back."""
        with self._reporting():
            shown, self.comparison = self.comparison, None
            if shown is None and self.previous and self.result is not None:
                self.comparison = combine(before=load_run(self.previous, self.session.spec.store), after=self.result)

    @property
    def can_probe(self) -> bool:
        return self._judged and self.result is not None and self.probe is None

    def offer_probe(self) -> None:
        """Draw up the bill for a noise probe. That spends nothing."""
        with self._reporting():
            assert isinstance(self.session, Session)
            probe = Desk(Probe(self.session, None, outputs=10, repeats=5))
            probe.refresh()
            # The verdict takes the noise in.
            probe.on_change.append(lambda: self.refresh() if probe.finished and probe.job is None else None)
            self.probe = probe

    def stop(self) -> None:
        """The first time, calls in flight finish and are stored. The second time, they are abandoned."""
        with self._reporting():
            if job := self.job:
                job.run.abandon() if job.run.stopped else job.run.stop()

    def start(self, prepare: Callable[[Ledger], Job | None], *, whole: bool = False) -> None:
        """Start a job, if the bill is still the one that was drawn."""
        with _guard, self._reporting():
            if self.job is not None:
                return
            approved, self.message = self.plan, None
            ledger = self._draw_up(with_result=False)
            if started := _under_way.get(self._place):
                self._follow(started, ours=False)
            elif not (approved and self.plan and self.plan.signature == approved.signature) and not self.blocked:
                self._draw_up()
                self.message = (
                    "warn",
                    "The bill has changed since it was drawn, so nothing was spent. This is the new one.",
                )
            elif not self.blocked and (job := prepare(ledger)):
                if whole and self._redo:
                    _used_up.add(_redo_key(ledger, self._redo))
                started = _under_way[self._place] = _Started(job, submit(job.work()))
                self.extra = self.probe = None
                self._follow(started, ours=True)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.message = "bad", explain(error)
        self._announce()

    def _announce(self) -> None:
        for listener in self.on_change:
            listener()

    def _draw_up(self, ledger: Ledger | None = None, *, with_result: bool = True) -> Ledger:
        self.plan = None
        ledger = ledger or self.session.ledger(self._redo)
        self.plan = self.session.plan(ledger)
        self.blocked = self.session.outdated()
        if with_result:
            show = not self.plan.needs_approval and any(row.call for row in ledger.rows)
            unscored = any(line.untried for line in self.plan.evaluators)
            self.result = None
            if show and not unscored:
                self._take(self.session.result(ledger))
        if isinstance(self.session, Session):
            self._look_back(ledger)
        return ledger

    def _look_back(self, ledger: Ledger) -> None:
        runs = earlier(ledger)
        digest = content(ledger) if runs else None
        self.previous = next((run["run_id"] for run in reversed(runs) if run["content"] != digest), None)
        self.trend, self.comparison = over_runs(runs), None
        self._judged = any(scorer.billed for scorer in ledger.scorers.values())

    def _take(self, outcome: Any) -> None:
        if isinstance(outcome, EvalResult):
            self.result = outcome if len(outcome.df) else None
        else:
            self.extra = outcome

    def _follow(self, started: _Started, *, ours: bool) -> None:
        self.job, self.rates = started.job, {}
        threading.Thread(target=copy_context().run, args=(self._watch, started, ours), daemon=True).start()

    def _watch(self, started: _Started, ours: bool) -> None:
        next_rates = 0.0
        while concurrent.futures.wait([started.future], REDRAW_S).not_done:
            if (now := monotonic()) >= next_rates and isinstance(self.session, Session):
                self.rates = self._provisional(started.job)
                next_rates = now + max(1.0, 150 * (monotonic() - now))
            self._announce()
        with _guard, self._reporting():
            if _under_way.get(self._place) is started:
                del _under_way[self._place]
            outcome = None
            try:
                if ours:
                    started.future.result()
                    outcome = started.job.outcome()
            except OryxError as error:
                outcome = getattr(error, "result", None)
                raise
            finally:
                self.job = None
                # A run that has just filled its ledger need not read it back.
                ledger, is_result = started.job.run.ledger, isinstance(outcome, EvalResult)
                fresh = is_result and not started.job.run.stopped and not any(i.edited() for i in ledger.identities)
                self._draw_up(ledger if fresh else None, with_result=not is_result)
                self._show(outcome)
        self._update_saved_output()

    def _show(self, outcome: Any) -> None:
        self._take(outcome)
        if isinstance(outcome, EvalResult) and not outcome.complete:
            stopped = outcome.facts.stop_detail or "Stopped."
            self.message = "warn", f"{stopped} What finished is stored, and the bill holds the rest."

    def _provisional(self, job: Job) -> dict[str, str]:
        with suppress(OryxError):  # A column may be missing until more rows are in.
            settings = Settings(metric=self.session.settings.metric)
            if measure := Study(to_frame(job.run.ledger.sheet).df, settings).main:
                return {arm: scale_of(measure).value(e.value) for arm, e in measure.estimates.items() if e.n}
        return {}

    def __str__(self) -> str:
        if self.finished and self.result is not None:
            return str(self.result)
        return "\n".join(str(part) for part in (self.plan, self.message and self.message[1]) if part)

    def _static_html(self) -> str:
        parts = [bill_html(self.plan, folded=self.finished)] if self.plan else []
        parts += [note_html(self.message[1], self.message[0])] if self.message else []
        result = self.result._static_html() if self.result is not None else ""
        result += self.extra._repr_html_() if isinstance(self.extra, JudgeProbe) else ""
        return styled(Markup().join(parts), "panel") + result

    def show(self) -> None:
        """Display the panel in the current cell."""
        from IPython.display import display

        self.refresh()
        self._displays.append(display(self._repr_mimebundle_(), raw=True, display_id=True))

    def _update_saved_output(self) -> None:
        """A saved notebook holds the static form, which must show the verdict rather than the old bill."""
        if self.result is not None and not isinstance(self.extra, CallCheck) and front_end_attached():
            with suppress(OryxError):
                bundle = self._repr_mimebundle_()
                for handle in filter(None, self._displays):
                    handle.update(bundle, raw=True)
