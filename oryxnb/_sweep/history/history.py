"""`history` and `load_run`, and the recording of finished runs."""

import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from oryxnb._arms.axes import Arm, label
from oryxnb._core import codec
from oryxnb._core.errors import OryxError, StoreError, did_you_mean
from oryxnb._core.project import project_root
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._engine.state import replay
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.identity import differences
from oryxnb._engine.state.rows import CaseEvaluator, Row, RowTable
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.transcripts import StoredTranscripts
from oryxnb._metrics.result_data import ResultData
from oryxnb._result import saved_results
from oryxnb._result.result import EvalResult, result_from_state, with_facts
from oryxnb._result.result_state import ResultState, result_state
from oryxnb._result.verdict import json_safe
from oryxnb._store import keys, records, runs
from oryxnb._store.confirmations import Confirmation, read_confirmations
from oryxnb._store.records import store_folder
from oryxnb._store.runs import RunRecord, RunRows, WorkDigest
from oryxnb._store.tries import Lineup
from oryxnb._store.versions import Version, Versions
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord
from oryxnb._sweep.history import tries
from oryxnb._ui.phrases import format_list

_COLUMNS = ["run_id", "time", "name", "metric", "arm", "value", "low", "high", "cases", "changed", "conclusion"]
_COLUMNS += ["version", "previous", "current", "tries", "holdout_run_id"]
_TYPES: dict[str, Any] = {"value": float, "low": float, "high": float, "cases": int}
_TYPES |= {"version": int, "previous": "Int64", "current": bool, "tries": "Int64"}


def _sorted_ids(work: list[WorkRecord]) -> list[str]:
    return sorted([record.id for record in work])


def _content_digest(state: SweepState, ids: list[str]) -> str:
    return keys.digest("".join(ids), [arm.name for arm in state.arms])


def versions_of(store: Path, sweep: str, *, held_out: bool) -> Versions:
    with records.reading(store) as reader:
        return Versions(reader, sweep, held_out=held_out)


def _changes(before: RunRecord, after: RunRecord) -> Iterator[str]:
    # A single arm is matched regardless of its name, because the name may be its prompt.
    single_arm = len(before.arms) == len(after.arms) == 1
    for name, arm in after.arms.items():
        old_arm = next(iter(before.arms.values())) if single_arm else before.arms.get(name)
        if old_arm is None:
            yield f"arm {name} added"
        else:
            yield from differences(old_arm["manifest"], arm["manifest"])
    if not single_arm:
        yield from (f"arm {name} removed" for name in before.arms if name not in after.arms)
    evaluators = before.scorers | after.scorers
    yield from (f"scorer {name}" for name in evaluators if before.scorers.get(name) != after.scorers.get(name))
    yield from (part for part in ("cases", "repeats") if before.digests[part] != after.digests[part])
    yield from (path for path, digest in after.files.items() if before.files.get(path, digest) != digest)


def describe_changes(before: RunRecord, after: RunRecord) -> str:
    """Describe what differs between the runs of two versions."""
    return format_list(list(dict.fromkeys(_changes(before, after)))) or "new calls or scores"


def _encode_or_label(value: Any) -> Any:
    try:
        return codec.encode(to_plain_data(value))
    except codec.Unstorable:
        return label(value)


def _encode_cases(state: SweepState) -> list[list[Any]]:
    return [
        [
            case.name,
            *map(_encode_or_label, (case.inputs, case.expected_output, case.metadata)),
            [(evaluator.name, evaluator.gates) for evaluator in evaluators],
        ]
        for case, evaluators in zip(state.spec.cases, state.case_evaluators, strict=True)
    ]


def _run_rows(state: SweepState, result: EvalResult, cases: list[list[Any]]) -> RunRows:
    columns, settings = saved_results.settings_to_json(result.df, result_state(result).unlabelled.settings)
    return RunRows(
        arms=[{"name": arm.name, "key": arm.key, "cells": arm.target.arm.cells} for arm in state.arms],
        cases=cases,
        rows=[
            (row.arm, row.case, row.rep, row.call.id, tuple([score and score.id for score in row.scores]))
            for row in state.rows
            if row.call
        ],
        columns=codec.encode(columns),
        settings=settings,
        labels=os.path.relpath(result.labels, state.spec.store),
    )


def _answers_digest(ids: list[str], given_ids: set[str]) -> WorkDigest:
    """The id of a given output is a digest and not a time, so it is never the newest."""
    return WorkDigest(keys.digest("".join(ids)), max(filterfalse(given_ids.__contains__, ids), default=""))


def _continued_run_id(similar_versions: list[Version], answer_ids: list[str], given_ids: set[str]) -> str | None:
    """Return the id of a run that this one continues: its answers are exactly these, up to its newest."""
    for run in (version.latest for version in similar_versions):
        if run.answers:
            earlier = [id_ for id_ in answer_ids if id_ <= run.answers.newest or id_ in given_ids]
            if run.answers.digest == _answers_digest(earlier, given_ids).digest:
                return run.run_id
    return None


def _summary_fields(result: EvalResult) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    with suppress(OryxError):  # A mistake in a metric must not keep the run out of the history.
        fields["conclusion"] = result.verdict().conclusion
        if measure := result_state(result).data.main:
            fields |= {"metric": measure.metric.label, "is_rate": measure.is_share, "unit": measure.metric.unit}
            fields |= {"arm": next(iter(measure.ranked), None), "figures": json_safe(measure.estimates)}
    return fields


def with_run_id(state: SweepState, result: EvalResult) -> EvalResult:
    """Return the result with its run id, if the history has the run. Nothing is written."""
    spec, content = state.spec, _content_digest(state, _sorted_ids(state.records()))
    version = versions_of(spec.store, spec.name, held_out=spec.is_holdout).with_content(content)
    return with_facts(result, run_id=version.run_of(content).run_id) if version else result


def record_run(state: SweepState, result: EvalResult) -> EvalResult:
    """Record a finished run as the current one in the history, and return the result with its run id."""
    spec, used_records = state.spec, state.records()
    ids = _sorted_ids(used_records)
    content = _content_digest(state, ids)
    versions = versions_of(spec.store, spec.name, held_out=spec.is_holdout)
    if version := versions.with_content(content):
        existing_run = version.run_of(content)
        if version is not versions.current:
            with suppress(OryxError):  # The store may be read-only.
                runs.return_to(spec.store, existing_run)
        return with_facts(result, run_id=existing_run.run_id)

    run_id = runs.new_run_id()
    result = with_facts(result, run_id=run_id)
    cases = _encode_cases(state)
    failed_ids = {work.id for work in used_records if work.error is not None}
    answer_ids = [record_id for record_id in ids if record_id not in failed_ids]
    given_arms = (index for index, arm in enumerate(state.arms) if arm.target.outputs is not None)
    given_ids = {row.call.id for index in given_arms for row in state.rows_of(index) if row.call}
    digests = sorted(keys.digest(inputs, case[2:4]) for inputs, case in zip(state.inputs, cases, strict=True))
    arms = tries.arm_entries(state)
    files = sorted({item for arm in arms.values() for item in arm["files"].items()})
    run = RunRecord(
        run_id=run_id,
        time=runs.now(),
        name=spec.name,
        content=content,
        cases=len(spec.cases),
        arms=arms,
        scorers=tries.fingerprints_of(result.facts),
        files=dict(files[: tries.MAX_FILES]),
        digests={"cases": keys.digest(digests), "repeats": spec.repeats},
        answers=_answers_digest(answer_ids, given_ids),
        held_out=spec.is_holdout,
        baseline=spec.baseline,
        tries=result.tries,
        **_summary_fields(result),
    )
    changed = describe_changes(previous.latest, run) if (previous := versions.parent_of(run)) else "first run"
    run = dataclasses.replace(
        run, changed=changed, continues=_continued_run_id(versions.with_same_setup(run), answer_ids, given_ids)
    )
    del used_records, ids, answer_ids  # In a large sweep they take as much memory as the rows will.
    rows = _run_rows(state, result, cases)
    with suppress(OryxError):
        runs.add(spec.store, run, rows, tries.case_set(state, run.digests["cases"], state.inputs))
        return result
    return with_facts(result, run_id=None, notes=(*result.facts.notes, "This run could not be added to the history."))


def _history_row(version: Version, confirmed: list[Confirmation], *, current: bool) -> dict[str, Any]:
    run = version.latest
    best = run.figures.get(run.arm or "", {})
    previous = version.parent.number if version.parent else None
    position: dict[str, Any] = {"version": version.number, "previous": previous, "current": current}
    lineup = Lineup.of(run)
    position["holdout_run_id"] = next((tested.run_id for tested in confirmed if tested.names_in(lineup)), None)
    return vars(run) | best | position | {"time": version.runs[0].time, "changed": version.changed}


def history(name: str | None = None, store: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Return the versions of one sweep, or of all sweeps, oldest first.

    An edit, a reset or a rescore makes a version. A retry or a resume continues one, and an undo returns to one.

    Args:
        name: The sweep's name, which by default is its target's. An unknown name gives no rows and a warning.
        store: The store's folder, if it is not the project's.

    Returns:
        A row for each `version`, with the `run_id` of its latest run, the best arm's figure, the conclusion, what
        `changed` since its `previous` version, whether it is the `current` one, and the `tries` by then. A run on
        the holdout has no row: it is the `holdout_run_id` of the version that it tested.

    Example:
        >>> history("triage")[["version", "value", "changed"]]  # doctest: +SKIP
    """
    with records.reading(store_folder(store, project_root())) as reader:
        sweep_names = list(dict.fromkeys(run.name for run in runs.read_runs(reader, None)))
        chosen = [sweep_name for sweep_name in sweep_names if name in (None, sweep_name)]
        sweeps = [(Versions(reader, sweep_name), read_confirmations(reader, sweep_name)) for sweep_name in chosen]
    if sweep_names and not sweeps:
        hint = (
            did_you_mean(str(name), sweep_names)
            or f" It has runs of {format_list([repr(sweep_name) for sweep_name in sweep_names])}."
        )
        warnings.warn(f"The store has no finished run of {name!r}.{hint}", stacklevel=2)
    rows = [
        _history_row(version, confirmed, current=version is sweep.current)
        for sweep, confirmed in sweeps
        for version in sweep.all
    ]
    df = pd.DataFrame(sorted(rows, key=lambda row: row["time"]), columns=_COLUMNS, dtype=object)
    return df.astype(_TYPES).assign(time=pd.to_datetime(df["time"], utc=True))


def load_run(run_id: str, store: str | os.PathLike[str] | None = None) -> EvalResult:
    """Load a past run as it was, without making any calls.

    Args:
        run_id: From `history()`, or a result's `run_id`.
        store: The store's folder, if it is not the project's.

    Example:
        >>> before = load_run(history("triage")["run_id"].iloc[0])  # doctest: +SKIP
    """
    folder = store_folder(store, project_root())
    with records.reading(folder) as reader:
        body = runs.rows_of(reader, run_id)
        calls: dict[str, CallRecord] = {}
        scores: dict[str, ScoreRecord] = {}
        for arm in body.arms:
            calls |= {call.id: call for call in CallRecord.unpack(reader.scan(keys.under(keys.CALL, arm["key"])))}
            scores |= {score.id: score for score in ScoreRecord.unpack(reader.scan(keys.under(keys.SCORE, arm["key"])))}
    stored_ids = calls.keys() | scores.keys()
    if lost := sum(
        record_id not in stored_ids
        for *_, call, score_ids in body.rows
        for record_id in (call, *score_ids)
        if record_id
    ):
        raise StoreError(f"Run {run_id} cannot be opened as it was: {lost:,} of its records are damaged or gone.")
    parts = ("inputs", "expected_output", "metadata")
    cases = [
        SimpleNamespace(name=stored_case[0], **dict(zip(parts, map(codec.decode, stored_case[1:4]), strict=True)))
        for stored_case in body.cases
    ]
    evaluators = [tuple(CaseEvaluator(name, tuple(gates), "", "") for name, gates in case[4]) for case in body.cases]
    settings = saved_results.settings_from_json(body.settings)
    count_as_wrong = settings.facts.count_as_wrong
    rows = [
        Row(
            arm,
            case,
            rep,
            evaluators[case],
            calls[call],
            list(map(scores.get, score_ids)),
            calls[call].is_wrong_answer(count_as_wrong),
        )
        for arm, case, rep, call, score_ids in body.rows
    ]
    table = RowTable(arms=[Arm(name=arm["name"], cells=arm["cells"]) for arm in body.arms], cases=cases, rows=rows)
    framed = to_frame(table)
    df = saved_results.with_columns(framed.df, codec.decode(body.columns))
    labels = Path(os.path.normpath(folder / body.labels))
    past_runs = StoredRuns(folder, settings.name)
    listing = list(replay.table_listing(table))
    transcripts = StoredTranscripts(folder, lambda: listing) if listing else None
    result = result_from_state(
        ResultState(df, dataclasses.replace(settings, past_runs=past_runs, transcripts=transcripts), labels)
    )
    return with_facts(
        result, new_calls=0, cached_calls=sum(row.answered or row.wrong for row in rows), added=framed.added
    )


class StoredRuns:
    """A sweep's history, which is read only if a result's labels are older than its judge."""

    def __init__(self, store: Path, sweep: str | None) -> None:
        self._store, self._sweep = store, sweep
        self._opened: dict[str, ResultData] = {}

    def last_with_other_judge(self, fingerprints: Mapping[str, str], run_id: str | None) -> ResultData | None:
        """Return the latest earlier run in which one of these evaluators had a different fingerprint."""
        try:
            with records.reading(self._store) as reader:
                stored_runs = runs.read_runs(reader, self._sweep)
            this_run = next((run for run in stored_runs if run.run_id == run_id), None)
            earlier = stored_runs[: stored_runs.index(this_run)] if this_run else stored_runs
            earlier = [run for run in earlier if run.held_out == bool(this_run and this_run.held_out)]
            # Prefer runs on the same cases, since another sweep of this target may have a different judge.
            earlier.sort(key=lambda run: this_run is not None and run.digests["cases"] == this_run.digests["cases"])
            for run in reversed(earlier):
                if any(run.scorers.get(name, fingerprint) != fingerprint for name, fingerprint in fingerprints.items()):
                    return self._open(run.run_id)
        except OryxError:  # The run is pruned or damaged. The labels still record the old judge's answers.
            pass
        return None

    def _open(self, run_id: str) -> ResultData:
        if run_id not in self._opened:
            self._opened[run_id] = result_state(load_run(run_id, self._store)).unlabelled
        return self._opened[run_id]
