"""Runs checks on one output, outside any sweep."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any

from oryxnb._core.errors import ArgumentError
from oryxnb._core.loop import wait_for
from oryxnb.checks._check import Check, Findings
from oryxnb.checks._paths import show
from oryxnb.checks._results import CheckResult, EvaluationError, Failure, Severity

Checks = Check | Iterable[Check]


def listed(checks: Checks) -> list[Check]:
    given = list(checks) if isinstance(checks, Iterable) and not isinstance(checks, str | dict) else [checks]
    for check in given:
        if not isinstance(check, Check):
            raise ArgumentError(
                f"{show(check)} is not a check. Call a built-in one, as in non_empty(); wrap a function"
                " in custom(...); and turn JSON specs into checks with build_checks(...)."
            )
    return given  # type: ignore[return-value]


class ResultBuilder:
    """Gathers what checks find into a result."""

    def __init__(self, fail_on: str) -> None:
        self._fail_on = Severity(fail_on)
        self._started = time.perf_counter()
        self._found: list[Failure] = []
        self._checks: dict[str, dict[str, Any]] = {}

    def run(self, check: Check, output: Any, input: Any = None) -> None:
        with self._running(check) as outcome:
            found = check._find(output, input)
            outcome.append(wait_for(found) if isawaitable(found) else found)

    async def run_async(self, check: Check, output: Any, input: Any) -> None:
        with self._running(check) as outcome:
            found = check._find(output, input)
            outcome.append(await found if isawaitable(found) else found)

    @contextmanager
    def _running(self, check: Check) -> Iterator[list[Findings]]:
        started = time.perf_counter()
        outcome: list[Findings] = []
        try:
            yield outcome
        except Exception as error:
            data = {"error": f"{type(error).__name__}: {error}"}
            crash = Failure("policy_violation", f"The check raised {data['error']}", Severity.CRITICAL, metadata=data)
            outcome.append(Findings([crash], data))
        (found,) = outcome
        self._found += map(check._signed, found.failures)
        key, repeat = check.name, 1
        while key in self._checks:
            repeat += 1
            key = f"{check.name}_{repeat}"
        self._checks[key] = {
            "passed": not found.failures,
            "duration_s": time.perf_counter() - started,
            **found.data,
        }

    def result(self) -> CheckResult:
        failures = [f for f in self._found if f.severity and f.severity >= self._fail_on]
        warnings = [f for f in self._found if f.severity and f.severity < self._fail_on]
        duration = time.perf_counter() - self._started
        metadata = {"duration_s": duration, "fail_on": self._fail_on.value, "checks": self._checks}
        return CheckResult(passed=not failures, failures=failures, warnings=warnings, metadata=metadata)


def evaluate(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """Run checks on one output, in order. Async checks work too, also in a notebook cell.

    A check that raises becomes a critical failure, and the others still run.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: What produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> from oryxnb import checks
        >>> result = checks.evaluate({"queue": ""}, [checks.json(), checks.non_empty("queue")])
        >>> result.passed, result.failures[0].path
        (False, 'queue')
    """
    tally = ResultBuilder(fail_on)
    for check in listed(checks):
        tally.run(check, output, input)
    return tally.result()


async def evaluate_async(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """`evaluate`, with async checks on the caller's event loop.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: What produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> import asyncio
        >>> from oryxnb import checks
        >>> asyncio.run(checks.evaluate_async("Hello", checks.non_empty())).passed  # In a cell, await it.
        True
    """
    tally = ResultBuilder(fail_on)
    for check in listed(checks):
        await tally.run_async(check, output, input)
    return tally.result()


def validate(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """`evaluate`, named for use as a condition: `if validate(output, checks): ...`.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: What produced the output, for `semantic` and `custom`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> from oryxnb import checks
        >>> "keep" if checks.validate("", checks.non_empty()) else "ask again"
        'ask again'
    """
    return evaluate(output, checks, input=input, fail_on=fail_on)


def assert_valid(output: Any, checks: Checks, *, input: Any = None, fail_on: str = "error") -> CheckResult:
    """`evaluate`, for tests.

    Args:
        output: Text, a dict, a model or any other value.
        checks: One check or several.
        input: What produced the output, for `semantic` and `custom`.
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
