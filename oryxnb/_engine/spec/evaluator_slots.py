"""The evaluators of each case in the order that they run, each with its column name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_evals.evaluators import Evaluator, FunctionEvaluator

from oryxnb._arms.axes import deduplicate_names
from oryxnb._engine.spec.billing import Billing, BillingRegistry, declared_cost
from oryxnb._engine.spec.when import When, as_evaluator
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.fingerprints import Fingerprint
from oryxnb.scorers._retrieval import Retrieval

AnyEvaluator = Evaluator[Any, Any, Any]
_MAX_SEPARATE_COLUMNS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class EvaluatorSlot:
    """One entry in a case's list of evaluators.

    Attributes:
        name: The name of the column that the evaluator fills.
        gates: The positions, in the same list, of the checks that must pass before the evaluator runs.
    """

    name: str
    evaluator: AnyEvaluator
    gates: tuple[int, ...]

    @property
    def subject(self) -> Any:
        """The object that the user passed: the plain function, or else the evaluator."""
        return self.evaluator.function if type(self.evaluator) is FunctionEvaluator else self.evaluator

    @property
    def function(self) -> Callable[..., Any]:
        """The function to call. An overridden `evaluate_async` takes precedence, as in pydantic-evals."""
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

    def billing(self, billings: BillingRegistry, key: str, code: Fingerprint) -> Billing:
        return billings.of(key, code, self.subject, self.plain_function, is_judge=isinstance(self.evaluator, JUDGES))


def slots_by_case(shared: Sequence[AnyEvaluator], cases: Sequence[Any]) -> list[tuple[EvaluatorSlot, ...]]:
    """Return the evaluators of each case: the sweep's, then the case's own.

    Cases that have no evaluators of their own share one tuple.
    """
    common = _build_slots(shared)
    # A case file's evaluators are on every case, and come before the case's own, as a Dataset's would.
    from_file = {id(evaluator) for evaluator in getattr(cases, "evaluators", ())}

    def slots_of(case: Any) -> tuple[EvaluatorSlot, ...]:
        ordered = sorted(case.evaluators, key=lambda evaluator: id(evaluator) not in from_file)
        return _build_slots([*shared, *map(as_evaluator, ordered)])

    slots = [slots_of(case) if case.evaluators else common for case in cases]
    return _with_consistent_names(slots) if any(group is not common for group in slots) else slots


def _build_slots(evaluators: Sequence[AnyEvaluator]) -> tuple[EvaluatorSlot, ...]:
    """Split each `when` into its checks and its judge. A check that is also listed separately runs once."""
    entries: list[tuple[AnyEvaluator, tuple[int, ...]]] = []

    def add(evaluator: AnyEvaluator, gates: tuple[int, ...]) -> int:
        """Add an evaluator unless it is already listed, and return its position."""
        if isinstance(evaluator, When):
            return add(evaluator.judge, (*gates, *(add(check, gates) for check in evaluator.checks)))
        if isinstance(evaluator, Retrieval):
            evaluator = evaluator.after(existing for existing, _ in entries)
        for index, (existing, existing_gates) in enumerate(entries):
            if existing_gates == gates and _is_same_evaluator(evaluator, existing):
                return index
        entries.append((evaluator, gates))
        return len(entries) - 1

    for evaluator in evaluators:
        add(evaluator, ())
    names = deduplicate_names((evaluator.get_default_evaluation_name() for evaluator, _ in entries), "{}_{}")
    return tuple(
        EvaluatorSlot(name=name, evaluator=evaluator, gates=gates)
        for name, (evaluator, gates) in zip(names, entries, strict=True)
    )


def _with_consistent_names(slots: list[tuple[EvaluatorSlot, ...]]) -> list[tuple[EvaluatorSlot, ...]]:
    """Rename columns if numbering by position puts one evaluator in different columns across cases.

    Otherwise the names by position are kept, so that a `Contains` of each case's own answer fills one column.
    """
    groups = {id(group): group for group in slots}
    signatures = {key: _signatures(group) for key, group in groups.items()}
    columns = defaultdict[str, defaultdict[Hashable, list[str]]](lambda: defaultdict(list))
    for key, group in groups.items():
        for slot, signature in zip(group, signatures[key], strict=True):
            columns[slot.evaluator.get_default_evaluation_name()][signature].append(slot.name)

    renamed: dict[Hashable, str] = {}
    first_positional: dict[str, int] = {}
    for name, by_signature in columns.items():
        if any(len(set(names)) > 1 for names in by_signature.values()):
            # With very many distinct evaluators, only those that several cases share get a separate column. The rest
            # are numbered by position, after the shared ones.
            separate = [
                signature
                for signature, names in by_signature.items()
                if len(by_signature) <= _MAX_SEPARATE_COLUMNS or len(names) > 1
            ]
            renamed |= {signature: _numbered_name(name, number) for number, signature in enumerate(separate)}
            first_positional[name] = len(separate)

    def rename_group(key: int) -> tuple[EvaluatorSlot, ...]:
        next_number, result = Counter(first_positional), []
        for slot, signature in zip(groups[key], signatures[key], strict=True):
            default, name = slot.evaluator.get_default_evaluation_name(), renamed.get(signature, slot.name)
            if default in first_positional and signature not in renamed:
                name = _numbered_name(default, next_number[default])
                next_number[default] += 1
            result.append(replace(slot, name=name))
        return tuple(result)

    if not first_positional:
        return slots
    renamed_groups = {key: rename_group(key) for key in groups}
    return [renamed_groups[id(group)] for group in slots]


def _numbered_name(name: str, number: int) -> str:
    return f"{name}_{number + 1}" if number else name


def _signatures(group: Sequence[EvaluatorSlot]) -> list[Hashable]:
    """Return a value for each of a case's evaluators, by which to match it to those of other cases."""
    seen, signatures = Counter[Hashable](), list[Hashable]()
    for slot in group:
        kind = (type(slot.evaluator), repr(slot.evaluator))
        signatures.append((kind, seen[kind]))
        seen[kind] += 1
    return signatures


def _is_same_evaluator(first: AnyEvaluator, second: AnyEvaluator) -> bool:
    compares_by_value = type(first) is FunctionEvaluator or type(first).__module__.startswith("oryxnb.")
    return first is second or (compares_by_value and first == second)
