"""Builds the frame and the `RunInfo` from a sweep's state and the run that filled it."""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from oryxnb._cases.case_list import has_flag
from oryxnb._core.column_names import HOLDOUT
from oryxnb._core.run_info import EvaluatorInfo, PairJudgement, RunInfo
from oryxnb._engine.plan import notices, order
from oryxnb._engine.run.run import Run
from oryxnb._engine.run.spending_cap import usage
from oryxnb._engine.state import noise_probe, redacted_outputs, report_evaluators
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.usage import with_roles
from oryxnb._stats import noise
from oryxnb._store import keys


def _evaluator_infos(state: SweepState, infos: tuple[EvaluatorInfo, ...]) -> tuple[EvaluatorInfo, ...]:
    keys_by_name: dict[str, dict[str, None]] = {}
    for entries in state.case_evaluators:
        for entry in entries:
            keys_by_name.setdefault(entry.name, {})[entry.evaluator_key] = None
    described = []
    for info in infos:
        evaluators = [state.evaluators[key] for key in sorted(keys_by_name[info.name])]
        described.append(
            dataclasses.replace(
                info,
                fingerprint=keys.digest(*(evaluator.key for evaluator in evaluators)),
                billed=any(evaluator.billing.is_judge for evaluator in evaluators),
                rubric=evaluators[0].slot.rubric if len(evaluators) == 1 else None,
            )
        )
    return tuple(described)


def _preference_infos(state: SweepState, pairs: tuple[PairJudgement, ...]) -> Iterator[EvaluatorInfo]:
    for judge in state.pairs.judges:
        judgements = [pair for pair in pairs if pair.name == judge.name]
        crashes = [pair.error for pair in judgements if pair.unmeasured == "judge"]
        yield EvaluatorInfo(
            name=judge.name,
            fingerprint=judge.key,
            billed=judge.billing.is_judge,
            rubric=judge.prefer.rubric,
            crashes=len(crashes),
            first_crash=next(iter(crashes), None),
            pending=sum(pair.unmeasured == "due" for pair in judgements),
        )


def with_all_work_stored(info: RunInfo, state: SweepState) -> RunInfo:
    """Return the run information as a later run will see it, with all work counted as stored."""
    return dataclasses.replace(info, **_spending(state, None))


def _spending(state: SweepState, run: Run | None) -> dict[str, Any]:
    """Return the `RunInfo` fields for usage and cost, split between this run's work and stored work."""
    new_keys = run.recorder.new_keys if run else set()
    call_metrics = run.recorder.checker.call_metrics if run else []
    judge_metrics = run.recorder.checker.judge_metrics if run else []
    judges = {key for key, evaluator in state.evaluators.items() if evaluator.billing.is_judge}
    stored_rows = [row for row in state.rows if row.call and not (new_keys and row.call.key in new_keys)]
    stored_scores = [
        with_roles(record)
        for row in (state.rows if judges else ())
        for entry, record in zip(row.evaluators, row.scores, strict=True)
        if record and entry.evaluator_key in judges and record.key not in new_keys and not record.same_as
    ]
    pair_judges = [judge for judge in state.pairs.judges if judge.billing.is_judge]
    stored_scores += [
        with_roles(record)
        for judge in pair_judges
        for record in state.pairs.records_in_use(judge)
        if record.key not in new_keys
    ]
    any_judge = bool(judges or pair_judges or judge_metrics)
    return {
        "new_calls": len(call_metrics),
        "spent": run.paid if run else 0.0,
        "cached_calls": sum(row.answered or row.wrong for row in stored_rows),
        "new_usage": usage(call_metrics),
        "stored_usage": usage([with_roles(row.call) for row in stored_rows if row.call and not row.call.given]),
        "new_judge_usage": usage(judge_metrics) if any_judge else None,
        "stored_judge_usage": usage(stored_scores) if any_judge else None,
    }


def frame_and_info(state: SweepState, run: Run | None) -> tuple[pd.DataFrame, RunInfo]:
    """Return the current frame and run information. Without a run, all work counts as stored."""
    spec, framed = state.spec, to_frame(state.table)
    evaluators = _evaluator_infos(state, framed.scorers)
    pairs, all_tried = tuple(state.pairs.judgements()), order.all_tried(state)
    complete = all_tried or state.stopped_early
    stop = run.stopped if run and not all_tried else None
    cause, detail = stop or (None, "")
    notes = [
        *notices.warnings(state),
        *redacted_outputs.notes(row.call for row in state.rows),
        *(run.notes if run else ()),
    ]
    notes += [
        f"A cache in {name} may have served a model's reply to {rows:,} of the calls, so their cost and time are not "
        "measured. Turn it off while you measure those: oryxnb never pays twice for a stored call."
        for name, rows in framed.cached.items()
    ]
    probed, unchecked = noise_probe.repeated_scores(state), state.unchecked()
    made_at = None
    if unchecked:
        newest_id = max(record.id for record in unchecked.values())
        made_at = f"{datetime.fromtimestamp(keys.time_of(newest_id), UTC):%Y-%m-%d %H:%M} UTC"
    # A run can be complete although it stopped, if only free scores or report evaluators remained.
    if all_tried and run and run.stopped and run.stopped[0] in ("stopped", "max_cost", "limit") and run.stopped[1]:
        notes.append(run.stopped[1])
    return framed.df, RunInfo(
        arms=tuple(arm.name for arm in state.arms),
        axes=tuple(spec.axes),
        parts=framed.parts,
        complete=complete,
        planned_calls=len(state.rows),
        stop="early" if state.stopped_early else cause,
        stop_detail=detail or None,
        **_spending(state, run),
        holdout=tuple(str(case.name) for case in spec.cases.excluded if has_flag(case, HOLDOUT)),
        untracked=tuple(state.freshness.unread.values()) if unchecked else (),
        unchecked=len(unchecked),
        made=made_at,
        fingerprints={arm.name: arm.key for arm in state.arms},
        scorers=evaluators,
        analyses=tuple(report_evaluators.stored_analyses(state)),
        sequential=state.sequential,
        judge_noise={column: noise.noise_ceiling(noise.deltas(scores)) for column, scores in probed.items()},
        judge_sd={column: noise.output_sd(scores) for column, scores in probed.items()},
        notes=tuple(notes),
        added=framed.added,
        subset=spec.subset,
        dropped=state.dropped,
        preferences=tuple(_preference_infos(state, pairs)),
        pairs=pairs,
        count_as_wrong=tuple(sorted(spec.wrong_exception_names)),
    )
