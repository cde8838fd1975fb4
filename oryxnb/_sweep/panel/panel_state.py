"""The state behind a sweep's panel: the bill on offer, the job under way, and what came of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.tracebacks import explain
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.stored import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._result.result import EvalResult
from oryxnb._store import keys
from oryxnb._sweep.activity import Activity, Ending, Message, board_of, guard
from oryxnb._sweep.bill_text import bill_html
from oryxnb._sweep.foreground import in_background
from oryxnb._sweep.panel.panel_history import PanelHistory
from oryxnb._sweep.plan import CallCheck, Plan, approving
from oryxnb._sweep.probe.judge_probe import JudgeProbe, Probe
from oryxnb._sweep.session import Job
from oryxnb._sweep.verification import Verification
from oryxnb._sweep.workload import Workload
from oryxnb._ui.display import Displayable, static_bundle
from oryxnb._ui.jinja import note_html, styled

AnyWorkload = Workload[EvalResult | JudgeProbe]

FIRST_LOOK = 20
_BILL_CHANGED = "The bill has changed since it was drawn, so nothing was spent. This is the new one."
_BUSY = "Another job of this sweep is under way, so nothing was started."
_UNDER_WAY = "A run was under way. What it has finished is stored, so this bill is out of date."

# The resets and rescores that have been approved. The cell that asked for one is run again, and must not ask again.
_used_up: set[str] = set()


def _redo_key(state: SweepState, redo: Redo) -> str:
    scorers = [] if redo.calls else list(state.scorers)
    cases = state.cases_digest() if state.spec.subset else None
    return keys.digest(str(state.spec.store), [arm.key for arm in state.arms], scorers, redo.calls, cases)


def used_up(state: SweepState) -> bool:
    """Whether this sweep's reset or rescore has been confirmed in a panel already."""
    return state.redo is not None and _redo_key(state, state.redo) in _used_up


class PanelState(Displayable):
    """Views draw this and call its methods, none of which raise: an error becomes `message`.

    Args:
        whole: The sweep that `session` is a part of. Its bill is offered once the part has been run.

    Attributes:
        plan: The bill as it was drawn. A click approves this one and no other.
        blocked: Why nothing may be spent from here.
        activity: The job under way, whoever started it.
        extra: What a check, a probe or a check for changes came to.
        failed: Whether the last run ended on its errors, so that running again is a retry.
        probe: The panel state of a noise probe, once one is asked for.
        on_change: Called, from any thread, whenever there is something new to draw.
    """

    def __init__(self, session: AnyWorkload, redo: Redo | None = None, whole: AnyWorkload | None = None) -> None:
        self.session, self._redo, self._whole = session, redo, whole
        self.plan: Plan | None = None
        self.blocked: str | None = None
        self.activity: Activity | None = None
        self.result: EvalResult | None = None
        self.past: PanelHistory | None = None
        self.extra: CallCheck | JudgeProbe | Verification | None = None
        self.message: Message | None = None
        self.failed = False
        self.probe: PanelState | None = None
        self.on_change: list[Callable[[], None]] = []
        self.view: Any = None
        self._board = board_of(session.spec)
        self._started: Job | None = None
        # What has been shown to be current since this was displayed, and the `verify=` of the run that it asks for.
        self._proof: Proof | None = None
        self._verify: bool | None = None

    def of_part(self, part: AnyWorkload) -> "PanelState":
        """The panel of some of this sweep's cases."""
        return self if part is self.session else PanelState(part, whole=self.session)

    def asking(self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None) -> "PanelState":
        """The panel for a new display, which goes on from what a `run()` has shown so far."""
        panel = PanelState(self.session, redo, self._whole) if redo else self
        panel._verify, panel._proof = verify, proof
        return panel

    @property
    def finished(self) -> bool:
        """Whether the result is what there is to see, rather than the bill."""
        if isinstance(self.extra, JudgeProbe):
            return True
        if self.plan is None or self.result is None:
            return False
        return self.result.complete and not (self.plan.needs_approval or self.plan.new_scores)

    @property
    def shown(self) -> EvalResult | None:
        """The result, or while that is asked for its comparison with another version."""
        return self.past.comparison if self.past and self.past.chosen else self.result

    @property
    def can_look_first(self) -> bool:
        """Whether a run of the first few cases would save much, and has yet to be made."""
        spec = self.session.spec
        if self.plan is None or self._redo or spec.subset or len(spec.cases) < 2 * FIRST_LOOK:
            return False
        return any(arm.untried and arm.stored + arm.retries < FIRST_LOOK * spec.repeats for arm in self.plan.arms)

    @property
    def can_probe(self) -> bool:
        return self.probe is None and self.result is not None and any(s.billed for s in self.result.facts.scorers)

    @property
    def can_verify(self) -> bool:
        """Whether there are recorded replies to run the code on."""
        if self.plan is None or self._redo or "verify" not in self.session.purposes:
            return False
        if self.plan.to_check or self.plan.at_most:
            return True
        # The frame has this column where requests were seen.
        return self.result is not None and column_names.TRUNCATED in self.result.facts.added

    def opened(self) -> "PanelState":
        """Draw up the bill for a new display, and follow the sweep's jobs from now on."""
        with guard, self._reporting():
            self._board.join(self)
            self.activity = self._under_way()
            if self.activity is None or self.plan is None:
                self.message = self.extra = None
                last = self._board.last
                # What a clean run spent is old news, and would read as if showing it again had spent it again.
                news = last if last and (last.message or last.cases) and self._is_mine(last.purpose) else None
                self._read_store(news, make_current=True)
        return self

    def _displayed(self) -> "PanelState":
        return self.opened()

    def run(self) -> None:
        def prepare(state: SweepState) -> Job | None:
            assert self.plan is not None
            return self.session.run(state, approving(self.plan))

        self._start(prepare, uses_redo=True)

    def look_first(self) -> None:
        """Run the first cases of the seeded order. They are a part of the bill that is drawn."""

        def prepare(_: SweepState) -> Job | None:
            part = self.session.narrowed(limit=FIRST_LOOK)
            state = part.state(None, self._verify, self._proof)
            if (job := part.run(state, approving(part.plan(state)))) is None:
                self._take(part.result(state))
            return job

        self._start(prepare)

    def check(self) -> None:
        self._start(self.session.check)

    def check_for_changes(self) -> None:
        """Run the code on its recorded replies, for what is stored and what is due. That spends nothing."""
        self._start(lambda _: self.session.verify(), spends=False)

    def stop(self) -> None:
        """The first time, calls in flight finish and are stored. The second time, they are abandoned."""
        with self._reporting():
            if self.activity is None:
                return
            if (run := self.activity.job.run).stopped:
                run.abandon()
            else:
                run.stop()

    def compare(self, version: int | None) -> None:
        """Show the result against the version of this number, or with None alone."""
        with self._reporting():
            if self.past and version is None:
                self.past.stand_alone()
            elif self.past and version is not None:
                self.past.compare(version)

    def offer_probe(self) -> None:
        """Draw up the bill for a noise probe. That spends nothing."""
        with self._reporting():
            self.probe = PanelState(Probe(self.session, None, outputs=10, repeats=5)).opened()

    def follow(self) -> None:
        """Draw the progress of the sweep's job."""
        with guard:
            self.activity = self._under_way()
        if self.activity:
            self._announce()

    def settle(self, ending: Ending, outcome: Any, job: Job) -> None:
        """Draw what a job of this sweep has come to."""
        if self.view is None:  # It will be drawn up when it is next shown.
            return
        mine, ours = self._is_mine(ending.purpose), job is self._started
        with self._reporting():
            try:
                self._started = None
                self._proof = job.run.state.freshness.proof if ending.purpose != "probe" else self._proof
                self.message = ending.message if mine else self.message
                if self._whole and ours and isinstance(outcome, EvalResult) and outcome.complete:
                    self.session, self._redo, self._whole = self._whole, None, None
                if ours and isinstance(outcome, EvalResult):
                    self._draw_up(self._still_true(job))
                    self._take(outcome, ending)
                else:
                    self._read_store(ending if mine else None, make_current=ours)
                    self.extra = outcome if ours else self.extra
            finally:
                self.activity = self._under_way()

    def _is_mine(self, purpose: str) -> bool:
        return purpose in self.session.purposes

    def _under_way(self) -> Activity | None:
        return next((each for each in self._board.running if self._is_mine(each.job.run.purpose)), None)

    def _start(
        self, prepare: Callable[[SweepState], Job | None], *, spends: bool = True, uses_redo: bool = False
    ) -> None:
        """Start a job, if the bill is still the one that was drawn."""
        with guard, self._reporting():
            self._board.join(self)
            if self._board.running:
                self.activity = self._under_way()
                self.message = None if self.activity else ("warn", _BUSY)
                return
            approved, self.message = self.plan, None
            state = self._draw_up()
            if self.blocked:
                return
            if spends and not (approved and self.plan and self.plan.signature == approved.signature):
                self._proof = None
                self._read_store(None)
                self.message = "warn", _BILL_CHANGED
            elif job := prepare(state):
                if uses_redo and self._redo:
                    _used_up.add(_redo_key(state, self._redo))
                self.extra = self.probe = None
                if job.run.purpose != "probe":
                    self._board.proof = job.run.state.freshness.proof
                self._started, self.activity = job, in_background(job)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.message = "bad", explain(error)
        finally:
            self._announce()

    def _announce(self) -> None:
        for listener in self.on_change:
            listener()

    def _still_true(self, job: Job) -> SweepState | None:
        """A run that has just filled its state need not read it back."""
        state = job.run.state
        stale = (
            job.run.stopped
            or job.run.asks_again
            or state.spec is not self.session.spec
            or any(i.edited() for i in state.identities)
        )
        return None if stale else state

    def _draw_up(self, state: SweepState | None = None) -> SweepState:
        self.plan = None
        state = state or self.session.state(self._redo, self._verify, self._proof)
        self.plan, self.blocked = self.session.plan(state), self.session.outdated()
        return state

    def _read_store(self, ending: Ending | None, *, make_current: bool = False) -> None:
        """Draw up the bill, and the result if there is one: of a finished sweep, or as the run of `ending` left it.

        Args:
            make_current: Have the history note this version. After an undo nothing is due, so no run would do it.
        """
        self._take(None)
        at_rest = not (ending or self._redo)
        if at_rest and (indexed := self.session.indexed()):
            self.plan, self.blocked = indexed.plan, self.session.outdated()
            self._take(indexed.result())
            return
        state = self._draw_up()
        assert self.plan is not None
        if ending and (told := self._as_left_by(ending, state)):
            self.message = ending.message
            self._take(told, ending)
        elif not self.plan.has_untried:
            self._take(self.session.finished_result(state, make_current=make_current and not self.blocked))
        elif not self._redo and (state.freshness.doubts or state.freshness.due):
            as_it_is = self.session.state(None, False, self._proof)
            if not self.session.plan(as_it_is).has_untried:
                self._take(self.session.finished_result(as_it_is, make_current=False))

    def _as_left_by(self, ending: Ending, state: SweepState) -> EvalResult | None:
        if ending.facts is None:
            return None
        if ending.cases is None:
            return ending.told_in(self.session.result(state))
        if not {str(case.name) for case in state.spec.cases}.issuperset(ending.cases):
            return None
        if self.plan and not self.plan.needs_approval and not ending.message:
            return None  # The whole is there to see.
        part = self.session.narrowed(only=ending.cases, picked=ending.facts.subset)
        return ending.told_in(part.result(part.state(None, False, self._proof)))

    def _take(self, outcome: EvalResult | JudgeProbe | None, ending: Ending | None = None) -> None:
        self.result = self.past = None
        self.failed = bool(ending and ending.message and ending.message[0] == "bad")
        if isinstance(outcome, JudgeProbe):
            self.extra = outcome
        elif outcome is not None and len(outcome.df):
            if outcome.df[column_names.ERROR].notna().all() and self.plan and self.plan.retries:
                self._say_that_all_failed(ending)
            else:
                self.result, self.past = outcome, PanelHistory(self.session.spec.store, outcome)

    def _say_that_all_failed(self, ending: Ending | None) -> None:
        """There is nothing to chart. Errors that a run did not get to retry may be of a cause that has been mended."""
        self.failed = True
        if ending and ending.message and ending.stopped:
            self.message = ending.message
            return
        calls = (row.call for row in self.session.state(None, False, self._proof).rows if row.call and row.call.error)
        error = max(calls, key=lambda call: call.id).error
        advice = ending.message[1] if ending and ending.message and ending.message[1] != error else ""
        self.message = "bad", f"No call succeeded. {error}\n{advice}".strip()

    def __str__(self) -> str:
        if self.finished and self.shown is not None and not self.activity:
            return str(self.shown)
        return "\n".join(str(part) for part in (self.plan, self._saved_message and self._saved_message[1]) if part)

    @property
    def _saved_message(self) -> Message | None:
        return ("warn", _UNDER_WAY) if self.activity else self.message

    def _static_html(self) -> str:
        message, result, extra = self._saved_message, self.shown, self.extra
        parts = [bill_html(self.plan, folded=self.finished)] if self.plan else []
        parts += [note_html(message[1], message[0])] if message else []
        parts += [note_html(self.blocked, "warn")] if self.blocked else []
        parts += [self.past.caption_html()] if self.past and self.past.chosen and not self.activity else []
        html = styled(Markup().join(parts), "panel")
        if result is not None and not self.activity:
            html += static_bundle(result)["text/html"]
        return html + (extra._repr_html_() if extra is not None else "")
