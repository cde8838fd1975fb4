"""The model requests behind a result's calls."""

from operator import attrgetter
from typing import Any

import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._metrics.result_data import ResultData
from oryxnb._result.transcript import Transcript

_ROW: dict[str, Any] = {column_names.ARM: object, column_names.CASE: object, column_names.REP: "int64", "step": "int64"}
_OF_STEP: dict[str, Any] = {
    "by": object,
    "provider": object,
    "model": object,
    "status": "Int64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cached_tokens": "Int64",
    "cost": float,
    "duration_s": float,
    "finish_reason": object,
    "replayed": bool,
}


def requests_frame(data: ResultData) -> pd.DataFrame:
    """A row for each model request."""
    transcripts, figures = data.settings.transcripts, attrgetter(*_OF_STEP)
    rows = [
        (arm, case, rep, number, *figures(step))
        for arm, case, rep, steps in (transcripts.every() if transcripts else ())
        for number, step in enumerate(steps, 1)
    ]
    frame = pd.DataFrame(rows, columns=[*_ROW, *_OF_STEP], dtype=object).astype(_ROW | _OF_STEP)
    frame.insert(3, "by", frame.pop("by"))
    return frame


def transcript_of(data: ResultData, case: str, arm: str | None, rep: int) -> Transcript:
    """The model requests of one row."""
    df, arms = data.df, list(data.arms)
    if arm is None and len(arms) > 1:
        raise SetupError(f"Say which arm's transcript, such as transcript({case!r}, {arms[0]!r}).")
    arm = arms[0] if arm is None else arm
    if arm not in arms:
        raise SetupError(f"There is no arm {arm!r}; the arms are {arms}.{did_you_mean(str(arm), arms)}")
    rows = df[df[column_names.ARM] == arm]
    names = rows[column_names.CASE].astype(str)
    repeats = rows[column_names.REP][names == case].tolist()
    if not repeats:
        raise SetupError(f"Arm {arm!r} has no call for a case {case!r}.{did_you_mean(case, names)}")
    if rep not in repeats:
        raise SetupError(f"Case {case!r} has no repeat {rep!r} in arm {arm!r}; it has {repeats}.")
    transcripts = data.settings.transcripts
    steps = tuple(transcripts.steps(arm, case, rep)) if transcripts else ()
    return Transcript(arm=arm, case_name=case, rep=rep, steps=steps)
