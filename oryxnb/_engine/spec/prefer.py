"""`prefer`: an evaluator that compares two arms' outputs for one case."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb
from typing import Any, Literal, TypedDict, cast, get_args

from pydantic_ai.models import Model

from oryxnb._core.callables import is_async, signature_of
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.result_objects import value_and_reason
from oryxnb._core.run_info import Choice
from oryxnb._engine.spec.rubric_judge import RubricJudge

Pair = tuple[Any, Any, Any]
"""A case's inputs, the output shown first, and the output shown second."""


class Answer(TypedDict):
    """A judge's answer for one order of a pair."""

    choice: Choice
    reason: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Prefer:
    """A pairwise judge, as returned by `prefer`.

    Attributes:
        subject: The function of (inputs, first, second) that judges. The judge is keyed by its fingerprint. Its
            `cost_per_call` is for one order of one pair.
        pairs: "all", or None for each arm against the baseline.
    """

    subject: Callable[..., Any]
    name: str
    swap: bool
    pairs: Literal["all"] | None

    @property
    def rubric(self) -> str | None:
        """The question put to the model, or None where the judge is the user's function."""
        return self.subject.rubric if isinstance(self.subject, RubricJudge) else None

    def count_arm_pairs(self, arms: int, baseline: str | None) -> int:
        """Return the length of `arm_pairs` without building the list."""
        return arms - 1 if baseline is not None and self.pairs is None else comb(arms, 2)

    def arm_pairs(self, arms: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
        """Return the (arm, versus) pairs to judge. `versus` is the baseline, or else the earlier arm."""
        others = [arm for arm in arms if arm != baseline]
        against_baseline = [] if baseline is None else [(arm, baseline) for arm in others]
        if baseline is not None and self.pairs is None:
            return against_baseline
        return against_baseline + [(later, earlier) for earlier, later in combinations(others, 2)]

    @property
    def judge_function(self) -> Callable[[Pair], Answer | Awaitable[Answer]]:
        """A picklable function that judges one order of a pair, and raises if the answer cannot be parsed."""
        if is_async(self.subject):
            return partial(_judge_pair_async, self.subject)
        return partial(_judge_pair, self.subject)


def _judge_pair(judge: Callable[..., Any], pair: Pair) -> Answer | Awaitable[Answer]:
    reply = judge(*pair)
    return _await_answer(reply) if inspect.isawaitable(reply) else _parse_answer(reply)


async def _judge_pair_async(judge: Callable[..., Any], pair: Pair) -> Answer:
    return await _await_answer(judge(*pair))


async def _await_answer(reply: Awaitable[Any]) -> Answer:
    return _parse_answer(await reply)


def _parse_answer(reply: Any) -> Answer:
    choice, reason = value_and_reason(reply)
    if isinstance(reply, Mapping):
        choice, reason = reply.get("choice"), reply.get("reason")
    elif isinstance(reply, tuple | list) and len(reply) == 2:
        choice, reason = reply
    normalized = choice.strip().lower() if isinstance(choice, str) else None
    if normalized not in get_args(Choice):
        raise ValueError(
            f"The judge answered {reply!r:.200}. It must return 'first', 'second' or 'tie', or (choice, reason)."
        )
    return {"choice": cast(Choice, normalized), "reason": None if reason is None else str(reason)}


def prefer(
    judge: str | Callable[..., Any],
    *,
    model: Model | str | None = None,
    name: str = "preferred",
    swap: bool = True,
    pairs: Literal["all"] | None = None,
) -> Prefer:
    """An evaluator that asks which of two arms' outputs is better. It goes in a sweep's `evaluators=`.

    Args:
        judge: A rubric, with `model`. Or a function of (inputs, first, second), sync or async, that returns
            "first", "second" or "tie", alone or as (choice, reason).
        model: The pydantic-ai model, or its name, that applies a rubric.
        name: What the result calls this preference.
        swap: Judge each pair in both orders, so that position bias cancels out. It doubles the cost.
        pairs: "all" judges every pair of arms. By default each arm is compared with the baseline, if there is one.

    Example:
        >>> def shorter(inputs, first, second):
        ...     return "first" if len(first) < len(second) else "second"
        >>> prefer(shorter).name
        'preferred'
        >>> prefer("Which answer helps more?", model="openai:gpt-4o", name="helpful").rubric
        'Which answer helps more?'
    """
    if not isinstance(name, str) or not name.strip():
        raise ArgumentError(f"prefer(name=) must be some text, such as 'helpful', not {name!r}.")
    if not isinstance(swap, bool):
        raise ArgumentError(f"prefer(swap=) must be True or False, not {swap!r}.")
    if pairs not in (None, "all"):
        raise ArgumentError(f"prefer(pairs=) is 'all', or left out for each arm against the baseline, not {pairs!r}.")
    subject = _rubric_judge(judge, model) if isinstance(judge, str) else _function_judge(judge, model)
    return Prefer(subject=subject, name=name, swap=swap, pairs=pairs)


def _rubric_judge(rubric: str, model: Any) -> RubricJudge:
    if not rubric.strip():
        raise SetupError("prefer() was given an empty rubric. Say what makes one output better than another.")
    if model is None:
        raise ArgumentError('prefer() needs a model to apply the rubric: prefer(rubric, model="openai:gpt-4o").')
    if not isinstance(model, Model | str) or not model:
        raise ArgumentError(
            f"prefer(model=) is a pydantic-ai model or its name, not {type(model).__name__} {model!r:.60}. "
            "To use another client, pass a function of (inputs, first, second) in place of the rubric."
        )
    return RubricJudge(rubric, model)


def _function_judge(judge: Any, model: Any) -> Callable[..., Any]:
    if isinstance(judge, type):
        raise ArgumentError(f"{judge.__name__} is a class. Pass an instance: prefer({judge.__name__}(...)).")
    if not callable(judge):
        raise ArgumentError(f"prefer() takes a rubric, or a function of (inputs, first, second), not {judge!r:.60}.")
    if model is not None:
        raise ArgumentError("prefer(model=) goes with a rubric. A function chooses its own model, so leave it out.")
    try:
        with suppress(ValueError):  # Some built-in callables have no signature.
            signature_of(judge).bind(None, None, None)
    except TypeError as error:
        name = getattr(judge, "__name__", type(judge).__name__)
        raise ArgumentError(f"The judge {name} must take (inputs, first, second): {error}.") from None
    return cast(Callable[..., Any], judge)
