"""Finds the run that a sweep's previous judge scored."""

from collections.abc import Callable, Mapping
from pathlib import Path

from oryxnb._core.errors import OryxError
from oryxnb._metrics.result_data import ResultData
from oryxnb._result.basis import HasResultState, result_state
from oryxnb._store import records, runs


class StoredRuns:
    """A sweep's history, which is read only if a result's labels are older than its judge.

    Args:
        load_run: Loads a run by id and store. It is passed in to avoid an import cycle, as it creates a `StoredRuns`.
    """

    def __init__(self, store: Path, sweep: str | None, load_run: Callable[[str, Path], HasResultState]) -> None:
        self._store, self._sweep, self._load_run = store, sweep, load_run
        self._opened: dict[str, ResultData] = {}

    def judged_otherwise(self, fingerprints: Mapping[str, str], run_id: str | None) -> ResultData | None:
        """Return the latest earlier run in which one of these evaluators had a different fingerprint."""
        try:
            with records.reading(self._store) as reader:
                stored_runs = runs.read_runs(reader, self._sweep)
            this_run = next((run for run in stored_runs if run.run_id == run_id), None)
            earlier = stored_runs[: stored_runs.index(this_run)] if this_run else stored_runs
            # Prefer runs on the same cases, since another sweep of this target may have a different judge.
            earlier.sort(key=lambda run: this_run is not None and run.digests["cases"] == this_run.digests["cases"])
            for run in reversed(earlier):
                if any(run.scorers.get(name, fingerprint) != fingerprint for name, fingerprint in fingerprints.items()):
                    return self._open(run.run_id)
        except OryxError:  # The run is pruned or damaged. The labels still record the old judge's answers.
            pass
        return None

    def _open(self, run_id: str) -> ResultData:
        if run_id not in self._opened:
            self._opened[run_id] = result_state(self._load_run(run_id, self._store)).unlabelled
        return self._opened[run_id]
