"""`Sweep.probe_judge`: a session whose work is to judge the same outputs again and again."""

import dataclasses
import math
from statistics import fmean
from typing import Any

from oryxnb import _columns
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.noise_figures import Accounting, Figure, Noise, figures
from oryxnb._engine import order, probe
from oryxnb._engine.bill import evaluator_line
from oryxnb._engine.ledger import Ledger, Redo
from oryxnb._engine.run import Run
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._plan import Plan
from oryxnb._render.jinja import sendable, styled
from oryxnb._render.numbers import count
from oryxnb._render.probe import probe_html, probe_text
from oryxnb._session import Job, Session
from oryxnb._store import keys
from oryxnb._store.records import Record

_UNUSABLE = ("UnexpectedModelBehavior", "ValidationError", "JSONDecodeError", "ValueError", "the evaluator returned")
_FEW_OUTPUTS = 5


class JudgeProbe(Noise):
    """How much a judge disagrees with itself. Each figure has a `value` and a `state`.

    Attributes:
        consistency: 1 minus `relative_variability`.
        relative_variability: `pstdev / |mean|` of one output's scores, averaged over outputs. It has no unit.
        flip_rate: The share of outputs whose pass or fail was not unanimous.
        aggregate_sd: The standard deviation, from round to round, of the mean over the sampled outputs.
        noise_ceiling: `oryxnb.noise_ceiling` of the differences between successive judgements.
        accounting: Calls, failures, time and cost, and what a full run would take.
        warnings: What limits these figures, a sentence each.
    """

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values."""
        return dataclasses.asdict(self) | {"warnings": list(self.warnings)}

    def __repr__(self) -> str:
        return sendable(probe_text(self))

    def _repr_html_(self) -> str:
        return styled(probe_html(self))


class Probe:
    """Stands where a `Session` does, so that a probe has the same bill, confirmation and panel as a run."""

    def __init__(self, session: Session, metric: MetricSpec | str | None, outputs: int, repeats: int) -> None:
        for name, value in (("outputs", outputs), ("repeats", repeats)):
            if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= 10_000:
                raise ArgumentError(f"{name}= must be a whole number from 1 to 10,000, not {value!r}.")
        column = metric.column if isinstance(metric, MetricSpec) else metric
        if not isinstance(column, str | None):
            raise SetupError("probe_judge needs a Metric that names its column, or the name of the judge's column.")
        self.spec, self.settings, self.outdated = session.spec, session.settings, session.outdated
        self._session, self._column, self._outputs, self._repeats = session, column, outputs, repeats

    def ledger(self, redo: Redo | None = None) -> Ledger:
        return self.within(self._session.ledger())

    def within(self, whole: Ledger) -> Ledger:
        """The probe's own ledger, out of the sweep's."""
        wanted = [m.column for m in self.settings.judged if isinstance(m.column, str)]
        if self._column is None:
            billed = {scorer.slot.name for scorer in whole.scorers.values() if scorer.billed}
            judged = [column for column in wanted if any(column.startswith(name) for name in billed)]
            self._column = next(iter(judged or ([] if billed else wanted)), None)
        return probe.narrowed(whole, probe.judge_of(whole, self._column), self._outputs, self._repeats)

    def plan(self, ledger: Ledger) -> Plan:
        places = [(row, place) for row in ledger.rows for place in range(len(row.uses))]
        judge = ledger.rows[0].uses[0].name
        line = evaluator_line(ledger, judge, places)
        why = f"{count(len(ledger.rows), 'stored output')}, {count(self._repeats, 'time')} each"
        return Plan(
            name=f"{self.spec.name}: noise probe",
            shape=why,
            baseline=None,
            arms=(),
            evaluators=(dataclasses.replace(line, why=why if line.new else ""),),
            untracked=(),
            warnings=(),
            max_cost=self.spec.max_cost,
            may_stop_early=False,
            root=self.spec.root,
            store=self.spec.store,
            signature=keys.digest([ledger.score_prefix(row, place) for row, place in places], line.new),
        )

    def run(self, ledger: Ledger, *, billed: bool) -> Job | None:
        if not (rows := order.due(ledger, billed=billed)):
            return None
        run = Run(ledger, rows, billed=billed, purpose="probe")
        return Job(run=run, outcome=lambda: self.conclude(ledger, run))

    def check(self, ledger: Ledger) -> Job:
        """Judge one output once, which also shows the price."""
        row = (order.due(ledger, billed=True) or ledger.rows)[0]
        place = next((place for place in range(len(row.uses)) if row.owed(place)), 0)
        once = dataclasses.replace(row, uses=(row.uses[place],), scores=[row.scores[place]])
        return self._session.trial(Run(ledger, [once], billed=True, purpose="probe"), once)

    def result(self, ledger: Ledger) -> JudgeProbe:
        return self.conclude(ledger, None)

    def conclude(self, ledger: Ledger, run: Run | None) -> JudgeProbe:
        judge = ledger.rows[0].uses[0].name
        observations = [probe.observed(judge, row.scores) for row in ledger.rows]
        names = [name for output in observations for judgement in output for name in judgement]
        column = self._column if self._column in names else next(iter(names), self._column or judge)
        records = [record for row in ledger.rows for record in row.scores if record]
        took = self._accounting(ledger, records, run)
        warnings = [detail] if run and run.stopped and (detail := run.stopped[1]) else []
        if untried := len(ledger.rows) * self._repeats - len(records):
            warnings.append(f"{count(untried, 'judgement')} not made yet.")
        if took.failed:
            first = next((record.error for record in records if record.error), "no verdict")
            warnings.append(f"{took.failed} of {took.calls} judgements failed and are left out. First: {first}")
        if len(ledger.rows) < _FEW_OUTPUTS or self._repeats < 3:
            warnings.append("So few judgements can easily miss noise. Probe 10 outputs 5 times, or more.")
        return JudgeProbe(
            judge=judge,
            column=column,
            outputs=len(ledger.rows),
            repeats=self._repeats,
            accounting=took,
            warnings=tuple(warnings),
            **figures(observations, column, tried=bool(records)),
        )

    def _accounting(self, ledger: Ledger, records: list[Record], run: Run | None) -> Accounting:
        good = [record.body for record in records if record.body.get("results")]
        bad = [record.body for record in records if not record.body.get("results")]
        retried = [seconds for record in records for seconds in record.body.get("retried", ())]
        measured = [record.body.get("metrics", {}).get(_columns.COST) for record in records]
        prices = [price for price in measured if price is not None]
        declared = ledger.scorers[ledger.rows[0].uses[0].scorer].slot.declared_cost
        price, unknown = fmean(prices) if prices else declared, Figure(None, "unmeasured")
        latency = fmean(body["duration"] for body in good) if good else None
        rounds = math.ceil(self.spec.calls / self.spec.concurrency)
        return Accounting(
            calls=len(records),
            new_calls=len(run.clerk.made) if run else 0,
            succeeded=len(good),
            failed=len(bad),
            unparseable=sum("error" not in b or any(word in b["error"][:60] for word in _UNUSABLE) for b in bad),
            retries=len(retried),
            latency_s=Figure(latency, "measured") if good else Figure(None, "failed" if records else "unmeasured"),
            failed_time_s=Figure(sum(retried) + sum(b["duration"] for b in bad), "measured") if records else unknown,
            cost=unknown
            if price is None or not records
            else Figure(price * len(records), "measured" if len(prices) == len(records) else "estimated"),
            projected_time_s=unknown if latency is None else Figure(latency * rounds, "estimated"),
            projected_cost=unknown if price is None else Figure(price * self.spec.calls, "estimated"),
        )
