"""Results whose pairwise judgements are given outright."""

import pandas as pd

import oryxnb as ev
from oryxnb._core.run_info import EvaluatorInfo, PairJudgement, RunInfo

# A pair's outcome for `arm`, as one letter. F is a judge that picks whichever it sees first.
_OUTCOMES = {
    "W": {"choices": ("first", "second")},
    "L": {"choices": ("second", "first")},
    "T": {"choices": ("tie", "tie")},
    "F": {"choices": ("first", "first")},
    "=": {"equal": True},
    "?": {"unmeasured": "judge", "error": "ValueError: unreadable"},
}


def judged(lengths=(5, 5), columns=None, **options):
    """A result from options such as `v2_prod="WWLT"`, which has a letter for each case. `columns` adds to the frame."""
    matchups = {name: options.pop(name) for name in list(options) if "_" in name}
    pairs = [
        PairJudgement(name="preferred", case_name=f"c{n}", rep=0, arm=arm, versus=versus, lengths=lengths, **outcome)
        for name, letters in matchups.items()
        for arm, versus in [name.split("_")]
        for n, outcome in enumerate(map(_OUTCOMES.get, letters))
    ]
    rows = dict.fromkeys((arm, pair.case_name) for pair in pairs for arm in (pair.versus, pair.arm))
    df = pd.DataFrame([{"arm": arm, "case_name": case, "n": int(case[1:]), "output": arm} for arm, case in rows])
    facts = RunInfo(preferences=(EvaluatorInfo(name="preferred"),), pairs=tuple(pairs))
    return ev.EvalResult(df.assign(**columns or {}), facts=facts, **options)
