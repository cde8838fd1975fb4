"""A sweep as the engine sees it: checked once, and never changed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pydantic_evals.evaluators import Evaluator, ReportEvaluator

from oryxnb import _columns
from oryxnb._arms.axes import Arm
from oryxnb._cases import CaseList
from oryxnb._engine.scorers import Slot, slots_for
from oryxnb._errors import ArgumentError, SetupError, did_you_mean
from oryxnb._table import plain, spread

MAX_CALLS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Target:
    """What one arm calls: `function(inputs, **params)`.

    Attributes:
        versions: Extra parts of the call key, by the name that a bill gives when one changes.
        keyed_on: What to fingerprint, where that is not `function` itself.
        preflight: What a check runs before its call.
    """

    arm: Arm
    function: Callable[..., Any]
    params: Mapping[str, Any]
    versions: Callable[[], Mapping[str, Any]] = dict
    keyed_on: Callable[..., Any] | None = None
    preflight: Callable[[], Any] | None = None


def metadata_of(case: Any) -> dict[str, Any]:
    """A case's metadata by column name."""
    value = plain(case.metadata)
    if value is None:
        return {}
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {"metadata": value}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """`oryxnb.Sweep` documents most of these.

    Attributes:
        scorer_version: An extra part of every evaluator's key.
        slots: The evaluators of each case, with their column names.
    """

    name: str
    targets: Sequence[Target]
    cases: CaseList
    evaluators: Sequence[Evaluator[Any, Any, Any]]
    report_evaluators: Sequence[ReportEvaluator[Any, Any, Any]]
    root: Path
    store: Path
    repeats: int
    concurrency: int
    watch: Callable[[], Any] | Sequence[str]
    version: Any
    ignore: Sequence[str]
    cost_per_call: float | Mapping[str, float] | None
    max_cost: float | None
    retries: int
    timeout: float | None
    max_failure_rate: float
    executor: Executor | None
    scorer_version: Callable[[], Any] | None = None
    slots: list[tuple[Slot, ...]] = field(init=False)

    def __post_init__(self) -> None:
        self._check_numbers()
        if self.calls > MAX_CALLS:
            raise SetupError(
                f"{len(self.targets):,} arms x {len(self.cases):,} cases x {self.repeats:,} repeats is "
                f"{self.calls:,} calls; the limit is {MAX_CALLS:,}. Split the sweep, or sample the cases."
            )
        shared = slots_for(self.evaluators)
        own = [slots_for([*self.evaluators, *c.evaluators]) if c.evaluators else shared for c in self.cases]
        object.__setattr__(self, "slots", own)
        self._check_columns()

    @property
    def calls(self) -> int:
        return len(self.targets) * len(self.cases) * self.repeats

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for target in self.targets for axis in target.arm.cells))

    @property
    def distinct_slots(self) -> list[Slot]:
        return [slot for group in {id(group): group for group in self.slots}.values() for slot in group]

    def declared_cost(self, arm: str) -> float | None:
        cost = self.cost_per_call
        return cost.get(arm) if isinstance(cost, Mapping) else cost

    def metadata_keys(self) -> list[str]:
        return list(dict.fromkeys(key for case in self.cases for key in _keys(case)))

    def case_columns(self) -> list[str]:
        """The columns that the inputs and expected values fill."""
        inputs = spread(_columns.INPUT, [case.inputs for case in self.cases])
        return [*inputs, *spread(_columns.EXPECTED, [case.expected_output for case in self.cases])]

    def _check_numbers(self) -> None:
        for name, least in (("repeats", 1), ("concurrency", 1), ("retries", 0)):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
                raise ArgumentError(f"{name}= must be a whole number, {least} or more, not {value!r}.")
        check_amount("max_cost=", self.max_cost, "dollars")
        check_amount("timeout=", self.timeout, "seconds")
        if self.timeout == 0:
            raise SetupError("timeout=0 would fail every call. Leave it out for no limit.")
        check_amount("max_failure_rate=", self.max_failure_rate, "a share of calls")
        if self.max_failure_rate is None or self.max_failure_rate > 1:
            raise SetupError(f"max_failure_rate= lies between 0 and 1 (never stop), not {self.max_failure_rate}.")
        arms, costs = [target.arm.name for target in self.targets], self.cost_per_call
        for arm, cost in costs.items() if isinstance(costs, Mapping) else [(arms[0], costs)]:
            check_amount("cost_per_call=", cost, "dollars")
            if arm not in arms:
                raise SetupError(
                    f"cost_per_call= names {arm!r}, but the arms are {arms}.{did_you_mean(str(arm), arms)}"
                )

    def _check_columns(self) -> None:
        metadata, slots = self.metadata_keys(), self.distinct_slots
        for slot in slots:
            check_amount(f"cost_per_call of the evaluator {slot.name}", slot.declared_cost, "dollars")
        taken = dict.fromkeys(_columns.RESERVED, "a column of every result") | dict.fromkeys(self.axes, "an axis")
        if any(key.startswith((_columns.INPUT, _columns.EXPECTED)) for key in metadata):
            taken |= dict.fromkeys(self.case_columns(), "the column of a field of the cases")
        _refuse_clash(metadata, taken, "The metadata key", "Rename the key.")
        taken |= dict.fromkeys(metadata, "a metadata key")
        _refuse_clash((slot.name for slot in slots), taken, "The evaluator", "Rename one of them.")


def _keys(case: Any) -> Iterable[str]:
    return map(str, case.metadata) if type(case.metadata) is dict else metadata_of(case)


def _refuse_clash(names: Iterable[str], taken: Mapping[str, str], what: str, fix: str) -> None:
    if clash := next((name for name in names if name in taken), None):
        raise SetupError(f"{what} {clash!r} would fill the same column as {taken[clash]}. {fix}")


def check_amount(name: str, value: Any, unit: str) -> None:
    """Refuse anything but None or a finite number that is not negative."""
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf
    ):
        raise ArgumentError(f"{name} must be a number ({unit}), 0 or more, not {value!r}.")
