"""Comparisons of a result's arms: the best one, and the tables of a pairwise judge."""

import math
from typing import NamedTuple

import pandas as pd

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._metrics.result_data import ResultData
from oryxnb._result.result_state import ResultState
from oryxnb._verdict.preferences.preference_measure import deciding_preference, preferences
from oryxnb._verdict.preferences.preference_text import pair_rows, preference_rows, ranking_rows

_PAIR_COLUMNS = ["case_name", "rep", "arm", "versus", "score", "consistent", "reason"]
_PREFERENCE_COLUMNS = [
    *("arm", "versus", "wins", "ties", "losses", "value", "low", "high", "p", "significant"),
    *("consistency", "first_rate", "longer_rate"),
]


class Best(NamedTuple):
    """The best arm, with its value and interval. `clean` says whether the verdict names it the winner."""

    arm: str | None
    value: float
    interval: tuple[float, float]
    clean: bool


def best(state: ResultState) -> Best:
    """The leader on the metric, or else on the preference that decides."""
    data = state.data
    if data.main:
        arm, estimates = data.leader, {arm: estimate[:3] for arm, estimate in data.main.estimates.items()}
    elif preference := deciding_preference(data):
        arm, estimates = preference.leader, {entry.arm: entry.score[:3] for entry in preference.ranking}
    else:
        raise SetupError("best() needs a metric. Give the sweep or result one with metric=.")
    if arm is None:
        return Best(None, math.nan, (math.nan, math.nan), False)
    value, low, high = estimates[arm]
    return Best(arm, value, (low, high), state.assessment.winner == arm)


def pairs_frame(data: ResultData) -> pd.DataFrame:
    """A row for each pair of outputs that was compared."""
    extra = ["preference"] if len({pair.name for pair in data.facts.pairs}) > 1 else []
    df = pd.DataFrame(pair_rows(data), columns=_PAIR_COLUMNS + extra)
    return df.astype({"rep": "int64", "score": float, "consistent": "boolean"})


def preferences_frame(data: ResultData, name: str | None) -> pd.DataFrame:
    """A row for each pair of arms that one preference compared."""
    name = _preference_name(data, name, "preferences")
    rows = [row for row in preference_rows(data) if row["preference"] == name]
    return pd.DataFrame(rows, columns=_PREFERENCE_COLUMNS)


def ranking_frame(data: ResultData, name: str | None) -> pd.DataFrame:
    """A row for each arm, ranked by one preference."""
    name = _preference_name(data, name, "ranking")
    rows = [row for row in ranking_rows(data) if row["preference"] == name]
    return pd.DataFrame(rows, columns=["arm", "value", "low", "high", "rank"]).astype({"rank": "Int64"})


def _preference_name(data: ResultData, name: str | None, method: str) -> str:
    names = [preference.name for preference in preferences(data)]
    if not names:
        raise SetupError(
            f"{method}() needs judged pairs. Add ev.prefer(...) to the sweep's evaluators, or choose between "
            'the outputs yourself with result.annotate("preferred").'
        )
    if name is not None and name not in names:
        raise SetupError(f"There is no preference {name!r}; there is {names}.{did_you_mean(str(name), names)}")
    return name or data.settings.preference or names[0]
