"""An arm's gain on one side of a holdout, and the sentences that set it beside the other side's."""

import math
from collections.abc import Iterator

from oryxnb._core.run_info import Gain
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import scale_of
from oryxnb._ui.numbers import percent
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import Contest, main_contest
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
    contest = main_contest(assessment.data)
    if contest is None or (figure := _figure(contest, arm, versus)) is None or not math.isfinite(figure[0]):
        return None
    is_better = any(c.better and (c.arm, c.versus) == (arm, versus) for c in contest.comparisons)
    is_blocked = any(finding.blocks and finding.arm in (None, arm) for finding in assessment.findings)
    return Gain(
        arm=arm,
        versus=versus,
        metric=contest.name,
        value=figure[0],
        text=figure[1],
        shown=is_better and not is_blocked,
        run_id=assessment.data.facts.run_id,
    )


def holdout_sentences(assessment: Assessment) -> Iterator[str]:
    """End a conclusion with the other side's figures and, on the holdout, with how often it has been used."""
    data, contest = assessment.data, main_contest(assessment.data)
    if (holdout := data.facts.withheld) is None:
        return
    for gain in (gain for gain in holdout.gains if contest and gain.metric == contest.name):
        assert contest is not None
        if holdout.uses:
            here = _figure(contest, gain.arm, gain.versus)
            yield f"That is {here[1] if here else 'not measured'} here, against {gain.text} on the working cases."
        elif gain.versus is None:
            yield f"On the holdout it scores {gain.text}."
        else:
            verb = "confirms" if gain.shown else "does not confirm"
            yield f"The holdout {verb} a win for {data.title(gain.arm)} over {data.title(gain.versus)}: {gain.text}."
    if holdout.uses:
        yield f"The holdout has been used {({1: 'once', 2: 'twice'}).get(holdout.uses, f'{holdout.uses:,} times')}."
