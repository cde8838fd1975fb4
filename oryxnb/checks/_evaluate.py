"""Runs checks on one output, outside any sweep."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any

from oryxnb._core.errors import ArgumentError
from oryxnb._core.loop import wait_for
from oryxnb.checks._check import Check, CheckOutcome
from oryxnb.checks._paths import short_repr
from oryxnb.checks._results import CheckResult, EvaluationError, Failure, Severity

Checks = Check | Iterable[Check]


def _as_check_list(checks: Checks) -> list[Check]:
    items = list(checks) if isinstance(checks, Iterable) and not isinstance(checks, str | dict) else [checks]
    for check in items:
        if not isinstance(check, Check):
            raise ArgumentError(
                f"{short_repr(check)} is not a check. Call a built-in one, as in non_empty(); wrap a function"
                " in custom(...); and turn JSON specs into checks with build_checks(...)."
            )
    return items  # type: ignore[return-value]


class ResultBuilder:
    """Runs checks and collects their failures into a `CheckResult`."""

    def __init__(self, fail_on: str) -> None:
        self._fail_on = Severity(fail_on)
        self._started = time.perf_counter()
        self._failures: list[Failure] = []
        self._checks: dict[str, dict[str, Any]] = {}

    def run(self, check: Check, output: Any, input: Any = None) -> None:
        with self._record(check) as outcomes:
            outcome = check._run(output, input)
            outcomes.append(wait_for(outcome) if isawaitable(outcome) else outcome)

    async def run_async(self, check: Check, output: Any, input: Any) -> None:
        with self._record(check) as outcomes:
            outcome = check._run(output, input)
            outcomes.append(await outcome if isawaitable(outcome) else outcome)

    @contextmanager
    def _record(self, check: Check) -> Iterator[list[CheckOutcome]]:
        """Time a check and record the outcome that the caller appends. An exception becomes a critical failure."""
        started = time.perf_counter()
        outcomes: list[CheckOutcome] = []
        try:
            yield outcomes
        except Exception as error:
            data = {"error": f"{type(error).__name__}: {error}"}
            crash = Failure("policy_violation", f"The check raised {data['error']}", Severity.CRITICAL, metadata=data)
            outcomes.append(CheckOutcome([crash], data))
        (outcome,) = outcomes
        self._failures += map(check._complete_failure, outcome.failures)
        key, repeat = check.name, 1
        while key in self._checks:
            repeat += 1
            key = f"{check.name}_{repeat}"
        self._checks[key] = {
            "passed": not outcome.failures,
            "duration_s": time.perf_counter() - started,
            **outcome.data,
        }

    def result(self) -> CheckResult:
        failures = [f for f in self._failures if f.severity and f.severity >= self._fail_on]
        warnings = [f for f in self._failures if f.severity and f.severity < self._fail_on]
        duration = time.perf_counter() - self._started
        metadata = {"duration_s": duration, "fail_on": self._fail_on.value, "checks": self._checks}
        return CheckResult(passed=not failures, failures=failures, warnings=warnings, metadata=metadata)


def evaluate(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """Run checks on one output, in order. Async checks work too, also in a notebook cell.

    A check that raises becomes a critical failure, and the others still run.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: The input that produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> from oryxnb import checks
        >>> result = checks.evaluate({"queue": ""}, [checks.json(), checks.non_empty("queue")])
        >>> result.passed, result.failures[0].path
        (False, 'queue')
    """
    builder = ResultBuilder(fail_on)
    for check in _as_check_list(checks):
        builder.run(check, output, input)
    return builder.result()


async def evaluate_async(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """Like `evaluate`, but async checks run on the caller's event loop.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: The input that produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> import asyncio
        >>> from oryxnb import checks
        >>> asyncio.run(checks.evaluate_async("Hello", checks.non_empty())).passed  # In a cell, await it.
        True
    """
    builder = ResultBuilder(fail_on)
    for check in _as_check_list(checks):
        await builder.run_async(check, output, input)
    return builder.result()


def validate(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """The same as `evaluate`, named for use as a condition: `if validate(output, checks): ...`.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: The input that produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> from oryxnb import checks
        >>> "keep" if checks.validate("", checks.non_empty()) else "ask again"
        'ask again'
    """
    return evaluate(output, checks, input=input, fail_on=fail_on)


def assert_valid(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """Like `evaluate`, but raise if the output fails. Use it in tests.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: The input that produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Raises:
        EvaluationError: The output failed. The error is an `AssertionError`, and has the `result`.

    Example:
        >>> from oryxnb import checks
        >>> checks.assert_valid("Hello", checks.non_empty()).passed
        True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    result = evaluate(output, checks, input=input, fail_on=fail_on)
    if not result.passed:
        raise EvaluationError(result)
    return result
