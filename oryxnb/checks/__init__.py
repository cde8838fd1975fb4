"""Checks of one output, for what code can verify without a judge.

Each check works alone, through `evaluate`, and as an evaluator in a sweep or a pydantic-evals `Dataset`.

Example:
    >>> from oryxnb import checks
    >>> result = checks.evaluate({"priority": "urgent"}, [checks.enum("priority", ["low", "high"])])
    >>> result.passed, result.failures[0].code, result.failures[0].path
    (False, 'invalid_enum', 'priority')
"""

from oryxnb.checks._check import Check
from oryxnb.checks._evaluate import assert_valid, evaluate, evaluate_async, validate
from oryxnb.checks._fields import no_extra_fields, required_fields
from oryxnb.checks._fixtures import Fixture, FixtureReport, FixtureResult, load_fixtures, run_all, run_fixture
from oryxnb.checks._functions import custom, mock_judge, semantic
from oryxnb.checks._results import CheckResult, EvaluationError, Failure, Severity
from oryxnb.checks._schema import schema
from oryxnb.checks._specs import build_checks
from oryxnb.checks._tools import one_of_tools, tool_call
from oryxnb.checks._values import enum, field_type, in_range, json, non_empty, regex

__all__ = [
    "Check",
    "CheckResult",
    "EvaluationError",
    "Failure",
    "Fixture",
    "FixtureReport",
    "FixtureResult",
    "Severity",
    "assert_valid",
    "build_checks",
    "custom",
    "enum",
    "evaluate",
    "evaluate_async",
    "field_type",
    "in_range",
    "json",
    "load_fixtures",
    "mock_judge",
    "no_extra_fields",
    "non_empty",
    "one_of_tools",
    "regex",
    "required_fields",
    "run_all",
    "run_fixture",
    "schema",
    "semantic",
    "tool_call",
    "validate",
]
