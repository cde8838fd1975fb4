"""A contest is what arms are compared on: a metric or a preference. The verdict treats both alike."""

from typing import Any

from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure, deciding_preference, preferences

Contest = Measure | PreferenceMeasure


def contests(data: ResultData) -> list[Contest]:
    """Return the metrics, guardrails and preferences."""
    return [*data.deciding, *preferences(data)]


def main_contest(data: ResultData) -> Contest | None:
    """Return the contest that decides the verdict."""
    return data.main or deciding_preference(data)


def leader_of(data: ResultData) -> str | None:
    """Return the best arm on the main contest."""
    preference = deciding_preference(data)
    return preference.leader if preference else data.leader


def ranking_of(data: ResultData) -> list[str]:
    """Return the arms that are measured on the main contest, best first. Those that break a budget come last."""
    if preference := deciding_preference(data):
        return preference.contenders
    return list(dict.fromkeys([*data.contenders, *(data.main.ranked if data.main else ())]))


def corrected_comparison(contest: Contest, judged: Comparison) -> Comparison | None:
    """Return the judge's comparison corrected by human labels, or None if there are too few labels."""
    if isinstance(contest, PreferenceMeasure):
        return contest.labelled_for(judged)
    correction = correction_of(contest)
    return next((c for c in correction.comparisons if c.arm == judged.arm), None) if correction else None


def contest_fields(contest: Contest, comparison: Comparison | None = None) -> dict[str, Any]:
    """Return the `Finding` fields that identify a contest and the arms of a comparison."""
    arms = {"arm": comparison.arm, "versus": comparison.versus} if comparison else {}
    return {"metric": contest.name, "of_preference": isinstance(contest, PreferenceMeasure), **arms}
