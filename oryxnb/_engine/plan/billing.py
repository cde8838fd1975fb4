"""What an evaluator or a judge of pairs says that it costs, and whether running it has to be approved."""

from typing import Any

from oryxnb._core.callables import is_async


def declared_cost(subject: Any) -> Any:
    return getattr(subject, "cost_per_call", None)


def needs_approval(subject: Any, function: Any, *, asks_a_model: bool) -> bool:
    """`subject` is what the user gave, whose own `billed` settles it. `function` is what will be called."""
    if isinstance(declared := getattr(subject, "billed", None), bool):
        return declared
    return declared_cost(subject) is not None or asks_a_model or is_async(function)
