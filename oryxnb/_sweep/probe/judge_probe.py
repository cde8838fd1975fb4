"""`Sweep.probe_judge`, which judges the same outputs repeatedly to measure a judge's noise."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, ClassVar, Literal, Self

from oryxnb._core.column_names import OUTPUT_TOKENS
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.run_info import Subset
from oryxnb._engine.plan import order
from oryxnb._engine.plan.approval import ANY_WORK, Approval
from oryxnb._engine.plan.bill import limit_for
from oryxnb._engine.plan.bill_builder import evaluator_line
from oryxnb._engine.run.run import Run
from oryxnb._engine.state import noise_probe
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.record_loader import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.definition import MetricSpec
from oryxnb._stats import noise
from oryxnb._store import keys
from oryxnb._store.work import ScoreRecord
from oryxnb._sweep.bill_text import format_duration
from oryxnb._sweep.plan import Plan
from oryxnb._sweep.session import IndexedSweep, Job, check_job
from oryxnb._sweep.workload import Workload
from oryxnb._ui.jinja import render_html, standalone_html
from oryxnb._ui.numbers import Scale, count, money, percent

_MIN_OUTPUTS = 5

State = Literal["measured", "unmeasured", "insufficient_samples", "failed", "estimated", "not_applicable"]

# Indexed by output, then by judgement, then by column. A judgement that gave no result is empty.
Observations = Sequence[Sequence[Mapping[str, Any]]]


@dataclasses.dataclass(frozen=True)
class Figure:
    """A value, which is None unless the state is "measured" or "estimated"."""

    value: float | None
    state: State


@dataclasses.dataclass(frozen=True, kw_only=True)
class Accounting:
    """The calls, time and cost of a probe's judgements, including those read from the store.

    Attributes:
        calls: Judgements tried, of which this probe made `new_calls`. Each `succeeded` or `failed`.
        unparseable: Failed judgements in which the judge answered, but with nothing usable.
        retries: Failed attempts that were tried again.
        latency_s: Mean seconds of the successful attempts.
        failed_time_s: Total seconds in failed attempts.
        projected_time_s: Seconds to judge every output of the sweep at its concurrency.
    """

    calls: int
    new_calls: int
    succeeded: int
    failed: int
    unparseable: int
    retries: int
    latency_s: Figure
    failed_time_s: Figure
    cost: Figure
    projected_time_s: Figure
    projected_cost: Figure


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class JudgeProbe:
    """How much a judge disagrees with itself. Each figure has a `value` and a `state`.

    Attributes:
        consistency: 1 minus `relative_variability`.
        relative_variability: `pstdev / |mean|` of one output's scores, averaged over outputs. It has no unit.
        flip_rate: The share of outputs whose pass or fail was not unanimous.
        aggregate_sd: The standard deviation, from round to round, of the mean over the sampled outputs.
        noise_ceiling: `oryxnb.noise_ceiling` of the differences between successive judgements.
        output_sd: The standard deviation of one output's scores, pooled over outputs.
        difference_noise: The standard deviation that judge noise gives a difference between two arms over the
            sweep's `cases`. Compare a difference with this, and not with the figures for one output.
        accounting: Calls, failures, time and cost, and what a full run would take.
        warnings: The limitations of these figures, one sentence for each.

    Example:
        >>> import tempfile, oryxnb as ev
        >>> def short(ctx):
        ...     return len(ctx.output) < 3
        >>> sweep = ev.Sweep(str, cases=[{"n": 1}], evaluators=[short], metric="short", store=tempfile.mkdtemp())
        >>> _ = sweep.run(confirm=False)
        >>> sweep.probe_judge(confirm=False).flip_rate
        Figure(value=0.0, state='measured')
    """

    judge: str
    column: str
    outputs: int
    repeats: int
    consistency: Figure
    relative_variability: Figure
    flip_rate: Figure
    aggregate_sd: Figure
    noise_ceiling: Figure
    output_sd: Figure
    difference_noise: Figure
    cases: int
    is_rate: bool
    accounting: Accounting
    warnings: tuple[str, ...]

    @property
    def conclusion(self) -> str:
        """A one-sentence summary of the figures."""
        return escape_unprintable(_conclusion(self))

    def to_dict(self) -> dict[str, Any]:
        """Return every field as JSON values."""
        return dataclasses.asdict(self) | {"warnings": list(self.warnings), "conclusion": self.conclusion}

    def __repr__(self) -> str:
        rows = [f"  {name:<21} {value:>10}  {meaning}".rstrip() for name, value, meaning in _rows(self)]
        return escape_unprintable("\n".join([_conclusion(self), _title(self), *rows, *self.warnings]))

    def _repr_html_(self) -> str:
        html = render_html(
            "probe", conclusion=_conclusion(self), title=_title(self), rows=_rows(self), warnings=self.warnings
        )
        return standalone_html(html)


def _compute_figures(observations: Observations, column: str, *, tried: bool, cases: int) -> dict[str, Figure]:
    """Compute all the noise figures from the same judgements. `cases` is the number of cases in the sweep."""
    answers = [judgement for output in observations for judgement in output if judgement]

    def scores(name: str) -> list[list[float]]:
        values = [[float(j[name]) for j in output if isinstance(j.get(name), int | float)] for output in observations]
        return [output for output in values if len(output) > 1]

    def figure(compute: Callable[[list[list[float]]], float], name: str | None) -> Figure:
        if not answers:
            return Figure(None, "failed" if tried else "unmeasured")
        if name is None or all(isinstance(answer.get(name), str) for answer in answers):
            return Figure(None, "not_applicable")
        if values := scores(name):
            return Figure(compute(values), "measured")
        return Figure(None, "insufficient_samples")

    # A judge that gives a score often gives a pass or fail beside it.
    verdicts = [name for answer in answers for name, value in answer.items() if isinstance(value, bool)]
    verdict = column if column in verdicts else next(iter(verdicts), None)
    # Rounds are comparable only over outputs that were judged in every round.
    complete = [output for output in scores(column) if len(output) == len(observations[0])]
    aggregate_sd = figure(lambda _: stdev(map(fmean, zip(*complete, strict=True))) if complete else 0.0, column)
    if aggregate_sd.state == "measured" and not complete:
        aggregate_sd = Figure(None, "insufficient_samples")
    return {
        "consistency": figure(lambda values: 1 - noise.relative_variability(values), column),
        "relative_variability": figure(noise.relative_variability, column),
        "flip_rate": figure(noise.flip_rate, verdict),
        "aggregate_sd": aggregate_sd,
        "noise_ceiling": figure(lambda values: noise.noise_ceiling(noise.deltas(values)), column),
        "output_sd": figure(noise.output_sd, column),
        "difference_noise": figure(lambda values: noise.difference_noise(noise.output_sd(values), cases), column),
    }


def _format(figure: Figure, format_value: Callable[[float], str]) -> str:
    if figure.value is None:
        return "unknown" if figure.state == "unmeasured" else figure.state.replace("_", " ")
    text = format_value(figure.value)
    return f"{text} (estimated)" if figure.state == "estimated" else text


def _title(probe: JudgeProbe) -> str:
    return f"Noise of {probe.column}: {count(probe.outputs, 'output')}, each judged {count(probe.repeats, 'time')}"


def _conclusion(probe: JudgeProbe) -> str:
    difference, flip_rate = probe.difference_noise, probe.flip_rate.value
    if difference.value is None:
        why = {
            "failed": "every judgement failed",
            "not_applicable": "it answers in words, and not with a score or a pass or fail",
            "insufficient_samples": "no output was judged twice",
        }.get(difference.state, "no judgement has been made")
        return f"The noise of {probe.column} is unknown: {why}."
    if not difference.value:
        return f"{probe.column} never changed its answer on the {count(probe.outputs, 'output')} that it judged again."
    scale = Scale(probe.is_rate)
    if probe.is_rate and flip_rate is not None:
        behaviour = f"changes its answer on {percent(flip_rate)} of outputs"
    else:
        behaviour = f"varies by about {scale.value(probe.output_sd.value or 0)} on one output"
    return (
        f"{probe.column} {behaviour}, which moves a difference between two arms over {count(probe.cases, 'case')} by "
        f"about {scale.gap(difference.value)}; the verdict's intervals already allow for that."
    )


def _rows(probe: JudgeProbe) -> list[tuple[str, str, str]]:
    decimal, usage = "{:.3f}".format, probe.accounting
    calls = (
        f"{usage.new_calls} new, {usage.failed} failed, "
        f"{usage.unparseable} of them unparseable, {usage.retries} retried"
    )
    return [
        ("flip rate", _format(probe.flip_rate, percent), "outputs on which pass or fail was not unanimous"),
        ("consistency", _format(probe.consistency, decimal), "1 minus the relative variability"),
        (
            "relative variability",
            _format(probe.relative_variability, decimal),
            "spread over mean of one output's scores",
        ),
        ("aggregate sd", _format(probe.aggregate_sd, decimal), "of the mean over these outputs, from round to round"),
        ("noise ceiling", _format(probe.noise_ceiling, decimal), "how far one output's score moves when judged again"),
        ("output sd", _format(probe.output_sd, decimal), "of one output's scores"),
        (
            "difference noise",
            _format(probe.difference_noise, decimal),
            f"sd of a difference over {probe.cases:,} cases",
        ),
        ("calls", str(usage.calls), calls),
        ("latency", _format(usage.latency_s, format_duration), "of a successful call"),
        ("time in failed calls", _format(usage.failed_time_s, lambda s: format_duration(s) if s else "none"), ""),
        ("cost", _format(usage.cost, money), ""),
        ("full run, time", _format(usage.projected_time_s, format_duration), "to judge every output once"),
        ("full run, cost", _format(usage.projected_cost, money), ""),
    ]


def _is_unparseable(failed: ScoreRecord) -> bool:
    """Return whether the judge failed because its reply was unusable, rather than because no reply came."""
    if failed.requests:
        return not failed.providers and bool(failed.metrics.get(OUTPUT_TOKENS) or failed.served)
    # No requests were observed, so use the exception: a parse error is a ValueError, and a bad result raises nothing.
    return not failed.raised or not {"ValueError", "UnexpectedModelBehavior"}.isdisjoint(failed.raised)


class Probe:
    """A `Workload` of repeated judgements, so that a probe has the same bill, confirmation and panel as a run."""

    purposes: ClassVar[tuple[str, ...]] = ("probe",)

    def __init__(self, session: Workload[object], metric: MetricSpec | str | None, outputs: int, repeats: int) -> None:
        for name, value in (("outputs", outputs), ("repeats", repeats)):
            if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= 10_000:
                raise ArgumentError(f"{name}= must be a whole number from 1 to 10,000, not {value!r}.")
        column = metric.column if isinstance(metric, MetricSpec) else metric
        if not isinstance(column, str | None):
            raise SetupError("probe_judge needs a Metric that names its column, or the name of the judge's column.")
        self.spec, self.settings = session.spec, session.settings
        self._session, self._column, self._outputs, self._repeats = session, column, outputs, repeats

    def select_cases(
        self, limit: int | None = None, only: Iterable[object] | None = None, selection: Subset | None = None
    ) -> Self:
        """Return the probe unchanged, since it samples its own outputs."""
        return self

    def from_index(self) -> IndexedSweep | None:
        return None

    def verify(self) -> Job | None:
        return None

    def outdated_message(self) -> str | None:
        return self._session.outdated_message()

    def state(self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None) -> SweepState:
        """Build the probe's state from the sweep's state."""
        sweep_state = self._session.state(verify=False)
        metric_columns = [metric.column for metric in self.settings.deciding if isinstance(metric.column, str)]
        if self._column is None:
            billed_names = {evaluator.slot.name for evaluator in sweep_state.evaluators.values() if evaluator.billed}
            judge_columns = [
                column for column in metric_columns if any(column.startswith(name) for name in billed_names)
            ]
            self._column = next(iter(judge_columns or ([] if billed_names else metric_columns)), None)
        preference_names = [prefer.name for prefer in self.spec.preferences]
        if self._column in preference_names or (preference_names and not sweep_state.evaluators):
            raise SetupError(
                "The probe is for a judge of one output. A preference is asked in both orders, "
                "and the consistency in result.preferences() says how often they agree."
            )
        return noise_probe.probe_state(
            sweep_state, noise_probe.judge_of(sweep_state, self._column), self._outputs, self._repeats
        )

    def plan(self, state: SweepState) -> Plan:
        judgements = [(row, position) for row in state.rows for position in range(len(row.evaluators))]
        judge = state.rows[0].evaluators[0].name
        line = evaluator_line(state, judge, judgements)
        shape = f"{count(len(state.rows), 'stored output')}, {count(self._repeats, 'time')} each"
        return Plan(
            name=f"{self.spec.name}: noise probe",
            shape=shape,
            baseline=None,
            arms=(),
            evaluators=(dataclasses.replace(line, why=shape if line.new else ""),),
            untracked=(),
            warnings=(),
            max_cost=self.spec.max_cost,
            may_stop_early=False,
            root=self.spec.root,
            store=self.spec.store,
            signature=keys.digest([state.score_prefix(row, position) for row, position in judgements], line.new),
        )

    def run(self, state: SweepState, approval: Approval) -> Job | None:
        if not (rows := order.due_rows(state, approval)):
            return None
        run = Run(state, rows, approval, purpose="probe")
        return Job(run=run, outcome=lambda: self.result(state, run))

    def check(self, state: SweepState) -> Job:
        """Judge one output once, which also shows the price."""
        row = (order.due_rows(state, ANY_WORK) or state.rows)[0]
        position = next((position for position in range(len(row.evaluators)) if row.needs_score(position)), 0)
        single_row = dataclasses.replace(row, evaluators=(row.evaluators[position],), scores=[row.scores[position]])
        approval = Approval(billed=True, limit=limit_for(self.plan(state).evaluators[0].price))
        return check_job(Run(state, [single_row], approval, purpose="probe"), single_row)

    def finished_result(self, state: SweepState, *, make_current: bool) -> JudgeProbe:
        return self.result(state)

    def result(self, state: SweepState, run: Run | None = None) -> JudgeProbe:
        judge = state.rows[0].evaluators[0].name
        observations = [noise_probe.results_by_column(judge, row.scores) for row in state.rows]
        names = [name for output in observations for judgement in output for name in judgement]
        column = self._column if self._column in names else next(iter(names), self._column or judge)
        records = [record for row in state.rows for record in row.scores if record]
        accounting = self._accounting(state, records, run)
        warnings = [detail] if run and run.stopped and (detail := run.stopped[1]) else []
        if untried := len(state.rows) * self._repeats - len(records):
            warnings.append(f"{count(untried, 'judgement')} not made yet.")
        if accounting.failed:
            first_error = next((record.error for record in records if record.error), "no verdict")
            warnings.append(
                f"{accounting.failed} of {accounting.calls} judgements failed and are left out. First: {first_error}"
            )
        if len(state.rows) < _MIN_OUTPUTS or self._repeats < 3:
            warnings.append("So few judgements can easily miss noise. Probe 10 outputs 5 times, or more.")
        cases = len(self.spec.cases)
        return JudgeProbe(
            judge=judge,
            column=column,
            outputs=len(state.rows),
            repeats=self._repeats,
            accounting=accounting,
            warnings=tuple(warnings),
            cases=cases,
            is_rate=any(isinstance(judgement.get(column), bool) for output in observations for judgement in output),
            **_compute_figures(observations, column, tried=bool(records), cases=cases),
        )

    def _accounting(self, state: SweepState, records: list[ScoreRecord], run: Run | None) -> Accounting:
        succeeded = [record for record in records if record.results]
        failed = [record for record in records if not record.results]
        retry_durations = [seconds for record in records for seconds in record.retried]
        prices = [record.cost for record in records if record.cost is not None]
        declared_cost = state.evaluators[state.rows[0].evaluators[0].evaluator_key].slot.declared_cost
        price = fmean(prices) if prices else declared_cost
        unknown = Figure(None, "unmeasured")
        latency = fmean(record.duration for record in succeeded) if succeeded else None
        no_latency = Figure(None, "failed") if records else unknown
        failed_time = sum(retry_durations) + sum(record.duration for record in failed)
        rounds = math.ceil(self.spec.calls / self.spec.concurrency)
        cost = unknown
        if price is not None and records:
            cost = Figure(price * len(records), "measured" if len(prices) == len(records) else "estimated")
        return Accounting(
            calls=len(records),
            new_calls=len(run.recorder.new_keys) if run else 0,
            succeeded=len(succeeded),
            failed=len(failed),
            unparseable=sum(map(_is_unparseable, failed)),
            retries=len(retry_durations),
            latency_s=Figure(latency, "measured") if succeeded else no_latency,
            failed_time_s=Figure(failed_time, "measured") if records else unknown,
            cost=cost,
            projected_time_s=unknown if latency is None else Figure(latency * rounds, "estimated"),
            projected_cost=unknown if price is None else Figure(price * self.spec.calls, "estimated"),
        )
