"""What a sweep's cases add to its keys, and the seeded order that follows from that."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import Values
from oryxnb._store import keys

_MADE_UP = re.compile(r"case-[0-9a-f]{10}(-\d+)?")


def own_name(case: Any) -> str | None:
    """The name that someone gave a case. One that was made from its inputs moves when cases are reordered."""
    return None if _MADE_UP.fullmatch(case.name) else str(case.name)


class CaseKeys:
    """The digests of some cases. Cases with equal inputs are twins: separate calls, told apart by a number.

    Attributes:
        inputs: The digest of each case's inputs.
        numbers: Each case's number among its twins, where nothing stored says otherwise.
    """

    def __init__(self, cases: Sequence[Any], root: Path) -> None:
        self._cases, self._values = list(cases), Values(root)
        self.digest = cache(self._digest_of)
        self.inputs = [self._digest_of(case, "inputs") for case in range(len(cases))]
        self._by_inputs = defaultdict[str, list[int]](list)
        for case, inputs in enumerate(self.inputs):
            self._by_inputs[keys.inputs_part(inputs)].append(case)
        self.twinned = {inputs for inputs, group in self._by_inputs.items() if len(group) > 1}
        self.numbers = [0] * len(cases)
        for inputs in self.twinned:
            group = self._by_inputs[inputs]
            # By content, so that reordering the cases changes nothing.
            group.sort(key=lambda case: [self.digest(case, part) for part in ("expected_output", "metadata", "name")])
            for number, case in enumerate(group):
                self.numbers[case] = number

    def _digest_of(self, case: int, part: str) -> str:
        try:
            return self._values.digest(getattr(self._cases[case], part))
        except SetupError as error:
            raise SetupError(f"Case {self._cases[case].name!r}, {part}: {error}") from None

    def any_named(self, inputs: str) -> bool:
        return any(own_name(self._cases[case]) for case in self._by_inputs.get(inputs, ()))

    def claimed(self, owners: Mapping[str, Mapping[str, int]]) -> list[int]:
        """The numbers, where each case keeps the one that calls were stored under in its name.

        Args:
            owners: For some inputs, the number that each case name has stored calls under.
        """
        numbers = list(self.numbers)
        for inputs, by_name in owners.items():
            group = self._by_inputs.get(inputs, ())
            kept = {case: by_name[name] for case in group if (name := self._cases[case].name) in by_name}
            taken = set(kept.values())
            free = (number for number in count() if number not in taken)
            for case in group:
                numbers[case] = kept[case] if case in kept else next(free)
        return numbers

    def rank(self, case: int) -> str:
        """Sorts cases at random, seeded by their inputs: adding or moving some leaves the others' order as it was."""
        return keys.digest("order", keys.slot(self.inputs[case], self.numbers[case], 0))
