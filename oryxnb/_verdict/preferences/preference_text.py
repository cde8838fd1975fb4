"""Preferences as plain rows for frames and JSON, and as text and tables."""

import math
from typing import Any

from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.judgements import habits_of, is_consistent, reason_of, score_of
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.phrases import comparison_outcome_text, p_header
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Mask
from oryxnb._ui.numbers import NOT_MEASURED, p_value, percent
from oryxnb._ui.tables import Table
from oryxnb._verdict.preferences.preference_measure import (
    EVEN,
    MeanScore,
    PreferenceMeasure,
    matchup_score,
    preferences,
)

_OUTCOMES = ("wins", "ties", "losses")


def outcomes(preference: PreferenceMeasure, matchup: Comparison) -> dict[str, Mask]:
    """Return which of a matchup's pairs its `arm` won, tied and lost. An unmeasured pair is in none."""
    scores = preference.pair_scores(matchup)
    return {"wins": scores > EVEN, "ties": scores == EVEN, "losses": scores < EVEN}


def pair_rows(data: ResultData) -> list[dict[str, Any]]:
    return [
        {
            "case_name": pair.case_name,
            "rep": pair.rep,
            "arm": pair.arm,
            "versus": pair.versus,
            "score": score_of(pair),
            "consistent": is_consistent(pair),
            "reason": reason_of(pair),
            "unmeasured": pair.unmeasured,
            "preference": pair.name,
        }
        for pair in data.facts.pairs
    ]


def preference_rows(data: ResultData) -> list[dict[str, Any]]:
    return [_matchup_row(preference, matchup) for preference in preferences(data) for matchup in preference.matchups]


def _matchup_row(preference: PreferenceMeasure, matchup: Comparison) -> dict[str, Any]:
    score, counts, habits = matchup_score(matchup), dict.fromkeys([*_OUTCOMES, "unmeasured"]), habits_of([])
    if preference.has_judge:
        judged = preference.judged(matchup)[0]
        counts = {name: int(pairs.sum()) for name, pairs in outcomes(preference, matchup).items()}
        counts["unmeasured"] = sum(pair.unmeasured is not None for pair in judged.pairs)
        habits = habits_of([judged])
    return {
        "preference": preference.name,
        "arm": matchup.arm,
        "versus": matchup.versus,
        **counts,
        "value": score.value,
        "low": score.low,
        "high": score.high,
        "p": score.p,
        "significant": matchup.significant,
        "consistency": habits.consistency.value,
        "first_rate": habits.first_rate.value,
        "longer_rate": habits.longer_rate.value,
    }


def ranking_rows(data: ResultData) -> list[dict[str, Any]]:
    return [
        {"preference": p.name, "arm": arm, "value": score.value, "low": score.low, "high": score.high, "rank": rank}
        for p in preferences(data)
        for arm, score, rank in p.ranking
    ]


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
        return "not tested" if math.isnan(matchup.p) else comparison_outcome_text(matchup)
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
        for name in _OUTCOMES:
            columns[name] = [f"{masks[name].sum():,}" for masks in counts]
    columns["score (95% interval)"] = [score_text(matchup_score(matchup)) for matchup in matchups]
    columns[p_header(matchups)] = [p_value(matchup.p) for matchup in matchups]
    if preference.has_judge and preference.labelled:
        corrected = [preference.labelled_for(matchup) for matchup in matchups]
        columns["corrected by people"] = [score_text(matchup_score(m)) if m else "" for m in corrected]
    return Table(title=preference.name, header=list(columns), rows=list(zip(*columns.values(), strict=True)))


def ranking_table(preference: PreferenceMeasure) -> Table:
    rows = [
        [preference.data.title(arm), str(rank or "-"), score_text(score)] for arm, score, rank in preference.ranking
    ]
    return Table(title=f"{preference.name}: ranking", header=["arm", "rank", "mean score (95% interval)"], rows=rows)
