"""The evaluators of each case in the order that they run, each with its column name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import Evaluator, FunctionEvaluator

from oryxnb._arms.axes import distinct
from oryxnb._engine.spec.billing import Billing, Billings, declared_cost
from oryxnb._engine.spec.when import When, as_evaluator
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.fingerprints import Fingerprint

AnyEvaluator = Evaluator[Any, Any, Any]
_MOST_OWN_COLUMNS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Slot:
    """One evaluator of a case. `gates` are the places, among its fellows, of the checks that must pass first."""

    name: str
    evaluator: AnyEvaluator
    gates: tuple[int, ...]

    @property
    def subject(self) -> Any:
        """What the user gave: the plain function, or else the evaluator."""
        return self.evaluator.function if type(self.evaluator) is FunctionEvaluator else self.evaluator

    @property
    def function(self) -> Callable[..., Any]:
        """What to call. pydantic-evals goes through `evaluate_async`, so one of the evaluator's own comes first."""
        if type(self.evaluator).evaluate_async is not Evaluator.evaluate_async:
            return self.evaluator.evaluate_async
        return self.plain_function

    @property
    def plain_function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self.evaluator.evaluate if self.subject is self.evaluator else self.subject
        return function

    @property
    def declared_cost(self) -> Any:
        return declared_cost(self.subject)

    @property
    def rubric(self) -> str | None:
        texts = (getattr(self.subject, name, None) for name in ("rubric", "criteria", "questions"))
        return next((text for text in texts if isinstance(text, str)), None)

    def billing(self, billings: Billings, key: str, code: Fingerprint) -> Billing:
        return billings.of(key, code, self.subject, self.plain_function, is_judge=isinstance(self.evaluator, JUDGES))


def slots_by_case(shared: Sequence[AnyEvaluator], cases: Sequence[Any]) -> list[tuple[Slot, ...]]:
    """The evaluators of each case: the sweep's, then its own. Cases with none of their own get the same tuple."""
    common = _slots(shared)
    # A case file's own evaluators are on every case, and go where a Dataset's would.
    from_file = {id(evaluator) for evaluator in getattr(cases, "evaluators", ())}

    def own(case: Any) -> tuple[Slot, ...]:
        listed = sorted(case.evaluators, key=lambda evaluator: id(evaluator) not in from_file)
        return _slots([*shared, *map(as_evaluator, listed)])

    slots = [own(case) if case.evaluators else common for case in cases]
    return _unmixed(slots) if any(group is not common for group in slots) else slots


def _slots(evaluators: Sequence[AnyEvaluator]) -> tuple[Slot, ...]:
    """Take `when` apart. A check that is also listed by itself runs once."""
    found: list[tuple[AnyEvaluator, tuple[int, ...]]] = []

    def place(evaluator: AnyEvaluator, gates: tuple[int, ...]) -> int:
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


def _unmixed(slots: list[tuple[Slot, ...]]) -> list[tuple[Slot, ...]]:
    """Rename where numbering by position would put one evaluator in different columns for different cases.

    Otherwise the position stands, so that a `Contains` of each case's own answer fills one column.
    """
    groups = {id(group): group for group in slots}
    kinds = {key: _kinds(group) for key, group in groups.items()}
    columns = defaultdict[str, defaultdict[Hashable, list[str]]](lambda: defaultdict(list))
    for key, group in groups.items():
        for slot, kind in zip(group, kinds[key], strict=True):
            columns[slot.evaluator.get_default_evaluation_name()][kind].append(slot.name)

    renamed: dict[Hashable, str] = {}
    pooled_from: dict[str, int] = {}
    for name, by_kind in columns.items():
        if any(len(set(found)) > 1 for found in by_kind.values()):
            # Among very many, those that only one case has are that case's own, and go by position after the rest.
            apart = [kind for kind, found in by_kind.items() if len(by_kind) <= _MOST_OWN_COLUMNS or len(found) > 1]
            renamed |= {kind: _numbered(name, number) for number, kind in enumerate(apart)}
            pooled_from[name] = len(apart)

    def named(key: int) -> tuple[Slot, ...]:
        pooled, result = Counter(pooled_from), []
        for slot, kind in zip(groups[key], kinds[key], strict=True):
            default, name = slot.evaluator.get_default_evaluation_name(), renamed.get(kind, slot.name)
            if default in pooled_from and kind not in renamed:
                name = _numbered(default, pooled[default])
                pooled[default] += 1
            result.append(Slot(name=name, evaluator=slot.evaluator, gates=slot.gates))
        return tuple(result)

    if not pooled_from:
        return slots
    unmixed = {key: named(key) for key in groups}
    return [unmixed[id(group)] for group in slots]


def _numbered(name: str, number: int) -> str:
    return f"{name}_{number + 1}" if number else name


def _kinds(group: Sequence[Slot]) -> list[Hashable]:
    """What makes each evaluator of a case the same as one of another case."""
    seen, kinds = Counter[Hashable](), list[Hashable]()
    for slot in group:
        kind = (type(slot.evaluator), repr(slot.evaluator))
        kinds.append((kind, seen[kind]))
        seen[kind] += 1
    return kinds


def _same(one: AnyEvaluator, other: AnyEvaluator) -> bool:
    ours = type(one) is FunctionEvaluator or type(one).__module__.startswith("oryxnb.")
    return one is other or (ours and one == other)
