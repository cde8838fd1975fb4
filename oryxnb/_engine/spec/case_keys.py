"""The parts of a sweep's keys that come from its cases, and the seeded case order derived from them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import ValueHasher
from oryxnb._store import keys

_GENERATED_NAME = re.compile(r"case-[0-9a-f]{10}(-\d+)?")


def explicit_name(case: Any) -> str | None:
    """Return the name that the user gave a case. A generated name gives None: it can change on reordering."""
    return None if _GENERATED_NAME.fullmatch(case.name) else str(case.name)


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
