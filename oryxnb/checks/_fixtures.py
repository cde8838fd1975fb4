"""Fixtures: an output, its checks and the outcome that they should have."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb.checks._check import Check
from oryxnb.checks._evaluate import evaluate
from oryxnb.checks._files import checks_in, located, read_json
from oryxnb.checks._paths import show
from oryxnb.checks._results import CheckResult, count, printable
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
    """How one fixture went. It is true when it passed.

    Attributes:
        passed: Whether the outcome was the expected one, which may be that the output fails.
        result: What the checks found.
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
        heading = f"{'ok  ' if self.passed else 'FAIL'} {self.name}" + (f" ({self.source})" if self.source else "")
        details = (
            self.result.warnings if self.passed else [*self.mismatches, *self.result.failures, *self.result.warnings]
        )
        return "\n       ".join(printable(str(line)) for line in [heading, *details])


@dataclass(frozen=True, kw_only=True)
class FixtureReport:
    """How several fixtures went. It is true when all of them passed.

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
        good = sum(map(bool, self.results))
        total = f"{count(len(self.results), 'fixture')}: {good} passed, {len(self.results) - good} failed"
        return "\n".join([*map(str, self.results), total])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The report as values that JSON can hold.

        Example:
            >>> run_all([{"output": "", "checks": [{"type": "nonEmpty"}]}]).to_dict()["passed"]
            False
        """
        return {
            "passed": self.passed,
            "results": [vars(r) | {"result": r.result.to_dict()} for r in self.results],
        }


def _fixture(given: Any, fallback_name: str, source: str | None = None) -> Fixture:
    if not isinstance(given, Mapping):
        raise SetupError(f"a fixture is an object with a name, an output and checks, not {show(given)}.")
    checks = checks_in(given, ("name", "output", "input", "expected"))
    if "output" not in given:
        raise SetupError("there is no 'output'. Add the value to check.")
    if (expected := given.get("expected")) is not None:
        _check_expected(expected)
    return Fixture(
        name=str(given.get("name") or fallback_name),
        output=given["output"],
        checks=checks,
        input=given.get("input"),
        expected=expected,
        source=source,
    )


def _check_expected(expected: Any) -> None:
    if isinstance(expected, Mapping):
        refuse_unknown(expected, ("passed", "codes"))
        codes = expected.get("codes", [])
        listed = isinstance(codes, list) and all(isinstance(code, str) for code in codes)
        if listed and isinstance(expected.get("passed", True), bool):
            return
    raise SetupError(f"""'expected' is like {{"passed": false, "codes": ["invalid_enum"]}}, not {show(expected)}.""")


def load_fixtures(path: str | os.PathLike[str]) -> list[Fixture]:
    """The fixtures in a JSON file, which holds one or a list, or in every `.json` file under a folder.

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
        for number, given in enumerate(document if isinstance(document, list) else [document], 1):
            try:
                fixtures.append(_fixture(given, f"{file.stem} {number}", str(file)))
            except SetupError as error:
                problems.append(located(f"{file}, fixture {number}", error))
    if problems or not fixtures:
        raise SetupError("\n".join(problems) or f"{root}: there are no fixtures here. They are kept in .json files.")
    return fixtures


def _is_fixture_file(file: Path, root: Path) -> bool:
    # Jupyter keeps an old copy of each edited file in .ipynb_checkpoints.
    hidden = any(part.startswith(".") for part in file.relative_to(root).parts)
    return file.suffix.lower() == ".json" and not hidden and not file.is_dir()


def run_fixture(fixture: Fixture | Mapping[str, Any], *, fail_on: str = "error") -> FixtureResult:
    """Run one fixture, loaded or as a dict, and compare the outcome with the expected one.

    `codes` is the set of all codes found, warnings included. Given alone, it is all that is compared.

    Args:
        fixture: A `Fixture`, or a dict of `output`, `checks` and, if you like, `name`, `input` and `expected`.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> run_fixture({"output": "", "checks": [{"type": "nonEmpty"}], "expected": {"passed": False}}).passed
        True
    """
    fixture = fixture if isinstance(fixture, Fixture) else _fixture(fixture, "fixture")
    result = evaluate(fixture.output, fixture.checks, input=fixture.input, fail_on=fail_on)
    expected, mismatches = fixture.expected or {"passed": True}, []
    if expected.get("passed", result.passed) != result.passed:
        mismatches.append("Expected to fail, but it passed." if result else "Expected to pass, but it failed.")
    found = sorted({failure.code for failure in result.failures + result.warnings})
    if (wanted := sorted(set(expected.get("codes", found)))) != found:
        mismatches.append(f"Expected the codes {wanted}, but found {found}.")
    return FixtureResult(
        name=fixture.name, source=fixture.source, passed=not mismatches, result=result, mismatches=mismatches
    )


def run_all(fixtures: Iterable[Fixture | Mapping[str, Any]], *, fail_on: str = "error") -> FixtureReport:
    """Run each fixture, such as those that `load_fixtures` returns.

    Args:
        fixtures: Each as `run_fixture` takes it.
        fail_on: The lowest severity that fails. Anything below it is a warning.

    Example:
        >>> run_all([{"output": "Hello", "checks": [{"type": "nonEmpty"}]}]).passed
        True
    """
    results = [run_fixture(fixture, fail_on=fail_on) for fixture in fixtures]
    if not results:
        raise SetupError("There are no fixtures to run, so nothing could fail.")
    return FixtureReport(passed=all(results), results=results)
