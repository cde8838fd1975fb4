"""The jobs of this process, by sweep, so that a panel follows a run whichever display or cell started it."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, thread_time
from typing import Any, Protocol, Self

from oryxnb._core import column_names
from oryxnb._core.errors import EvalFailureRateError, OryxError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.tracebacks import explain
from oryxnb._engine.run.run import Run
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.freshness import Proof
from oryxnb._metrics.phrases import scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._result.basis import basis_of
from oryxnb._result.result import EvalResult, result_on
from oryxnb._sweep.session import Job

Message = tuple[str, str]  # A tone, and the text.

# Each run of a sweep's cell makes a panel, and nothing tells the kernel that the one before has left the screen.
_MOST_PANELS = 4
_TIMES_THE_WORK = 25
_OF_THE_RUN = (
    "new_calls",
    "cached_calls",
    "new_usage",
    "stored_usage",
    "new_judge_usage",
    "stored_judge_usage",
    "spent",
    "stop",
    "stop_detail",
    "notes",
    "run_id",
)


class Follower(Protocol):
    """A panel, as its sweep's jobs see it."""

    def follow(self) -> None: ...

    def settle(self, ending: "Ending", outcome: Any, job: Job) -> None: ...


def _rows_of(result: EvalResult) -> tuple[Any, ...]:
    df, facts = basis_of(result).bare.df, result.facts
    return facts.fingerprints, facts.scorers, len(df), int(df[column_names.ERROR].notna().sum()) if len(df) else 0


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What is remembered of a job once it is over. It holds no rows, so it costs no memory and cannot go stale.

    Attributes:
        facts: Those of a run's result. `rows` tells whether another result is of the same rows.
        stopped: Whether it ended before it had tried all that it set out to.
        cases: The names of the cases, where it ran a part of the sweep.
    """

    purpose: str
    message: Message | None = None
    stopped: bool = False
    facts: RunInfo | None = None
    rows: tuple[Any, ...] = ()
    cases: tuple[str, ...] | None = None

    def told_in(self, result: object) -> EvalResult | None:
        """A result that was read from the store, with this run's spending and its stop. None if its rows differ."""
        if self.facts is None or not isinstance(result, EvalResult) or _rows_of(result) != self.rows:
            return None
        told = {name: getattr(self.facts, name) for name in _OF_THE_RUN}
        return result_on(basis_of(result).with_facts(**told))


def _message(run: Run, *, complete: bool) -> Message | None:
    """What went wrong in this run, with what to do about it."""
    progress, (cause, detail) = run.progress(), run.stopped or (None, "")
    if progress.refusal:
        return "bad", progress.refusal
    if cause == "failure_rate":
        return "bad", f"{detail}\n{progress.advice}".strip()
    if cause or not complete:
        parts = [detail or "Stopped.", progress.advice, "What finished is stored, and the bill holds the rest."]
        return "warn", " ".join(filter(None, parts))
    return ("warn", progress.advice) if progress.advice else None


def _ending(job: Job, outcome: Any, error: BaseException | None) -> Ending:
    spec, purpose = job.run.state.spec, job.run.purpose
    message = ("bad", explain(error)) if isinstance(error, Exception) else None
    if not isinstance(outcome, EvalResult):
        return Ending(purpose=purpose, message=message)
    facts = outcome.facts
    if message is None or isinstance(error, EvalFailureRateError):
        message = _message(job.run, complete=facts.complete)
    cases = tuple(str(case.name) for case in spec.cases) if facts.subset else None
    return Ending(
        purpose=purpose,
        message=message,
        stopped=bool(job.run.stopped),
        facts=facts,
        rows=_rows_of(outcome),
        cases=cases,
    )


@dataclass(eq=False)
class Board:
    """One sweep's jobs, and the panels that show them, the latest first.

    Attributes:
        proof: What the last click has shown to be current. The next `run()` takes it, and so does not ask again.
    """

    running: list["Activity"] = field(default_factory=list)
    last: Ending | None = None
    proof: Proof | None = None
    panels: deque[Follower] = field(default_factory=lambda: deque(maxlen=_MOST_PANELS))

    def take_proof(self) -> Proof | None:
        taken, self.proof = self.proof, None
        return taken

    def join(self, panel: Follower) -> None:
        with guard:
            if panel in self.panels:
                self.panels.remove(panel)
            self.panels.appendleft(panel)


# By store and name: running a sweep's cell again builds a new `Sweep`, which must find the run and be able to stop it.
_boards: dict[tuple[Path, str], Board] = {}
guard = threading.RLock()


def board_of(spec: Spec) -> Board:
    return _boards.setdefault((spec.store, spec.name), Board())


class Activity:
    """A job under way. Wait for it in a `with` block, call `tick` meanwhile, and set `outcome`.

    Args:
        blocking: Whether a cell is waiting for it, so that no click can reach it.
    """

    def __init__(self, job: Job, *, blocking: bool = False) -> None:
        self.job, self.blocking = job, blocking
        self._board = board_of(job.run.state.spec)
        self.outcome: Any = None
        self._rates: dict[str, str] = {}
        self._next_rates = 0.0
        with guard:
            self._board.running.append(self)

    def rates(self, settings: Settings) -> dict[str, str]:
        """Each arm's figure so far, with its count. Working it out takes a small share of the time in any sweep."""
        now, started, run = monotonic(), thread_time(), self.job.run
        if run.purpose == "run" and now >= self._next_rates and any(row.call for row in run.state.rows):
            with suppress(OryxError):  # A column may be missing until more rows are in.
                framed = to_frame(run.state.table)
                so_far = Settings(metric=settings.metric, facts=RunInfo(added=framed.added, parts=framed.parts))
                if measure := ResultData(framed.df, so_far).main:
                    self._rates = {
                        arm: f"{scale_of(measure).value(e.value)} (provisional, {e.n:,} scored)"
                        for arm, e in measure.estimates.items()
                        if e.n
                    }
            # Not the clock's time, most of which is spent waiting for the run's own threads.
            self._next_rates = now + _TIMES_THE_WORK * (thread_time() - started)
        return self._rates

    def tick(self) -> None:
        for panel in list(self._board.panels):
            panel.follow()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        outcome = self.outcome if error is None else getattr(error, "result", None)
        with guard:
            self._board.running.remove(self)
            ending = self._board.last = _ending(self.job, outcome, error)
            for panel in list(self._board.panels):
                panel.settle(ending, outcome, self.job)
        if error is None and self.job.afterwards:
            self.job.afterwards()
