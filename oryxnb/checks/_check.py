"""What all checks share: how one is named, identified and run as a pydantic-evals evaluator."""

from abc import abstractmethod
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field, replace
from inspect import isawaitable
from typing import Any, ClassVar

from pydantic_evals.evaluators import (
    EvaluationReason,
    Evaluator,
    EvaluatorContext,
    EvaluatorOutput,
    EvaluatorSpec,
)

from oryxnb._core.errors import ArgumentError
from oryxnb.checks import _reason
from oryxnb.checks._paths import UnreadableValue, lookup, structured, unwrap
from oryxnb.checks._results import ROOT, Failure, Severity


@dataclass(frozen=True)
class Findings:
    """What one check found, and data of its own for the result's metadata."""

    failures: list[Failure]
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True, repr=False)
class Check(Evaluator[Any, Any, Any]):
    """A check of one output. Build one with the functions in `oryxnb.checks`.

    Attributes:
        name: Its column in a sweep, which is true when it found nothing.
        severity: The severity of what it finds.

    Example:
        >>> from oryxnb import checks
        >>> checks.non_empty("answer").name
        'non_empty.answer'
    """

    kind: ClassVar[str]

    name: str
    severity: Severity

    @abstractmethod
    def _find(self, output: Any, input: Any) -> Findings | Awaitable[Findings]: ...

    def _arguments(self) -> tuple[Any, ...]:
        """The arguments that affect the result. They key stored scores, so their order is released."""
        return ()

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
        found = self._find(ctx.output, ctx.inputs if "inputs" in self._oryx_reads else None)
        return self._verdict_later(found) if isawaitable(found) else self._verdict(found)

    async def _verdict_later(self, found: Awaitable[Findings]) -> EvaluatorOutput:
        return self._verdict(await found)

    def _verdict(self, found: Findings) -> EvaluatorOutput:
        return EvaluationReason(not found.failures, _reason.write(found.failures) if found.failures else None)

    def _signed(self, failure: Failure) -> Failure:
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
    def _faults(self, value: Any) -> Iterable[Failure]: ...

    def _find(self, output: Any, input: Any) -> Findings:
        try:
            value = lookup(structured(output), self.field) if self.field else output
            return Findings(list(self._faults(value)))
        except UnreadableValue as unreadable:
            return Findings([unreadable.failure])

    def _object(self, value: Any) -> Any:
        """`value` for a rule that looks inside it. Only the whole output may be JSON text."""
        return unwrap(value) if self.field else structured(value)

    def _oryx_identity(self) -> tuple[Any, ...]:
        return (self.kind, self.field, *self._arguments())


def labels(kind: str, subject: str | None, severity: str, name: str | None) -> dict[str, Any]:
    """A check's `name` and `severity`.

    A dot joins the kind to its subject: with `_`, `non_empty("reason")` would be named like the column
    that holds the reasons of `non_empty()`.
    """
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise ArgumentError(f"name= takes the text that names the check's column, not {name!r}.")
    return {"name": name or (f"{kind}.{subject}" if subject else kind), "severity": Severity(severity)}


def aimed(kind: str, field: str | None, severity: str, name: str | None, subject: str = "") -> dict[str, Any]:
    """A rule's `field`, `name` and `severity`."""
    if not isinstance(field, str | None):
        raise ArgumentError(f"{kind} takes a dotted path such as 'customer.id' as its field, not {field!r}.")
    field = None if not field or field == ROOT else field.removeprefix("$.")
    return {"field": field, **labels(kind, ".".join(filter(None, [subject, field])), severity, name)}
