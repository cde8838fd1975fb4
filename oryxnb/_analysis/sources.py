"""Frames from pydantic-evals reports, and from several results put together."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from oryxnb import _columns as c
from oryxnb import _table
from oryxnb._analysis.settings import Change, ChangeKind, Settings
from oryxnb._analysis.study import Study
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._facts import ReportAnalysis, RunFacts, ScorerFacts


def from_reports(reports: Mapping[str, Any]) -> tuple[pd.DataFrame, RunFacts]:
    """A row for each case and each failure of each arm's `EvaluationReport`."""
    if not isinstance(reports, Mapping) or not all(hasattr(r, "failures") for r in reports.values()):
        raise ArgumentError("from_reports takes a dict from arm name to pydantic-evals EvaluationReport.")
    arms = {str(arm): report for arm, report in reports.items()}
    items = [(arm, case) for arm, report in arms.items() for case in (*report.cases, *report.failures)]
    keys = [(arm, case.source_case_name or case.name) for arm, case in items]
    seen: Counter[tuple[str, str]] = Counter()
    data: dict[str, list[Any]] = {
        c.ARM: [arm for arm, _ in keys],
        c.CASE: [name for _, name in keys],
        c.REP: [],
    }
    for key in keys:
        data[c.REP].append(seen[key])
        seen[key] += 1
    parts = {}
    for part, field in ((c.INPUT, "inputs"), (c.EXPECTED, "expected_output"), (c.OUTPUT, "output")):
        spread = _table.spread(part, [getattr(case, field, None) for _, case in items])
        parts[part] = tuple(spread)
        data |= spread
    # Scores go first, so that a clash never renames the column that a metric reads.
    for prefix, read in (
        ("score", _scores),
        ("metadata", _metadata),
        ("metric", lambda case: getattr(case, "metrics", {})),
        ("attribute", lambda case: getattr(case, "attributes", {})),
    ):
        rows = [read(case) for _, case in items]
        for name in dict.fromkeys(name for row in rows for name in row):
            clash = name in data or (name in c.RESERVED and not (name in c.USAGE and prefix == "metric"))
            data[f"{prefix}_{name}" if clash else str(name)] = [_table.plain(row.get(name)) for row in rows]
    crashes = [getattr(case, "evaluator_failures", []) for _, case in items]
    for name, field in (
        (c.TASK_DURATION, "task_duration"),
        (c.TOTAL_DURATION, "total_duration"),
        (c.ERROR, "error_message"),
    ):
        data[name] = [getattr(case, field, None) for _, case in items]
    data[c.EVALUATOR_ERRORS] = [len(row) for row in crashes]
    data[c.EVALUATOR_ERROR] = [row[0].error_message if row else None for row in crashes]
    by_name: dict[str, list[str]] = {}
    for crash in (crash for row in crashes for crash in row):
        by_name.setdefault(crash.name, []).append(crash.error_message)
    facts = RunFacts(
        arms=tuple(arms),
        parts=parts,
        scorers=tuple(
            ScorerFacts(
                name=name, columns=(name,) if name in data else (), crashes=len(said), first_crash=said[0]
            )
            for name, said in by_name.items()
        ),
        analyses=tuple(analysis for arm, report in arms.items() for analysis in _analyses(arm, report)),
    )
    return pd.DataFrame({name: _table.column(values) for name, values in data.items()}), facts


def _scores(case: Any) -> dict[str, Any]:
    row = {}
    for group in ("assertions", "scores", "labels"):
        for name, result in getattr(case, group, {}).items():
            row[name] = result.value
            if result.reason is not None:
                row[name + c.REASON_SUFFIX] = result.reason
    return row


def _metadata(case: Any) -> dict[str, Any]:
    value = _table.plain(case.metadata)
    return value if isinstance(value, dict) else {} if value is None else {"metadata": value}


def _analyses(arm: str, report: Any) -> Iterator[ReportAnalysis]:
    for analysis in report.analyses:
        yield ReportAnalysis(arm=arm, name=analysis.title, analysis=analysis.model_dump(mode="json"))
    for failure in report.report_evaluator_failures:
        yield ReportAnalysis(arm=arm, name=failure.name, error=failure.error_message)


def combined(studies: dict[str, Study], baseline: str | None) -> tuple[pd.DataFrame, Settings]:
    """One frame with an arm for each result. What to measure comes from the last result that says."""
    if len(studies) < 2:
        raise SetupError("combine needs two or more results, such as combine(before=r1, after=r2).")
    names = {
        key: {arm: key if len(study.arms) == 1 else f"{key}: {arm}" for arm in study.arms}
        for key, study in studies.items()
    }
    frames = [
        study.df.assign(
            **{
                c.ARM: [names[key][study.arms[i]] for i in study.arm_codes],
                c.CASE: [study.cases[i] for i in study.case_codes],
            }
        )
        for key, study in studies.items()
    ]
    (first_key, first), *others = studies.items()
    each = [(key, study.facts) for key, study in studies.items()]
    scorers: dict[str, ScorerFacts] = {}
    for scorer in (scorer for _, facts in each for scorer in facts.scorers):
        old = scorers.get(scorer.name, ScorerFacts(name=scorer.name))
        counts = {
            n: getattr(old, n) + getattr(scorer, n) for n in ("crashes", "declined", "skipped", "pending")
        }
        scorers[scorer.name] = replace(scorer, first_crash=old.first_crash or scorer.first_crash, **counts)
    facts = RunFacts(
        arms=tuple(name for key in studies for name in names[key].values() or [key]),
        parts={
            part: tuple(dict.fromkeys(name for study in studies.values() for name in _part(study, part)))
            for part in (c.INPUT, c.EXPECTED, c.OUTPUT)
        },
        complete=all(facts.complete for _, facts in each),
        new_calls=sum(facts.new_calls for _, facts in each),
        cached_calls=sum(facts.cached_calls for _, facts in each),
        holdout=tuple(dict.fromkeys(name for _, facts in each for name in facts.holdout)),
        untracked=tuple(dict.fromkeys(line for _, facts in each for line in facts.untracked)),
        fingerprints={
            names[key].get(arm, arm): mark for key, facts in each for arm, mark in facts.fingerprints.items()
        },
        scorers=tuple(scorers.values()),
        analyses=tuple(
            replace(a, arm=names[key].get(a.arm, a.arm)) for key, facts in each for a in facts.analyses
        ),
        notes=(
            *(f"{key}: {note}" for key, facts in each for note in facts.notes),
            *(
                f"{key} stopped early, so its lead may run high."
                for key, facts in each
                if facts.stop == "early"
            ),
        ),
    )
    settings = [study.settings for study in reversed(studies.values())]
    return pd.concat(frames, ignore_index=True), replace(
        next((s for s in settings if s.metric), settings[0]),
        baseline=baseline or names[first_key].get(first.baseline or "", facts.arms[0]),
        facts=facts,
        changes=tuple(
            Change(what=what, result=key, versus=first_key, names=tuple(found))
            for key, study in others
            for what, found in _differences(first, study).items()
            if found
        ),
    )


def _part(study: Study, part: str) -> list[str]:
    return list(study.facts.parts.get(part, c.fields_of(part, map(str, study.df.columns))))


def _by_case(study: Study, part: str) -> dict[str, dict[str, Any]]:
    rows = {study.cases[code]: row for row, code in enumerate(study.case_codes.tolist())}
    columns = {
        name: (study.df[name].tolist(), study.df[name].isna().tolist())
        for name in _part(study, part)
        if name in study.df
    }
    return {
        case: {name: _table.plain(values[row]) for name, (values, gaps) in columns.items() if not gaps[row]}
        for case, row in rows.items()
    }


def _differences(old: Study, new: Study) -> dict[ChangeKind, list[str]]:
    def edited(part: str) -> list[str]:
        before, after = _by_case(old, part), _by_case(new, part)
        return [case for case in after if case in before and before[case] != after[case]]

    was, now = ({scorer.name: scorer.fingerprint for scorer in study.facts.scorers} for study in (old, new))
    known = any(was.values()) and any(now.values())
    return {
        "added": sorted(set(new.cases) - set(old.cases)),
        "removed": sorted(set(old.cases) - set(new.cases)),
        "inputs": edited(c.INPUT),
        "expected": edited(c.EXPECTED),
        "scorers": [name for name in was | now if known and was.get(name) != now.get(name)],
    }
