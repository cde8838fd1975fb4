"""Rules that count what was and was not measured, and what it took."""

from collections.abc import Iterator

import numpy as np

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis import findings as f
from oryxnb._analysis.study import Study
from oryxnb._facts import Usage
from oryxnb._stats.intervals import Mask, totals


def case_count(study: Study) -> Iterator[f.Finding]:
    """A case counts as scored once it has a value in every arm that has rows for it."""
    size, scored = len(study.cases), None
    counted = totals(study.case_codes, size, study.counted) > 0
    if measure := study.main:
        lacking = study.grid(np.zeros(len(study.df)), measure.reading.unscored & study.counted, is_rate=True)
        scored = int((counted & ~((lacking.repeats > 0) & (measure.grid.repeats == 0)).any(axis=0)).sum())
    repeats = totals(study.arm_codes * size + study.case_codes, 1).max()
    yield f.CaseCount(level="count", total=int(counted.sum()), scored=scored, repeats=int(repeats))


def by_message(study: Study, column: str, rows: Mask) -> Iterator[tuple[str, Mask]]:
    """Each distinct message among these rows, the commonest first, with the rows that have it."""
    places = np.flatnonzero(rows)
    codes, messages = cells.encode(map(str, study.df[column].iloc[places].tolist() if len(places) else []))
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        same = np.zeros(len(rows), dtype=bool)
        same[places[codes == code]] = True
        yield messages[code], same


def not_scored(study: Study) -> Iterator[f.Finding]:
    """Failed calls by cause. Past a few causes, the rest are counted together."""
    left = study.errored.copy()
    for place, (message, rows) in enumerate(by_message(study, _columns.ERROR, study.errored)):
        cause, rows = (message, rows) if place < 4 else ("other errors", left)
        arms = tuple(arm for arm, count in study.per_arm(rows).items() if count)
        yield f.NotScored(level="count", cases=study.cases_in(rows), cause=cause, calls=int(rows.sum()), arms=arms)
        if not (left := left & ~rows).any():
            return


def evaluator_crashes(study: Study) -> Iterator[f.Finding]:
    crashed = cells.crashed(study.df)
    if not crashed.any():
        return
    for scorer in study.facts.scorers:
        if scorer.crashes:
            filled = study.df[list(scorer.columns)].notna().any(axis=1).to_numpy()
            cases, first = study.cases_in(crashed & ~filled), scorer.first_crash or ""
            yield f.EvaluatorCrashed(
                level="count", cases=cases, evaluator=scorer.name, rows=scorer.crashes, first=first
            )
    if not any(scorer.crashes for scorer in study.facts.scorers):
        told = cells.messages(study.df, _columns.EVALUATOR_ERROR)
        first = str(study.df[_columns.EVALUATOR_ERROR][told].iloc[0]) if told.any() else "no message"
        yield f.EvaluatorCrashed(
            level="count", cases=study.cases_in(crashed), evaluator=None, rows=int(crashed.sum()), first=first
        )


def no_verdict(study: Study) -> Iterator[f.Finding]:
    explained = study.errored | cells.crashed(study.df)
    for measure in study.measures:
        rows = (measure.reading.unscored | measure.reading.undecided) & study.counted & ~explained
        if rows.any():
            named = set(measure.metric.columns_named())
            own = [s for s in study.facts.scorers if named & {s.name, *s.columns} or not s.columns]
            yield f.NoVerdict(
                level="count",
                metric=measure.metric.label,
                cases=study.cases_in(rows),
                rows=int(rows.sum()),
                pending=any(scorer.pending for scorer in own),
                skipped=any(scorer.skipped for scorer in own),
            )


def set_apart(study: Study) -> Iterator[f.Finding]:
    """Holdout cases are counted, and synthetic ones get a figure of their own."""
    if held := (*study.facts.holdout, *study.cases_in(study.holdout)):
        yield f.HeldOut(level="count", cases=held)
    if study.synthetic.any():
        estimates, measure = {}, study.main
        if measure:
            grid = study.grid(measure.reading.values, study.synthetic, is_rate=measure.is_rate)
            estimates = {arm: grid.estimates(index)[0] for index, arm in enumerate(study.arms)}
        label = measure.metric.label if measure else None
        yield f.Synthetic(metric=label, cases=study.cases_in(study.synthetic), estimates=estimates)


def _from_columns(study: Study) -> Usage:
    def present(name: str) -> list[float]:
        values = cells.numbers(study.df[name], f"The column {name!r}") if name in study.df else np.array([])
        return list(values[~np.isnan(values)].tolist())

    costs, read, written = map(present, (_columns.COST, _columns.INPUT_TOKENS, _columns.OUTPUT_TOKENS))
    total = present(_columns.TOTAL_TOKENS)
    return Usage(
        calls=len(study.df),
        priced_calls=len(costs),
        cost=sum(costs) if costs else None,
        input_tokens=int(sum(read)) if read else None,
        output_tokens=int(sum(written)) if written else None,
        total_tokens=int(sum(total)) if total else None,
    )


def usage(study: Study) -> Iterator[f.Finding]:
    """What was measured, this run apart from what was stored. Only the conventional columns are read."""
    facts = study.facts
    groups = {
        "this run": facts.new_usage,
        "this run's judges": facts.new_judge_usage,
        "stored": facts.stored_usage,
        "stored judges": facts.stored_judge_usage,
    }
    for what, used in (groups if facts.new_usage else {"all calls": _from_columns(study)}).items():
        if used and {used.cost, used.input_tokens, used.output_tokens, used.total_tokens} != {None}:
            yield f.MeasuredUsage(what=what, usage=used)


def about_the_run(study: Study) -> Iterator[f.Finding]:
    facts = study.facts
    if not facts.complete:
        yield f.Incomplete(
            level="serious",
            blocks=True,
            tried=len(study.df),
            planned=facts.planned_calls,
            cause=facts.stop,
            detail=facts.stop_detail,
        )
    if facts.sequential:
        yield f.Sequential(level="warning" if facts.sequential.stopped else "note", test=facts.sequential)
    for change in study.settings.changes:
        yield f.Changed(level="warning", change=change, cases=() if change.what == "scorers" else change.names)
    yield from (f.Remark(level="warning", text=note) for note in facts.notes)
    yield from (f.Remark(level="warning", text=f"Not tracked: {gap}") for gap in facts.untracked)
    for report in facts.analyses:
        yield f.Analysis(level="warning" if report.error else "note", arm=report.arm, report=report)
