"""An arm's gain on one side of a holdout, and the sentences that set it beside the other side's."""

import math
from collections.abc import Iterator

from oryxnb._core.run_info import Gain
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import percent
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import Contest, main_contest, ranking_of
from oryxnb._verdict.preferences.preference_measure import matchup_score


def _figure(contest: Contest, arm: str, versus: str | None) -> tuple[float, str] | None:
    """Return the difference from `versus`, the score against it on a preference, or else the arm's own value."""
    if not isinstance(contest, Measure):
        matchup = None if versus is None else contest.between(arm, versus)
        return (score := matchup_score(matchup).value, f"a score of {percent(score)}") if matchup else None
    if versus is None:
        return (value := contest.estimates[arm].value), scale_of(contest).value(value)
    value = contest.estimator.differences(*map(contest.data.arms.index, (arm, versus)))[0].value
    return value, scale_of(contest).difference(value)


def gain_of(assessment: Assessment, arm: str, versus: str | None) -> Gain | None:
    """Return an arm's gain on the metric or preference that decides the verdict, or None if it is not measured."""
    data, contest = assessment.data, main_contest(assessment.data)
    if contest is None or (figure := _figure(contest, arm, versus)) is None or not math.isfinite(figure[0]):
        return None
    compared = [c for c in contest.comparisons if (c.arm, c.versus) == (arm, versus)]
    is_blocked = any(finding.blocks and finding.arm in (None, arm) for finding in assessment.findings)
    is_better = any(c.better for c in compared) and not is_blocked
    return Gain(
        arm=arm,
        versus=versus,
        value=figure[0],
        text=figure[1],
        outcome="better" if is_better else "worse" if any(c.worse for c in compared) else "not settled",
        unchecked=bool(data.facts.unchecked),
        run_id=data.facts.run_id,
    )


def _on_the_holdout(data: ResultData, gain: Gain) -> str:
    arm, versus = data.title(gain.arm), data.title(gain.versus)
    if gain.unchecked:
        outcome = {"better": "was better than", "worse": "was worse than", "not settled": "was not settled against"}
        found = "scored" if gain.versus is None else f"{outcome[gain.outcome]} {versus}:"
        return f"In the last run on the holdout, which has not been checked since, {arm} {found} {gain.text}."
    if gain.versus is None:
        return f"On the holdout, {arm} scores {gain.text}."
    if gain.outcome == "better":
        return f"The holdout confirms a win for {arm} over {versus}: {gain.text}."
    if gain.outcome == "worse":
        return f"On the holdout, {arm} is worse than {versus}: {gain.text}."
    return f"On the holdout, {arm} against {versus} is not settled, at {gain.text}."


def holdout_sentences(data: ResultData) -> Iterator[str]:
    """End a conclusion with the other side's figure and, on the holdout, with how often it has been used."""
    if (holdout := data.facts.withheld) is None:
        return
    gains, contest = {gain.arm: gain for gain in holdout.gains}, main_contest(data)
    gain = next((gains[arm] for arm in ranking_of(data) if arm in gains), None)
    if not holdout.uses:
        yield from [_on_the_holdout(data, gain)] if gain else []
        return
    if gain and contest and (here := _figure(contest, gain.arm, gain.versus)):
        where = "in an unchecked result on" if gain.unchecked else "on"
        yield f"That is {here[1]} here, against {gain.text} {where} the working cases."
    times = {1: "once", 2: "twice"}.get(holdout.uses, f"{holdout.uses:,} times")
    yield f"The holdout has been used {times}."
