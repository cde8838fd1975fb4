"""Finds the run that a sweep's previous judge scored."""

from collections.abc import Callable, Mapping
from pathlib import Path

from oryxnb._core.errors import OryxError
from oryxnb._metrics.result_data import ResultData
from oryxnb._result.basis import HasBasis, basis_of
from oryxnb._store import records, runs


class StoredRuns:
    """A sweep's history, which is read only when a result's labels turn out to be older than its judge.

    Args:
        load_run: Opens a run by its id and store. It is passed in because the runs that it opens have one of these.
    """

    def __init__(self, store: Path, sweep: str | None, load_run: Callable[[str, Path], HasBasis]) -> None:
        self._store, self._sweep, self._load_run = store, sweep, load_run
        self._opened: dict[str, ResultData] = {}

    def judged_otherwise(self, fingerprints: Mapping[str, str], run_id: str | None) -> ResultData | None:
        try:
            with records.reading(self._store) as reader:
                past = runs.stored(reader, self._sweep)
            own = next((run for run in past if run.run_id == run_id), None)
            earlier = past[: past.index(own)] if own else past
            # Those on the same cases come first, since another sweep of this target may have another judge.
            earlier.sort(key=lambda run: own is not None and run.digests["cases"] == own.digests["cases"])
            for run in reversed(earlier):
                if any(run.scorers.get(name, now) != now for name, now in fingerprints.items()):
                    return self._open(run.run_id)
        except OryxError:  # A pruned or damaged run. The labels still say what the judge of their day answered.
            pass
        return None

    def _open(self, run_id: str) -> ResultData:
        if run_id not in self._opened:
            self._opened[run_id] = basis_of(self._load_run(run_id, self._store)).bare
        return self._opened[run_id]
