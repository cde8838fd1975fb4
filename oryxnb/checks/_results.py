"""The results of checks: failures, their severity and the overall outcome."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from oryxnb._core.errors import OryxError, SetupError

ROOT = "$"
CODE = r"[a-z][a-z0-9_]*"


class Severity(StrEnum):
    """How serious a failure is: `info` < `warning` < `error` < `critical`. Plain strings work too.

    Example:
        >>> Severity.WARNING < "error"
        True
    """

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    CRITICAL = "critical"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise SetupError(f"{value!r} is not a severity. Use one of {', '.join(cls)}.")

    def _compare(self, other: str) -> int:
        order = list(Severity)
        return order.index(self) - order.index(Severity(other))

    def __lt__(self, other: str) -> bool:
        return self._compare(other) < 0

    def __le__(self, other: str) -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: str) -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: str) -> bool:
        return self._compare(other) >= 0


def printable(text: str) -> str:
    """Return `text` on one line, with control characters escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Failure:
    """One thing that is wrong with an output.

    Attributes:
        code: `missing_field`, `invalid_type`, `invalid_enum`, `schema_violation`, `invalid_json`,
            `policy_violation`, `tool_call_mismatch`, `unsupported_claim`, or a word of your own.
        message: What is wrong.
        severity: By default, the severity of the check.
        path: The dotted path in the output, or `$` for the whole output.
        metadata: Details for programs, such as a score.
        suggested_repair: How to fix the output, if that is known.
        check: The name of the check that found it.

    Example:
        >>> Failure("too_long", "It has 90 words.", suggested_repair="Use 50.").explanation
        'It has 90 words. Use 50.'
    """

    code: str
    message: str
    severity: Severity | None = None
    path: str = ROOT
    metadata: dict[str, Any] = field(default_factory=dict)
    suggested_repair: str | None = None
    check: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(CODE, self.code):
            raise SetupError(f"{self.code!r} is not a failure code. Use a word like 'policy_violation'.")
        object.__setattr__(self, "severity", self.severity and Severity(self.severity))
        object.__setattr__(self, "path", self.path or ROOT)

    @property
    def explanation(self) -> str:
        """The message and the repair, on one line."""
        return printable(f"{self.message} {self.suggested_repair or ''}".strip())

    def __str__(self) -> str:
        return printable(f"{self.severity} {self.code} at {self.path} ({self.check}): {self.explanation}")


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """The outcome of some checks on one output. It is true when it passed.

    Attributes:
        failures: The failures whose severity is `fail_on` or higher.
        warnings: The failures of lower severity.
        metadata: `duration_s`, `fail_on`, and `checks`, which maps each check's name to its `passed` (whether it
            found nothing), `duration_s` and extra data, such as a `score`.

    Example:
        >>> from oryxnb import checks
        >>> result = checks.evaluate("", checks.non_empty(severity="warning"))
        >>> result.passed, len(result.warnings), result.to_dict()["failures"]
        (True, 1, [])
    """

    passed: bool
    failures: list[Failure]
    warnings: list[Failure]
    metadata: dict[str, Any]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        counts = [format_count(len(self.metadata["checks"]), "check")]
        if self.failures:
            counts.append(format_count(len(self.failures), "failure"))
        if self.warnings:
            counts.append(format_count(len(self.warnings), "warning"))
        headline = f"{'Passed' if self.passed else 'Failed'}: {', '.join(counts)}"
        return "\n  ".join([headline, *map(str, self.failures + self.warnings)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the result as a JSON-serialisable dict.

        Example:
            >>> from oryxnb import checks
            >>> list(checks.evaluate("Hello", checks.non_empty()).to_dict())
            ['passed', 'failures', 'warnings', 'metadata']
        """

        def as_dicts(failures: list[Failure]) -> list[dict[str, Any]]:
            # Only metadata goes through pydantic, which refuses the lone surrogates that a path may hold.
            return [vars(f) | {"severity": str(f.severity), "metadata": _jsonable(f.metadata)} for f in failures]

        return {
            "passed": self.passed,
            "failures": as_dicts(self.failures),
            "warnings": as_dicts(self.warnings),
            "metadata": self.metadata,
        }


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(value, inf_nan_mode="strings", fallback=repr)


def format_count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class EvaluationError(OryxError, AssertionError):
    """An output failed `assert_valid`.

    Attributes:
        result: The `CheckResult`.

    Example:
        >>> from oryxnb import checks
        >>> try:
        ...     checks.assert_valid("", checks.non_empty())
        ... except EvaluationError as error:
        ...     error.result.failures[0].check
        'non_empty'
    """

    def __init__(self, result: CheckResult) -> None:
        super().__init__(result)
        self.result = result
