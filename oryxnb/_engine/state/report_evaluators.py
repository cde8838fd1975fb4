"""pydantic-evals' report evaluators, which read all of an arm's rows at once."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python
from pydantic_evals.evaluators import EvaluationResult, EvaluatorFailure, EvaluatorSpec, ReportEvaluatorContext
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from oryxnb._core.codec import decode
from oryxnb._core.run_info import ReportAnalysis
from oryxnb._core.stored_classes import Classes
from oryxnb._engine.state.frame import results_of
from oryxnb._engine.state.key_states import KeyedEvaluator
from oryxnb._fingerprint import ValueHasher
from oryxnb._store import keys

if TYPE_CHECKING:
    from oryxnb._engine.state.sweep_state import SweepState


def prefix(state: "SweepState", arm: int, reporter: KeyedEvaluator) -> str:
    """Return the key prefix of one report evaluator's result for exactly the current rows of an arm."""
    ids = [record.id for row in state.rows_of(arm) for record in (row.call, *row.scores) if record]
    cases = ValueHasher(state.spec.root).digest(
        [[case.name, case.expected_output, case.metadata] for case in state.spec.cases]
    )
    digest = keys.digest(reporter.key, ids, cases)
    return keys.under(keys.ANALYSIS, state.arms[arm].key, f"{digest}/")


def _build_report(state: "SweepState", arm: int) -> EvaluationReport[Any, Any, Any]:
    spec, classes = state.spec, Classes(state.arms[arm].identity.code.classes)
    report: EvaluationReport[Any, Any, Any] = EvaluationReport(name=state.arms[arm].name, cases=[])
    for row in state.rows_of(arm):
        if row.call is None:
            continue
        case, call, repeated = spec.cases[row.case], row.call, spec.repeats > 1
        case_fields: dict[str, Any] = {
            "name": f"{case.name} [{row.rep + 1}/{spec.repeats}]" if repeated else case.name,
            "source_case_name": case.name if repeated else None,
            "inputs": case.inputs,
            "metadata": case.metadata,
            "expected_output": case.expected_output,
        }
        if row.call.error:
            failure = ReportCaseFailure(error_message=row.call.error, error_stacktrace=call.frames, **case_fields)
            report.failures.append(failure)
            continue
        entry: ReportCase[Any, Any, Any] = ReportCase(
            output=decode(call.output, classes),
            metrics=dict(call.metrics),
            attributes=decode(call.attributes or {}, classes),
            scores={},
            labels={},
            assertions={},
            task_duration=call.duration,
            total_duration=call.total,
            **case_fields,
        )
        report.cases.append(entry)
        for position, (evaluator, record) in enumerate(zip(row.evaluators, row.scores, strict=True)):
            if record is None or row.score_state(position) == "skipped":
                continue
            source = EvaluatorSpec(name=evaluator.name, arguments=None)
            if record.error:
                crash = EvaluatorFailure(
                    name=evaluator.name, error_message=record.error, error_stacktrace="", source=source
                )
                entry.evaluator_failures.append(crash)
                continue
            for name, value, reason in results_of(evaluator.name, record):
                results: dict[str, Any] = entry.scores
                if isinstance(value, bool):
                    results = entry.assertions
                elif isinstance(value, str):
                    results = entry.labels
                results[name] = EvaluationResult(name=name, value=value, reason=reason, source=source)
    return report


async def analyse(state: "SweepState", reporter: KeyedEvaluator, arm: int) -> Any:
    """Run one report evaluator on one arm, and return a list of its analyses as JSON."""
    context = ReportEvaluatorContext(
        name=state.arms[arm].name, report=_build_report(state, arm), experiment_metadata=None
    )
    answer = await reporter.subject.evaluate_async(context)
    return to_jsonable_python(answer if isinstance(answer, list) else [answer])


def stored_analyses(state: "SweepState") -> Iterator[ReportAnalysis]:
    """Yield the stored analyses and failures that are valid for the state's rows."""
    for index, arm in enumerate(state.arms):
        for reporter in state.reporters:
            if record := state.analysis(index, reporter):
                for analysis in [None] if record.error else record.analyses:
                    yield ReportAnalysis(arm=arm.name, name=reporter.name, analysis=analysis, error=record.error)
