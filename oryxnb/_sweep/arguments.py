"""Converts the target, cases and baseline arguments of a `Sweep` into the engine's types."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from pydantic_evals import Dataset

from oryxnb._arms.axes import Arm, check_call
from oryxnb._cases import CaseList, as_cases
from oryxnb._core.column_names import INPUT
from oryxnb._core.errors import ArgumentError, BaselineError, SetupError, did_you_mean
from oryxnb._core.shared_text import shared_text
from oryxnb._core.typed_columns import split_into_columns
from oryxnb._engine.spec.given_outputs import GivenOutputs
from oryxnb._engine.spec.spec import Target
from oryxnb._sweep import task_eval


def target_name(target: Any) -> str:
    while isinstance(target, partial):
        target = target.func
    return str(getattr(target, "__name__", type(target).__name__)).strip("<>")


def bind_target(target: Any, arm: Arm, options: Iterable[str]) -> Target:
    """Bind the target to one arm's parameters. `options` are suggested as corrections of a misspelt argument."""
    if isinstance(target, GivenOutputs):
        return target.target(arm)
    if task_eval.is_task(target):
        return task_eval.bind_target(target, arm)
    check_call(target, target_name(target), arm, options)
    return Target(arm=arm, function=target, params=arm.params)


def resolve_baseline(baseline: Any, arms: list[str]) -> str | None:
    """Return the name of the baseline arm, which by default is the arm called "baseline" if there is one."""
    if baseline is None:
        return "baseline" if "baseline" in arms else None
    if str(baseline) not in arms:
        raise BaselineError(
            f"baseline={baseline!r} is not an arm; the arms are {arms}.{did_you_mean(str(baseline), arms)}"
        )
    return str(baseline)


def resolve_cases(cases: Any, dataset: Any) -> CaseList:
    if (cases is None) == (dataset is None):
        raise SetupError("Give either cases= (a file, rows or Case objects) or dataset= (a pydantic-evals Dataset).")
    if isinstance(cases, Dataset):
        raise ArgumentError("Pass a Dataset as dataset=, which keeps its evaluators.")
    if cases is None and not isinstance(dataset, Dataset):
        raise ArgumentError(f"dataset= takes a pydantic-evals Dataset. Pass this {type(dataset).__name__} as cases=.")
    return as_cases(dataset.cases if cases is None else cases)


def shared_column(cases: CaseList) -> str | None:
    """Return the default input column to cluster on. It is chosen from all the cases, so subsets use it too."""
    shared = shared_text(split_into_columns(INPUT, [case.inputs for case in cases]))
    return shared.column if shared and shared.makes_clusters else None
