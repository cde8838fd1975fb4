"""Several results as one, so that they can be compared case by case."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import RunInfo, ScorerInfo, Subset
from oryxnb._core.steps import Step, Transcripts
from oryxnb._core.typed_columns import column, plain
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical, part_columns
from oryxnb._metrics.settings import Change, ChangeKind, Settings
from oryxnb._verdict.rules.run import usage_of

_PARTS = (column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT)


@dataclass(frozen=True, kw_only=True)
class _Member:
    """One of the results. `arms` has the name that each of its arms takes among the others."""

    name: str
    data: ResultData
    arms: dict[str, str]

    @classmethod
    def of(cls, name: str, data: ResultData) -> "_Member":
        arms = {arm: name if len(data.arms) == 1 else f"{name}: {arm}" for arm in data.arms}
        return cls(name=name, data=data, arms=arms)

    def frame(self, added: Mapping[str, str]) -> pd.DataFrame:
        """Its rows under the new arm names, with the columns that its run added called as `added` says."""
        data = self.data
        df = data.df.rename(columns={own: added[name] for name, own in data.facts.added.items()})
        return df.assign(**{column_names.ARM: column([self.arms[data.arms[code]] for code in data.arm_codes]).array})


class _CombinedTranscripts:
    """Each arm's requests, from the result that it came from."""

    def __init__(self, members: Iterable[_Member]) -> None:
        self._sources = [(each.data.settings.transcripts, each.arms) for each in members]
        self._by_arm = {new: (source, old) for source, arms in self._sources for old, new in arms.items()}

    def count(self, arm: str, case: str, rep: int) -> int:
        source, own_name = self._by_arm[arm]
        return 0 if source is None else source.count(own_name, case, rep)

    def steps(self, arm: str, case: str, rep: int) -> Sequence[Step]:
        source, own_name = self._by_arm[arm]
        return () if source is None else source.steps(own_name, case, rep)

    def every(self) -> Iterator[tuple[str, str, int, Sequence[Step]]]:
        for source, arms in self._sources:
            for arm, case, rep, steps in () if source is None else source.every():
                yield arms[arm], case, rep, steps


def _by_case(data: ResultData, part: str) -> dict[str, str]:
    parts = RowValues(data)
    return {name: canonical(parts.value(part, parts.first_row(case))) for case, name in enumerate(data.cases)}


def _changes(name: str, data: ResultData, first_name: str, first: ResultData) -> Iterator[Change]:
    ours, theirs = set(data.cases), set(first.cases)
    found: dict[ChangeKind, list[str]] = {
        "added": [case for case in data.cases if case not in theirs],
        "removed": [case for case in first.cases if case not in ours],
    }
    kinds: dict[ChangeKind, str] = {"inputs": column_names.INPUT, "expected": column_names.EXPECTED}
    for kind, part in kinds.items():
        now, before = _by_case(data, part), _by_case(first, part)
        found[kind] = [case for case in data.cases if case in theirs and now[case] != before[case]]
    keys, earlier = ({s.name: s.fingerprint for s in each.facts.scorers if s.fingerprint} for each in (data, first))
    found["scorers"] = [s for s in keys | earlier if keys.get(s) != earlier.get(s)] if keys and earlier else []
    yield from (Change(what=k, result=name, versus=first_name, names=tuple(v)) for k, v in found.items() if v)


def _summed(scorers: list[ScorerInfo]) -> ScorerInfo:
    counts: dict[str, Any] = {
        n: sum(getattr(s, n) for s in scorers) for n in ("crashes", "declined", "skipped", "pending")
    }
    columns = tuple(dict.fromkeys(name for scorer in scorers for name in scorer.columns))
    first_crash = next((scorer.first_crash for scorer in scorers if scorer.first_crash), None)
    why = next((scorer.why_declined for scorer in scorers if scorer.why_declined), None)
    return dataclasses.replace(scorers[-1], columns=columns, first_crash=first_crash, why_declined=why, **counts)


def _by_name(scorers: Iterable[ScorerInfo]) -> tuple[ScorerInfo, ...]:
    named: dict[str, list[ScorerInfo]] = {}
    for scorer in scorers:
        named.setdefault(scorer.name, []).append(scorer)
    return tuple(map(_summed, named.values()))


def _outcomes(data: ResultData, arm: str, columns: Sequence[str]) -> dict[tuple[int | str, ...], list[Any]]:
    """One arm's cells in these columns, by case and repeat. None stands for what is missing."""
    rows = data.df[data.rows_of(arm)].reindex(columns=[column_names.REP, *columns]).astype(object)
    cases = [data.cases[code] for code in data.case_codes[data.rows_of(arm)].tolist()]
    values = rows.where(rows.notna(), None).to_numpy().tolist()
    return {(case, rep): rest for case, (rep, *rest) in zip(cases, values, strict=True)}


def _unchanged(data: ResultData, arm: str, earlier: ResultData, versus: str) -> bool:
    """Whether an arm has the code of its counterpart, and its outputs and scores on every case that both have."""
    key = data.facts.fingerprints.get(arm)
    if key is None or key != earlier.facts.fingerprints.get(versus):
        return False
    columns = [column_names.ERROR, column_names.TASK_DURATION]  # A call made again takes another time.
    for each in (data, earlier):
        columns += part_columns(each, column_names.OUTPUT)
        columns += [name for scorer in each.facts.scorers for name in scorer.columns]
    columns += [name for metric in data.settings.metrics for name in metric.columns_named() if name in earlier.df]
    columns = [name for name in dict.fromkeys(columns) if name not in (column_names.REP, column_names.TOTAL_DURATION)]
    ours, theirs = _outcomes(data, arm, columns), _outcomes(earlier, versus, columns)
    shared = ours.keys() & theirs.keys()
    return bool(shared) and all(canonical(plain(ours[row])) == canonical(plain(theirs[row])) for row in shared)


def _each_call_once(df: pd.DataFrame, fingerprints: Mapping[str, str]) -> pd.DataFrame:
    """The rows, without those that show a call that an earlier result shows too."""
    same = [column_names.CASE, column_names.REP, column_names.TASK_DURATION]
    if not all(name in df for name in same):
        return df
    keys = [fingerprints.get(arm, arm) for arm in df[column_names.ARM].tolist()]
    calls = zip(keys, *(df[name].tolist() for name in same), strict=True)
    return df[~np.asarray(pd.Series(list(calls)).duplicated())]


def _added(members: Sequence[_Member]) -> dict[str, str]:
    """A name for each column that a run added, which is no user's column in any of the results."""
    taken = {name for each in members for name in each.data.df.columns if name not in each.data.facts.added.values()}
    added = {}
    for name, own in (entry for each in members for entry in each.data.facts.added.items()):
        while own in taken:
            own += "_"
        added[name] = own
    return added


def _subset(every: Sequence[RunInfo]) -> Subset | None:
    """Differences rest on the cases that all the results have, so the least random subset speaks for them."""
    subsets = [facts.subset for facts in every if facts.subset]
    return min(subsets, key=lambda each: (each.random, each.how != "outcome", each.cases), default=None)


def _spent(every: Sequence[RunInfo]) -> float | None:
    runs = {id(facts): facts.spent for facts in every}  # A result may be given twice.
    known = [dollars for dollars in runs.values() if dollars is not None]
    return sum(known) if len(known) == len(runs) else None


def _facts(members: Sequence[_Member], last: RunInfo, df: pd.DataFrame, added: dict[str, str]) -> RunInfo:
    every = [each.data.facts for each in members]
    renamed = [(each.arms, each.data.facts) for each in members]
    fingerprints = {arms[arm]: key for arms, facts in renamed for arm, key in facts.fingerprints.items()}
    stopped = [each.name for each in members if each.data.facts.stop == "early"]
    notes = [f"{name} stopped early, so its figures may run high." for name in stopped]
    if any(facts.pairs for facts in every):
        notes.append("Preferences are left out, since no pair was judged across the results.")
    return RunInfo(
        arms=tuple(arm for each in members for arm in each.arms.values()),
        axes=_distinct(facts.axes for facts in every),
        parts={part: _distinct(part_columns(each.data, part) for each in members) for part in _PARTS},
        complete=all(facts.complete for facts in every),
        stored_usage=usage_of(_each_call_once(df, fingerprints)),
        holdout=_distinct(facts.holdout for facts in every),
        untracked=_distinct(facts.untracked for facts in every),
        unchecked=sum(facts.unchecked for facts in every),
        made=min((facts.made for facts in every if facts.made), default=None),
        fingerprints=fingerprints,
        scorers=_by_name(scorer for facts in every for scorer in facts.scorers),
        analyses=tuple(dataclasses.replace(a, arm=arms[a.arm]) for arms, facts in renamed for a in facts.analyses),
        judge_noise=last.judge_noise,
        judge_sd=last.judge_sd,
        notes=tuple(notes),
        added=added,
        spent=_spent(every),
        subset=_subset(every),
        dropped={arms[arm]: cases for arms, facts in renamed for arm, cases in facts.dropped.items()},
        count_as_wrong=_distinct(facts.count_as_wrong for facts in every),
    )


def _distinct(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _cases(members: Sequence[_Member]) -> list[Any] | None:
    """Every result's cases, by name, with the latest version of each. None if a result has lost its own."""
    every = [each.data.settings.cases for each in members]
    if any(cases is None for cases in every):
        return None
    return list({case.name: case for cases in every for case in cases or ()}.values())


def combined(results: Mapping[str, ResultData]) -> tuple[pd.DataFrame, Settings]:
    """One frame, with an arm for each result, or for each of its arms. The metrics are the last result's.

    Each later arm is compared with the arm of its name in the first result, and else with that result's baseline.
    """
    members = [_Member.of(name, data) for name, data in results.items()]
    first, *later = members
    last = next((each.data for each in reversed(members) if each.data.settings.metric), later[-1].data)
    baseline = first.data.baseline or next(iter(first.arms), None)
    by_arm = len(first.arms) > 1 and any(arm in first.arms for each in later for arm in each.arms)
    pairs, unchanged = [], []
    for each in later if baseline is not None else ():
        for arm, name in each.arms.items():
            versus = arm if arm in first.arms else str(baseline)
            pairs.append((name, first.arms[versus]))
            if _unchanged(each.data, arm, first.data, versus):
                unchanged.append(name)

    added = _added(members)
    frames = [each.frame(added) for each in members if len(each.data.df)]
    df = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    transcripts: Transcripts | None = None
    if any(each.data.settings.transcripts is not None for each in members):
        transcripts = _CombinedTranscripts(members)
    return df, dataclasses.replace(
        last.settings,
        baseline=None if baseline is None else first.arms[baseline],
        pairs=tuple(pairs) if by_arm else (),
        reference=first.name if by_arm else None,
        unchanged=tuple(unchanged),
        preference=None,
        listed_preferences=(),
        changes=tuple(change for each in later for change in _changes(each.name, each.data, first.name, first.data)),
        facts=_facts(members, last.facts, df, added),
        transcripts=transcripts,
        cases=_cases(members),
    )
