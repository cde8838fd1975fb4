"""`when`: a judge that runs only on outputs that passed some checks."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, FunctionEvaluator

from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError
from oryxnb._engine.spec.prefer import Prefer


def as_evaluator(given: Any) -> Evaluator[Any, Any, Any]:
    """A pydantic-evals evaluator as it is, or a plain function wrapped as one."""
    if isinstance(given, Evaluator):
        return given
    if isinstance(given, Prefer):
        raise ArgumentError("prefer() compares two arms, so it goes straight in the sweep's own evaluators=.")
    if isinstance(given, type):
        raise ArgumentError(f"{given.__name__} is a class. Pass an instance: {given.__name__}(...).")
    if not callable(given):
        raise ArgumentError(f"An evaluator is a function of ctx or a pydantic-evals Evaluator, not {given!r:.60}.")
    try:
        with suppress(ValueError):  # Some built-in callables have no signature.
            signature_of(given).bind(None)
    except TypeError as error:
        raise ArgumentError(
            f"The evaluator {getattr(given, '__name__', type(given).__name__)} must take one argument, ctx ({error}). "
            "Read ctx.output, ctx.expected_output and ctx.inputs from it."
        ) from None
    is_object = not isinstance(given, partial) and not hasattr(given, "__name__")
    return FunctionEvaluator(given, evaluation_name=type(given).__name__ if is_object else None)


def passes(values: Iterable[Any]) -> bool:
    """Whether a check's results hold at least one assertion, and no failed one."""
    assertions = [value for value in values if isinstance(value, bool | np.bool_)]
    return bool(assertions) and all(assertions)


@dataclass(repr=False)
class When(Evaluator[Any, Any, Any]):
    """A sweep takes this apart, so that the checks and the judge are stored and billed separately."""

    checks: tuple[Evaluator[Any, Any, Any], ...]
    judge: Evaluator[Any, Any, Any]

    def get_default_evaluation_name(self) -> str:
        return self.judge.get_default_evaluation_name()

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> Any:
        for check in self.checks:
            answer = await check.evaluate_async(ctx)
            answers = answer.values() if isinstance(answer, Mapping) else [answer]
            if not passes(a.value if isinstance(a, EvaluationReason) else a for a in answers):
                return {}
        return await self.judge.evaluate_async(ctx)


def when(check_or_checks: Any, judge: Any) -> When:
    """Run `judge` only on outputs that passed every check. The others are not judged, and cost nothing.

    Example:
        `evaluators=[when(checks.json(), LLMJudge("The reply is polite."))]`
    """
    checks = check_or_checks if isinstance(check_or_checks, Sequence) else [check_or_checks]
    if not checks:
        raise ArgumentError("when() needs at least one check. To judge every output, pass the judge alone.")
    return When(tuple(map(as_evaluator, checks)), as_evaluator(judge))
