"""The conclusion of a verdict that reads a preference."""

from collections.abc import Callable, Iterator, Sequence

from oryxnb._analysis.preferences.figures import Matchup, Preference
from oryxnb._analysis.verdict.findings import Finding
from oryxnb._analysis.verdict.rules import Assessment
from oryxnb._analysis.verdict.sample import PartialSet
from oryxnb._render.numbers import NOT_MEASURED, percent
from oryxnb._render.wording import listed, listed_arms

# Given an arm and the findings in its way, the end of a sentence.
Ending = Callable[[str | None, Sequence[Finding]], str]


def claim(assessment: Assessment, preference: Preference, ending: Ending) -> Iterator[str]:
    """One claim, and then only what a colleague would not leave out."""
    data, measured = assessment.data, [each for each in preference.deciding if each.score.cases]
    if not measured:
        yield f"No result: the preference {preference.name!r} is {NOT_MEASURED}."
    elif data.picked:
        told = [f"{data.title(m.arm)} scores {percent(m.score.value)} against {data.title(m.versus)}" for m in measured]
        obstacles = [found for found in assessment.obstacles if not isinstance(found, PartialSet)]
        yield f"{listed(told, 3)}, where 50% is even{ending(None, obstacles)}"
        yield "Such a set can flatter, so only the full run can name a winner."
    elif data.baseline is not None:
        yield from _against_baseline(assessment, preference, measured, ending)
    else:
        top = measured[0]
        yield _among_equals(assessment, preference, top, ending)
        others = (preference.between(top.arm, arm) for arm in data.arms if arm != top.versus)
        if not top.significant and (behind := [each.versus for each in others if each and each.winner == top.arm]):
            yield f"{listed_arms(data, behind)} {'is' if len(behind) == 1 else 'are'} clearly behind."


def _score(matchup: Matchup) -> str:
    return f"(a score of {percent(matchup.score.value)}, where 50% is even)"


def _who_prefers(preference: Preference) -> str:
    if not preference.has_judge:
        return "people prefer"
    return "the judge prefers" if preference.name == "preferred" else f"the judge of {preference.name} prefers"


def _among_equals(assessment: Assessment, preference: Preference, matchup: Matchup, ending: Ending) -> str:
    data, obstacles, prefers = assessment.data, assessment.obstacles, _who_prefers(preference)
    arm, versus = data.title(matchup.arm), data.title(matchup.versus)
    if assessment.winner:
        return f"{arm} wins: {prefers} it to {versus} {_score(matchup)}{ending(matchup.arm, ())}"
    if matchup.winner == matchup.arm:
        return f"No clean win: {prefers} {arm} to {versus} {_score(matchup)}{ending(matchup.arm, obstacles)}"
    if matchup.winner is not None:
        why = "breaks a guardrail" if data.breaks(matchup.versus) else "does worse against the other arms"
        return f"No clean win: {prefers} {versus} to {arm} {_score(matchup.seen_by(matchup.versus))}, but it {why}."
    if (labelled := preference.labelled_for(matchup)) and labelled.winner:
        return f"No clean win: the judge does not tell {arm} from {versus} {_score(matchup)}, but people's answers do."
    return (
        f"No winner: the data does not show that {prefers} {arm} to {versus} {_score(matchup)}{ending(None, obstacles)}"
    )


def _against_baseline(
    assessment: Assessment, preference: Preference, matchups: list[Matchup], ending: Ending
) -> Iterator[str]:
    data, prefers = assessment.data, _who_prefers(preference)
    blocking = [found for found in assessment.findings if found.blocks and found.arm not in data.yardsticks]
    blocked = {found.arm for found in blocking}
    best_first = sorted(matchups, key=lambda each: (each.arm in blocked, -each.score.value))
    wins = [each for each in best_first if each.winner == each.arm]
    losses = sorted((each for each in matchups if each.loser == each.arm), key=lambda each: each.score.value)
    lead = (wins or losses or best_first)[0]
    arm, baseline = data.title(lead.arm), data.title(lead.versus)
    if wins and (labelled := preference.labelled_for(lead)) and labelled.winner != lead.arm:
        yield f"No clean win: {prefers} {arm} to {baseline} {_score(lead)}{ending(lead.arm, blocking)}"
    elif wins:
        yield f"{arm} beats {baseline}: {prefers} it {_score(lead)}{ending(lead.arm, blocking)}"
    elif losses:
        yield f"{arm} loses to {baseline}, which {prefers} {_score(lead.seen_by(lead.versus))}{ending(None, blocking)}"
    elif len(matchups) == 1:
        yield f"{arm} is not clearly better or worse than {baseline} {_score(lead)}{ending(None, blocking)}"
    else:
        yield f"No arm is clearly better or worse than {baseline}{ending(None, blocking)}"
    if also := [each.arm for each in wins[1:] if each.arm not in blocked]:
        yield f"So {'does' if len(also) == 1 else 'do'} {listed_arms(data, also)}."
    if worse := [each.arm for each in losses if each is not lead]:
        yield f"{listed_arms(data, worse)} {'loses' if len(worse) == 1 else 'lose'}{'' if wins else ' too'}."
