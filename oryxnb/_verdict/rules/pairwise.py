"""Rules on a pairwise judge: the pairs that it left unjudged, and its biases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count, percent
from oryxnb._ui.phrases import format_list, shorten_message
from oryxnb._verdict.findings import Finding, Level
from oryxnb._verdict.preferences.preference_measure import EVEN, MeanScore, PreferenceMeasure, preferences
from oryxnb._verdict.preferences.preference_text import score_text, span_text

Cause = Literal["call", "judge", "due"]
_LOW_CONSISTENCY = 0.7
_HIGH_LONGER_RATE = 0.65


@dataclass(frozen=True, kw_only=True)
class PairsUnmeasured(Finding):
    """Pairs that have no answer for the same cause. `first` is the first error."""

    cause: Cause
    pairs: int
    of: int
    first: str | None

    def sentence(self, data: ResultData) -> str:
        why = {
            "call": "one of the two calls gave no output",
            "judge": "the judge crashed, or its answer could not be read. "
            f"First: {shorten_message(self.first or 'no message')}",
            "due": "judging is still due",
        }[self.cause]
        pairs = f"{self.pairs:,} of {count(self.of, 'pair')}"
        return f"NOT JUDGED for {self.metric}: {pairs} ({format_list(self.cases)}), since {why.removesuffix('.')}."


def _unmeasured(preference: PreferenceMeasure) -> Iterator[Finding]:
    pairs = [pair for judged in preference.judgements.values() for pair in judged.pairs]
    for cause in get_args(Cause):
        if lacking := [pair for pair in pairs if pair.unmeasured == cause]:
            yield PairsUnmeasured(
                level="count",
                metric=preference.name,
                cases=tuple(dict.fromkeys(pair.case_name for pair in lacking)),
                cause=cause,
                pairs=len(lacking),
                of=len(pairs),
                first=lacking[0].error,
            )


@dataclass(frozen=True, kw_only=True)
class OrderConsistency(Finding):
    """`cases` are those on which the judge's answer changed with the order of the outputs."""

    consistency: Estimate

    def sentence(self, data: ResultData) -> str:
        share = self.consistency
        text = (
            f"The judge of {self.metric} gives the same answer in both orders for {percent(share.value)} of "
            f"{count(share.n, 'pair')}."
        )
        return text if share.value == 1 else f"{text} Where it does not, the pair's score is the mean of the two."


@dataclass(frozen=True, kw_only=True)
class PositionBias(Finding):
    first_rate: Estimate
    swapped: bool

    def sentence(self, data: ResultData) -> str:
        share = self.first_rate
        side = "first" if share.value > EVEN else "second"
        effect = (
            "Each pair was judged in both orders, so this favours no arm, but it turns real differences into ties."
            if self.swapped
            else "The order was random, so this favours no arm, but it adds noise. swap=True would cancel it."
        )
        return (
            f"The judge of {self.metric} favours the output shown {side}: of its answers that are not ties, "
            f"{percent(share.value)} ({span_text(share)}) are for the first. {effect}"
        )


def _order_bias(preference: PreferenceMeasure) -> Iterator[Finding]:
    consistency, first_rate = preference.habits.consistency, preference.habits.first_rate
    changed = preference.inconsistent_cases
    if first_rate.low > EVEN or first_rate.high < EVEN:
        yield PositionBias(
            level="warning", metric=preference.name, cases=changed, first_rate=first_rate, swapped=bool(consistency.n)
        )
    if consistency.n:
        level: Level = "warning" if consistency.value < _LOW_CONSISTENCY else "note"
        yield OrderConsistency(level=level, metric=preference.name, cases=changed, consistency=consistency)


@dataclass(frozen=True, kw_only=True)
class LengthBias(Finding):
    """The winner's outputs are longer, and the judge favours longer outputs.

    Attributes:
        lengths: The mean length in characters of the winner's outputs, and of the loser's.
        when_not_longer: The winner's score on `cases`, where its output is not the longer one.
    """

    longer_rate: Estimate
    lengths: tuple[float, float]
    when_not_longer: MeanScore

    def sentence(self, data: ResultData) -> str:
        arm, versus = data.title(self.arm), data.title(self.versus)
        arm_length, versus_length = self.lengths
        rest = self.when_not_longer
        if rest.cases:
            detail = (
                f"In the {count(rest.cases, 'case')} where its output is not the longer, it scores {score_text(rest)}."
            )
        else:
            detail = "Its output is always the longer, so these pairs cannot tell quality from length."
        return (
            f"{arm} may win by length: the judge of {self.metric} picks the longer output "
            f"{percent(self.longer_rate.value)} of the time, and {arm} writes {arm_length:,.0f} characters to the "
            f"{versus_length:,.0f} of {versus}. {detail}"
        )


def _length_bias(preference: PreferenceMeasure) -> Iterator[Finding]:
    longer_rate = preference.habits.longer_rate
    if not (longer_rate.value >= _HIGH_LONGER_RATE and longer_rate.low > EVEN):
        return
    for matchup in (c for c in preference.comparisons if c.significant):
        won = matchup.from_side_of(matchup.arm if matchup.better else matchup.versus)
        judged, side = preference.judged(won)
        scores = preference.pair_scores(won)
        measured = ~np.isnan(scores)
        arm_length, versus_length = judged.lengths[measured].mean(axis=0)[::side].tolist()
        if arm_length <= versus_length:
            continue
        equal = np.array([pair.equal for pair in judged.pairs])
        not_longer = measured & ~equal & (side * (judged.lengths[:, 0] - judged.lengths[:, 1]) <= 0)
        yield LengthBias(
            level="warning",
            arm=won.arm,
            versus=won.versus,
            metric=preference.name,
            cases=judged.case_names_of(not_longer),
            longer_rate=longer_rate,
            lengths=(arm_length, versus_length),
            when_not_longer=MeanScore.of(preference.gap(judged.by_case(np.where(not_longer, scores, np.nan)))),
        )


def preference_findings(data: ResultData) -> Iterator[Finding]:
    for preference in preferences(data):
        yield from _unmeasured(preference)
        yield from _order_bias(preference)
        yield from _length_bias(preference)
