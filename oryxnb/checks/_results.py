"""What checks find."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from oryxnb._core.errors import OryxError, SetupError

ROOT = "$"
CODE = r"[a-z][a-z0-9_]*"


class Severity(StrEnum):
    """How serious a failure is: `info` < `warning` < `error` < `critical`. The plain words work too.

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

    def _above(self, other: str) -> int:
        order = list(Severity)
        return order.index(self) - order.index(Severity(other))

    def __lt__(self, other: str) -> bool:
        return self._above(other) < 0

    def __le__(self, other: str) -> bool:
        return self._above(other) <= 0

    def __gt__(self, other: str) -> bool:
        return self._above(other) > 0

    def __ge__(self, other: str) -> bool:
        return self._above(other) >= 0


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Failure:
    """One thing that is wrong with an output.

    Attributes:
        code: `missing_field`, `invalid_type`, `invalid_enum`, `schema_violation`, `invalid_json`,
            `policy_violation`, `tool_call_mismatch`, `unsupported_claim`, or a word of your own.
        message: What is wrong.
        severity: Left out, it becomes that of the check.
        path: The dotted path in the output, or `$` for the whole of it.
        metadata: Details for programs, such as a score.
        suggested_repair: What would fix it, where that can be said.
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
        failures: What was found at or above `fail_on`.
        warnings: What was found below it.
        metadata: `duration_s`, `fail_on`, and `checks`, which holds by name each check's `passed` (whether it
            found nothing), `duration_s` and data of its own, such as a `score`.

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
        counts = [count(len(self.metadata["checks"]), "check")]
        counts += [count(len(self.failures), "failure")] if self.failures else []
        counts += [count(len(self.warnings), "warning")] if self.warnings else []
        headline = f"{'Passed' if self.passed else 'Failed'}: {', '.join(counts)}"
        return "\n  ".join([headline, *map(str, self.failures + self.warnings)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The result as values that JSON can hold.

        Example:
            >>> from oryxnb import checks
            >>> list(checks.evaluate("Hello", checks.non_empty()).to_dict())
            ['passed', 'failures', 'warnings', 'metadata']
        """

        def failures(found: list[Failure]) -> list[dict[str, Any]]:
            # Only metadata goes through pydantic, which refuses the lone surrogates that a path may hold.
            return [vars(f) | {"severity": str(f.severity), "metadata": _jsonable(f.metadata)} for f in found]

        return {
            "passed": self.passed,
            "failures": failures(self.failures),
            "warnings": failures(self.warnings),
            "metadata": self.metadata,
        }


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(value, inf_nan_mode="strings", fallback=repr)


def count(number: int, noun: str) -> str:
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
