"""Rules that count what was and was not measured, and what it took."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import ScorerInfo, Usage
from oryxnb._metrics import cells
from oryxnb._metrics.grid import estimator_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import Mask, totals
from oryxnb._verdict import findings as f


def case_count(data: ResultData) -> Iterator[f.Finding]:
    """A case counts as scored once it has a value in every arm that has rows for it."""
    size, scored = len(data.cases), None
    counted = totals(data.case_codes, size, data.counted) > 0
    if measure := data.main:
        lacking = (data.layout.totals(measure.reading.unscored) > 0) & ~measure.estimator.known
        scored = int((counted & ~lacking.any(axis=0)).sum())
    repeats = totals(data.arm_codes * size + data.case_codes, 1).max()
    yield f.CaseCount(level="count", total=int(counted.sum()), scored=scored, repeats=int(repeats))


def by_message(data: ResultData, column: str, rows: Mask) -> Iterator[tuple[str, Mask]]:
    """Each distinct message among these rows, the commonest first, with the rows that have it."""
    places = np.flatnonzero(rows)
    codes, messages = cells.encode(map(str, data.df[column].iloc[places].tolist() if len(places) else []))
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        same = np.zeros(len(rows), dtype=bool)
        same[places[codes == code]] = True
        yield messages[code], same


def not_scored(data: ResultData) -> Iterator[f.Finding]:
    """Failed calls by cause. Past a few causes, the rest are counted together."""
    left = data.errored.copy()
    for place, (message, rows) in enumerate(by_message(data, column_names.ERROR, data.errored)):
        cause, rows = (message, rows) if place < 4 else ("other errors", left)
        arms = data.arms_in(rows)
        yield f.NotScored(level="count", cause=cause, calls=int(rows.sum()), arms=arms, **f.counting(data, rows))
        if not (left := left & ~rows).any():
            return


def crashes_of(data: ResultData, scorer: ScorerInfo) -> Mask:
    """The rows on which one evaluator raised.

    A row keeps only its first crash's message, so on a row with several, one that left no score has crashed too.
    """
    df, crashed = data.df, cells.crashed(data.df)
    if sum(bool(each.crashes) for each in data.facts.scorers) == 1:
        return crashed & bool(scorer.crashes)
    first = np.zeros(len(df), dtype=bool)
    first[crashed] = [str(told).startswith(f"{scorer.name}: ") for told in df[column_names.EVALUATOR_ERROR][crashed]]
    several = cells.numbers(df[column_names.EVALUATOR_ERRORS], "The count of crashes") > 1
    scored = df[[name for name in scorer.columns if name in df]].notna().any(axis=1).to_numpy()
    rows: Mask = first | (several & ~scored)
    return rows


def evaluator_crashes(data: ResultData) -> Iterator[f.Finding]:
    def found(rows: Mask, name: str | None, first: str) -> f.Finding:
        counted, arms = f.counting(data, rows), data.arms_in(rows)
        return f.EvaluatorCrashed(
            level="count", arms=arms, evaluator=name, rows=int(rows.sum()), first=first, **counted
        )

    if not (crashed := cells.crashed(data.df)).any():
        return
    if known := [scorer for scorer in data.facts.scorers if scorer.crashes]:
        yield from (found(crashes_of(data, scorer), scorer.name, scorer.first_crash or "") for scorer in known)
    else:
        told = cells.messages(data.df, column_names.EVALUATOR_ERROR)
        yield found(
            crashed, None, str(data.df[column_names.EVALUATOR_ERROR][told].iloc[0]) if told.any() else "no message"
        )


def evaluators_declined(data: ResultData) -> Iterator[f.Finding]:
    for scorer in data.facts.scorers:
        if scorer.declined and scorer.why_declined:
            yield f.EvaluatorDeclined(
                level="count", evaluator=scorer.name, rows=scorer.declined, why=scorer.why_declined
            )


def no_verdict(data: ResultData) -> Iterator[f.Finding]:
    explained = data.errored | data.bad_replies | cells.crashed(data.df)
    for measure in data.measures:
        rows = (measure.reading.unscored | measure.reading.undecided) & data.counted & ~explained
        if rows.any():
            named = set(measure.metric.columns_named())
            own = [s for s in data.facts.scorers if named & {s.name, *s.columns} or not s.columns]
            yield f.NoVerdict(
                level="count",
                metric=measure.metric.label,
                **f.counting(data, rows),
                arms=data.arms_in(rows),
                rows=int(rows.sum()),
                pending=any(scorer.pending for scorer in own),
                skipped=any(scorer.skipped for scorer in own),
            )


def set_apart(data: ResultData) -> Iterator[f.Finding]:
    """Holdout cases are counted, and synthetic ones get a figure of their own."""
    if held := (*data.facts.holdout, *data.cases_in(data.holdout)):
        yield f.HeldOut(level="count", cases=held)
    if data.synthetic.any():
        estimates, measure = {}, data.main
        if measure:
            estimator = estimator_of(measure.metric, measure.reading, replace(data.layout, counted=data.synthetic))
            estimates = {arm: estimator.estimates(index)[0] for index, arm in enumerate(data.arms)}
        label = measure.metric.label if measure else None
        yield f.Synthetic(metric=label, cases=data.cases_in(data.synthetic), estimates=estimates)


def usage_of(df: pd.DataFrame) -> Usage:
    """What a frame's conventional columns add up to."""

    def present(name: str) -> list[float]:
        values = cells.numbers(df[name], f"The column {name!r}") if name in df else np.array([])
        return list(values[~np.isnan(values)].tolist())

    costs, read, written = map(present, (column_names.COST, column_names.INPUT_TOKENS, column_names.OUTPUT_TOKENS))
    total = present(column_names.TOTAL_TOKENS)
    return Usage(
        calls=len(df),
        priced_calls=len(costs),
        cost=sum(costs) if costs else None,
        input_tokens=int(sum(read)) if read else None,
        output_tokens=int(sum(written)) if written else None,
        total_tokens=int(sum(total)) if total else None,
    )


def usage(data: ResultData) -> Iterator[f.Finding]:
    """What was measured, this run apart from what was stored. A frame from elsewhere has only its columns."""
    facts = data.facts
    groups = {
        "this run": facts.new_usage,
        "this run's judges": facts.new_judge_usage,
        "stored": facts.stored_usage,
        "stored judges": facts.stored_judge_usage,
    }
    if not facts.new_usage:
        groups = {"all calls": facts.stored_usage or usage_of(data.df)}
    for what, used in groups.items():
        if used and {used.cost, used.input_tokens, used.output_tokens, used.total_tokens} != {None}:
            yield f.MeasuredUsage(what=what, usage=used)
    worth = sum(used.cost or 0.0 for used in (facts.new_usage, facts.new_judge_usage) if used)
    if facts.new_usage and facts.spent is not None and not math.isclose(facts.spent, worth, rel_tol=0.005):
        yield f.Spent(dollars=facts.spent, worth=worth)


def about_the_run(data: ResultData) -> Iterator[f.Finding]:
    facts = data.facts
    if not facts.complete:
        yield f.Incomplete(
            level="serious",
            blocks=True,
            tried=len(data.df),
            planned=facts.planned_calls,
            cause=facts.stop,
            detail=facts.stop_detail,
        )
    if facts.sequential:
        yield f.Sequential(level="warning" if facts.sequential.stopped else "note", test=facts.sequential)
    for change in data.settings.changes:
        if change.what != "scorers":
            yield f.Changed(level="warning", change=change, cases=change.names)
        else:  # A difference between two judges is none between two versions of the app.
            deciding = {scorer.name for scorer in data.scorers_of(data.main.metric)} if data.main else set()
            yield f.Changed(level="warning", change=change, blocks=not deciding.isdisjoint(change.names))
    yield from (f.Remark(level="warning", text=note) for note in facts.notes)
    if facts.unchecked:
        yield f.Unchecked(level="serious", rows=facts.unchecked, unread=facts.untracked)
    for report in facts.analyses:
        yield f.Analysis(level="warning" if report.error else "note", arm=report.arm, report=report)
