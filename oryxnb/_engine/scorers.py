"""The evaluators of a case in the order that they run, each with its column name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import Evaluator, FunctionEvaluator

from oryxnb._arms.axes import distinct
from oryxnb._engine.attempt import is_async
from oryxnb._engine.when import When
from oryxnb._fingerprint.agents import JUDGES


@dataclass(frozen=True, kw_only=True, eq=False)
class Slot:
    """One evaluator of a case. `gates` are the places, among its fellows, of the checks that must pass first."""

    name: str
    evaluator: Evaluator[Any, Any, Any]
    gates: tuple[int, ...]

    @property
    def subject(self) -> Any:
        """What the user gave: the plain function, or else the evaluator."""
        return self.evaluator.function if type(self.evaluator) is FunctionEvaluator else self.evaluator

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self.evaluator.evaluate if self.subject is self.evaluator else self.subject
        return function

    @property
    def declared_cost(self) -> Any:
        return getattr(self.subject, "cost_per_call", None)

    @property
    def rubric(self) -> str | None:
        texts = (getattr(self.subject, name, None) for name in ("rubric", "criteria", "questions"))
        return next((text for text in texts if isinstance(text, str)), None)

    def billed(self, reaches_a_provider: bool) -> bool:
        """Whether running it has to be approved."""
        if isinstance(declared := getattr(self.subject, "billed", None), bool):
            return declared
        priced = self.declared_cost is not None
        return priced or reaches_a_provider or isinstance(self.evaluator, JUDGES) or is_async(self.function)


def slots_for(evaluators: Sequence[Evaluator[Any, Any, Any]]) -> tuple[Slot, ...]:
    """Take `when` apart. A check that is also listed by itself runs once."""
    found: list[tuple[Evaluator[Any, Any, Any], tuple[int, ...]]] = []

    def place(evaluator: Evaluator[Any, Any, Any], gates: tuple[int, ...]) -> int:
        if isinstance(evaluator, When):
            return place(evaluator.judge, (*gates, *(place(check, gates) for check in evaluator.checks)))
        for index, (other, other_gates) in enumerate(found):
            if other_gates == gates and _same(evaluator, other):
                return index
        found.append((evaluator, gates))
        return len(found) - 1

    for evaluator in evaluators:
        place(evaluator, ())
    names = distinct((evaluator.get_default_evaluation_name() for evaluator, _ in found), "{}_{}")
    return tuple(Slot(name=n, evaluator=e, gates=g) for n, (e, g) in zip(names, found, strict=True))


def _same(one: Evaluator[Any, Any, Any], other: Evaluator[Any, Any, Any]) -> bool:
    ours = type(one) is FunctionEvaluator or type(one).__module__.startswith("oryxnb.")
    return one is other or (ours and one == other)
