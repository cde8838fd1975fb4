"""`history` and `load_run`, and the recording of finished runs."""

import dataclasses
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from oryxnb._arms.axes import Arm, label
from oryxnb._core import codec
from oryxnb._core.errors import OryxError, StoreError, did_you_mean
from oryxnb._core.project import project_root
from oryxnb._core.typed_columns import plain
from oryxnb._engine.state import replay
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.identity import differences
from oryxnb._engine.state.rows import CaseEvaluator, Row, RowTable
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.transcripts import StoredTranscripts
from oryxnb._result import saved_results
from oryxnb._result.basis import Basis, basis_of
from oryxnb._result.result import EvalResult, result_on
from oryxnb._result.verdict import json_safe
from oryxnb._store import keys, records, runs
from oryxnb._store.records import store_folder
from oryxnb._store.runs import RunRecord, RunRows, WorkDigest
from oryxnb._store.versions import Version, Versions
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord
from oryxnb._sweep.history.past_runs import StoredRuns
from oryxnb._ui.phrases import listed

_COLUMNS = ["run_id", "time", "name", "metric", "arm", "value", "low", "high", "cases", "changed", "conclusion"]
_COLUMNS += ["version", "previous", "current"]
_TYPES: dict[str, Any] = {"value": float, "low": float, "high": float, "cases": int}
_TYPES |= {"version": int, "previous": "Int64", "current": bool}
_MOST_FILES = 50


def _ids(used: list[WorkRecord]) -> list[str]:
    return sorted([record.id for record in used])


def _content(state: SweepState, ids: list[str]) -> str:
    return keys.digest("".join(ids), [arm.name for arm in state.arms])


def versions_of(store: Path, sweep: str) -> Versions:
    with records.reading(store) as reader:
        return Versions(reader, sweep)


def _changes(before: RunRecord, now: RunRecord) -> Iterator[str]:
    # A lone arm is the same arm whatever it is called: its name may be its prompt.
    lone = len(before.arms) == len(now.arms) == 1
    for name, arm in now.arms.items():
        was = next(iter(before.arms.values())) if lone else before.arms.get(name)
        yield from [f"arm {name} added"] if was is None else differences(was["manifest"], arm["manifest"])
    if not lone:
        yield from (f"arm {name} removed" for name in before.arms if name not in now.arms)
    scorers = before.scorers | now.scorers
    yield from (f"scorer {name}" for name in scorers if before.scorers.get(name) != now.scorers.get(name))
    yield from (part for part in ("cases", "repeats") if before.digests[part] != now.digests[part])
    yield from (path for path, digest in now.files.items() if before.files.get(path, digest) != digest)


def edit_between(before: RunRecord, now: RunRecord) -> str:
    """What differs between the runs of two versions, in words."""
    return listed(list(dict.fromkeys(_changes(before, now)))) or "new calls or scores"


def _with_facts(result: EvalResult, **facts: Any) -> EvalResult:
    return result_on(basis_of(result).with_facts(**facts))


def _kept(value: Any) -> Any:
    try:
        return codec.encode(plain(value))
    except codec.Unstorable:
        return label(value)


def _cases(state: SweepState) -> list[list[Any]]:
    return [
        [
            case.name,
            *map(_kept, (case.inputs, case.expected_output, case.metadata)),
            [(use.name, use.gates) for use in uses],
        ]
        for case, uses in zip(state.spec.cases, state.uses, strict=True)
    ]


def _rows(state: SweepState, result: EvalResult, cases: list[list[Any]]) -> RunRows:
    columns, settings = saved_results.portable(result.df, basis_of(result).bare.settings)
    return RunRows(
        arms=[{"name": arm.name, "key": arm.key, "cells": arm.target.arm.cells} for arm in state.arms],
        cases=cases,
        rows=[(r.arm, r.case, r.rep, r.call.id, tuple([s and s.id for s in r.scores])) for r in state.rows if r.call],
        columns=codec.encode(columns),
        settings=settings,
        labels=os.path.relpath(result.labels, state.spec.store),
    )


def _answers(ids: list[str]) -> WorkDigest:
    return WorkDigest(keys.digest("".join(ids)), max(ids, default=""))


def _continued(alike: list[Version], answered: list[str]) -> str | None:
    """The id of the run whose answers are all among these, with none that it could have had and lacks."""
    for run in (version.latest for version in alike):
        if run.answers and run.answers == _answers([each for each in answered if each <= run.answers.newest]):
            return run.run_id
    return None


def _figures(result: EvalResult) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(OryxError):  # A slip in a metric must not cost the run its place.
        found["conclusion"] = result.verdict().conclusion
        if measure := basis_of(result).data.main:
            found |= {"metric": measure.metric.label, "is_rate": measure.is_rate, "unit": measure.metric.unit}
            found |= {"arm": next(iter(measure.ranked), None), "figures": json_safe(measure.estimates)}
    return found


def identified(state: SweepState, result: EvalResult) -> EvalResult:
    """The result with its id, if the history has it. Nothing is written."""
    content = _content(state, _ids(state.records()))
    version = versions_of(state.spec.store, state.spec.name).holding(content)
    return _with_facts(result, run_id=version.run_of(content).run_id) if version else result


def record(state: SweepState, result: EvalResult) -> EvalResult:
    """Make a finished run the current one in the history. Returns the result with its id."""
    spec, used = state.spec, state.records()
    ids = _ids(used)
    content = _content(state, ids)
    versions = versions_of(spec.store, spec.name)
    if version := versions.holding(content):
        same = version.run_of(content)
        if version is not versions.current:
            with suppress(OryxError):  # The store may be read-only.
                runs.return_to(spec.store, same)
        return _with_facts(result, run_id=same.run_id)

    run_id = runs.new_run_id()
    result = _with_facts(result, run_id=run_id)
    cases = _cases(state)
    failed = {each.id for each in used if each.error is not None}
    answered = [each for each in ids if each not in failed]
    digests = sorted(keys.digest(inputs, case[2:4]) for inputs, case in zip(state.inputs, cases, strict=True))
    files = sorted({item for row in state.rows if row.call and row.call.files for item in row.call.files.items()})
    run = RunRecord(
        run_id=run_id,
        time=runs.now(),
        name=spec.name,
        content=content,
        cases=len(spec.cases),
        arms={arm.name: {"key": arm.key, "manifest": arm.identity.manifest} for arm in state.arms},
        scorers={each.name: each.fingerprint for each in (*result.facts.scorers, *result.facts.preferences)},
        files=dict(files[:_MOST_FILES]),
        digests={"cases": keys.digest(digests), "repeats": spec.repeats},
        answers=_answers(answered),
        **_figures(result),
    )
    changed = edit_between(previous.latest, run) if (previous := versions.before(run)) else "first run"
    run = dataclasses.replace(run, changed=changed, continues=_continued(versions.alike(run), answered))
    del used, ids, answered  # In a large sweep they take as much memory as the rows will.
    rows = _rows(state, result, cases)
    with suppress(OryxError):
        runs.add(spec.store, run, rows)
        return result
    return _with_facts(result, run_id=None, notes=(*result.facts.notes, "This run could not be added to the history."))


def _line(version: Version, *, current: bool) -> dict[str, Any]:
    run = version.latest
    best = run.figures.get(run.arm or "", {})
    place = {"version": version.number, "previous": version.parent and version.parent.number, "current": current}
    return vars(run) | best | place | {"time": version.runs[0].time, "changed": version.changed}


def history(name: str | None = None, store: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """The versions of one sweep, or of all, oldest first.

    An edit, a reset or a rescore makes a version. A retry or a resume continues one, and an undo returns to one.

    Args:
        name: The sweep's, which by default is its target's. One that the store lacks gives no rows, and a warning.
        store: The store's folder, if it is not the project's.

    Returns:
        A row for each `version`, with the `run_id` of its latest run, the best arm's figure, the conclusion, what
        `changed` since its `previous` version, and whether it is the `current` one.

    Example:
        >>> history("triage")[["version", "value", "changed"]]  # doctest: +SKIP
    """
    with records.reading(store_folder(store, project_root())) as reader:
        known = list(dict.fromkeys(run.name for run in runs.stored(reader, None)))
        sweeps = [Versions(reader, each) for each in known if name in (None, each)]
    if known and not sweeps:
        hint = did_you_mean(str(name), known) or f" It has runs of {listed([repr(each) for each in known])}."
        warnings.warn(f"The store has no finished run of {name!r}.{hint}", stacklevel=2)
    lines = [_line(version, current=version is sweep.current) for sweep in sweeps for version in sweep.all]
    df = pd.DataFrame(sorted(lines, key=lambda line: line["time"]), columns=_COLUMNS, dtype=object)
    return df.astype(_TYPES).assign(time=pd.to_datetime(df["time"], utc=True))


def load_run(run_id: str, store: str | os.PathLike[str] | None = None) -> EvalResult:
    """A past run as it was, with no calls.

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
            calls |= {each.id: each for each in CallRecord.unpack(reader.scan(keys.under(keys.CALL, arm["key"])))}
            scores |= {each.id: each for each in ScoreRecord.unpack(reader.scan(keys.under(keys.SCORE, arm["key"])))}
    found = calls.keys() | scores.keys()
    if lost := sum(i not in found for *_, call, scored in body.rows for i in (call, *scored) if i):
        raise StoreError(f"Run {run_id} cannot be opened as it was: {lost:,} of its records are damaged or gone.")
    parts = ("inputs", "expected_output", "metadata")
    cases = [SimpleNamespace(name=c[0], **dict(zip(parts, map(codec.decode, c[1:4]), strict=True))) for c in body.cases]
    uses = [tuple(CaseEvaluator(name, tuple(gates), "", "") for name, gates in case[4]) for case in body.cases]
    settings = saved_results.restored(body.settings)
    wrong = settings.facts.count_as_wrong
    rows = [
        Row(arm, case, rep, uses[case], calls[call], list(map(scores.get, scored)), calls[call].is_wrong_answer(wrong))
        for arm, case, rep, call, scored in body.rows
    ]
    table = RowTable(arms=[Arm(name=arm["name"], cells=arm["cells"]) for arm in body.arms], cases=cases, rows=rows)
    framed = to_frame(table)
    df = saved_results.with_columns(framed.df, codec.decode(body.columns))
    labels = Path(os.path.normpath(folder / body.labels))
    past_runs = StoredRuns(folder, settings.name, load_run)
    listing = list(replay.listed(table))
    transcripts = StoredTranscripts(folder, lambda: listing) if listing else None
    result = result_on(Basis(df, dataclasses.replace(settings, past_runs=past_runs, transcripts=transcripts), labels))
    return _with_facts(
        result, new_calls=0, cached_calls=sum(row.answered or row.wrong for row in rows), added=framed.added
    )
