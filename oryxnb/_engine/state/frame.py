"""Records to the frame of a result. Fresh and stored calls take the same way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._cases.metadata_columns import PREFIX, metadata_columns, nested_columns
from oryxnb._core import column_names
from oryxnb._core.codec import decode
from oryxnb._core.run_info import ScorerInfo
from oryxnb._core.typed_columns import column, plain, spread
from oryxnb._engine.state.rows import Row, RowTable
from oryxnb._gateway.usage import SUMMED
from oryxnb._store.work import CallRecord, ScoreRecord

Columns = dict[str, list[Any]]


@dataclass(frozen=True, kw_only=True)
class Framed:
    """A frame, and what only its making can tell. `cached` counts the rows that each of the app's caches served."""

    df: pd.DataFrame
    parts: dict[str, tuple[str, ...]]
    scorers: tuple[ScorerInfo, ...]
    added: dict[str, str]
    cached: dict[str, int]


@dataclass
class _Tally:
    columns: Columns = field(default_factory=dict)
    reasons: Columns = field(default_factory=dict)
    crashes: list[str] = field(default_factory=list)
    declined: int = 0
    why_declined: str | None = None
    skipped: int = 0
    pending: int = 0


def results_of(name: str, record: ScoreRecord) -> Iterable[tuple[str, Any, str | None]]:
    """A score's results, named as the evaluator is now. `as` is what a built-in one was called then."""
    was = record.named
    for key, value, reason in record.results:
        if key is not None and was and (key == was or key.startswith(f"{was}_")):
            key = name + key[len(was) :]
        yield name if key is None else key, value, reason


def _by_key(mappings: Sequence[Mapping[str, Any] | None]) -> Columns:
    names = dict.fromkeys(key for mapping in mappings if mapping for key in mapping)
    return {name: [mapping.get(name) if mapping else None for mapping in mappings] for name in names}


def _put(columns: Columns, name: str, size: int, index: int, value: Any) -> None:
    if name not in columns:
        columns[name] = [None] * size
    columns[name][index] = value


class _Scores:
    """The evaluators' columns, and their account of the rows that they did not fill."""

    def __init__(self, table: RowTable, rows: Sequence[Row]) -> None:
        self.tallies = {name: _Tally() for name in dict.fromkeys(use.name for row in table.rows for use in row.uses)}
        self.errors, self.seconds = [0] * len(rows), [0.0] * len(rows)
        self.first_error: list[str | None] = [None] * len(rows)
        for index, row in enumerate(rows):
            for place, use in enumerate(row.uses if row.answered else ()):
                tally, record = self.tallies[use.name], row.scores[place]
                state = row.state(place) if use.gates else None
                if state == "skipped":
                    tally.skipped += 1
                elif state == "due" or record is None:
                    tally.pending += 1
                else:
                    self._add(index, use.name, tally, record)

    def _add(self, index: int, name: str, tally: _Tally, record: ScoreRecord) -> None:
        self.seconds[index] += record.duration
        if error := record.error:
            tally.crashes.append(error)
            self.errors[index] += 1
            self.first_error[index] = self.first_error[index] or f"{name}: {error}"
            return
        tally.declined += not record.results
        tally.why_declined = tally.why_declined or record.unmeasured
        for key, value, reason in results_of(name, record):
            _put(tally.columns, key, len(self.errors), index, value)
            if reason is not None:
                _put(tally.reasons, key, len(self.errors), index, reason)


def _served_by_caches(rows: Sequence[Row], calls: Sequence[CallRecord]) -> list[str]:
    """For each row, the name of a cache of the app's that may have served it a model's reply.

    One in a library shows only where a call asked no model and has the output of one that did, for the same case. A
    rule that spares a model looks the same, but not between repeats, nor both ways between two arms that take turns.
    """
    names = [call.cached for call in calls]
    if not 0 < sum(bool(call.requests or call.unread) for call in calls) < len(calls):
        return names
    asked = defaultdict[int, list[tuple[int, Any]]](list)
    for row, call in zip(rows, calls, strict=True):
        asked[row.case] += [(row.arm, call.output)] * bool(row.answered and (call.requests or call.unread))
    sources = {
        index: {arm for arm, output in asked[row.case] if output == call.output}
        for index, (row, call) in enumerate(zip(rows, calls, strict=True))
        if row.answered and not (call.requests or call.unread or call.given)
    }
    copies = {(rows[index].arm, source) for index, arms in sources.items() for source in arms}
    for index, arms in sources.items():
        if not names[index] and any((source, rows[index].arm) in copies for source in arms):
            names[index] = "a library"
    return names


def _recorded(calls: Sequence[CallRecord], cached: Sequence[str]) -> tuple[Columns, Columns]:
    metrics = _by_key([call.metrics for call in calls])
    for name in metrics.keys() & SUMMED if any(cached) else ():
        metrics[name] = [None if cache else value for value, cache in zip(metrics[name], cached, strict=True)]
    if (
        column_names.TOTAL_TOKENS not in metrics
        and {column_names.INPUT_TOKENS, column_names.OUTPUT_TOKENS} <= metrics.keys()
    ):
        pairs = zip(metrics[column_names.INPUT_TOKENS], metrics[column_names.OUTPUT_TOKENS], strict=True)
        metrics[column_names.TOTAL_TOKENS] = [None if None in pair else sum(pair) for pair in pairs]
    return metrics, _by_key([call.attributes and decode(call.attributes) for call in calls])


def _added(rows: Sequence[Row], calls: Sequence[CallRecord], outputs: Sequence[Any]) -> "dict[str, pd.Series[Any]]":
    """The columns that give way to a user's of the same name. Most are left out where they would be empty."""
    added = {column_names.EARLIER_ERRORS: pd.Series([call.earlier_errors for call in calls], dtype="int64")}
    if any(call.requests for call in calls):
        for name in (column_names.TRUNCATED, column_names.REFUSED):
            added[name] = pd.Series([getattr(call, name) if call.requests else None for call in calls], dtype="boolean")
    sparse: Columns = {
        column_names.BAD_REPLY: [call.error if row.wrong else None for row, call in zip(rows, calls, strict=True)],
        column_names.NONE_FIELDS: [None if type(output) is str else _none_fields(output) for output in outputs],
    }
    return added | {name: pd.Series(cells, dtype=object) for name, cells in sparse.items() if any(cells)}


def _none_fields(output: Any) -> list[str] | None:
    fields = plain(output)
    if not isinstance(fields, dict):
        return None
    return [str(name) for name, value in fields.items() if value is None] or None


def to_frame(table: RowTable) -> Framed:
    """One row for each call that has been tried."""
    rows = [row for row in table.rows if row.call is not None]
    calls = [row.call for row in rows if row.call is not None]
    arm_of = np.array([row.arm for row in rows], dtype=int)
    case_of = np.array([row.case for row in rows], dtype=int)
    scores = _Scores(table, rows)

    def each(columns: Columns, places: Any = None) -> "dict[str, pd.Series[Any]]":
        typed = {name: column(values) for name, values in columns.items()}
        return typed if places is None else {n: s.take(places).reset_index(drop=True) for n, s in typed.items()}

    leading = (
        each({column_names.ARM: [arm.name for arm in table.arms]} | _by_key([a.cells for a in table.arms]), arm_of)
        | each({column_names.CASE: [case.name for case in table.cases]}, case_of)
        | {column_names.REP: pd.Series([row.rep for row in rows], dtype="int64")}
    )
    metadata = each(metadata_columns(table.cases, [*leading, *scores.tallies]), case_of)
    taken = {*column_names.RESERVED, *leading, *metadata}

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
            scored[free(names[key] + column_names.REASON_SUFFIX)] = pd.Series(reasons, dtype=object)
        facts.append(
            ScorerInfo(
                name=name,
                columns=tuple(names.values()),
                crashes=len(tally.crashes),
                first_crash=next(iter(tally.crashes), None),
                declined=tally.declined,
                why_declined=tally.why_declined,
                skipped=tally.skipped,
                pending=tally.pending,
            )
        )

    outputs = decode([call.output for call in calls])
    output_columns = spread(column_names.OUTPUT, outputs) or {column_names.OUTPUT: outputs}
    values = {
        column_names.INPUT: each(spread(column_names.INPUT, [case.inputs for case in table.cases]), case_of),
        column_names.EXPECTED: each(spread(column_names.EXPECTED, [c.expected_output for c in table.cases]), case_of),
        column_names.OUTPUT: each(output_columns),
    }
    values = {
        part: {name if name == part else free(name): series for name, series in columns.items()}
        for part, columns in values.items()
    }
    cached = _served_by_caches(rows, calls)
    metrics, attributes = _recorded(calls, cached)
    recorded = {name if name in column_names.USAGE else free(name, "metric_"): v for name, v in metrics.items()}
    recorded |= {free(name, "attribute_"): cells for name, cells in attributes.items()}
    if any(call.tools for call in calls):
        recorded[column_names.TOOL_CALLS] = [call.tools or None for call in calls]
    metadata |= {free(key, PREFIX): series for key, series in each(nested_columns(table.cases), case_of).items()}
    ours = _added(rows, calls, outputs)
    added = {name: free(name, "call_") for name in ours}
    errors = [None if row.wrong else call.error for row, call in zip(rows, calls, strict=True)]
    timed = pd.Series(
        [not (call.given or call.untimed or cache) for call, cache in zip(calls, cached, strict=True)], dtype=bool
    )
    trailing = {
        column_names.TASK_DURATION: pd.Series([call.duration for call in calls], dtype=float).where(timed),
        column_names.TOTAL_DURATION: pd.Series([call.total for call in calls], dtype=float).where(timed)
        + scores.seconds,
        column_names.ERROR: pd.Series(errors, dtype=object),
        column_names.EVALUATOR_ERRORS: pd.Series(scores.errors, dtype="int64"),
        column_names.EVALUATOR_ERROR: pd.Series(scores.first_error, dtype=object),
    }
    trailing |= {added[name]: series for name, series in ours.items()}
    shown = {name: series for columns in values.values() for name, series in columns.items()}
    return Framed(
        df=pd.DataFrame(leading | shown | metadata | scored | each(recorded) | trailing),
        parts={part: tuple(columns) for part, columns in values.items()},
        scorers=tuple(facts),
        added=added,
        cached=Counter(filter(None, cached)),
    )
