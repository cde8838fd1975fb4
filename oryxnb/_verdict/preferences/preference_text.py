"""Preferences in words and tables."""

import math

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import NOT_MEASURED, p_value, percent
from oryxnb._ui.tables import Table
from oryxnb._verdict.preferences.figures import MeanScore, PreferenceMeasure, matchup_score, preferences
from oryxnb._verdict.preferences.preference_rows import outcomes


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
