"""The records of finished runs. A run holds only references to its call and score records, which never change.

Each type here is encoded and decoded here alone. A new field needs a default, so that every run can be read.
"""

import datetime as dt
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from oryxnb._core.errors import StoreError, did_you_mean
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write

_RETURNS = "returns/"


class WorkDigest(NamedTuple):
    """A digest of the ids of a run's successful calls and scores, and the newest of those ids."""

    digest: str
    newest: str


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A run's entry in the list of runs.

    Attributes:
        time: When it ended, in UTC, as ISO text.
        content: A digest that two runs share exactly when they are made of the same records.
        arms: The "key" and the "manifest" of each arm, by name.
        scorers: The fingerprint of each evaluator, by name.
        files: The digests of the first files that its calls read.
        digests: Of its "cases", with its number of "repeats".
        changed: What was edited since the version before, in words.
        arm: The best one. `figures` has each arm's "value", "low" and "high" on `metric`.
        answers: What a later run must still hold, to continue this one. The first release did not keep it.
        continues: The id of the run whose answers this one holds, and adds to.
    """

    run_id: str
    time: str
    name: str
    content: str
    cases: int
    arms: dict[str, dict[str, Any]]
    scorers: dict[str, str]
    files: dict[str, str]
    digests: dict[str, Any]
    changed: str = ""
    conclusion: str | None = None
    metric: str | None = None
    is_rate: bool = False
    unit: str | None = None
    arm: str | None = None
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    answers: WorkDigest | None = None
    continues: str | None = None

    @property
    def arm_keys(self) -> dict[str, str]:
        return {name: arm["key"] for name, arm in self.arms.items()}

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        known = _known(cls, body)
        if known.get("answers"):
            known["answers"] = WorkDigest(*known["answers"])
        return cls(**known)


@dataclass(frozen=True, kw_only=True)
class RunRows:
    """What it takes to open a run. It is large, and so kept apart from the run's entry.

    Attributes:
        arms: The "name", "key" and "cells" of each.
        cases: For each, its name, its encoded inputs, expected output and metadata, and its evaluators and gates.
        rows: For each, its arm, case and repeat, its call's id, and its scores' ids.
        columns: The columns that metrics' functions gave, encoded, and `settings` the result's.
        labels: The folder of labels, from the store.
    """

    arms: list[dict[str, Any]]
    cases: list[list[Any]]
    rows: list[Sequence[Any]]
    columns: Any
    settings: dict[str, Any]
    labels: str


class Visit(NamedTuple):
    """A moment at which a run became the current one: when it ended, or when an undo returned to it."""

    time: str
    run: RunRecord


def _known(kind: type, body: dict[str, Any]) -> dict[str, Any]:
    """The fields that this release knows, out of a body that a later one may have written."""
    return {each.name: body[each.name] for each in fields(kind) if each.name in body}


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")


def new_run_id() -> str:
    return f"{dt.datetime.now():%y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def _returns(sweep: str) -> str:
    return keys.under(keys.NOTE, keys.digest(sweep), _RETURNS)


def visits(reader: Reader, sweep: str | None) -> list[Visit]:
    """Those of one sweep, or of all, oldest first."""
    prefix = f"{keys.RUN}/" if sweep is None else keys.under(keys.RUN, keys.digest(sweep))
    by_id = {record.body["run_id"]: RunRecord.of(record.body) for record in records.read(reader, prefix)}
    found = [Visit(run.time, run) for run in by_id.values()]
    for name in {run.name for run in by_id.values()}:
        returns = [record.body for record in records.read(reader, _returns(name))]
        found += [Visit(each["time"], by_id[each["run_id"]]) for each in returns if each["run_id"] in by_id]
    return sorted(found, key=lambda visit: visit.time)


def stored(reader: Reader, sweep: str | None) -> list[RunRecord]:
    """The runs of one sweep, or of all, in the order in which each was last the current one."""
    newest_first = {visit.run.run_id: visit.run for visit in reversed(visits(reader, sweep))}
    return list(reversed(newest_first.values()))


def listed(reader: Reader, sweep: str | None) -> list[dict[str, Any]]:
    return [vars(run) for run in stored(reader, sweep)]


def add(folder: Path, run: RunRecord, rows: RunRows) -> None:
    sweep = keys.digest(run.name)
    parts = ((keys.RUN, vars(run)), (keys.ROWS, vars(rows)))
    write(folder, [records.pack(keys.under(kind, sweep, run.run_id), body) for kind, body in parts])


def return_to(folder: Path, run: RunRecord) -> None:
    """Note that an earlier run is the current one again."""
    write(folder, [records.pack(_returns(run.name) + keys.new_id(), {"run_id": run.run_id, "time": now()})])


def rows_of(reader: Reader, run_id: str) -> RunRows:
    names = {run.run_id: run.name for run in stored(reader, None)}
    if run_id not in names:
        hint = did_you_mean(str(run_id), names)
        raise StoreError(f"The store at {reader.folder} has no run {run_id!r}; history() lists them.{hint}")
    if (body := records.read_one(reader, keys.under(keys.ROWS, keys.digest(names[run_id]), run_id))) is None:
        raise StoreError(
            f"The record of run {run_id} is damaged. Run the sweep again to record it from its stored calls."
        )
    return RunRows(**_known(RunRows, body))
