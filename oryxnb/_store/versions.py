"""Groups a sweep's runs into versions. A retry or a resume continues a version, and an undo returns to one."""

from dataclasses import dataclass, field

from oryxnb._store import runs
from oryxnb._store.disk import Reader
from oryxnb._store.migrations import v26_12_25
from oryxnb._store.runs import RunRecord


@dataclass(eq=False)
class Version:
    """The runs of a sweep between two edits. `number` counts from 1, and `parent` is the version that was edited."""

    number: int
    parent: "Version | None"
    runs: list[RunRecord] = field(default_factory=list)

    @property
    def latest(self) -> RunRecord:
        """The run that has the most of this version's work."""
        return self.runs[-1]

    @property
    def changed(self) -> str:
        return self.runs[0].changed

    def run_of(self, content: str) -> RunRecord:
        return next(run for run in reversed(self.runs) if run.content == content)


class Versions:
    """One sweep's history on its working cases or, with `held_out`, on its holdout.

    Attributes:
        all: The versions, oldest first.
        recent: The versions ordered by when each was last current, with the current version first.
    """

    def __init__(self, reader: Reader, sweep: str, *, held_out: bool = False) -> None:
        self.all: list[Version] = []
        self.recent: list[Version] = []
        for run in (run for run in runs.visits(reader, sweep) if run.held_out == held_out):
            version = self.with_content(run.content) or self.continued_by(run, reader)
            if version is None:
                version = Version(len(self.all) + 1, self.parent_of(run))
                self.all.append(version)
            if all(run is not listed for listed in version.runs):
                version.runs.append(run)
            self.recent = [version, *(other for other in self.recent if other is not version)]

    @property
    def current(self) -> Version | None:
        return self.recent[0] if self.recent else None

    def with_same_cases(self, run: RunRecord) -> list[Version]:
        """Return the versions that have this run's cases, the most recently current first."""
        return [version for version in self.recent if version.latest.digests["cases"] == run.digests["cases"]]

    def parent_of(self, run: RunRecord) -> Version | None:
        """Return the version that a new run is an edit of. Sweeps of one target share a name, and differ in cases."""
        return next(iter(self.with_same_cases(run)), self.current)

    def with_content(self, content: str) -> Version | None:
        """Return the version that has a run of exactly these records."""
        return next((version for version in self.recent if any(run.content == content for run in version.runs)), None)

    def of_run(self, run_id: str | None) -> Version | None:
        return next((version for version in self.recent if any(run.run_id == run_id for run in version.runs)), None)

    def with_same_setup(self, run: RunRecord) -> list[Version]:
        """Return the versions with this run's arms, evaluators and cases. Their answers may have been replaced."""
        setup = run.arm_keys, run.scorers, run.digests
        return [
            version
            for version in self.recent
            if (version.latest.arm_keys, version.latest.scorers, version.latest.digests) == setup
        ]

    def continued_by(self, run: RunRecord, reader: Reader) -> Version | None:
        if run.continues:
            return self.of_run(run.continues)
        return next(
            (version for version in self.with_same_setup(run) if v26_12_25.continues(reader, version.latest, run)), None
        )
