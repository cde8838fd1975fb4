"""The figures of a noise probe. Each says how it was come by, and a missing one is never 0."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Literal

from oryxnb._stats import noise

State = Literal["measured", "unmeasured", "insufficient_samples", "failed", "estimated", "not_applicable"]

# Outputs, then each one's judgements, as results by column. A judgement that gave none is empty.
Observations = Sequence[Sequence[Mapping[str, Any]]]


@dataclass(frozen=True)
class NoiseFigure:
    """A value, which is None unless the state is "measured" or "estimated"."""

    value: float | None
    state: State


@dataclass(frozen=True, kw_only=True)
class Accounting:
    """What a probe's judgements took, those read from the store included.

    Attributes:
        calls: Judgements tried, of which this probe made `new_calls`. Each `succeeded` or `failed`.
        unparseable: Failed judgements in which the judge answered, but with nothing usable.
        retries: Failed attempts that were tried again.
        latency_s: Mean seconds of the successful attempts.
        failed_time_s: Total seconds in failed attempts.
        projected_time_s: What judging every output of the sweep takes at its concurrency.
    """

    calls: int
    new_calls: int
    succeeded: int
    failed: int
    unparseable: int
    retries: int
    latency_s: NoiseFigure
    failed_time_s: NoiseFigure
    cost: NoiseFigure
    projected_time_s: NoiseFigure
    projected_cost: NoiseFigure


@dataclass(frozen=True, kw_only=True, repr=False)
class Noise:
    """`oryxnb.JudgeProbe` documents this."""

    judge: str
    column: str
    outputs: int
    repeats: int
    consistency: NoiseFigure
    relative_variability: NoiseFigure
    flip_rate: NoiseFigure
    aggregate_sd: NoiseFigure
    noise_ceiling: NoiseFigure
    output_sd: NoiseFigure
    difference_noise: NoiseFigure
    cases: int
    is_rate: bool
    accounting: Accounting
    warnings: tuple[str, ...]


def figures(observations: Observations, column: str, *, tried: bool, cases: int) -> dict[str, NoiseFigure]:
    """The noise figures, all from the same judgements. `cases` is the size of the sweep."""
    answers = [judgement for output in observations for judgement in output if judgement]

    def scores(name: str) -> list[list[float]]:
        found = [[float(j[name]) for j in output if isinstance(j.get(name), int | float)] for output in observations]
        return [output for output in found if len(output) > 1]

    def figure(compute: Callable[[list[list[float]]], float], name: str | None) -> NoiseFigure:
        if not answers:
            return NoiseFigure(None, "failed" if tried else "unmeasured")
        if name is None or all(isinstance(answer.get(name), str) for answer in answers):
            return NoiseFigure(None, "not_applicable")
        return (
            NoiseFigure(compute(found), "measured")
            if (found := scores(name))
            else NoiseFigure(None, "insufficient_samples")
        )

    # A judge that gives a score often gives a pass or fail beside it.
    verdicts = [name for answer in answers for name, value in answer.items() if isinstance(value, bool)]
    verdict = column if column in verdicts else next(iter(verdicts), None)
    # Rounds are comparable only over outputs that were judged in every one.
    whole = [output for output in scores(column) if len(output) == len(observations[0])]
    spread = figure(lambda _: stdev(map(fmean, zip(*whole, strict=True))) if whole else 0.0, column)
    return {
        "consistency": figure(lambda found: 1 - noise.relative_variability(found), column),
        "relative_variability": figure(noise.relative_variability, column),
        "flip_rate": figure(noise.flip_rate, verdict),
        "aggregate_sd": NoiseFigure(None, "insufficient_samples")
        if spread.state == "measured" and not whole
        else spread,
        "noise_ceiling": figure(lambda found: noise.noise_ceiling(noise.deltas(found)), column),
        "output_sd": figure(noise.output_sd, column),
        "difference_noise": figure(lambda found: noise.difference_noise(noise.output_sd(found), cases), column),
    }
