"""A ledger, and the run that filled it, as a frame and its facts."""

import dataclasses
from typing import Any

import pandas as pd

from oryxnb._engine import gaps, probe, reports
from oryxnb._engine.budget import usage
from oryxnb._engine.frame import to_frame
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.run import Run
from oryxnb._facts import RunFacts, ScorerFacts
from oryxnb._store import keys


def _scorer_facts(ledger: Ledger, counted: tuple[ScorerFacts, ...]) -> tuple[ScorerFacts, ...]:
    named: dict[str, dict[str, None]] = {}
    for row in ledger.rows_of(0)[:: ledger.spec.repeats]:
        for use in row.uses:
            named.setdefault(use.name, {})[use.scorer] = None
    described = []
    for facts in counted:
        scorers = [ledger.scorers[key] for key in sorted(named[facts.name])]
        described.append(
            dataclasses.replace(
                facts,
                fingerprint=keys.digest(*(scorer.key for scorer in scorers)),
                billed=any(scorer.billed for scorer in scorers),
                rubric=scorers[0].slot.rubric if len(scorers) == 1 else None,
            )
        )
    return tuple(described)


def as_stored(facts: RunFacts, ledger: Ledger) -> RunFacts:
    """The facts of a run, as the next one will find them."""
    return dataclasses.replace(facts, **_spending(ledger, None))


def _spending(ledger: Ledger, run: Run | None) -> dict[str, Any]:
    made = run.clerk.made if run else set()
    judges = {key for key, scorer in ledger.scorers.items() if scorer.billed}
    stored = [row.call for row in ledger.rows if row.call and not (made and row.call.id in made)]
    stored_judged = [
        record.body.get("metrics")
        for row in (ledger.rows if judges else ())
        for use, record in zip(row.uses, row.scores, strict=True)
        if record and use.scorer in judges and record.id not in made
    ]
    return {
        "new_calls": len(run.clerk.call_metrics) if run else 0,
        "cached_calls": sum("error" not in record.body for record in stored),
        "new_usage": usage(run.clerk.call_metrics if run else []),
        "stored_usage": usage([record.body.get("metrics") for record in stored]),
        "new_judge_usage": usage(run.clerk.judge_metrics if run else []) if judges else None,
        "stored_judge_usage": usage(stored_judged) if judges else None,
    }


def frame_and_facts(ledger: Ledger, run: Run | None) -> tuple[pd.DataFrame, RunFacts]:
    """What is known now. Without a run, everything counts as stored."""
    spec, framed = ledger.spec, to_frame(ledger.sheet)
    scorers = _scorer_facts(ledger, framed.scorers)
    all_tried = len(framed.df) == spec.calls and not any(facts.billed and facts.pending for facts in scorers)
    complete = all_tried or ledger.stopped_early
    stop = run.stopped if run and not all_tried else None
    cause, detail = stop or (None, "")
    notes = [*gaps.damage(ledger), *(run.notes if run else ())]
    # A run may stop with only free scores to go, and so be complete.
    if all_tried and run and run.stopped and run.stopped[0] == "stopped" and run.stopped[1]:
        notes.append(run.stopped[1])
    return framed.df, RunFacts(
        arms=tuple(arm.name for arm in ledger.arms),
        axes=tuple(spec.axes),
        parts=framed.parts,
        complete=complete,
        planned_calls=spec.calls,
        stop="early" if ledger.stopped_early else cause,
        stop_detail=detail or None,
        **_spending(ledger, run),
        holdout=tuple(str(case.name) for case in spec.cases.excluded),
        untracked=gaps.untracked(ledger),
        fingerprints={arm.name: arm.key for arm in ledger.arms},
        scorers=scorers,
        analyses=tuple(reports.stored(ledger)),
        sequential=ledger.sequential,
        judge_noise=probe.stored_noise(ledger),
        notes=tuple(notes),
    )
