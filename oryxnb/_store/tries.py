"""Counts tries: the versions of arms that have been compared with one baseline on one set of cases."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from oryxnb._store.case_sets import CaseSets
from oryxnb._store.runs import RunRecord

# A run was on "these cases" if it had this share of them. Tuning on fewer adds little luck to a difference.
_MIN_OVERLAP = 0.1


def _conflict(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    return any(second.get(name, digest) != digest for name, digest in first.items())


class ArmVersion:
    """An arm as it was in one run, from its entry in `RunRecord.arms`.

    The key alone does not tell versions apart, because it covers neither the files that calls read nor what only a
    check can find.
    """

    def __init__(self, entry: dict[str, Any], files: Mapping[str, str]) -> None:
        self._entry, self._key, self._files = entry, entry["key"], entry.get("files", files)

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return dict(pair.partition(":")[::2] for pair in self._entry.get("outputs", "").split())

    def _has_same_code(self, other: Self) -> bool:
        return self._key == other._key and not _conflict(self._files, other._files)

    def is_same_try(self, other: Self) -> bool:
        """Whether both are one chance to get lucky. The same code with other answers, as after a reset, is another."""
        return self._has_same_code(other) and not _conflict(self._outputs, other._outputs)

    def is_same_baseline(self, other: Self) -> bool:
        """Whether both are one baseline. An edit to shared code changes it only if its answers change."""
        if self._has_same_code(other):
            return True
        same_answers = self._outputs.keys() & other._outputs.keys() and not _conflict(self._outputs, other._outputs)
        return bool(same_answers) and self._has_same_arguments(other)

    def may_replay(self, earlier: Self) -> bool:
        """Whether the model's replies may be those of an earlier version, though the outputs have, say, a new time."""
        return bool(self._entry.get("replayed")) and self._has_same_arguments(earlier)

    def _has_same_arguments(self, other: Self) -> bool:
        return self._entry.get("arguments") == other._entry.get("arguments")


@dataclass(frozen=True, eq=False)
class Lineup:
    """The arms of one run by name. `run` is None for a result that is not yet recorded."""

    arms: dict[str, ArmVersion]
    baseline: str | None
    run: RunRecord | None = None

    @classmethod
    def of(cls, run: RunRecord, assumed_baseline: str | None = None) -> Self:
        """Read a run's arms. `assumed_baseline` is for a run of a release that did not record its baseline."""
        baseline = assumed_baseline if run.tries is None and assumed_baseline in run.arms else run.baseline
        return cls({name: ArmVersion(entry, run.files) for name, entry in run.arms.items()}, baseline, run)

    def is_same_as(self, other: Self) -> bool:
        matched = (any(map(arm.is_same_try, other.arms.values())) for arm in self.arms.values())
        return len(self.arms) == len(other.arms) and all(matched)


@dataclass(eq=False)
class Try:
    """One version of an arm, with each run that it was in and its name there."""

    number: int
    version: ArmVersion
    runs: list[tuple[RunRecord, str]] = field(default_factory=list)


def runs_on(inputs: Collection[str], runs: Sequence[RunRecord], case_sets: CaseSets) -> list[RunRecord]:
    """Return the runs that were on these cases, oldest first. Adding or removing a few cases changes nothing."""
    sets = {run.run_id: case_sets.of(run) for run in runs}
    is_same = {
        cases: len(cases.inputs.intersection(inputs)) >= _MIN_OVERLAP * len(inputs) for cases in {*sets.values()}
    }
    return sorted((run for run in runs if is_same[sets[run.run_id]]), key=lambda run: run.time)


def _with_same_baseline(earlier: Sequence[Lineup], present: Lineup) -> list[Lineup]:
    """Return the lineups that count against the present baseline. One with no baseline goes with that of its time."""
    groups: list[list[ArmVersion]] = []
    group_of: dict[Lineup, list[ArmVersion]] = {}
    for lineup in (*earlier, present):
        if lineup.baseline is not None:
            baseline = lineup.arms[lineup.baseline]
            tests = baseline.is_same_baseline, baseline.may_replay
            group = next((g for test in tests for g in reversed(groups) if any(map(test, reversed(g)))), [])
            groups = [*(other for other in groups if other is not group), group]
            group.append(baseline)
            group_of[lineup] = group
    group, counted = next(iter(group_of.values())), []
    for lineup in earlier:
        if (group := group_of.get(lineup, group)) is group_of[present]:
            counted.append(lineup)
    return counted


class Series:
    """The tries that led to a result.

    Args:
        runs: The recorded runs on the result's cases, oldest first.
        is_whole: Whether the result is of a whole run. Otherwise its new versions are no tries.

    Attributes:
        tries: The tries in order. With no baseline, they include the first version.
        present: The try of each of the result's arms that is one.
        versions: The number of tries, with those whose runs were pruned.
    """

    def __init__(self, runs: Sequence[RunRecord], present: Lineup, *, is_whole: bool) -> None:
        earlier = [Lineup.of(run, present.baseline) for run in runs]
        self.tries: list[Try] = []
        self._has_baseline, originals, pruned = present.baseline is not None, [], 0
        if present.baseline is not None:
            earlier = _with_same_baseline(earlier, present)
            originals = _originals(earlier, present.arms[present.baseline])
        for lineup in earlier:
            for name, arm in lineup.arms.items():
                if arm not in originals and not (self._has_baseline and name == lineup.baseline):
                    assert lineup.run is not None
                    self._add(arm).runs.append((lineup.run, name))
            if lineup.run and lineup.run.tries and (lineup.baseline is not None) == self._has_baseline:
                pruned = max(pruned, lineup.run.tries - self._count(len(self.tries)))
        candidates = {name: arm for name, arm in present.arms.items() if name != present.baseline}
        matches = {name: self._add(arm) if is_whole else self._find(arm) for name, arm in candidates.items()}
        self.present = {name: match for name, match in matches.items() if match}
        self.versions = len(self.tries) + pruned
        for attempt in self.tries:
            attempt.number += pruned

    @property
    def count(self) -> int:
        return self._count(self.versions)

    def _count(self, versions: int) -> int:
        return versions if self._has_baseline else max(versions - 1, 0)

    def _find(self, arm: ArmVersion) -> Try | None:
        return next((attempt for attempt in reversed(self.tries) if arm.is_same_try(attempt.version)), None)

    def _add(self, arm: ArmVersion) -> Try:
        if (attempt := self._find(arm)) is None:
            self.tries.append(attempt := Try(len(self.tries) + 1, arm))
        attempt.version = arm  # The latest has the most answers to compare with.
        return attempt


def _originals(lineups: Sequence[Lineup], baseline: ArmVersion) -> list[ArmVersion]:
    """Return the arms that stood for the baseline in runs that named none: itself, or else the first arm that ran."""
    unnamed = [arm for lineup in lineups if lineup.baseline is None for arm in lineup.arms.values()]
    if same := [arm for arm in unnamed if arm.is_same_baseline(baseline)]:
        return same
    return [arm for arm in unnamed if arm.is_same_try(unnamed[0])] if lineups and lineups[0].baseline is None else []


def count_uses(runs: Sequence[RunRecord], present: Lineup) -> int:
    """Count the different lineups among these runs on a holdout and the present one."""
    distinct: list[Lineup] = []
    for lineup in (*map(Lineup.of, runs), present):
        if not any(map(lineup.is_same_as, distinct)):
            distinct.append(lineup)
    return len(distinct)
