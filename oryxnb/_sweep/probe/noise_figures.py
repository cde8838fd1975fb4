"""The figures of a noise probe, each with how it was obtained, and their text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Literal

from markupsafe import Markup

from oryxnb._stats import noise
from oryxnb._sweep.bill_text import format_duration
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count, money, percent

State = Literal["measured", "unmeasured", "insufficient_samples", "failed", "estimated", "not_applicable"]

# Indexed by output, then by judgement, then by column. A judgement that gave no result is empty.
Observations = Sequence[Sequence[Mapping[str, Any]]]


@dataclass(frozen=True)
class Figure:
    """A value, which is None unless the state is "measured" or "estimated"."""

    value: float | None
    state: State


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True, repr=False)
class Noise:
    """The fields of `oryxnb.JudgeProbe`, which documents them."""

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


def compute_figures(observations: Observations, column: str, *, tried: bool, cases: int) -> dict[str, Figure]:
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


def _title(probe: Noise) -> str:
    return f"Noise of {probe.column}: {count(probe.outputs, 'output')}, each judged {count(probe.repeats, 'time')}"


def probe_conclusion(probe: Noise) -> str:
    noise, flip_rate = probe.difference_noise, probe.flip_rate.value
    if noise.value is None:
        why = {
            "failed": "every judgement failed",
            "not_applicable": "it answers in words, and not with a score or a pass or fail",
            "insufficient_samples": "no output was judged twice",
        }.get(noise.state, "no judgement has been made")
        return f"The noise of {probe.column} is unknown: {why}."
    if not noise.value:
        return f"{probe.column} never changed its answer on the {count(probe.outputs, 'output')} that it judged again."
    scale = Scale(probe.is_rate)
    if probe.is_rate and flip_rate is not None:
        behaviour = f"changes its answer on {percent(flip_rate)} of outputs"
    else:
        behaviour = f"varies by about {scale.value(probe.output_sd.value or 0)} on one output"
    return (
        f"{probe.column} {behaviour}, which moves a difference between two arms over {count(probe.cases, 'case')} by "
        f"about {scale.gap(noise.value)}; the verdict's intervals already allow for that."
    )


def _rows(probe: Noise) -> list[tuple[str, str, str]]:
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


def probe_text(probe: Noise) -> str:
    rows = [f"  {name:<21} {value:>10}  {meaning}".rstrip() for name, value, meaning in _rows(probe)]
    return "\n".join([probe_conclusion(probe), _title(probe), *rows, *probe.warnings])


def probe_html(probe: Noise) -> Markup:
    return render_html(
        "probe", conclusion=probe_conclusion(probe), title=_title(probe), rows=_rows(probe), warnings=probe.warnings
    )
