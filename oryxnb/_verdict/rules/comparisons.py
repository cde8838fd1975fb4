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
from oryxnb._ui.phrases import joined
from oryxnb._verdict.contests import Contest, about, by_labels, contests, main_contest
from oryxnb._verdict.findings import Finding, GateEffect, Level, followable
from oryxnb._verdict.preferences.figures import PreferenceMeasure, matchup_score
from oryxnb._verdict.preferences.preference_text import span_text

_MOST_REPEATS = 10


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
    """A loss to the baseline fails the gate, unless the cases were picked or it is on a preference that only warns."""
    only_warns = finding.of_preference and finding.level != "serious"
    return None if data.baseline is None or data.picked or only_warns else "fail"


def _regression_level(contest: Contest, arm: str) -> Level:
    if isinstance(contest, PreferenceMeasure):
        return "serious" if contest.gates else "warning"
    if contest is contest.data.main or (contest.is_beside and contest.data.baseline is not None):
        return "serious"
    return "note" if contest.budget_state(arm) == "held" else "warning"


def _against_rivals(preference: PreferenceMeasure) -> list[Comparison]:
    """The leading arm's matchups with every arm that could be chosen in its place."""
    data = preference.data
    leader = preference.leader if preference.decides else data.leader
    rivals = [arm for arm in data.arms if not data.breaks(arm)]
    return [found for rival in rivals if leader and (found := preference.between(leader, rival))]


def regressions(data: ResultData) -> Iterator[Finding]:
    for contest in contests(data):
        comparisons, blocks = contest.comparisons, False
        if isinstance(contest, PreferenceMeasure) and data.baseline is None:
            # Preferences can run in a circle, so a leader that beats the runner-up may still lose to another arm.
            comparisons, blocks = _against_rivals(contest), contest.decides
        for comparison in (each for each in comparisons if each.worse):
            yield Regression(
                level=_regression_level(contest, comparison.arm),
                blocks=blocks,
                **about(contest, comparison),
                cases=contest.lost_cases(comparison),
                comparison=comparison,
            )


@dataclass(frozen=True, kw_only=True)
class Undecided(Finding):
    """A difference that the data does not settle, and what would."""

    preference_kind: ClassVar[str] = "preference_undecided"

    comparison: Comparison
    detectable: float | None
    more_cases: int | None
    repeats: int | None

    def sentence(self, data: ResultData) -> str:
        on = f" on {self.metric}" if data.settings.beside else ""
        parts = [f"{data.title(self.arm)} against {data.title(self.versus)} is not settled{on}."]
        if not self.comparison.difference.spans_zero:
            test = "the sequential test" if data.facts.sequential else "Holm's adjustment for several comparisons"
            parts.append(
                f"Its interval excludes {'50%' if self.of_preference else 'zero'}, but it does not pass {test}."
            )
        known = self._what_is_known_of_matchup() if self.of_preference else self._what_is_known(self.measure(data))
        return " ".join([*parts, known])

    def _what_is_known(self, measure: Measure) -> str:
        """What would settle a difference or, where nobody could get that much data, how large it can be."""
        difference, scale = self.comparison.difference, scale_of(measure)
        cures = []
        if self.repeats and self.repeats <= _MOST_REPEATS:
            cures.append(f"{self.repeats} repeats")
        if self.more_cases and followable(self.more_cases, difference.n_clusters):
            new = f", from new values of {cluster}," if (cluster := measure.data.cluster) else ""
            cures.append(f"about {count(self.more_cases, 'more case')}{new}")
        widest = max(abs(difference.low), abs(difference.high))
        if not cures and math.isfinite(widest) and not (measure.is_rate and widest >= 1):
            where = " on the rows that were scored" * bool(measure.missing.any())
            return f"Any difference{where} is under {scale.gap_at_most(widest)}."
        if not cures:
            return "These cases are too few to say how large a difference there may be."
        cure = joined(cures, "or")
        told = f"{cure[0].upper()}{cure[1:]} would probably settle a difference this size."
        if self.detectable is None or (measure.is_rate and self.detectable >= 1):
            return told
        return f"{told} This sample could detect {scale.gap(self.detectable)}."

    def _what_is_known_of_matchup(self) -> str:
        score = matchup_score(self.comparison)
        if self.more_cases and followable(self.more_cases, score.cases):
            return f"About {count(self.more_cases, 'more case')} would probably settle a preference this strong."
        return f"Neither is likely to score over {percent(max(score.high, 1 - score.low))}."


def _what_would_settle(contest: Contest, comparison: Comparison) -> Undecided:
    (cases, variance, within), delta, rate = contest.spread(comparison), comparison.gain, contest.is_rate
    detectable = more = repeats = None
    if not math.isnan(variance) and (rate or variance > 0):
        # Arms that never disagreed have not shown that they cannot: allow the interval's two extra cases.
        detectable = power.detectable(cases, variance or 2 / (cases + 2), rate=rate)
        if abs(delta) > 0:
            needed = power.cases_needed(delta, variance) if rate else power.cases_needed_for_mean(delta, variance)
            more = max(needed - cases, 1)
            factor = power.repeats_factor(delta, cases, variance, within, rate=rate)
            if factor and isinstance(contest, Measure):
                arms = [contest.data.arms.index(arm) for arm in (comparison.arm, comparison.versus)]
                now = int(contest.grid.repeats[arms].max())
                repeats = max(math.ceil(factor * now), now + 1)
    return Undecided(
        **about(contest, comparison), comparison=comparison, detectable=detectable, more_cases=more, repeats=repeats
    )


def undecided(data: ResultData) -> Iterator[Finding]:
    """Where labels correct a difference, the judge's own figures give no advice."""
    if contest := main_contest(data):
        for comparison in (each for each in contest.comparisons if not by_labels(contest, each)):
            if not comparison.significant and not comparison.untested and comparison.difference.n_clusters:
                yield _what_would_settle(contest, comparison)
