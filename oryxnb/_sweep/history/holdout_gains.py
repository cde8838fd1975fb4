"""Finds what the holdout has shown about the arms of a result on the working cases."""

import dataclasses
from contextlib import suppress

from oryxnb._core.errors import OryxError
from oryxnb._core.run_info import Gain, RunInfo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._result.result_state import ResultState, result_state
from oryxnb._store import records
from oryxnb._store.confirmations import Confirmation, read_confirmations
from oryxnb._sweep.history import tries
from oryxnb._sweep.history.history import load_run
from oryxnb._verdict.contests import main_contest
from oryxnb._verdict.gains import gain_of
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure


def _has_same_judges(data: ResultData, tested: Confirmation, facts: RunInfo) -> bool:
    """Whether the evaluators behind a run's verdict are unchanged in `facts`. A function may read any of them."""
    if isinstance(contest := main_contest(data), PreferenceMeasure):
        judges = [judge for judge in data.facts.preferences if judge.name == contest.name]
    elif contest and isinstance(contest.metric.column, str):
        judges = data.evaluators_of(contest.metric)
    else:
        judges = list(data.facts.scorers)
    present = tries.fingerprints_of(facts)
    return all(present.get(judge.name) == tested.scorers.get(judge.name) for judge in judges)


def _gain(state: SweepState, settings: Settings, facts: RunInfo, tested: Confirmation) -> Gain | None:
    """Judge a run on the holdout by today's metric and labels."""
    with suppress(OryxError):  # The run is damaged, or lacks a column that the metric now reads.
        stored = result_state(load_run(tested.run_id, state.spec.store))
        today = dataclasses.replace(settings, baseline=tested.versus, facts=stored.unlabelled.facts)
        assessment = ResultState(stored.unlabelled.df, today, stored.labels).assessment
        if _has_same_judges(assessment.data, tested, facts):
            return gain_of(assessment, tested.arm, tested.versus)
    return None


def with_holdout_gains(state: SweepState, settings: Settings, facts: RunInfo) -> RunInfo:
    """Add the latest gain on the holdout of each arm whose present version has run there."""
    if facts.withheld is None or state.spec.is_holdout or not facts.complete:
        return facts
    with records.reading(state.spec.store) as reader:
        confirmations = read_confirmations(reader, state.spec.name)
    if not confirmations:
        return facts
    present, gains = tries.lineup_of(state), dict[str, Gain]()
    for tested in confirmations:
        names = tested.names_in(present)
        if names and names[0] not in gains and (gain := _gain(state, settings, facts, tested)):
            # A check of the working cases says nothing of data that only the held-out cases read.
            unchecked = bool(state.freshness.unread)
            gains[names[0]] = dataclasses.replace(gain, arm=names[0], versus=names[1], unchecked=unchecked)
    return dataclasses.replace(facts, withheld=dataclasses.replace(facts.withheld, gains=tuple(gains.values())))
