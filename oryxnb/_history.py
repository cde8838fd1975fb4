"""`history` and `load_run`, and the recording of finished runs."""

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from oryxnb import _saved
from oryxnb._arms.axes import Arm, label
from oryxnb._engine.frame import to_frame
from oryxnb._engine.identity import differences
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.sheet import Row, Sheet, Use
from oryxnb._errors import OryxError, StoreError
from oryxnb._project import project_root
from oryxnb._render.wording import listed
from oryxnb._result import EvalResult
from oryxnb._store import codec, keys, records, runs
from oryxnb._store.records import store_folder
from oryxnb._table import plain
from oryxnb._verdict import json_safe

_COLUMNS = ["run_id", "time", "name", "metric", "arm", "value", "low", "high", "cases", "changed", "conclusion"]


def content(ledger: Ledger) -> str:
    """A digest that two runs share exactly when they are made of the same records."""
    ids = sorted(record.id for row in ledger.rows for record in (row.call, *row.scores) if record)
    return keys.digest("".join(ids), [arm.name for arm in ledger.arms])


def earlier(ledger: Ledger) -> list[dict[str, Any]]:
    with records.reading(ledger.spec.store) as reader:
        return runs.listed(reader, ledger.spec.name)


def _changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for name, arm in now["arms"].items():
        # A lone arm is the same arm whatever it is called: its name may be its prompt.
        was = before["arms"].get(name) or (
            next(iter(before["arms"].values())) if len(before["arms"]) == len(now["arms"]) == 1 else None
        )
        yield from [f"arm {name} added"] if was is None else differences(was["manifest"], arm["manifest"])
    if len(now["arms"]) > 1 or len(before["arms"]) > 1:
        yield from (f"arm {name} removed" for name in before["arms"] if name not in now["arms"])
    yield from (
        f"scorer {name}"
        for name in before["scorers"] | now["scorers"]
        if before["scorers"].get(name) != now["scorers"].get(name)
    )
    yield from (part for part in ("cases", "repeats") if before["digests"][part] != now["digests"][part])
    yield from differences(before["files"], now["files"])


def _kept(value: Any) -> Any:
    try:
        return codec.encode(plain(value))
    except codec.Unstorable:
        return label(value)


def _rows(ledger: Ledger, result: EvalResult) -> dict[str, Any]:
    columns, settings = _saved.portable(result.df, result._book.bare.settings)
    uses = {row.case: [[use.name, use.gates] for use in row.uses] for row in ledger.rows_of(0)}
    return {
        "arms": [{"name": arm.name, "key": arm.key, "cells": arm.target.arm.cells} for arm in ledger.arms],
        "cases": [
            [case.name, *map(_kept, (case.inputs, case.expected_output, case.metadata)), uses[place]]
            for place, case in enumerate(ledger.spec.cases)
        ],
        "rows": [[r.arm, r.case, r.rep, r.call.id, [s and s.id for s in r.scores]] for r in ledger.rows if r.call],
        "columns": codec.encode(columns),
        "settings": settings,
        "labels": os.path.relpath(result.labels, ledger.spec.store),
    }


def record(ledger: Ledger, result: EvalResult) -> EvalResult:
    """Add a finished run to the history, unless it is the latest one again. Returns the result with its id."""
    past, digest = earlier(ledger), content(ledger)
    if past and past[-1]["content"] == digest:
        return result._with_facts(run_id=past[-1]["run_id"])
    result = result._with_facts(run_id=runs.new_run_id())
    answered = [row.call.body for row in ledger.rows if row.call]
    rows = _rows(ledger, result)
    cases = sorted(keys.digest(inputs, case[2:4]) for inputs, case in zip(ledger.inputs, rows["cases"], strict=True))
    run: dict[str, Any] = {
        "run_id": result.run_id,
        "time": dt.datetime.now(dt.UTC).isoformat(timespec="microseconds"),
        "name": ledger.spec.name,
        "content": digest,
        "cases": len(ledger.spec.cases),
        "arms": {arm.name: {"key": arm.key, "manifest": arm.identity.manifest} for arm in ledger.arms},
        "scorers": {scorer.name: scorer.fingerprint for scorer in result.facts.scorers},
        "files": dict(sorted({item for body in answered for item in body.get("files", {}).items()})[:50]),
        "digests": {"cases": keys.digest(cases), "repeats": ledger.spec.repeats},
    }
    changed = listed(list(dict.fromkeys(_changes(past[-1], run)))) or "new calls or scores" if past else "first run"
    with suppress(OryxError):  # A slip in a metric must not cost the run its place.
        run["conclusion"] = result.verdict().conclusion
        if measure := result._study.main:
            run |= {"metric": measure.metric.label, "arm": next(iter(measure.ranked), None), "is_rate": measure.is_rate}
            run |= {"unit": measure.metric.unit, "figures": json_safe(measure.estimates)}
    with suppress(OryxError):
        runs.add(ledger.spec.store, run | {"changed": changed}, rows)
        return result
    return result._with_facts(run_id=None, notes=(*result.facts.notes, "This run could not be added to the history."))


def history(name: str | None = None, store: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """The finished runs of one sweep, or of all, oldest first.

    Each row has the `run_id`, the best arm's figure, the conclusion, and what `changed` since the run before.
    """
    with records.reading(store_folder(store, project_root())) as reader:
        rows = [run | run.get("figures", {}).get(run.get("arm"), {}) for run in runs.listed(reader, name)]
    df = pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype(
        {"value": float, "low": float, "high": float, "cases": int}
    )
    return df.assign(time=pd.to_datetime(df["time"], utc=True))


def load_run(run_id: str, store: str | os.PathLike[str] | None = None) -> EvalResult:
    """A past run as it was, with no calls."""
    folder = store_folder(store, project_root())
    with records.reading(folder) as reader:
        body = runs.rows_of(reader, run_id)
        prefixes = [keys.under(kind, arm["key"]) for arm in body["arms"] for kind in (keys.CALL, keys.SCORE)]
        by_id = {record.id: record for prefix in prefixes for record in records.read(reader, prefix)}
    if lost := sum(i not in by_id for *_, call, scores in body["rows"] for i in (call, *scores) if i):
        raise StoreError(f"Run {run_id} cannot be opened as it was: {lost:,} of its records are damaged or gone.")
    parts = ("inputs", "expected_output", "metadata")
    cases = [
        SimpleNamespace(name=c[0], **dict(zip(parts, map(codec.decode, c[1:4]), strict=True))) for c in body["cases"]
    ]
    uses = [tuple(Use(name, tuple(gates), "", "") for name, gates in case[4]) for case in body["cases"]]
    rows = [
        Row(arm, case, rep, uses[case], by_id[call], list(map(by_id.get, scores)))
        for arm, case, rep, call, scores in body["rows"]
    ]
    sheet = Sheet(arms=[Arm(name=arm["name"], cells=arm["cells"]) for arm in body["arms"]], cases=cases, rows=rows)
    df = _saved.with_columns(to_frame(sheet).df, codec.decode(body["columns"]))
    labels = Path(os.path.normpath(folder / body["labels"]))
    result = EvalResult._of(df, _saved.restored(body["settings"]), labels)
    return result._with_facts(new_calls=0, cached_calls=sum(row.answered for row in rows))
