"""Checks that call a user's function: `custom` and `semantic`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from pydantic_evals.evaluators import EvaluationReason, EvaluatorContext, EvaluatorOutput

from oryxnb._core.callables import is_async, signature_of
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.result_objects import value_and_reason
from oryxnb.checks import _reason
from oryxnb.checks._check import Check, CheckOutcome, check_options
from oryxnb.checks._paths import short_repr, unwrap
from oryxnb.checks._results import Failure
from oryxnb.checks._types import is_number

_OUTPUT_AND_INPUTS = frozenset({"inputs", "output"})


def _accepts(function: Callable[..., Any], *args: Any, **kwargs: Any) -> bool | None:
    """Whether `function` accepts these arguments, or None for a built-in that has no signature."""
    try:
        signature_of(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:
        return None
    return True


@dataclass(kw_only=True, repr=False)
class Custom(Check):
    kind = "custom"
    function: Callable[..., Any]
    code: str
    message: str | None
    takes_input: bool

    @property
    def _oryx_reads(self) -> frozenset[str]:
        return _OUTPUT_AND_INPUTS if self.takes_input else super()._oryx_reads

    def _arguments(self) -> tuple[Any, ...]:
        return (self.function, self.code, self.message)

    def _run(self, output: Any, input: Any) -> CheckOutcome | Awaitable[CheckOutcome]:
        answer = self.function(output, input=input) if self.takes_input else self.function(output)
        return self._await_outcome(answer) if inspect.isawaitable(answer) else self._to_outcome(answer)

    async def _await_outcome(self, answer: Awaitable[Any]) -> CheckOutcome:
        return self._to_outcome(await answer)

    def _to_outcome(self, answer: Any) -> CheckOutcome:
        passed, message = answer if isinstance(answer, tuple) and len(answer) == 2 else value_and_reason(answer)
        if isinstance(passed := unwrap(passed), bool):
            text = str(message or self.message or "The output did not pass.")
            return CheckOutcome([] if passed else [Failure(self.code, text)])
        failures = [answer] if isinstance(answer, Failure) else answer
        if isinstance(failures, list | tuple) and all(isinstance(failure, Failure) for failure in failures):
            return CheckOutcome(list(failures))
        # None could mean "nothing wrong" or re.search's "no match", so it counts as neither.
        raise TypeError(
            f"{self.name} returned {short_repr(answer)}. Return True or False, (passed, message),"
            " a Failure or a list of them."
        )


@dataclass(kw_only=True, repr=False)
class AsyncCustom(Custom):
    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        evaluation = super().evaluate(ctx)
        return await evaluation if inspect.isawaitable(evaluation) else evaluation


@dataclass(kw_only=True, repr=False)
class Semantic(Check):
    kind = "semantic"
    billed: ClassVar[bool] = True
    judge: Callable[..., Any]
    rubric: str
    threshold: float

    _oryx_reads = _OUTPUT_AND_INPUTS

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        outcome = await self._run(ctx.output, ctx.inputs)
        reason = _reason.format_reason(outcome.failures) if outcome.failures else self._describe_score(**outcome.data)
        return {self.name: EvaluationReason(not outcome.failures, reason), f"{self.name}_score": outcome.data["score"]}

    async def _run(self, output: Any, input: Any) -> CheckOutcome:
        call_judge = partial(self.judge, input=input, output=output, criteria=self.rubric)
        answer = call_judge() if is_async(self.judge) else await _run_in_thread(call_judge)
        if inspect.isawaitable(answer):
            answer = await answer
        score, reasoning = answer if isinstance(answer, tuple | list) and len(answer) == 2 else value_and_reason(answer)
        if not _is_score(score := unwrap(score)) and not isinstance(score, bool):
            raise ValueError(
                f"The judge returned {short_repr(answer)}. Return a score from 0 to 1, or (score, reasoning)."
            )
        data: dict[str, Any] = {"score": float(score), "reasoning": None if reasoning is None else str(reasoning)}
        if data["score"] >= self.threshold:
            return CheckOutcome([], data)
        return CheckOutcome([Failure("unsupported_claim", self._describe_score(**data), metadata=dict(data))], data)

    def _describe_score(self, score: float, reasoning: str | None) -> str:
        return f"Scored {score:g}; the threshold is {self.threshold:g}. {reasoning or ''}".strip()


async def _run_in_thread(function: Callable[[], Any]) -> Any:
    # The loop's own pool is sized for the CPU, and would limit a sweep's concurrency.
    pool = ThreadPoolExecutor(1, "oryxnb-judge")
    try:
        return await asyncio.wrap_future(pool.submit(copy_context().run, function))
    finally:
        pool.shutdown(wait=False)


def _is_score(value: Any) -> bool:
    return is_number(value) and 0 <= float(value) <= 1


def custom(
    function: Callable[..., Any],
    *,
    code: str = "policy_violation",
    message: str | None = None,
    severity: str = "error",
    name: str | None = None,
) -> Check:
    """Build a check from your own function. The check is named after the function.

    Args:
        function: `f(output)` or `f(output, input)`, sync or async. It returns True or False,
            `(passed, message)`, a `Failure` or a list of them.
        code: The failure's code when the function returns False.
        message: The failure's message when the function gives none.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> short = checks.custom(lambda output: len(output) < 5, message="Too long.", name="short")
        >>> checks.evaluate("A long reply", short).failures[0].message
        'Too long.'
    """
    if not callable(function):
        raise ArgumentError(
            f"custom takes a function first, as in custom(f, name='polite'), not {short_repr(function)}."
        )
    takes_input = bool(_accepts(function, None, input=None)) and "input" in signature_of(function).parameters
    if not takes_input and _accepts(function, None) is False:
        raise ArgumentError("custom calls its function as f(output) or f(output, input=...). Give it those parameters.")
    function_name = getattr(getattr(function, "func", function), "__name__", "")
    cls = AsyncCustom if is_async(function) else Custom
    return cls(
        function=function,
        code=Failure(code, "").code,  # A bad code is refused now, not at the first failure.
        message=message,
        takes_input=takes_input,
        **check_options(function_name if function_name.isidentifier() else "custom", None, severity, name),
    )


def semantic(
    judge: Callable[..., Any],
    criteria: str,
    threshold: float = 0.7,
    *,
    severity: str = "warning",
    name: str | None = None,
) -> Check:
    """Check that a judge scores the output at `threshold` or above. In a sweep it is billed and adds `<name>_score`.

    Args:
        judge: `judge(input=, output=, criteria=)`, sync or async. It returns a score from 0 to 1, or
            `(score, reasoning)`.
        criteria: The criteria that are passed to the judge.
        threshold: The lowest score that passes.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> polite = checks.semantic(checks.mock_judge(0.4), "It is polite.")
        >>> checks.evaluate("Go away.", polite).warnings[0].message
        'Scored 0.4; the threshold is 0.7.'
    """
    if not callable(judge) or _accepts(judge, input=None, output=None, criteria=None) is False:
        raise ArgumentError(
            f"semantic calls judge(input=, output=, criteria=), which {short_repr(judge)} does not take."
        )
    if not (isinstance(criteria, str) and criteria.strip()):
        raise ArgumentError(f"semantic takes its criteria as text, not {short_repr(criteria)}.")
    if not _is_score(threshold):
        raise SetupError(f"threshold takes a number from 0 to 1, not {threshold!r}.")
    return Semantic(
        judge=judge, rubric=criteria, threshold=float(threshold), **check_options("semantic", None, severity, name)
    )


@dataclass(frozen=True)
class MockJudge:
    score: float

    def __call__(self, *, input: Any = None, output: Any = None, criteria: Any = None) -> float:
        return self.score

    def _oryx_identity(self) -> tuple[Any, ...]:
        return ("mock_judge", self.score)


def mock_judge(score: float) -> Callable[..., float]:
    """Return a judge that always gives `score` and calls nothing, for tests of code that uses `semantic`.

    Args:
        score: From 0 to 1.

    Example:
        >>> mock_judge(0.9)(input="Hello", output="Hi", criteria="It is polite.")
        0.9
    """
    if not _is_score(score):
        raise SetupError(f"mock_judge takes a score from 0 to 1, not {score!r}.")
    return MockJudge(float(score))
