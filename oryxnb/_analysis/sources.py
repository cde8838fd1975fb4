"""Frames from elsewhere: pydantic-evals reports, and several results side by side."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python
from pydantic_evals.reporting import EvaluationReport, ReportCase

from oryxnb import _columns
from oryxnb._analysis.parts import Parts, canonical, part_columns
from oryxnb._analysis.settings import Change, ChangeKind, Settings
from oryxnb._analysis.study import Study
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._facts import ReportAnalysis, RunFacts, ScorerFacts
from oryxnb._fingerprint.secrets import redact
from oryxnb._table import column, plain, spread

_PARTS = {_columns.INPUT: "inputs", _columns.EXPECTED: "expected_output", _columns.OUTPUT: "output"}


def _row(case: Any) -> dict[str, Any]:
    """The cells of a report's case, or failure, besides its inputs, expected value and output."""
    metadata = plain(case.metadata)
    cells = {str(k): v for k, v in metadata.items()} if isinstance(metadata, dict) else {"metadata": metadata}
    if clash := next((key for key in cells if key in _columns.RESERVED), None):
        raise SetupError(
            f"The metadata key {clash!r} would fill the same column as a column of every result. Rename it."
        )
    if not isinstance(case, ReportCase):
        return cells | {_columns.ERROR: redact(case.error_message), _columns.EVALUATOR_ERRORS: 0}
    for name, result in (case.assertions | case.scores | case.labels).items():
        if name in cells or name in _columns.RESERVED:
            raise SetupError(
                f"The evaluator {name!r} would fill the same column as a metadata key or a reserved one. Rename it."
            )
        cells |= {name: result.value, name + _columns.REASON_SUFFIX: result.reason}
    for prefix, recorded in (("metric_", case.metrics), ("attribute_", plain(case.attributes))):
        taken = (_columns.RESERVED - {*_columns.USAGE} if prefix == "metric_" else _columns.RESERVED) | cells.keys()
        cells |= {prefix * (name in taken) + name: value for name, value in recorded.items()}
    crashes = case.evaluator_failures
    return cells | {
        _columns.TASK_DURATION: case.task_duration,
        _columns.TOTAL_DURATION: case.total_duration,
        _columns.ERROR: None,
        _columns.EVALUATOR_ERRORS: len(crashes),
        _columns.EVALUATOR_ERROR: redact(f"{crashes[0].name}: {crashes[0].error_message}") if crashes else None,
    }


def from_reports(reports: Mapping[str, EvaluationReport[Any, Any, Any]]) -> tuple[pd.DataFrame, RunFacts]:
    """A frame with an arm for each report, failures included."""
    if (
        not isinstance(reports, Mapping)
        or not reports
        or not all(isinstance(r, EvaluationReport) for r in reports.values())
    ):
        raise ArgumentError('from_reports takes a dict of pydantic-evals reports by arm: {"prod": report}.')
    cases: list[Any] = []
    rows, analyses, crashes = [], list[ReportAnalysis](), dict[str, list[str]]()
    for arm, report in reports.items():
        seen = Counter[str]()
        every: list[Any] = [*report.cases, *report.failures]
        for case in every:
            name = case.source_case_name or case.name
            rows.append({_columns.ARM: str(arm), _columns.CASE: name, _columns.REP: seen[name]} | _row(case))
            cases.append(case)
            seen[name] += 1
        for crash in (crash for case in report.cases for crash in case.evaluator_failures):
            crashes.setdefault(crash.name, []).append(redact(crash.error_message))
        analyses += [
            ReportAnalysis(arm=str(arm), name=a.title, analysis=to_jsonable_python(a)) for a in report.analyses
        ]
        analyses += [
            ReportAnalysis(arm=str(arm), name=e.name, error=redact(e.error_message))
            for e in report.report_evaluator_failures
        ]
    parts = {part: spread(part, [getattr(case, name, None) for case in cases]) for part, name in _PARTS.items()}
    cells = {name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)}
    cells = {name: values for name, values in cells.items() if name != "metadata" or any(v is not None for v in values)}
    columns = dict(list(cells.items())[:3]) | {n: v for part in parts.values() for n, v in part.items()} | cells
    scorers = [
        ScorerFacts(name=name, columns=(name,) * (name in columns), crashes=len(found), first_crash=found[0])
        for name, found in crashes.items()
    ]
    return pd.DataFrame({name: column(values) for name, values in columns.items()}), RunFacts(
        arms=tuple(map(str, reports)),
        parts={part: tuple(found) for part, found in parts.items()},
        scorers=tuple(scorers),
        analyses=tuple(analyses),
    )


def _by_case(study: Study, part: str) -> dict[str, str]:
    parts = Parts(study)
    return {name: canonical(parts.value(part, parts.first_row(case))) for case, name in enumerate(study.cases)}


def _changes(name: str, study: Study, first_name: str, first: Study) -> Iterator[Change]:
    ours, theirs = set(study.cases), set(first.cases)
    found: dict[ChangeKind, list[str]] = {
        "added": [case for case in study.cases if case not in theirs],
        "removed": [case for case in first.cases if case not in ours],
    }
    kinds: dict[ChangeKind, str] = {"inputs": _columns.INPUT, "expected": _columns.EXPECTED}
    for kind, part in kinds.items():
        now, before = _by_case(study, part), _by_case(first, part)
        found[kind] = [case for case in study.cases if case in theirs and now[case] != before[case]]
    keys, earlier = ({s.name: s.fingerprint for s in each.facts.scorers if s.fingerprint} for each in (study, first))
    found["scorers"] = [s for s in keys | earlier if keys.get(s) != earlier.get(s)] if keys and earlier else []
    yield from (Change(what=k, result=name, versus=first_name, names=tuple(v)) for k, v in found.items() if v)


def _summed(scorers: list[ScorerFacts]) -> ScorerFacts:
    counts: dict[str, Any] = {
        n: sum(getattr(s, n) for s in scorers) for n in ("crashes", "declined", "skipped", "pending")
    }
    columns = tuple(dict.fromkeys(name for scorer in scorers for name in scorer.columns))
    first_crash = next((scorer.first_crash for scorer in scorers if scorer.first_crash), None)
    return dataclasses.replace(scorers[-1], columns=columns, first_crash=first_crash, **counts)


def combined(studies: Mapping[str, Study]) -> tuple[pd.DataFrame, Settings]:
    """One frame, with an arm for each result, or for each of its arms. The settings are the last result's."""
    arms = {
        name: {arm: name if len(study.arms) == 1 else f"{name}: {arm}" for arm in study.arms}
        for name, study in studies.items()
    }
    frames = [
        study.df.assign(**{_columns.ARM: column([arms[name][study.arms[code]] for code in study.arm_codes]).array})
        for name, study in studies.items()
        if len(study.df)
    ]
    (first_name, first), *others = studies.items()
    facts = [study.facts for study in studies.values()]
    scorers: dict[str, list[ScorerFacts]] = {}
    for scorer in (scorer for each in facts for scorer in each.scorers):
        scorers.setdefault(scorer.name, []).append(scorer)
    stopped = [name for name, study in studies.items() if study.facts.stop == "early"]
    last = next((study for study in reversed(list(studies.values())) if study.settings.metric), others[-1][1])
    baseline = arms[first_name].get(first.baseline or next(iter(first.arms), ""))
    pairs = [
        (arms[name][arm], arms[first_name].get(arm, baseline or "")) for name, study in others for arm in study.arms
    ]
    by_arm = len(first.arms) > 1 and any(arm in first.arms for _, study in others for arm in study.arms)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(), dataclasses.replace(
        last.settings,
        baseline=baseline,
        pairs=tuple(pairs) if by_arm else (),
        reference=first_name if by_arm else None,
        labels={},
        changes=tuple(change for name, study in others for change in _changes(name, study, first_name, first)),
        facts=RunFacts(
            arms=tuple(arm for named in arms.values() for arm in named.values()),
            parts={p: tuple(dict.fromkeys(c for s in studies.values() for c in part_columns(s, p))) for p in _PARTS},
            complete=all(each.complete for each in facts),
            holdout=tuple(dict.fromkeys(name for each in facts for name in each.holdout)),
            untracked=tuple(dict.fromkeys(gap for each in facts for gap in each.untracked)),
            fingerprints={arms[n][a]: key for n, s in studies.items() for a, key in s.facts.fingerprints.items()},
            scorers=tuple(map(_summed, scorers.values())),
            analyses=tuple(
                dataclasses.replace(a, arm=arms[n][a.arm]) for n, s in studies.items() for a in s.facts.analyses
            ),
            judge_noise=last.facts.judge_noise,
            notes=tuple(f"{name} stopped early, so its figures may run high." for name in stopped),
        ),
    )
