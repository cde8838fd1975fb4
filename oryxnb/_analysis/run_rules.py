"""Rules about the run itself: what was not measured, what was set aside and what was spent."""

from collections.abc import Iterator

import numpy as np

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis import findings as f
from oryxnb._analysis.study import Study
from oryxnb._facts import Usage

_CAUSES_SHOWN = 3


def incomplete(study: Study) -> Iterator[f.Finding]:
    facts = study.facts
    stopped_early = facts.sequential is not None and facts.sequential.stopped
    pending = 0 if stopped_early else sum(scorer.pending for scorer in facts.scorers)
    if not facts.complete or pending:
        yield f.Incomplete(
            severity="serious",
            tried=len(study.df),
            planned=facts.planned_calls,
            stop=facts.stop,
            detail=facts.stop_detail,
            pending=pending,
        )


def error_groups(study: Study, column: str) -> list[tuple[str, list[int]]]:
    """Each distinct message in a column with the positions of its rows, commonest first."""
    groups: dict[str, list[int]] = {}
    rows = np.flatnonzero(cells.messages(study.df, column) & ~study.holdout)
    for row, message in zip(rows.tolist(), study.df[column].iloc[rows] if len(rows) else (), strict=True):
        groups.setdefault(str(message), []).append(row)
    return sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))


def not_scored(study: Study) -> Iterator[f.Finding]:
    groups = error_groups(study, _columns.ERROR)
    # Messages that quote a request id are all different, so the tail is folded into one finding.
    for part in [*([group] for group in groups[:_CAUSES_SHOWN]), groups[_CAUSES_SHOWN:]]:
        if rows := [row for _, positions in part for row in positions]:
            arms = set(study.arm_codes[rows].tolist())
            yield f.NotScored(
                severity="gap",
                arm=study.arms[arms.pop()] if len(arms) == 1 else None,
                cases=tuple(study.cases[case] for case in np.unique(study.case_codes[rows]).tolist()),
                calls=len(rows),
                cause=part[0][0],
                other_causes=len(part) - 1,
            )


def evaluator_crashes(study: Study) -> Iterator[f.Finding]:
    rows = cells.crashed(study.df) & ~study.holdout
    scorers = [scorer for scorer in study.facts.scorers if scorer.crashes]
    for scorer in scorers:
        own = rows.copy()
        for column in scorer.columns:
            if column in study.df:
                own &= study.df[column].isna().to_numpy()
        yield f.EvaluatorCrash(
            severity="gap",
            cases=study.cases_in(own),
            evaluator=scorer.name,
            rows=scorer.crashes,
            message=scorer.first_crash,
        )
    if rows.any() and not scorers:
        groups = error_groups(study, _columns.EVALUATOR_ERROR)
        first = min(groups, key=lambda group: group[1][0])[0] if groups else None
        yield f.EvaluatorCrash(
            severity="gap", cases=study.cases_in(rows), evaluator=None, rows=int(rows.sum()), message=first
        )


def evaluator_gaps(study: Study) -> Iterator[f.Finding]:
    for scorer in study.facts.scorers:
        for why in ("pending", "declined", "skipped"):
            if rows := getattr(scorer, why):
                yield f.EvaluatorGap(severity="gap", evaluator=scorer.name, why=why, rows=rows)


def no_verdict(study: Study) -> Iterator[f.Finding]:
    explained = study.errored | cells.crashed(study.df)
    for measure in study.measures:
        reading = measure.reading
        for rows, unknown_where in ((reading.unscored & ~explained, False), (reading.undecided, True)):
            if (rows := rows & study.counted).any() and not reading.absent:
                yield f.NoVerdict(
                    severity="gap",
                    metric=measure.metric.label,
                    cases=study.cases_in(rows),
                    rows=int(rows.sum()),
                    unknown_where=unknown_where,
                )


def synthetic(study: Study) -> Iterator[f.Finding]:
    if not study.synthetic.any():
        return
    cases = study.cases_in(study.synthetic)
    if not study.judged:
        yield f.Synthetic(severity="info", cases=cases, estimates={})
    for measure in study.judged:
        grid = study.grid(measure.reading.values, study.synthetic, is_rate=measure.is_rate)
        if grid.repeats.any() or measure is study.judged[0]:
            estimates = {arm: grid.estimates(i)[0] for i, arm in enumerate(study.arms)}
            yield f.Synthetic(severity="info", metric=measure.metric.label, cases=cases, estimates=estimates)


def holdout(study: Study) -> Iterator[f.Finding]:
    if cases := tuple(dict.fromkeys([*study.facts.holdout, *study.cases_in(study.holdout)])):
        yield f.Holdout(severity="info", cases=cases)


def sequential(study: Study) -> Iterator[f.Finding]:
    if test := study.facts.sequential:
        yield f.Sequential(
            severity="warning" if test.stopped else "info",
            stopped=test.stopped,
            read=test.cases,
            planned=test.planned_cases,
            calls_saved=test.calls_saved,
            final_alpha=test.final_alpha,
        )


def arm_usage(study: Study) -> Iterator[f.Spent]:
    """Usage from the conventional columns only: a column called `price` could mean anything."""
    columns = {
        name: study.df[name].to_numpy(dtype=np.float64, na_value=np.nan)
        for name in _columns.USAGE
        if name in study.df and study.df[name].dtype.kind in "iuf"
    }
    for arm in study.arms if columns else ():
        rows = study.rows_of(arm)
        known = {name: values[rows & np.isfinite(values)] for name, values in columns.items()}
        sums = {name: float(values.sum()) for name, values in known.items() if len(values)}
        tokens = {name: round(total) for name, total in sums.items()}
        if sums:
            usage = Usage(
                calls=int(rows.sum()),
                priced_calls=len(known.get(_columns.COST, ())),
                cost=sums.get(_columns.COST),
                input_tokens=tokens.get(_columns.INPUT_TOKENS),
                output_tokens=tokens.get(_columns.OUTPUT_TOKENS),
            )
            yield f.Spent(
                severity="info", arm=arm, usage=usage, total_tokens=tokens.get(_columns.TOTAL_TOKENS)
            )


def run_usage(study: Study) -> Iterator[f.Finding]:
    facts = study.facts
    for group, usage in (
        ("this run", facts.new_usage),
        ("stored calls", facts.stored_usage),
        ("judges in this run", facts.new_judge_usage),
        ("stored judge calls", facts.stored_judge_usage),
    ):
        if usage and (usage.cost, usage.input_tokens, usage.output_tokens) != (None, None, None):
            yield f.Spent(severity="info", group=group, usage=usage)


def report_evaluators(study: Study) -> Iterator[f.Finding]:
    for item in study.facts.analyses:
        yield f.Analysis(
            severity="info" if item.error is None else "warning",
            arm=item.arm,
            name=item.name,
            analysis=item.analysis,
            error=item.error,
        )


def changes(study: Study) -> Iterator[f.Finding]:
    for change in study.settings.changes:
        scorers = change.what == "scorers"
        yield f.Changed(
            what=change.what,
            result=change.result,
            versus=change.versus,
            cases=() if scorers else change.names,
            scorers=change.names if scorers else (),
        )


def notes(study: Study) -> Iterator[f.Finding]:
    yield from (f.Note(note=note) for note in study.facts.notes)
    yield from (f.Note(note=note, untracked=True) for note in study.facts.untracked)
