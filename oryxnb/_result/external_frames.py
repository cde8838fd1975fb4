"""Frames that no sweep built: pydantic-evals reports, and files or frames whose errors are not yet redacted."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python
from pydantic_evals.reporting import EvaluationReport, ReportCase

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.redaction import redact_errors
from oryxnb._core.run_info import EvaluatorInfo, ReportAnalysis, RunInfo
from oryxnb._core.typed_columns import split_into_columns, to_plain_data, typed_series
from oryxnb._metrics import cells

Report = EvaluationReport[Any, Any, Any]

_PARTS = {column_names.INPUT: "inputs", column_names.EXPECTED: "expected_output", column_names.OUTPUT: "output"}


def _redact(message: str | None) -> str | None:
    redacted: str | None = redact_errors([message])[0]
    return redacted


def redact_frame(df: pd.DataFrame, facts: RunInfo) -> tuple[pd.DataFrame, RunInfo]:
    """Return a frame and its facts with credentials redacted from error messages. `df` is not modified."""
    for name in (
        column_names.ERROR,
        column_names.EVALUATOR_ERROR,
        cells.added_column(df, facts, column_names.BAD_REPLY),
    ):
        if name is not None and name in df:
            messages = df[name].tolist()
            if (redacted := redact_errors(messages)) != messages:
                df = df.assign(**{name: pd.Series(redacted, index=df.index, dtype=object)})
    return df, dataclasses.replace(
        facts,
        stop_detail=_redact(facts.stop_detail),
        scorers=tuple(dataclasses.replace(item, first_crash=_redact(item.first_crash)) for item in facts.scorers),
        analyses=tuple(dataclasses.replace(item, error=_redact(item.error)) for item in facts.analyses),
    )


def _results(case: ReportCase[Any, Any, Any]) -> dict[str, Any]:
    return case.assertions | case.scores | case.labels


def _row(case: Any) -> dict[str, Any]:
    """Build the row of a report's case or failure, without its inputs, expected value and output."""
    metadata = to_plain_data(case.metadata)
    row = {str(k): v for k, v in metadata.items()} if isinstance(metadata, dict) else {"metadata": metadata}
    if clash := next((key for key in row if key in column_names.RESERVED), None):
        raise SetupError(
            f"The metadata key {clash!r} would fill the same column as a column of every result. Rename it."
        )
    if not isinstance(case, ReportCase):
        return row | {column_names.ERROR: case.error_message, column_names.EVALUATOR_ERRORS: 0}
    for name, result in _results(case).items():
        if name in row or name in column_names.RESERVED:
            raise SetupError(
                f"The evaluator {name!r} would fill the same column as a metadata key or a reserved one. Rename it."
            )
        row |= {name: result.value, name + column_names.REASON_SUFFIX: result.reason}
    for prefix, recorded in (("metric_", case.metrics), ("attribute_", to_plain_data(case.attributes))):
        # Tokens and cost are recorded as metrics, and are meant to fill the columns of their names.
        taken = (column_names.RESERVED | row.keys()) - set(column_names.USAGE if prefix == "metric_" else ())
        row |= {(prefix + name if name in taken else name): value for name, value in recorded.items()}
    crashes = case.evaluator_failures
    return row | {
        column_names.TASK_DURATION: case.task_duration,
        column_names.TOTAL_DURATION: case.total_duration,
        column_names.ERROR: None,
        column_names.EVALUATOR_ERRORS: len(crashes),
        column_names.EVALUATOR_ERROR: f"{crashes[0].name}: {crashes[0].error_message}" if crashes else None,
    }


def _analyses(arm: str, report: Report) -> Iterator[ReportAnalysis]:
    for analysis in report.analyses:
        yield ReportAnalysis(arm=arm, name=analysis.title, analysis=to_jsonable_python(analysis))
    for failure in report.report_evaluator_failures:
        yield ReportAnalysis(arm=arm, name=failure.name, error=failure.error_message)


def _evaluators(cases: Sequence[ReportCase[Any, Any, Any]]) -> Iterator[EvaluatorInfo]:
    """Yield an entry for each result name, and for each evaluator that only ever crashed."""
    filled = dict.fromkeys(name for case in cases for name in _results(case))
    crashes: dict[str, list[str]] = {name: [] for name in filled}
    for crash in (crash for case in cases for crash in case.evaluator_failures):
        crashes.setdefault(crash.name, []).append(crash.error_message)
    for name, messages in crashes.items():
        columns = (name,) if name in filled else ()
        yield EvaluatorInfo(name=name, columns=columns, crashes=len(messages), first_crash=next(iter(messages), None))


def from_reports(reports: Mapping[str, Report]) -> tuple[pd.DataFrame, RunInfo]:
    """A frame with an arm for each report, failures included."""
    is_mapping = isinstance(reports, Mapping) and bool(reports)
    if not is_mapping or not all(isinstance(report, EvaluationReport) for report in reports.values()):
        raise ArgumentError('from_reports takes a dict of pydantic-evals reports by arm: {"prod": report}.')
    cases: list[Any] = []
    keys: dict[str, list[Any]] = {column_names.ARM: [], column_names.CASE: [], column_names.REP: []}
    for arm, report in reports.items():
        repeats = Counter[str]()
        arm_cases: list[Any] = [*report.cases, *report.failures]
        for case in arm_cases:
            name = case.source_case_name or case.name
            keys[column_names.ARM].append(str(arm))
            keys[column_names.CASE].append(name)
            keys[column_names.REP].append(repeats[name])
            repeats[name] += 1
        cases += arm_cases
    parts = {
        part: split_into_columns(part, [getattr(case, name, None) for case in cases]) for part, name in _PARTS.items()
    }
    rows = list(map(_row, cases))
    rest = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
    if all(value is None for value in rest.get("metadata", ())):
        rest.pop("metadata", None)
    columns = keys | {name: values for part in parts.values() for name, values in part.items()} | rest
    return pd.DataFrame({name: typed_series(values) for name, values in columns.items()}), RunInfo(
        arms=tuple(map(str, reports)),
        parts={part: tuple(names) for part, names in parts.items()},
        scorers=tuple(_evaluators([case for report in reports.values() for case in report.cases])),
        analyses=tuple(analysis for arm, report in reports.items() for analysis in _analyses(str(arm), report)),
    )
