"""Rules on metrics that are unmeasured, are saturated, have a moved denominator, or flip between repeats."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import power
from oryxnb._ui.numbers import NOT_MEASURED, percent
from oryxnb._ui.phrases import format_list
from oryxnb._verdict.contests import Contest, contest_fields
from oryxnb._verdict.findings import Finding, GateEffect
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure, preferences


@dataclass(frozen=True, kw_only=True)
class NotMeasured(Finding):
    """`absent` names a column that the run never filled, and `why` is the cause, if known."""

    preference_kind: ClassVar[str] = "preference_not_measured"

    absent: str | None
    why: str | None = None

    def sentence(self, data: ResultData) -> str:
        why = self.why or (f"nothing has filled the column {self.absent}" if self.absent else "no row has a value")
        where = f" for {data.title(self.arm)}" if self.arm else ""
        return f"{self.metric} is {NOT_MEASURED}{where}: {why.rstrip('.')}."

    def obstacle(self, data: ResultData) -> str:
        where = f" for {data.title(self.arm)}" if self.arm else ""
        return f"{self.metric} is not measured{where}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "undecided"


def _why_unmeasured(measure: Measure, arms: list[str]) -> str | None:
    data, statistic = measure.data, measure.metric.statistic
    if statistic and all(measure.estimator.known[data.arms.index(arm)].any() for arm in arms):
        return statistic.why_empty()
    return next((info.why_declined for info in data.evaluators_of(measure.metric) if info.why_declined), None)


def _not_measured(contest: Contest, arms: list[str], absent: str | None, why: str | None) -> Iterator[Finding]:
    # An arm that was never measured could be the best, so it blocks a win for every other arm.
    blocks = contest.decides if isinstance(contest, PreferenceMeasure) else not contest.is_secondary
    for arm in [None] if len(arms) == len(contest.data.arms) else arms:
        yield NotMeasured(level="serious", blocks=blocks, arm=arm, **contest_fields(contest), absent=absent, why=why)


def unmeasured(data: ResultData) -> Iterator[Finding]:
    for measure in data.deciding:
        lacking = [arm for arm, estimate in measure.estimates.items() if not estimate.n]
        yield from _not_measured(measure, lacking, measure.reading.absent, _why_unmeasured(measure, lacking))
    for preference in preferences(data):
        if not preference.gates:
            continue
        lacking = [rank.arm for rank in preference.ranking if rank.rank is None]
        lacking += [matchup.arm for matchup in preference.comparisons if not matchup.difference.n_clusters]
        yield from _not_measured(preference, list(dict.fromkeys(lacking)), None, "no pair has an answer")


@dataclass(frozen=True, kw_only=True)
class Saturated(Finding):
    value: float
    lone: bool

    def sentence(self, data: ResultData) -> str:
        if self.lone:
            return (
                f"{self.metric} is saturated at {self.value:.0%}: these cases leave no room to improve."
                " Add harder ones."
            )
        where = " in every arm" if len(data.arms) > 1 else ""
        return (
            f"{self.metric} is {self.value:.0%}{where}, so it tells nothing apart. Check the evaluator and the cases."
        )


def saturation(data: ResultData) -> Iterator[Finding]:
    """Warn of a rate of 0% or 100% in every arm, except on picked cases, where that is to be expected."""
    for measure in [] if data.picked else data.deciding:
        values = {estimate.value for estimate in measure.estimates.values()}
        if not measure.is_rate or not measure.ranked or values not in ({0.0}, {1.0}):
            continue
        at_best = values == {float(measure.metric.higher_is_better)}
        acceptable = measure.budget_state(data.arms[0]) != "broken" if measure.metric.budget is not None else at_best
        if measure is data.main or not acceptable:
            lone = len(data.arms) == 1 and at_best
            yield Saturated(level="warning", metric=measure.name, value=values.pop(), lone=lone)


@dataclass(frozen=True, kw_only=True)
class MovedDenominator(Finding):
    """Arms that were measured on different rows. With `by_output`, the outputs decide which rows count."""

    rows: dict[str, int]
    by_output: bool

    def sentence(self, data: ResultData) -> str:
        rows = format_list([f"{data.title(arm)} {rows:,}" for arm, rows in self.rows.items()], 8)
        how = "use the cases in both"
        if self.by_output:
            how = "compare each arm's value on its own rows, since the output decides which rows count"
        return f"The denominator of {self.metric} moved between arms (rows measured: {rows}). Differences {how}."


def moved_denominator(data: ResultData) -> Iterator[Finding]:
    for measure in data.deciding:
        arms = [arm for arm in data.arms if measure.estimates[arm].n and arm not in data.facts.dropped]
        if not arms or measure.metric.is_human_rated or measure.is_secondary:
            continue
        indices = list(map(data.arms.index, arms))
        # The denominator of precision or F1 is expected to vary, so only unscored rows are reported.
        expected = measure.is_rate and measure.metric.statistic is not None
        scored = ~(measure.reading.unscored | measure.reading.undecided)
        rows = data.layout.totals(scored) if expected else measure.estimator.repeats
        # An arm with one row for each case, as a logged one has, is not short of the others' repeats.
        tried = data.layout.totals(data.counted)
        rows = np.where((tried.max(axis=1) == 1)[:, None], rows * tried.max(axis=0), rows)
        if (moved := (rows[indices] != rows[indices[0]]).any(axis=0)).any():
            yield MovedDenominator(
                level="warning",
                metric=measure.name,
                cases=data.case_names_of(moved),
                rows={arm: e.n for arm, e in measure.estimates.items() if arm not in data.facts.dropped},
                by_output=measure.cases_differ_by_arm and not expected,
            )


@dataclass(frozen=True, kw_only=True)
class Repeats(Finding):
    flip_share: float
    pass_k: tuple[float, ...]

    def sentence(self, data: ResultData) -> str:
        last = len(self.pass_k)
        rates = [f"pass^{k} {percent(value)}" for k, value in enumerate(self.pass_k, 1) if k <= 4 or k == last]
        return (
            f"In {data.title(self.arm)}, {percent(self.flip_share)} of cases flip between repeats; {', '.join(rates)}."
        )


def repeats(data: ResultData) -> Iterator[Finding]:
    if (measure := data.main) is None or not measure.is_pass_rate:
        return
    for arm, means, tries in zip(data.arms, measure.grid.means, measure.grid.repeats, strict=True):
        if (tries > 1).any():
            passes = np.round(np.nan_to_num(means if measure.metric.higher_is_better else 1 - means) * tries)
            flipped = (passes > 0) & (passes < tries)
            yield Repeats(
                arm=arm,
                metric=measure.name,
                cases=data.case_names_of(flipped),
                flip_share=float(flipped.sum() / (tries > 1).sum()),
                pass_k=tuple(power.pass_hat_k(passes, tries)),
            )
