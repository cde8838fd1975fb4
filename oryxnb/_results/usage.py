"""What a result's calls used, and the model requests behind them."""

from operator import attrgetter
from typing import Any

import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._results.base import ResultBase
from oryxnb._results.transcript import Transcript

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


class Usage(ResultBase):
    @property
    def new_calls(self) -> int:
        """Target calls that this run made.

        Example:
            >>> ev.sweep(str, cases=[{"question": "Why?"}], confirm=False).new_calls
            1
        """
        return self.facts.new_calls

    @property
    def cached_calls(self) -> int:
        """Outputs that were read from the store.

        Example:
            >>> sweep = ev.Sweep(str, cases=[{"question": "Why?"}])
            >>> [sweep.run(confirm=False).cached_calls for _ in range(2)]
            [0, 1]
        """
        return self.facts.cached_calls

    @property
    def spent(self) -> float | None:
        """Dollars that this run really paid, for its target and its judges; None if any of that is unknown.

        Stored calls and replayed requests cost nothing here, though the frame's `cost` keeps their price.

        Example:
            >>> sweep = ev.Sweep(str, cases=[{"question": "Why?"}])
            >>> [sweep.run(confirm=False).spent for _ in range(2)]
            [None, 0.0]
        """
        return self.facts.spent

    @property
    def requests(self) -> pd.DataFrame:
        """A row for each model request behind this result, those that failed included.

        `by` is "target" or an evaluator's name, and `step` counts a row's requests from 1, as its transcript does.
        A replayed request has the cost and time that were recorded for it. A saved result has no requests.

        Example:
            >>> result = ev.sweep(str, cases=[{"question": "Why?"}], confirm=False)
            >>> result.requests.groupby("model")["cost"].sum().to_dict()
            {}
        """
        transcripts, figures = self._basis.bare.settings.transcripts, attrgetter(*_OF_STEP)
        rows = [
            (arm, case, rep, number, *figures(step))
            for arm, case, rep, steps in (transcripts.every() if transcripts else ())
            for number, step in enumerate(steps, 1)
        ]
        frame = pd.DataFrame(rows, columns=[*_ROW, *_OF_STEP], dtype=object).astype(_ROW | _OF_STEP)
        frame.insert(3, "by", frame.pop("by"))
        return frame

    def transcript(self, case: str, arm: str | None = None, rep: int = 0) -> Transcript:
        """What the models were sent for one row, and what they replied.

        Args:
            case: The case's name.
            arm: The arm's name. It may be left out where there is one arm.
            rep: Which repeat, from 0.

        Example:
            >>> print(ev.sweep(str, cases=[{"name": "a", "question": "Why?"}], confirm=False).transcript("a"))
            a in default
            No model request was recorded for this call.
        """
        df, arms, case = self._basis.bare.df, self.arms, str(case)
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
        transcripts = self._basis.bare.settings.transcripts
        steps = tuple(transcripts.steps(arm, case, rep)) if transcripts else ()
        return Transcript(arm=arm, case_name=case, rep=rep, steps=steps)
