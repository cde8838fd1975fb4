"""`when`: a judge that runs only on outputs that passed some checks."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic_evals.evaluators import Evaluator, EvaluatorContext, FunctionEvaluator

from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError
from oryxnb._core.result_objects import value_and_reason
from oryxnb._engine.spec.prefer import Prefer


def as_evaluator(evaluator: Any) -> Evaluator[Any, Any, Any]:
    """Return a pydantic-evals evaluator unchanged, or wrap a plain function as an evaluator."""
    if isinstance(evaluator, Evaluator):
        return evaluator
    if isinstance(evaluator, Prefer):
        raise ArgumentError("prefer() compares two arms, so it goes straight in the sweep's own evaluators=.")
    if isinstance(evaluator, type):
        raise ArgumentError(f"{evaluator.__name__} is a class. Pass an instance: {evaluator.__name__}(...).")
    if not callable(evaluator):
        raise ArgumentError(f"An evaluator is a function of ctx or a pydantic-evals Evaluator, not {evaluator!r:.60}.")
    try:
        with suppress(ValueError):  # Some built-in callables have no signature.
            signature = signature_of(evaluator)
            signature.bind(None)
            # Another library's scorer would take the context for the output, and score every row as wrong.
            if list(signature.parameters)[:2] == ["output", "expected"]:
                raise TypeError("it takes output and expected")
    except TypeError as error:
        name = getattr(evaluator, "__name__", type(evaluator).__name__)
        raise ArgumentError(
            f"The evaluator {name} must take one argument, ctx ({error}). "
            "Read ctx.output, ctx.expected_output and ctx.inputs from it."
        ) from None
    is_object = not isinstance(evaluator, partial) and not hasattr(evaluator, "__name__")
    return FunctionEvaluator(evaluator, evaluation_name=type(evaluator).__name__ if is_object else None)


def passes(values: Iterable[Any]) -> bool:
    """Whether a check has results, and all of its assertions hold.

    Other libraries write a pass as 1 or "pass", so those count where a check gives no boolean.
    """
    results = [value for value in values if value is not None]
    booleans = [value for value in results if isinstance(value, bool | np.bool_)]
    assertions = booleans or [value in (1, "pass") for value in results]
    return bool(assertions) and all(assertions)


@dataclass(repr=False)
class When(Evaluator[Any, Any, Any]):
    """A judge that runs only if all of its checks pass.

    A sweep splits this into its parts, so that the checks and the judge are stored and billed separately.
    """

    checks: tuple[Evaluator[Any, Any, Any], ...]
    judge: Evaluator[Any, Any, Any]

    def get_default_evaluation_name(self) -> str:
        return self.judge.get_default_evaluation_name()

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> Any:
        for check in self.checks:
            answer = await check.evaluate_async(ctx)
            results = answer.values() if isinstance(answer, Mapping) else [answer]
            if not passes(value_and_reason(result)[0] for result in results):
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
