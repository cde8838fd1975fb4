"""Preferences in words and tables."""

import math

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import NOT_MEASURED, count, p_value, percent
from oryxnb._ui.phrases import brief, listed
from oryxnb._ui.tables import Table
from oryxnb._verdict.preferences import preference_rules
from oryxnb._verdict.preferences.figures import EVEN, MeanScore, PreferenceMeasure, matchup_score, preferences
from oryxnb._verdict.preferences.preference_rows import outcomes
from oryxnb._verdict.sentences import sentence


def span_text(share: MeanScore | Estimate) -> str:
    return f"{percent(share.low)} to {percent(share.high)}"


def score_text(score: MeanScore) -> str:
    """ "62.0% (55.1% to 68.4%)"."""
    if not score.cases:
        return NOT_MEASURED
    return percent(score.value) if score.low == score.high else f"{percent(score.value)} ({span_text(score)})"


def pair_name(data: ResultData, matchup: Comparison) -> str:
    return f"{data.title(matchup.arm)} against {data.title(matchup.versus)}"


def call_of(matchup: Comparison) -> str:
    """A matchup's outcome for its `arm`, in a word or two."""
    if not matchup.significant:
        return "not tested" if math.isnan(matchup.p) else "not settled"
    return "preferred" if matchup.better else "loses"


def tables(data: ResultData) -> list[Table]:
    """Each preference's matchups and, among three arms or more, its ranking."""
    found = []
    for preference in preferences(data):
        if preference.matchups:
            found.append(matchup_table(preference))
        if len(preference.matchups) > 1:
            found.append(ranking_table(preference))
    return found


def matchup_table(preference: PreferenceMeasure) -> Table:
    """A row for each matchup. With a judge, its second to fourth cells are the wins, ties and losses."""
    matchups = preference.matchups
    columns = {"pair": [pair_name(preference.data, each) for each in matchups]}
    if preference.has_judge:
        counts = [outcomes(preference, each) for each in matchups]
        for place, name in enumerate(("wins", "ties", "losses")):
            columns[name] = [f"{each[place].sum():,}" for each in counts]
    columns["score (95% interval)"] = [score_text(matchup_score(each)) for each in matchups]
    columns["p (Holm)" if len(matchups) > 1 else "p"] = [p_value(each.p) for each in matchups]
    if preference.has_judge and preference.labelled:
        corrected = [preference.labelled_for(each) for each in matchups]
        columns["corrected by people"] = [score_text(matchup_score(each)) if each else "" for each in corrected]
    return Table(title=preference.name, header=list(columns), rows=list(zip(*columns.values(), strict=True)))


def ranking_table(preference: PreferenceMeasure) -> Table:
    rows = [
        [preference.data.title(arm), str(rank or "-"), score_text(score)] for arm, score, rank in preference.ranking
    ]
    return Table(title=f"{preference.name}: ranking", header=["arm", "rank", "mean score (95% interval)"], rows=rows)


@sentence.register
def _(found: preference_rules.PairsUnmeasured, data: ResultData) -> str:
    why = {
        "call": "one of the two calls gave no output",
        "judge": f"the judge crashed, or its answer could not be read. First: {brief(found.first or 'no message')}",
        "due": "judging is still due",
    }[found.cause]
    pairs = f"{found.pairs:,} of {count(found.of, 'pair')}"
    return f"NOT JUDGED for {found.metric}: {pairs} ({listed(found.cases)}), since {why.removesuffix('.')}."


@sentence.register
def _(found: preference_rules.OrderConsistency, data: ResultData) -> str:
    share = found.consistency
    told = (
        f"The judge of {found.metric} gives the same answer in both orders for {percent(share.value)} of "
        f"{count(share.n, 'pair')}."
    )
    return told if share.value == 1 else f"{told} Where it does not, the pair's score is the mean of the two."


@sentence.register
def _(found: preference_rules.PositionBias, data: ResultData) -> str:
    share = found.first_rate
    side = "first" if share.value > EVEN else "second"
    effect = (
        "Each pair was judged in both orders, so this favours no arm, but it turns real differences into ties."
        if found.swapped
        else "The order was random, so this favours no arm, but it adds noise. swap=True would cancel it."
    )
    return (
        f"The judge of {found.metric} favours the output shown {side}: of its answers that are not ties, "
        f"{percent(share.value)} ({span_text(share)}) are for the first. {effect}"
    )


@sentence.register
def _(found: preference_rules.LengthBias, data: ResultData) -> str:
    arm, versus = data.title(found.arm), data.title(found.versus)
    own, other = found.lengths
    rest = found.when_not_longer
    if rest.cases:
        apart = f"In the {count(rest.cases, 'case')} where its output is not the longer, it scores {score_text(rest)}."
    else:
        apart = "Its output is always the longer, so these pairs cannot tell quality from length."
    return (
        f"{arm} may win by length: the judge of {found.metric} picks the longer output "
        f"{percent(found.longer_rate.value)} of the time, and {arm} writes {own:,.0f} characters to the "
        f"{other:,.0f} of {versus}. {apart}"
    )
