"""The wording of a conclusion's claims about a metric or a preference. `conclusion` decides what is claimed."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import difference_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import mark_name, strip_marks, without_prefix
from oryxnb._ui.numbers import count, percent
from oryxnb._ui.phrases import format_list, join_phrases
from oryxnb._verdict.contests import Contest
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure, matchup_score

Claim = Literal["wins", "leads", "ahead", "no lead", "better", "worse", "no difference"]

_METRIC_CLAIMS: dict[Claim, str] = {
    "wins": "{arm} wins, ahead of {versus} by {gap} on {name} {gap_figures}",
    "leads": "{arm} leads {versus} by {gap} on {name} {gap_figures}",
    "ahead": "{arm} is {gap} ahead of {versus} on {name} {gap_figures}",
    "no lead": "the data cannot tell {arm} from {versus} on {name} {figures}",
    "better": "{arm} is better than {versus} by {gap} on {name} {gap_figures}",
    "worse": "{arm} is worse than {versus} by {gap} on {name} {gap_figures}",
    "no difference": "{arm} is not clearly different from {versus} on {name} {figures}",
}
_PREFERENCE_CLAIMS: dict[Claim, str] = {
    "wins": "{arm} wins: {prefers} it to {versus} {figures}",
    "leads": "{prefers} {arm} to {versus} {figures}",
    "ahead": "{arm} is ahead of {versus} {figures}",
    "no lead": "the data does not show that {prefers} {arm} to {versus} {figures}",
    "better": "{arm} beats {versus}: {prefers} it {figures}",
    "worse": "{arm} loses to {versus}, which {prefers} {versus_figures}",
    "no difference": "{arm} is not clearly better or worse than {versus} {figures}",
}


def versus_title(data: ResultData, comparison: Comparison) -> str:
    """Return the title of the `versus` arm. In combined results, that is the same arm or the baseline, earlier."""
    title = data.title(comparison.versus)
    if data.reference != "before" or (earlier := without_prefix(title, "before: ")) == title:
        return title
    return "before" if strip_marks(earlier) == strip_marks(data.title(comparison.arm)) else f"the earlier {earlier}"


def _list_figures(figures: list[str]) -> str:
    return join_phrases(figures) if len(figures) <= 4 else format_list(figures, 3)


@dataclass(frozen=True)
class MetricWords:
    """Formats claims about a metric, each as a sentence with no full stop. `data` supplies the arms' titles."""

    data: ResultData
    contest: Measure

    labels = "the labels"
    # Singular and plural verb forms.
    so_is = "is", "are"
    is_worse = "is worse", "are worse"

    @property
    def name(self) -> str:
        return mark_name(self.contest.name)

    def figures(self, comparison: Comparison) -> str:
        """Return "(90.0% against 60.0%)", or the paired difference if that is based on fewer cases."""
        scale, difference = scale_of(self.contest), comparison.difference
        value, versus_value = (self.contest.estimates[arm].value for arm in (comparison.arm, comparison.versus))
        if math.isclose(value - versus_value, difference.value, rel_tol=1e-9, abs_tol=1e-12):
            return f"({scale.without_per.value(value)} against {scale.value(versus_value)})"
        return f"({difference_text(scale, difference)})"

    def claim(self, claim: Claim, comparison: Comparison) -> str:
        figures = gap_figures = self.figures(comparison)
        if " against " not in figures:
            gap_figures = f"(on the {count(comparison.difference.n_clusters, 'case')} scored in both)"
        return _METRIC_CLAIMS[claim].format(
            arm=self.data.title(comparison.arm),
            versus=versus_title(self.data, comparison),
            name=self.name,
            figures=figures,
            gap=scale_of(self.contest).gap(comparison.difference.value),
            gap_figures=gap_figures,
        )

    def no_arm_differs(self) -> str:
        return f"No arm is clearly different from {self.data.title(self.data.reference)} on {self.name}"

    def arm_behind(self, arm: str) -> str:
        """Format an arm for the list of arms that are behind."""
        return f"{self.data.title(arm)} ({scale_of(self.contest).value(self.contest.estimates[arm].value)})"

    def on_picked_cases(self) -> str:
        data, measure, scale = self.data, self.contest, scale_of(self.contest)
        indices = [index for index, arm in enumerate(data.arms) if measure.estimates[arm].n]
        # One of several combined results may cover all cases, so restrict every arm to the cases that they share.
        shared = np.logical_and.reduce(measure.estimator.known[indices])
        values = {data.arms[index]: float(measure.estimator.statistic(index, shared).value[0]) for index in indices}
        figures = [f"{data.title(arm)} scores {scale.value(value)}" for arm, value in values.items()]
        return f"{_list_figures(figures)} on {self.name}"


@dataclass(frozen=True)
class PreferenceWords:
    """Formats the same claims as `MetricWords`, for a preference."""

    data: ResultData
    contest: PreferenceMeasure

    labels = "people's answers"
    so_is = "does", "do"
    is_worse = "loses", "lose"

    @property
    def name(self) -> str:
        return f"the preference {self.contest.name!r}"

    @property
    def _prefers(self) -> str:
        if not self.contest.has_judge:
            return "people prefer"
        return "the judge prefers" if self.contest.name == "preferred" else f"the judge of {self.contest.name} prefers"

    def figures(self, comparison: Comparison) -> str:
        return f"(a score of {percent(matchup_score(comparison).value)}, where 50% is even)"

    def claim(self, claim: Claim, comparison: Comparison) -> str:
        labelled = self.contest.labelled_for(comparison)
        if claim == "better" and labelled and not labelled.better:
            return f"No clean win: {self.claim('leads', comparison)}"
        return _PREFERENCE_CLAIMS[claim].format(
            arm=self.data.title(comparison.arm),
            versus=versus_title(self.data, comparison),
            prefers=self._prefers,
            figures=self.figures(comparison),
            versus_figures=self.figures(comparison.from_side_of(comparison.versus)),
        )

    def no_arm_differs(self) -> str:
        return f"No arm is clearly better or worse than {self.data.title(self.data.reference)}"

    def arm_behind(self, arm: str) -> str:
        return self.data.title(arm)

    def on_picked_cases(self) -> str:
        figures = [
            f"{self.data.title(matchup.arm)} scores {percent(score.value)} against {self.data.title(matchup.versus)}"
            for matchup in self.contest.comparisons
            if (score := matchup_score(matchup)).cases
        ]
        return f"{_list_figures(figures)}, where 50% is even"


Words = MetricWords | PreferenceWords


def words_for(data: ResultData, contest: Contest) -> Words:
    return MetricWords(data, contest) if isinstance(contest, Measure) else PreferenceWords(data, contest)
