"""Tracks this process's jobs by sweep, so that a panel can follow a run started from any display or cell."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, thread_time
from typing import Any, Protocol, Self

from oryxnb._core import column_names
from oryxnb._core.errors import EvalFailureRateError, OryxError, explain
from oryxnb._core.run_info import RunInfo
from oryxnb._engine.run.run import Run
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.freshness import Proof
from oryxnb._metrics.phrases import scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._result.result import EvalResult, with_facts
from oryxnb._result.result_state import result_state
from oryxnb._sweep.session import Job

Message = tuple[str, str]  # The tone ("warn" or "bad") and the text.

# Each run of a sweep's cell creates a panel, and the kernel is never told that the previous one has left the screen.
_MAX_PANELS = 4
# Provisional rates are recomputed only after this multiple of the time that they last took to compute.
_RATES_DELAY_FACTOR = 25
# The fields of `RunInfo` that describe one run, and so cannot be rebuilt from the store.
_PER_RUN_FACTS = (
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


class JobListener(Protocol):
    """The interface through which a sweep's jobs notify a panel."""

    def on_progress(self) -> None: ...

    def on_finish(self, summary: "JobSummary", outcome: Any, job: Job) -> None: ...


def _rows_signature(result: EvalResult) -> tuple[Any, ...]:
    df, facts = result_state(result).unlabelled.df, result.facts
    errors = int(df[column_names.ERROR].notna().sum()) if len(df) else 0
    return facts.fingerprints, facts.scorers, len(df), errors


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """A summary of a finished job. It holds no rows, so it takes little memory and cannot go stale.

    Attributes:
        stopped: Whether the job ended before it had tried all of its work.
        facts: The facts of the job's result, if the job was a run.
        rows_signature: Used to check whether another result has the same rows.
        cases: The case names, if the job ran only a subset of the sweep.
    """

    purpose: str
    message: Message | None = None
    stopped: bool = False
    facts: RunInfo | None = None
    rows_signature: tuple[Any, ...] = ()
    cases: tuple[str, ...] | None = None

    def apply_to(self, result: object) -> EvalResult | None:
        """Return a result read from the store with this run's spending and stop reason, or None if its rows differ."""
        if self.facts is None or not isinstance(result, EvalResult) or _rows_signature(result) != self.rows_signature:
            return None
        run_facts = {name: getattr(self.facts, name) for name in _PER_RUN_FACTS}
        return with_facts(result, **run_facts)


def _problem_message(run: Run, *, complete: bool) -> Message | None:
    """Describe what went wrong in a run and what to do about it, or return None if nothing did."""
    progress = run.progress()
    cause, detail = run.stopped or (None, "")
    if progress.refusal:
        return "bad", progress.refusal
    if cause == "failure_rate":
        return "bad", f"{detail}\n{progress.advice}".strip()
    if cause or not complete:
        detail = detail.removesuffix(run.still_out).strip()  # The bill says what is out.
        parts = [detail or "Stopped.", progress.advice, "What finished is stored, and the bill holds the rest."]
        return "warn", " ".join(filter(None, parts))
    return ("warn", progress.advice) if progress.advice else None


def _summarize(job: Job, outcome: Any, error: BaseException | None) -> JobSummary:
    spec, purpose = job.run.state.spec, job.run.purpose
    message = ("bad", explain(error)) if isinstance(error, Exception) else None
    if not isinstance(outcome, EvalResult):
        return JobSummary(purpose=purpose, message=message)
    facts = outcome.facts
    if message is None or isinstance(error, EvalFailureRateError):
        message = _problem_message(job.run, complete=facts.complete)
    cases = tuple(str(case.name) for case in spec.cases) if facts.subset else None
    return JobSummary(
        purpose=purpose,
        message=message,
        stopped=bool(job.run.stopped),
        facts=facts,
        rows_signature=_rows_signature(outcome),
        cases=cases,
    )


@dataclass(eq=False)
class JobBoard:
    """The jobs of one sweep, and the panels that show them, most recent first.

    Attributes:
        last: The summary of the job that finished last.
        proof: The work that the last click proved current. The next `run()` takes it, and so does not ask again.
    """

    running: list["Activity"] = field(default_factory=list)
    last: JobSummary | None = None
    proof: Proof | None = None
    panels: deque[JobListener] = field(default_factory=lambda: deque(maxlen=_MAX_PANELS))

    def take_proof(self) -> Proof | None:
        proof, self.proof = self.proof, None
        return proof

    def add_panel(self, panel: JobListener) -> None:
        with board_lock:
            if panel in self.panels:
                self.panels.remove(panel)
            self.panels.appendleft(panel)


# Keyed by store and name, because re-running a cell builds a new `Sweep` that must be able to find and stop the run.
# The holdout has its own board, so that no ordinary panel shows its jobs.
_boards: dict[tuple[Path, str, bool], JobBoard] = {}
board_lock = threading.RLock()


def board_of(spec: Spec) -> JobBoard:
    return _boards.setdefault((spec.store, spec.name, spec.is_holdout), JobBoard())


class Activity:
    """A job in progress. Wait for it inside a `with` block, call `tick` while waiting, and then set `outcome`.

    Args:
        blocking: Whether a cell is waiting for the job, in which case the kernel receives no clicks.
    """

    def __init__(self, job: Job, *, blocking: bool = False) -> None:
        self.job, self.blocking = job, blocking
        self._board = board_of(job.run.state.spec)
        self.outcome: Any = None
        self._rates: dict[str, str] = {}
        self._next_rates_at, self._rated_rows = 0.0, 0
        with board_lock:
            self._board.running.append(self)

    def rates(self, settings: Settings) -> dict[str, str]:
        """Return each arm's provisional metric value and count, throttled to a small share of the run's time."""
        now, started, run = monotonic(), thread_time(), self.job.run
        progress = run.progress()
        # No row changes while a round is out, which may be for a day.
        if progress.batch and progress.done == self._rated_rows:
            return self._rates
        if run.purpose == "run" and now >= self._next_rates_at and any(row.call for row in run.state.rows):
            self._rated_rows = progress.done
            with suppress(OryxError):  # A column may be missing until more rows are in.
                framed = to_frame(run.state.table)
                partial_settings = Settings(
                    metric=settings.metric, facts=RunInfo(added=framed.added, parts=framed.parts)
                )
                if measure := ResultData(framed.df, partial_settings).main:
                    self._rates = {
                        arm: f"{scale_of(measure).value(estimate.value)} (provisional, {estimate.n:,} scored)"
                        for arm, estimate in measure.estimates.items()
                        if estimate.n
                    }
            # Use CPU time, because most of the wall-clock time is spent waiting for the run's threads.
            self._next_rates_at = now + _RATES_DELAY_FACTOR * (thread_time() - started)
        return self._rates

    def tick(self) -> None:
        for panel in list(self._board.panels):
            panel.on_progress()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        outcome = self.outcome if error is None else getattr(error, "result", None)
        with board_lock:
            self._board.running.remove(self)
            summary = self._board.last = _summarize(self.job, outcome, error)
            for panel in list(self._board.panels):
                panel.on_finish(summary, outcome, self.job)
        if error is None and self.job.afterwards:
            self.job.afterwards()
