"""What the gate asks of a verdict that reads a preference."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences.figures import EVEN, deciding_preference, gating_preferences
from oryxnb._analysis.preferences.rules import OnMatchup, PreferenceLabelsDisagree, PreferenceLoss
from oryxnb._analysis.verdict.findings import Finding
from oryxnb._core.errors import SetupError


@dataclass(frozen=True, kw_only=True)
class PreferenceLossNotRuledOut(OnMatchup):
    margin: float


@dataclass(frozen=True, kw_only=True)
class HiddenPreferenceLoss(OnMatchup):
    """An arm that would lose to the baseline if its unmeasured pairs were losses."""

    pairs: int


def regresses(found: Finding) -> bool:
    """Whether a finding says that an arm loses on a preference that can fail the gate, by the judge or by people."""
    loses = isinstance(found, PreferenceLoss) or (isinstance(found, PreferenceLabelsDisagree) and found.loses)
    return loses and found.level == "serious"


def beyond_margin(data: ResultData, margin: float | None) -> Iterator[Finding]:
    """The arms whose score is not shown to be within `margin` of even. People's correction is held to it too."""
    if margin is None or data.picked or (preference := deciding_preference(data)) is None:
        return
    if margin >= EVEN:
        raise SetupError(f"A margin of {margin:g} would let any preference through. Write two points as 0.02.")
    for judged in preference.deciding:
        for matchup in filter(None, (judged, preference.labelled_for(judged))):
            if matchup.loser != matchup.arm and matchup.score.low < EVEN - margin:
                yield PreferenceLossNotRuledOut(
                    arm=matchup.arm, versus=matchup.versus, metric=preference.name, score=matchup.score, margin=margin
                )
                break


def hidden_losses(data: ResultData) -> Iterator[Finding]:
    judged = [each for each in gating_preferences(data) if each.has_judge and data.baseline is not None]
    for preference, matchup in ((each, matchup) for each in judged for matchup in each.deciding):
        worst, lost = preference.pessimistic(matchup)
        if worst.loser == matchup.arm != matchup.loser:
            yield HiddenPreferenceLoss(
                arm=matchup.arm,
                versus=matchup.versus,
                metric=preference.name,
                score=matchup.score,
                pairs=int(lost.sum()),
            )
