"""Rules that count the cases and calls that were and were not scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.run_info import EvaluatorInfo
from oryxnb._metrics import cells
from oryxnb._metrics.estimator import Estimate
from oryxnb._metrics.grid import estimator_of
from oryxnb._metrics.phrases import estimate_text, format_arms, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Mask, totals
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list, shorten_message
from oryxnb._verdict.findings import Finding, row_fields


@dataclass(frozen=True, kw_only=True)
class CaseCount(Finding):
    total: int
    scored: int | None
    repeats: int

    def sentence(self, data: ResultData) -> str:
        text = count(self.total, "case")
        if self.scored is not None:
            text += f" ({self.scored:,} scored)"
        if data.cluster:
            text += f" in {count(data.n_clusters, 'cluster')} by {data.cluster}"
        return f"{text}, {self.repeats} repeats." if self.repeats > 1 else f"{text}."


def case_count(data: ResultData) -> Iterator[Finding]:
    """Count the cases. A case is scored once it has a value in every arm that has rows for it."""
    size, scored = len(data.cases), None
    counted = totals(data.case_codes, size, data.counted) > 0
    if measure := data.main:
        lacking = (data.layout.totals(measure.reading.unscored) > 0) & ~measure.estimator.known
        scored = int((counted & ~lacking.any(axis=0)).sum())
    repeats = totals(data.arm_codes * size + data.case_codes, 1).max()
    yield CaseCount(level="count", total=int(counted.sum()), scored=scored, repeats=int(repeats))


@dataclass(frozen=True, kw_only=True)
class NotScored(Finding):
    """Calls that failed with the same message."""

    cause: str
    calls: int

    def sentence(self, data: ResultData) -> str:
        where = f" in {format_arms(data, self.arms)}" if len(data.arms) > 1 else ""
        return (
            f"NOT SCORED: {count(self.calls, 'call')}{where} ({format_list(self.cases)}): {shorten_message(self.cause)}"
        )


def group_by_message(data: ResultData, column: str, rows: Mask) -> Iterator[tuple[str, Mask]]:
    """Yield each distinct message in these rows with its row mask, most common first."""
    indices = np.flatnonzero(rows)
    codes, messages = cells.encode(map(str, data.df[column].iloc[indices].tolist() if len(indices) else []))
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        same = np.zeros(len(rows), dtype=bool)
        same[indices[codes == code]] = True
        yield messages[code], same


def not_scored(data: ResultData) -> Iterator[Finding]:
    """Group failed calls by cause. Causes after the first four are counted together."""
    remaining = data.errored.copy()
    for index, (message, rows) in enumerate(group_by_message(data, column_names.ERROR, data.errored)):
        cause, rows = (message, rows) if index < 4 else ("other errors", remaining)
        arms = data.arms_in(rows)
        yield NotScored(level="count", cause=cause, calls=int(rows.sum()), arms=arms, **row_fields(data, rows))
        if not (remaining := remaining & ~rows).any():
            return


@dataclass(frozen=True, kw_only=True)
class EvaluatorCrashed(Finding):
    evaluator: str | None
    rows: int
    first: str

    def sentence(self, data: ResultData) -> str:
        who = f"The evaluator {self.evaluator}" if self.evaluator else "An evaluator"
        cases, first = format_list(self.cases), shorten_message(self.first)
        return f"{who} crashed on {count(self.rows, 'row')} ({cases}). First: {first}"


def _crashed_rows(data: ResultData, evaluator: EvaluatorInfo) -> Mask:
    """Return the rows on which an evaluator raised.

    A row stores only its first crash message, so on a row with several crashes, a missing score counts as a crash.
    """
    df, crashed = data.df, cells.crashed(data.df)
    if sum(bool(info.crashes) for info in data.facts.scorers) == 1:
        return crashed & bool(evaluator.crashes)
    first = np.zeros(len(df), dtype=bool)
    first[crashed] = [str(text).startswith(f"{evaluator.name}: ") for text in df[column_names.EVALUATOR_ERROR][crashed]]
    several = cells.to_floats(df[column_names.EVALUATOR_ERRORS], "The count of crashes") > 1
    scored = df[[name for name in evaluator.columns if name in df]].notna().any(axis=1).to_numpy()
    rows: Mask = first | (several & ~scored)
    return rows


def evaluator_crashes(data: ResultData) -> Iterator[Finding]:
    def finding(rows: Mask, name: str | None, first: str) -> Finding:
        fields, arms = row_fields(data, rows), data.arms_in(rows)
        return EvaluatorCrashed(level="count", arms=arms, evaluator=name, rows=int(rows.sum()), first=first, **fields)

    if not (crashed := cells.crashed(data.df)).any():
        return
    if evaluators := [info for info in data.facts.scorers if info.crashes]:
        yield from (finding(_crashed_rows(data, info), info.name, info.first_crash or "") for info in evaluators)
    elif (has_message := cells.rows_with_message(data.df, column_names.EVALUATOR_ERROR)).any():
        yield finding(crashed, None, str(data.df[column_names.EVALUATOR_ERROR][has_message].iloc[0]))
    else:
        yield finding(crashed, None, "no message")


@dataclass(frozen=True, kw_only=True)
class EvaluatorDeclined(Finding):
    """An evaluator that had nothing to measure on some rows, for a known reason."""

    evaluator: str
    rows: int
    why: str

    def sentence(self, data: ResultData) -> str:
        return f"The evaluator {self.evaluator} measured nothing on {count(self.rows, 'row')}: {self.why.rstrip('.')}."


def evaluators_declined(data: ResultData) -> Iterator[Finding]:
    for info in data.facts.scorers:
        if info.declined and info.why_declined:
            yield EvaluatorDeclined(level="count", evaluator=info.name, rows=info.declined, why=info.why_declined)


@dataclass(frozen=True, kw_only=True)
class NoVerdict(Finding):
    """Rows that have an output and no evaluator crash, but no score."""

    rows: int
    pending: bool
    skipped: bool

    def sentence(self, data: ResultData) -> str:
        why = ""
        if self.measure(data).metric.is_human_rated:
            why = "; people have not labelled them"
        elif self.pending:
            why = "; scoring is still due"
        elif self.skipped:
            why = "; outputs that failed a check were not judged"
        return f"No verdict for {self.metric} on {count(self.rows, 'row')} ({format_list(self.cases)}){why}."


def no_verdict(data: ResultData) -> Iterator[Finding]:
    explained = data.errored | data.bad_replies | cells.crashed(data.df)
    for measure in data.measures:
        rows = (measure.reading.unscored | measure.reading.undecided) & data.counted & ~explained
        if rows.any():
            columns = set(measure.metric.columns_named())
            evaluators = [e for e in data.facts.scorers if columns & {e.name, *e.columns} or not e.columns]
            yield NoVerdict(
                level="count",
                metric=measure.name,
                **row_fields(data, rows),
                arms=data.arms_in(rows),
                rows=int(rows.sum()),
                pending=any(evaluator.pending for evaluator in evaluators),
                skipped=any(evaluator.skipped for evaluator in evaluators),
            )


@dataclass(frozen=True, kw_only=True)
class Synthetic(Finding):
    by_outcome: ClassVar[bool] = False

    estimates: dict[str, Estimate]

    def sentence(self, data: ResultData) -> str:
        arms = [
            f"{data.title(arm)} {estimate_text(scale_of(self.measure(data)), e)}" for arm, e in self.estimates.items()
        ]
        scores = f": {', '.join(arms)}" if arms else ""
        return f"{count(len(self.cases), 'synthetic case')}, not in the figures above{scores}."


def synthetic_cases(data: ResultData) -> Iterator[Finding]:
    """Give the synthetic cases a separate estimate."""
    if data.synthetic.any():
        estimates, measure = {}, data.main
        if measure:
            estimator = estimator_of(measure.metric, measure.reading, replace(data.layout, counted=data.synthetic))
            estimates = {arm: estimator.estimates(index)[0] for index, arm in enumerate(data.arms)}
        label = measure.name if measure else None
        yield Synthetic(metric=label, cases=data.cases_in(data.synthetic), estimates=estimates)
