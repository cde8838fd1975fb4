"""The figures of a noise probe. Each records how it was obtained, and a missing figure is never reported as 0."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Literal

from oryxnb._stats import noise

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
