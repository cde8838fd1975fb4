"""Rules that only the gate applies: losses to the baseline that are neither shown nor ruled out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from oryxnb._core.errors import SetupError
from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.phrases import difference_text, listed_arms, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count, percent
from oryxnb._verdict.contests import Contest, about, by_labels, gating_contests, main_contest
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import EVEN, PreferenceMeasure, matchup_score
from oryxnb._verdict.preferences.preference_text import score_text
from oryxnb._verdict.rules.sample import FEW_CLUSTERS
from oryxnb._verdict.rules.unscored import unscored_fields


@dataclass(frozen=True, kw_only=True)
class LossNotRuledOut(Finding):
    comparison: Comparison
    margin: float

    def sentence(self, data: ResultData) -> str:
        if self.of_preference:
            loss = f"a score under {percent(EVEN - self.margin)} against {data.title(self.versus)}"
            gap = score_text(matchup_score(self.comparison))
        else:
            scale = scale_of(self.measure(data))
            loss, gap = (
                f"a loss of more than {scale.gap(self.margin)}",
                difference_text(scale, self.comparison.difference),
            )
        return f"For {data.title(self.arm)}, {loss} on {self.metric} is not ruled out: {gap}."


def _may_lose(comparison: Comparison, contest: Contest, margin: float) -> bool:
    # A preference's margin is on its score, which moves half as far as the difference.
    factor = 0.5 if isinstance(contest, PreferenceMeasure) else contest.metric.direction
    ends = (factor * end for end in (comparison.difference.low, comparison.difference.high))
    return not comparison.untested and min(ends) < -margin


def _held_to_margin(contest: Contest, judged: Comparison) -> list[Comparison]:
    """A metric's corrected difference replaces the judge's, if it is in the same unit. A preference must pass both."""
    if (corrected := by_labels(contest, judged)) is None:
        return [judged]
    if isinstance(contest, PreferenceMeasure):
        return [judged, corrected]
    labels = correction_of(contest)
    return [corrected if labels and labels.same_scale else judged]


def beyond_margin(data: ResultData, margin: float | None) -> Iterator[Finding]:
    """The margin is in the unit of the first metric, or on the score of the preference that decides."""
    if margin is None or (contest := main_contest(data)) is None:
        return
    what, most = ("preference", EVEN) if isinstance(contest, PreferenceMeasure) else ("rate", 1)
    if contest.is_rate and margin >= most:
        raise SetupError(f"A margin of {margin:g} would let any {what} through. Write two points as 0.02.")
    for judged in (each for each in contest.comparisons if not each.worse):
        if doubtful := [each for each in _held_to_margin(contest, judged) if _may_lose(each, contest, margin)]:
            yield LossNotRuledOut(**about(contest, judged), comparison=doubtful[0], margin=margin)


@dataclass(frozen=True, kw_only=True)
class HiddenLoss(Finding):
    """An arm that would fail the gate if its unscored rows had failed, and those of the baseline had passed."""

    rows: int

    def sentence(self, data: ResultData) -> str:
        if self.of_preference:
            pairs, versus = count(self.rows, "unmeasured pair"), data.title(self.versus)
            return f"{data.title(self.arm)} has {pairs} on {self.metric}, which could hide a loss to {versus}."
        rows = count(self.rows, "unscored row")
        arms = self.arms or (str(self.arm),)
        have, whose = "has" if len(arms) == 1 else "have", "" if arms == (self.arm,) else f" of {data.title(self.arm)}"
        return f"{listed_arms(data, arms)} {have} {rows} on {self.metric}, which could hide a regression{whose}."


def hidden_losses(data: ResultData, margin: float | None) -> Iterator[Finding]:
    """For rates and the first metric. A failed call does not show how its time or cost would have compared."""
    if data.baseline is None:
        return
    for contest in (each for each in gating_contests(data) if each.is_rate or each is data.main):
        for comparison in (each for each in contest.comparisons if not each.untested):
            worst, unscored = contest.pessimistic(comparison)
            past_margin = margin is not None and unscored.any() and _may_lose(worst, contest, margin)
            nothing_paired = not comparison.difference.n_clusters
            if worst.worse or (contest is main_contest(data) and (past_margin or nothing_paired)):
                yield HiddenLoss(**unscored_fields(contest, comparison.arm, comparison.versus, unscored))


@dataclass(frozen=True, kw_only=True)
class LossIfIndependent(Finding):
    """A regression but for a few clusters that nobody named, and that may be no clusters at all."""

    key: str

    def sentence(self, data: ResultData) -> str:
        return (
            f"{data.title(self.arm)} regresses on {self.metric} if the cases are independent, and not clearly if those"
            f" that share their {self.key} rise and fall together. Say which: cluster=False, or cluster={self.key!r}."
        )


def losses_if_independent(data: ResultData) -> Iterator[Finding]:
    if data.baseline is None or not (data.shared_input and data.cluster) or data.n_clusters >= FEW_CLUSTERS:
        return
    for measure in ResultData(data.df, replace(data.settings, cluster=False)).deciding:
        for comparison in (each for each in measure.comparisons if each.worse):
            yield LossIfIndependent(arm=comparison.arm, metric=measure.metric.label, key=data.cluster)
