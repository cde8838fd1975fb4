"""The parts of a sweep's keys that come from its cases, their seeded order, and subsets of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any

from oryxnb._cases.naming import GENERATED_NAME
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.run_info import Subset
from oryxnb._engine.spec.spec import Spec
from oryxnb._fingerprint import ValueHasher
from oryxnb._store import keys


def explicit_name(case: Any) -> str | None:
    """Return the name that the user gave a case. A generated name gives None: it can change on reordering."""
    return None if GENERATED_NAME.fullmatch(case.name) else str(case.name)


class CaseKeys:
    """The digests of a list of cases.

    Cases with equal inputs are duplicates. Each gets its own calls, so duplicates are distinguished by a number.

    Attributes:
        digest: Returns the digest of one field of a case, given the case's index and the field's name.
        inputs: The digest of each case's inputs.
        duplicated_inputs: The key parts of the inputs that more than one case has.
        numbers: Each case's number among its duplicates, unless stored calls assign another.
    """

    def __init__(self, cases: Sequence[Any], root: Path) -> None:
        self._cases, self._values = list(cases), ValueHasher(root)
        self.digest = cache(self._compute_digest)
        self.inputs = [self._compute_digest(case, "inputs") for case in range(len(cases))]
        self._by_inputs = defaultdict[str, list[int]](list)
        for case, inputs in enumerate(self.inputs):
            self._by_inputs[keys.inputs_part(inputs)].append(case)
        self.duplicated_inputs = {inputs for inputs, group in self._by_inputs.items() if len(group) > 1}
        self.numbers = [0] * len(cases)
        for inputs in self.duplicated_inputs:
            group = self._by_inputs[inputs]
            # Sort by content, so that reordering the cases does not change their numbers.
            group.sort(key=lambda case: [self.digest(case, part) for part in ("expected_output", "metadata", "name")])
            for number, case in enumerate(group):
                self.numbers[case] = number

    def _compute_digest(self, case: int, part: str) -> str:
        try:
            return self._values.digest(getattr(self._cases[case], part))
        except SetupError as error:
            raise SetupError(f"Case {self._cases[case].name!r}, {part}: {error}") from None

    def any_named(self, inputs: str) -> bool:
        """Whether the user named any of the cases with these inputs."""
        return any(explicit_name(self._cases[case]) for case in self._by_inputs.get(inputs, ()))

    def reconcile_numbers(self, stored_numbers: Mapping[str, Mapping[str, int]]) -> list[int]:
        """Return each case's number, keeping any number under which calls are stored for the case's name.

        Args:
            stored_numbers: By inputs and then by case name, the number under which calls are stored.
        """
        numbers = list(self.numbers)
        for inputs, by_name in stored_numbers.items():
            group = self._by_inputs.get(inputs, ())
            assigned = {case: by_name[name] for case in group if (name := self._cases[case].name) in by_name}
            taken = set(assigned.values())
            unused = (number for number in count() if number not in taken)
            for case in group:
                numbers[case] = assigned[case] if case in assigned else next(unused)
        return numbers

    def rank(self, case: int) -> str:
        """Return a sort key that shuffles the cases.

        It is seeded by the inputs, so adding or moving some cases does not change the order of the others.
        """
        return keys.digest("order", keys.slot(self.inputs[case], self.numbers[case], 0))


def case_index(spec: Spec, name: object, option: str) -> int:
    """Return the index of the named case. `option` is the argument to name in an error."""
    return _case_indexes(spec, [name], option)[0]


def _case_indexes(spec: Spec, names: Iterable[object], option: str) -> list[int]:
    index_by_name = {str(case.name): index for index, case in enumerate(spec.cases)}
    requested = [str(name) for name in names]
    if unknown := [name for name in requested if name not in index_by_name]:
        hint = did_you_mean(unknown[0], index_by_name)
        if any(case.name == unknown[0] for case in spec.cases.excluded):
            hint = " It is held out."
        others = f", nor {len(unknown) - 1:,} more of those named" if len(unknown) > 1 else ""
        raise SetupError(f"{option} names the case {unknown[0]!r}, which this sweep does not have{others}.{hint}")
    return sorted({index_by_name[name] for name in requested})


def restrict(spec: Spec, limit: int | None, only: Iterable[object] | None, picked: Subset | None = None) -> Spec:
    """Restrict a sweep to the cases named in `only`, and then to the first `limit` in the seeded order.

    Args:
        picked: How the names were chosen, if that is known.
    """
    indexes = list(range(len(spec.cases))) if only is None else _case_indexes(spec, only, "only=")
    if not indexes:
        raise SetupError("only= has no cases in it, so there is nothing to run.")
    subset = spec.subset
    if len(indexes) < len(spec.cases):
        if picked:
            subset = picked
        elif not subset or subset.random:
            subset = Subset(how="only", cases=0)
    if limit is not None:
        if isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1:
            raise ArgumentError(f"limit= is a number of cases, 1 or more, not {limit!r}.")
        case_keys = CaseKeys(spec.all_cases, spec.root)
        indexes = sorted(sorted(indexes, key=lambda index: case_keys.rank(spec.places[index]))[:limit])
    if len(indexes) == len(spec.cases):
        return spec
    subset = subset or Subset(how="limit", cases=0)
    total = spec.subset.of if spec.subset and spec.subset.of else len(spec.cases)
    return spec.with_cases(indexes, dataclasses.replace(subset, cases=len(indexes), of=total))
