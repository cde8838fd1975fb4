"""A state, and the run that filled it, as a frame and its facts."""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from oryxnb._core.run_info import PairJudgement, RunInfo, ScorerInfo
from oryxnb._engine.plan import notices, order
from oryxnb._engine.run.run import Run
from oryxnb._engine.run.spending_cap import usage
from oryxnb._engine.state import noise_probe, redacted_outputs, report_evaluators
from oryxnb._engine.state.frame import to_frame
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys


def _scorer_facts(state: SweepState, counted: tuple[ScorerInfo, ...]) -> tuple[ScorerInfo, ...]:
    named: dict[str, dict[str, None]] = {}
    for uses in state.uses:
        for use in uses:
            named.setdefault(use.name, {})[use.scorer] = None
    described = []
    for facts in counted:
        scorers = [state.scorers[key] for key in sorted(named[facts.name])]
        described.append(
            dataclasses.replace(
                facts,
                fingerprint=keys.digest(*(scorer.key for scorer in scorers)),
                billed=any(scorer.billing.is_judge for scorer in scorers),
                rubric=scorers[0].slot.rubric if len(scorers) == 1 else None,
            )
        )
    return tuple(described)


def _preference_facts(state: SweepState, pairs: tuple[PairJudgement, ...]) -> Iterator[ScorerInfo]:
    for judge in state.pairs.judges:
        own = [pair for pair in pairs if pair.name == judge.name]
        crashes = [pair.error for pair in own if pair.unmeasured == "judge"]
        yield ScorerInfo(
            name=judge.name,
            fingerprint=judge.key,
            billed=judge.billing.is_judge,
            rubric=judge.prefer.rubric,
            crashes=len(crashes),
            first_crash=next(iter(crashes), None),
            pending=sum(pair.unmeasured == "due" for pair in own),
        )


def as_stored(facts: RunInfo, state: SweepState) -> RunInfo:
    """The facts of a run, as the next one will find them."""
    return dataclasses.replace(facts, **_spending(state, None))


def _spending(state: SweepState, run: Run | None) -> dict[str, Any]:
    made = run.recorder.made if run else set()
    judges = {key for key, scorer in state.scorers.items() if scorer.billing.is_judge}
    stored = [row for row in state.rows if row.call and not (made and row.call.key in made)]
    stored_scores = [
        record.metrics
        for row in (state.rows if judges else ())
        for use, record in zip(row.uses, row.scores, strict=True)
        if record and use.scorer in judges and record.key not in made and not record.same_as
    ]
    pair_judges = [judge for judge in state.pairs.judges if judge.billing.is_judge]
    stored_scores += [r.metrics for judge in pair_judges for r in state.pairs.used(judge) if r.key not in made]
    any_judge = bool(judges or pair_judges or (run and run.recorder.judge_metrics))
    return {
        "new_calls": len(run.recorder.call_metrics) if run else 0,
        "spent": run.paid if run else 0.0,
        "cached_calls": sum(row.answered or row.wrong for row in stored),
        "new_usage": usage(run.recorder.call_metrics if run else []),
        "stored_usage": usage([row.call.metrics for row in stored if row.call and not row.call.given]),
        "new_judge_usage": usage(run.recorder.judge_metrics if run else []) if any_judge else None,
        "stored_judge_usage": usage(stored_scores) if any_judge else None,
    }


def frame_and_facts(state: SweepState, run: Run | None) -> tuple[pd.DataFrame, RunInfo]:
    """What is known now. Without a run, everything counts as stored."""
    spec, framed = state.spec, to_frame(state.table)
    scorers = _scorer_facts(state, framed.scorers)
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
    unchecked = state.unchecked()
    made = datetime.fromtimestamp(keys.time_of(max(each.id for each in unchecked.values())), UTC) if unchecked else None
    # A run may stop with only free scores or report evaluators to go, and so be complete.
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
        holdout=tuple(str(case.name) for case in spec.cases.excluded),
        untracked=tuple(state.freshness.unread.values()) if unchecked else (),
        unchecked=len(unchecked),
        made=f"{made:%Y-%m-%d %H:%M} UTC" if made else None,
        fingerprints={arm.name: arm.key for arm in state.arms},
        scorers=scorers,
        analyses=tuple(report_evaluators.stored(state)),
        sequential=state.sequential,
        judge_noise=noise_probe.stored_noise(state),
        judge_sd=noise_probe.stored_sd(state),
        notes=tuple(notes),
        added=framed.added,
        subset=spec.subset,
        dropped=state.dropped,
        preferences=tuple(_preference_facts(state, pairs)),
        pairs=pairs,
        count_as_wrong=tuple(sorted(spec.wrong_names)),
    )
