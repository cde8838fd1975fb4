"""Rules on differences between arms: regressions, and differences that are not settled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import difference_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import power
from oryxnb._ui.numbers import count, percent
from oryxnb._ui.phrases import join_phrases
from oryxnb._verdict.contests import Contest, contest_fields, contests, corrected_comparison, main_contest
from oryxnb._verdict.findings import Finding, GateEffect, Level, is_attainable
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure, matchup_score
from oryxnb._verdict.preferences.preference_text import span_text

_MAX_REPEATS = 10


@dataclass(frozen=True, kw_only=True)
class Regression(Finding):
    preference_kind: ClassVar[str] = "preference_loss"

    comparison: Comparison

    def sentence(self, data: ResultData) -> str:
        arm, versus = data.title(self.arm), data.title(self.versus)
        if self.of_preference:
            score = matchup_score(self.comparison)
            figures = f"{percent(score.value)} where 50% is even, 95% interval {span_text(score)}"
            return f"{arm} loses to {versus} on {self.metric}, scoring {figures}."
        gap = difference_text(scale_of(self.measure(data)), self.comparison.difference)
        within = ", though within its budget" if self.level == "note" else ""
        return f"{arm} regresses against {versus} on {self.metric}{within}: {gap}."

    def obstacle(self, data: ResultData) -> str:
        return f"{data.title(self.arm)} loses to {data.title(self.versus)}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return loss_effect(self, data)


def loss_effect(finding: Finding, data: ResultData) -> GateEffect:
    """A loss to the baseline fails the gate, unless the cases were picked or the preference only warns."""
    only_warns = finding.of_preference and finding.level != "serious"
    return None if data.baseline is None or data.picked or only_warns else "fail"


def _regression_level(contest: Contest, arm: str) -> Level:
    if isinstance(contest, PreferenceMeasure):
        return "serious" if contest.gates else "warning"
    if contest is contest.data.main or (contest.is_secondary and contest.data.baseline is not None):
        return "serious"
    return "note" if contest.budget_state(arm) == "held" else "warning"


def _against_rivals(preference: PreferenceMeasure) -> list[Comparison]:
    """Return the leading arm's matchups with every arm that could be chosen instead."""
    data = preference.data
    leader = preference.leader if preference.decides else data.leader
    rivals = [arm for arm in data.arms if not data.broken_budgets(arm)]
    return [matchup for rival in rivals if leader and (matchup := preference.between(leader, rival))]


def regressions(data: ResultData) -> Iterator[Finding]:
    for contest in (*contests(data), *data.deciding_fields):
        comparisons, blocks = contest.comparisons, False
        if isinstance(contest, PreferenceMeasure) and data.baseline is None:
            # Preferences can be cyclic, so a leader that beats the runner-up may still lose to another arm.
            comparisons, blocks = _against_rivals(contest), contest.decides
        for comparison in (c for c in comparisons if c.worse):
            yield Regression(
                level=_regression_level(contest, comparison.arm),
                blocks=blocks,
                **contest_fields(contest, comparison),
                cases=contest.lost_cases(comparison),
                comparison=comparison,
            )


@dataclass(frozen=True, kw_only=True)
class Undecided(Finding):
    """A difference that is not significant, and how much more data would settle it."""

    preference_kind: ClassVar[str] = "preference_undecided"

    comparison: Comparison
    detectable: float | None
    more_cases: int | None
    repeats: int | None

    def sentence(self, data: ResultData) -> str:
        on = f" on {self.metric}" if data.settings.beside else ""
        parts = [f"{data.title(self.arm)} against {data.title(self.versus)} is not settled{on}."]
        if not (self.comparison.difference.spans_zero or self.comparison.discounted):
            test = "the sequential test" if data.facts.sequential else "Holm's adjustment for several comparisons"
            parts.append(
                f"Its interval excludes {'50%' if self.of_preference else 'zero'}, but it does not pass {test}."
            )
        parts.append(self._matchup_advice() if self.of_preference else self._metric_advice(self.measure(data)))
        return " ".join(parts)

    def _metric_advice(self, measure: Measure) -> str:
        """Say how much data would settle the difference or, if that is unrealistic, how large it can be."""
        difference, scale = self.comparison.difference, scale_of(measure)
        options = []
        if self.repeats and self.repeats <= _MAX_REPEATS:
            options.append(f"{self.repeats} repeats")
        if self.more_cases and is_attainable(self.more_cases, difference.n_clusters):
            new = f", from new values of {cluster}," if (cluster := measure.data.cluster) else ""
            options.append(f"about {count(self.more_cases, 'more case')}{new}")
        widest = max(abs(difference.low), abs(difference.high))
        if not options and math.isfinite(widest) and not (measure.is_share and widest >= 1):
            where = " on the rows that were scored" if measure.missing.any() else ""
            return f"Any difference{where} is under {scale.gap_at_most(widest)}."
        if not options:
            return "These cases are too few to say how large a difference there may be."
        remedy = join_phrases(options, "or")
        text = f"{remedy[0].upper()}{remedy[1:]} would probably settle a difference this size."
        if self.detectable is None or (measure.is_share and self.detectable >= 1):
            return text
        return f"{text} This sample could detect {scale.gap(self.detectable)}."

    def _matchup_advice(self) -> str:
        score = matchup_score(self.comparison)
        if self.more_cases and is_attainable(self.more_cases, score.cases):
            return f"About {count(self.more_cases, 'more case')} would probably settle a preference this strong."
        return f"Neither is likely to score over {percent(max(score.high, 1 - score.low))}."


def _undecided_finding(contest: Contest, comparison: Comparison) -> Undecided:
    cases, variance, within = contest.spread(comparison)
    variance, within = (part * power.variance_factor(comparison.tries) for part in (variance, within))
    delta, rate = comparison.gain, contest.is_rate
    detectable = more = repeats = None
    if not math.isnan(variance) and (rate or variance > 0):
        # Zero observed variance does not prove that the arms always agree, so add the interval's two pseudo-cases.
        detectable = power.detectable_difference(cases, variance or 2 / (cases + 2), rate=rate)
        if abs(delta) > 0:
            needed = power.cases_needed(delta, variance) if rate else power.cases_needed_for_mean(delta, variance)
            more = max(needed - cases, 1)
            factor = power.repeats_factor(delta, cases, variance, within, rate=rate)
            if factor and isinstance(contest, Measure):
                arms = [contest.data.arms.index(arm) for arm in (comparison.arm, comparison.versus)]
                current = int(contest.grid.repeats[arms].max())
                repeats = max(math.ceil(factor * current), current + 1)
    return Undecided(
        **contest_fields(contest, comparison),
        comparison=comparison,
        detectable=detectable,
        more_cases=more,
        repeats=repeats,
    )


def undecided(data: ResultData) -> Iterator[Finding]:
    """Report unsettled differences, except where labels correct the judge and so provide the advice."""
    if contest := main_contest(data):
        for comparison in contest.comparisons:
            is_tested = not comparison.untested and comparison.difference.n_clusters
            if is_tested and not comparison.significant and not corrected_comparison(contest, comparison):
                yield _undecided_finding(contest, comparison)
