"""An arm's gain on one side of a holdout, and the sentences that set it beside the other side's."""

import math
from collections.abc import Iterator, Sequence

from oryxnb._core.run_info import Gain
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import percent
from oryxnb._verdict.contests import Contest, main_contest
from oryxnb._verdict.findings import Finding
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


def gain_of(data: ResultData, findings: Sequence[Finding], arm: str, versus: str | None) -> Gain | None:
    """Return an arm's gain on the metric or preference that decides the verdict, or None if it is not measured."""
    contest = main_contest(data)
    if contest is None or (figure := _figure(contest, arm, versus)) is None or not math.isfinite(figure[0]):
        return None
    is_better = any(c.better and (c.arm, c.versus) == (arm, versus) for c in contest.comparisons)
    is_blocked = any(finding.blocks and finding.arm in (None, arm) for finding in findings)
    return Gain(
        arm=arm,
        versus=versus,
        metric=contest.name,
        value=figure[0],
        text=figure[1],
        shown=is_better and not is_blocked,
        unchecked=bool(data.facts.unchecked),
        run_id=data.facts.run_id,
    )


def confirmations(data: ResultData) -> list[Gain]:
    """Return a working result's gains on the holdout, unless its metric has been redefined since."""
    holdout, contest = data.facts.withheld, main_contest(data)
    if holdout is None or holdout.uses or contest is None:
        return []
    figures = ((gain, _figure(contest, gain.arm, gain.versus)) for gain in holdout.gains if gain.metric == contest.name)
    return [gain for gain, figure in figures if figure and math.isclose(figure[0], gain.beside or 0, abs_tol=1e-12)]


def holdout_sentences(data: ResultData) -> Iterator[str]:
    """End a conclusion with the other side's figures and, on the holdout, with how often it has been used."""
    for gain in confirmations(data):
        if gain.versus is None:
            yield f"On the holdout it scores {gain.text}."
        else:
            verb = "confirms" if gain.shown else "does not confirm"
            yield f"The holdout {verb} a win for {data.title(gain.arm)} over {data.title(gain.versus)}: {gain.text}."
    if (holdout := data.facts.withheld) is None or not holdout.uses:
        return
    for gain in holdout.gains:
        if (contest := main_contest(data)) and (here := _figure(contest, gain.arm, gain.versus)):
            where = "in an unchecked result on" if gain.unchecked else "on"
            yield f"That is {here[1]} here, against {gain.text} {where} the working cases."
    yield f"The holdout has been used {({1: 'once', 2: 'twice'}).get(holdout.uses, f'{holdout.uses:,} times')}."
