"""The base classes of checks: how a check is named, identified and run as a pydantic-evals evaluator."""

from abc import abstractmethod
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field, fields, replace
from inspect import isawaitable
from typing import Any, ClassVar

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput, EvaluatorSpec

from oryxnb._core.errors import ArgumentError
from oryxnb.checks import _reason
from oryxnb.checks._paths import UnreadableValue, lookup, parse_output, unwrap
from oryxnb.checks._results import ROOT, Failure, Severity


@dataclass(frozen=True)
class CheckOutcome:
    """The failures that one check found, and extra data for the result's metadata."""

    failures: list[Failure]
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True, repr=False)
class Check(Evaluator[Any, Any, Any]):
    """A check of one output. Build one with the functions in `oryxnb.checks`.

    Attributes:
        name: The check's column in a sweep, which is true when there are no failures.
        severity: The severity of the check's failures.

    Example:
        >>> from oryxnb import checks
        >>> checks.non_empty("answer").name
        'non_empty.answer'
    """

    kind: ClassVar[str]

    name: str
    severity: Severity

    @abstractmethod
    def _run(self, output: Any, input: Any) -> CheckOutcome | Awaitable[CheckOutcome]: ...

    def _arguments(self) -> tuple[Any, ...]:
        """Return the arguments that affect the result: by default, the fields that a kind of check adds.

        They key stored scores, so adding or reordering fields makes those scores stale.
        """
        return tuple(getattr(self, f.name) for f in fields(self) if f.name not in ("name", "severity", "field"))

    def _oryx_identity(self) -> tuple[Any, ...]:
        return (self.kind, *self._arguments())

    @property
    def _oryx_reads(self) -> frozenset[str]:
        return frozenset({"output"})

    def get_default_evaluation_name(self) -> str:
        return self.name

    def as_spec(self) -> EvaluatorSpec:
        return EvaluatorSpec(name=self.kind, arguments={"name": self.name})

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput | Awaitable[EvaluatorOutput]:
        outcome = self._run(ctx.output, ctx.inputs if "inputs" in self._oryx_reads else None)
        return self._await_evaluation(outcome) if isawaitable(outcome) else self._to_evaluation(outcome)

    async def _await_evaluation(self, outcome: Awaitable[CheckOutcome]) -> EvaluatorOutput:
        return self._to_evaluation(await outcome)

    def _to_evaluation(self, outcome: CheckOutcome) -> EvaluatorOutput:
        return EvaluationReason(
            not outcome.failures, _reason.format_reason(outcome.failures) if outcome.failures else None
        )

    def _complete_failure(self, failure: Failure) -> Failure:
        return replace(failure, severity=failure.severity or self.severity, check=self.name)

    def __repr__(self) -> str:
        return f"<check {self.name}>"


@dataclass(kw_only=True, repr=False)
class Rule(Check):
    """A check that runs none of the user's functions. `field` is the part of the output that it looks at."""

    billed: ClassVar[bool] = False

    field: str | None

    @property
    def path(self) -> str:
        return self.field or ROOT

    @abstractmethod
    def _find_failures(self, value: Any) -> Iterable[Failure]: ...

    def _run(self, output: Any, input: Any) -> CheckOutcome:
        try:
            value = lookup(parse_output(output), self.field) if self.field else output
            return CheckOutcome(list(self._find_failures(value)))
        except UnreadableValue as unreadable:
            return CheckOutcome([unreadable.failure])

    def _as_object(self, value: Any) -> Any:
        """Prepare `value` for a rule that reads its fields. Only the whole output is parsed as JSON text."""
        return unwrap(value) if self.field else parse_output(value)

    def _oryx_identity(self) -> tuple[Any, ...]:
        return (self.kind, self.field, *self._arguments())


def check_options(kind: str, subject: str | None, severity: str, name: str | None) -> dict[str, Any]:
    """Validate and return the `name` and `severity` arguments of a check.

    A dot joins the kind to its subject: with `_`, `non_empty("reason")` would be named like the column
    that holds the reasons of `non_empty()`.
    """
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise ArgumentError(f"name= takes the text that names the check's column, not {name!r}.")
    default_name = f"{kind}.{subject}" if subject else kind
    return {"name": name or default_name, "severity": Severity(severity)}


def rule_options(kind: str, field: str | None, severity: str, name: str | None, subject: str = "") -> dict[str, Any]:
    """Validate and return the `field`, `name` and `severity` arguments of a rule."""
    if not isinstance(field, str | None):
        raise ArgumentError(f"{kind} takes a dotted path such as 'customer.id' as its field, not {field!r}.")
    field = None if not field or field == ROOT else field.removeprefix("$.")
    return {"field": field, **check_options(kind, ".".join(filter(None, [subject, field])), severity, name)}
