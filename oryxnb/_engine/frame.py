"""Records to the frame of a result. Fresh and stored calls take the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._engine.sheet import Row, Sheet
from oryxnb._engine.spec import metadata_of
from oryxnb._facts import ScorerFacts
from oryxnb._store.codec import decode
from oryxnb._store.records import Record
from oryxnb._table import column, spread

Columns = dict[str, list[Any]]


@dataclass(frozen=True, kw_only=True)
class Framed:
    """A frame, and what only its making can tell."""

    df: pd.DataFrame
    parts: dict[str, tuple[str, ...]]
    scorers: tuple[ScorerFacts, ...]


@dataclass
class _Tally:
    columns: Columns = field(default_factory=dict)
    reasons: Columns = field(default_factory=dict)
    crashes: list[str] = field(default_factory=list)
    declined: int = 0
    skipped: int = 0
    pending: int = 0


def results_of(name: str, record: Record) -> Iterable[tuple[str, Any, str | None]]:
    """A score's results, named as the evaluator is now. `as` is what a built-in one was called then."""
    was = record.body.get("as")
    for key, value, reason in record.body["results"]:
        if key is not None and was and (key == was or key.startswith(f"{was}_")):
            key = name + key[len(was) :]
        yield name if key is None else key, value, reason


def _by_key(mappings: Sequence[dict[str, Any] | None]) -> Columns:
    names = dict.fromkeys(key for mapping in mappings if mapping for key in mapping)
    return {name: [mapping.get(name) if mapping else None for mapping in mappings] for name in names}


def _put(columns: Columns, name: str, size: int, index: int, value: Any) -> None:
    if name not in columns:
        columns[name] = [None] * size
    columns[name][index] = value


class _Scores:
    """The evaluators' columns, and their account of the rows that they did not fill."""

    def __init__(self, sheet: Sheet, rows: Sequence[Row]) -> None:
        self.tallies = {name: _Tally() for name in dict.fromkeys(use.name for row in sheet.rows for use in row.uses)}
        self.errors, self.seconds = [0] * len(rows), [0.0] * len(rows)
        self.first_error: list[str | None] = [None] * len(rows)
        for index, row in enumerate(rows):
            for place, use in enumerate(row.uses if row.answered else ()):
                tally, record, state = self.tallies[use.name], row.scores[place], row.state(place)
                if state == "skipped":
                    tally.skipped += 1
                elif state == "due" or record is None:
                    tally.pending += 1
                else:
                    self._add(index, use.name, tally, record)

    def _add(self, index: int, name: str, tally: _Tally, record: Record) -> None:
        self.seconds[index] += record.body["duration"]
        if error := record.body.get("error"):
            tally.crashes.append(error)
            self.errors[index] += 1
            self.first_error[index] = self.first_error[index] or f"{name}: {error}"
            return
        tally.declined += not record.body["results"]
        for key, value, reason in results_of(name, record):
            _put(tally.columns, key, len(self.errors), index, value)
            if reason is not None:
                _put(tally.reasons, key, len(self.errors), index, reason)


def _recorded(bodies: Sequence[dict[str, Any]]) -> tuple[Columns, Columns]:
    metrics = _by_key([body.get("metrics") for body in bodies])
    if _columns.TOTAL_TOKENS not in metrics and {_columns.INPUT_TOKENS, _columns.OUTPUT_TOKENS} <= metrics.keys():
        pairs = zip(metrics[_columns.INPUT_TOKENS], metrics[_columns.OUTPUT_TOKENS], strict=True)
        metrics[_columns.TOTAL_TOKENS] = [None if None in pair else sum(pair) for pair in pairs]
    return metrics, _by_key([decode(body["attributes"]) if "attributes" in body else None for body in bodies])


def to_frame(sheet: Sheet) -> Framed:
    """One row for each call that has been tried."""
    rows = [row for row in sheet.rows if row.call is not None]
    bodies = [row.call.body for row in rows if row.call is not None]
    arm_of = np.array([row.arm for row in rows], dtype=int)
    case_of = np.array([row.case for row in rows], dtype=int)
    scores = _Scores(sheet, rows)

    def each(columns: Columns, places: Any = None) -> "dict[str, pd.Series[Any]]":
        typed = {name: column(values) for name, values in columns.items()}
        return typed if places is None else {n: s.take(places).reset_index(drop=True) for n, s in typed.items()}

    leading = (
        each({_columns.ARM: [arm.name for arm in sheet.arms]} | _by_key([a.cells for a in sheet.arms]), arm_of)
        | each({_columns.CASE: [case.name for case in sheet.cases]}, case_of)
        | {_columns.REP: pd.Series([row.rep for row in rows], dtype="int64")}
    )
    metadata = each(_by_key([metadata_of(case) for case in sheet.cases]), case_of)
    taken = {*_columns.RESERVED, *leading, *metadata}

    def free(name: str, prefix: str = "") -> str:
        choice, number = prefix + name if name in taken else name, 1
        while choice in taken:
            number += 1
            choice = f"{prefix}{name}_{number}"
        taken.add(choice)
        return choice

    # Metrics refer to scores by name, so scores choose first.
    scored: dict[str, pd.Series[Any]] = {}
    facts = []
    for name, tally in scores.tallies.items():
        names = {key: free(key) for key in tally.columns}
        for key, series in each(tally.columns).items():
            scored[names[key]] = series
            reasons = tally.reasons.get(key, [None] * len(rows))
            scored[free(names[key] + _columns.REASON_SUFFIX)] = pd.Series(reasons, dtype=object)
        facts.append(
            ScorerFacts(
                name=name,
                columns=tuple(names.values()),
                crashes=len(tally.crashes),
                first_crash=next(iter(tally.crashes), None),
                declined=tally.declined,
                skipped=tally.skipped,
                pending=tally.pending,
            )
        )

    values = {
        _columns.INPUT: each(spread(_columns.INPUT, [case.inputs for case in sheet.cases]), case_of),
        _columns.EXPECTED: each(spread(_columns.EXPECTED, [c.expected_output for c in sheet.cases]), case_of),
        _columns.OUTPUT: each(spread(_columns.OUTPUT, [decode(body.get("output")) for body in bodies])),
    }
    values = {
        part: {name if name == part else free(name): series for name, series in columns.items()}
        for part, columns in values.items()
    }
    metrics, attributes = _recorded(bodies)
    recorded = {name if name in _columns.USAGE else free(name, "metric_"): v for name, v in metrics.items()}
    recorded |= {free(name, "attribute_"): cells for name, cells in attributes.items()}
    if any("tools" in body for body in bodies):
        recorded[_columns.TOOL_CALLS] = [body.get("tools") for body in bodies]
    trailing = {
        _columns.TASK_DURATION: pd.Series([body["duration"] for body in bodies], dtype=float),
        _columns.TOTAL_DURATION: pd.Series([body["total"] for body in bodies], dtype=float) + scores.seconds,
        _columns.ERROR: pd.Series([body.get("error") for body in bodies], dtype=object),
        _columns.EVALUATOR_ERRORS: pd.Series(scores.errors, dtype="int64"),
        _columns.EVALUATOR_ERROR: pd.Series(scores.first_error, dtype=object),
    }
    shown = {name: series for columns in values.values() for name, series in columns.items()}
    return Framed(
        df=pd.DataFrame(leading | shown | metadata | scored | each(recorded) | trailing),
        parts={part: tuple(columns) for part, columns in values.items()},
        scorers=tuple(facts),
    )
