"""Fixtures: an output, its checks and the outcome that they should have."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb.checks._check import Check
from oryxnb.checks._evaluate import evaluate
from oryxnb.checks._files import build_checks_from, prefix_error, read_json
from oryxnb.checks._paths import short_repr
from oryxnb.checks._results import CheckResult, format_count, printable
from oryxnb.checks._specs import refuse_unknown


@dataclass(frozen=True, kw_only=True)
class Fixture:
    """One output with its checks.

    Attributes:
        expected: `passed`, `codes` or both. With None, the output is expected to pass.
        source: The file that it came from.

    Example:
        >>> from oryxnb import checks
        >>> blank = Fixture(name="blank", output="", checks=[checks.non_empty()], expected={"passed": False})
        >>> run_fixture(blank).passed
        True
    """

    name: str
    output: Any
    checks: list[Check]
    input: Any = None
    expected: dict[str, Any] | None = None
    source: str | None = None


@dataclass(frozen=True, kw_only=True)
class FixtureResult:
    """The result of one fixture. It is true when it passed.

    Attributes:
        passed: Whether the outcome was the expected one, which may be that the output fails.
        result: The result of the checks.
        mismatches: How the outcome differs from the expected one.

    Example:
        >>> run_fixture({"output": "", "checks": [{"type": "nonEmpty"}]}).mismatches
        ['Expected to pass, but it failed.']
    """

    name: str
    source: str | None
    passed: bool
    result: CheckResult
    mismatches: list[str]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        heading = f"{'ok  ' if self.passed else 'FAIL'} {self.name}"
        if self.source:
            heading += f" ({self.source})"
        errors = [] if self.passed else [*self.mismatches, *self.result.failures]
        return "\n       ".join(printable(str(line)) for line in [heading, *errors, *self.result.warnings])


@dataclass(frozen=True, kw_only=True)
class FixtureReport:
    """The results of several fixtures. It is true when all of them passed.

    Example:
        >>> report = run_all([{"output": "", "checks": [{"type": "nonEmpty"}]}])
        >>> report.passed, len(report.results)
        (False, 1)
    """

    passed: bool
    results: list[FixtureResult]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        passed_count = sum(map(bool, self.results))
        failed_count = len(self.results) - passed_count
        total = f"{format_count(len(self.results), 'fixture')}: {passed_count} passed, {failed_count} failed"
        return "\n".join([*map(str, self.results), total])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the report as a JSON-serialisable dict.

        Example:
            >>> run_all([{"output": "", "checks": [{"type": "nonEmpty"}]}]).to_dict()["passed"]
            False
        """
        return {"passed": self.passed, "results": [vars(r) | {"result": r.result.to_dict()} for r in self.results]}


def _build_fixture(spec: Any, fallback_name: str, source: str | None = None) -> Fixture:
    if not isinstance(spec, Mapping):
        raise SetupError(f"a fixture is an object with a name, an output and checks, not {short_repr(spec)}.")
    checks = build_checks_from(spec, ("name", "output", "input", "expected"))
    if "output" not in spec:
        raise SetupError("there is no 'output'. Add the value to check.")
    if (expected := spec.get("expected")) is not None:
        _check_expected(expected)
    return Fixture(
        name=str(spec.get("name") or fallback_name),
        output=spec["output"],
        checks=checks,
        input=spec.get("input"),
        expected=expected,
        source=source,
    )


def _check_expected(expected: Any) -> None:
    if isinstance(expected, Mapping):
        refuse_unknown(expected, ("passed", "codes"))
        codes = expected.get("codes", [])
        codes_are_valid = isinstance(codes, list) and all(isinstance(code, str) for code in codes)
        if codes_are_valid and isinstance(expected.get("passed", True), bool):
            return
    raise SetupError(
        f"""'expected' is like {{"passed": false, "codes": ["invalid_enum"]}}, not {short_repr(expected)}."""
    )


def load_fixtures(path: str | os.PathLike[str]) -> list[Fixture]:
    """Load the fixtures from a JSON file, which holds one or a list, or from every `.json` file under a folder.

    Args:
        path: The file or folder.

    Raises:
        SetupError: There are none, or some cannot be read. The message lists each by file and position.

    Example:
        >>> report = run_all(load_fixtures("tests/fixtures"))  # doctest: +SKIP
    """
    root = Path(path)
    files = sorted(f for f in root.rglob("*") if _is_fixture_file(f, root)) if root.is_dir() else [root]
    fixtures, problems = [], []
    for file in files:
        try:
            document = read_json(file)
        except SetupError as error:
            problems.append(str(error))
            continue
        for number, spec in enumerate(document if isinstance(document, list) else [document], 1):
            try:
                fixtures.append(_build_fixture(spec, f"{file.stem} {number}", str(file)))
            except SetupError as error:
                problems.append(prefix_error(f"{file}, fixture {number}", error))
    if problems or not fixtures:
        raise SetupError("\n".join(problems) or f"{root}: there are no fixtures here. They are kept in .json files.")
    return fixtures


def _is_fixture_file(file: Path, root: Path) -> bool:
    # Jupyter keeps an old copy of each edited file in .ipynb_checkpoints.
    hidden = any(part.startswith(".") for part in file.relative_to(root).parts)
    return file.suffix.lower() == ".json" and not hidden and not file.is_dir()


def run_fixture(fixture: Fixture | Mapping[str, Any], *, fail_on: str = "error") -> FixtureResult:
    """Run one fixture, loaded or as a dict, and compare the outcome with the expected one.

    `codes` is the set of all codes found, warnings included. If `passed` is left out, only `codes` is compared.

    Args:
        fixture: A `Fixture`, or a dict of `output`, `checks` and, optionally, `name`, `input` and `expected`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> run_fixture({"output": "", "checks": [{"type": "nonEmpty"}], "expected": {"passed": False}}).passed
        True
    """
    fixture = fixture if isinstance(fixture, Fixture) else _build_fixture(fixture, "fixture")
    result = evaluate(fixture.output, fixture.checks, input=fixture.input, fail_on=fail_on)
    expected, mismatches = fixture.expected or {"passed": True}, []
    if expected.get("passed", result.passed) != result.passed:
        mismatches.append("Expected to fail, but it passed." if result else "Expected to pass, but it failed.")
    codes = sorted({failure.code for failure in result.failures + result.warnings})
    expected_codes = sorted(set(expected.get("codes", codes)))
    if expected_codes != codes:
        mismatches.append(f"Expected the codes {expected_codes}, but found {codes}.")
    return FixtureResult(
        name=fixture.name, source=fixture.source, passed=not mismatches, result=result, mismatches=mismatches
    )


def run_all(fixtures: Iterable[Fixture | Mapping[str, Any]], *, fail_on: str = "error") -> FixtureReport:
    """Run each fixture, such as those that `load_fixtures` returns.

    Args:
        fixtures: `Fixture` objects or dicts, as for `run_fixture`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> run_all([{"output": "Hello", "checks": [{"type": "nonEmpty"}]}]).passed
        True
    """
    results = [run_fixture(fixture, fail_on=fail_on) for fixture in fixtures]
    if not results:
        raise SetupError("There are no fixtures to run, so nothing could fail.")
    return FixtureReport(passed=all(results), results=results)
