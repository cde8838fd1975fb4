"""Format preferences as text and tables."""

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
    """Format a score as "62.0% (55.1% to 68.4%)"."""
    if not score.cases:
        return NOT_MEASURED
    return percent(score.value) if score.low == score.high else f"{percent(score.value)} ({span_text(score)})"


def pair_name(data: ResultData, matchup: Comparison) -> str:
    return f"{data.title(matchup.arm)} against {data.title(matchup.versus)}"


def outcome_text(matchup: Comparison) -> str:
    """Describe a matchup's outcome for its `arm` in a word or two."""
    if not matchup.significant:
        return "not tested" if math.isnan(matchup.p) else "not settled"
    return "preferred" if matchup.better else "loses"


def tables(data: ResultData) -> list[Table]:
    """Return each preference's matchup table and, with three or more arms, its ranking."""
    result = []
    for preference in preferences(data):
        if preference.matchups:
            result.append(matchup_table(preference))
        if len(preference.matchups) > 1:
            result.append(ranking_table(preference))
    return result


def matchup_table(preference: PreferenceMeasure) -> Table:
    """Return a table with a row per matchup. With a judge, columns 2 to 4 are the wins, ties and losses."""
    matchups = preference.matchups
    columns = {"pair": [pair_name(preference.data, matchup) for matchup in matchups]}
    if preference.has_judge:
        counts = [outcomes(preference, matchup) for matchup in matchups]
        for index, name in enumerate(("wins", "ties", "losses")):
            columns[name] = [f"{masks[index].sum():,}" for masks in counts]
    columns["score (95% interval)"] = [score_text(matchup_score(matchup)) for matchup in matchups]
    columns["p (Holm)" if len(matchups) > 1 else "p"] = [p_value(matchup.p) for matchup in matchups]
    if preference.has_judge and preference.labelled:
        corrected = [preference.labelled_for(matchup) for matchup in matchups]
        columns["corrected by people"] = [score_text(matchup_score(m)) if m else "" for m in corrected]
    return Table(title=preference.name, header=list(columns), rows=list(zip(*columns.values(), strict=True)))


def ranking_table(preference: PreferenceMeasure) -> Table:
    rows = [
        [preference.data.title(arm), str(rank or "-"), score_text(score)] for arm, score, rank in preference.ranking
    ]
    return Table(title=f"{preference.name}: ranking", header=["arm", "rank", "mean score (95% interval)"], rows=rows)
