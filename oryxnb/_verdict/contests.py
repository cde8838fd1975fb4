"""What arms are compared on: a metric or a preference. The rules, the gate and the conclusion read both alike."""

from typing import Any

from oryxnb._labels.correction.corrected import correction_of
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.preferences.figures import PreferenceMeasure, deciding_preference, preferences

Contest = Measure | PreferenceMeasure


def contests(data: ResultData) -> list[Contest]:
    """The metrics, the guardrails and the preferences."""
    return [*data.deciding, *preferences(data)]


def gating_contests(data: ResultData) -> list[Contest]:
    """Those that can fail the gate."""
    return [*data.deciding, *(each for each in preferences(data) if each.gates)]


def main_contest(data: ResultData) -> Contest | None:
    """The one that decides the verdict."""
    return data.main or deciding_preference(data)


def leader_of(data: ResultData) -> str | None:
    """The best arm on the main contest."""
    preference = deciding_preference(data)
    return preference.leader if preference else data.leader


def by_labels(contest: Contest, judged: Comparison) -> Comparison | None:
    """What people's labels make of one of the judge's comparisons, once it has enough."""
    if isinstance(contest, PreferenceMeasure):
        return contest.labelled_for(judged)
    found = correction_of(contest)
    return next((each for each in found.comparisons if each.arm == judged.arm), None) if found else None


def about(contest: Contest, comparison: Comparison | None = None) -> dict[str, Any]:
    """The fields by which a finding names a contest, and the arms of a comparison."""
    arms = {"arm": comparison.arm, "versus": comparison.versus} if comparison else {}
    return {"metric": contest.name, "of_preference": isinstance(contest, PreferenceMeasure), **arms}
