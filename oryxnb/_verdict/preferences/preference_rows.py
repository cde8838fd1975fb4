"""Preferences as plain rows, for frames and JSON."""

from typing import Any, NamedTuple

from oryxnb._metrics.judgements import habits_of, is_consistent, reason_of, score_of
from oryxnb._metrics.measure import Comparison
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Mask
from oryxnb._verdict.preferences.figures import EVEN, PreferenceMeasure, matchup_score, preferences


class PairOutcomes(NamedTuple):
    """Which of a matchup's pairs its `arm` won, tied and lost. An unmeasured pair is in none."""

    wins: Mask
    ties: Mask
    losses: Mask


def outcomes(preference: PreferenceMeasure, matchup: Comparison) -> PairOutcomes:
    scores = preference.pair_scores(matchup)
    return PairOutcomes(scores > EVEN, scores == EVEN, scores < EVEN)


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
    score, counts, habits = matchup_score(matchup), dict.fromkeys([*PairOutcomes._fields, "unmeasured"]), habits_of([])
    if preference.has_judge:
        judged = preference.judged(matchup)[0]
        counts = {name: int(pairs.sum()) for name, pairs in outcomes(preference, matchup)._asdict().items()}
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
