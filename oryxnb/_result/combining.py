"""Combine several results into one, so that they can be compared case by case."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import EvaluatorInfo, Holdout, RunInfo, Subset, Tries
from oryxnb._core.steps import Step
from oryxnb._core.typed_columns import to_plain_data, typed_series
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical, part_columns
from oryxnb._metrics.settings import Change, ChangeKind, Settings
from oryxnb._verdict.rules.run_rules import usage_of

_PARTS = (column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT)


class _Member:
    """One of the combined results. `arms` maps each of its arms to its name in the combined result."""

    def __init__(self, name: str, data: ResultData) -> None:
        self.name, self.data = name, data
        self.arms = {arm: name if len(data.arms) == 1 else f"{name}: {arm}" for arm in data.arms}

    def frame(self, added: Mapping[str, str]) -> pd.DataFrame:
        """The member's rows, with its arms renamed, and the columns that its run added renamed as in `added`."""
        data = self.data
        df = data.df.rename(columns={current: added[name] for name, current in data.facts.added.items()})
        return df.assign(
            **{column_names.ARM: typed_series([self.arms[data.arms[code]] for code in data.arm_codes]).array}
        )


class _CombinedTranscripts:
    """Each arm's requests, from the result that it came from."""

    def __init__(self, members: Iterable[_Member]) -> None:
        self._sources = [(member.data.settings.transcripts, member.arms) for member in members]
        self._by_arm = {new: (source, old) for source, arms in self._sources for old, new in arms.items()}

    def count(self, arm: str, case: str, rep: int) -> int:
        source, original_arm = self._by_arm[arm]
        return 0 if source is None else source.count(original_arm, case, rep)

    def steps(self, arm: str, case: str, rep: int) -> Sequence[Step]:
        source, original_arm = self._by_arm[arm]
        return () if source is None else source.steps(original_arm, case, rep)

    def every(self) -> Iterator[tuple[str, str, int, Sequence[Step]]]:
        for source, arms in self._sources:
            for arm, case, rep, steps in () if source is None else source.every():
                yield arms[arm], case, rep, steps


def _by_case(data: ResultData, part: str) -> dict[str, str]:
    parts = RowValues(data)
    return {name: canonical(parts.value(part, parts.first_row(case))) for case, name in enumerate(data.cases)}


def _changes(member: _Member, first: _Member) -> list[Change]:
    """List the cases and evaluators in which a later result differs from the first."""
    new, old = member.data, first.data
    changed: dict[ChangeKind, list[str]] = {
        "added": [case for case in new.cases if case not in old.case_indices],
        "removed": [case for case in old.cases if case not in new.case_indices],
    }
    parts: dict[ChangeKind, str] = {"inputs": column_names.INPUT, "expected": column_names.EXPECTED}
    for kind, part in parts.items():
        after, before = _by_case(new, part), _by_case(old, part)
        changed[kind] = [case for case in new.cases if case in before and after[case] != before[case]]
    after, before = ({s.name: s.fingerprint for s in data.facts.scorers if s.fingerprint} for data in (new, old))
    if after and before:
        changed["scorers"] = [name for name in after | before if after.get(name) != before.get(name)]
    return [Change(what=k, result=member.name, versus=first.name, names=tuple(v)) for k, v in changed.items() if v]


def _merge_evaluator(infos: list[EvaluatorInfo]) -> EvaluatorInfo:
    counts: dict[str, Any] = {
        n: sum(getattr(s, n) for s in infos) for n in ("crashes", "declined", "skipped", "pending")
    }
    columns = _union(info.columns for info in infos)
    first_crash = next((info.first_crash for info in infos if info.first_crash), None)
    why = next((info.why_declined for info in infos if info.why_declined), None)
    return dataclasses.replace(infos[-1], columns=columns, first_crash=first_crash, why_declined=why, **counts)


def _merge_evaluators(infos: Iterable[EvaluatorInfo]) -> tuple[EvaluatorInfo, ...]:
    by_name: dict[str, list[EvaluatorInfo]] = {}
    for info in infos:
        by_name.setdefault(info.name, []).append(info)
    return tuple(map(_merge_evaluator, by_name.values()))


def _outcomes(data: ResultData, arm: str, columns: Sequence[str]) -> dict[tuple[int | str, ...], list[Any]]:
    """One arm's cells in these columns, by case and repeat. Missing cells are None."""
    rows = data.df[data.rows_of(arm)].reindex(columns=[column_names.REP, *columns]).astype(object)
    cases = [data.cases[code] for code in data.case_codes[data.rows_of(arm)].tolist()]
    values = rows.where(rows.notna(), None).to_numpy().tolist()
    return {(case, rep): rest for case, (rep, *rest) in zip(cases, values, strict=True)}


def _is_unchanged(data: ResultData, arm: str, earlier: ResultData, versus: str) -> bool:
    """Whether an arm has the same code as its counterpart, and the same outputs and scores on every shared case."""
    key = data.facts.fingerprints.get(arm)
    if key is None or key != earlier.facts.fingerprints.get(versus):
        return False
    columns = [column_names.ERROR, column_names.TASK_DURATION]  # A repeated call has a different duration.
    for result in (data, earlier):
        columns += part_columns(result, column_names.OUTPUT)
        columns += [name for evaluator in result.facts.scorers for name in evaluator.columns]
    columns += [name for metric in data.settings.metrics for name in metric.columns_named() if name in earlier.df]
    columns = [name for name in dict.fromkeys(columns) if name not in (column_names.REP, column_names.TOTAL_DURATION)]
    after, before = _outcomes(data, arm, columns), _outcomes(earlier, versus, columns)
    shared = after.keys() & before.keys()
    return bool(shared) and all(
        canonical(to_plain_data(after[row])) == canonical(to_plain_data(before[row])) for row in shared
    )


def _drop_duplicate_calls(df: pd.DataFrame, fingerprints: Mapping[str, str]) -> pd.DataFrame:
    """Drop the rows whose call also appears in an earlier result."""
    identity = [column_names.CASE, column_names.REP, column_names.TASK_DURATION]
    if not all(name in df for name in identity):
        return df
    keys = [fingerprints.get(arm, arm) for arm in df[column_names.ARM].tolist()]
    calls = zip(keys, *(df[name].tolist() for name in identity), strict=True)
    return df[~np.asarray(pd.Series(list(calls)).duplicated())]


def _added_column_names(members: Sequence[_Member]) -> dict[str, str]:
    """Choose a name for each column that a run added, avoiding the user's columns in all the results."""
    taken = {
        name for member in members for name in member.data.df.columns if name not in member.data.facts.added.values()
    }
    added = {}
    for name, candidate in (entry for member in members for entry in member.data.facts.added.items()):
        while candidate in taken:
            candidate += "_"
        added[name] = candidate
    return added


def _subset(runs: Sequence[RunInfo]) -> Subset | None:
    """Return the least random subset, since differences use only the cases that all the results have."""
    subsets = [facts.subset for facts in runs if facts.subset]
    return min(subsets, key=lambda subset: (subset.random, subset.how != "outcome", subset.cases), default=None)


def _tries(members: Sequence[_Member]) -> Tries | None:
    """Return the most tries that any result knew of, or None if no result had earlier tries."""
    most = max((member.data.tries for member in members), key=lambda tries: tries.count)
    numbers = {m.arms[arm]: n for m in members if m.data.facts.tries for arm, n in m.data.tries.numbers.items()}
    return dataclasses.replace(most, numbers=numbers) if any(m.data.tries.factor > 1 for m in members) else None


def _holdout(runs: Sequence[RunInfo]) -> Holdout | None:
    """Return the last result's holdout without its gains, which are against another baseline."""
    last = runs[-1].withheld
    return last and dataclasses.replace(last, gains=())


def _spent(runs: Sequence[RunInfo]) -> float | None:
    amounts = {id(facts): facts.spent for facts in runs}.values()  # A result may be given twice.
    known = [dollars for dollars in amounts if dollars is not None]
    return sum(known) if len(known) == len(amounts) else None


def _merge_facts(members: Sequence[_Member], last: RunInfo, df: pd.DataFrame, added: dict[str, str]) -> RunInfo:
    runs = [member.data.facts for member in members]
    renamed = [(member.arms, member.data.facts) for member in members]
    fingerprints = {arms[arm]: key for arms, facts in renamed for arm, key in facts.fingerprints.items()}
    stopped = [member.name for member in members if member.data.facts.stop == "early"]
    notes = [f"{name} stopped early, so its figures may run high." for name in stopped]
    if any(facts.pairs for facts in runs):
        notes.append("Preferences are left out, since no pair was judged across the results.")
    return RunInfo(
        arms=tuple(arm for member in members for arm in member.arms.values()),
        axes=_union(facts.axes for facts in runs),
        parts={part: _union(part_columns(member.data, part) for member in members) for part in _PARTS},
        complete=all(facts.complete for facts in runs),
        stored_usage=usage_of(_drop_duplicate_calls(df, fingerprints)),
        holdout=_union(facts.holdout for facts in runs),
        withheld=_holdout(runs),
        tries=_tries(members),
        untracked=_union(facts.untracked for facts in runs),
        unchecked=sum(facts.unchecked for facts in runs),
        made=min((facts.made for facts in runs if facts.made), default=None),
        fingerprints=fingerprints,
        scorers=_merge_evaluators(evaluator for facts in runs for evaluator in facts.scorers),
        analyses=tuple(dataclasses.replace(a, arm=arms[a.arm]) for arms, facts in renamed for a in facts.analyses),
        judge_noise=last.judge_noise,
        judge_sd=last.judge_sd,
        notes=tuple(notes),
        added=added,
        spent=_spent(runs),
        subset=_subset(runs),
        dropped={arms[arm]: cases for arms, facts in renamed for arm, cases in facts.dropped.items()},
        count_as_wrong=_union(facts.count_as_wrong for facts in runs),
    )


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _merge_cases(members: Sequence[_Member]) -> list[Any] | None:
    """Merge the results' cases by name, keeping the latest version of each. None if any result lacks its cases."""
    case_lists = [member.data.settings.cases for member in members]
    if any(cases is None for cases in case_lists):
        return None
    return list({case.name: case for cases in case_lists for case in cases or ()}.values())


def combine_data(results: Mapping[str, ResultData]) -> tuple[pd.DataFrame, Settings]:
    """Build one frame with an arm for each result, or for each of its arms. The metrics are the last result's.

    Each later arm is compared with the arm of its name in the first result, and else with that result's baseline.
    """
    members = [_Member(name, data) for name, data in results.items()]
    first, *later = members
    last = next((member.data for member in reversed(members) if member.data.settings.metric), later[-1].data)
    baseline = first.data.baseline or next(iter(first.arms), None)
    by_arm = len(first.arms) > 1 and any(arm in first.arms for member in later for arm in member.arms)
    pairs, unchanged = [], []
    for member in later if baseline is not None else ():
        for arm, name in member.arms.items():
            versus = arm if arm in first.arms else str(baseline)
            pairs.append((name, first.arms[versus]))
            if _is_unchanged(member.data, arm, first.data, versus):
                unchanged.append(name)

    added = _added_column_names(members)
    frames = [member.frame(added) for member in members if len(member.data.df)]
    df = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    has_transcripts = any(member.data.settings.transcripts is not None for member in members)
    return df, dataclasses.replace(
        last.settings,
        baseline=None if baseline is None else first.arms[baseline],
        pairs=tuple(pairs) if by_arm else (),
        reference=first.name if by_arm else None,
        unchanged=tuple(unchanged),
        preference=None,
        listed_preferences=(),
        changes=tuple(change for member in later for change in _changes(member, first)),
        facts=_merge_facts(members, last.facts, df, added),
        transcripts=_CombinedTranscripts(members) if has_transcripts else None,
        cases=_merge_cases(members),
    )
