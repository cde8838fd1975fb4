"""pydantic-evals' report evaluators, which read all of an arm's rows at once."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python
from pydantic_evals.evaluators import (
    EvaluationResult,
    EvaluatorFailure,
    EvaluatorSpec,
    ReportEvaluatorContext,
)
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from oryxnb._engine.attempt import is_async
from oryxnb._engine.failures import describe
from oryxnb._engine.frame import results_of
from oryxnb._engine.ledger import Ledger
from oryxnb._facts import ReportAnalysis
from oryxnb._fingerprint import Values
from oryxnb._store import keys
from oryxnb._store.classes import Classes
from oryxnb._store.codec import decode


def prefix(ledger: Ledger, arm: int, place: int) -> str:
    """Where one report evaluator's answer for exactly these rows is stored."""
    ids = [record.id for row in ledger.rows_of(arm) for record in (row.call, *row.scores) if record]
    cases = Values(ledger.spec.root).digest([[c.name, c.expected_output, c.metadata] for c in ledger.spec.cases])
    digest = keys.digest(ledger.reporters[place].key, ids, cases)
    return keys.under(keys.ANALYSIS, ledger.arms[arm].key, f"{digest}/")


def billed(ledger: Ledger, place: int) -> bool:
    evaluator = ledger.spec.report_evaluators[place]
    declared = getattr(evaluator, "billed", None)
    return declared if isinstance(declared, bool) else ledger.reporters[place].code.paid or is_async(evaluator.evaluate)


def _report(ledger: Ledger, arm: int) -> EvaluationReport[Any, Any, Any]:
    spec, classes = ledger.spec, Classes(ledger.arms[arm].identity.code.classes)
    report: EvaluationReport[Any, Any, Any] = EvaluationReport(name=ledger.arms[arm].name, cases=[])
    for row in ledger.rows_of(arm):
        if row.call is None:
            continue
        case, body, repeated = spec.cases[row.case], row.call.body, spec.repeats > 1
        about: dict[str, Any] = {
            "name": f"{case.name} [{row.rep + 1}/{spec.repeats}]" if repeated else case.name,
            "source_case_name": case.name if repeated else None,
            "inputs": case.inputs,
            "metadata": case.metadata,
            "expected_output": case.expected_output,
        }
        if row.call.error:
            failure = ReportCaseFailure(error_message=row.call.error, error_stacktrace=body.get("frames", ""), **about)
            report.failures.append(failure)
            continue
        entry: ReportCase[Any, Any, Any] = ReportCase(
            output=decode(body["output"], classes),
            metrics=dict(body.get("metrics", {})),
            attributes=decode(body.get("attributes", {}), classes),
            scores={},
            labels={},
            assertions={},
            task_duration=body["duration"],
            total_duration=body["total"],
            **about,
        )
        report.cases.append(entry)
        for place, (use, record) in enumerate(zip(row.uses, row.scores, strict=True)):
            if record is None or row.state(place) == "skipped":
                continue
            source = EvaluatorSpec(name=use.name, arguments=None)
            if record.error:
                crash = EvaluatorFailure(name=use.name, error_message=record.error, error_stacktrace="", source=source)
                entry.evaluator_failures.append(crash)
                continue
            for name, value, reason in results_of(use.name, record):
                kind = (
                    entry.assertions
                    if isinstance(value, bool)
                    else entry.labels
                    if isinstance(value, str)
                    else entry.scores
                )
                kind[name] = EvaluationResult(name=name, value=value, reason=reason, source=source)
    return report


async def analyse(ledger: Ledger, arm: int, place: int) -> dict[str, Any]:
    """Run one report evaluator on one arm, and return the body of its record."""
    name = ledger.arms[arm].name
    context = ReportEvaluatorContext(name=name, report=_report(ledger, arm), experiment_metadata=None)
    try:
        answer = await ledger.spec.report_evaluators[place].evaluate_async(context)
        return {"analyses": to_jsonable_python(answer if isinstance(answer, list) else [answer])}
    except Exception as error:
        return {"error": describe(error).message}


def stored(ledger: Ledger) -> Iterator[ReportAnalysis]:
    """The analyses, and failures, that hold for the ledger's rows."""
    for index, arm in enumerate(ledger.arms):
        for place, evaluator in enumerate(ledger.spec.report_evaluators):
            if record := ledger.analyses.get(prefix(ledger, index, place)):
                for analysis in record.body.get("analyses", [None]):
                    name = evaluator.get_serialization_name()
                    yield ReportAnalysis(arm=arm.name, name=name, analysis=analysis, error=record.error)
