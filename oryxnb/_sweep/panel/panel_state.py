"""The state behind a sweep's panel: the displayed bill, the job in progress, and its outcome."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.errors import explain
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.record_loader import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._result.result import EvalResult
from oryxnb._store import keys
from oryxnb._sweep.batch_text import describe_round
from oryxnb._sweep.bill_text import bill_html
from oryxnb._sweep.foreground import start_in_background
from oryxnb._sweep.holdout import HoldoutSession
from oryxnb._sweep.job_board import Activity, JobSummary, Message, board_lock, board_of
from oryxnb._sweep.panel.panel_history import PanelHistory
from oryxnb._sweep.plan import CallCheck, Plan, approval_for
from oryxnb._sweep.probe.judge_probe import JudgeProbe, Probe
from oryxnb._sweep.session import Job, Session
from oryxnb._sweep.verification import Verification
from oryxnb._sweep.workload import Workload
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.display import Displayable, static_bundle
from oryxnb._ui.jinja import note_html, standalone_html

AnyWorkload = Workload[EvalResult | JudgeProbe]

PREVIEW_CASES = 20  # The number of cases in a preview run.
_BILL_CHANGED = "The bill has changed since it was drawn, so nothing was spent. This is the new one."
_BUSY = "Another job of this sweep is under way, so nothing was started."
_RUN_IN_PROGRESS = "A run was under way. What it has finished is stored, so this bill is out of date."

# The keys of approved resets and rescores, so that re-running the cell that requested one does not ask again.
_approved_redos: set[str] = set()


def _redo_key(state: SweepState, redo: Redo) -> str:
    evaluators = [] if redo.calls else list(state.evaluators)
    cases = state.cases_digest() if state.spec.subset else None
    return keys.digest(str(state.spec.store), [arm.key for arm in state.arms], evaluators, redo.calls, cases)


def redo_already_approved(state: SweepState) -> bool:
    """Return whether this sweep's reset or rescore has already been approved in a panel."""
    return state.redo is not None and _redo_key(state, state.redo) in _approved_redos


class PanelState(Displayable):
    """The model that panel views render and act on. Its actions never raise: an error is stored in `message`.

    Args:
        full_session: The whole sweep, if `session` is a subset of it. Its bill is shown once the subset has run.

    Attributes:
        plan: The displayed bill. A click approves this bill and no other.
        blocked_reason: Why spending from this panel is blocked, if it is.
        activity: The job in progress, wherever it was started.
        side_result: The outcome of a one-call check, a probe or a check for changes.
        failed: Whether the last run ended because of errors, so that running again is a retry.
        probe: The panel state of a noise probe, once the user requests one.
        holdout: The panel state of a run on the holdout, once the user requests one.
        on_change: Callbacks that are called, from any thread, whenever there is something new to render.
    """

    def __init__(self, session: AnyWorkload, redo: Redo | None = None, full_session: AnyWorkload | None = None) -> None:
        self.session, self._redo, self._full_session = session, redo, full_session
        self.plan: Plan | None = None
        self.blocked_reason: str | None = None
        self.activity: Activity | None = None
        self.result: EvalResult | None = None
        self.history: PanelHistory | None = None
        self.side_result: CallCheck | JudgeProbe | Verification | None = None
        self.message: Message | None = None
        self.failed = False
        self.probe: PanelState | None = None
        self.holdout: PanelState | None = None
        self.on_change: list[Callable[[], None]] = []
        self.view: Any = None
        self._board = board_of(session.spec)
        self._started_job: Job | None = None
        # The work proven current since the panel was displayed, and the `verify=` of the run that awaits approval.
        self._proof: Proof | None = None
        self._verify: bool | None = None
        self._prefers_batch = False  # Whether the user last asked for a batch, by `batch=` or by a click.

    def for_subset(self, part: AnyWorkload) -> "PanelState":
        """Return the panel for a subset of this sweep's cases."""
        return self if part is self.session else PanelState(part, full_session=self.session)

    def for_request(
        self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None, *, batch: bool = False
    ) -> "PanelState":
        """Return the panel for a new display, continuing from what a `run()` has proven current so far."""
        panel = PanelState(self.session, redo, self._full_session) if redo else self
        panel._verify, panel._proof, panel._prefers_batch = verify, proof, batch
        return panel

    @property
    def finished(self) -> bool:
        """Whether the panel should feature the result rather than the bill."""
        if isinstance(self.side_result, JudgeProbe):
            return True
        if self.plan is None or self.result is None:
            return False
        return self.result.complete and not (self.plan.needs_approval or self.plan.new_scores)

    @property
    def displayed_result(self) -> EvalResult | None:
        """The comparison with another version if the user has chosen one, and otherwise the result."""
        return self.history.comparison if self.history and self.history.chosen else self.result

    @property
    def can_preview(self) -> bool:
        """Whether running only the first few cases would save much, and has not been done yet."""
        spec = self.session.spec
        if self.plan is None or self._redo or spec.subset or spec.is_holdout or len(spec.cases) < 2 * PREVIEW_CASES:
            return False
        return any(arm.untried and arm.stored + arm.retries < PREVIEW_CASES * spec.repeats for arm in self.plan.arms)

    @property
    def can_probe(self) -> bool:
        return (
            self.probe is None
            and self.result is not None
            and any(evaluator.billed for evaluator in self.result.facts.scorers)
        )

    @property
    def can_confirm(self) -> bool:
        """Whether there is a verdict on all the working cases, and a holdout to confirm it on."""
        if self.result is None or not self.finished or self.result.facts.subset or self.holdout:
            return False
        return bool(self.result.facts.withheld and self.result.facts.withheld.can_confirm)

    @property
    def can_verify(self) -> bool:
        """Whether there are recorded replies to run the code on."""
        if self.plan is None or self._redo or "verify" not in self.session.purposes:
            return False
        if self.plan.to_check or self.plan.at_most:
            return True
        # The frame has this column only if model requests were observed.
        return self.result is not None and column_names.TRUNCATED in self.result.facts.added

    def open(self) -> "PanelState":
        """Compute the bill for a new display, and follow the sweep's jobs from now on."""
        with board_lock, self._updating():
            self._board.add_panel(self)
            self.activity = self._running_activity()
            if self.activity is None or self.plan is None:
                self.message = self.side_result = self.holdout = None
                last = self._board.last
                # Omit the summary of a clean, full run, whose cost would read as if this display had spent it again.
                summary = last if last and (last.message or last.cases) and self._handles(last.purpose) else None
                self._load_from_store(summary, make_current=True)
        return self

    def _displayed(self) -> "PanelState":
        return self.open()

    def run(self, *, batch: bool = False, cancel: bool = False) -> None:
        """Run the displayed bill. With `cancel`, only cancel the round that is out and collect what it finished."""

        def prepare(state: SweepState) -> Job | None:
            assert self.plan is not None
            self._prefers_batch = batch and not cancel
            job = self.session.run(state, approval_for(self.plan.as_batch(batch)))
            if job and cancel:
                job.run.cancel_batches()
            return job

        self._start(prepare, uses_redo=True)

    def cancel_batch(self) -> None:
        """Cancel the round that is out, whether or not a run is waiting for it."""
        with board_lock, self._updating():
            if self.activity:
                self._prefers_batch = False
                self.activity.job.run.cancel_batches()
            elif self.plan and self.plan.can_collect:
                self.run(batch=True, cancel=True)

    def run_preview(self) -> None:
        """Run the first cases of the seeded order, which the displayed bill covers."""

        def prepare(_: SweepState) -> Job | None:
            part = self.session.select_cases(limit=PREVIEW_CASES)
            state = part.state(None, self._verify, self._proof)
            if (job := part.run(state, approval_for(part.plan(state)))) is None:
                self._set_outcome(part.result(state))
            return job

        self._start(prepare)

    def check(self) -> None:
        self._start(self.session.check)

    def check_for_changes(self) -> None:
        """Run the code on its recorded replies, for both stored and due work. This spends nothing."""
        self._start(lambda _: self.session.verify(), spends=False)

    def stop(self) -> None:
        """Stop the job. The first call lets calls in flight finish and be stored, and a second call abandons them."""
        with self._updating():
            if self.activity is None:
                return
            if (run := self.activity.job.run).stopped:
                run.abandon()
            else:
                run.stop()

    def compare(self, version: int | None) -> None:
        """Compare the result with the version that has this number, or show it alone if `version` is None."""
        with self._updating():
            if self.history:
                self.history.compare(version)

    def offer_probe(self) -> None:
        """Show the bill for a noise probe. This spends nothing."""
        with self._updating():
            self.probe = PanelState(Probe(self.session, None, outputs=10, repeats=5)).open()

    def offer_holdout(self) -> None:
        """Show the bill for the best arm and the baseline on the holdout. This spends nothing."""
        with self._updating():
            assert isinstance(self.session, Session)
            holdout = self.holdout = PanelState(HoldoutSession(self.session, None, self._proof)).open()
            shown: EvalResult | None = None

            def show_its_figure() -> None:
                nonlocal shown
                if holdout is self.holdout and holdout.finished and holdout.result is not shown and not self.activity:
                    shown = holdout.result
                    with self._updating():
                        self._load_from_store(None)

            holdout.on_change.append(show_its_figure)
            show_its_figure()

    def on_progress(self) -> None:
        """Show the progress of the sweep's running job."""
        with board_lock:
            self.activity = self._running_activity()
        if self.activity:
            self._notify()

    def on_finish(self, summary: JobSummary, outcome: Any, job: Job) -> None:
        """Show the outcome of one of this sweep's jobs."""
        if self.view is None:  # The panel is refreshed when it is next displayed.
            return
        is_relevant = self._handles(summary.purpose)
        started_here = job is self._started_job
        with self._updating():
            try:
                self._started_job = None
                if summary.purpose != "probe":
                    self._proof = job.run.state.freshness.proof
                if is_relevant:
                    self.message, self.holdout = summary.message, None
                if self._full_session and started_here and isinstance(outcome, EvalResult) and outcome.complete:
                    self.session, self._redo, self._full_session = self._full_session, None, None
                if started_here and isinstance(outcome, EvalResult):
                    self._refresh_plan(self._reusable_state(job))
                    self._set_outcome(outcome, summary)
                else:
                    self._load_from_store(summary if is_relevant else None, make_current=started_here)
                    if started_here:
                        self.side_result = outcome
            finally:
                self.activity = self._running_activity()

    def _handles(self, purpose: str) -> bool:
        return purpose in self.session.purposes

    def _running_activity(self) -> Activity | None:
        return next((activity for activity in self._board.running if self._handles(activity.job.run.purpose)), None)

    def _start(
        self, prepare: Callable[[SweepState], Job | None], *, spends: bool = True, uses_redo: bool = False
    ) -> None:
        """Start a job. A job that spends starts only if the bill is still the one that was displayed."""
        with board_lock, self._updating():
            self._board.add_panel(self)
            if self._board.running:
                self.activity = self._running_activity()
                self.message = None if self.activity else ("warn", _BUSY)
                return
            approved_plan, self.message = self.plan, None
            state = self._refresh_plan()
            if self.blocked_reason:
                return
            if spends and not (approved_plan and self.plan and self.plan.signature == approved_plan.signature):
                self._proof = self.holdout = None
                self._load_from_store(None)
                self.message = "warn", _BILL_CHANGED
            elif job := prepare(state):
                if uses_redo and self._redo:
                    _approved_redos.add(_redo_key(state, self._redo))
                self.side_result = self.probe = self.holdout = None
                if job.run.purpose != "probe":
                    self._board.proof = job.run.state.freshness.proof
                self._started_job, self.activity = job, start_in_background(job)

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Store any exception from the block in `message`, and notify the views afterwards."""
        try:
            yield
        except Exception as error:
            self.message = "bad", explain(error)
        finally:
            self._notify()

    def _notify(self) -> None:
        for listener in self.on_change:
            listener()

    def _reusable_state(self, job: Job) -> SweepState | None:
        """Return the job's state if it is still valid, which saves reading it back from the store."""
        state = job.run.state
        stale = (
            job.run.stopped
            or job.run.needs_new_approval
            or state.spec is not self.session.spec
            or any(identity.edited_part() for identity in state.identities)
        )
        return None if stale else state

    def _refresh_plan(self, state: SweepState | None = None) -> SweepState:
        self.plan = None
        state = state or self.session.state(self._redo, self._verify, self._proof)
        self._set_plan(self.session.plan(state))
        return state

    def _set_plan(self, plan: Plan) -> None:
        """Show the bill for a batch if the user has asked for one, or has a round out."""
        self.plan = plan.as_batch(plan.has_calls_due and (self._prefers_batch or plan.can_collect))
        self.blocked_reason = self.session.outdated_message()

    def _load_from_store(self, summary: JobSummary | None, *, make_current: bool = False) -> None:
        """Load the bill, and any result: that of a finished sweep, or that of the run that `summary` describes.

        Args:
            make_current: Record this version in the history. After an undo nothing is due, so no run would.
        """
        self._set_outcome(None)
        can_use_index = not (summary or self._redo)
        if can_use_index and (indexed := self.session.from_index()):
            self._set_plan(indexed.plan)
            self._set_outcome(indexed.result())
            return
        state = self._refresh_plan()
        assert self.plan is not None
        if summary and (result := self._result_of_run(summary, state)):
            self.message = summary.message
            self._set_outcome(result, summary)
        elif not self.plan.has_untried:
            self._set_outcome(
                self.session.finished_result(state, make_current=make_current and not self.blocked_reason)
            )
        elif not self._redo and (state.freshness.unproven or state.freshness.due):
            unchecked_state = self.session.state(None, False, self._proof)
            if not self.session.plan(unchecked_state).has_untried:
                self._set_outcome(self.session.finished_result(unchecked_state, make_current=False))

    def _result_of_run(self, summary: JobSummary, state: SweepState) -> EvalResult | None:
        """Rebuild the result of the run that `summary` describes, or return None if it no longer applies."""
        if summary.facts is None:
            return None
        if summary.cases is None:
            return summary.apply_to(self.session.result(state))
        if not {str(case.name) for case in state.spec.cases}.issuperset(summary.cases):
            return None
        if self.plan and not self.plan.needs_approval and not summary.message:
            return None  # The whole sweep's result is available, so show that instead.
        part = self.session.select_cases(only=summary.cases, selection=summary.facts.subset)
        return summary.apply_to(part.result(part.state(None, False, self._proof)))

    def _set_outcome(self, outcome: EvalResult | JudgeProbe | None, summary: JobSummary | None = None) -> None:
        self.result = self.history = None
        self.failed = bool(summary and summary.message and summary.message[0] == "bad")
        if isinstance(outcome, JudgeProbe):
            self.side_result = outcome
        elif outcome is not None and len(outcome.df):
            if outcome.df[column_names.ERROR].notna().all() and self.plan and self.plan.retries:
                self._report_all_failed(summary)
            else:
                spec = self.session.spec
                self.result, self.history = outcome, PanelHistory(spec.store, outcome, held_out=spec.is_holdout)

    def _report_all_failed(self, summary: JobSummary | None) -> None:
        """Show an error in place of a result, preferring the latest since older causes may have been fixed."""
        self.failed = True
        if summary and summary.message and summary.stopped:
            self.message = summary.message
            return
        calls = (row.call for row in self.session.state(None, False, self._proof).rows if row.call and row.call.error)
        error = max(calls, key=lambda call: call.id).error
        advice = summary.message[1] if summary and summary.message and summary.message[1] != error else ""
        self.message = "bad", f"No call succeeded. {error}\n{advice}".strip()

    def __str__(self) -> str:
        if self.finished and self.displayed_result is not None and not self.activity:
            return str(self.displayed_result)
        message = self._static_message
        return "\n".join(str(part) for part in (self.plan, message[1] if message else None) if part)

    @property
    def _static_message(self) -> Message | None:
        if (activity := self.activity) is None:
            return self.message
        if batch := activity.job.run.progress().batch:
            return "warn", f"This bill is out of date: {describe_round(batch)}. Run the cell again to collect it."
        return "warn", _RUN_IN_PROGRESS

    def _static_html(self) -> str:
        message, result, side_result = self._static_message, self.displayed_result, self.side_result
        parts = [bill_html(self.plan, folded=self.finished)] if self.plan else []
        parts += [note_html(message[1], message[0])] if message else []
        parts += [note_html(self.blocked_reason, "warn")] if self.blocked_reason else []
        parts += [self.history.caption_html()] if self.history and self.history.chosen and not self.activity else []
        html = standalone_html(Markup().join(parts), "panel")
        if self.holdout and not self.activity:
            html += self.holdout._static_html()
        if result is not None and not self.activity:
            html += static_bundle(result)["text/html"]
            if self.history and self.history.trend:
                html += standalone_html(chart_html(self.history.trend))
        return html + (side_result._repr_html_() if side_result is not None else "")
